//! What `smoke` and `doctor` report.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    Failure,
}

#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    /// A warning leaves it true.
    pub ok: bool,
    pub level: Level,
    /// For a warning or a failure, the cause and then the remedy.
    pub detail: String,
}

impl Finding {
    /// A problem is a failure.
    pub fn of(name: &'static str, outcome: anyhow::Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self { name, ok: true, level: Level::Ok, detail },
            Err(problem) => Self { name, ok: false, level: Level::Failure, detail: format!("{problem:#}") },
        }
    }

    /// A problem is a warning: termigo works in spite of it.
    pub fn advisory(name: &'static str, outcome: anyhow::Result<String>) -> Self {
        let finding = Self::of(name, outcome);
        if finding.ok { finding } else { Self { ok: true, level: Level::Warning, ..finding } }
    }

    pub fn heading(&self) -> String {
        let mark = match self.level {
            Level::Ok => "ok",
            Level::Warning => "note",
            Level::Failure => "FAIL",
        };
        format!("{mark:4} {}", self.name)
    }
}
