//! Listing and searching sessions. The index is only a cache of the logs, and catches up with them when it is asked.

mod update;
mod words;

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::Connection;

use super::find::{self, Found};
use crate::platform::database;
use update::{PASSAGE_BITS, Row};

const SCHEMA_VERSION: i64 = 1;

/// A passage's rowid is its log's number, followed by its own. Deleted text must not linger in the file.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS logs(number INTEGER PRIMARY KEY, path BLOB UNIQUE, size, written, read, passages, workspace, title);
    CREATE VIRTUAL TABLE IF NOT EXISTS said USING fts5(text, tokenize = \"unicode61 remove_diacritics 2 categories 'L* N* M*'\");
    INSERT INTO said(said, rank) VALUES ('secure-delete', 1);";

pub struct Query {
    /// All of them if there is none.
    pub workspace: Option<PathBuf>,
    /// Each must have been said somewhere in the session, at least as the start of a word.
    pub words: String,
    pub limit: usize,
}

pub struct Listed {
    pub id: String,
    /// Seconds since 1970.
    pub written: i64,
    pub workspace: String,
    /// Its name, or the start of its first prompt.
    pub title: String,
    /// Where the words were found.
    pub excerpt: String,
}

fn path(home: &Path) -> PathBuf {
    home.join("sessions.db")
}

fn prepare(database: Connection) -> Result<Connection> {
    database.pragma_update(None, "secure_delete", true)?;
    database::shaped(database, SCHEMA, SCHEMA_VERSION)
}

/// The sessions that match, the last written first, and how many more do.
pub fn list(home: &Path, query: &Query) -> Result<(Vec<Listed>, usize)> {
    let logs = find::newest_first(home, query.workspace.as_deref());
    if logs.is_empty() {
        return Ok(Default::default());
    }
    let answer = |database| look_up(&prepare(database)?, &logs, query);
    // A full disk is just when somebody looks for sessions to remove.
    database::with_index(&path(home), answer).or_else(|_| answer(database::open_in_memory()?))
}

pub(super) fn forget(home: &Path, log: &Path) {
    let forget = || {
        let database = prepare(database::open(&path(home))?)?;
        let sql = "SELECT number FROM logs WHERE path = ?";
        let numbers = database
            .prepare(sql)?
            .query_map([log.as_os_str().as_bytes()], |row| row.get(0))?
            .collect::<Result<Vec<i64>, _>>()?;
        numbers.into_iter().try_for_each(|number| update::delete(&database, number))
    };
    if path(home).exists() && forget().is_err() {
        database::discard(&path(home));
    }
}

fn first_hit(passages: &[i64], log: i64) -> Option<&i64> {
    passages
        .get(passages.partition_point(|passage| passage >> PASSAGE_BITS < log))
        .filter(|passage| *passage >> PASSAGE_BITS == log)
}

fn look_up(database: &Connection, logs: &[Found], query: &Query) -> Result<(Vec<Listed>, usize)> {
    let phrases = words::phrases(&query.words);
    let is_search = !query.words.trim().is_empty();
    let wanted = if is_search { logs } else { &logs[..logs.len().min(query.limit)] };
    let is_all = query.workspace.is_none() && wanted.len() == logs.len();
    let mut rows: Vec<_> = wanted.iter().zip(update::catch_up(database, wanted, is_all)?).collect();
    let mut hits = Vec::new();
    for phrase in phrases.iter().rev() {
        let mut statement = database.prepare("SELECT rowid FROM said WHERE said MATCH ? ORDER BY rowid")?;
        hits = statement.query_map([phrase], |row| row.get(0))?.collect::<Result<_, _>>()?;
        rows.retain(|(_, row)| first_hit(&hits, row.number).is_some());
    }
    rows.retain(|_| !is_search || !phrases.is_empty());
    let more = if is_search { rows.len() } else { logs.len() }.saturating_sub(query.limit);

    let excerpt = |passage: &i64| {
        let sql = "SELECT snippet(said, 0, '', '', '…', 12) FROM said WHERE said MATCH ? AND rowid = ?";
        database
            .query_row(sql, (phrases.join(" OR "), passage), |row| row.get(0))
            .map(|text: String| words::joined(&text))
    };
    let listed = rows.into_iter().take(query.limit).map(|(log, Row { number, workspace, title, .. })| {
        let excerpt = first_hit(&hits, number).map(excerpt).transpose()?.unwrap_or_default();
        Ok(Listed { id: find::id_of(&log.path), written: log.written / 1_000_000_000, workspace, title, excerpt })
    });
    Ok((listed.collect::<Result<_>>()?, more))
}
