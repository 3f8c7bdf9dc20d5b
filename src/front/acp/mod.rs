//! The Agent Client Protocol, version 1: an editor's requests.

mod content;
mod thread;
mod updates;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    path::Path,
    rc::Rc,
};

use anyhow::anyhow;
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};

use thread::Thread;

use crate::{
    host::{Search, Sessions, Summary},
    jsonrpc::{BAD_PARAMETERS, FAILED, Fault, Framing, Peer},
    platform::{files, spawn},
    protocol::{Lenient, Op, Query, Refusal, RefusalKind},
};

const VERSION: u32 = 1;
const NOT_FOUND: i32 = -32002;
const PAGE_SESSIONS: usize = 50;

const METHODS: &str = "initialize authenticate session/new session/load session/resume session/list session/close session/prompt session/set_mode session/set_config_option";

struct Connection {
    sessions: Rc<Sessions>,
    peer: OnceCell<Rc<Peer>>,
    threads: RefCell<HashMap<String, Rc<Thread>>>,
}

impl From<Refusal> for Fault {
    fn from(Refusal { kind, message }: Refusal) -> Self {
        let code = match kind {
            RefusalKind::Invalid => BAD_PARAMETERS,
            RefusalKind::Missing => NOT_FOUND,
            RefusalKind::Conflict | RefusalKind::Unavailable => FAILED,
        };
        Self::new(code, message)
    }
}

/// Until the client hangs up. That stops no turn.
pub async fn serve(
    sessions: Rc<Sessions>,
    input: impl AsyncRead + Unpin + 'static,
    output: impl AsyncWrite + Unpin + 'static,
) -> anyhow::Result<()> {
    let connection = Rc::new(Connection { sessions, peer: OnceCell::new(), threads: RefCell::default() });
    let weak = Rc::downgrade(&connection);
    let handler = move |method: &str, params: &Value| {
        let (connection, method, params) = (weak.upgrade()?, method.to_owned(), params.clone());
        if method == "session/cancel" {
            spawn(async move { connection.thread(&params).ok()?.ask::<()>(Query::Send(Op::Interrupt)).await.ok() });
            return None;
        }
        METHODS
            .split(' ')
            .any(|own| own == method)
            .then(|| async move { connection.answer(&method, &params).await }.boxed_local())
    };
    let peer = connection.peer.get_or_init(|| Peer::start(input, output, Framing::Lines, Rc::new(handler)));
    peer.is_serving.set(true);
    peer.until_done().await;
    peer.misdeed.take().map_or(Ok(()), |misdeed| Err(anyhow!("gave up on the client, as {misdeed}")))
}

impl Connection {
    fn thread(&self, params: &Value) -> Result<Rc<Thread>, Fault> {
        let thread = self.threads.borrow().get(params["sessionId"].text()).cloned();
        thread.ok_or_else(|| Fault::new(NOT_FOUND, "that session is not open; load it first"))
    }

    async fn answer(&self, method: &str, params: &Value) -> Result<Value, Fault> {
        let id = params["sessionId"].text();
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": VERSION,
                "agentInfo": {"name": "termigo", "version": env!("CARGO_PKG_VERSION")},
                "agentCapabilities": {
                    "loadSession": true,
                    "promptCapabilities": {"image": true, "embeddedContext": true},
                    "mcpCapabilities": {"http": true},
                    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
                },
                "authMethods": [],
            })),
            "session/new" => {
                let folder = Some(Path::new(params["cwd"].text())).filter(|folder| folder.is_absolute());
                let folder = folder.ok_or_else(|| Fault::new(BAD_PARAMETERS, "cwd must be an absolute path"))?;
                let id = self.sessions.create(folder, content::servers(params), false).await?;
                let mut opened = self.follow(&id, params, 0).await?;
                opened["sessionId"] = id.into();
                Ok(opened)
            }
            "session/load" => self.follow(id, params, u32::MAX as usize).await,
            "session/resume" => self.follow(id, params, 0).await,
            "session/list" => self.list(params).await,
            "session/close" => {
                let thread = self.thread(params)?;
                thread.close().await;
                self.threads.borrow_mut().remove(id);
                Ok(json!({}))
            }
            "session/prompt" => self.thread(params)?.prompt(params["prompt"].items()).await,
            "session/set_mode" => self.thread(params)?.set("mode", params["modeId"].text()).await.map(|_| json!({})),
            "session/set_config_option" => {
                self.thread(params)?.set(params["configId"].text(), params["value"].text()).await
            }
            _ => Err(Fault::new(
                BAD_PARAMETERS,
                "termigo has its own keys; run `termigo` or `termigo login` in a terminal",
            )),
        }
    }

    /// Sends so many of its messages first.
    async fn follow(&self, id: &str, params: &Value, recap: usize) -> Result<Value, Fault> {
        let peer = self.peer.get().ok_or_else(|| Fault::new(FAILED, "the client is gone"))?;
        let feed = self.sessions.link_with(id, content::servers(params)).await?.watch(None, Some(recap)).await?;
        self.threads.borrow_mut().remove(id).into_iter().for_each(|earlier| earlier.stop.cancel());
        let (thread, settings) = Thread::start(self.sessions.clone(), peer.clone(), id, feed).await?;
        self.threads.borrow_mut().insert(id.into(), thread);
        Ok(settings)
    }

    async fn list(&self, params: &Value) -> Result<Value, Fault> {
        let start = params["cursor"].filled().map_or(Ok(0), str::parse::<u16>);
        let start = usize::from(start.map_err(|_| Fault::new(BAD_PARAMETERS, "that is no cursor of termigo's"))?);
        let workspace = params["cwd"].filled().map(|folder| files::resolve(Path::new(folder)));
        let search = Search { workspace, words: String::new(), limit: start + PAGE_SESSIONS + 1 };
        let all = self.sessions.list(search).await.map_err(Refusal::from)?;
        let describe = |Summary { id, title, workspace, time, .. }: &Summary| {
            let time = jiff::Timestamp::from_second(*time).ok().map(|time| time.to_string());
            json!({"sessionId": id, "cwd": workspace, "title": title, "updatedAt": time})
        };
        let next = (all.len() > start + PAGE_SESSIONS).then(|| (start + PAGE_SESSIONS).to_string());
        Ok(
            json!({"sessions": Vec::from_iter(all.iter().skip(start).take(PAGE_SESSIONS).map(describe)), "nextCursor": next}),
        )
    }
}
