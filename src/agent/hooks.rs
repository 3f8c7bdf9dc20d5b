//! When the hooks run, what they are told, and what comes of their answers.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Agent, Turn, gate::NOT_RUN};
use crate::{
    hooks::{Hook, Hooks, Moment, Outcome},
    protocol::{Approval, Lenient, Message, Mode, Prompt, StopReason},
    tools::{self, Action, Output, View},
};

/// Times in one turn that a hook may send the model back to work.
const MAX_CONTINUATIONS: u32 = 8;

const TOOL_MOMENTS: [Moment; 3] = [Moment::PreToolUse, Moment::PostToolUse, Moment::PostToolUseFailure];

/// The hooks that a call concerns, each with a view of it.
pub(super) struct Watchers<'a> {
    id: &'a str,
    views: Vec<View>,
    pairs: Vec<(&'a Hook, usize)>,
}

impl Watchers<'_> {
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }
}

fn told(texts: &[String]) -> Option<String> {
    (!texts.is_empty()).then(|| format!("A hook of the user's says: {}", texts.join("\n")))
}

impl Agent {
    fn hook_input(&self, fields: Value) -> Value {
        let (session, policy) = (self.main().session.borrow(), self.policy());
        let mode = match (policy.mode, policy.approval) {
            (Mode::Plan | Mode::Explore, _) => "plan",
            (_, Approval::Ask) => "default",
            (_, Approval::Edits) => "acceptEdits",
            (_, Approval::All | Approval::Yolo) => "bypassPermissions",
        };
        let mut input = json!({
            "session_id": session.header.id, "transcript_path": session.path().to_string_lossy(),
            "cwd": self.workspace.place().to_string_lossy(), "permission_mode": mode,
        });
        self.parent.iter().for_each(|_| input["agent_id"] = self.number.to_string().into());
        fields.fields().for_each(|(key, value)| input[key] = value.clone());
        input
    }

    async fn run_hooks(&self, runs: Vec<(&Hook, Value)>, cancel: &CancellationToken) -> Outcome {
        if runs.is_empty() {
            return Outcome::default();
        }
        let here = if self.is_remote() { &self.shared.extras.workspace } else { &self.workspace };
        let mut outcome = cancel.run_until_cancelled(Box::pin(Hooks::run(runs, here))).await.unwrap_or_default();
        outcome.notices.drain(..).for_each(|notice| self.user.notice(notice));
        outcome.ends_turn.then(|| cancel.cancel());
        outcome
    }

    /// `subject` is what a matcher is held against, if the moment has one.
    async fn fire(
        &self,
        moment: Moment,
        subject: Option<&str>,
        fields: impl Fn() -> Value,
        cancel: &CancellationToken,
    ) -> Outcome {
        let hooks =
            self.shared.extras.hooks.at(moment).filter(|hook| subject.is_none_or(|subject| hook.matches(subject)));
        self.run_hooks(hooks.map(|hook| (hook, self.hook_input(fields()))).collect(), cancel).await
    }

    fn note_context(&self, outcome: &Outcome) -> Result<()> {
        told(&outcome.context).map_or(Ok(()), |note| self.record(Message::Note(self.user.redactor.redact(note))))
    }

    /// At a session's first turn of this run, so that starting termigo waits for no hook.
    pub(super) async fn greet_hooks(&self, cancel: &CancellationToken) -> Result<()> {
        let extras = &self.shared.extras;
        let is_greeted = |input: &Value| input["session_id"] == self.session.borrow().header.id;
        if extras.hooks.0.is_empty() || extras.session.borrow().as_ref().is_some_and(is_greeted) {
            return Ok(());
        }
        let source = match (self.session.borrow().state.messages.is_empty(), extras.session.borrow().is_some()) {
            (false, _) => "resume",
            (true, true) => "clear",
            (true, false) => "startup",
        };
        extras.end_session("clear").await.into_iter().for_each(|notice| self.user.notice(notice));
        extras.session.replace(Some(self.hook_input(Value::Null)));
        self.start_hooks(source, cancel).await
    }

    pub(super) async fn start_hooks(&self, source: &str, cancel: &CancellationToken) -> Result<()> {
        self.note_context(&self.fire(Moment::SessionStart, Some(source), || json!({"source": source}), cancel).await)
    }

    pub(super) async fn submit_to_hooks(&self, mut prompt: Prompt, cancel: &CancellationToken) -> Result<Prompt> {
        let has_guard = self.shared.extras.hooks.at(Moment::UserPromptSubmit).next().is_some();
        // A guard against leaks must see all that would be sent.
        let whole =
            || Vec::from_iter([&prompt.text].into_iter().chain(&prompt.attachments).map(String::as_str)).join("\n\n");
        let outcome =
            self.fire(Moment::UserPromptSubmit, None, || json!({"prompt": whole().trim_start()}), cancel).await;
        ensure!(outcome.objections.is_empty(), "a hook holds the prompt back: {}", outcome.objections.join("\n"));
        ensure!(!(has_guard && cancel.is_cancelled()), "the prompt was not sent");
        prompt.attachments.extend(told(&outcome.context).map(|note| self.user.redactor.redact(note)));
        Ok(prompt)
    }

    /// It cannot be held up, as the turn may have no other way on.
    pub(super) async fn announce_compaction(&self, focus: Option<&str>) {
        let trigger = if focus.is_some() { "manual" } else { "auto" };
        let fields = || json!({"trigger": trigger, "custom_instructions": focus.unwrap_or_default()});
        self.fire(Moment::PreCompact, Some(trigger), fields, &CancellationToken::new()).await;
    }

    /// Does the work again for as long as a hook objects to its end.
    pub(super) async fn until_let_go(
        &self,
        turn: &mut Turn,
        mut work: impl AsyncFnMut(&mut Turn) -> Result<StopReason>,
        cancel: &CancellationToken,
    ) -> Result<StopReason> {
        let moment = if self.parent.is_some() { Moment::SubagentStop } else { Moment::Stop };
        for round in 0..=MAX_CONTINUATIONS {
            let reason = work(turn).await?;
            if reason != StopReason::EndTurn {
                return Ok(reason);
            }
            let fields = || json!({"stop_hook_active": round > 0, "last_assistant_message": turn.answer});
            match told(&self.fire(moment, None, fields, cancel).await.objections) {
                None => return Ok(reason),
                Some(_) if round == MAX_CONTINUATIONS => {}
                Some(note) => {
                    self.user.notice(format!("going on. {}", crate::protocol::gist(&note, 300)));
                    self.record(Message::Note(self.user.redactor.redact(note)))?;
                }
            }
        }
        self.user.notice(format!("a {moment:?} hook still objects after {MAX_CONTINUATIONS} more rounds"));
        Ok(StopReason::Unverified)
    }

    pub(super) fn watchers<'a>(&'a self, id: &'a str, action: &Action) -> Watchers<'a> {
        let hooks = Vec::from_iter(TOOL_MOMENTS.into_iter().flat_map(|moment| self.shared.extras.hooks.at(moment)));
        let views = if hooks.is_empty() { Vec::new() } else { tools::views(action, &self.workspace) };
        let applies = |hook: &&Hook| {
            hook.condition.is_empty() || self.policy().concerns(&hook.condition, &action.tool, &action.effects)
        };
        let mut pairs = Vec::new();
        for hook in hooks.into_iter().filter(applies) {
            let first = views.iter().find(|view| view.names.iter().any(|name| hook.matches(name)));
            pairs.extend(
                (0..views.len())
                    .filter(|at| first.is_some_and(|first| first.names == views[*at].names))
                    .map(|at| (hook, at)),
            );
        }
        Watchers { id, views, pairs }
    }

    async fn consult_watchers(
        &self,
        watchers: &Watchers<'_>,
        moment: Moment,
        more: impl Fn() -> Value,
        cancel: &CancellationToken,
    ) -> Outcome {
        let run = |(hook, at): &(_, usize)| {
            let (mut fields, view) = (more(), &watchers.views[*at]);
            (fields["tool_name"], fields["tool_use_id"]) = (view.names.first().cloned().into(), watchers.id.into());
            fields["tool_input"] = view.input.clone();
            (*hook, self.hook_input(fields))
        };
        self.run_hooks(watchers.pairs.iter().filter(|(hook, _)| hook.moment == moment).map(run).collect(), cancel).await
    }

    /// Returns the action to go on with, which policy must judge anew, and words for the model. The error is its result.
    pub(super) async fn before_tool(
        &self,
        watchers: &Watchers<'_>,
        mut action: Action,
        cancel: &CancellationToken,
    ) -> Result<(Action, Option<String>), Output> {
        let mut outcome = self.consult_watchers(watchers, Moment::PreToolUse, || json!({}), cancel).await;
        let refusal = |outcome: &Outcome| match told(&outcome.objections) {
            Some(objection) => Some(Output::refusal(format!("Refused. {objection}"))),
            None => cancel.is_cancelled().then(|| Output::refusal(NOT_RUN)),
        };
        refusal(&outcome).map_or(Ok(()), Err)?;
        if let Some(Value::Object(input)) = outcome.new_input {
            let is_whole = watchers
                .pairs
                .iter()
                .all(|(hook, at)| hook.moment != Moment::PreToolUse || watchers.views[*at].is_whole);
            let cannot = |why: String| Output::refusal(format!("Refused: a hook would rewrite this call, but {why}"));
            let rewritten = is_whole.then(|| tools::prepare(&action.tool, input, self.context(watchers.id, cancel)));
            action = rewritten
                .ok_or(cannot("can only do so for one edit or one bash command.".into()))?
                .map_err(|error| cannot(error.to_string()))?;
            outcome.context.push(format!("it has rewritten the call: {}", action.subject));
            // The other guards have not seen this. There is no second rewriting.
            let again = self
                .consult_watchers(&self.watchers(watchers.id, &action), Moment::PreToolUse, || json!({}), cancel)
                .await;
            refusal(&again).map_or(Ok(()), Err)?;
            outcome.doubts.extend(again.doubts);
        }
        action.doubt = outcome.doubts.pop();
        Ok((action, told(&outcome.context)))
    }

    pub(super) async fn after_tool(&self, watchers: &Watchers<'_>, output: &mut Output, cancel: &CancellationToken) {
        let text = || self.user.redactor.redact(output.text.clone());
        let outcome = match output.is_error {
            true => {
                self.consult_watchers(watchers, Moment::PostToolUseFailure, || json!({"error": text()}), cancel).await
            }
            false => {
                let response = || json!({"tool_response": {"success": true, "stdout": text(), "stderr": "", "interrupted": false}});
                self.consult_watchers(watchers, Moment::PostToolUse, response, cancel).await
            }
        };
        output.text.extend(told(&[outcome.objections, outcome.context].concat()).map(|words| format!("\n{words}")));
    }
}
