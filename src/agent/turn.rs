//! The turn loop: ask the model, run what it calls, and repeat until it is done.

use std::{mem, num::NonZeroU32};

use anyhow::Result;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Agent, auto, guards::Guards, prompt};
use crate::{
    protocol::{Event, Message, StopReason, Usage},
    provider::Finish,
    store::{Entry, Manner, Mark, MarkKind},
};

pub enum Task {
    Prompt(Wish),
    /// The last turn goes on, for so many steps.
    Continue(Option<NonZeroU32>),
}

#[derive(Default)]
pub struct Wish {
    pub text: String,
    pub piped: Option<String>,
    /// What a slash command stands for. It is not the user's own text, so its `@path` mentions attach nothing.
    pub brief: Option<String>,
    pub manner: Manner,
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
        let mut guards =
            Guards::new(&self.shared.settings, if let Task::Continue(steps) = task { steps } else { None });
        let (killed, mut is_new) = (self.killed_record(), matches!(task, Task::Prompt(_)));
        self.stopwatch.restart();
        self.greet_hooks(cancel).await?;
        let manner = self.begin(task, cancel).await.inspect_err(|_| self.is_read_only.set(false))?;
        turn.has_begun = true;
        if let Some(key) = killed {
            self.settle(key).await;
        }
        let (began, tracer) = (self.span_start(), &self.shared.extras.tracer);
        tracer.iter().for_each(|tracer| tracer.begin_turn());
        let work = async |turn: &mut Turn| match manner {
            Manner::Auto => Box::pin(self.work_until_verified(&mut guards, mem::take(&mut is_new), turn, cancel)).await,
            Manner::Usual | Manner::ReadOnly => self.work(&mut guards, turn, cancel).await,
        };
        let stopped = self.until_let_go(turn, work, cancel).await;
        self.rest_uplink();
        let reason = *stopped.as_ref().unwrap_or(&StopReason::Error);
        let ended = self.end(reason, turn).await;
        if let Some(began) = began {
            tracer.iter().filter_map(|tracer| tracer.take_failure()).for_each(|failure| self.user.notice(failure));
            let (task, attributes) =
                (self.session.borrow().state.task().to_owned(), json!({"termigo.stop_reason": reason}));
            self.span(began, ["invoke_agent", "termigo"], stopped.is_err(), attributes, [&task, &turn.answer]);
        }
        stopped.and_then(|reason| ended.map(|()| reason))
    }

    async fn begin(&self, task: Task, cancel: &CancellationToken) -> Result<Manner> {
        let (label, manner, message) = match task {
            Task::Prompt(Wish { text, piped, brief, manner }) => {
                let mut prompt = self.submit_to_hooks(self.attach(text, piped, cancel).await?, cancel).await?;
                let brief = brief.or((manner == Manner::Auto).then(|| auto::BRIEF.into()));
                prompt.attachments.extend(brief.map(|brief| self.user.redactor.redact(prompt::command(&brief))));
                (prompt.subject().to_owned(), manner, Some(Message::User(prompt)))
            }
            Task::Continue(_) => {
                let state = &self.session.borrow().state;
                let last = state.ledger.timeline.undoable();
                let task = last.map_or("", |mark| mark.label.trim_start_matches("/continue "));
                let manner = last.map_or(Manner::Usual, |mark| mark.manner);
                (format!("/continue {task}"), manner, prompt::continuation(&state.messages)?)
            }
        };
        let shelves = self.shelves(cancel).await?;
        let mark = Mark { manner, ..self.session.borrow().mark(MarkKind::Turn, &label) };
        self.session.borrow_mut().record(Entry::Mark(mark))?;
        self.is_read_only.set(manner == Manner::ReadOnly);
        self.note_mode()?;
        self.recall(shelves, &label, self.max_output())?;
        message.map_or(Ok(()), |message| self.record(message))?;
        self.queue.release();
        Ok(manner)
    }

    pub(super) async fn work(
        &self,
        guards: &mut Guards,
        turn: &mut Turn,
        cancel: &CancellationToken,
    ) -> Result<StopReason> {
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
        self.auto.reset();
        self.is_read_only.set(false);
        self.end_checkpoint().await;
        let tally = self.stopwatch.read(reason);
        turn.usage += tally.usage;
        if reason == StopReason::Interrupted {
            self.record(Message::Note(prompt::INTERRUPTED.into()))?;
        }
        self.track_jobs().and_then(|()| self.record_jobs())?;
        let mut session = self.session.borrow_mut();
        let recorded = session.record(Entry::TurnEnd(tally));
        session.sync().and(recorded)
    }

    /// Tells the model what the user has said and changed during the last step.
    async fn catch_up(&self, cancel: &CancellationToken) -> Result<()> {
        self.note_mode()?;
        while let Some(text) = self.queue.next_steering() {
            self.user.show(Event::Entered { text: text.clone() });
            let attached =
                async { self.submit_to_hooks(self.attach(text.clone(), None, cancel).await?, cancel).await }.await;
            if let Err(error) = attached.and_then(|prompt| self.record(Message::User(prompt))) {
                self.user.error(format!("{error:#}"));
                self.user.show(Event::Returned { text });
            }
            self.queue.release();
        }
        Ok(())
    }
}
