//! One side of a JSON-RPC 2.0 conversation. It knows no method.

mod framing;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fmt,
    rc::{Rc, Weak},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

pub use framing::Framing;

use crate::{
    platform::spawn,
    protocol::{Lenient, clip, json},
};

/// These keep a broken peer from filling memory, or keeping a phone awake.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
pub const MAX_UNASKED_BYTES: usize = 64 << 20;
/// What handling a message costs, as so many bytes.
pub const MESSAGE_WEIGHT: usize = 500;
const MAX_UNSENT: usize = 64;
const MAX_OPEN_REQUESTS: usize = 1000;
const MAX_FAULT_BYTES: usize = 2000;
const LAST_REPLY_WAIT: Duration = Duration::from_secs(1);
const LAST_REPLY_POLL: Duration = Duration::from_millis(10);

pub const NOT_JSON: i32 = -32700;
const NO_SUCH_METHOD: i32 = -32601;
pub const BAD_PARAMETERS: i32 = -32602;
pub const FAILED: i32 = -32603;

/// Gets the other side's method and parameters.
pub type Handler = Rc<dyn Fn(&str, &Value) -> Reply>;
/// For a request, `None` means that there is no such method.
pub type Reply = Option<LocalBoxFuture<'static, Result<Value, Fault>>>;

/// An error as it is sent.
#[derive(Debug)]
pub struct Fault(pub Value);

impl Fault {
    pub fn new(code: i32, message: impl fmt::Display) -> Self {
        Self(json!({"code": code, "message": format!("{message:#}")}))
    }

    fn reply(self, id: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": id, "error": self.0})
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(clip(self.0["message"].filled().unwrap_or("it reports an error"), MAX_FAULT_BYTES))
    }
}

impl std::error::Error for Fault {}

/// With no `id`, it is a notification.
pub fn call(id: Option<u64>, method: &str, params: Value) -> Value {
    let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
    id.into_iter().for_each(|id| message["id"] = id.into());
    message
}

/// Null if it is not JSON.
pub fn parse(bytes: &[u8]) -> Result<Value> {
    ensure!(!json::has_too_many_values(bytes), "it sent a message of over {} values", json::MAX_VALUES);
    Ok(serde_json::from_slice(bytes).ok().filter(Value::is_object).unwrap_or_default())
}

pub fn result_of(mut reply: Value) -> Result<Value> {
    ensure!(reply["error"].is_null(), Fault(reply["error"].take()));
    Ok(reply.get_mut("result").map(Value::take).unwrap_or_default())
}

/// Hands a request or a notification over. A request has a reply.
pub fn serve(message: &Value, handler: &Handler) -> Option<LocalBoxFuture<'static, Value>> {
    let (id, result) = (message["id"].clone(), handler(message["method"].text(), &message["params"]));
    let reply = async move |id| match result {
        Some(result) => match result.await {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(fault) => fault.reply(id),
        },
        None => Fault::new(NO_SUCH_METHOD, "no such method").reply(id),
    };
    (!id.is_null()).then(|| Box::pin(reply(id)) as _)
}

pub struct Peer {
    framing: Framing,
    /// A task writes them, so that a caller who gives up leaves no half of one.
    outgoing: mpsc::Sender<String>,
    last_id: Cell<u64>,
    waiting: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
    /// Since the last request.
    unasked_bytes: Cell<usize>,
    /// Why it was given up, if it did not end by itself.
    pub misdeed: RefCell<Option<String>>,
    /// The other side is a client: it may ask for ever, and hears of what cannot be read.
    pub is_serving: Cell<bool>,
    pub gone: CancellationToken,
}

impl Peer {
    pub fn start(
        input: impl AsyncRead + Unpin + 'static,
        output: impl AsyncWrite + Unpin + 'static,
        framing: Framing,
        handler: Handler,
    ) -> Rc<Self> {
        Self::on(Box::new(input), Box::new(output), framing, handler)
    }

    fn on(
        input: Box<dyn AsyncRead + Unpin>,
        mut output: Box<dyn AsyncWrite + Unpin>,
        framing: Framing,
        handler: Handler,
    ) -> Rc<Self> {
        let (outgoing, mut unsent) = mpsc::channel::<String>(MAX_UNSENT);
        let (last_id, waiting, unasked_bytes, misdeed, is_serving, gone) = Default::default();
        let peer = Rc::new(Self { framing, outgoing, last_id, waiting, unasked_bytes, misdeed, is_serving, gone });
        spawn(async move {
            while let Some(message) = unsent.recv().await
                && output.write_all(message.as_bytes()).await.is_ok()
                && (!unsent.is_empty() || output.flush().await.is_ok())
            {}
        });
        let (weak, gone) = (Rc::downgrade(&peer), peer.gone.clone().drop_guard());
        spawn(async move {
            let (mut input, _gone) = (BufReader::new(input), gone);
            while let (Some(read), Some(peer)) = (framing.read(&mut input).await.transpose(), Weak::upgrade(&weak)) {
                if let Err(error) = read.and_then(|bytes| peer.take(&bytes, &handler)) {
                    return drop(peer.misdeed.replace(Some(error.to_string())));
                }
            }
        });
        peer
    }

    fn take(self: &Rc<Self>, bytes: &[u8], handler: &Handler) -> Result<()> {
        self.unasked_bytes.update(|sum| if self.is_serving.get() { 0 } else { sum + bytes.len() + MESSAGE_WEIGHT });
        ensure!(self.unasked_bytes.get() <= MAX_UNASKED_BYTES, "it floods its output");
        let message = parse(bytes)?;
        // Between lines, servers print their banners.
        ensure!(message.is_object() || self.framing == Framing::Lines, "it does not speak the protocol");
        if message.is_null() && self.is_serving.get() && !bytes.trim_ascii().is_empty() {
            let _ = self.send(&Fault::new(NOT_JSON, "expected one JSON object on a line").reply(Value::Null));
        } else if !message["method"].is_string() {
            let caller = message["id"].as_u64().and_then(|id| self.waiting.borrow_mut().remove(&id));
            let _ = caller.map(|caller| caller.send(message));
        } else if let Some(reply) = serve(&message, handler) {
            // Each reply that is being worked on holds one.
            ensure!(Rc::weak_count(self) <= MAX_OPEN_REQUESTS, "it asks too much at once");
            let (peer, gone) = (Rc::downgrade(self), self.gone.clone());
            spawn(async move {
                // A client may close its side as soon as it has asked.
                let reply = tokio::select! {
                    reply = reply => reply,
                    () = async { gone.cancelled().await; sleep(LAST_REPLY_WAIT).await } => return None,
                };
                let peer = peer.upgrade()?;
                if peer.is_serving.get() { peer.deliver(&reply).await } else { peer.send(&reply) }.ok()
            });
        }
        Ok(())
    }

    pub fn send(&self, message: &Value) -> Result<()> {
        self.outgoing.try_send(self.framing.wrap(&message.to_string())).ok().context("it does not listen")
    }

    /// Whether the other side takes messages more slowly than they come.
    pub fn is_congested(&self) -> bool {
        self.outgoing.capacity() < MAX_UNSENT - MAX_UNSENT / 16
    }

    /// Waits for room, where `send` gives up.
    pub async fn deliver(&self, message: &Value) -> Result<()> {
        let sent = tokio::select! {
            biased;
            sent = self.outgoing.send(self.framing.wrap(&message.to_string())) => sent.ok(),
            () = self.gone.cancelled() => None,
        };
        sent.context("it has ended")
    }

    /// Until the other side has ended, and has had the replies that take only a moment.
    pub async fn until_done(self: &Rc<Self>) {
        self.gone.cancelled().await;
        let is_sending = || Rc::weak_count(self) > 0 || self.outgoing.capacity() < MAX_UNSENT;
        let sent = async {
            loop {
                let was_sending = is_sending();
                sleep(LAST_REPLY_POLL).await;
                if !was_sending {
                    break;
                }
            }
        };
        let _ = timeout(LAST_REPLY_WAIT, sent).await;
    }

    pub fn notify(&self, method: &str, params: Value) -> Result<()> {
        self.send(&call(None, method, params))
    }

    /// A request that is not sent yet.
    pub fn numbered(&self, method: &str, params: Value) -> Value {
        self.last_id.update(|id| id + 1);
        call(Some(self.last_id.get()), method, params)
    }

    pub async fn request(&self, method: &str, params: Value) -> Result<Value> {
        self.exchange(&self.numbered(method, params)).await
    }

    /// For a caller that numbers its requests itself.
    pub async fn exchange(&self, request: &Value) -> Result<Value> {
        let (sender, reply) = oneshot::channel();
        self.unasked_bytes.set(0);
        self.waiting.borrow_mut().retain(|_, caller| !caller.is_closed());
        self.waiting.borrow_mut().insert(request["id"].count(), sender);
        self.deliver(request).await?;
        result_of(self.gone.run_until_cancelled(reply).await.and_then(Result::ok).context("it has ended")?)
    }
}
