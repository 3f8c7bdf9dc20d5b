//! What a client asks of a shared session beside its `Op`s, and gets an answer of its own to.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Mode, Op, Question, Status, StopReason, Waiting};

/// The first line of a connection to a session's socket.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// Events come back for good, and `Op`s may follow.
    Watch {
        /// The id of the last event that the client has.
        after: Option<u64>,
        /// How many messages to recall if the events cannot go on from there. With none, what no terminal has shown.
        recap: Option<usize>,
    },
    /// The answer to `Query::Start` comes back, and then the events from there on.
    Start(Entry),
    Query(Query),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    About,
    /// Refused while the session is busy. The answer is the id of the event before its `Begin`.
    Start(Entry),
    /// An answer is refused unless it fits an open question.
    Send(Op),
    /// A slash command that can run beside a turn. Only the caller gets its report.
    Command(String),
    List(Listing),
    /// The answer is the copy's id. The session itself stays as it is.
    Fork,
    /// Tells the model something about the front end, unless it knows already.
    Note(String),
    /// The whole path of a file that may leave the machine.
    File(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    /// Of the conversation, or of that sub-agent's.
    Messages(Option<u64>),
    Checkpoints,
    Tasks,
    Models,
    Tools,
    Skills,
    Agents,
    Commands,
}

/// What is to have a turn.
#[derive(Default, Serialize, Deserialize)]
pub struct Entry {
    pub text: String,
    /// Attached as it is.
    pub piped: Option<String>,
    pub mode: Option<Mode>,
    /// A program has sent it, so `!` runs nothing and a plan ends without a question.
    pub is_scripted: bool,
}

impl From<String> for Entry {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub id: String,
    pub title: String,
    pub workspace: String,
    pub is_busy: bool,
    /// Terminals and other clients that follow it.
    pub watchers: usize,
    pub status: Status,
    pub waiting: Waiting,
    pub questions: Vec<OpenQuestion>,
    /// The number of the checkpoint that the last turn began with, or 0.
    pub last_turn: u32,
    /// Of that turn. One that a kill cut off counts as interrupted.
    pub stop_reason: Option<StopReason>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OpenQuestion {
    pub id: u64,
    pub question: Question,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    Invalid,
    Missing,
    /// Not as the session stands now.
    Conflict,
    Unavailable,
}

impl RefusalKind {
    pub fn because(self, message: impl fmt::Display) -> Refusal {
        Refusal { kind: self, message: format!("{message:#}") }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        error.downcast().unwrap_or_else(|error: anyhow::Error| RefusalKind::Conflict.because(error))
    }
}
