//! Every tool call is prepared, passed through the gate, run and recorded here.

use std::{mem, rc::Rc};

use anyhow::Result;
use futures_util::{StreamExt, future::LocalBoxFuture, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Agent, gate::NOT_RUN, prompt};
use crate::{
    policy::Verdict,
    protocol::{Effect, Event, Lenient, Message, Prompt, ToolCall, ToolResult},
    provider::Finish,
    store::Entry,
    tools::{self, Action, Caller, Context, Order, Output},
};

/// Each may be a process or a thread with its buffers.
const MAX_CONCURRENT: usize = 8;

/// Neighbours of one such kind run together.
#[derive(Clone, Copy, PartialEq)]
enum Company {
    Readers,
    Delegations,
}

fn company(action: &Action, verdict: &Verdict) -> Option<Company> {
    match action.effects.as_slice() {
        _ if *verdict != (Verdict::Allow { read_only: true }) => None,
        [] => None,
        [Effect::Delegate] => Some(Company::Delegations),
        _ => Some(Company::Readers),
    }
}

impl Agent {
    /// Runs the calls of one reply in their order, except for neighbours that can run together.
    pub(super) async fn run_calls(&self, calls: &[ToolCall], finish: Finish, cancel: &CancellationToken) -> Result<()> {
        for call in calls {
            let arguments = call.parsed_arguments();
            let raw_arguments = arguments.is_none().then(|| call.arguments.clone());
            self.user.tell(Event::ToolCall {
                id: call.id.clone(),
                name: call.name.clone(),
                arguments: arguments.unwrap_or_default(),
                raw_arguments,
            });
        }
        match self.is_remote() {
            true => Box::pin(self.run_near_and_far(calls, finish, cancel)).await,
            false => self.run_here(calls, finish, cancel).await,
        }
    }

    pub(super) async fn run_here(&self, calls: &[ToolCall], finish: Finish, cancel: &CancellationToken) -> Result<()> {
        let (mut waiting, mut kind) = (Vec::new(), None);
        for call in calls {
            let judged = || self.prepare(call, finish, cancel).map(|action| (self.judge(&action), action));
            let company_of =
                |judged: &Result<_, _>| judged.as_ref().ok().and_then(|(verdict, action)| company(action, verdict));
            // Judged before the waiting calls have run, which is sound only for readers: they change nothing.
            let mut next = judged();
            if company_of(&next) != kind {
                self.run_together(mem::take(&mut waiting), cancel).await?;
                next = if kind == Some(Company::Delegations) { judged() } else { next };
                kind = company_of(&next);
            }
            match next {
                Ok((_, action)) if kind.is_some() => waiting.push((call, action)),
                Ok((verdict, action)) => {
                    let subject = action.subject.clone();
                    let (output, saved) = self.perform(&call.id, action, verdict, cancel).await;
                    self.conclude(call, subject, output).and(saved)?;
                }
                Err(problem) => {
                    self.announce(&call.id, &call.name, "");
                    self.conclude(call, String::new(), Output::error(problem))?;
                }
            }
        }
        self.run_together(waiting, cancel).await
    }

    fn prepare(&self, call: &ToolCall, finish: Finish, cancel: &CancellationToken) -> Result<Action, String> {
        let arguments = call.parsed_arguments().ok_or(match finish {
            Finish::Length => "Not run: its arguments were cut off at your output limit. Do it in smaller steps.",
            _ => "Not run: its arguments are not a valid JSON object. Send the call again.",
        })?;
        tools::prepare(&call.name, arguments, self.context(&call.id, cancel)).map_err(|error| format!("{error:#}"))
    }

    /// Clears an action and runs it. The error is that of its checkpoint, and ends the turn.
    pub(super) async fn perform(
        &self,
        id: &str,
        mut action: Action,
        mut verdict: Verdict,
        cancel: &CancellationToken,
    ) -> (Output, Result<()>) {
        let (mut watchers, mut remark) = (self.watchers(id, &action), None);
        if !watchers.is_empty() && !matches!(verdict, Verdict::Deny(_)) {
            let (tool, subject) = (action.tool.clone(), action.subject.clone());
            (action, remark) = match Box::pin(self.before_tool(&watchers, action, cancel)).await {
                Ok(cleared) => cleared,
                Err(refusal) => {
                    self.announce(id, &tool, &subject);
                    return (refusal, Ok(()));
                }
            };
            (watchers, verdict) = (self.watchers(id, &action), self.judge(&action));
        }
        let reach = self.reach(&action.effects).filter(|_| verdict != Verdict::Allow { read_only: true });
        let (tool, subject) = (action.tool.clone(), action.subject.clone());
        let announce = || self.announce(id, &tool, &subject);
        if let Err(output) = self.clear(&action, verdict, announce, cancel).await {
            return (output, Ok(()));
        }
        if reach.is_some() && !self.main().auto.has_cleared(&action) {
            self.main().auto.note_change();
        }
        if self.is_in_worktree() {
            self.shared.crew.note_writes(&action.effects);
        }
        let run = async {
            let _lap = self.stopwatch.lap(|tally| &mut tally.tools_ms);
            let mut output = self.run(id, action, cancel).await;
            output.text.extend(remark.map(|remark| format!("\n{remark}")));
            // Within the checkpoint, so that undo also takes back what a formatter does.
            if !watchers.is_empty() {
                Box::pin(self.after_tool(&watchers, &mut output, cancel)).await;
            }
            output
        };
        let (output, saved) = match reach {
            Some(reach) => self.undoably(reach, run, cancel).await,
            None => (Some(run.await), Ok(())),
        };
        let mut output = output.unwrap_or_else(|| {
            announce();
            Output::refusal("Not run: termigo could not save a checkpoint first.")
        });
        if let Some(afterword) = output.afterword.take() {
            let _lap = self.stopwatch.lap(|tally| &mut tally.tools_ms);
            output.text.extend(cancel.run_until_cancelled(afterword).await.flatten().map(|more| format!("\n{more}")));
        }
        (output, saved)
    }

    async fn run(&self, id: &str, action: Action, cancel: &CancellationToken) -> Output {
        self.announce(id, &action.tool, &action.subject);
        let began = self.span_start();
        let output = if cancel.is_cancelled() { Ok(Output::error(NOT_RUN)) } else { action.run.await };
        let output = output.unwrap_or_else(|error| Output::error(format!("{error:#}")));
        self.tool_span(began, id, &action.tool, output.is_error, [&action.subject, &output.text]);
        output
    }

    async fn run_together(&self, actions: Vec<(&ToolCall, Action)>, cancel: &CancellationToken) -> Result<()> {
        let is_delegating = actions.iter().any(|(_, action)| action.effects == [Effect::Delegate]);
        let start = |(call, action): (&'_ ToolCall, Action)| {
            let (call, subject) = (call.clone(), action.subject.clone());
            async move {
                let output = match self.watchers(&call.id, &action).is_empty() {
                    true => self.run(&call.id, action, cancel).await,
                    // No checkpoint is made for these, and so none can fail.
                    false => {
                        Box::pin(self.perform(&call.id, action, Verdict::Allow { read_only: true }, cancel)).await.0
                    }
                };
                (output, call, subject)
            }
        };
        let run = async {
            let _lap = self.stopwatch.lap(|tally| &mut tally.tools_ms);
            let mut outputs = stream::iter(actions).map(start).buffered(MAX_CONCURRENT);
            // None is dropped half way, which could leave a checkpoint or a worktree open.
            let mut recorded = Ok(());
            while let Some((output, call, subject)) = outputs.next().await {
                recorded = recorded.and_then(|()| self.conclude(&call, subject, output));
            }
            recorded
        };
        if is_delegating { self.standing_aside(run, cancel).await } else { run.await }
    }

    pub(super) fn announce(&self, id: &str, tool: &str, subject: &str) {
        self.user.tell(Event::ToolStart { id: id.into(), tool: tool.into(), subject: subject.into() });
    }

    pub(super) fn conclude(&self, call: &ToolCall, subject: String, mut output: Output) -> Result<()> {
        self.auto.observe(&output);
        self.keep_diff(&call.id, subject, output.diff.as_deref());
        output.text = self.user.redactor.redact(output.text);
        if let Some(Entry::Todos(todos)) = &output.entry {
            self.user.show(Event::Plan { todos: todos.clone() });
        }
        output.entry.take().map_or(Ok(()), |entry: Entry| self.session.borrow_mut().record(entry))?;
        self.record(Message::Tool(ToolResult {
            call_id: call.id.clone(),
            output: output.text.clone(),
            is_error: output.is_error,
            images: output.image.take().into_iter().collect(),
        }))?;
        self.show_result(&call.id, output);
        self.track_jobs()
    }

    pub(super) fn show_result(&self, id: &str, output: Output) {
        let Output { text: output, is_error, is_refused, summary, diff, .. } = output;
        self.user.tell(Event::ToolResult { id: id.into(), is_error, is_refused, summary, output, diff });
    }

    /// The tool and subject of a call, as `Event::ToolStart` gives them. Nothing is run.
    pub fn describe(&self, call: &ToolCall) -> (String, String) {
        let action = self.prepare(call, Finish::Stop, &CancellationToken::new());
        action.map_or((call.name.clone(), String::new()), |action| (action.tool, action.subject))
    }

    /// `!command`. It is the user's own, so the gate has no say; the model sees it with the next prompt.
    pub async fn run_users_command(&self, line: &str, cancel: &CancellationToken) -> Result<()> {
        let id = format!("user-{}", self.session.borrow().state.messages.len());
        let output = self.run_typed(&id, line, cancel).await?;
        let attachments = vec![prompt::users_command(&self.user.redactor.redact(output))];
        self.record(Message::User(Prompt { text: format!("!{line}"), attachments, images: Vec::new() }))?;
        self.track_jobs()?;
        self.session.borrow_mut().sync()
    }

    pub(super) async fn run_typed(&self, id: &str, line: &str, cancel: &CancellationToken) -> Result<String> {
        if self.is_remote() {
            return Ok(self.await_far("command", json!([id, line]), cancel).await?.text().into());
        }
        let output = self.run(id, tools::users_command(line, self.context(id, cancel)), cancel).await;
        let text = self.user.redactor.redact(output.text.clone());
        self.show_result(id, output);
        Ok(text)
    }

    pub(super) fn context(&self, call_id: &str, cancel: &CancellationToken) -> Context {
        Context {
            call_id: call_id.to_owned(),
            workspace: self.workspace.clone(),
            project: self.main().workspace.root.clone(),
            user: self.user.clone(),
            policy: self.policy(),
            session: self.session.clone(),
            settings: self.shared.settings.clone(),
            max_output: self.max_output(),
            takes_pdfs: self.active_model().facts.pdfs,
            kit: self.kit.clone(),
            extras: self.shared.extras.clone(),
            services: self.shared.services.clone(),
            caller: self.me.clone(),
            cancel: cancel.clone(),
        }
    }
}

impl Caller for Agent {
    fn permit(self: Rc<Self>, action: Action, cancel: CancellationToken) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(async move { Agent::permit(&self, &action, &cancel).await })
    }

    fn delegate(
        self: Rc<Self>,
        orders: Vec<Order>,
        call_id: String,
        cancel: CancellationToken,
    ) -> LocalBoxFuture<'static, Result<Output>> {
        Box::pin(async move { self.run_tasks(orders, &call_id, &cancel).await })
    }

    fn far_tools(self: Rc<Self>, query: String, cancel: CancellationToken) -> LocalBoxFuture<'static, Result<Value>> {
        Box::pin(async move { self.await_far("tools", json!([query]), &cancel).await })
    }
}
