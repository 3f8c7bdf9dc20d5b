//! The turn loop: ask the model, run what it calls, and repeat until it is done.
//! It names no provider, no tool and no front end.

mod attach;
mod calls;
mod completion;
mod inspect;
pub mod prompt;
mod queue;

use std::{
    cell::{Cell, RefCell},
    num::NonZeroU32,
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

pub use inspect::{Recent, ShownDiff};
pub use queue::Queue;

use crate::{
    config::{Project, Settings},
    net,
    policy::Policy,
    protocol::{Effort, Event, Message, Mode, StopReason, Usage},
    provider::{Finish, Model},
    store::{Entry, Session},
    tools::User,
    workspace::Workspace,
};

/// Model calls in one turn. Above any real task; ends a model that goes in circles.
const DEFAULT_MAX_STEPS: u32 = 500;

/// Taken for a model whose window is unknown, in tokens.
const ASSUMED_WINDOW: u64 = 64_000;

/// Slash commands read and change it while a turn runs, so nothing here stays borrowed across an `await`.
pub struct Agent {
    pub session: RefCell<Session>,
    pub model: RefCell<Model>,
    pub policy: RefCell<Arc<Policy>>,
    pub settings: Rc<Settings>,
    pub project: Rc<RefCell<Project>>,
    pub workspace: Rc<Workspace>,
    pub user: Rc<User>,
    pub queue: Rc<Queue>,
    pub client: Mutex<net::Client>,
    pub recent: RefCell<Recent>,
    pub is_working: Cell<bool>,
}

/// What a turn has come to so far.
#[derive(Default)]
pub struct Turn {
    pub answer: String,
    pub usage: Usage,
}

impl Agent {
    pub async fn run_turn(
        &self,
        text: String,
        piped: Option<String>,
        turn: &mut Turn,
        cancel: &CancellationToken,
    ) -> Result<StopReason> {
        let prompt = self.attach(text, piped, cancel).await?;
        self.record(Message::User(prompt))?;
        self.is_working.set(true);
        let stopped = self.work(turn, cancel).await;
        self.is_working.set(false);
        if matches!(stopped, Ok(StopReason::Interrupted)) {
            self.record(Message::Note(prompt::INTERRUPTED.into()))?;
        }
        let synced = self.note_mode().and_then(|()| self.session.borrow().sync());
        stopped.and_then(|reason| synced.map(|()| reason))
    }

    async fn work(&self, turn: &mut Turn, cancel: &CancellationToken) -> Result<StopReason> {
        let max_steps = self.settings.max_turns.map_or(DEFAULT_MAX_STEPS, NonZeroU32::get);
        for _ in 0..max_steps {
            self.catch_up(cancel).await?;
            let Some(completed) = cancel.run_until_cancelled(self.complete(&mut turn.usage)).await else {
                return Ok(StopReason::Interrupted);
            };
            let (reply, finish) = completed?;
            turn.answer = reply.text();
            if finish == Finish::Refusal {
                let name = self.model.borrow().name();
                self.user.error(format!("{name} declined to answer; reword the request, or use another model"));
                return Ok(StopReason::Refusal);
            }
            let calls: Vec<_> = reply.calls().cloned().collect();
            self.record(Message::Assistant(reply))?;
            self.show_status();
            match finish {
                _ if !calls.is_empty() => self.run_calls(&calls, finish, cancel).await?,
                _ if self.queue.has_steering() => {}
                Finish::Pause => {}
                Finish::Length => {
                    self.user.notice("the answer was cut off at the model's output limit; ask it to continue");
                    return Ok(StopReason::MaxTokens);
                }
                Finish::Stop | Finish::Refusal => {
                    if turn.answer.trim().is_empty() {
                        self.user.notice("the model's answer is empty");
                    }
                    return Ok(StopReason::EndTurn);
                }
            }
        }
        if cancel.is_cancelled() {
            return Ok(StopReason::Interrupted);
        }
        self.user.notice(format!(
            "stopped at the limit of {max_steps} model call(s); ask it to continue, or raise --max-turns"
        ));
        Ok(StopReason::MaxTurns)
    }

    /// Tells the model what the user has said and changed during the last step.
    async fn catch_up(&self, cancel: &CancellationToken) -> Result<()> {
        self.note_mode()?;
        let steering = if cancel.is_cancelled() { Vec::new() } else { self.queue.take_steering() };
        for text in steering {
            self.user.show(Event::Entered { text: text.clone() });
            match self.attach(text.clone(), None, cancel).await {
                Ok(prompt) => self.record(Message::User(prompt))?,
                Err(error) => {
                    self.user.error(format!("{error:#}"));
                    self.user.show(Event::Returned { text });
                }
            }
        }
        Ok(())
    }

    /// Whatever the message told the model of a file is recorded with it.
    fn record(&self, message: Message) -> Result<()> {
        let mut session = self.session.borrow_mut();
        session.record(Entry::Message(message))?;
        let seen = self.workspace.take_newly_seen();
        seen.into_iter().try_for_each(|(path, digest)| {
            session.record(Entry::Seen { path: path.to_string_lossy().into_owned(), digest })
        })
    }

    /// It binds the very next call. The model hears of it between two steps, so that the log never shows a reply
    /// after a note that its request did not have.
    pub fn set_mode(&self, mode: Mode) -> Result<()> {
        self.change_policy(|policy| policy.mode = mode);
        if self.is_working.get() { Ok(()) } else { self.note_mode() }
    }

    fn note_mode(&self) -> Result<()> {
        let mode = self.policy().mode;
        if mode != self.session.borrow().state.mode {
            self.session.borrow_mut().record(Entry::Mode(mode))?;
            self.record(Message::Note(prompt::mode_note(mode).into()))?;
        }
        Ok(())
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn change_policy<T>(&self, change: impl FnOnce(&mut Policy) -> T) -> T {
        change(Arc::make_mut(&mut self.policy.borrow_mut()))
    }

    pub fn effort(&self) -> Option<Effort> {
        self.session.borrow().state.effort.or(self.settings.effort)
    }

    /// About an eighth of the window, at four bytes to the token.
    fn max_output(&self) -> usize {
        (self.model.borrow().facts.window.unwrap_or(ASSUMED_WINDOW) / 2).clamp(2_000, 48_000) as usize
    }
}
