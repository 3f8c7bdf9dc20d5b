//! Bringing the index up to date. A log only grows, so only its new lines are read.

use std::{collections::HashMap, os::unix::ffi::OsStrExt};

use anyhow::Result;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::words;
use crate::{
    platform::files,
    protocol::{Message, clip, gist, json},
    store::{
        entry::{Entry, Header, Line},
        find::Found,
        lines,
    },
};

pub const PASSAGE_BITS: u32 = 32;

/// Few rows make a search quick, and short ones an excerpt.
const PASSAGE_BYTES: usize = 4 << 10;
/// The rest of a longer message is a paste.
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const MAX_TITLE_BYTES: usize = 200;

#[derive(Default)]
pub struct Row {
    pub number: i64,
    size: i64,
    written: i64,
    /// Bytes of the log.
    read: i64,
    passages: i64,
    pub workspace: String,
    pub title: String,
}

impl Row {
    fn is_of(&self, log: &Found) -> bool {
        (self.size, self.written) == (log.size, log.written)
    }
}

/// A row for each log, in their order, and those of other logs.
fn rows(database: &Connection, logs: &[Found]) -> Result<(Vec<Row>, Vec<i64>)> {
    let places: HashMap<_, _> =
        logs.iter().enumerate().map(|(at, log)| (log.path.as_os_str().as_bytes(), at)).collect();
    let (mut rows, mut others): (Vec<_>, _) = (logs.iter().map(|_| Row::default()).collect(), Vec::new());
    let mut statement = database.prepare("SELECT * FROM logs")?;
    let mut found = statement.query([])?;
    while let Some(row) = found.next()? {
        let Some(at) = places.get(row.get_ref(1)?.as_blob()?) else {
            others.push(row.get(0)?);
            continue;
        };
        rows[*at] = Row {
            number: row.get(0)?,
            size: row.get(2)?,
            written: row.get(3)?,
            read: row.get(4)?,
            passages: row.get(5)?,
            workspace: row.get(6)?,
            title: row.get(7)?,
        };
    }
    Ok((rows, others))
}

/// If these are all the logs, the rest is dropped.
pub fn catch_up(database: &Connection, logs: &[Found], is_all: bool) -> Result<Vec<Row>> {
    let (known, others) = rows(database, logs)?;
    if known.iter().zip(logs).all(|(row, log)| row.is_of(log)) && (others.is_empty() || !is_all) {
        return Ok(known);
    }
    drop(known);
    let transaction = Transaction::new_unchecked(database, TransactionBehavior::Immediate)?;
    // Another termigo may have done it meanwhile.
    let (mut known, others) = rows(database, logs)?;
    others.into_iter().filter(|_| is_all).try_for_each(|number| delete(database, number))?;
    // The oldest first, since FTS5 writes out all that it holds whenever a rowid falls.
    for (row, log) in known.iter_mut().zip(logs).rev().filter(|(row, log)| !row.is_of(log)) {
        if row.number == 0 || log.size <= row.size {
            (row.number > 0).then(|| delete(database, row.number)).transpose()?;
            database.execute("INSERT INTO logs(path) VALUES (?)", [log.path.as_os_str().as_bytes()])?;
            *row = Row { number: database.last_insert_rowid(), ..Row::default() };
        }
        read_on(database, row, log)?;
    }
    transaction.commit()?;
    Ok(known)
}

pub fn delete(database: &Connection, number: i64) -> Result<()> {
    database.execute("DELETE FROM said WHERE rowid >= ?1 << ?2 AND rowid < (?1 + 1) << ?2", (number, PASSAGE_BITS))?;
    database.execute("DELETE FROM logs WHERE number = ?", [number])?;
    Ok(())
}

fn read_on(database: &Connection, row: &mut Row, log: &Found) -> Result<()> {
    let mut insert = database.prepare("INSERT INTO said(rowid, text) VALUES (?, ?)")?;
    let mut add = |row: &mut Row, passage: &mut String| {
        row.passages += 1;
        insert.execute(((row.number << PASSAGE_BITS) + row.passages, std::mem::take(passage))).map(drop)
    };
    let mut passage = String::new();
    // One that cannot be read is listed by its id, and says why when it is opened.
    if let Ok(file) = files::open_regular(&log.path) {
        let end = lines::forward(&file, row.read.cast_unsigned(), |line| {
            if let Some(text) = said(row, line) {
                passage += &words::separated(clip(&text, MAX_MESSAGE_BYTES));
                passage.push('\n');
            }
            Ok(if passage.len() >= PASSAGE_BYTES { add(row, &mut passage) } else { Ok(()) }?)
        });
        row.read = end?.cast_signed();
    }
    (!passage.is_empty()).then(|| add(row, &mut passage)).transpose()?;
    (row.size, row.written) = (log.size, log.written);
    database.execute(
        "UPDATE logs SET size = ?, written = ?, read = ?, passages = ?, workspace = ?, title = ? WHERE number = ?",
        (row.size, row.written, row.read, row.passages, &row.workspace, &row.title, row.number),
    )?;
    Ok(())
}

/// Prompts, answers and names; not what tools printed.
fn said(row: &mut Row, line: &[u8]) -> Option<String> {
    let Ok(Line { entry, .. }) = serde_json::from_slice::<Line<Entry>>(line) else {
        row.workspace = json::parse::<Header>(&files::decode(line)).ok()?.workspace;
        return None;
    };
    match entry {
        Entry::Message(Message::User(prompt)) => {
            if row.title.is_empty() {
                row.title = gist(prompt.subject(), MAX_TITLE_BYTES);
            }
            Some(prompt.subject().to_owned())
        }
        Entry::Message(Message::Assistant(reply)) => Some(reply.text()).filter(|text| !text.is_empty()),
        Entry::Title(title) => {
            row.title.clone_from(&title);
            Some(title)
        }
        _ => None,
    }
}
