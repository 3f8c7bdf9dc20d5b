//! One session that a client has open: its prompts, and its events on their way to the client.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    content,
    updates::{self, Translator},
};
use crate::{
    host::{Feed, Sessions},
    jsonrpc::{self, BAD_PARAMETERS, FAILED, Fault, Peer},
    platform::spawn,
    protocol::{About, Answer, Event, Lenient, Listing, Mode, Op, Query, Question, Refusal, Report, StopReason},
};

/// They would put another conversation under the client's id for this one.
const SWITCHING_COMMANDS: [&str; 3] = ["new", "resume", "fork"];

pub struct Thread {
    pub stop: CancellationToken,
    sessions: Rc<Sessions>,
    peer: Rc<Peer>,
    id: String,
    models: Value,
    translator: RefCell<Translator>,
    /// The prompt that waits for its turn's end.
    prompt: RefCell<Option<oneshot::Sender<Result<Value, Fault>>>>,
    error: Cell<String>,
    /// Dropping one withdraws the request.
    asked: RefCell<HashMap<u64, DropGuard>>,
}

impl Thread {
    /// Sends the past, and then returns with the session's settings.
    pub async fn start(
        sessions: Rc<Sessions>,
        peer: Rc<Peer>,
        id: &str,
        mut feed: Feed,
    ) -> Result<(Rc<Self>, Value), Fault> {
        let models = sessions.ask(id, Query::List(Listing::Models)).await?;
        let commands: Value = sessions.ask(id, Query::List(Listing::Commands)).await?;
        let (stop, (translator, prompt, error, asked)) = (peer.gone.child_token(), Default::default());
        let thread = Rc::new(Self { stop, sessions, peer, id: id.into(), models, translator, prompt, error, asked });
        // A client knows a new session only once it has had the reply.
        let mut later = Vec::new();
        while let Some((_, event)) = feed.event().await.filter(|(_, event)| *event != Event::Ready) {
            match event {
                Event::Ask { .. } | Event::Notice { .. } => later.push(event),
                event => thread.pass_on(event).await,
            }
        }
        let (own, settings) = (thread.clone(), updates::settings(&thread.translator.borrow().status, &thread.models));
        spawn(async move {
            let relay = async {
                let offered = commands.items().iter().filter(|it| !SWITCHING_COMMANDS.contains(&it["name"].text()));
                own.update(
                    json!({"sessionUpdate": "available_commands_update", "availableCommands": Vec::from_iter(offered)}),
                )
                .await;
                for event in later {
                    own.pass_on(event).await;
                }
                while let Some((_, event)) = feed.event().await {
                    own.pass_on(event).await;
                }
            };
            own.stop.run_until_cancelled(relay).await;
            own.stop.cancel();
            drop((own.prompt.take(), own.asked.take()));
        });
        Ok((thread, settings))
    }

    pub async fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<T, Refusal> {
        self.sessions.ask(&self.id, query).await
    }

    pub async fn close(&self) {
        if let Some(prompt) = self.prompt.take() {
            let _ = self.ask::<()>(Query::Send(Op::Interrupt)).await;
            let _ = prompt.send(Ok(json!({"stopReason": "cancelled"})));
        }
        self.stop.cancel();
    }

    pub async fn prompt(&self, blocks: &[Value]) -> Result<Value, Fault> {
        let closed = || Fault::new(FAILED, "the session was closed, or another took its place; load it again");
        let entry = content::entry(&self.sessions, &self.id, blocks).await?;
        let command = entry.text.strip_prefix('/').and_then(|line| line.split_whitespace().next()).unwrap_or_default();
        if SWITCHING_COMMANDS.contains(&command.to_lowercase().as_str()) {
            return Err(Fault::new(BAD_PARAMETERS, "start and open sessions with the editor's own list"));
        } else if self.stop.is_cancelled() {
            return Err(closed());
        } else if self.prompt.borrow().is_some() {
            return Err(Fault::new(FAILED, "the last prompt has not ended; cancel it first"));
        }
        let (sender, ended) = oneshot::channel();
        self.prompt.replace(Some(sender));
        self.translator.borrow_mut().is_echo_due = true;
        if let Err(refusal) = self.ask::<u64>(Query::Start(entry)).await {
            self.prompt.take();
            self.translator.borrow_mut().is_echo_due = false;
            return Err(refusal.into());
        }
        ended.await.map_err(|_| closed())?
    }

    pub async fn set(&self, option: &str, value: &str) -> Result<Value, Fault> {
        let command = match option {
            "mode" => format!("/{}", value.parse::<Mode>().map_err(|problem| Fault::new(BAD_PARAMETERS, problem))?),
            "model" | "approval" if !value.trim().is_empty() => format!("/{option} {value}"),
            _ => {
                return Err(Fault::new(
                    BAD_PARAMETERS,
                    "the options are mode, model and approval, and each needs a value",
                ));
            }
        };
        self.ask::<Report>(Query::Command(command)).await?;
        let About { status, .. } = self.ask(Query::About).await?;
        Ok(json!({"configOptions": updates::settings(&status, &self.models)["configOptions"]}))
    }

    async fn update(&self, update: Value) {
        let _ = self
            .peer
            .deliver(&jsonrpc::call(None, "session/update", json!({"sessionId": self.id, "update": update})))
            .await;
    }

    async fn pass_on(self: &Rc<Self>, event: Event) {
        let mut ending = None;
        match &event {
            Event::Opened { session_id, .. } if *session_id != self.id => return self.stop.cancel(),
            Event::Ask { id, question } => return self.put(*id, question.clone()).await,
            Event::Settled { id } => drop(self.asked.borrow_mut().remove(id)),
            Event::Error { message } => self.error.set(message.clone()),
            // That of an earlier turn may still be on its way.
            Event::End { stop_reason, .. } if !self.translator.borrow().is_echo_due => ending = Some(*stop_reason),
            _ => {}
        }
        let updates = self.translator.borrow_mut().translate(event, &self.models);
        for update in updates {
            self.update(update).await;
        }
        if let Some((reason, prompt)) = ending.and_then(|reason| Some((reason, self.prompt.take()?))) {
            let _ = prompt.send(
                stop_reason(reason)
                    .map(|word| json!({"stopReason": word}))
                    .ok_or_else(|| Fault::new(FAILED, self.error.take())),
            );
        }
    }

    /// ACP's one kind of question is a permission request, which has no room for text.
    async fn put(self: &Rc<Self>, id: u64, question: Question) {
        let (buttons, call) = (question.buttons(), self.translator.borrow().call_for(id, &question));
        if let [(_, no)] = buttons.as_slice() {
            self.update(updates::chunk("agent_message", &format!("\n\n{}\n\n", call["title"].text()))).await;
            // In a turn of another client's, that one can answer.
            if self.prompt.borrow().is_some() {
                let _ = self.ask::<()>(Query::Send(Op::Answer { id, answer: no.clone() })).await;
            }
            return;
        }
        let option = |(at, (label, answer)): (usize, &(String, Answer))| {
            let kind = match answer {
                Answer::Always => "allow_always",
                Answer::No { .. } => "reject_once",
                Answer::Once | Answer::Text(_) => "allow_once",
            };
            json!({"optionId": at.to_string(), "name": label, "kind": kind})
        };
        let params = json!({"sessionId": self.id, "toolCall": call, "options": Vec::from_iter(buttons.iter().enumerate().map(option))});
        let (own, settled) = (self.clone(), CancellationToken::new());
        self.asked.borrow_mut().insert(id, settled.clone().drop_guard());
        spawn(async move {
            let request = own.peer.numbered("session/request_permission", params);
            let Some(reply) = settled.run_until_cancelled(own.peer.exchange(&request)).await else {
                return drop(own.peer.notify("$/cancel_request", json!({"requestId": request["id"]})));
            };
            // With the client gone, the question waits for another.
            if !own.stop.is_cancelled() {
                let chosen = reply
                    .ok()
                    .and_then(|reply| buttons.get(reply["outcome"]["optionId"].text().parse::<usize>().ok()?));
                let answer = chosen.map_or(Answer::No { comment: String::new() }, |(_, answer)| answer.clone());
                let _ = own.ask::<()>(Query::Send(Op::Answer { id, answer })).await;
            }
        });
    }
}

/// `None` for a failure.
fn stop_reason(reason: StopReason) -> Option<&'static str> {
    Some(match reason {
        StopReason::EndTurn => "end_turn",
        StopReason::MaxTokens => "max_tokens",
        StopReason::MaxTurns | StopReason::MaxCost | StopReason::Repetition | StopReason::Unverified => {
            "max_turn_requests"
        }
        StopReason::Refusal => "refusal",
        StopReason::Interrupted => "cancelled",
        StopReason::Error => return None,
    })
}
