//! Where logs are kept: `sessions/WORKSPACE/ID.jsonl`, so that continuing reads one folder and one file.

use std::{
    fs::{self, DirEntry},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Result, bail};

use super::entry::{Entry, Line};
use crate::{
    platform::files,
    protocol::{Message, clip},
};

/// Each costs a read of its log's start.
const MAX_LISTED: usize = 200;
/// Enough for a first prompt with a photo.
const MAX_TITLE_SEARCH_BYTES: u64 = 2 << 20;
const MAX_TITLE_BYTES: usize = 200;

pub(super) fn path_for(home: &Path, workspace: &Path, id: &str) -> PathBuf {
    folder_for(home, workspace).join(format!("{id}.jsonl"))
}

fn folder_for(home: &Path, workspace: &Path) -> PathBuf {
    home.join("sessions").join(files::name_for(workspace))
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn id_of(log: &DirEntry) -> Option<String> {
    Some(log.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned())
}

/// The workspace's logs with their times and ids, the last written first.
fn newest_first(home: &Path, workspace: &Path) -> Vec<(SystemTime, String, PathBuf)> {
    let dated = entries(&folder_for(home, workspace)).filter_map(|log| {
        Some((log.metadata().ok().filter(|metadata| metadata.len() > 0)?.modified().ok()?, id_of(&log)?, log.path()))
    });
    let mut logs: Vec<_> = dated.collect();
    logs.sort_unstable_by(|a, b| b.cmp(a));
    logs
}

/// The session last written to in this workspace.
pub fn latest(home: &Path, workspace: &Path) -> Option<PathBuf> {
    newest_first(home, workspace).into_iter().next().map(|(_, _, path)| path)
}

pub struct Listed {
    pub id: String,
    pub written: SystemTime,
    /// The start of its first prompt.
    pub title: String,
}

/// The workspace's latest sessions.
pub fn list(home: &Path, workspace: &Path) -> Vec<Listed> {
    let logs = newest_first(home, workspace).into_iter().take(MAX_LISTED);
    logs.map(|(written, id, path)| Listed { id, written, title: title(&path).unwrap_or_default() }).collect()
}

fn title(log: &Path) -> Option<String> {
    let lines = BufReader::new(files::open_regular(log).ok()?.take(MAX_TITLE_SEARCH_BYTES)).split(b'\n').skip(1);
    lines.map_while(Result::ok).find_map(|line| match serde_json::from_slice::<Line<Entry>>(&line).ok()?.entry {
        Entry::Message(Message::User(prompt)) => {
            Some(clip(prompt.text.trim(), MAX_TITLE_BYTES).split_whitespace().collect::<Vec<_>>().join(" "))
        }
        _ => None,
    })
}

/// The session of any workspace whose id starts with `start`.
pub fn by_id(home: &Path, start: &str) -> Result<PathBuf> {
    let start = start.trim().to_lowercase();
    let logs = entries(&home.join("sessions")).flat_map(|folder| entries(&folder.path()));
    let found: Vec<_> =
        logs.filter_map(|log| Some((id_of(&log).filter(|id| id.starts_with(&start))?, log.path()))).take(5).collect();
    match found.as_slice() {
        [(_, path)] if !start.is_empty() => Ok(path.clone()),
        [] | [_] => bail!("there is no session {start}; `termigo -c` continues the last one in this folder"),
        _ => {
            let ids: Vec<_> = found.iter().map(|(id, _)| id.as_str()).collect();
            bail!("several sessions start with {start} ({}); give more of the id", ids.join(", "))
        }
    }
}
