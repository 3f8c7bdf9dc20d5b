//! The terminal interface. This file owns the terminal and the clock; `app` decides what is shown.

mod alert;
mod app;
mod call;
mod clipboard;
mod composer;
mod dialog;
mod diff;
mod editor;
mod external;
mod feed;
mod guard;
mod history;
mod keyboard;
mod line;
mod markdown;
mod measure;
mod picker;
mod questions;
mod screen;
mod status;
mod theme;
mod tty;

use std::{
    io, mem,
    path::PathBuf,
    pin::pin,
    process::{Command, ExitStatus},
    rc::Rc,
    time::Duration,
};

use futures_util::future::{LocalBoxFuture, OptionFuture};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, Sleep, sleep_until, timeout},
};

use app::{App, Effect};
use history::History;
pub use keyboard::KeyDecoder;
use keyboard::{Keyboard, RECEIPT_REQUEST};
pub use markdown::Markdown;
use screen::{Live, Screen};
pub use tty::{Raw, is_possible, restore_terminal};

use super::{
    EXIT_DONE, Signals, exit_code_for,
    output::{Output, Stream},
};
use crate::{
    host::Handle,
    protocol::{Event, Op},
};

/// For what a turn streams. Keys are echoed at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// A frame that took long, as for a huge table, is followed by this many times as long a rest.
const REST_FACTOR: u32 = 10;

/// How long the turn gets to stop, and then the terminal to take the last output.
const LAST_WAIT: Duration = Duration::from_millis(1000);

type Run = dyn Fn(Command) -> LocalBoxFuture<'static, anyhow::Result<Option<ExitStatus>>>;

/// What the interface needs of the machine that it runs on, which need not be the session's.
pub struct Device {
    pub home: PathBuf,
    /// Hides keys in what is stored.
    pub redact: Rc<dyn Fn(String) -> String>,
    /// Runs a program on this terminal.
    pub run: Box<Run>,
}

/// Which ways of leaving let the session go on. `/detach` always does.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Tight,
    /// A terminal that goes away.
    Loose,
    /// All: the session is another process's.
    Guest,
}

pub struct Parting {
    pub code: u8,
    pub is_detached: bool,
}

/// Runs until the user leaves or the session's events end.
pub async fn run(
    session: Handle,
    first_prompt: Option<String>,
    hold: Hold,
    device: &Device,
    signals: &mut Signals,
) -> io::Result<Parting> {
    let mut tui = Tui {
        app: App::new(History::new(&device.home, device.redact.clone())),
        screen: Screen::new(tty::size()),
        output: Output::default(),
        raw: None,
        due: Some(Instant::now()),
        next_frame: Instant::now(),
        hold,
        session,
        device,
        signals,
    };
    tui.take_terminal()?;
    first_prompt.into_iter().for_each(|text| tui.session.send(Op::Steer { text }));
    let code = tui.converse().await;
    let has_hung_up = code.as_ref().is_ok_and(|code| *code == exit_code_for(Signal::SIGHUP));
    let is_detached = tui.hold == Hold::Guest || (tui.hold == Hold::Loose && has_hung_up);
    tui.leave(is_detached).await;
    Ok(Parting { code: code?, is_detached })
}

struct Tui<'a> {
    app: App,
    screen: Screen,
    output: Output,
    raw: Option<Raw>,
    /// When a frame is to be drawn.
    due: Option<Instant>,
    /// The earliest time for one that is not urgent.
    next_frame: Instant,
    hold: Hold,
    session: Handle,
    device: &'a Device,
    signals: &'a mut Signals,
}

impl Tui<'_> {
    async fn converse(&mut self) -> io::Result<u8> {
        let hung_up = exit_code_for(Signal::SIGHUP);
        let mut keyboard = Keyboard::new()?;
        let mut resized = signal(SignalKind::window_change())?;
        let mut continued = signal(SignalKind::from_raw(Signal::SIGCONT as i32))?;
        let mut timer = pin!(None::<Sleep>);
        loop {
            while let Some(event) = self.session.next_ready() {
                self.show(event);
            }
            if let Some(code) = self.carry_out_effects().await? {
                return Ok(code);
            }
            // A link that has not taken the last frame gets no other; what comes meanwhile is drawn in one.
            if self.output.is_empty() && self.due.is_some_and(|due| due <= Instant::now()) {
                self.draw();
            }
            let wake = [self.due.filter(|_| self.output.is_empty()), self.app.deadline()].into_iter().flatten().min();
            // A timer that is merely not awaited would still wake the process.
            if wake != timer.as_ref().as_pin_ref().map(|set| set.deadline()) {
                timer.set(wake.map(sleep_until));
            }
            tokio::select! {
                biased;
                signal = self.signals.next() => return Ok(exit_code_for(signal)),
                _ = resized.recv() => self.measure(),
                _ = continued.recv() => if self.raw.as_ref().is_some_and(Raw::was_reset) {
                    self.take_terminal()?;
                },
                written = self.output.flush(), if !self.output.is_empty() => match written {
                    Ok(()) => continue,
                    Err(_) => return Ok(hung_up),
                },
                keys = keyboard.next() => match keys {
                    Some(keys) => self.app.press(keys),
                    None => return Ok(hung_up),
                },
                Some(()) = OptionFuture::from(timer.as_mut().as_pin_mut()) => self.app.tick(),
                event = self.session.next() => {
                    let Some(event) = event else {
                        if mem::replace(&mut self.hold, Hold::Tight) == Hold::Guest {
                            self.app.feed.warn("the termigo that had this session has ended");
                        }
                        return Ok(EXIT_DONE);
                    };
                    self.show(event);
                    continue;
                }
            }
            self.due = Some(Instant::now());
        }
    }

    fn show(&mut self, event: Event) {
        use Event::{Reasoning, Text, ToolCall, ToolOutput, ToolResult, ToolStart};
        let can_wait = matches!(
            event,
            Text { .. } | Reasoning { .. } | ToolCall { .. } | ToolStart { .. } | ToolOutput { .. } | ToolResult { .. }
        );
        self.app.show(event);
        let due = if can_wait && !self.app.feed.is_backed_up() { self.next_frame } else { Instant::now() };
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    fn draw(&mut self) {
        let start = Instant::now();
        let (finished, live) = self.app.frame(self.screen.size);
        self.screen.draw(&finished, live);
        self.write_screen();
        if self.app.questions.guard.take_receipt_request() {
            self.output.push(Stream::Out, RECEIPT_REQUEST);
        }
        (self.due, self.next_frame) = (None, start + FRAME_INTERVAL.max(start.elapsed() * REST_FACTOR));
    }

    fn write_screen(&mut self) {
        self.output.push(Stream::Out, &self.screen.take_output());
    }

    /// Returns the exit code, if it is time to leave.
    async fn carry_out_effects(&mut self) -> io::Result<Option<u8>> {
        for effect in mem::take(&mut self.app.effects) {
            match effect {
                Effect::Send(op) => self.session.send(op),
                Effect::Write(sequence) => self.output.push(Stream::Out, &sequence),
                Effect::SetTheme(theme) => self.screen.set_theme(theme),
                Effect::ClearScreen(remark) => {
                    self.screen.draw(&self.app.feed.frame().0, Live::default());
                    self.screen.clear();
                    self.app.feed.remark(remark);
                }
                Effect::Suspend => {
                    self.release_terminal(&[]).await;
                    // The whole group, as the terminal itself would. This returns after `fg`.
                    let _ = kill(Pid::from_raw(0), Signal::SIGTSTP);
                    self.take_terminal()?;
                }
                Effect::OpenEditor => {
                    if let Some(signal) = self.edit_draft().await? {
                        return Ok(Some(exit_code_for(signal)));
                    }
                }
                Effect::Exit(code) => return Ok(Some(code)),
                Effect::Detach => {
                    self.hold = Hold::Guest;
                    return Ok(Some(EXIT_DONE));
                }
            }
        }
        Ok(None)
    }

    /// A running turn goes on meanwhile. Returns a signal that ends termigo.
    async fn edit_draft(&mut self) -> io::Result<Option<Signal>> {
        self.release_terminal(&[]).await;
        let draft = self.app.composer.editor.content();
        let mut editing = pin!(external::edit(&draft, self.device));
        let edited = loop {
            tokio::select! {
                biased;
                // The keyboard's signals are meant for the editor.
                signal = self.signals.next() => if !matches!(signal, Signal::SIGINT | Signal::SIGQUIT) {
                    return Ok(Some(signal));
                },
                edited = &mut editing => break edited,
            }
        };
        match edited {
            Ok(text) => self.app.composer.editor.set(&text),
            Err(error) => self.app.feed.warn(&format!("{error:#}")),
        }
        self.take_terminal().map(|()| None)
    }

    fn measure(&mut self) {
        self.screen.resize(tty::size());
        self.app.feed.columns = self.screen.size.columns;
    }

    fn take_terminal(&mut self) -> io::Result<()> {
        self.raw = None;
        self.raw = Some(Raw::enter()?);
        self.output.push(Stream::Out, tty::BRACKET_PASTES);
        self.screen.start_afresh(tty::size());
        self.measure();
        self.app.questions.guard.ask_afresh();
        self.due = Some(Instant::now());
        Ok(())
    }

    /// Leaves the last lines, and the cursor on an empty row.
    async fn release_terminal(&mut self, last_lines: &[line::Line]) {
        if self.raw.is_some() {
            self.screen.draw(last_lines, Live::default());
            self.write_screen();
            let _ = timeout(LAST_WAIT, self.output.flush()).await;
        }
        self.raw = None;
    }

    /// A turn that is not to go on is stopped first, so that its end is in the log.
    async fn leave(mut self, goes_on: bool) {
        (!goes_on).then(|| self.session.send(Op::Interrupt));
        let stopped = async {
            while !goes_on
                && self.app.is_running()
                && let Some(event) = self.session.next().await
            {
                self.app.show(event);
            }
        };
        let _ = timeout(LAST_WAIT, stopped).await;
        let farewell = self.app.farewell(goes_on);
        self.release_terminal(&farewell).await;
    }
}

/// For output outside a session: wrapped at words where it goes to a terminal.
pub fn indented(text: &str, indent: usize) -> String {
    let columns =
        if std::io::IsTerminal::is_terminal(&std::io::stdout()) { tty::size().columns } else { usize::MAX / 2 };
    let rows = line::prose(text, theme::Role::Plain, &line::Line::default().padded(indent), columns);
    rows.iter().map(line::Line::text).collect::<Vec<_>>().join("\n")
}
