//! What a language server finds in a file after a change that it did not find before. Silence is never taken for clean.

mod session;

use std::{collections::HashMap, fmt::Write, path::Path, time::Duration};

use anyhow::Result;
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use super::{Change, Workspace};
use crate::{
    config::{LanguageServer, Settings},
    protocol::{clip, counted, gist},
};
use session::Session;

const MAX_FILE_BYTES: usize = 1 << 20;
const DEFAULT_WAIT_SECONDS: u16 = 10;
/// One that keeps crashing is left alone.
const MAX_STARTS: u32 = 3;

const MAX_SHOWN: usize = 12;
const MAX_MESSAGE_BYTES: usize = 300;

/// By name, each with how often it has been started. A server is started by the first change to one of its files.
#[derive(Default)]
pub struct Servers(Mutex<HashMap<String, (Session, u32)>>);

struct Problem {
    line: u64,
    said: String,
    /// What it is about, which stays the same where lines move.
    code: String,
}

/// Errors and warnings, the errors first.
fn problems(diagnostics: &[Value], text: &str) -> Vec<Problem> {
    let lines: Vec<_> = text.lines().collect();
    let mut problems = Vec::<Problem>::new();
    for (severity, word) in [(1, "error"), (2, "warning")] {
        for diagnostic in diagnostics.iter().filter(|it| it["severity"].as_u64().unwrap_or(1) == severity) {
            let line = diagnostic["range"]["start"]["line"].as_u64().unwrap_or_default();
            let said =
                format!("{word}: {}", gist(diagnostic["message"].as_str().unwrap_or_default(), MAX_MESSAGE_BYTES));
            let code = usize::try_from(line).ok().and_then(|line| lines.get(line)).map_or("", |code| code.trim());
            problems.push(Problem { line: line.saturating_add(1), said, code: clip(code, MAX_MESSAGE_BYTES).into() });
        }
    }
    problems
}

/// Takes out of `after` what `before` had, and returns how many those are.
fn drop_old(after: &mut Vec<Problem>, before: Vec<Problem>) -> usize {
    let (count, mut old) = (after.len(), HashMap::<_, usize>::new());
    before.into_iter().for_each(|problem| *old.entry((problem.said, problem.code)).or_default() += 1);
    after.retain(|problem| match old.get_mut(&(problem.said.clone(), problem.code.clone())) {
        Some(left @ 1..) => {
            *left -= 1;
            false
        }
        _ => true,
    });
    count - after.len()
}

fn serves(server: &LanguageServer, path: &Path) -> bool {
    let is_it = |own: &String| {
        path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case(own.trim_start_matches(['*', '.'])))
    };
    server.extensions.iter().any(is_it)
}

impl Workspace {
    /// For a change that has been made. `None` if no server is there for such files.
    pub async fn diagnose(&self, change: &Change, settings: &Settings) -> Option<String> {
        let (name, server) = settings.language_servers.iter().find(|(_, server)| serves(server, change.path()))?;
        let report = self.examine(name, server, change).await;
        Some(report.unwrap_or_else(|error| format!("Diagnostics are unavailable from {name}: {error:#}.")))
    }

    async fn examine(&self, name: &str, server: &LanguageServer, change: &Change) -> Result<String> {
        let (path, (old, new)) = (change.path(), change.texts());
        anyhow::ensure!(new.len() <= MAX_FILE_BYTES, "the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        let mut sessions = self.language_servers.0.lock().await;
        let (session, _) = match sessions.remove(name) {
            Some((session, starts)) if !session.is_gone() || starts >= MAX_STARTS => {
                sessions.entry(name.into()).or_insert((session, starts))
            }
            ended => {
                let session = Session::start(self, server.command.as_deref().unwrap_or(name))?;
                sessions.entry(name.into()).or_insert((session, ended.map_or(1, |(_, starts)| starts + 1)))
            }
        };
        session.close_stale(path);
        let wait = Duration::from_secs(server.wait.unwrap_or(DEFAULT_WAIT_SECONDS).into());
        let look = async |text, wait| {
            timeout(wait, session.examine(path, text))
                .await
                .ok()
                .transpose()
                .map(|found| found.map(|found| problems(&found, text)))
        };
        let before = if old.is_empty() { Some(Vec::new()) } else { look(old, wait / 2).await? };
        let Some(mut after) = look(new, wait / 2).await? else {
            return Ok(format!(
                "Diagnostics are pending: {name} has not answered in {} s, so the file is unchecked.",
                wait.as_secs()
            ));
        };
        let kind = if before.is_some() { "new problem" } else { "new or old problem" };
        let old_ones = drop_old(&mut after, before.unwrap_or_default());
        let mut report = match (after.len(), session.is_busy()) {
            (0, true) => format!("Diagnostics are pending: {name} is still at work, and has found nothing new so far"),
            (0, false) => format!("{name} finds no new problem"),
            (count, _) => format!("{name} finds {}", counted(count, kind)),
        };
        report.extend((old_ones > 0).then(|| format!(", beside {old_ones} from before")));
        report.push(if after.is_empty() { '.' } else { ':' });
        for Problem { line, said, .. } in after.iter().take(MAX_SHOWN) {
            write!(report, "\n{}:{line}: {said}", self.show(path))?;
        }
        Ok(report)
    }
}
