//! How other coding agents are started with a task.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};

use super::{FailureKind, Opening, Pane, Seen, Since, Tmux, Wait};
use crate::{config::Settings, platform};

const TASK: &str = "{{task}}";
/// tmux takes commands of up to 16 kB.
const MAX_ARGUMENT_BYTES: usize = 8000;

/// Each stays open for follow-ups. Without `{{task}}`, the task is typed in.
const BUILT_IN: [(&str, &str); 8] = [
    ("aider", "aider"),
    ("claude", "claude {{task}}"),
    ("codex", "codex {{task}}"),
    ("gemini", "gemini -i {{task}}"),
    ("opencode", "opencode --prompt {{task}}"),
    ("pi", "pi {{task}}"),
    ("qwen", "qwen -i {{task}}"),
    ("termigo", "termigo {{task}}"),
];

pub fn all(settings: &Settings) -> BTreeMap<String, String> {
    let own = settings.cli_agents.iter().map(|(name, line)| (name.to_lowercase(), line.clone()));
    BUILT_IN.map(|(name, line)| (name.into(), line.into())).into_iter().chain(own).collect()
}

pub fn installed(settings: &Settings) -> Vec<String> {
    all(settings).into_keys().filter(|name| Start::of(name, "", settings).is_ok()).collect()
}

#[derive(Default)]
pub struct Start {
    pub words: Vec<String>,
    /// What is typed once it is up.
    pub typed: String,
}

impl Start {
    pub fn of(agent: &str, task: &str, settings: &Settings) -> Result<Self> {
        let (all, missing) = (all(settings), |message| FailureKind::NotFound.because(message));
        let line = all.get(&agent.to_lowercase()).ok_or_else(|| {
            let names = Vec::from_iter(all.keys().map(String::as_str)).join(", ");
            missing(format!("there is no agent {agent}; there are {names}, and the setting cli_agents adds more"))
        })?;
        let mut words = shlex::split(line).with_context(|| format!("cli_agents.{agent} has an open quote"))?;
        let program = platform::expand_tilde(words.first().with_context(|| format!("cli_agents.{agent} is empty"))?);
        let program = if program == Path::new("termigo") { platform::device::own_path()? } else { program };
        let is_installed =
            platform::is_program(&program) || program.to_str().and_then(platform::find_program).is_some();
        ensure!(is_installed, missing(format!("{} is not installed", program.display())));
        words[0] = program.display().to_string();
        let Some(at) = words.iter().position(|word| word.contains(TASK)) else {
            return Ok(Self { words, typed: task.into() });
        };
        // Within a longer word it could be part of a script.
        let start = words[at]
            .strip_suffix(TASK)
            .filter(|start| start.is_empty() || (start.starts_with('-') && start.ends_with('=')));
        let start = start
            .filter(|_| at > 0)
            .with_context(|| format!("in cli_agents.{agent}, make {TASK} a word of its own"))?;
        if task.is_empty() || task.len() > MAX_ARGUMENT_BYTES {
            let is_value = start.is_empty() && words[at - 1].starts_with('-');
            words.drain(at - usize::from(is_value)..=at);
            return Ok(Self { words, typed: task.into() });
        }
        // The space keeps it from being an option or a subcommand.
        let is_prose = task.contains(' ') && !task.starts_with('-');
        words[at] = format!("{start}{}{task}", if is_prose { "" } else { " " });
        Ok(Self { words, typed: String::new() })
    }
}

impl Tmux<'_> {
    /// Opens a pane, types into it if there is anything to type, and waits.
    pub async fn start(&self, opening: Opening<'_>, typed: &str, wait: &Wait) -> Result<(Pane, Seen)> {
        let pane = self.open(opening).await?;
        if typed.is_empty() {
            return self.capture(&pane, Since::Start, wait).await.map(|seen| (pane, seen));
        }
        let started = self.capture(&pane, Since::Start, &Wait::default()).await?;
        if started.ending == super::Ending::Exit {
            return Ok((pane, started));
        }
        ensure!(
            started.ending != super::Ending::Timeout,
            "pane {} is open, but its program does not settle, so nothing was typed",
            pane.id
        );
        self.send(&pane, typed, true, wait).await.map(|seen| (pane, seen))
    }
}
