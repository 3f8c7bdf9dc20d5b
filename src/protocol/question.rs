//! What a session asks its user, and what the user may answer.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Approval {
        tool: String,
        /// The whole command, or the path.
        subject: String,
        reason: String,
        diff: Option<String>,
        /// What `Answer::Always` saves. Empty where no rule could be both safe and enough.
        rules: Vec<String>,
    },
    /// From a turn: one of a few options, or any text.
    Open { text: String, options: Vec<String> },
    /// From a command: the `value` of one of many choices.
    Pick {
        title: String,
        choices: Vec<Choice>,
        /// Whether a value that is not listed will do.
        takes_other: bool,
    },
    /// From a command: one line.
    Line { title: String, is_secret: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    /// Approves, and saves the question's rules.
    Always,
    No {
        comment: String,
    },
    Text(String),
}

impl Answer {
    /// An approval answered in words, such as `yes` or `no, use pnpm`.
    pub fn spelled(text: &str, has_rules: bool) -> Option<Self> {
        let (word, comment) = text.trim().split_once([' ', ',']).unwrap_or((text.trim(), ""));
        match (word.to_lowercase().as_str(), comment.trim()) {
            ("y" | "yes", "") => Some(Self::Once),
            ("a" | "always", "") if has_rules => Some(Self::Always),
            ("n" | "no", comment) => Some(Self::No { comment: comment.to_owned() }),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub value: String,
    /// What is shown and searched; mostly the value.
    pub label: String,
    pub note: String,
}

impl Choice {
    pub fn new(value: impl Into<String>, note: impl Into<String>) -> Self {
        let value = value.into();
        Self { label: value.clone(), value, note: note.into() }
    }

    pub fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }
}
