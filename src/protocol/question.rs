//! What a session asks its user, and what the user may answer.

use serde::{Deserialize, Serialize};

/// A provider may list hundreds of models.
const MAX_BUTTONS: usize = 20;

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

impl Question {
    pub fn takes(&self, answer: &Answer) -> bool {
        match (self, answer) {
            (_, Answer::No { .. }) | (Self::Approval { .. }, Answer::Once) => true,
            (Self::Approval { rules, .. }, Answer::Always) => !rules.is_empty(),
            (Self::Pick { choices, takes_other, .. }, Answer::Text(text)) => {
                *takes_other || choices.iter().any(|choice| choice.value == *text)
            }
            (Self::Open { .. } | Self::Line { .. }, Answer::Text(_)) => true,
            _ => false,
        }
    }

    /// An answer in words, if they are one.
    pub fn read(&self, text: &str) -> Option<Answer> {
        match self {
            Self::Approval { rules, .. } => Answer::spelled(text, !rules.is_empty()),
            _ => Some(Answer::Text(text.into())).filter(|answer| self.takes(answer)),
        }
    }

    /// For a front end with buttons: each one's label and answer.
    pub fn buttons(&self) -> Vec<(String, Answer)> {
        let no = |label: &str| (label.to_owned(), Answer::No { comment: String::new() });
        let text = |label: &String, value: &String| (label.clone(), Answer::Text(value.clone()));
        match self {
            Self::Approval { rules, .. } => {
                let always = (!rules.is_empty()).then(|| ("Always".to_owned(), Answer::Always));
                [("Once".into(), Answer::Once)].into_iter().chain(always).chain([no("No")]).collect()
            }
            Self::Open { options, .. } => options.iter().map(|it| text(it, it)).chain([no("Skip")]).collect(),
            Self::Pick { choices, .. } => {
                choices.iter().take(MAX_BUTTONS).map(|it| text(&it.label, &it.value)).chain([no("Cancel")]).collect()
            }
            Self::Line { .. } => vec![no("Cancel")],
        }
    }
}

impl Answer {
    /// An approval answered in words, such as `yes` or `no, use pnpm`.
    pub fn spelled(text: &str, has_rules: bool) -> Option<Self> {
        let (word, comment) = text.trim().split_once([' ', ',']).unwrap_or((text.trim(), ""));
        // A phone's keyboard adds the full stop.
        match (word.trim_end_matches(['.', '!']).to_lowercase().as_str(), comment.trim()) {
            ("y" | "yes" | "once" | "ok", "") => Some(Self::Once),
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
