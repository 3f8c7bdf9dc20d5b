//! Sessions on disk. The log is the truth: a session's state is whatever its entries add up to.
//! It stores messages without knowing what any provider or tool makes of them.

pub mod database;
mod entry;
mod find;
mod log;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Result;

pub use entry::{Entry, Header, Todo, TodoStatus};
pub use find::{Listed, by_id, latest, list};
use log::Log;

use crate::{
    config::Redactor,
    protocol::{Effort, Message, Mode, ToolSpec, Usage},
};

pub struct Session {
    pub header: Header,
    pub state: State,
    /// What the user should know about lines that could not be read.
    pub damage: Option<String>,
    log: Log,
}

#[derive(Default)]
pub struct State {
    pub messages: Vec<Message>,
    /// Only if the user chose one for this session; otherwise it follows the settings.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub mode: Mode,
    /// Where it last ran, if that is not where it began.
    pub workspace: Option<String>,
    pub todos: Vec<Todo>,
    /// The digest of each file as the model last saw it.
    pub seen: HashMap<PathBuf, String>,
    pub usage: Usage,
}

impl State {
    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Message(message) => {
                if let Message::Assistant(reply) = &message {
                    self.usage += reply.usage;
                }
                self.messages.push(message);
            }
            Entry::Model(model) => self.model = Some(model),
            Entry::Effort(effort) => self.effort = Some(effort),
            Entry::Mode(mode) => self.mode = mode,
            Entry::Workspace(path) => self.workspace = Some(path),
            Entry::Todos(todos) => self.todos = todos,
            Entry::Seen { path, digest } => drop(self.seen.insert(path.into(), digest)),
        }
    }
}

impl Session {
    /// Nothing is written until there is a prompt, so that opening and closing termigo leaves no empty session.
    pub fn new(
        home: &Path,
        workspace: &Path,
        system: String,
        tools: Vec<ToolSpec>,
        redactor: Redactor,
    ) -> Result<Self> {
        let header = Header::new(workspace, system, tools);
        let log = Log::new(find::path_for(home, workspace, &header.id), &header, redactor)?;
        Ok(Self { header, state: State::default(), damage: None, log })
    }

    pub fn open(path: &Path, redactor: Redactor) -> Result<Self> {
        let loaded = Log::open(path, redactor)?;
        let mut state = State::default();
        loaded.entries.into_iter().for_each(|entry| state.apply(entry));
        Ok(Self { header: loaded.header, state, damage: loaded.damage, log: loaded.log })
    }

    /// The entry counts only once it is in the log.
    pub fn record(&mut self, entry: Entry) -> Result<()> {
        self.log.append(&entry)?;
        self.state.apply(entry);
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.log.sync()
    }

    /// Empty while there is nothing to resume.
    pub fn saved_id(&self) -> &str {
        if self.log.exists() { &self.header.id } else { "" }
    }
}
