//! Answers to a client's queries.

use std::rc::Rc;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Host,
    commands::{self, Outcome},
    hub::Speaker,
};
use crate::{
    knowledge::library::Kind,
    platform::files,
    protocol::{
        About, Choice, Entry, Lenient, Listing, Message, Op, Query, Refusal,
        RefusalKind::{Conflict, Invalid, Missing, Unavailable},
        Report, StopReason, json,
    },
    store::{self, Mark, MarkKind, TaskRecord},
    tools,
};

impl Host {
    pub(super) async fn answer(self: &Rc<Self>, query: Query) -> Result<Value, Refusal> {
        let answer = self.closed.run_until_cancelled(Box::pin(self.work_out(query))).await;
        answer.ok_or_else(|| Unavailable.because("the session was closed; try again"))?
    }

    async fn work_out(self: &Rc<Self>, query: Query) -> Result<Value, Refusal> {
        self.stirred.notify_waiters();
        let answer = match query {
            Query::About => json::value(&self.about()).unwrap_or_default(),
            Query::Start(entry) => self.start(entry)?.into(),
            Query::Send(op) => self.take_checked(op).map(|()| Value::Null)?,
            Query::Command(text) => json::value(&self.run_unseen(&text).await?).unwrap_or_default(),
            Query::List(listing) => self.list(listing).await?.into(),
            Query::Fork => commands::copy_session(self, "")?.header.id.into(),
            Query::Note(note) => self.note_once(note).map(|()| Value::Null)?,
            Query::File(name) => self.shareable(&name)?.into(),
        };
        // What is in memory may hold a key that the log does not.
        Ok(self.user.redactor.redact_json(&answer))
    }

    fn about(&self) -> About {
        let agent = self.agent();
        let session = agent.session.borrow();
        let ledger = &session.state.ledger;
        let ended = ledger.last_turn.and_then(|tally| tally.stop_reason);
        About {
            id: session.header.id.clone(),
            title: session.title().unwrap_or_default(),
            workspace: self.opener.root.display().to_string(),
            is_busy: self.is_busy(),
            watchers: self.hub.watchers.get() + usize::from(!self.hub.owner.is_closed()),
            status: agent.status(),
            waiting: self.queue.get(),
            questions: self.hub.standing.borrow().questions.clone(),
            last_turn: ledger
                .timeline
                .marks
                .iter()
                .rfind(|mark| mark.kind == MarkKind::Turn)
                .map_or(0, |mark| mark.number),
            stop_reason: if ledger.is_mid_turn && !self.is_busy() { Some(StopReason::Interrupted) } else { ended },
        }
    }

    pub(super) fn start(&self, entry: Entry) -> Result<u64, Refusal> {
        if self.is_busy() {
            return Err(Conflict.because("the session is busy; queue the prompt, or interrupt the turn first"));
        }
        self.hub.enterer.replace(Speaker::Caller);
        self.note_presence();
        entry.mode.map_or(Ok(()), |mode| self.agent().set_mode(mode))?;
        self.submit(entry);
        Ok(self.hub.journal().last_id)
    }

    fn take_checked(self: &Rc<Self>, op: Op) -> Result<(), Refusal> {
        if let Op::Answer { id, answer } = &op {
            let standing = &mut *self.hub.standing.borrow_mut();
            match standing.questions.iter().find(|open| open.id == *id) {
                None => return Err(Missing.because("that question is no longer open")),
                Some(open) if !open.question.takes(answer) => {
                    return Err(Invalid.because("that question does not take that answer"));
                }
                // Of two who answer at once, the second hears that it came too late.
                Some(_) => standing.questions.retain(|open| open.id != *id),
            }
        }
        self.take(op, Speaker::Caller);
        Ok(())
    }

    async fn run_unseen(&self, text: &str) -> Result<Report, Refusal> {
        let command = commands::parse(self, text).filter(|command| !command.needs_own_turn());
        let outcome = command.ok_or_else(|| Invalid.because("that needs a turn of its own"))?.run(self).await?;
        self.agent().show_status();
        self.has_work.notify_one();
        Ok(if let Outcome::Report(report) = outcome { report } else { Report::Nothing })
    }

    fn note_once(&self, note: String) -> Result<()> {
        let (agent, note) = (self.agent(), Message::Note(note));
        // Within a turn it could come between a call and its result.
        let is_due = !self.is_busy() && !agent.session.borrow().state.messages.contains(&note);
        if is_due { agent.record(note) } else { Ok(()) }
    }

    fn shareable(&self, name: &str) -> Result<String, Refusal> {
        let agent = self.agent();
        if agent.is_remote() {
            return Err(Invalid.because(format!("{name} is on another machine, and cannot be sent from here")));
        }
        let path = files::resolve(&agent.workspace.locate(name));
        match path.to_str() {
            _ if !path.starts_with(&self.opener.root) || !agent.policy().may_copy(&self.opener.root, &path) => {
                Err(Invalid
                    .because(format!("{name} is secret, under a rule or outside the workspace, so it stays here")))
            }
            Some(whole) if path.is_file() => Ok(whole.into()),
            _ => Err(Missing.because(format!("there is no file {name}"))),
        }
    }

    async fn list(&self, listing: Listing) -> Result<Vec<Value>> {
        let agent = self.agent();
        let named = |name: &str, description: &str| json!({"name": name, "description": description});
        let chosen = |choices: Vec<Choice>| {
            choices.iter().map(|it| named(it.value.trim_start_matches('/'), &it.note)).collect::<Vec<_>>()
        };
        let defined = |kind| {
            agent
                .with_library(|library| library.all(kind).0)
                .iter()
                .map(|it| named(&it.name, &it.description))
                .collect()
        };
        Ok(match listing {
            Listing::Messages(None) => agent.session.borrow().state.messages.iter().map(message).collect(),
            Listing::Messages(Some(task)) => {
                let (path, mut messages) = (agent.session.borrow().task_path(task), Vec::new());
                let keep = |entry| {
                    messages.extend(if let store::Entry::Message(said) = entry { Some(message(&said)) } else { None });
                    Ok(())
                };
                path.exists().then(|| store::recount(&path, keep)).transpose()?;
                messages
            }
            Listing::Checkpoints => {
                let mark = |Mark { number, kind, label, time, .. }: &Mark| json!({"number": number, "kind": kind, "label": label, "time": time});
                agent.session.borrow().state.ledger.timeline.marks.iter().map(mark).collect()
            }
            Listing::Tasks => {
                let task = |TaskRecord { number, is_command, title, state, result, .. }| {
                    let id = format!("{}-{number}", self.id());
                    json!({"id": id, "is_command": is_command, "title": title, "state": state, "result": result})
                };
                agent.tasks().into_iter().map(task).collect()
            }
            Listing::Models => chosen(commands::values(self, "model").await),
            Listing::Tools => {
                let extras = &self.opener.extras;
                let mut all: Vec<_> = tools::specs().map(|tool| named(&tool.name, &tool.description)).collect();
                all.extend(extras.templates.names().iter().map(|name| named(name, "")));
                for (server, offer) in extras.servers.0.iter().filter_map(|it| Some((it, it.known_offer()?))) {
                    let served =
                        |tool: &Value| named(&server.full_name(tool["name"].text()), tool["description"].text());
                    all.extend(offer["tools"].items().iter().map(served));
                }
                all
            }
            Listing::Skills => defined(Kind::Skill),
            Listing::Agents => defined(Kind::Agent),
            Listing::Commands => chosen(commands::names_without_terminal(self)),
        })
    }
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(prompt) => json!({"role": "user", "text": prompt.text}),
        Message::Note(note) => json!({"role": "note", "text": note}),
        Message::Assistant(reply) => {
            let calls = reply.calls().map(|call| {
                json!({"id": call.id, "name": call.name, "arguments": call.parsed_arguments().unwrap_or_default()})
            });
            json!({"role": "assistant", "text": reply.text(), "calls": Vec::from_iter(calls)})
        }
        Message::Tool(result) => {
            json!({"role": "tool", "text": result.output, "call_id": result.call_id, "is_error": result.is_error})
        }
    }
}
