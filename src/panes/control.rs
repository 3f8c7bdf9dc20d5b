//! A control-mode client of tmux, which hears when a pane prints and answers without a new process.

use std::{cell::Cell, rc::Rc};

use anyhow::{Result, ensure};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::unix::pipe,
    sync::{mpsc, watch},
    time::{Instant, timeout},
};

use super::{
    Pane, Tmux,
    tmux::{ANSWER_WAIT, refusal, silence},
};
use crate::{jsonrpc::Framing, platform::spawn, process::Server};

/// In tmux's own words.
pub const GONE: &str = "can't find pane";

/// As tmux escapes them.
const CLEARINGS: [&str; 2] = [r"\033[2J", r"\033[H\033[J"];

pub struct Control {
    _process: Server,
    input: pipe::Sender,
    answers: mpsc::UnboundedReceiver<(bool, Vec<String>)>,
    /// When the pane last did.
    pub printed: watch::Receiver<Option<Instant>>,
    pub heard: Rc<Heard>,
}

/// What the pane has done since the client came, which its screen may not show.
#[derive(Default)]
pub struct Heard {
    pub has_cleared: Cell<bool>,
    /// Its history too.
    pub has_wiped: Cell<bool>,
    pub line_breaks: Cell<usize>,
}

impl Heard {
    fn note(&self, output: &str) {
        self.has_cleared.update(|has| has || CLEARINGS.iter().any(|clearing| output.contains(clearing)));
        self.has_wiped.update(|has| has || output.contains(r"\033[3J"));
        self.line_breaks.update(|count| count.saturating_add(output.matches(r"\012").count()));
    }
}

impl Control {
    pub async fn attach(tmux: &Tmux<'_>, pane: &Pane) -> Result<Self> {
        // By its session, since naming the pane would select it.
        let command = tmux.command(&[&["-C", "attach-session", "-E", "-t", &pane.session_id]])?;
        let (process, output, input) = tmux.workspace.shell.start_server(command)?;
        let ((answered, answers), (prints, printed)) = (mpsc::unbounded_channel(), watch::channel(None));
        let (heard, start) = (Rc::<Heard>::default(), format!("%output {} ", pane.id));
        let hearing = heard.clone();
        spawn(async move {
            let (mut output, mut block) = (BufReader::new(output), None::<(String, Vec<String>)>);
            while let Ok(Some(line)) = Framing::Lines.read(&mut output).await {
                let line = String::from_utf8_lossy(line.trim_ascii_end());
                match (&mut block, line.split_once(' ')) {
                    (Some((guard, lines)), Some((end @ ("%end" | "%error"), rest))) if guard == rest => {
                        // A hook's command is answered too, with another flag.
                        let _ = guard.ends_with(" 1").then(|| answered.send((end == "%end", std::mem::take(lines))));
                        block = None;
                    }
                    (Some((_, lines)), _) => lines.push(line.into_owned()),
                    (None, Some(("%begin", guard))) => block = Some((guard.into(), Vec::new())),
                    (None, Some(("%session-changed", _))) => drop(answered.send((true, Vec::new()))),
                    (None, _) if line.starts_with(&start) => {
                        hearing.note(&line);
                        prints.send_replace(Some(Instant::now()));
                    }
                    (None, _) => {}
                }
            }
        });
        let mut control = Self { _process: process, input, answers, printed, heard };
        control.answer().await.map(|_| control)
    }

    async fn answer(&mut self) -> Result<Vec<String>> {
        let answer = timeout(ANSWER_WAIT, self.answers.recv()).await.map_err(|_| silence())?;
        let (is_fine, lines) = answer.ok_or_else(|| refusal(GONE))?;
        ensure!(is_fine, refusal(&lines.join(" ")));
        Ok(lines)
    }

    /// They run with no output in between. None may hold text from outside.
    pub async fn ask<const N: usize>(&mut self, commands: [String; N]) -> Result<[Vec<String>; N]> {
        let _ = self.input.write_all(format!("{}\n", commands.join(" ; ")).as_bytes()).await;
        let mut answers = [const { Vec::new() }; N];
        for answer in &mut answers {
            *answer = self.answer().await?;
        }
        Ok(answers)
    }
}
