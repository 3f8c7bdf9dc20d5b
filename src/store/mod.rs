//! Sessions on disk. The log is the truth: a session's state is whatever its entries add up to.
//! It stores messages without knowing what any provider or tool makes of them.

mod entry;
mod find;
mod index;
mod lines;
mod log;
mod reader;
mod state;
mod tasks;
mod timeline;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

pub use entry::{Entry, Header, Tally};
pub use find::{by_id, id_of, latest};
pub use index::{Listed, Query, list};
use log::Log;
pub use reader::recount;
pub use state::{Ledger, State};
pub use tasks::{TaskRecord, TaskState};
pub use timeline::{Manner, Mark, MarkKind, Timeline};

use crate::{config::Redactor, platform::files, protocol::ToolSpec};

pub struct Session {
    pub header: Header,
    pub state: State,
    /// What the user should know about lines that could not be read.
    pub damage: Option<String>,
    log: Log,
    /// Gets each entry in the log's stead.
    relay: Option<Relay>,
}

type Relay = Box<dyn Fn(&Entry)>;

impl Session {
    /// Nothing is written until there is a prompt, so that opening and closing termigo leaves no empty session.
    pub fn new(home: &Path, workspace: &Path, redactor: Redactor) -> Self {
        let header = Header::new(workspace);
        let log = Log::new(find::path_for(home, workspace, &header.id), redactor);
        Self { header, state: State::default(), damage: None, log, relay: None }
    }

    /// For one whose conversation is kept by another termigo.
    pub fn relayed(home: &Path, workspace: &Path, id: String, relay: Relay) -> Self {
        let session = Self::new(home, workspace, Redactor::default());
        Self { header: Header { id, ..session.header }, relay: Some(relay), ..session }
    }

    /// `workspace` stands in for its own if the first line is lost.
    pub fn open(path: &Path, workspace: &Path, redactor: Redactor) -> Result<Self> {
        let log::Loaded { log, header, state, damage } = Log::open(path, redactor)?;
        let header = Header { id: id_of(path), ..header.unwrap_or_else(|| Header::new(workspace)) };
        Ok(Self { header, state, damage, log, relay: None })
    }

    /// That of one of its sub-agents, which is new unless that has worked before.
    pub fn of_task(&self, number: u64, workspace: &Path) -> Result<Self> {
        let (path, redactor) = (self.task_path(number), self.log.redactor.clone());
        let mut session = match path.exists() {
            true => Self::open(&path, workspace, redactor)?,
            false => Self {
                header: Header::new(workspace),
                state: State::default(),
                damage: None,
                log: Log::new(path, redactor),
                relay: None,
            },
        };
        session.header.id = format!("{}-{number}", self.header.id);
        Ok(session)
    }

    /// For one that had to be opened to learn whose keys to hide.
    pub fn redacted_by(mut self, redactor: Redactor) -> Self {
        self.log.redactor = redactor;
        self
    }

    pub fn task_path(&self, number: u64) -> PathBuf {
        tasks_folder(&self.log.path).join(format!("{number}.jsonl"))
    }

    /// Its name, or the start of its first prompt.
    pub fn title(&self) -> Option<String> {
        let ledger = &self.state.ledger;
        ledger.title.clone().or_else(|| Some(ledger.timeline.marks.first()?.label.clone()))
    }

    /// Where it last worked.
    pub fn workspace(&self) -> &str {
        self.state.workspace.as_ref().unwrap_or(&self.header.workspace)
    }

    pub fn path(&self) -> &Path {
        &self.log.path
    }

    /// It is new, or has lost its first line.
    pub fn needs_prompt(&self) -> bool {
        self.header.system.is_empty() && self.relay.is_none()
    }

    pub fn set_prompt(&mut self, system: String, tools: Vec<ToolSpec>) -> Result<()> {
        (self.header.system, self.header.tools) = (system, tools);
        self.log.begin_with(&self.header)
    }

    /// The entry counts only once it is in the log.
    pub fn record(&mut self, entry: Entry) -> Result<()> {
        match &self.relay {
            Some(relay) => relay(&entry),
            None => self.log.append(&entry, self.log.last_id)?,
        }
        if self.relay.is_none() || matches!(entry, Entry::Task(_)) {
            self.state.apply(entry);
        }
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
        for task in fs::read_dir(tasks_folder(&self.log.path)).into_iter().flatten().flatten() {
            let copy = files::create_private(&tasks_folder(&path).join(task.file_name()));
            copy.and_then(|mut copy| io::copy(&mut fs::File::open(task.path())?, &mut copy))
                .context("cannot copy a sub-agent's log")?;
        }
        Self::open(&path, workspace, self.log.redactor.clone())
    }

    /// For a session whose id is given out before it has a prompt.
    pub fn keep(&mut self) -> Result<()> {
        self.log.keep()
    }

    pub fn sync(&mut self) -> Result<()> {
        self.log.sync()
    }

    /// Empty while there is nothing to resume.
    pub fn saved_id(&self) -> &str {
        if self.log.exists() { &self.header.id } else { "" }
    }
}

fn tasks_folder(log: &Path) -> PathBuf {
    log.with_extension("tasks")
}

/// Deletes a session that nobody has open, and what the index holds of it.
pub fn remove(home: &Path, path: &Path) -> Result<()> {
    let _claim = log::claim(path)?;
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    let _ = fs::remove_dir_all(tasks_folder(path));
    index::forget(home, path);
    Ok(())
}
