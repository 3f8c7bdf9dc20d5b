//! Waiting for a pane, and reading what it has printed meanwhile.

use std::{fs, os::unix::fs::OpenOptionsExt, time::Duration};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use nix::{
    libc,
    sys::termios::{LocalFlags, tcgetattr},
    unistd::Pid,
};
use regex::Regex;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Ending, Pane, Seen, Since, Tmux, Wait,
    control::{Control, GONE},
    delta::{Mark, digest, is_prompt_end},
};
use crate::{process::Process, protocol::words::has_word};

/// A prompt must stand this long, since a shell that has yet to start the command looks the same.
const PROMPT_QUIET: Duration = Duration::from_millis(40);
/// With no prompt that is known: for a program that reads keys, for one that seems to ask, and for an agent.
const KEYS_QUIET: Duration = Duration::from_millis(400);
const ASKING_QUIET: Duration = Duration::from_secs(2);
const AGENT_QUIET: Duration = Duration::from_secs(3);
/// A program's exit prints nothing.
const MAX_PAUSE: Duration = Duration::from_millis(500);

const STATUS_WAIT: Duration = Duration::from_millis(300);

const ANCHOR_ROWS: i64 = 20;
/// Of a longer output, the end.
const MAX_ROWS: i64 = 10_000;

const SHELLS: &str = "bash zsh fish ksh mksh ash sh nu";
/// The pane's options that hold its marks.
const SENT: &str = "@termigo_sent";
const READ: &str = "@termigo_read";

/// What the kernel knows of a pane.
pub(super) struct Terminal {
    group: i32,
    pub is_raw: bool,
    echoes: bool,
}

impl Terminal {
    pub fn of(pane: &Pane) -> Self {
        let group = Process::read(Pid::from_raw(pane.pid)).map(|shell| shell.foreground.as_raw());
        let tty = fs::File::options().read(true).custom_flags(libc::O_NOCTTY | libc::O_NONBLOCK).open(&pane.tty);
        let flags = tty.ok().and_then(|tty| tcgetattr(tty).ok()).map_or(LocalFlags::empty(), |it| it.local_flags);
        let is_raw = !flags.contains(LocalFlags::ICANON);
        Self { group: group.unwrap_or(0), is_raw, echoes: is_raw || flags.contains(LocalFlags::ECHO) }
    }
}

/// A pane at one moment.
#[derive(Default)]
struct Look {
    mark: Mark,
    history_limit: i64,
    is_shell: bool,
    exit: Option<Option<i64>>,
    screen: Vec<String>,
}

pub(super) struct Watch<'a> {
    pane: &'a Pane,
    control: Control,
    /// Output counts from here.
    mark: Mark,
    /// Before the last input, whose prompt is the one to wait for.
    sent: Mark,
    /// All before it has been given out.
    read: Mark,
    since: Since,
    echo: String,
    echoes: bool,
}

fn tidied(mut lines: Vec<String>, has_exited: bool) -> Vec<String> {
    lines.pop_if(|line| has_exited && line.starts_with("Pane is dead"));
    while lines.pop_if(|line| line.is_empty()).is_some() {}
    lines
}

impl<'a> Watch<'a> {
    pub async fn since(tmux: &Tmux<'_>, pane: &'a Pane, since: Since) -> Result<Self> {
        let mut control = Control::attach(tmux, pane).await?;
        let saved = control
            .ask([SENT, READ].map(|option| format!("display-message -p -t {} '#{{{option}}}'", pane.id)))
            .await?;
        let [sent, read] = saved.map(|saved| {
            BASE64_STANDARD
                .decode(saved.concat())
                .ok()
                .and_then(|bytes| postcard::from_bytes::<Mark>(&bytes).ok())
                .unwrap_or_default()
        });
        let mark = if since == Since::LastRead { read.clone() } else { sent.clone() };
        Ok(Self { pane, control, mark, sent, read, since, echo: String::new(), echoes: Terminal::of(pane).echoes })
    }

    pub async fn before_input(tmux: &Tmux<'_>, pane: &'a Pane) -> Result<Self> {
        let mut watch = Self::since(tmux, pane, Since::LastSend).await?;
        let look = watch.look().await?;
        ensure!(
            look.exit.is_none(),
            "the pane's program has exited; capture shows its last output, and close removes it"
        );
        watch.save(SENT, &look.mark).await?;
        watch.control.printed.mark_unchanged();
        Ok(Self { sent: look.mark.clone(), mark: look.mark, ..watch })
    }

    pub fn expect_echo(&mut self, text: &str) {
        if self.echoes {
            // A bare Enter's too.
            self.echo = format!("{text}\n");
        }
    }

    async fn save(&mut self, option: &str, mark: &Mark) -> Result<()> {
        let saved = BASE64_STANDARD.encode(postcard::to_vec(mark)?);
        self.control.ask([format!("set-option -p -t {} {option} '{saved}'", self.pane.id)]).await.map(drop)
    }

    /// Rows count from the screen's top.
    fn rows(&self, options: &str) -> String {
        format!("capture-pane -p -t {} {options}", self.pane.id)
    }

    fn numbers(&self) -> String {
        let format = "#{history_size} #{history_limit} #{pane_width} #{alternate_on} #{cursor_x} #{pane_dead} #{pane_dead_status} #{pane_current_command}";
        format!("display-message -p -t {} '{format}'", self.pane.id)
    }

    async fn look(&mut self) -> Result<Look> {
        let asked = [self.numbers(), self.rows("-J"), self.rows(&format!("-S -{ANCHOR_ROWS} -E -1"))];
        let [numbers, screen, above] = self.control.ask(asked).await?;
        let (numbers, terminal) = (numbers.concat(), Terminal::of(self.pane));
        let word = |at: usize| numbers.split(' ').nth(at).unwrap_or_default();
        let [history, history_limit, columns, alternate, cursor, dead] =
            [0, 1, 2, 3, 4, 5].map(|at| word(at).parse().unwrap_or(0));
        let screen = tidied(screen, dead == 1);
        let mark = Mark {
            history,
            anchor: digest(&above.join("\n")),
            columns,
            is_full_screen: alternate == 1,
            lines: screen.iter().map(|line| digest(line)).collect(),
            prompt: screen.last().filter(|_| cursor > 0).and_then(|line| {
                // A shell may put the time at the right edge.
                let shown = if line.chars().count() as i64 > columns { usize::MAX } else { cursor as usize };
                Some((line.len(), line.chars().take(shown).filter(|letter| *letter != ' ').last()?))
            }),
            reader: (terminal.group, terminal.is_raw),
        };
        let (is_shell, exit) = (has_word(SHELLS, word(7)), (dead == 1).then(|| word(6).parse().ok()));
        Ok(Look { mark, history_limit, is_shell, exit, screen })
    }

    /// The row of the history at which the marked screen now starts. A full history loses a tenth of its rows at a time.
    async fn marked_row(&mut self, now: &Look) -> Result<Option<i64>> {
        let (then, step) = (self.mark.history, (now.history_limit / 10).max(1));
        let may_be_trimmed = now.mark.history >= now.history_limit - step;
        if self.mark.columns != now.mark.columns || (then == 0 && may_be_trimmed) {
            return Ok(None);
        } else if then == 0 {
            return Ok(Some(0));
        }
        for row in (0..if may_be_trimmed { 11 } else { 1 }).map(|trims| then - trims * step) {
            let end = row - now.mark.history - 1;
            if row > 0 && end < 0 {
                let asked = self.rows(&format!("-S {} -E {end}", end + 1 - ANCHOR_ROWS.min(then)));
                if digest(&self.control.ask([asked]).await?[0].join("\n")) == self.mark.anchor {
                    return Ok(Some(row));
                }
            }
        }
        Ok(None)
    }

    /// With whether its start is lost.
    async fn output(&mut self, now: &Look) -> Result<(String, bool)> {
        let (history, is_screen) = (now.mark.history, matches!(self.since, Since::Screen(_)));
        if now.mark.is_full_screen {
            let is_change = self.mark.is_full_screen && !is_screen;
            return Ok((
                if is_change { self.mark.changes(&now.screen).join("\n") } else { now.screen.join("\n") },
                false,
            ));
        }
        let mut row = match self.since {
            Since::Screen(above) => Some(history - i64::from(above)),
            _ if self.control.heard.has_wiped.get() => Some(0),
            _ => self.marked_row(now).await?,
        };
        let above = history - row.unwrap_or(0).max(0);
        let [numbers, mut lines] =
            self.control.ask([self.numbers(), self.rows(&format!("-J -S -{}", above.min(MAX_ROWS)))]).await?;
        let numbers = numbers.concat();
        if numbers.split(' ').nth(3) == Some("1") {
            // A program has just taken the whole screen, which is for the next look to tell.
            (row, lines) = (None, now.screen.clone());
        } else if numbers.split(' ').next() != Some(&history.to_string()) && !is_screen {
            // It scrolls faster than it is asked, so only its text tells where the mark is.
            (row, [lines]) = (None, self.control.ask([self.rows(&format!("-J -S -{MAX_ROWS}"))]).await?);
        }
        let lines = tidied(lines, now.exit.is_some());
        let start = row.map_or_else(|| self.mark.locate(&lines), |_| 0);
        let is_full = history >= now.history_limit - now.history_limit / 10;
        let is_lost = (row.is_none() || self.control.heard.has_wiped.get()) && start == 0 && is_full;
        let is_cleared = self.control.heard.has_wiped.get()
            || (self.control.heard.has_cleared.get() && history <= self.mark.history);
        let output = match is_screen || is_cleared || self.mark.is_full_screen {
            true => lines[start..].join("\n"),
            false => self.mark.news(&lines[start..], &self.echo).join("\n"),
        };
        let breaks = self.control.heard.line_breaks.get();
        if output.is_empty() && is_full && breaks > now.screen.len() {
            // Lines that are all alike leave a full history as it was.
            return Ok((lines[lines.len().saturating_sub(breaks)..].join("\n"), breaks > lines.len()));
        }
        Ok((output, is_lost || above > MAX_ROWS))
    }

    /// Since the last look began.
    fn has_printed(&self) -> bool {
        self.control.printed.has_changed().unwrap_or(false)
    }

    fn leaves_nothing_unread(&self, now: &Mark) -> bool {
        match self.since {
            _ if self.read.columns == 0 || now.is_full_screen => true,
            Since::Screen(_) => self.read.history == now.history,
            _ => (self.read.history, &self.read.lines) == (self.mark.history, &self.mark.lines),
        }
    }

    /// How a wait would end now, and the quiet that this takes.
    fn ending(&self, now: &Look, wait: &Wait) -> Option<(Ending, Duration)> {
        let (mark, (group, is_raw)) = (&now.mark, now.mark.reader);
        let is_at_prompt = mark.prompt.is_some() && !mark.is_full_screen && !self.pane.is_agent;
        let is_same_prompt =
            mark.reader == self.sent.reader && mark.prompt.map(|it| it.1) == self.sent.prompt.map(|it| it.1);
        // Its `read` reads key by key too.
        let may_be_prompt = self.sent.reader.0 != group || mark.prompt.is_some_and(|(_, letter)| is_prompt_end(letter));
        let is_idle_shell = now.is_shell && group == self.pane.pid && is_raw && may_be_prompt;
        let has_prompted = self.sent.prompt.is_some() || self.since == Since::Start;
        Some(match wait.quiet {
            _ if is_at_prompt && (is_same_prompt || is_idle_shell) && (wait.until_end || !wait.is_specific()) => {
                (Ending::End, PROMPT_QUIET)
            }
            Some(quiet) => (Ending::Quiet, quiet),
            None if wait.is_specific() => return None,
            None if self.pane.is_agent => (Ending::Quiet, AGENT_QUIET),
            None if is_raw || !has_prompted => (Ending::Quiet, KEYS_QUIET),
            None if mark.prompt.is_some() || self.since == Since::Start => (Ending::Quiet, ASKING_QUIET),
            None => return None,
        })
    }

    pub async fn until(mut self, wait: &Wait) -> Result<Seen> {
        let (began, mut exited) = (Instant::now(), None);
        let mut seen = Seen {
            output: String::new(),
            ending: Ending::Exit,
            exit_code: None,
            is_full_screen: false,
            is_truncated: false,
        };
        loop {
            let (looked, printed) = (Instant::now(), *self.control.printed.borrow_and_update());
            let read = async {
                let now = self.look().await?;
                anyhow::Ok((self.output(&now).await?, now))
            };
            let (output, now) = match read.await {
                Err(error) if error.to_string().contains(GONE) => return Ok(seen),
                read => read?,
            };
            (seen.output, seen.is_truncated) = output;
            (seen.is_full_screen, seen.exit_code) = (now.mark.is_full_screen, now.exit.flatten());
            // The space after a prompt is not kept.
            let matches =
                |pattern: &Regex| pattern.is_match(&seen.output) || pattern.is_match(&format!("{} ", seen.output));
            let quiet = printed.unwrap_or(began).max(began).elapsed().saturating_sub(looked.elapsed());
            // Nothing has happened yet, as behind a slow ssh.
            let is_unanswered =
                !self.echo.is_empty() && now.mark.lines == self.mark.lines && now.mark.history == self.mark.history;
            let due = self.ending(&now, wait).map(|(ending, quiet)| {
                (ending, quiet.max(KEYS_QUIET * u32::from(is_unanswered && wait.quiet.is_none())))
            });
            // Its status comes a moment after its terminal has closed, and never for a signal.
            let is_over = now.exit.map(|code| code.is_some() || exited.get_or_insert(looked).elapsed() >= STATUS_WAIT);
            let ending = match (due, is_over) {
                _ if wait.pattern.as_ref().is_some_and(matches) => Some(Ending::Pattern),
                (_, Some(is_over)) => is_over.then_some(Ending::Exit),
                (Some((ending, needed)), _) if quiet >= needed && !self.has_printed() => Some(ending),
                _ if wait.limit.is_zero() && !wait.is_specific() => Some(Ending::NoWait),
                _ => (began.elapsed() >= wait.limit).then_some(Ending::Timeout),
            };
            if let Some(ending) = ending {
                if self.leaves_nothing_unread(&now.mark) {
                    let _ = self.save(READ, &now.mark).await;
                }
                return Ok(Seen { ending, ..seen });
            }
            if now.exit == Some(None) {
                // tmux 3.3 can miss a child's end until it has another.
                let _ = self.control.ask(["run-shell -b true".into()]).await;
            }
            // A flood must not keep a processor busy.
            let rest = looked.elapsed() * 3;
            let pause = due.map_or(quiet.max(PROMPT_QUIET), |(_, needed)| needed.saturating_sub(quiet));
            let pause = pause.min(quiet.clamp(PROMPT_QUIET, MAX_PAUSE)).min(wait.limit.saturating_sub(began.elapsed()));
            let _ = tokio::join!(timeout(pause, self.control.printed.changed()), sleep(rest));
        }
    }
}
