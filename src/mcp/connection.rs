//! One conversation with a server, in the stateless revision or in one that begins with `initialize`.

use std::{
    cell::{Cell, OnceCell, RefCell},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::{FutureExt, future::ready};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use super::{Server, elicit, headers, http::Endpoint};
use crate::{
    auth::Person,
    jsonrpc::{self, Fault, Framing, Handler, Peer},
    platform::in_passing,
    process::{self, describe_exit},
    protocol::Lenient,
};

pub(super) const STATELESS: &str = "2026-07-28";
const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const UNSUPPORTED_VERSION: i64 = -32022;

/// Older servers may ignore a method that they do not know.
const PROBE_WAIT: Duration = Duration::from_secs(3);
/// `npx` may have to download it first.
const MAX_START: Duration = Duration::from_secs(120);
const EXIT_WAIT: Duration = Duration::from_millis(300);
const MAX_INPUT_ROUNDS: usize = 16;
const MAX_ERROR_LINES: usize = 8;

enum Link {
    Pipes(process::Server, Rc<Peer>),
    Http(Rc<Endpoint>),
}

/// What the server's own requests and notifications reach.
#[derive(Default)]
struct Listener {
    name: String,
    /// Those who wait for a reply. The last is the one to ask.
    callers: RefCell<Vec<Rc<dyn Person>>>,
    changes: Cell<u32>,
}

pub(super) struct Connection {
    link: Link,
    listener: Rc<Listener>,
    /// The result of `server/discover` or of `initialize`.
    greeting: OnceCell<Value>,
    is_stateless: Cell<bool>,
    last_id: Cell<u64>,
    timeout: Duration,
}

impl Listener {
    fn handler(self: Rc<Self>) -> Handler {
        Rc::new(move |method, params| match method {
            "notifications/tools/list_changed" => {
                self.changes.update(|count| count.wrapping_add(1));
                None
            }
            "ping" => Some(ready(Ok(json!({}))).boxed_local()),
            "elicitation/create" => {
                let (person, name, params) = (self.callers.borrow().last().cloned(), self.name.clone(), params.clone());
                Some(async move { Ok(elicit::answer(&name, &params, person.as_deref()).await) }.boxed_local())
            }
            _ => None,
        })
    }
}

/// Tells the server if its caller gives up.
struct Pending<'a> {
    connection: &'a Connection,
    person: &'a Rc<dyn Person>,
    id: Option<u64>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut callers = self.connection.listener.callers.borrow_mut();
        let _ = callers.iter().position(|own| Rc::ptr_eq(own, self.person)).map(|at| callers.remove(at));
        let Some(id) = self.id else { return };
        let notice = jsonrpc::call(None, "notifications/cancelled", json!({"requestId": id}));
        match &self.connection.link {
            Link::Pipes(_, peer) => drop(peer.send(&notice)),
            // Hanging up has said it.
            Link::Http(_) if self.connection.is_stateless.get() => {}
            Link::Http(endpoint) => {
                let endpoint = endpoint.clone();
                in_passing(async move { drop(endpoint.notify(&notice).await) });
            }
        }
    }
}

fn own_traits() -> (Value, Value) {
    (json!({"name": "termigo", "version": env!("CARGO_PKG_VERSION")}), json!({"elicitation": {"form": {}, "url": {}}}))
}

impl Connection {
    pub async fn open(server: &Server, person: &Rc<dyn Person>) -> Result<Rc<Self>> {
        let mut connection = Self::start(server)?;
        let mut greeting = connection.greet(true, person).await;
        // Some older servers end at a method that they do not know.
        if greeting.is_err() && connection.is_gone() {
            connection = Self::start(server)?;
            greeting = connection.greet(false, person).await;
        }
        let _ = connection.greeting.set(greeting?);
        Ok(Rc::new(connection))
    }

    fn start(server: &Server) -> Result<Self> {
        let (spec, workspace) = (&server.spec, &server.around.workspace);
        let listener = Rc::new(Listener { name: spec.name.clone(), ..Listener::default() });
        let link = if spec.is_local() {
            server.around.redactor.learn_from(&spec.pairs("env")?);
            let (process, input, output) = workspace.shell.start_server(spec.command(workspace)?)?;
            Link::Pipes(process, Peer::start(input, output, Framing::Lines, listener.clone().handler()))
        } else {
            Link::Http(Rc::new(Endpoint::new(server)?))
        };
        let (greeting, last_id) = Default::default();
        Ok(Self { link, listener, greeting, is_stateless: Cell::new(true), last_id, timeout: spec.timeout() })
    }

    async fn greet(&self, may_probe: bool, person: &Rc<dyn Person>) -> Result<Value> {
        if may_probe {
            let found = match &self.link {
                Link::Pipes(..) => timeout(PROBE_WAIT, self.discover(person)).await.unwrap_or(Ok(None))?,
                Link::Http(_) => self.discover(person).await?,
            };
            if let Some(greeting) = found {
                return Ok(greeting);
            }
        }
        self.speak(None);
        let (info, capabilities) = own_traits();
        let hello = json!({"protocolVersion": WITH_HANDSHAKE[0], "capabilities": capabilities, "clientInfo": info});
        let greeting = match self.exchange("initialize", hello, &Value::Null, person).await {
            // It was only slow to start.
            Err(error) if error.is::<Fault>() && matches!(self.link, Link::Pipes(..)) => {
                return self.discover(person).await?.ok_or(error);
            }
            greeting => greeting?,
        };
        let version = greeting["protocolVersion"].text();
        ensure!(
            WITH_HANDSHAKE.contains(&version),
            "it speaks MCP {version:.20}, which termigo does not; update termigo"
        );
        self.speak(Some(version));
        let ready = jsonrpc::call(None, "notifications/initialized", json!({}));
        match &self.link {
            Link::Pipes(_, peer) => peer.send(&ready)?,
            Link::Http(endpoint) => timeout(self.timeout, endpoint.notify(&ready)).await??,
        }
        Ok(greeting)
    }

    fn speak(&self, version: Option<&str>) {
        self.is_stateless.set(version == Some(STATELESS));
        if let Link::Http(endpoint) = &self.link {
            endpoint.version.replace(version.map(str::to_owned));
        }
    }

    /// `None` if it is not of the stateless revision.
    async fn discover(&self, person: &Rc<dyn Person>) -> Result<Option<Value>> {
        self.speak(Some(STATELESS));
        let has_ours = |versions: &Value| versions.items().iter().any(|version| version == STATELESS);
        for _ in 0..2 {
            match self
                .exchange("server/discover", json!({}), &Value::Null, person)
                .await
                .map_err(anyhow::Error::downcast)
            {
                Ok(greeting) => return Ok(has_ours(&greeting["supportedVersions"]).then_some(greeting)),
                Err(Ok(Fault(fault)))
                    if fault["code"] == UNSUPPORTED_VERSION && has_ours(&fault["data"]["supported"]) => {}
                Err(fault) => return fault.map(|_| None),
            }
        }
        Ok(None)
    }

    pub fn greeting(&self) -> &Value {
        self.greeting.get().unwrap_or(&Value::Null)
    }

    pub fn changes(&self) -> u32 {
        self.listener.changes.get()
    }

    pub fn is_gone(&self) -> bool {
        match &self.link {
            Link::Pipes(_, peer) => peer.gone.is_cancelled(),
            Link::Http(endpoint) => endpoint.is_over.get(),
        }
    }

    pub fn can_call(&self, tool: &Value) -> bool {
        !(self.is_stateless.get() && matches!(self.link, Link::Http(_))) || headers::mirrored(tool).is_some()
    }

    /// With as many rounds as the server needs for its questions.
    pub async fn request(&self, method: &str, params: Value, tool: &Value, person: &Rc<dyn Person>) -> Result<Value> {
        let mut asked = params.clone();
        for _ in 0..MAX_INPUT_ROUNDS {
            let result = self.exchange(method, asked, tool, person).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let mut answers = Map::new();
            for (key, request) in result["inputRequests"].fields() {
                ensure!(
                    request["method"] == "elicitation/create",
                    "it needs {}, which termigo does not offer",
                    request["method"]
                );
                answers.insert(
                    key.clone(),
                    elicit::answer(&self.listener.name, &request["params"], Some(person.as_ref())).await,
                );
            }
            asked = params.clone();
            if !answers.is_empty() {
                asked["inputResponses"] = answers.into();
            }
            result.get("requestState").into_iter().for_each(|state| asked["requestState"] = state.clone());
        }
        bail!("it keeps asking for more input")
    }

    async fn exchange(&self, method: &str, mut params: Value, tool: &Value, person: &Rc<dyn Person>) -> Result<Value> {
        if self.is_stateless.get() {
            let (info, capabilities) = own_traits();
            let traits =
                [("protocolVersion", STATELESS.into()), ("clientInfo", info), ("clientCapabilities", capabilities)];
            params["_meta"] =
                traits.into_iter().map(|(key, value)| (format!("io.modelcontextprotocol/{key}"), value)).collect();
        }
        self.last_id.update(|id| id + 1);
        let (id, is_open) = (self.last_id.get(), self.greeting.get().is_some());
        let request = jsonrpc::call(Some(id), method, params);
        self.listener.callers.borrow_mut().push(person.clone());
        let mut pending = Pending { connection: self, person, id: is_open.then_some(id) };
        let mut reply = pin!(self.deliver(&request, tool, person));
        let limit = if is_open { self.timeout } else { self.timeout.min(MAX_START) };
        // The time that a person takes does not count.
        let reply = loop {
            let questions = person.questions();
            tokio::select! {
                reply = &mut reply => break reply,
                () = sleep(limit) => {}
            }
            let is_waiting_for_person = person.questions() != questions || questions % 2 == 1;
            ensure!(is_waiting_for_person, "it has not answered in {} s; its `timeout` can be raised", limit.as_secs());
        };
        pending.id = None;
        reply
    }

    async fn deliver(&self, request: &Value, tool: &Value, person: &Rc<dyn Person>) -> Result<Value> {
        let (process, peer) = match &self.link {
            Link::Pipes(process, peer) => (process, peer),
            Link::Http(endpoint) => {
                let mirrored = if self.is_stateless.get() { headers::of(request, tool) } else { Vec::new() };
                return endpoint.request(request, &mirrored, &self.listener.clone().handler(), person.as_ref()).await;
            }
        };
        let reply = peer.exchange(request).await;
        if reply.is_ok() || !peer.gone.is_cancelled() {
            return reply;
        }
        let status = timeout(EXIT_WAIT, process.wait()).await.ok().flatten();
        let ended = || {
            status.map_or("it closed its output".into(), |status| format!("it ended with {}", describe_exit(status)))
        };
        let errors = process.errors();
        let lines = Vec::from_iter(errors.lines());
        let last = lines[lines.len().saturating_sub(MAX_ERROR_LINES)..].join("\n");
        Err(anyhow!("{}", format!("{}\n{last}", peer.misdeed.borrow().clone().unwrap_or_else(ended)).trim_end()))
    }
}
