//! What a session gives a front end to show beside the conversation.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

use super::{Approval, Choice, Mode};

/// A name may come from a server, and `format!` panics at a width above 65,535.
const MAX_NAME_COLUMNS: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// Empty until the session is saved.
    pub session_id: String,
    /// The machine that holds the workspace, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub model: String,
    pub mode: Mode,
    pub approval: Approval,
    pub context_tokens: u64,
    pub window: Option<u64>,
    pub cost_usd: Option<f64>,
}

impl Status {
    pub fn percent_used(&self) -> Option<u64> {
        Some(self.context_tokens.saturating_mul(100) / self.window?.max(1))
    }
}

/// What the user has entered and the model has not seen yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// For the running turn's next step.
    pub steering: Vec<String>,
    /// For turns of their own.
    pub queued: Vec<String>,
    /// The last turn did not end well, so the queue does not go on by itself.
    pub is_held: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completions {
    /// The text of the `Op::Complete` that this answers.
    pub text: String,
    /// A choice's value replaces the text from this byte on.
    pub start: usize,
    pub choices: Vec<Choice>,
}

/// A slash command's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    #[default]
    Nothing,
    Text(String),
    /// Names and what goes with each.
    Rows(Vec<(String, String)>),
    /// Unified, with a `+++ PATH` line before each file.
    Diff(String),
    /// To be shown exactly, with no wrapping at words.
    Verbatim(String),
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nothing => Ok(()),
            Self::Text(text) | Self::Diff(text) | Self::Verbatim(text) => formatter.write_str(text),
            Self::Rows(rows) => {
                let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(MAX_NAME_COLUMNS);
                let lines: Vec<_> = rows.iter().map(|(name, value)| format!("{name:width$}  {value}")).collect();
                formatter.write_str(&lines.join("\n"))
            }
        }
    }
}

/// A count in at most four characters: 950, 1.2k, 48k, 1.0M.
pub fn short_count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..9950 => format!("{:.1}k", count as f64 / 1e3),
        9950..999_500 => format!("{:.0}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Small sums keep enough digits not to read as nothing.
pub fn dollars(cost: f64) -> String {
    let digits = if cost <= 0.0 || cost >= 0.1 {
        2
    } else if cost >= 0.001 {
        3
    } else {
        4
    };
    format!("${cost:.digits$}")
}

/// `now`, `5m ago`, `30h ago`, `3d ago`, for a time in seconds since 1970.
pub fn age(time: i64, now: i64) -> String {
    match now.saturating_sub(time) / 60 {
        ..1 => "now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// `1 line`, `2 lines`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Control characters and the marks that reorder text, written as escapes. They are shown and not dropped, since
/// what the user approves must be all of what runs.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_hidden = |letter: char| {
        (letter.is_control() && !matches!(letter, '\n' | '\t'))
            || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    // Most text is ASCII, and this is several times quicker than decoding it.
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) || !text.contains(is_hidden) {
        return text.into();
    }
    let mut shown = String::new();
    text.chars()
        .for_each(|letter| if is_hidden(letter) { shown.extend(letter.escape_debug()) } else { shown.push(letter) });
    shown.into()
}
