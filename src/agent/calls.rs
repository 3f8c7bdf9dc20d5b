//! The one gate: every tool call is prepared, judged, approved if need be, run and recorded here.

use std::mem;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::{Agent, ShownDiff, prompt};
use crate::{
    config::Rule,
    policy::{Verdict, shell},
    protocol::{Answer, Approval, Effect, Event, Message, Prompt, Question, ToolCall, ToolResult},
    provider::Finish,
    tools::{self, Action, Context, Output},
};

/// Each may be a process or a thread with its buffers.
const MAX_CONCURRENT: usize = 8;

const NOT_RUN: &str = "Not run: the user interrupted.";

/// Why a call does not run, in words for the model.
enum Unrun {
    Refused(String),
    Faulty(String),
}

impl Agent {
    /// Runs the calls of one reply in their order, except that neighbours which only read run together.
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
        let mut readers = Vec::new();
        for call in calls {
            // Judged before the waiting readers have run, which is sound because they change nothing.
            let judged = self
                .prepare(call, finish, cancel)
                .map(|action| (self.policy().judge(action.tool, &action.effects), action));
            let mut may_write = false;
            let cleared = match judged {
                Ok((Verdict::Allow { read_only: true }, action)) if !action.effects.is_empty() => {
                    readers.push((call, action));
                    continue;
                }
                judged => {
                    self.run(mem::take(&mut readers), cancel).await?;
                    match judged {
                        Ok((verdict, action)) => {
                            may_write = verdict != Verdict::Allow { read_only: true };
                            self.clear(call, action, verdict, cancel).await
                        }
                        Err(problem) => {
                            self.user.tell(Event::ToolStart {
                                id: call.id.clone(),
                                tool: call.name.clone(),
                                subject: String::new(),
                            });
                            Err(Unrun::Faulty(problem))
                        }
                    }
                }
            };
            match cleared {
                Ok(action) if may_write => self.run_undoably(call, action, cancel).await?,
                Ok(action) => self.run(vec![(call, action)], cancel).await?,
                Err(Unrun::Refused(why)) => self.conclude(call, Output::error(why).summed_up("not run"), true)?,
                Err(Unrun::Faulty(why)) => self.conclude(call, Output::error(why), false)?,
            }
        }
        self.run(readers, cancel).await
    }

    fn prepare(&self, call: &ToolCall, finish: Finish, cancel: &CancellationToken) -> Result<Action, String> {
        let arguments = call.parsed_arguments().ok_or(match finish {
            Finish::Length => "Not run: its arguments were cut off at your output limit. Do it in smaller steps.",
            _ => "Not run: its arguments are not a valid JSON object. Send the call again.",
        })?;
        tools::prepare(&call.name, arguments, self.context(&call.id, cancel)).map_err(|error| format!("{error:#}"))
    }

    /// Returns the action if it may run.
    async fn clear(
        &self,
        call: &ToolCall,
        action: Action,
        verdict: Verdict,
        cancel: &CancellationToken,
    ) -> Result<Action, Unrun> {
        let mut advice = None;
        let unrun = match verdict {
            Verdict::Allow { .. } => return Ok(action),
            _ if cancel.is_cancelled() => Unrun::Refused(NOT_RUN.into()),
            Verdict::Deny(reason) => denied(&reason),
            Verdict::Ask { reason, rules, level } if !self.user.is_present => {
                advice = Some(format!("refused {}, as it {reason}; {}", action.tool, remedy(&rules, level)));
                Unrun::Refused(format!(
                    "Refused: it {reason}, which needs the user's approval, and nobody is there to ask. Do what you can without it, and say what is left."
                ))
            }
            Verdict::Ask { reason, rules, .. } => match self.ask_approval(&action, reason, &rules, cancel).await {
                // The user may have switched to a read-only mode meanwhile.
                Ok(()) => match self.policy().judge(action.tool, &action.effects) {
                    Verdict::Deny(reason) => denied(&reason),
                    _ => return Ok(action),
                },
                Err(unrun) => unrun,
            },
        };
        self.user.tell(start_event(call, &action));
        advice.into_iter().for_each(|advice| self.user.notice(advice));
        Err(unrun)
    }

    async fn ask_approval(
        &self,
        action: &Action,
        reason: String,
        rules: &[Rule],
        cancel: &CancellationToken,
    ) -> Result<(), Unrun> {
        let diff = match action.preview.as_ref().map(|preview| preview()).transpose() {
            Ok(diff) => diff,
            Err(error) => {
                // A call that would fail is not worth a question, but its error may quote a file that needs one.
                let reads: Vec<_> =
                    action.effects.iter().filter(|effect| matches!(effect, Effect::Read(_))).cloned().collect();
                if matches!(self.policy().judge(action.tool, &reads), Verdict::Allow { .. }) {
                    return Err(Unrun::Faulty(format!("{error:#}")));
                }
                None
            }
        };
        // A rule is saved as it stands.
        let holds_key = |rule: &Rule| self.user.redactor.redact(rule.to_string()) != rule.to_string();
        let rules = if rules.iter().any(holds_key) { &[] } else { rules };
        let question = Question::Approval {
            tool: action.tool.into(),
            subject: action.subject.clone(),
            reason,
            diff,
            rules: rules.iter().map(Rule::to_string).collect(),
        };
        let _lap = self.stopwatch.lap(|tally| &mut tally.questions_ms);
        match self.user.ask(question, cancel).await.ok_or(Unrun::Refused(NOT_RUN.into()))? {
            Answer::Once => Ok(()),
            Answer::Always => {
                if let Err(error) = self
                    .change_policy(|policy| policy.allow(rules))
                    .and_then(|()| self.project.borrow_mut().save_rules(rules))
                {
                    self.user.notice(format!("the rule was not saved: {error:#}"));
                }
                Ok(())
            }
            Answer::No { comment } | Answer::Text(comment) if !comment.trim().is_empty() => {
                Err(Unrun::Refused(format!("The user declined, and says: {comment}")))
            }
            Answer::No { .. } | Answer::Text(_) => Err(Unrun::Refused(
                "The user declined. Do not try it again; go on without it, or ask what to do.".into(),
            )),
        }
    }

    async fn run_undoably(&self, call: &ToolCall, action: Action, cancel: &CancellationToken) -> Result<()> {
        if !cancel.is_cancelled()
            && let Err(error) = self.save_before(&action.effects, cancel).await
            && !cancel.is_cancelled()
        {
            self.user.tell(start_event(call, &action));
            self.conclude(
                call,
                Output::error("Not run: termigo could not save a checkpoint first.").summed_up("not run"),
                true,
            )?;
            return Err(error);
        }
        let ran = self.checkpoints.during(self.run(vec![(call, action)], cancel)).await;
        ran.and(self.save_after().await)
    }

    async fn run(&self, actions: Vec<(&ToolCall, Action)>, cancel: &CancellationToken) -> Result<()> {
        let start = |(call, action): (_, Action)| async move {
            self.user.tell(start_event(call, &action));
            let output = if cancel.is_cancelled() { Ok(Output::error(NOT_RUN)) } else { action.run.await };
            (call, action.subject, output.unwrap_or_else(|error| Output::error(format!("{error:#}"))))
        };
        let _lap = self.stopwatch.lap(|tally| &mut tally.tools_ms);
        let mut outputs = stream::iter(actions).map(start).buffered(MAX_CONCURRENT);
        while let Some((call, path, output)) = outputs.next().await {
            if let Some(text) = output.diff.clone().filter(|_| self.user.is_present) {
                self.recent.borrow_mut().keep(ShownDiff { call_id: call.id.clone(), path, text });
            }
            self.conclude(call, output, false)?;
        }
        Ok(())
    }

    fn conclude(&self, call: &ToolCall, output: Output, is_refused: bool) -> Result<()> {
        let Output { text, is_error, summary, image, diff, entry } = output;
        let output = self.user.redactor.redact(text);
        entry.map_or(Ok(()), |entry| self.session.borrow_mut().record(entry))?;
        self.record(Message::Tool(ToolResult {
            call_id: call.id.clone(),
            output: output.clone(),
            is_error,
            images: image.into_iter().collect(),
        }))?;
        self.user.tell(Event::ToolResult { id: call.id.clone(), is_error, is_refused, summary, output, diff });
        Ok(())
    }

    /// The tool and subject of a call, as `Event::ToolStart` gives them. Nothing is run.
    pub fn describe(&self, call: &ToolCall) -> (String, String) {
        let action = self.prepare(call, Finish::Stop, &CancellationToken::new());
        action.map_or((call.name.clone(), String::new()), |action| (action.tool.into(), action.subject))
    }

    /// `!command`. It is the user's own, so the gate has no say; the model sees it with the next prompt.
    pub async fn run_users_command(&self, line: &str, cancel: &CancellationToken) -> Result<()> {
        let id = format!("user-{}", self.session.borrow().state.messages.len());
        let action = tools::users_command(line, self.context(&id, cancel));
        self.user.tell(Event::ToolStart { id: id.clone(), tool: action.tool.into(), subject: action.subject });
        let Output { text, is_error, summary, .. } =
            action.run.await.unwrap_or_else(|error| Output::error(format!("{error:#}")));
        let output = self.user.redactor.redact(text);
        let attachments = vec![prompt::users_command(&output)];
        self.user.tell(Event::ToolResult { id, is_error, is_refused: false, summary, output, diff: None });
        self.record(Message::User(Prompt { text: format!("!{line}"), attachments, images: Vec::new() }))?;
        self.session.borrow_mut().sync()
    }

    fn context(&self, call_id: &str, cancel: &CancellationToken) -> Context {
        Context {
            call_id: call_id.to_owned(),
            workspace: self.workspace.clone(),
            user: self.user.clone(),
            policy: self.policy(),
            session: self.session.clone(),
            settings: self.settings.clone(),
            max_output: self.max_output(),
            cancel: cancel.clone(),
        }
    }
}

fn denied(reason: &str) -> Unrun {
    Unrun::Refused(format!("Refused: {reason}."))
}

fn start_event(call: &ToolCall, action: &Action) -> Event {
    Event::ToolStart { id: call.id.clone(), tool: action.tool.into(), subject: action.subject.clone() }
}

/// The flags that would let the call through.
fn remedy(rules: &[Rule], level: Option<Approval>) -> String {
    let by_rules: Vec<_> = rules.iter().map(|rule| format!("--allow {}", shell::quote(&rule.to_string()))).collect();
    let by_level =
        level.map(|level| if level == Approval::Yolo { "--yolo".to_owned() } else { format!("--approval {level}") });
    let ways: Vec<_> = Some(by_rules.join(" ")).filter(|flags| !flags.is_empty()).into_iter().chain(by_level).collect();
    if ways.is_empty() {
        "with --deny rules in force, only an answer in an interactive session allows it".into()
    } else {
        format!("allow it with {}", ways.join(" or "))
    }
}
