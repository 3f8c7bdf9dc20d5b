//! Streamable HTTP: each message is a POST, whose answer is JSON or a stream of events.

use std::{
    cell::{Cell, RefCell},
    fmt,
    future::pending,
    num::NonZeroUsize,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sse_core::{SseDecoder, SseEvent};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    Server,
    connection::STATELESS,
    oauth::{Challenge, Guard},
};
use crate::{
    auth::Person,
    config::Url,
    jsonrpc::{self, Fault, Handler, MAX_MESSAGE_BYTES, MAX_UNASKED_BYTES, MESSAGE_WEIGHT},
    net::{Client, Request, Response},
    protocol::{Lenient, gist},
};

const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(MAX_MESSAGE_BYTES);
const MAX_SAID_BYTES: usize = 200;
/// A refresh, a sign-in, and one for a wider scope.
const MAX_AUTHORIZATIONS: u32 = 3;
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const MIN_RETRY: Duration = Duration::from_millis(100);
/// For the side stream to open, before the call that may need it.
const LISTEN_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct SessionOver;

impl fmt::Display for SessionOver {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("it has ended the session")
    }
}

impl std::error::Error for SessionOver {}

pub struct Endpoint {
    url: String,
    headers: Vec<(String, String)>,
    pub guard: Guard,
    /// `None` during `initialize`.
    pub version: RefCell<Option<String>>,
    session: RefCell<Option<String>>,
    pub is_over: Cell<bool>,
    may_listen: Cell<bool>,
    /// The kept-alive connection, while no request has it.
    idle: Cell<Option<Client>>,
}

/// What a stream has said of how to resume it.
struct Events {
    decoder: SseDecoder,
    retry: Duration,
    bytes: usize,
}

impl Events {
    fn new() -> Self {
        Self { decoder: SseDecoder::with_limit(MAX_EVENT_BYTES), retry: DEFAULT_RETRY, bytes: 0 }
    }
}

impl Endpoint {
    pub fn new(server: &Server) -> Result<Self> {
        let (spec, redactor) = (&server.spec, &server.around.redactor);
        ensure!(
            spec.entry.at("type") != "sse",
            "the old SSE transport is not supported; use its Streamable HTTP address, which mostly ends in /mcp"
        );
        let url = Url::try_from(spec.expanded("url")?).map_err(anyhow::Error::msg)?.0;
        let headers =
            Vec::from_iter(spec.pairs("headers")?.into_iter().map(|(name, value)| (name.to_lowercase(), value)));
        redactor.learn_from(&headers);
        redactor.learn(Url::secrets(&url).map(str::to_owned));
        let (version, session, is_over, idle) = Default::default();
        Ok(Self {
            guard: Guard::new(server, &url)?,
            url,
            headers,
            version,
            session,
            is_over,
            may_listen: Cell::new(true),
            idle,
        })
    }

    fn has_own_key(&self) -> bool {
        self.headers.iter().any(|(name, _)| name == "authorization")
    }

    fn client(&self) -> Client {
        self.idle.take().unwrap_or_else(|| Client::new(&self.guard.around.settings))
    }

    /// With no message it is a GET.
    async fn addressed(&self, message: Option<&Value>, more: &[(String, String)]) -> Result<Request> {
        let bearer = if self.has_own_key() { None } else { self.guard.bearer(None).await? };
        let accept = if message.is_some() { "application/json, text/event-stream" } else { "text/event-stream" };
        let own = [
            ("accept", Some(accept.into())),
            ("content-type", message.map(|_| "application/json".into())),
            ("mcp-protocol-version", self.version.borrow().clone()),
            ("mcp-session-id", self.session.borrow().clone()),
            ("authorization", bearer),
        ];
        let own =
            own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).chain(more.iter().cloned());
        let headers =
            own.filter(|(name, _)| self.headers.iter().all(|(other, _)| other != name)).chain(self.headers.clone());
        Ok(Request { url: self.url.clone(), headers: headers.collect(), body: message.map(|it| it.to_string().into()) })
    }

    /// For a message that has no reply.
    pub async fn notify(&self, message: &Value) -> Result<()> {
        let (request, mut client) = (self.addressed(Some(message), &[]).await?, self.client());
        client.send(request).await?.bytes(MAX_MESSAGE_BYTES).await?;
        self.idle.set(Some(client));
        Ok(())
    }

    pub async fn request(
        &self,
        request: &Value,
        more: &[(String, String)],
        handler: &Handler,
        person: &dyn Person,
    ) -> Result<Value> {
        let is_listening = Notify::new();
        // An older server may put its questions on a stream of their own. That is open only while a tool runs.
        let needs_side = self.may_listen.get() && self.session.borrow().is_some() && request["method"] == "tools/call";
        let side = async {
            if needs_side {
                let _ = self.listen(&Value::Null, &mut Events::new(), handler, &is_listening).await;
            }
            is_listening.notify_one();
            pending().await
        };
        let main = async {
            let _ = timeout(LISTEN_WAIT, is_listening.notified()).await;
            self.post(request, more, handler, person).await
        };
        tokio::select! {
            reply = main => jsonrpc::result_of(reply?),
            never = side => never,
        }
    }

    async fn post(
        &self,
        message: &Value,
        more: &[(String, String)],
        handler: &Handler,
        person: &dyn Person,
    ) -> Result<Value> {
        let mut client = self.client();
        for round in 0..=MAX_AUTHORIZATIONS {
            let request = self.addressed(Some(message), more).await?;
            let sent = request.headers.iter().find(|(name, _)| name == "authorization").map(|(_, value)| value.clone());
            let response = client.send(request).await?;
            let (status, challenge) =
                (response.status, Challenge::of(response.header("www-authenticate").unwrap_or_default()));
            if status == 401 || (status == 403 && challenge.wants_more_scope) {
                drop(response);
                ensure!(!self.has_own_key(), "it rejects the Authorization header in its settings (HTTP {status})");
                ensure!(round < MAX_AUTHORIZATIONS, "it still refuses after a sign-in (HTTP {status})");
                let rejected = sent.as_deref().filter(|_| status == 401 && round == 0);
                if rejected.is_none() || self.guard.bearer(rejected).await?.is_none_or(|new| Some(new) == sent) {
                    self.guard.sign_in(&challenge, person).await?;
                }
                continue;
            }
            self.is_over.set(status == 404 && self.session.borrow().is_some());
            ensure!(!self.is_over.get(), SessionOver);
            if message["method"] == "initialize" {
                self.session.replace(response.header("mcp-session-id").map(str::to_owned));
            }
            let reply = self.reply_in(response, &message["id"], handler).await;
            self.idle.set(Some(client));
            return reply;
        }
        bail!("it keeps refusing")
    }

    async fn reply_in(&self, mut response: Response<'_>, id: &Value, handler: &Handler) -> Result<Value> {
        if !response.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream")) {
            let body = response.bytes(MAX_MESSAGE_BYTES).await?;
            let reply = jsonrpc::parse(&body)?;
            let is_reply = reply["error"].is_object() || (response.is_success() && reply.get("result").is_some());
            let said = response
                .header("location")
                .map_or_else(|| String::from_utf8_lossy(&body).into(), |to| format!("moved to {to}"));
            let message = format!(
                "it answered HTTP {} and no MCP ({}); check its url",
                response.status,
                gist(&said, MAX_SAID_BYTES)
            );
            ensure!(is_reply, Fault(json!({"message": message})));
            return Ok(reply);
        }
        let mut events = Events::new();
        let mut outcome = self.read_events(&mut response, id, &mut events, handler).await;
        let may_resume = self.version.borrow().as_deref() != Some(STATELESS);
        loop {
            match outcome {
                Ok(Some(reply)) => return Ok(reply),
                Ok(None) if may_resume && events.decoder.last_event_id().is_some() => sleep(events.retry).await,
                outcome => {
                    return outcome?.context("the connection broke before its answer; what it has done is unknown");
                }
            }
            outcome = self.listen(id, &mut events, handler, &Notify::new()).await;
        }
    }

    async fn listen(
        &self,
        id: &Value,
        events: &mut Events,
        handler: &Handler,
        is_open: &Notify,
    ) -> Result<Option<Value>> {
        let from =
            Vec::from_iter(events.decoder.last_event_id().map(|last| ("last-event-id".to_owned(), last.to_string())));
        let (request, mut client) = (self.addressed(None, &from).await?, Client::new(&self.guard.around.settings));
        let mut response = client.send(request).await?;
        self.may_listen.set(response.status != 405);
        is_open.notify_one();
        ensure!(response.is_success(), "it cannot resume its answer (HTTP {})", response.status);
        events.decoder.reconnect();
        self.read_events(&mut response, id, events, handler).await
    }

    /// `None` if the stream ends before the reply.
    async fn read_events(
        &self,
        response: &mut Response<'_>,
        id: &Value,
        events: &mut Events,
        handler: &Handler,
    ) -> Result<Option<Value>> {
        while let Ok(Some(chunk)) = response.chunk().await {
            let mut rest = chunk.as_slice();
            events.bytes += chunk.len();
            while let Some(event) = events.decoder.next(&mut rest) {
                events.bytes += MESSAGE_WEIGHT;
                let message: Value = match event.ok().context("it sent a message of over 16 MiB")? {
                    SseEvent::Message(event) => jsonrpc::parse(event.data.as_bytes())?,
                    SseEvent::Retry(milliseconds) => {
                        events.retry = Duration::from_millis(milliseconds.into()).max(MIN_RETRY);
                        continue;
                    }
                };
                if message["method"].filled().is_none() && !id.is_null() && message["id"] == *id {
                    // Its end lets the connection be kept.
                    let _ = timeout(Duration::from_millis(20), response.bytes(MAX_SAID_BYTES)).await;
                    return Ok(Some(message));
                } else if let Some(reply) = message.get("method").and_then(|_| jsonrpc::serve(&message, handler)) {
                    self.notify(&reply.await).await?;
                }
            }
            ensure!(events.bytes <= MAX_UNASKED_BYTES, "it floods its answer");
        }
        Ok(None)
    }
}
