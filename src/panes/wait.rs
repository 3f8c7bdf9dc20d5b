//! What a wait for a pane is for, and what comes of it.

use std::time::Duration;

use anyhow::Result;
use regex::{Regex, RegexBuilder};
use serde::Serialize;

use super::FailureKind;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const MAX_WAIT: Duration = Duration::from_secs(24 * 3600);

/// The first of these that comes ends the wait. With none given, it lasts until the program seems to want input.
pub struct Wait {
    pub pattern: Option<Regex>,
    pub quiet: Option<Duration>,
    pub until_end: bool,
    pub limit: Duration,
}

impl Default for Wait {
    fn default() -> Self {
        Self { pattern: None, quiet: None, until_end: false, limit: DEFAULT_WAIT }
    }
}

impl Wait {
    pub fn new(
        pattern: Option<&str>,
        quiet: Option<Duration>,
        until_end: bool,
        limit: Option<Duration>,
    ) -> Result<Self> {
        let pattern = pattern.map(|pattern| RegexBuilder::new(pattern).multi_line(true).build()).transpose();
        let pattern = pattern.map_err(|error| FailureKind::Usage.because(format!("cannot await that: {error}")))?;
        Ok(Self { pattern, quiet, until_end, limit: limit.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT) })
    }

    pub fn is_specific(&self) -> bool {
        self.pattern.is_some() || self.quiet.is_some() || self.until_end
    }

    /// Whether it ended with something else than was asked for.
    pub fn is_unmet_by(&self, ending: Ending) -> bool {
        (ending == Ending::Timeout && self.is_specific())
            || (ending == Ending::Exit && self.pattern.is_some() && !self.until_end)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Since {
    /// The screen, and so many rows above it.
    Screen(u32),
    Start,
    LastSend,
    LastRead,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Pattern,
    Quiet,
    /// The prompt is back.
    End,
    Exit,
    Timeout,
    /// There was none.
    NoWait,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    pub output: String,
    #[serde(rename = "endedBy")]
    pub ending: Ending,
    pub exit_code: Option<i64>,
    pub is_full_screen: bool,
    /// Its start has left tmux's history.
    pub is_truncated: bool,
}
