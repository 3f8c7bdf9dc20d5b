//! The interface's state: keys and events go in, ops and frames come out. It does no terminal I/O.

use std::mem;

use tokio::time::Instant;

use super::{
    alert,
    clipboard::Clipboard,
    composer::{Action, Composer},
    dialog::{self, Dialog},
    feed::Feed,
    history::History,
    keyboard::{Key, MAX_PASTE_BYTES},
    line::Line,
    questions::{Arrival, Questions, Routed},
    screen::{Live, Size},
    status,
    theme::Role,
};
use crate::{
    front::{EXIT_DONE, exit_code_for},
    platform,
    protocol::{Activity, Answer, Event, Op, Report, Request, Status, Theme, Waiting, counted},
};

#[rustfmt::skip]
const KEYS: &[(&str, &str)] = &[
    ("Enter", "send; during a turn, steer it"),
    ("Alt+Enter", "new line, as do Ctrl+J and \\ before Enter"),
    ("Esc", "stop the turn"),
    ("Ctrl+C", "stop it, or clear the prompt; twice leaves"),
    ("Tab", "complete /command or @path"),
    ("Up, Down", "rows, then history"),
    ("Ctrl+R", "search the history"),
    ("Ctrl+G", "edit in $EDITOR"),
    ("Ctrl+A, E", "start, end of the line"),
    ("Alt+B, F", "a word back, forward"),
    ("Ctrl+W, U, K", "cut a word, to the start, to the end"),
    ("Ctrl+Y", "put back what was cut"),
    ("Ctrl+/", "undo"),
    ("Ctrl+L", "clear the screen"),
    ("Ctrl+Z", "suspend; fg comes back"),
    ("Ctrl+D", "leave, at an empty prompt"),
];

/// What only the terminal's owner can do.
pub enum Effect {
    Send(Op),
    Write(String),
    SetTheme(Theme),
    /// And then remark this.
    ClearScreen(&'static str),
    Suspend,
    OpenEditor,
    Exit(u8),
    Detach,
}

pub struct App {
    pub feed: Feed,
    pub composer: Composer,
    pub questions: Questions,
    pub effects: Vec<Effect>,
    /// `None` during the first run, which has only questions.
    status: Option<Status>,
    waiting: Waiting,
    /// When the running turn began.
    turn: Option<Instant>,
    is_thinking: bool,
    activity: Activity,
    has_begun: bool,
    was_ctrl_c: bool,
    /// The rest of `yes` or `no`, which a slow typist adds from habit after the first letter has answered.
    rest_of_answer: &'static str,
    clipboard: Clipboard,
}

impl App {
    pub fn new(history: History) -> Self {
        let (feed, questions, effects, status, waiting, turn, clipboard) = Default::default();
        let (is_thinking, activity, has_begun, was_ctrl_c, rest_of_answer) = Default::default();
        let composer = Composer::new(history);
        Self {
            feed,
            composer,
            questions,
            effects,
            status,
            waiting,
            turn,
            is_thinking,
            activity,
            has_begun,
            was_ctrl_c,
            rest_of_answer,
            clipboard,
        }
    }

    pub fn is_running(&self) -> bool {
        self.turn.is_some()
    }

    fn send(&mut self, op: Option<Op>) {
        if let Some(Op::Answer { answer, .. }) = &op {
            self.rest_of_answer = match answer {
                Answer::Once => "es",
                Answer::Always => "lways",
                Answer::No { .. } => "o",
                Answer::Text(_) => "",
            };
        }
        self.effects.extend(op.map(Effect::Send));
    }

    pub fn show(&mut self, event: Event) {
        match &event {
            Event::Reasoning { .. } => self.is_thinking = true,
            Event::Text { .. } | Event::Usage(_) => self.is_thinking = false,
            Event::End { .. } => (self.turn, self.is_thinking) = (None, false),
            _ => {}
        }
        match event {
            Event::Opened { workspace, resumed_id, .. } => self.greet(&workspace, resumed_id),
            Event::Begin => (self.turn, self.has_begun) = (Some(Instant::now()), true),
            Event::Status(status) => (self.status, self.questions.may_have_more) = (Some(status), false),
            Event::Waiting(waiting) => self.waiting = waiting,
            Event::Activity { activity } => self.activity = activity,
            Event::Ask { id, question } => self.questions.add(id, question, &mut self.feed),
            Event::Settled { id } => {
                self.questions.withdraw(id, &mut self.feed).into_iter().for_each(|text| self.composer.restore(&text))
            }
            Event::Returned { text } => self.composer.restore(&text),
            Event::Completions(completions) => {
                self.composer.offer(completions);
                self.ask_for_completions();
            }
            Event::Look { theme, keymap } => {
                self.composer.set_keymap(keymap);
                self.effects.push(Effect::SetTheme(if platform::variable("NO_COLOR").is_some() {
                    Theme::Mono
                } else {
                    theme
                }));
            }
            Event::Request { request } => self.carry_out(request),
            event => self.feed.show(event),
        }
    }

    fn greet(&mut self, workspace: &str, resumed_id: Option<String>) {
        if !self.has_begun {
            let folder = platform::with_tilde(workspace);
            let folder = workspace.strip_prefix("ssh://").map_or(folder, |rest| rest.replacen('/', ":/", 1));
            let name = Line::of("termigo", Role::Accent.bold())
                .and(concat!(" ", env!("CARGO_PKG_VERSION"), " in "), Role::Dim);
            let room = self.feed.columns.saturating_sub(name.width());
            self.feed.add_block(vec![name.then(&Line::of(&folder, Role::Dim).cut_start(room))]);
        }
        resumed_id.into_iter().for_each(|id| self.feed.remark(&format!("Resumed session {id}.")));
    }

    fn carry_out(&mut self, request: Request) {
        match request {
            Request::Copy(text) => {
                let (sequence, remark) = self.clipboard.copy(&text);
                self.effects.push(Effect::Write(sequence));
                self.feed.remark(&remark);
            }
            Request::Alert(text) => self.effects.push(Effect::Write(alert::sequence(&text))),
            Request::Clear => self.effects.push(Effect::ClearScreen("The session goes on; /new starts another.")),
            Request::ListKeys => self
                .feed
                .report(Report::Rows(KEYS.iter().map(|(key, meaning)| ((*key).into(), (*meaning).into())).collect())),
            Request::Detach => self.effects.push(Effect::Detach),
            Request::Exit => self.effects.push(Effect::Exit(EXIT_DONE)),
        }
    }

    /// Takes the keys that came together.
    pub fn press(&mut self, keys: Vec<Key>) {
        let typed: Vec<_> = keys.iter().filter(|key| **key != Key::Receipt).collect();
        let is_alone = matches!(typed.as_slice(), [_] | [_, Key::Enter]);
        keys.into_iter().for_each(|key| self.press_one(key, is_alone));
        self.ask_for_completions();
    }

    fn ask_for_completions(&mut self) {
        let wanted = self.composer.wanted_completion();
        self.send(wanted.map(|text| Op::Complete { text }));
    }

    fn press_one(&mut self, key: Key, is_alone: bool) {
        if key == Key::Receipt {
            return self.questions.guard.note_receipt();
        }
        let was_ctrl_c = mem::take(&mut self.was_ctrl_c);
        let dialog = self.questions.open();
        let is_closable = dialog.map_or(self.composer.is_searching(), |dialog| !dialog.is_unbidden());
        let wants_escape = dialog.map_or(self.composer.wants_escape(), Dialog::wants_escape);
        match key {
            Key::Ctrl('c') if was_ctrl_c || self.status.is_none() => {
                self.effects.push(Effect::Exit(exit_code_for(nix::sys::signal::Signal::SIGINT)))
            }
            Key::Ctrl('c') if !is_closable => {
                self.was_ctrl_c = true;
                if self.is_running() { self.send(Some(Op::Interrupt)) } else { drop(self.composer.take()) }
            }
            Key::Esc if self.is_running() && !wants_escape => self.send(Some(Op::Interrupt)),
            Key::Ctrl('d') if self.composer.editor.is_empty() && dialog.is_none() && !is_closable => {
                self.effects.push(Effect::Exit(EXIT_DONE))
            }
            Key::Ctrl('z') => self.effects.push(Effect::Suspend),
            // It would take the question out of sight, and leave the choices.
            Key::Ctrl('l') if self.questions.is_waiting() => {}
            // It may be a key, meant for the next question.
            Key::Paste(_) if self.questions.may_have_more && dialog.is_none() => {
                self.feed.warn("the paste came too early; paste it again")
            }
            Key::Ctrl('l') => self.effects.push(Effect::ClearScreen("")),
            Key::Paste(text) if text.len() + self.composer.editor.pasted_bytes() > MAX_PASTE_BYTES => self
                .feed
                .warn("the prompt is full, so the paste was left out; save it to a file and attach that with @path"),
            Key::OversizedPaste => self.feed.warn(&format!(
                "the paste is larger than {} MiB and was left out; save it to a file and attach that with @path",
                MAX_PASTE_BYTES >> 20
            )),
            key => match self.questions.route(
                key,
                Arrival { is_alone, is_draft_empty: self.composer.editor.is_empty() },
                &mut self.feed,
            ) {
                Routed::Taken(op) => self.send(op),
                Routed::ForPrompt(keys) if self.status.is_some() => {
                    keys.into_iter().for_each(|key| self.type_in_prompt(key))
                }
                Routed::ForPrompt(_) => {}
            },
        }
    }

    fn type_in_prompt(&mut self, key: Key) {
        self.questions.guard.note_typing();
        match self.composer.press(key, self.feed.columns) {
            Action::None => {}
            Action::OpenEditor => self.effects.push(Effect::OpenEditor),
            Action::Submit(text) if text.eq_ignore_ascii_case(mem::take(&mut self.rest_of_answer)) => {}
            Action::Submit(text) => {
                let answer = self.questions.take_spelled(&text, &mut self.feed);
                self.questions.guard.note_sending(answer.is_some() || !self.is_running());
                self.effects.push(Effect::Send(answer.unwrap_or(Op::Steer { text })));
            }
        }
    }

    /// When something changes by itself. Nothing does while termigo waits for the user.
    pub fn deadline(&self) -> Option<Instant> {
        match self.turn {
            Some(began) if !self.questions.is_waiting() => Some(began + status::milestones(began.elapsed()).1),
            _ => self.questions.deadline(),
        }
    }

    pub fn tick(&mut self) {
        let op = self.questions.tick(&mut self.feed);
        self.send(op);
    }

    /// The lines that have been finished since the last frame, and all the live rows.
    pub fn frame(&mut self, size: Size) -> (Vec<Line>, Live) {
        let (finished, mut above) = self.feed.frame();
        above.push(Line::default());
        if let Some(dialog) = self.questions.open() {
            above.extend(self.questions.has_another().then(|| Line::of("? another question waits", Role::Warning)));
            let live = match dialog {
                Dialog::Approval { has_rules } if !self.composer.editor.is_empty() => {
                    self.composer.view(size, "").under(dialog::choices(*has_rules, "Alt+a", size.columns))
                }
                _ => dialog.view(size),
            };
            return (finished, live.under(above));
        }
        let is_typing = self.questions.guard.is_typing();
        let Some(status) = self.status.as_ref().filter(|_| is_typing || !self.questions.is_waiting()) else {
            let row = Line::of(if self.questions.is_waiting() { "" } else { "● checking" }, Role::Accent);
            return (finished, Live::with_cursor_at_end(vec![row]).under(above));
        };
        above.extend(status::waiting(&self.waiting, size.columns));
        above.extend(match self.turn {
            _ if self.questions.is_waiting() => Some(Line::of("? pause typing to answer", Role::Warning)),
            began => {
                began.map(|began| status::activity(self.activity, self.is_thinking, began.elapsed(), size.columns))
            }
        });
        above.push(if self.was_ctrl_c {
            Line::of("Ctrl+C again leaves", Role::Warning)
        } else {
            status::row(status, size.columns)
        });
        let placeholder = match (self.has_begun, self.is_running()) {
            (false, _) => "a task, @file, !command or /help",
            (_, true) => "type to steer",
            _ => "",
        };
        (finished, self.composer.view(size, placeholder).under(above))
    }

    /// The last lines. A draft goes into the history, where what was queued is already.
    pub fn farewell(&mut self, goes_on: bool) -> Vec<Line> {
        self.feed.end_text();
        let waiting = if goes_on { 0 } else { self.waiting.steering.len() + self.waiting.queued.len() };
        let unsent = waiting + usize::from(!self.composer.take().trim().is_empty());
        let mut lines = self.feed.frame().0;
        if unsent > 0 {
            lines.extend([
                Line::default(),
                Line::of(&format!("Up recalls {} next time.", counted(unsent, "unsent prompt")), Role::Dim),
            ]);
        }
        if let Some(status) = self.status.as_ref().filter(|status| !status.session_id.is_empty()) {
            let (how, command) = match goes_on {
                true => ("Rejoin with: ", "termigo attach".into()),
                false => ("Resume with: ", format!("termigo -r {}", status.session_id)),
            };
            lines.extend([Line::default(), Line::of(how, Role::Dim).and(&command, Role::Plain)]);
        }
        lines
    }
}
