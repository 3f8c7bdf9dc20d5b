//! `/auto`: the turn goes on until the project's checks pass and the todo list is done, or nothing moves any more.
//! termigo runs the checks itself, so the model's word counts for nothing.

use std::cell::{Cell, RefCell};

use anyhow::Result;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Agent, Turn, guards::Guards};
use crate::{
    platform::files,
    protocol::{Effect, Message, Mode, StopReason, TodoStatus, counted, gist, json},
    store::Entry,
    tools::{self, Action, Output},
    workspace::checks,
};

/// In a row, that end as an earlier one did.
const MAX_IDLE_ROUNDS: usize = 2;
/// However different their failures look.
const MAX_ROUNDS: usize = 20;

pub(super) const BRIEF: &str = "Auto mode: work alone until the task is done, and ask nothing. First study the code and write your plan with the todo tool. Then carry it out, and mark each item done. Whenever you stop, termigo runs the project's checks and reports what fails. Never weaken a test or a check to make it pass.";
const CARRY_OUT: &str = "Nothing has changed yet. Carry out the task now.";

#[derive(Default)]
pub struct Auto {
    /// Until there is a todo list, or a change.
    pub is_planning: Cell<bool>,
    /// The checks that the user has allowed for this turn.
    cleared: RefCell<Vec<Effect>>,
    pub has_changed: Cell<bool>,
    /// Why checks that pass on an unchanged workspace would prove nothing.
    hitch: Cell<Option<&'static str>>,
}

impl Auto {
    pub fn has_cleared(&self, action: &Action) -> bool {
        !action.effects.is_empty() && action.effects.iter().all(|effect| self.cleared.borrow().contains(effect))
    }

    pub fn note_change(&self) {
        self.is_planning.set(false);
        self.has_changed.set(true);
    }

    pub fn note_unapplied_branch(&self) {
        self.hitch.set(Some("a sub-agent's branch was never applied"));
    }

    pub fn observe(&self, output: &Output) {
        self.is_planning.set(self.is_planning.get() && !matches!(output.entry, Some(Entry::Todos(_))));
        output.is_refused.then(|| self.note_refusal());
    }

    pub fn note_refusal(&self) {
        self.hitch.update(|hitch| hitch.or(Some("a call was refused")));
    }

    pub fn reset(&self) {
        let _ = (self.is_planning.take(), self.cleared.take(), self.has_changed.take(), self.hitch.take());
    }
}

impl Agent {
    pub(super) async fn checks(&self, cancel: &CancellationToken) -> Result<Vec<String>> {
        if self.is_remote() {
            return Ok(json::read(&self.await_far("checks", Value::Null, cancel).await?)?);
        }
        Ok(checks::find(&self.workspace.root, &self.shared.settings.checks)
            .into_iter()
            .map(|check| check.command)
            .collect())
    }

    /// Whether they may run unasked for the rest of the turn.
    pub(super) async fn clear_checks(&self, commands: Vec<String>, cancel: &CancellationToken) -> Result<bool> {
        if self.is_remote() {
            self.engage_far();
            return Ok(self.await_far("clear_checks", json!(commands), cancel).await? == true);
        }
        let Ok(action) = tools::verification(commands, self.context("", cancel)) else { return Ok(true) };
        Ok(self.permit(&action, cancel).await.map(|()| self.auto.cleared.replace(action.effects)).is_ok())
    }

    pub(super) async fn work_until_verified(
        &self,
        guards: &mut Guards,
        is_new: bool,
        turn: &mut Turn,
        cancel: &CancellationToken,
    ) -> Result<StopReason> {
        let mut commands = self.checks(cancel).await?;
        // Asked first, so that the user can walk away.
        if !self.clear_checks(commands.clone(), cancel).await? {
            return Ok(self.give_up("it may not run the checks", cancel));
        }
        self.auto.is_planning.set(is_new);
        let (mut endings, mut idle_rounds) = (Vec::new(), 0);
        loop {
            let reason = self.work(guards, turn, cancel).await?;
            if reason != StopReason::EndTurn || self.policy().mode != Mode::Build {
                return Ok(reason);
            }
            if self.auto.is_planning.take() {
                self.record(Message::Note(CARRY_OUT.into()))?;
                continue;
            }
            // A check that the model has taken away still counts.
            let added: Vec<_> =
                self.checks(cancel).await?.into_iter().filter(|command| !commands.contains(command)).collect();
            commands.extend(added);
            let id = format!("auto-{}-{}", self.session.borrow().state.messages.len(), endings.len());
            let failure = self.verify(&id, commands.clone(), cancel).await?;
            let open = self.open_todos();
            let (note, why) = match (failure, open.len()) {
                (Some((_, is_refused)), _) if is_refused || cancel.is_cancelled() => {
                    return Ok(self.give_up("it may not run the checks", cancel));
                }
                (Some((text, _)), _) => {
                    let failed = text.lines().find_map(|line| line.strip_prefix("FAILED: ")).unwrap_or("a check");
                    let why = format!("`{}` still fails", gist(failed, 100));
                    (format!("The checks fail. Find the cause and fix it.\n{text}"), why)
                }
                (None, 0) if commands.is_empty() => return Ok(self.give_up(tools::NO_CHECKS, cancel)),
                (None, 0) => {
                    let hitch = self.auto.hitch.get().filter(|_| !self.auto.has_changed.get());
                    let give_up = |hitch| self.give_up(&format!("nothing has changed, and {hitch}"), cancel);
                    return Ok(hitch.map_or(StopReason::EndTurn, give_up));
                }
                (None, count) => (
                    format!(
                        "These items of your todo list are open. Do them, and mark them done:\n{}",
                        open.join("\n")
                    ),
                    format!("the todo list has {}", counted(count, "open item")),
                ),
            };
            // Times, addresses and process numbers differ from run to run.
            let ending = files::digest_of(format!("{}{}", open.len(), without_numbers(&note)).as_bytes());
            idle_rounds = if endings.contains(&ending) { idle_rounds + 1 } else { 0 };
            endings.push(ending);
            self.record(Message::Note(self.user.redactor.redact(note)))?;
            if idle_rounds >= MAX_IDLE_ROUNDS || endings.len() >= MAX_ROUNDS {
                let (rounds, resuming) = (counted(endings.len(), "round"), self.user.way_to_continue());
                let progress = if idle_rounds >= MAX_IDLE_ROUNDS { ", the last without progress" } else { "" };
                return Ok(self.give_up(
                    &format!("{why} after {rounds}{progress}; give a hint, or go on with {resuming}"),
                    cancel,
                ));
            }
        }
    }

    /// The failure, if there is one, and whether that is a refusal.
    pub(super) async fn verify(
        &self,
        id: &str,
        commands: Vec<String>,
        cancel: &CancellationToken,
    ) -> Result<Option<(String, bool)>> {
        if commands.is_empty() {
            return Ok(None);
        } else if self.is_remote() {
            let details = json!({"id": id, "commands": commands, "key": self.far_checkpoint()?});
            return Ok(json::read(&self.await_far("verify", details, cancel).await?)?);
        }
        let action = tools::verification(commands, self.context(id, cancel))?;
        let verdict = self.judge(&action);
        let (output, saved) = self.perform(id, action, verdict, cancel).await;
        let failure = output.is_error.then(|| (self.user.redactor.redact(output.text.clone()), output.is_refused));
        self.show_result(id, output);
        saved.map(|()| failure)
    }

    fn open_todos(&self) -> Vec<String> {
        let todos = &self.session.borrow().state.todos;
        todos.iter().filter(|todo| todo.status != TodoStatus::Done).map(|todo| format!("- {}", todo.text)).collect()
    }

    fn give_up(&self, why: &str, cancel: &CancellationToken) -> StopReason {
        if cancel.is_cancelled() {
            return StopReason::Interrupted;
        }
        self.user.notice(format!("auto stopped unverified: {why}"));
        StopReason::Unverified
    }
}

/// Whole words that hold a digit go, since a temporary name or an address has letters too.
fn without_numbers(text: &str) -> String {
    let is_kept = |word: &&str| !word.contains(|letter: char| letter.is_ascii_digit()) || is_count(word);
    text.split_whitespace().filter(is_kept).collect()
}

/// `3 failed` and `2 failed` are different endings.
fn is_count(word: &str) -> bool {
    word.len() <= 2 && word.bytes().all(|byte| byte.is_ascii_digit())
}
