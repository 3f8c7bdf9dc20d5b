//! Where logs are kept: `sessions/WORKSPACE/ID.jsonl`, so that continuing reads one folder and one file.

use std::{
    fs::{self, DirEntry},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use crate::platform::files;

pub(super) struct Found {
    /// In nanoseconds since 1970.
    pub written: i64,
    pub size: i64,
    pub path: PathBuf,
}

pub(super) fn path_for(home: &Path, workspace: &Path, id: &str) -> PathBuf {
    folder_for(home, workspace).join(format!("{id}.jsonl"))
}

fn folder_for(home: &Path, workspace: &Path) -> PathBuf {
    home.join("sessions").join(files::name_for(workspace))
}

pub fn id_of(log: &Path) -> String {
    log.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Of one workspace, or of all.
fn logs(home: &Path, workspace: Option<&Path>) -> impl Iterator<Item = DirEntry> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let folders: Vec<_> = match workspace {
        Some(workspace) => vec![folder_for(home, workspace)],
        None => entries(home.join("sessions")).map(|folder| folder.path()).collect(),
    };
    folders.into_iter().flat_map(entries).filter(|log| log.file_name().as_encoded_bytes().ends_with(b".jsonl"))
}

pub(super) fn newest_first(home: &Path, workspace: Option<&Path>) -> Vec<Found> {
    let dated = logs(home, workspace).filter_map(|log| {
        let metadata = log.metadata().ok().filter(|metadata| metadata.len() > 0)?;
        let written = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        Some(Found { written, size: metadata.len().cast_signed(), path: log.path() })
    });
    let mut logs: Vec<_> = dated.collect();
    logs.sort_unstable_by(|a, b| b.written.cmp(&a.written).then_with(|| a.path.as_os_str().cmp(b.path.as_os_str())));
    logs
}

/// The session last written to in this workspace.
pub fn latest(home: &Path, workspace: &Path) -> Option<PathBuf> {
    newest_first(home, Some(workspace)).into_iter().next().map(|found| found.path)
}

/// The session of any workspace whose id starts with `start`.
pub fn by_id(home: &Path, start: &str) -> Result<PathBuf> {
    let start = start.trim().to_lowercase();
    let is_meant = |log: &DirEntry| log.file_name().as_encoded_bytes().starts_with(start.as_bytes());
    let mut found: Vec<_> = logs(home, None).filter(is_meant).map(|log| log.path()).collect();
    if found.iter().any(|path| id_of(path) == start) {
        found.retain(|path| id_of(path) == start);
    }
    match found.as_slice() {
        [path] if !start.is_empty() => Ok(path.clone()),
        [] | [_] => bail!("there is no session {start}; `termigo sessions` lists them"),
        _ => {
            let ids: Vec<_> = found.iter().take(5).map(|path| id_of(path)).collect();
            bail!("several sessions start with {start} ({}); give more of the id", ids.join(", "))
        }
    }
}
