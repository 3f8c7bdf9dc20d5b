//! The turn loop: ask the model, run what it calls, and repeat until it is done.
//! It names no provider, no tool and no front end.

mod attach;
mod calls;
mod compaction;
mod completion;
mod guards;
mod inspect;
pub mod prompt;
mod queue;
mod recovery;
mod stopwatch;
mod undo;

use std::{
    cell::{Cell, RefCell},
    num::NonZeroU32,
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use guards::Guards;
pub use inspect::{Recent, ShownDiff};
pub use queue::Queue;
pub use recovery::Fallbacks;
pub use stopwatch::Stopwatch;
pub use undo::listed;

use crate::{
    checkpoint::Checkpoints,
    config::{Project, Settings},
    net,
    policy::Policy,
    protocol::{Effort, Event, Message, Mode, StopReason, Usage},
    provider::{Finish, Model},
    store::{Entry, MarkKind, Session},
    tools::User,
    workspace::Workspace,
};

/// Taken for a model whose window is unknown, in tokens.
const ASSUMED_WINDOW: u64 = 64_000;

/// Slash commands read and change it while a turn runs, so nothing here stays borrowed across an `await`.
pub struct Agent {
    pub session: Rc<RefCell<Session>>,
    /// As it was chosen; see `active_model`.
    pub model: RefCell<Model>,
    pub fallbacks: Fallbacks,
    pub policy: RefCell<Arc<Policy>>,
    pub settings: Rc<Settings>,
    pub project: Rc<RefCell<Project>>,
    pub workspace: Rc<Workspace>,
    pub checkpoints: Checkpoints,
    pub user: Rc<User>,
    pub queue: Rc<Queue>,
    pub client: Mutex<net::Client>,
    pub recent: RefCell<Recent>,
    pub stopwatch: Stopwatch,
    pub has_named_uncovered: Cell<bool>,
}

pub enum Task {
    Prompt {
        text: String,
        piped: Option<String>,
    },
    /// The last turn goes on, for so many steps.
    Continue(Option<NonZeroU32>),
}

/// What a turn has come to so far.
#[derive(Default)]
pub struct Turn {
    pub answer: String,
    pub usage: Usage,
    /// Its prompt is in the log.
    pub has_begun: bool,
}

impl Agent {
    pub async fn run_turn(&self, task: Task, turn: &mut Turn, cancel: &CancellationToken) -> Result<StopReason> {
        let guards = Guards::new(&self.settings, if let Task::Continue(steps) = task { steps } else { None });
        let killed = self.killed_record();
        self.stopwatch.restart();
        self.begin(task, cancel).await?;
        turn.has_begun = true;
        if let Some(key) = killed {
            // Undoing that turn will say what is wrong with it.
            let _ = self.checkpoints.settle(key).await;
        }
        let stopped = self.work(guards, turn, cancel).await;
        let ended = self.end(*stopped.as_ref().unwrap_or(&StopReason::Error), turn).await;
        stopped.and_then(|reason| ended.map(|()| reason))
    }

    async fn begin(&self, task: Task, cancel: &CancellationToken) -> Result<()> {
        let (label, message) = match task {
            Task::Prompt { text, piped } => {
                let prompt = self.attach(text, piped, cancel).await?;
                (prompt.subject().to_owned(), Some(Message::User(prompt)))
            }
            Task::Continue(_) => {
                let state = &self.session.borrow().state;
                let task =
                    state.ledger.timeline.undoable().map_or("", |mark| mark.label.trim_start_matches("/continue "));
                (format!("/continue {task}"), prompt::continuation(&state.messages)?)
            }
        };
        let mark = self.session.borrow().mark(MarkKind::Turn, &label);
        self.session.borrow_mut().record(Entry::Mark(mark))?;
        self.note_mode()?;
        message.map_or(Ok(()), |message| self.record(message))?;
        self.queue.release();
        Ok(())
    }

    async fn work(&self, mut guards: Guards, turn: &mut Turn, cancel: &CancellationToken) -> Result<StopReason> {
        loop {
            if cancel.is_cancelled() {
                return Ok(StopReason::Interrupted);
            }
            if let Some(reason) = guards.check(self)? {
                return Ok(reason);
            }
            self.catch_up(cancel).await?;
            let Some(completed) = cancel.run_until_cancelled(self.next_reply()).await else { continue };
            let (reply, finish) = completed?;
            turn.answer = reply.text();
            if finish == Finish::Refusal {
                let name = self.active_model().name();
                self.user.error(format!("{name} declined to answer; reword the request, or use another model"));
                return self.record_spending(name, reply.usage).map(|()| StopReason::Refusal);
            }
            let calls: Vec<_> = reply.calls().cloned().collect();
            self.record(Message::Assistant(reply))?;
            self.show_status();
            match finish {
                _ if !calls.is_empty() => self.run_calls(&calls, finish, cancel).await?,
                _ if self.queue.has_steering() => {}
                Finish::Pause => {}
                Finish::Length => {
                    let resuming = self.user.way_to_continue();
                    self.user.notice(format!(
                        "the answer was cut off at the model's output limit; {resuming} gets the rest"
                    ));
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
    }

    async fn end(&self, reason: StopReason, turn: &mut Turn) -> Result<()> {
        self.fallbacks.dismiss();
        self.end_checkpoint().await;
        let tally = self.stopwatch.read(reason);
        turn.usage += tally.usage;
        if reason == StopReason::Interrupted {
            self.record(Message::Note(prompt::INTERRUPTED.into()))?;
        }
        let mut session = self.session.borrow_mut();
        let recorded = session.record(Entry::TurnEnd(tally));
        session.sync().and(recorded)
    }

    /// Tells the model what the user has said and changed during the last step.
    async fn catch_up(&self, cancel: &CancellationToken) -> Result<()> {
        self.note_mode()?;
        while let Some(text) = self.queue.next_steering() {
            self.user.show(Event::Entered { text: text.clone() });
            let attached = self.attach(text.clone(), None, cancel).await;
            if let Err(error) = attached.and_then(|prompt| self.record(Message::User(prompt))) {
                self.user.error(format!("{error:#}"));
                self.user.show(Event::Returned { text });
            }
            self.queue.release();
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

    fn record_spending(&self, model: String, usage: Usage) -> Result<()> {
        self.session.borrow_mut().record(Entry::Spent { model, usage })
    }

    /// It binds the very next call. The model hears of it before its next step, so that the log never shows a reply
    /// after a note that its request did not have.
    pub fn set_mode(&self, mode: Mode) -> Result<()> {
        self.change_policy(|policy| policy.mode = mode);
        let mut session = self.session.borrow_mut();
        if session.state.ledger.mode == mode { Ok(()) } else { session.record(Entry::Mode(mode)) }
    }

    /// Undo and compaction may have taken the last such note away.
    fn note_mode(&self) -> Result<()> {
        let note = prompt::mode_note(self.policy().mode, &self.session.borrow().state.messages);
        note.map_or(Ok(()), |note| self.record(note))
    }

    /// The one that the next request goes to, with what the session has learnt of its window.
    pub fn active_model(&self) -> Model {
        let mut model = self.fallbacks.standing_in().unwrap_or_else(|| self.model.borrow().clone());
        let learnt = self.session.borrow().state.ledger.windows.get(&model.name()).copied();
        model.facts.window = [model.facts.window, learnt].into_iter().flatten().min();
        model
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn change_policy<T>(&self, change: impl FnOnce(&mut Policy) -> T) -> T {
        change(Arc::make_mut(&mut self.policy.borrow_mut()))
    }

    pub fn effort(&self) -> Option<Effort> {
        self.session.borrow().state.ledger.effort.or(self.settings.effort)
    }

    /// About an eighth of the window, at four bytes to the token.
    fn max_output(&self) -> usize {
        (self.active_model().facts.window.unwrap_or(ASSUMED_WINDOW) / 2).clamp(2_000, 48_000) as usize
    }
}
