//! One side of a JSON-RPC 2.0 conversation. It knows no method.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::{Rc, Weak},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
    task::spawn_local,
};
use tokio_util::sync::CancellationToken;

/// These keep a broken peer from filling memory.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_HEADER_BYTES: u64 = 8 << 10;
const MAX_UNSENT: usize = 64;

const NO_SUCH_METHOD: i32 = -32601;

/// Gets the other side's method and parameters. For a request, `None` means that there is no such method.
pub type Handler = Box<dyn Fn(&str, &Value) -> Option<Value>>;

pub struct Peer {
    /// A task writes them, so that a caller who gives up leaves no half of one.
    outgoing: mpsc::Sender<String>,
    last_id: Cell<u64>,
    waiting: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
    pub gone: CancellationToken,
}

impl Peer {
    /// Each message has a `Content-Length` header.
    pub fn start(
        input: impl AsyncRead + Unpin + 'static,
        mut output: impl AsyncWrite + Unpin + 'static,
        handler: Handler,
    ) -> Rc<Self> {
        let (outgoing, mut unsent) = mpsc::channel::<String>(MAX_UNSENT);
        let peer = Rc::new(Self {
            outgoing,
            last_id: Cell::new(0),
            waiting: RefCell::default(),
            gone: CancellationToken::new(),
        });
        spawn_local(async move {
            while let Some(message) = unsent.recv().await
                && output.write_all(message.as_bytes()).await.is_ok()
            {}
        });
        let (weak, gone) = (Rc::downgrade(&peer), peer.gone.clone().drop_guard());
        spawn_local(async move {
            let (mut input, _gone) = (BufReader::new(input), gone);
            while let (Ok(message), Some(peer)) = (read(&mut input).await, Weak::upgrade(&weak)) {
                peer.take(message, &handler);
            }
        });
        peer
    }

    fn take(&self, message: Value, handler: &Handler) {
        let id = &message["id"];
        let Some(method) = message["method"].as_str() else {
            let caller = id.as_u64().and_then(|id| self.waiting.borrow_mut().remove(&id));
            return drop(caller.map(|caller| caller.send(message)));
        };
        let _ = match handler(method, &message["params"]) {
            _ if id.is_null() => Ok(()),
            Some(result) => self.send(json!({"id": id, "result": result})),
            None => self.send(json!({"id": id, "error": {"code": NO_SUCH_METHOD, "message": "no such method"}})),
        };
    }

    fn send(&self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = "2.0".into();
        let text = message.to_string();
        self.outgoing
            .try_send(format!("Content-Length: {}\r\n\r\n{text}", text.len()))
            .ok()
            .context("it does not listen")
    }

    pub fn notify(&self, method: &str, params: Value) -> Result<()> {
        self.send(json!({"method": method, "params": params}))
    }

    pub async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let (id, (sender, reply)) = (self.last_id.get() + 1, oneshot::channel());
        self.last_id.set(id);
        self.waiting.borrow_mut().retain(|_, caller| !caller.is_closed());
        self.waiting.borrow_mut().insert(id, sender);
        self.send(json!({"id": id, "method": method, "params": params}))?;
        let mut reply = self.gone.run_until_cancelled(reply).await.and_then(Result::ok).context("it has ended")?;
        match reply.get("error").filter(|error| !error.is_null()) {
            Some(error) => Err(anyhow!("{}", error["message"].as_str().unwrap_or("it reports an error"))),
            None => Ok(reply["result"].take()),
        }
    }
}

async fn read(input: &mut (impl AsyncBufRead + Unpin)) -> Result<Value> {
    let (mut head, mut length) = (input.take(MAX_HEADER_BYTES), None);
    let length: usize = loop {
        let mut line = String::new();
        ensure!(head.read_line(&mut line).await? > 0);
        match (line.split_once(':'), length) {
            (Some((name, value)), _) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse().ok()
            }
            (None, Some(length)) if line.trim().is_empty() => break length,
            _ => {}
        }
    };
    ensure!(length <= MAX_MESSAGE_BYTES);
    let mut body = vec![0; length];
    input.read_exact(&mut body).await?;
    Ok(Value::Object(serde_json::from_slice(&body)?))
}
