//! The routes under `/api/v1`, which `web/openapi.json` describes.

use std::{path::Path, rc::Rc};

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    exchange::Exchange,
    reply::{self, Failure, Reply},
};
use crate::{
    host::{self, Search, Sessions},
    protocol::{
        About, Answer, Entry, Event, Lenient, Listing, Mode, Op, Query, Refusal, RefusalKind::Missing, Report,
        StopReason, json,
    },
};

const PREFIX: &str = "/api/v1/";
const USUAL_SESSIONS: u16 = 50;
/// What a client that starts afresh gets of the conversation.
const USUAL_RECAP: u16 = 200;
/// As much as is kept of a command's output.
const MAX_UPLOAD_BYTES: u64 = 16 << 20;
/// The next request gets the rest.
const MAX_LISTED_EVENT_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
enum Route {
    Info,
    /// Each with the name of its list in the reply.
    Offer(&'static str, Listing),
    List(&'static str, Listing),
    Sessions,
    Create,
    About,
    Messages,
    Events,
    Stream,
    Prompt,
    Steer,
    Interrupt,
    Answer,
    Upload,
    Queue,
    Enqueue,
    /// A slash command that changes the queue, and one that takes a turn. Both get the path's number.
    Reorder(&'static str),
    Turn(&'static str),
    Diff,
    Context,
    Checkpoint,
    Fork,
    Branch,
    Tasks,
    Task,
    TaskMessages,
    CancelTask,
}

const ROUTES: &[(&str, &str, Route)] = &[
    ("GET", "info", Route::Info),
    ("GET", "models", Route::Offer("models", Listing::Models)),
    ("GET", "agents", Route::Offer("agents", Listing::Agents)),
    ("GET", "skills", Route::Offer("skills", Listing::Skills)),
    ("GET", "tools", Route::Offer("tools", Listing::Tools)),
    ("GET", "commands", Route::Offer("commands", Listing::Commands)),
    ("GET", "sessions", Route::Sessions),
    ("POST", "sessions", Route::Create),
    ("GET", "sessions/{id}", Route::About),
    ("GET", "sessions/{id}/status", Route::About),
    ("GET", "sessions/{id}/messages", Route::Messages),
    ("GET", "sessions/{id}/events", Route::Events),
    ("GET", "sessions/{id}/events/stream", Route::Stream),
    ("POST", "sessions/{id}/prompt", Route::Prompt),
    ("POST", "sessions/{id}/steer", Route::Steer),
    ("POST", "sessions/{id}/interrupt", Route::Interrupt),
    ("POST", "sessions/{id}/questions/{number}", Route::Answer),
    ("POST", "sessions/{id}/files", Route::Upload),
    ("GET", "sessions/{id}/queue", Route::Queue),
    ("POST", "sessions/{id}/queue", Route::Enqueue),
    ("POST", "sessions/{id}/queue/run", Route::Reorder("/queue run")),
    ("POST", "sessions/{id}/queue/clear", Route::Reorder("/queue clear")),
    ("POST", "sessions/{id}/queue/{number}/remove", Route::Reorder("/queue rm")),
    ("GET", "sessions/{id}/diff", Route::Diff),
    ("GET", "sessions/{id}/context", Route::Context),
    ("POST", "sessions/{id}/undo", Route::Turn("/undo")),
    ("POST", "sessions/{id}/redo", Route::Turn("/redo")),
    ("POST", "sessions/{id}/compact", Route::Turn("/compact")),
    ("POST", "sessions/{id}/fork", Route::Fork),
    ("POST", "sessions/{id}/checkpoint", Route::Checkpoint),
    ("GET", "sessions/{id}/checkpoints", Route::List("checkpoints", Listing::Checkpoints)),
    ("POST", "sessions/{id}/checkpoints/{number}/restore", Route::Turn("/restore")),
    ("POST", "sessions/{id}/checkpoints/{number}/branch", Route::Branch),
    ("GET", "sessions/{id}/tasks", Route::List("tasks", Listing::Tasks)),
    ("GET", "tasks", Route::Tasks),
    ("GET", "tasks/{task}", Route::Task),
    ("GET", "tasks/{task}/events", Route::TaskMessages),
    ("POST", "tasks/{task}/cancel", Route::CancelTask),
];

/// What a path names.
#[derive(Clone)]
struct Target {
    sessions: Rc<Sessions>,
    id: String,
    number: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Creation {
    #[serde(default)]
    workspace: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Prompting {
    prompt: String,
    stream: Option<bool>,
    mode: Option<Mode>,
    #[serde(default)]
    autonomous: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Said {
    prompt: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answering {
    answer: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Naming {
    #[serde(default)]
    name: String,
}

/// The session's id and the number in a path that fits the pattern.
fn read_path<'a>(pattern: &str, path: &'a str) -> Option<(&'a str, Option<u64>)> {
    let (mut parts, mut id, mut number) = (path.split('/'), "", None);
    for wanted in pattern.split('/') {
        match (wanted, parts.next()?) {
            ("{id}", part) => id = part,
            ("{number}", part) => number = Some(part),
            ("{task}", part) => {
                (id, number) = part.split_once('-').map_or((part, Some("")), |(id, rest)| (id, Some(rest)))
            }
            (wanted, part) => (wanted == part).then_some(())?,
        }
    }
    // No task, checkpoint or question has the number 0.
    parts.next().is_none().then(|| (id, number.map(|number| number.parse().unwrap_or(0))))
}

pub async fn follow(exchange: &mut Exchange) -> Result<Reply, Failure> {
    let path = exchange.head.uri.path().strip_prefix(PREFIX).unwrap_or_default();
    let fitting: Vec<_> = ROUTES
        .iter()
        .filter_map(|(method, pattern, route)| Some((*method, *route, read_path(pattern, path)?)))
        .collect();
    let Some((_, route, (id, number))) = fitting.iter().find(|(method, ..)| *method == exchange.head.method) else {
        return Err(match Vec::from_iter(fitting.iter().map(|(method, ..)| *method)).join(", ") {
            methods if methods.is_empty() => Missing.because("there is no such route; /openapi.json lists them").into(),
            methods => Failure::only(&methods),
        });
    };
    let target = Target { sessions: exchange.seat.sessions.clone(), id: (*id).into(), number: *number };
    serve(*route, target, exchange).await
}

async fn serve(route: Route, target: Target, exchange: &mut Exchange) -> Result<Reply, Failure> {
    let (sessions, done) = (&target.sessions, |_| json!({"ok": true}));
    let value = match route {
        Route::Info => {
            let routes = Vec::from_iter(ROUTES.iter().map(|(method, path, _)| format!("{method} {PREFIX}{path}")));
            json!({"version": env!("CARGO_PKG_VERSION"), "workspace": sessions.workspace.to_string_lossy(), "routes": routes})
        }
        Route::Offer(name, listing) => json!({name: sessions.offer(listing).await?}),
        Route::List(name, listing) => json!({name: target.ask(Query::List(listing)).await?}),
        Route::Sessions => {
            let (words, limit) = (exchange.parameter("search")?.unwrap_or_default(), exchange.parameter("limit")?);
            let search = Search { workspace: None, words, limit: limit.unwrap_or(USUAL_SESSIONS).into() };
            json!({"sessions": sessions.list(search).await.map_err(Refusal::from)?})
        }
        Route::Create => {
            let Creation { workspace } = exchange.json().await?;
            json!({"id": sessions.create(Path::new(&workspace), Value::Null, true).await?})
        }
        Route::About => target.ask(Query::About).await?,
        Route::Messages => {
            let after = exchange.parameter::<u32>("after")?.unwrap_or(0) as usize;
            let all = target.ask(Query::List(Listing::Messages(None))).await?;
            json!({"messages": all.items().get(after..).unwrap_or_default(), "total": all.items().len()})
        }
        Route::Events | Route::Stream => {
            let after = exchange.header("last-event-id").parse().ok().or(exchange.parameter("after")?);
            let recap = exchange.parameter("recap")?.unwrap_or(USUAL_RECAP);
            let feed = sessions.watch(&target.id, after, recap.into()).await?;
            match route {
                Route::Stream => return Ok(reply::events(feed, None)),
                _ => events_so_far(feed).await,
            }
        }
        Route::Prompt => {
            let Prompting { prompt, stream, mode, autonomous } = exchange.json().await?;
            let text = filled(prompt).map(|text| if autonomous { format!("/auto {text}") } else { text })?;
            let feed = target.start(Entry { text, mode, piped: None, is_scripted: true }).await?;
            match stream {
                Some(false) => ending(feed).await?,
                _ => return Ok(reply::events(feed, Some("end"))),
            }
        }
        Route::Steer => {
            let text = filled(exchange.json::<Said>().await?.prompt)?;
            target.ask(Query::Send(Op::Steer { text })).await.map(done)?
        }
        Route::Interrupt => target.ask(Query::Send(Op::Interrupt)).await.map(done)?,
        Route::Answer => target.answer(exchange.json::<Answering>().await?.answer).await.map(done)?,
        Route::Upload => {
            exchange.check_size(MAX_UPLOAD_BYTES, 0)?;
            let name: String = exchange.parameter("name")?.unwrap_or_default();
            let (mut file, mention) = sessions.upload(&target.id, &name).await?;
            exchange.copy_body(MAX_UPLOAD_BYTES, &mut file).await?;
            json!({"mention": mention})
        }
        Route::Queue => target.waiting().await?,
        Route::Enqueue => {
            let text = filled(exchange.json::<Said>().await?.prompt)?;
            // At the end, and with a space before a `!`, as in a prompt it runs nothing.
            target
                .command(format!("/queue #{} {}{text}", u16::MAX, if text.starts_with('!') { " " } else { "" }))
                .await?;
            target.waiting().await?
        }
        Route::Reorder(command) => {
            target.command(target.numbered(command)).await?;
            target.waiting().await?
        }
        Route::Turn(command) => target.take_turn(target.numbered(command)).await?,
        Route::Checkpoint => target.take_turn(format!("/checkpoint {}", exchange.json::<Naming>().await?.name)).await?,
        Route::Diff => {
            match target.command(format!("/diff {}", exchange.parameter("of")?.unwrap_or(String::new()))).await? {
                Report::Diff(diff) => json!({"diff": diff, "note": ""}),
                other => json!({"diff": "", "note": other.to_string()}),
            }
        }
        Route::Context => {
            let status = &target.ask(Query::About).await?["status"];
            let text = target.command("/context".into()).await?.to_string();
            json!({"tokens": status["context_tokens"], "window": status["window"], "text": text})
        }
        Route::Fork => json!({"id": target.ask(Query::Fork).await?}),
        Route::Branch => {
            let marks = target.ask(Query::List(Listing::Checkpoints)).await?;
            let found = marks.items().iter().find(|mark| mark["number"].as_u64() == target.number);
            found.ok_or_else(|| Missing.because("there is no such checkpoint"))?;
            let copy = Target { id: target.ask(Query::Fork).await?.spelled(), ..target.clone() };
            copy.take_turn(copy.numbered("/restore")).await?;
            json!({"id": copy.id})
        }
        Route::Tasks => {
            let mut tasks = Vec::new();
            for About { id, .. } in host::shared(&sessions.home).await {
                tasks.extend(sessions.ask::<Vec<Value>>(&id, Query::List(Listing::Tasks)).await.unwrap_or_default());
            }
            json!({"tasks": tasks})
        }
        Route::Task => target.task().await?,
        Route::TaskMessages => {
            target.task().await?;
            let messages = target.ask(Query::List(Listing::Messages(target.number))).await?;
            json!({"total": messages.items().len(), "messages": messages})
        }
        Route::CancelTask => {
            target.task().await?;
            target.command(target.numbered("/tasks stop")).await.map(|_| done(Value::Null))?
        }
    };
    Ok(reply::json(StatusCode::OK, &value))
}

fn filled(prompt: String) -> Result<String, Failure> {
    Some(prompt).filter(|text| !text.trim_ascii().is_empty()).ok_or_else(|| Failure::invalid("the prompt is empty"))
}

impl Target {
    async fn ask(&self, query: Query) -> Result<Value, Refusal> {
        self.sessions.ask(&self.id, query).await
    }

    async fn command(&self, text: String) -> Result<Report, Refusal> {
        self.sessions.ask(&self.id, Query::Command(text)).await
    }

    fn numbered(&self, command: &str) -> String {
        self.number.map_or(command.into(), |number| format!("{command} {number}"))
    }

    async fn waiting(&self) -> Result<Value, Refusal> {
        Ok(self.ask(Query::About).await?["waiting"].take())
    }

    async fn start(&self, entry: Entry) -> Result<host::Feed, Refusal> {
        self.sessions.link(&self.id).await?.start(entry).await
    }

    async fn take_turn(&self, text: String) -> Result<Value, Failure> {
        let end = ending(self.start(Entry { is_scripted: true, ..text.into() }).await?).await?;
        end["error"]
            .filled()
            .map_or(Ok(()), |error| Err(Failure::new(StatusCode::CONFLICT, error)))
            .map(|()| end.clone())
    }

    async fn answer(&self, words: Option<String>) -> Result<Value, Failure> {
        let About { questions, .. } = self.sessions.ask(&self.id, Query::About).await?;
        let open = questions.iter().find(|open| Some(open.id) == self.number);
        let open = open.ok_or_else(|| Missing.because("that question is no longer open"))?;
        let answer = words.map_or(Some(Answer::No { comment: String::new() }), |words| open.question.read(&words));
        let answer = answer.ok_or_else(|| {
            Failure::invalid("answer an approval with yes, always or no, and a pick with one of its values")
        })?;
        Ok(self.ask(Query::Send(Op::Answer { id: open.id, answer })).await?)
    }

    async fn task(&self) -> Result<Value, Refusal> {
        let (tasks, id) =
            (self.ask(Query::List(Listing::Tasks)).await?, format!("{}-{}", self.id, self.number.unwrap_or(0)));
        tasks
            .items()
            .iter()
            .find(|task| task["id"] == id)
            .cloned()
            .ok_or_else(|| Missing.because("there is no such task"))
    }
}

/// The turn's `end`, with the error that stopped it.
async fn ending(mut feed: host::Feed) -> Result<Value, Failure> {
    let mut error = String::new();
    loop {
        match feed
            .event()
            .await
            .ok_or_else(|| Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the session was closed"))?
            .1
        {
            Event::Error { message } => error = message,
            event @ Event::End { stop_reason, .. } => {
                let mut end = json::value(&event).unwrap_or_default();
                if matches!(stop_reason, StopReason::Error | StopReason::Refusal) {
                    end["error"] = error.into();
                }
                return Ok(end);
            }
            _ => {}
        }
    }
}

async fn events_so_far(mut feed: host::Feed) -> Value {
    let (mut events, mut last_id, mut bytes) = (Vec::new(), 0u64, 0);
    while let Some(batch) = feed.batch().await {
        for frame in batch.frames() {
            last_id = frame.id.parse().unwrap_or(last_id);
            if frame.kind == "ready" {
                return json!({"events": events, "last_id": last_id, "has_more": false});
            }
            bytes += frame.json.len();
            events.extend(json::parse::<Value>(frame.json));
        }
        if bytes > MAX_LISTED_EVENT_BYTES && last_id > 0 {
            break;
        }
    }
    json!({"events": events, "last_id": last_id, "has_more": true})
}
