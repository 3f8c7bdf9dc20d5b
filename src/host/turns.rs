//! Taking up what the user entered, one turn after another.

use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::{
    Host,
    commands::{self, Invocation, Outcome},
};
use crate::{
    agent::{Task, Turn, Wish, prompt},
    protocol::{Activity, Answer, Entry, Event, Mode, Question, Report, StopReason},
    store::Manner,
};

const AFTER_FAILURE: &str = "Your prompt is kept. /continue tries again, and /model or /provider can come first.";

const CARRY_OUT: &str = "Yes, build it";
const NOT_YET: &str = "Not yet";

pub enum Meaning<'a> {
    Message,
    Command(Invocation<'a>),
    Shell(&'a str),
}

impl Host {
    pub(super) fn classify<'a>(&self, text: &'a str, is_typed: bool) -> Meaning<'a> {
        // A script's prompt may come from anywhere, and `![` starts a picture in Markdown.
        let line = text.strip_prefix('!').filter(|line| is_typed && !line.starts_with('['));
        match line.map(str::trim) {
            Some(line) => Meaning::Shell(line),
            None => commands::parse(self, text).map_or(Meaning::Message, Meaning::Command),
        }
    }

    /// Never ends.
    pub(super) async fn take_turns(&self) {
        loop {
            let next = self.inbox.borrow_mut().pop_front();
            let Some(entry) = next.or_else(|| self.queue.next_prompt().map(Entry::from)) else {
                self.stirred.notify_waiters();
                self.opener.services.allow_sleep();
                self.has_work.notified().await;
                continue;
            };
            self.is_running.set(true);
            self.take_turn(entry).await;
            self.is_running.set(false);
            self.cancel.replace(CancellationToken::new());
        }
    }

    async fn take_turn(&self, entry: Entry) {
        let cancel = self.cancel.borrow().clone();
        let mut turn = Turn::default();
        self.user.show(Event::Begin);
        self.user.show(Event::Entered { text: entry.text.clone() });
        let stop_reason = self.follow(entry, &mut turn, &cancel).await.unwrap_or_else(|error| {
            self.user.error(format!("{error:#}"));
            StopReason::Error
        });
        if matches!(stop_reason, StopReason::Error | StopReason::Interrupted) {
            // What the model said before its last tool calls is no answer.
            turn.answer.clear();
        }
        self.settle_queue(stop_reason);
        self.user.show_activity(Activity::Working);
        self.completer.forget();
        let agent = self.agent();
        agent.show_status();
        let session_id = agent.session.borrow().saved_id().to_owned();
        self.user.tell(Event::End { session_id, stop_reason, text: turn.answer, usage: turn.usage });
    }

    /// One entry, and those that the user gives in answer to a plan.
    async fn follow(
        &self,
        Entry { mut text, mut piped, is_scripted, .. }: Entry,
        turn: &mut Turn,
        cancel: &CancellationToken,
    ) -> Result<StopReason> {
        let is_typed = self.user.is_present && !is_scripted;
        loop {
            let agent = self.agent();
            let mut task = match self.classify(&text, is_typed) {
                Meaning::Message => Task::Prompt(Wish { text: text.clone(), ..Wish::default() }),
                Meaning::Shell(line) => {
                    ensure!(!line.is_empty(), "write a command after the !, as in !git status");
                    // After a kill it must not come back as something still to run.
                    self.queue.release();
                    agent.run_users_command(line, cancel).await?;
                    return Ok(if cancel.is_cancelled() { StopReason::Interrupted } else { StopReason::EndTurn });
                }
                Meaning::Command(command) => {
                    command.must_finish().then(|| self.queue.release());
                    let cancel = if command.must_finish() { &CancellationToken::new() } else { cancel };
                    match cancel.run_until_cancelled(command.run(self)).await.transpose()? {
                        Some(Outcome::Task(task)) => task,
                        Some(Outcome::Report(report)) => {
                            turn.answer = self.report(report);
                            return Ok(StopReason::EndTurn);
                        }
                        None => return Ok(StopReason::Interrupted),
                    }
                }
            };
            if let Task::Prompt(wish) = &mut task {
                wish.piped = piped.take();
                if self.is_auto.get()
                    && wish.manner == Manner::Usual
                    && wish.brief.is_none()
                    && agent.policy().mode == Mode::Build
                {
                    wish.manner = Manner::Auto;
                }
            }
            if let Err(error) = commands::finish_going_back(self).await {
                self.user.notice(format!("{error:#}"));
            }
            agent.show_status();
            let was_planning = agent.policy().mode == Mode::Plan;
            turn.has_begun = false;
            let is_prompt = matches!(task, Task::Prompt(_));
            let stop_reason = self.attend(agent.run_turn(task, turn, cancel)).await.map_err(|error| {
                if !turn.has_begun && is_prompt {
                    self.user.show(Event::Returned { text: text.clone() });
                }
                let needs_hint = self.user.is_present && turn.has_begun && !error.to_string().contains("/continue");
                if needs_hint { anyhow!("{error:#}\n{AFTER_FAILURE}") } else { error }
            })?;
            if stop_reason != StopReason::EndTurn {
                return Ok(stop_reason);
            }
            if !(is_prompt && self.queue.is_from_earlier_run()) {
                self.queue.change(|waiting| waiting.is_held = false);
            }
            let is_plan =
                was_planning && agent.policy().mode == Mode::Plan && is_typed && !turn.answer.trim().is_empty();
            match if is_plan { self.offer_plan(cancel).await? } else { None } {
                Some(next) => text = next,
                None => return Ok(stop_reason),
            }
        }
    }

    /// Returns what to do next. Typed text is an entry like any other, such as a change to the plan.
    async fn offer_plan(&self, cancel: &CancellationToken) -> Result<Option<String>> {
        let offer = Question::Open {
            text: "Carry out this plan? Or type a change.".into(),
            options: vec![CARRY_OUT.into(), NOT_YET.into()],
        };
        self.opener.services.allow_sleep();
        let Some(Answer::Text(answer)) = self.user.ask(offer, cancel).await else { return Ok(None) };
        let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(answer.trim()));
        if is(&[CARRY_OUT, "y", "yes", "ok", "go", "go ahead", "do it"]) {
            self.agent().set_mode(Mode::Build)?;
            return Ok(Some(prompt::CARRY_OUT_PLAN.into()));
        }
        Ok((!is(&[NOT_YET, "n", "no"]) && !answer.trim().is_empty()).then_some(answer))
    }

    /// What was meant to follow a turn must not follow its failure unasked.
    fn settle_queue(&self, stop_reason: StopReason) {
        self.queue.release();
        self.queue.change(|waiting| waiting.is_held |= stop_reason != StopReason::EndTurn);
        match self.queue.all_steering() {
            Some(text) if stop_reason == StopReason::EndTurn => self.submit(text),
            Some(text) => self.user.show(Event::Returned { text }),
            None => {}
        }
    }

    pub(super) async fn run_beside_turn(self: Rc<Self>, text: String, cancel: CancellationToken) {
        let Some(command) = commands::parse(&self, &text) else { return };
        self.user.show(Event::Entered { text: text.clone() });
        // The command comes first, so that one entered just after an interrupt still counts.
        let outcome = tokio::select! {
            biased;
            outcome = command.run(&self) => outcome,
            () = cancel.cancelled() => return,
            () = self.closed.cancelled() => return,
        };
        match outcome {
            Ok(Outcome::Report(report)) => drop(self.report(report)),
            Ok(Outcome::Task(_)) => self.submit(text),
            Err(error) => self.user.error(format!("{error:#}")),
        }
        self.agent().show_status();
        self.user.nudge.notify_waiters();
        self.has_work.notify_one();
    }

    /// Returns it as plain text, which is also all that a script gets.
    fn report(&self, report: Report) -> String {
        let text = report.to_string();
        self.user.tell(if self.user.is_present {
            Event::Report { report }
        } else {
            Event::Text { text: text.clone() }
        });
        text
    }
}
