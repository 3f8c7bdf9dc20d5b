//! Where logs are kept: `sessions/WORKSPACE/ID.jsonl`, so that continuing reads one folder and one file.

use std::{
    ffi::OsString,
    fs::{self, DirEntry, File},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use nix::{fcntl::AtFlags, sys::stat::fstatat};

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

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Of one workspace, or of all.
fn folders(home: &Path, workspace: Option<&Path>) -> Vec<PathBuf> {
    let all = || entries(&home.join("sessions")).map(|folder| folder.path()).collect();
    workspace.map_or_else(all, |workspace| vec![folder_for(home, workspace)])
}

fn logs(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    entries(folder).map(|log| log.file_name()).filter(|name| name.as_encoded_bytes().ends_with(b".jsonl"))
}

pub(super) fn newest_first(home: &Path, workspace: Option<&Path>) -> Vec<Found> {
    let mut found = Vec::new();
    for (folder, path) in folders(home, workspace).into_iter().filter_map(|path| Some((File::open(&path).ok()?, path)))
    {
        found.extend(logs(&path).filter_map(|name| {
            // Relative to the open folder, which std does not do on musl.
            let log = fstatat(&folder, name.as_os_str(), AtFlags::empty()).ok().filter(|log| log.st_size > 0)?;
            Some(Found { written: files::times(&log).0, size: log.st_size, path: path.join(name) })
        }));
    }
    found.sort_unstable_by(|a, b| b.written.cmp(&a.written).then_with(|| a.path.as_os_str().cmp(b.path.as_os_str())));
    found
}

/// The session last written to in this workspace.
pub fn latest(home: &Path, workspace: &Path) -> Option<PathBuf> {
    newest_first(home, Some(workspace)).into_iter().next().map(|found| found.path)
}

/// The session of any workspace whose id starts with `start`.
pub fn by_id(home: &Path, start: &str) -> Result<PathBuf> {
    let start = start.trim().to_lowercase();
    let is_meant = |name: &OsString| name.as_encoded_bytes().starts_with(start.as_bytes());
    let in_folder = |folder: PathBuf| logs(&folder).filter(is_meant).map(move |name| folder.join(name));
    let mut found: Vec<_> = folders(home, None).into_iter().flat_map(in_folder).collect();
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
