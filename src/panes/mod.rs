//! Other terminals, as tmux panes: finding, opening, typing into and reading them. It never knows whether that was allowed.

pub mod agents;
mod control;
mod delta;
mod find;
pub mod keys;
mod tmux;
mod wait;
mod watch;

use std::{fmt, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::time::sleep;

pub use find::{Pane, Selector};
pub use tmux::Tmux;
pub use wait::{Ending, Seen, Since, Wait};
use watch::{Terminal, Watch};

use crate::platform::{self, files};

/// The tmux session that holds the panes which termigo opens.
const SESSION: &str = "termigo";
const HISTORY_ROWS: &str = "10000";

pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// The kernel drops the rest of a longer line, unless the program reads key by key.
const MAX_COOKED_LINE_BYTES: usize = 4095;
const PASTE_END: &str = "[201~";
/// Programs take an Enter straight after a paste for a part of it, and a key straight after Esc for Alt.
const SEPARATING_PAUSE: Duration = Duration::from_millis(120);

/// An error that scripts tell apart.
#[derive(Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub details: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    Usage,
    NotFound,
    Ambiguous,
    Backend,
    /// What was awaited did not come.
    Unmet,
}

impl FailureKind {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { kind: self, message: message.into(), details: Value::Null }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

pub struct Opening<'a> {
    /// Empty for the user's shell.
    pub words: Vec<String>,
    pub folder: &'a Path,
    pub title: &'a str,
    pub is_agent: bool,
}

/// The words that run a line as the `bash` tool would.
pub fn in_shell(line: &str) -> Result<Vec<String>> {
    Ok(vec![platform::command_shell()?.display().to_string(), "-c".into(), "--".into(), line.into()])
}

impl Tmux<'_> {
    /// What marks the panes that were opened for this workspace.
    fn owner(&self) -> String {
        format!("{:.12}", files::digest_of(self.workspace.root.as_os_str().as_encoded_bytes()))
    }

    /// It stays when its command ends, so that its last output can be read.
    pub async fn open(&self, Opening { words, folder, title, is_agent }: Opening<'_>) -> Result<Pane> {
        ensure!(folder.is_dir(), FailureKind::NotFound.because(format!("there is no folder {}", folder.display())));
        // tmux expands formats in these two.
        let [folder, name] =
            [folder.to_str().context("the folder's name is not UTF-8")?, title].map(|it| it.replace('#', "##"));
        let (session, owner) = (format!("={SESSION}:"), self.owner());
        let start = [
            &["new-session", "-d", "-s", SESSION, "-x", "100", "-y", "30", "sleep 5"][..],
            &["set-option", "-t", &session, "history-limit", HISTORY_ROWS],
        ];
        // A single word would go through a shell.
        let launcher = ["--", "sh", "-c", "exec \"$@\"", "sh"];
        let (first, last, mut may_have_raced) = (format!("{session}^"), format!("{session}$"), true);
        let said = loop {
            let is_first = self.list().await?.iter().all(|pane| pane.session != SESSION);
            let place = if is_first { ["-k", "-t", first.as_str()] } else { ["-a", "-t", last.as_str()] };
            let mut window = [&["new-window", "-d", "-P", "-F", "#{pane_id}", "-c", &folder], &place[..]].concat();
            window.extend(["-n", &name].into_iter().filter(|_| !title.is_empty()));
            window.extend(launcher.into_iter().filter(|_| !words.is_empty()).chain(words.iter().map(String::as_str)));
            let agent = if is_agent { "1" } else { "0" };
            let options = [
                ("remain-on-exit", "on"),
                ("@termigo_owner", &owner),
                ("@termigo_name", title),
                ("@termigo_agent", agent),
            ]
            .map(|(option, value)| ["set-option", "-p", "-t", &last, "--", option, value]);
            let mut commands = Vec::from_iter(start.into_iter().filter(|_| is_first));
            commands.push(&window);
            commands.extend(options.iter().map(|option| &option[..]));
            let said = self.run_detached(&commands).await?;
            if !(said.contains("duplicate session") && std::mem::take(&mut may_have_raced)) {
                break said;
            }
        };
        let id = said.lines().find(|line| line.starts_with('%')).ok_or_else(|| tmux::refusal(&said))?;
        self.find(&Selector::of(id)).await
    }

    pub async fn send(&self, pane: &Pane, text: &str, submits: bool, wait: &Wait) -> Result<Seen> {
        ensure!(text.len() <= MAX_TEXT_BYTES, FailureKind::Usage.because("the text is over 1 MiB; put it in a file"));
        let mut watch = Watch::before_input(self, pane).await?;
        ensure!(
            Terminal::of(pane).is_raw || text.split(['\n', '\r']).all(|line| line.len() <= MAX_COOKED_LINE_BYTES),
            "nothing was sent: that program reads whole lines, which a terminal cuts at {MAX_COOKED_LINE_BYTES} bytes; use a file"
        );
        // As a paste, a line break or a tab is text and no key. Plain text is typed, which editors need for commands.
        let is_paste = text.contains(char::is_control);
        // Here each line runs as it comes, and its output would run into the last one's echo.
        let is_one_piece = submits && !Terminal::of(pane).is_raw;
        let whole = format!("{text}{}", if is_one_piece { "\r" } else { "" });
        let (mut rest, is_paste) = (whole.as_str(), is_paste && !is_one_piece);
        while !rest.is_empty() {
            let end = rest.find(&format!("\x1b{PASTE_END}")).map_or(rest.len(), |at| at + 1);
            self.paste(pane, &rest[..end], is_paste).await?;
            rest = &rest[end..];
        }
        if submits && !is_one_piece {
            if is_paste || pane.is_agent {
                sleep(SEPARATING_PAUSE).await;
            }
            self.paste(pane, "\r", false).await?;
        }
        submits.then(|| watch.expect_echo(text));
        watch.until(wait).await
    }

    /// Unlike keys, this reaches one pane alone, also while the user scrolls in it.
    async fn paste(&self, pane: &Pane, text: &str, is_bracketed: bool) -> Result<()> {
        let buffer = format!("termigo-{}", fastrand::u32(..));
        let paste = ["paste-buffer", if is_bracketed { "-drp" } else { "-dr" }, "-b", &buffer, "-t", &pane.id];
        self.run(&[&["load-buffer", "-b", &buffer, "-"], &paste], text).await.map(drop)
    }

    /// `keys` are in tmux's spelling.
    pub async fn press(&self, pane: &Pane, keys: &[String], delay: Duration, wait: &Wait) -> Result<Seen> {
        ensure!(!pane.is_synchronized, "its window has synchronize-panes on, so the keys would reach other panes too");
        let watch = Watch::before_input(self, pane).await?;
        if pane.is_scrolling {
            self.run(&[&["send-keys", "-X", "-t", &pane.id, "cancel"]], "").await?;
        }
        let mut pause = Duration::ZERO;
        for run in keys.split_inclusive(|key| key == "Escape" || !delay.is_zero()) {
            sleep(pause).await;
            let words = ["send-keys", "-t", &pane.id, "--"].into_iter().chain(run.iter().map(String::as_str));
            self.run(&[&Vec::from_iter(words)], "").await?;
            pause = if delay.is_zero() { SEPARATING_PAUSE } else { delay };
        }
        watch.until(wait).await
    }

    pub async fn capture(&self, pane: &Pane, since: Since, wait: &Wait) -> Result<Seen> {
        Watch::since(self, pane, since).await?.until(wait).await
    }

    /// Returns whether anybody now sees it.
    pub async fn focus(&self, pane: &Pane) -> Result<bool> {
        self.run(&[&["select-window", "-t", &pane.id], &["select-pane", "-t", &pane.id]], "").await?;
        let is_inside = platform::variable("TMUX").is_some();
        Ok((is_inside && self.run(&[&["switch-client", "-t", &pane.id]], "").await.is_ok()) || pane.is_attached)
    }

    pub async fn close(&self, pane: &Pane) -> Result<()> {
        self.run(&[&["kill-pane", "-t", &pane.id]], "").await.map(drop)
    }
}
