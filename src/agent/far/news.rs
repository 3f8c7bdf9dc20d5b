//! What a twin says while it works. The host may be a stranger's, so it gets a say only in the calls that it was sent.

use std::rc::{Rc, Weak};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    agent::Agent,
    hooks::Moment,
    jsonrpc::{FAILED, Fault, Reply},
    platform::spawn,
    protocol::{Answer, Event, Lenient, Message, Question, Report, counted, json},
    store::Entry,
};

impl Agent {
    /// From now on the far end's news is for this session.
    pub(super) fn listen(&self) {
        let mut agents = self.shared.far.agents.borrow_mut();
        agents.retain(|_, agent| agent.strong_count() > 0);
        agents.insert(self.number, self.me.clone());
        let main = self.main().me.clone();
        let listener = move |method: &str, params: &Value| main.upgrade()?.sort_out(method, params);
        self.remote().map(|remote| remote.listener.replace(Some(Rc::new(listener))));
    }

    fn sort_out(self: Rc<Self>, method: &str, params: &Value) -> Reply {
        let is_ours = params["session"] == self.session.borrow().header.id;
        let agent = self.shared.far.agents.borrow().get(&params["number"].count()).and_then(|agent| agent.upgrade());
        match method {
            "hook" if self.awaits_calls() => {
                let request = params.clone();
                return Some(Box::pin(async move {
                    let outcome = self.shared.extras.run_lent_hook(&request, Moment::is_for_tools).await;
                    outcome.map(|it| self.user.redactor.redact_json(&it)).map_err(|error| Fault::new(FAILED, error))
                }));
            }
            "back" => {
                params["notices"].items().iter().for_each(|it| self.user.notice(format!("on the host: {}", it.text())))
            }
            "lost" => self.note_break(),
            "event" if is_ours => agent?.hear(json::read(&params["said"]).ok()?),
            "entry" if is_ours => {
                let agent = agent.unwrap_or(self);
                let error = agent.enter(json::read(&params["said"]).ok()?).err()?;
                agent.twin.calls.trouble.set(Some(error));
                agent.twin.calls.stop.borrow().cancel();
            }
            _ => {}
        }
        None
    }

    fn awaits_calls(&self) -> bool {
        let (far, is_awaiting) = (&self.shared.far, |agent: Rc<Self>| !agent.twin.calls.awaited.borrow().is_empty());
        far.is_engaged.get() || far.agents.borrow().values().filter_map(Weak::upgrade).any(is_awaiting)
    }

    fn note_break(&self) {
        let (ended, host) = (self.shared.far.jobs.send_replace(Vec::new()), self.remote().map_or("", |it| it.host()));
        if !ended.is_empty() {
            self.user.notice(format!("the connection to {host} broke, which ends {}", counted(ended.len(), "job")));
        }
    }

    fn enter(&self, entry: Entry) -> Result<()> {
        match entry {
            Entry::Message(Message::Tool(mut result)) => {
                let mut awaited = self.twin.calls.awaited.borrow_mut();
                if awaited.front().is_none_or(|call| call.id != result.call_id) {
                    return Ok(());
                }
                awaited.pop_front();
                result.output = self.user.redactor.redact(result.output);
                self.record(Message::Tool(result))
            }
            Entry::Seen { .. } => self.session.borrow_mut().record(entry),
            Entry::Task(task) if task.is_command => {
                self.workspace.shell.count_on_from(task.number);
                self.shared.far.jobs.send_modify(|jobs| {
                    jobs.retain(|number| *number != task.number);
                    jobs.extend((!task.state.is_over()).then_some(task.number));
                });
                self.record_task(*task)
            }
            _ => Ok(()),
        }
    }

    fn hear(self: Rc<Self>, event: Event) {
        let started = &self.twin.calls.started;
        match &event {
            Event::ToolStart { id, tool, subject } => {
                started.borrow_mut().insert(id.clone(), (tool.clone(), subject.clone(), self.span_start()));
            }
            Event::ToolResult { id, is_error, is_refused, output, diff, .. } => {
                let (tool, subject, began) = started.borrow_mut().remove(id).unwrap_or_default();
                self.tool_span(began.filter(|_| !is_refused), id, &tool, *is_error, [&subject, output]);
                is_refused.then(|| self.auto.note_refusal());
                self.keep_diff(id, subject, diff.as_deref());
            }
            Event::Ask { id, question } => return drop(spawn(self.clone().put(*id, question.clone()))),
            Event::Settled { id } => return self.twin.questions.borrow_mut().entry(*id).or_default().cancel(),
            Event::Report { report: Report::Text(_) }
            | Event::ToolOutput { .. }
            | Event::Notice { .. }
            | Event::Error { .. } => {}
            _ => return,
        }
        self.user.tell(event);
    }

    /// A twin's question. None may ask for a secret.
    async fn put(self: Rc<Self>, id: u64, question: Question) -> Option<()> {
        let line = self.remote()?.current()?;
        let settled = self.twin.questions.borrow_mut().entry(id).or_default().clone();
        let is_fair = self.user.is_present && matches!(question, Question::Approval { .. } | Question::Open { .. });
        let ask = async {
            let _floor = settled.run_until_cancelled(self.shared.floor.lock()).await.filter(|_| is_fair)?;
            let _lap = self.stopwatch.lap(|tally| &mut tally.questions_ms);
            self.user.ask(question, &settled).await
        };
        let interrupt = self.twin.interrupt.borrow().clone();
        let withdraw = async {
            interrupt.run_until_cancelled(line.peer.gone.cancelled()).await;
            settled.cancel();
            std::future::pending().await
        };
        let answer = tokio::select! {
            answer = line.while_asking(ask) => answer,
            never = withdraw => never,
        };
        self.twin.questions.borrow_mut().retain(|_, settled| !settled.is_cancelled());
        let answer = answer.or((!is_fair).then(|| Answer::No { comment: String::new() }))?;
        line.tell("answer", json!([self.number, id, answer])).await;
        Some(())
    }
}
