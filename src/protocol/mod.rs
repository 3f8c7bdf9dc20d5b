//! Plain data that every layer shares, and pure functions on it. It does no I/O and knows no other module.

mod choice;
mod event;
mod finding;
mod fuzzy;
pub mod json;
mod lenient;
mod message;
mod query;
mod question;
mod todo;
mod view;
pub mod words;

pub use choice::{Approval, Effort, Keymap, Mode, Protocol, Sandbox, Theme, ToolList, Upload};
pub use event::{Activity, Event, Op, Request, StopReason};
pub use finding::Finding;
pub use fuzzy::best_matches;
pub use lenient::Lenient;
pub use message::{Block, Image, Message, Prompt, Reply, ToolCall, ToolResult, ToolSpec, Usage};
pub use query::{About, Call, Entry, Listing, OpenQuestion, Query, Refusal, RefusalKind};
pub use question::{Answer, Choice, Question};
pub use todo::{Todo, TodoStatus};
pub use view::{Completions, Report, Status, Waiting, age, counted, dollars, short_count, visible};

use std::path::PathBuf;

/// The `tool` of an `Event::ToolStart` for `!command`.
pub const USERS_COMMAND: &str = "!";

/// What a tool call is about to do. Policy judges this, never the tool's arguments.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Read(PathBuf),
    Write(PathBuf),
    Command(String),
    /// Text for the standard input of a running command, which may well be a shell.
    Input(String),
    /// A command stays running after termigo exits.
    Outlive,
    /// A line is added to a memory file.
    Memo(PathBuf),
    /// The repository gets a branch and a worktree.
    Worktree,
    /// Sub-agents work, whose own calls are judged one by one.
    Delegate,
    Host(String),
    /// A host that turns out to be on this device or its network.
    PrivateHost {
        name: String,
        address: String,
    },
    Database {
        name: String,
        access: SqlAccess,
    },
    /// An argument of a server's tool looks like this path. Rules that restrict and protected places hold for it.
    Names {
        path: PathBuf,
        may_change: bool,
    },
    /// A tmux pane is used. One is foreign unless termigo has opened it for this workspace.
    Pane {
        changes: bool,
        is_foreign: bool,
    },
    /// A tool of an MCP server runs. Only the server's word says that it just reads.
    ServerTool {
        is_read_only: bool,
        is_local: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SqlAccess {
    Read,
    Write,
    Delete,
}

/// The start of a text, cut between characters.
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// The start of a text, on one line.
pub fn gist(text: &str, max_bytes: usize) -> String {
    let (text, start) = (text.trim(), clip(text.trim(), max_bytes));
    start.split_whitespace().collect::<Vec<_>>().join(" ") + if start.len() < text.len() { "…" } else { "" }
}

/// As a block of Markdown, whose fence is longer than any in the text.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// What attaches a file in a prompt.
pub fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// Each `@` that starts a word, and so may name a file.
pub fn mention_starts(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    let starts_word = |at: &usize| {
        text[..*at].chars().next_back().is_none_or(|before| before.is_whitespace() || "([,".contains(before))
    };
    text.match_indices('@').map(|(at, _)| at).filter(starts_word)
}
