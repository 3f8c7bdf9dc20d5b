//! The lines of a session log. A change here is a change of the stored format; see `docs/sessions.md`.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Ledger, Mark, State, TaskRecord};
use crate::protocol::{Effort, Message, Mode, StopReason, Todo, ToolSpec, Usage};

pub const VERSION: u32 = 1;

/// Without the letters that a phone's font makes look like others.
const ID_LETTERS: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
const ID_LENGTH: usize = 8;

/// The first line. It holds the whole fixed prompt, so that a resumed session sends the very same prefix.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub id: String,
    /// Seconds since 1970, as are all times in a log.
    pub time: i64,
    pub workspace: String,
    pub system: String,
    pub tools: Vec<ToolSpec>,
}

impl Header {
    /// With no prompt yet.
    pub(super) fn new(workspace: &Path) -> Self {
        let id = (0..ID_LENGTH).map(|_| char::from(ID_LETTERS[fastrand::usize(..ID_LETTERS.len())])).collect();
        let (time, workspace) = (Timestamp::now().as_second(), workspace.display().to_string());
        Self { version: VERSION, id, time, workspace, system: String::new(), tools: Vec::new() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Line<E> {
    pub id: u64,
    /// 0 is the header.
    pub parent: u64,
    pub time: i64,
    pub entry: E,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Message(Message),
    Model(String),
    Effort(Effort),
    Mode(Mode),
    Workspace(String),
    Todos(Vec<Todo>),
    Seen {
        path: String,
        digest: String,
    },
    Title(String),
    /// All that the user has entered and the conversation does not hold yet.
    Queue(Vec<String>),
    /// Learnt from a request that did not fit.
    Window {
        model: String,
        tokens: u64,
    },
    /// For a call that left no reply.
    Spent {
        model: String,
        usage: Usage,
    },
    Mark(Mark),
    /// The last mark's changes to files are recorded under this key.
    Files(String),
    TurnEnd(Tally),
    /// All of the state, so that nothing before it has to be read.
    Compacted(Box<State>),
    /// Its parent is the entry that the conversation goes back to.
    Rewound(Box<Ledger>),
    /// The files have followed the last rewind, as far as they ever will.
    Restored {},
    /// It replaces an earlier one of its number.
    Task(Box<TaskRecord>),
}

/// Where a turn's time and tokens went.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub stop_reason: Option<StopReason>,
    pub requests: u32,
    pub sent_bytes: u64,
    pub usage: Usage,
    pub total_ms: u64,
    pub model_ms: u64,
    pub tools_ms: u64,
    pub checkpoints_ms: u64,
    pub retries_ms: u64,
    pub questions_ms: u64,
}
