//! The index of a project's code, for `code_search` and `repo_map`. It is a cache in termigo's home, and catches up
//! with the files whenever it is asked.

mod map;
mod outline;
mod search;
mod source;
mod update;

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use super::{Found, Scope, Workspace, walk::Walk};
use crate::{
    platform::{database, files, in_background},
    protocol::words::{has_word, identifiers, parts},
};

/// Other people's code, where no ignore file says so.
const SKIPPED_FOLDERS: &[&str] = &[".git", "node_modules", "site-packages", "__pycache__", ".venv", ".cache", ".cargo"];

/// Of as many workspaces. The least recently asked are deleted.
const MAX_INDEXES: usize = 12;

const LOCK_POLL: Duration = Duration::from_millis(20);

pub enum Inquiry {
    Search(String),
    /// With a task in mind, which may be empty.
    Map(String),
}

struct Index<'a> {
    database: Connection,
    root: &'a Path,
}

impl Workspace {
    pub async fn inquire(
        &self,
        scope: Scope,
        inquiry: Inquiry,
        progress: impl Fn(usize, usize) + Send + 'static,
    ) -> Result<Found> {
        let path = self.index_path();
        let answer = move || {
            let _lock = claim(&path, &scope).map_err(|error| files::unwritable_home(&path, &error))?;
            let found = database::with_index(&path, |database| {
                let index =
                    Index { database: database::shaped(database, update::SCHEMA, update::VERSION)?, root: &scope.path };
                let count =
                    update::catch_up(&index.database, Walk::without(scope.clone(), SKIPPED_FOLDERS)?, &progress)?;
                let (mut text, if_empty) = match &inquiry {
                    Inquiry::Search(query) => (index.search(query, scope.max_bytes)?, "No code has these words."),
                    Inquiry::Map(task) => (index.map(task, scope.max_bytes)?, "There is no code in a known language."),
                };
                let is_empty = text.is_empty();
                text.extend(is_empty.then_some(if_empty));
                text.extend(
                    (count == update::MAX_FILES).then(|| format!("\n[Only the first {count} files are indexed.]")),
                );
                Ok(Found { text, is_empty })
            });
            ensure!(!scope.cancel.is_cancelled(), "interrupted");
            found.with_context(|| format!("cannot use the index {}; grep works without it", path.display()))
        };
        in_background(answer).await
    }

    fn index_path(&self) -> PathBuf {
        self.home.join("code").join(files::name_for(&self.root) + ".db")
    }

    pub fn discard_index(&self) {
        discard(&self.index_path());
    }
}

fn discard(index: &Path) {
    database::discard(index);
    let _ = fs::remove_file(index.with_extension("lock"));
}

/// Waits for whoever else is updating the index. The lock's time says when it was last asked.
fn claim(index: &Path, scope: &Scope) -> std::io::Result<fs::File> {
    let path = index.with_extension("lock");
    let lock = files::create_private(&path).inspect(|_| prune(index)).or_else(|_| fs::File::create(&path))?;
    while !files::try_lock(&lock) && !scope.cancel.is_cancelled() {
        thread::sleep(LOCK_POLL);
    }
    Ok(lock)
}

fn prune(index: &Path) {
    let entries = index.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let locks = entries.map(|entry| entry.path()).filter(|path| path.extension() == Some("lock".as_ref()));
    let locks: Vec<_> = locks.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).collect();
    if let Some((_, oldest)) = locks.iter().min().filter(|_| locks.len() > MAX_INDEXES) {
        discard(&oldest.with_extension("db"));
    }
}

impl Index<'_> {
    fn path(&self, id: i64) -> Result<PathBuf> {
        let bytes: Vec<u8> = self.database.query_row("SELECT path FROM files WHERE id = ?", [id], |row| row.get(0))?;
        Ok(OsStr::from_bytes(&bytes).into())
    }
}

/// Tests, examples and the like say much the same as the code that is sought.
fn is_sideline(path: &Path) -> bool {
    let is_mark = |word: &str| {
        has_word("test spec bench benche example fixture testdata vendor doc", word.strip_suffix('s').unwrap_or(word))
    };
    identifiers(&path.to_string_lossy()).flat_map(parts).any(is_mark)
}
