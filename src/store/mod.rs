//! Sessions on disk. The log is the truth: a session's state is whatever its entries add up to.
//! It stores messages without knowing what any provider or tool makes of them.

mod entry;
mod find;
mod index;
mod lines;
mod log;
mod reader;
mod state;
mod timeline;

use std::{fs, path::Path};

use anyhow::{Context, Result};

pub use entry::{Entry, Header, Tally, Todo, TodoStatus};
pub use find::{by_id, id_of, latest};
pub use index::{Listed, Query, list};
use log::Log;
pub use reader::recount;
pub use state::{Ledger, State};
pub use timeline::{Mark, MarkKind, Timeline};

use crate::{config::Redactor, protocol::ToolSpec};

pub struct Session {
    pub header: Header,
    pub state: State,
    /// What the user should know about lines that could not be read.
    pub damage: Option<String>,
    log: Log,
}

impl Session {
    /// Nothing is written until there is a prompt, so that opening and closing termigo leaves no empty session.
    pub fn new(home: &Path, workspace: &Path, redactor: Redactor) -> Self {
        let header = Header::new(workspace);
        let log = Log::new(find::path_for(home, workspace, &header.id), redactor);
        Self { header, state: State::default(), damage: None, log }
    }

    /// `workspace` stands in for its own if the first line is lost.
    pub fn open(path: &Path, workspace: &Path, redactor: Redactor) -> Result<Self> {
        let log::Loaded { log, header, state, damage } = Log::open(path, redactor)?;
        let header = Header { id: id_of(path), ..header.unwrap_or_else(|| Header::new(workspace)) };
        Ok(Self { header, state, damage, log })
    }

    /// It is new, or has lost its first line.
    pub fn needs_prompt(&self) -> bool {
        self.header.system.is_empty()
    }

    pub fn set_prompt(&mut self, system: String, tools: Vec<ToolSpec>) -> Result<()> {
        (self.header.system, self.header.tools) = (system, tools);
        self.log.begin_with(&self.header)
    }

    /// The entry counts only once it is in the log.
    pub fn record(&mut self, entry: Entry) -> Result<()> {
        self.log.append(&entry, self.log.last_id)?;
        self.state.apply(entry);
        Ok(())
    }

    /// For the present moment. It is not recorded yet.
    pub fn mark(&self, kind: MarkKind, label: &str) -> Mark {
        self.state.ledger.timeline.next(kind, label, self.log.last_id)
    }

    /// Takes the conversation to where it was at an entry. `mark` is the way back.
    pub fn rewind(&mut self, to: u64, mark: Mark) -> Result<()> {
        let mut state = self.log.state_at(to)?;
        let mut ledger = Ledger { is_mid_turn: false, restoring: mark.files.clone(), ..self.state.ledger.clone() };
        ledger.timeline.add(mark);
        let entry = Entry::Rewound(Box::new(ledger));
        self.log.append(&entry, to)?;
        state.apply(entry);
        self.state = state;
        self.sync()
    }

    /// A copy that goes its own way.
    pub fn fork(&self, home: &Path, workspace: &Path) -> Result<Self> {
        let Header { id, time, .. } = Header::new(workspace);
        let path = find::path_for(home, workspace, &id);
        self.log.copy_to(&path, &Header { id, time, ..self.header.clone() })?;
        Self::open(&path, workspace, self.log.redactor.clone())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.log.sync()
    }

    /// Empty while there is nothing to resume.
    pub fn saved_id(&self) -> &str {
        if self.log.exists() { &self.header.id } else { "" }
    }
}

/// Deletes a session that nobody has open, and what the index holds of it.
pub fn remove(home: &Path, path: &Path) -> Result<()> {
    let _claim = log::claim(path)?;
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    index::forget(home, path);
    Ok(())
}
