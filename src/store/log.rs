//! Writing a log: an append-only file of JSON lines, with one writer.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    MarkKind, State,
    entry::{Entry, Header, Line},
    lines::{self, MAX_LINE_BYTES},
    reader::Reader,
};
use crate::{
    config::Redactor,
    platform::files::{self, Staged},
    protocol::Message,
};

const CLAIM_ATTEMPTS: u64 = 8;

pub struct Log {
    pub path: PathBuf,
    /// Locked while it is open.
    file: Option<File>,
    /// Bytes in the file, all of them whole lines.
    length: u64,
    /// Lines that wait for the first prompt.
    unwritten: String,
    /// A write has failed, and what it left must not run into the next line.
    is_torn: bool,
    /// The file is new, and its name may not be on the disk yet.
    is_folder_unsynced: bool,
    pub last_id: u64,
    pub redactor: Redactor,
}

pub struct Loaded {
    pub log: Log,
    pub header: Option<Header>,
    pub state: State,
    pub damage: Option<String>,
}

/// Opens a log for this process alone.
pub fn claim(path: &Path) -> Result<File> {
    let file = OpenOptions::new().read(true).append(true).open(path);
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    // A termigo that was just killed may have forked a child that has not let go yet.
    let is_claimed = (0..CLAIM_ATTEMPTS).any(|attempt| {
        thread::sleep(Duration::from_millis(attempt * 10));
        files::try_lock(&file)
    });
    ensure!(
        is_claimed,
        "this session is open in another termigo; close that one first, or join it with `termigo attach ID`"
    );
    Ok(file)
}

impl Log {
    pub fn new(path: PathBuf, redactor: Redactor) -> Self {
        let (file, length, unwritten, is_torn, last_id) = Default::default();
        Self { path, file, length, unwritten, is_torn, is_folder_unsynced: true, last_id, redactor }
    }

    pub fn open(path: &Path, redactor: Redactor) -> Result<Loaded> {
        let file = claim(path)?;
        let mut reader = Reader::new(&file).with_context(|| format!("cannot open {}", path.display()))?;
        reader.drop_torn_line()?;
        let state = reader.state(u64::MAX)?;
        let (damage, Reader { header, body, last_id, .. }) = (reader.damage(path), reader);
        let is_unterminated = body.end > 0 && lines::read_range(&file, &(body.end - 1..body.end))? != b"\n";
        let log = Self {
            length: body.end,
            unwritten: if is_unterminated { "\n".into() } else { String::new() },
            is_torn: body.end < file.metadata()?.len(),
            is_folder_unsynced: false,
            file: Some(file),
            last_id,
            ..Self::new(path.into(), redactor)
        };
        Ok(Loaded { log, header, state, damage })
    }

    /// Where the file is empty, this becomes its first line.
    pub fn begin_with(&mut self, header: &Header) -> Result<()> {
        if !self.exists() {
            self.unwritten = self.line(header)?;
        }
        Ok(())
    }

    pub fn state_at(&self, id: u64) -> Result<State> {
        Reader::new(self.file.as_ref().context("the session is not saved yet")?)?.state(id)
    }

    fn line(&self, value: &impl Serialize) -> Result<String> {
        let line = self.redactor.redact(serde_json::to_string(value)?) + "\n";
        ensure!(line.len() as u64 <= MAX_LINE_BYTES, "one step is over {} MiB; attach less", MAX_LINE_BYTES >> 20);
        Ok(line)
    }

    pub fn append(&mut self, entry: &Entry, parent: u64) -> Result<()> {
        let id = self.last_id.saturating_add(1);
        let line = self.line(&Line { id, parent, time: Timestamp::now().as_second(), entry })?;
        let is_worth_a_file = match entry {
            Entry::Mark(mark) => mark.kind == MarkKind::Named,
            entry => matches!(entry, Entry::Message(Message::User(_))),
        };
        if self.file.is_some() || is_worth_a_file {
            self.write(&line).with_context(|| self.cannot_write())?;
        } else {
            self.unwritten.push_str(&line);
        }
        self.last_id = id;
        Ok(())
    }

    fn write(&mut self, line: &str) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            missing => missing.insert(files::create_private(&self.path).inspect(|file| _ = files::try_lock(file))?),
        };
        if self.is_torn {
            file.set_len(self.length)?;
        }
        let written = [self.unwritten.as_str(), line].iter().try_for_each(|text| file.write_all(text.as_bytes()));
        self.is_torn = written.is_err() && file.set_len(self.length).is_err();
        written?;
        self.length += (std::mem::take(&mut self.unwritten).len() + line.len()) as u64;
        Ok(())
    }

    /// Creates the file, if nothing has been worth one yet.
    pub fn keep(&mut self) -> Result<()> {
        self.write("").with_context(|| self.cannot_write())
    }

    pub fn sync(&mut self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.sync_data().with_context(|| self.cannot_write())?;
        if std::mem::take(&mut self.is_folder_unsynced) {
            // Not every filesystem can.
            let _ = self.path.parent().map(|folder| File::open(folder)?.sync_all());
        }
        Ok(())
    }

    /// The same entries under another first line.
    pub fn copy_to(&self, path: &Path, header: &Header) -> Result<()> {
        let file = self.file.as_ref().context("this session is empty, so there is nothing to fork")?;
        let (start, first) = (Reader::new(file)?.body.start, self.line(header)?);
        let copy = || {
            path.parent().map_or(Ok(()), files::create_private_folder)?;
            let mut staged = Staged::new(path, first.as_bytes(), 0o600)?;
            lines::forward(file, start, |line| Ok(staged.file().write_all(line)?))?;
            staged.file().sync_data()?;
            anyhow::Ok(staged.commit()?)
        };
        copy().with_context(|| format!("cannot copy the session to {}", path.display()))
    }

    pub fn exists(&self) -> bool {
        self.length > 0
    }

    fn cannot_write(&self) -> String {
        format!(
            "cannot save the session to {}; free some space, or set TERMIGO_HOME to a writable folder",
            self.path.display()
        )
    }
}
