//! All that passes between a front end and a session. `stream-json` prints events as they serialize.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Answer, Completions, Keymap, Question, Report, Status, Theme, Todo, Usage, Waiting};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Op {
    /// A task or a slash command. It waits for the turns before it, and always ends in one `Event::End`.
    Prompt {
        text: String,
        /// Attached as it is: no `@path` or slash command is looked for in it.
        #[serde(default)]
        piped: Option<String>,
    },
    /// What the user entered, to take effect as soon as it can. A message joins the running turn at its next step,
    /// or starts one; a slash command runs at once, unless it needs a turn of its own.
    Steer {
        text: String,
    },
    Interrupt,
    Answer {
        id: u64,
        answer: Answer,
    },
    /// Asks how a draft might go on. `text` ends at the cursor. A later request replaces one that is still waiting.
    Complete {
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// A call as the model sent it, before any repair.
    ToolCall {
        id: String,
        name: String,
        arguments: Map<String, Value>,
        /// Present if the arguments were no JSON object.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        raw_arguments: Option<String>,
    },
    /// A call is taken up, under its repaired name.
    ToolStart {
        id: String,
        tool: String,
        subject: String,
    },
    /// Live output of a command. A flood is thinned out.
    ToolOutput {
        id: String,
        text: String,
    },
    ToolResult {
        id: String,
        is_error: bool,
        /// Policy or the user did not let it run.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_refused: bool,
        /// The outcome in a word or two, for the user. It may be empty.
        #[serde(default)]
        summary: String,
        output: String,
        /// For the user only; the model does not get it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
    },
    /// Closes one model call.
    Usage(Usage),
    /// The model call starts again, and the text and reasoning that it has sent are void.
    Retry {
        attempt: u32,
        delay_ms: u64,
        reason: String,
    },
    Ask {
        id: u64,
        question: Question,
    },
    Notice {
        message: String,
    },
    Error {
        message: String,
    },
    End {
        session_id: String,
        stop_reason: StopReason,
        text: String,
        usage: Usage,
    },

    // The rest only come where somebody is present.
    /// The session that later events belong to. A resumed one then replays its last steps.
    Opened {
        session_id: String,
        workspace: String,
        resumed_id: Option<String>,
    },
    /// A watcher has had all that came before it joined.
    Ready,
    /// A prompt, a steering message or a command is taken up.
    Entered {
        text: String,
    },
    /// Work begins that `Op::Interrupt` can stop. `End` follows.
    Begin,
    /// The question no longer needs an answer.
    Settled {
        id: u64,
    },
    /// Text that did not reach the model, for the user to edit.
    Returned {
        text: String,
    },
    Report {
        report: Report,
    },
    Plan {
        todos: Vec<Todo>,
    },
    Status(Status),
    Activity {
        activity: Activity,
    },
    Waiting(Waiting),
    Completions(Completions),
    Look {
        theme: Theme,
        keymap: Keymap,
    },
    /// What a slash command asks of the front end itself.
    Request {
        request: Request,
    },
}

/// What a turn is busy with, where its other events do not show that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    #[default]
    Working,
    Compacting,
    Offline,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Copy(String),
    /// The user seems to be away, and should know this.
    Alert(String),
    Clear,
    ListKeys,
    Detach,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    MaxTokens,
    MaxTurns,
    MaxCost,
    /// The model kept making the same calls, with the same results.
    Repetition,
    /// `/auto` did not get the checks to pass, or the todo list done.
    Unverified,
    Refusal,
    Interrupted,
    Error,
}
