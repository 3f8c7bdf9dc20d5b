//! Talking to one language server: what it has open, and what it has said of each version.

use std::{
    cell::Cell,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use anyhow::{Result, bail};
use futures_util::{FutureExt, future::ready};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::MAX_FILE_BYTES;
use crate::{
    jsonrpc::{Framing, Peer},
    platform::{files, spawn},
    process::{Server, describe_exit},
    workspace::Workspace,
};

/// A server holds each one's syntax tree, in a phone's memory.
const MAX_OPEN: usize = 6;

/// Some servers report in two goes, the syntax first.
const SETTLING: Duration = Duration::from_millis(150);
/// An empty list with no version may only clear the old ones.
const SETTLING_OF_NOTHING: Duration = Duration::from_millis(600);
const EXIT_WAIT: Duration = Duration::from_millis(200);

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// The language's name in the protocol, where that is not the file's ending.
const LANGUAGE_IDS: &str = "rs=rust py=python pyi=python js=javascript mjs=javascript cjs=javascript jsx=javascriptreact ts=typescript mts=typescript tsx=typescriptreact h=c cc=cpp cxx=cpp hpp=cpp kt=kotlin sh=shellscript bash=shellscript rb=ruby cs=csharp md=markdown yml=yaml";

struct Document {
    path: PathBuf,
    version: u64,
    digest: String,
    /// For this very version.
    diagnostics: Option<Vec<Value>>,
    /// The server has not answered for the text before, so an answer with no version may be that one.
    is_behind: bool,
    /// Whether the last answer had a version. `None` before any.
    last_answer: Option<bool>,
}

#[derive(Default)]
struct Heard {
    /// The last that was changed comes last.
    documents: Vec<Document>,
    /// Work that it has announced and not finished, such as loading the project.
    busy: Vec<Value>,
}

pub struct Session {
    server: Server,
    peer: Rc<Peer>,
    heard: watch::Sender<Heard>,
    /// Its capabilities, or why it did not start.
    greeting: watch::Receiver<Option<Result<Value, String>>>,
    last_version: Cell<u64>,
}

fn uri(path: &Path) -> String {
    format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), IN_PATH))
}

impl Heard {
    fn take(&mut self, method: &str, params: &Value) -> Option<Value> {
        match (method, params["value"]["kind"].as_str()) {
            ("textDocument/publishDiagnostics", _) => {
                let path: Vec<u8> = percent_decode_str(params["uri"].as_str()?.strip_prefix("file://")?).collect();
                let document = self.documents.iter_mut().find(|own| own.path.as_os_str().as_encoded_bytes() == path)?;
                let (version, was_behind) = (params["version"].as_u64(), std::mem::take(&mut document.is_behind));
                document.last_answer = Some(version.is_some());
                if version.map_or(!was_behind, |version| version == document.version) {
                    document.diagnostics = params["diagnostics"].as_array().cloned();
                }
            }
            ("$/progress", Some("begin")) => self.busy.push(params["token"].clone()),
            ("$/progress", Some("end")) => self.busy.retain(|token| *token != params["token"]),
            ("workspace/configuration", _) => return Some(vec![Value::Null; params["items"].as_array()?.len()].into()),
            ("window/workDoneProgress/create" | "client/registerCapability" | "workspace/diagnostic/refresh", _) => {}
            _ => return None,
        }
        Some(Value::Null)
    }
}

impl Session {
    pub fn start(workspace: &Workspace, command: &str) -> Result<Self> {
        let (server, input, output) = workspace.shell.start_server(workspace.shell.own_command(command)?)?;
        let heard = watch::Sender::new(Heard::default());
        let listener = heard.clone();
        let handler = move |method: &str, params: &Value| {
            let mut reply = None;
            listener.send_modify(|heard| reply = heard.take(method, params));
            reply.map(|reply| ready(Ok(reply)).boxed_local())
        };
        let peer = Peer::start(input, output, Framing::Headers, Rc::new(handler));
        let capabilities = json!({
            "textDocument": {"publishDiagnostics": {"versionSupport": true}, "diagnostic": {}, "synchronization": {"didSave": true}},
            "window": {"workDoneProgress": true},
        });
        let root = uri(&workspace.root);
        let hello = json!({
            "processId": std::process::id(), "rootUri": root, "capabilities": capabilities,
            "workspaceFolders": [{"uri": root, "name": "workspace"}],
        });
        let ((greeted, greeting), greeter) = (watch::channel(None), peer.clone());
        // It goes on after the first edit has stopped waiting.
        spawn(async move {
            let reply = greeter.request("initialize", hello).await;
            let reply = reply.and_then(|mut reply| {
                greeter
                    .notify("initialized", json!({}))
                    .map(|()| reply.get_mut("capabilities").map(Value::take).unwrap_or_default())
            });
            greeted.send_replace(Some(reply.map_err(|error| error.to_string())));
        });
        Ok(Self { server, peer, heard, greeting, last_version: Cell::new(0) })
    }

    pub fn is_gone(&self) -> bool {
        self.peer.gone.is_cancelled()
    }

    pub fn is_busy(&self) -> bool {
        !self.heard.borrow().busy.is_empty()
    }

    /// What it finds in a file with this text. It waits for as long as the server takes.
    pub async fn examine(&self, path: &Path, text: &str) -> Result<Vec<Value>> {
        match self.peer.gone.run_until_cancelled(self.ask(path, text)).await {
            Some(found) if found.is_ok() || !self.is_gone() => found,
            _ => match timeout(EXIT_WAIT, self.server.wait()).await.ok().flatten() {
                Some(status) if status.code() == Some(127) => bail!("its command was not found"),
                Some(status) => bail!("it ended with {}", describe_exit(status)),
                None => bail!("it does not speak the protocol"),
            },
        }
    }

    async fn ask(&self, path: &Path, text: &str) -> Result<Vec<Value>> {
        let greeting = self.greeting.clone().wait_for(Option::is_some).await?.clone();
        let capabilities = greeting.unwrap_or(Ok(Value::Null)).map_err(anyhow::Error::msg)?;
        self.show(path, text)?;
        let mut heard = self.heard.subscribe();
        let pushed = |heard: &Heard| heard.documents.iter().find(|own| own.path == path)?.diagnostics.clone();
        if capabilities["diagnosticProvider"].is_object() {
            // A server that is still loading the project finds nothing.
            loop {
                let _ = heard.wait_for(|heard| heard.busy.is_empty()).await;
                let reply =
                    self.peer.request("textDocument/diagnostic", json!({"textDocument": {"uri": uri(path)}})).await;
                sleep(SETTLING).await;
                if let Some(items) =
                    reply.as_ref().ok().and_then(|reply| reply["items"].as_array()).filter(|_| !self.is_busy())
                {
                    return Ok([items.clone(), pushed(&heard.borrow()).unwrap_or_default()].concat());
                }
            }
        }
        if pushed(&heard.borrow()).is_none() {
            let _ = heard.wait_for(|heard| pushed(heard).is_some()).await;
            let is_doubtful = |heard: &Heard| {
                let is_it = |own: &Document| own.path == path && own.last_answer == Some(false);
                heard.documents.iter().any(is_it) && pushed(heard).is_some_and(|found| found.is_empty())
            };
            let _ = timeout(SETTLING_OF_NOTHING, heard.wait_for(|heard| !is_doubtful(heard))).await;
            sleep(SETTLING).await;
        }
        Ok(pushed(&heard.borrow()).unwrap_or_default())
    }

    /// Closes those that have changed on disk, which the server then reads for itself, and the oldest if it must.
    pub fn close_stale(&self, edited: &Path) {
        let is_stale = |own: &Document| {
            let text = files::read_text(&own.path, MAX_FILE_BYTES as u64).ok().flatten();
            text.is_none_or(|text| files::digest_of(text.replace("\r\n", "\n").as_bytes()) != own.digest)
        };
        self.heard.send_modify(|Heard { documents, .. }| {
            let mut excess = documents.len().saturating_sub(MAX_OPEN - 1);
            let must_go = |own: &mut Document| own.path != edited && (std::mem::take(&mut excess) > 0 || is_stale(own));
            for closed in documents.extract_if(.., must_go) {
                let _ = self.peer.notify("textDocument/didClose", json!({"textDocument": {"uri": uri(&closed.path)}}));
            }
        });
    }

    fn show(&self, path: &Path, text: &str) -> Result<()> {
        let (digest, version) = (files::digest_of(text.as_bytes()), self.last_version.get() + 1);
        let was_same =
            self.heard.borrow().documents.iter().find(|own| own.path == path).map(|own| own.digest == digest);
        if was_same == Some(true) {
            return Ok(());
        }
        self.last_version.set(version);
        self.heard.send_modify(|heard| {
            let is_behind = heard.documents.extract_if(.., |own| own.path == path).any(|old| old.last_answer.is_none());
            let (path, diagnostics, last_answer) = (path.into(), None, None);
            heard.documents.push(Document { path, version, digest, diagnostics, is_behind, last_answer });
        });
        let document = json!({"uri": uri(path), "version": version});
        if was_same.is_some() {
            self.peer.notify(
                "textDocument/didChange",
                json!({"textDocument": document, "contentChanges": [{"text": text}]}),
            )?;
            return self.peer.notify("textDocument/didSave", json!({"textDocument": {"uri": uri(path)}}));
        }
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let id =
            LANGUAGE_IDS.split(' ').find_map(|pair| pair.strip_prefix(&ending)?.strip_prefix('=')).unwrap_or(&ending);
        let document = json!({"uri": uri(path), "version": version, "languageId": id, "text": text});
        self.peer.notify("textDocument/didOpen", json!({"textDocument": document}))
    }
}
