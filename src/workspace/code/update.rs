//! Bringing the index up to date. Only files whose size or times have changed are read.

use std::{
    collections::HashMap,
    hash::BuildHasher,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

use anyhow::Result;
use foldhash::fast::FixedState;
use nix::sys::stat::lstat;
use rusqlite::Connection;

use super::source::{self, Digest, Source};
use crate::{platform::files, workspace::walk::Walk};

/// It also stands for how files are digested.
pub const VERSION: i64 = 1;

/// `terms` has the rowids of `files`. `symbols` is apart so that the check for changes reads few pages.
pub const SCHEMA: &str = "
    CREATE TABLE files(id INTEGER PRIMARY KEY, path BLOB, stamp);
    CREATE TABLE symbols(id INTEGER PRIMARY KEY, defines, mentions);
    CREATE VIRTUAL TABLE terms USING fts5(path, names, body, content = '', contentless_delete = 1, tokenize = 'porter ascii');
    INSERT INTO terms(terms, rank) VALUES ('hashsize', 3000000);";

/// Started in a huge folder, termigo indexes the first so many.
pub const MAX_FILES: usize = 200_000;

/// An interrupt or a kill loses the work on so many at most.
const FILES_PER_COMMIT: usize = 2000;
const QUEUED_BATCHES: usize = 2;
const BATCH_FILES: usize = 16;

/// Returns how many files there are. `progress` gets how many have been read, and of how many.
pub fn catch_up(database: &Connection, mut walk: Walk, progress: &dyn Fn(usize, usize)) -> Result<usize> {
    let mut known = HashMap::with_hasher(FixedState::default());
    let mut statement = database.prepare("SELECT stamp, id FROM files")?;
    for row in statement.query_map([], |row| <(i64, i64)>::try_from(row))? {
        known.extend([row?]);
    }
    let (mut changed, mut count, root) = (Vec::new(), 0, walk.root.clone());
    for file in walk.by_ref().take(MAX_FILES) {
        let path = file.strip_prefix(&root)?;
        let Ok(status) = lstat(&file) else { continue };
        let stamp = FixedState::default().hash_one((path.as_os_str(), status.st_size, files::times(&status)));
        count += 1;
        if known.remove(&stamp.cast_signed()).is_none() {
            changed.push((path.to_owned(), stamp.cast_signed()));
        }
    }
    if walk.cancel.is_cancelled() || (known.is_empty() && changed.is_empty()) {
        return Ok(count);
    }
    database.execute_batch("BEGIN IMMEDIATE")?;
    let mut gone: Vec<_> = known.into_values().collect();
    gone.sort_unstable();
    for table in ["files", "symbols", "terms"] {
        let mut delete = database.prepare(&format!("DELETE FROM {table} WHERE rowid = ?"))?;
        gone.iter().try_for_each(|id| delete.execute([id]).map(drop))?;
    }
    add(database, &walk, &changed, progress)?;
    database.execute_batch("COMMIT")?;
    Ok(count)
}

/// One thread reads while this one writes.
fn add(database: &Connection, walk: &Walk, changed: &[(PathBuf, i64)], progress: &dyn Fn(usize, usize)) -> Result<()> {
    let mut add_file = database.prepare("INSERT INTO files(path, stamp) VALUES (?, ?)")?;
    let mut add_symbols = database.prepare("INSERT INTO symbols VALUES (?, ?, ?)")?;
    let mut add_terms = database.prepare("INSERT INTO terms(rowid, path, names, body) VALUES (?, ?, ?, ?)")?;
    let (root, cancel) = (&walk.root, &walk.cancel);
    let digest = |path: &Path| Source::read(&root.join(path)).map(|source| source.digest(path));
    thread::scope(|threads| {
        let (sender, digests) = mpsc::sync_channel(QUEUED_BATCHES);
        thread::Builder::new().spawn_scoped(threads, move || {
            let mut batches = changed.chunks(BATCH_FILES).take_while(|_| !cancel.is_cancelled());
            batches.all(|batch| sender.send(Vec::from_iter(batch.iter().map(|(path, _)| digest(path)))).is_ok())
        })?;
        for (done, (digest, (path, stamp))) in (1usize..).zip(digests.into_iter().flatten().zip(changed)) {
            let id = add_file.insert((path.as_os_str().as_bytes(), stamp))?;
            if let Some(Digest { names, body, defines, mentions }) = digest {
                add_terms.execute((id, source::terms(&path.to_string_lossy()), names, body))?;
                (!defines.is_empty()).then(|| add_symbols.execute((id, defines, mentions))).transpose()?;
            }
            if done.is_multiple_of(FILES_PER_COMMIT) {
                database.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
                progress(done, changed.len());
            }
        }
        Ok(())
    })
}
