//! One server: starting it when it is needed, remembering what it offers, and asking it for things.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    rc::Rc,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::{Spec, Surroundings, connection::Connection, content::part_text, http, oauth, spec};
use crate::{
    auth::{Login, Person},
    config::login_path,
    jsonrpc::{Fault, MAX_MESSAGE_BYTES, MESSAGE_WEIGHT},
    platform::files,
    protocol::{Lenient, gist, json},
};

/// Some thousand tools.
const MAX_LIST_BYTES: usize = 6 << 20;
const MAX_PAGES: usize = 1000;
const HEADER_MISMATCH: i64 = -32020;
const MAX_NAMES_BYTES: usize = 2000;

pub struct Server {
    pub spec: Spec,
    pub(super) around: Rc<Surroundings>,
    connection: RefCell<Option<Rc<Connection>>>,
    /// Held while it starts.
    starting: Mutex<()>,
    offer: RefCell<Option<Rc<Value>>>,
    /// Why it last failed to start.
    pub failure: RefCell<Option<String>>,
    /// The connection's count of changes at the last listing.
    listed_at: Cell<Option<u32>>,
}

/// Of tools or prompts, by its own name or the one that a model is given.
pub fn named<'a>(items: &'a Value, name: &str) -> Option<&'a Value> {
    let is_like = |item: &&Value| spec::safe_letters(item["name"].text()).eq_ignore_ascii_case(name);
    items.items().iter().find(|item| item["name"] == name).or_else(|| items.items().iter().find(is_like))
}

impl Server {
    pub(super) fn new(spec: Spec, around: Rc<Surroundings>) -> Self {
        let (connection, starting, offer, failure, listed_at) = Default::default();
        Self { spec, around, connection, starting, offer, failure, listed_at }
    }

    pub fn full_name(&self, name: &str) -> String {
        format!("mcp__{}__{}", self.spec.name, spec::safe_letters(name))
    }

    fn cache_path(&self) -> PathBuf {
        self.around.workspace.home.join("mcp").join(format!("{:.16}.json", self.spec.digest()))
    }

    /// By address as well, so that a project's server of the same name gets nobody else's token.
    pub fn login_path(&self) -> PathBuf {
        let url = self.spec.expanded("url").unwrap_or_default();
        login_path(
            &self.around.workspace.home,
            &format!("mcp-{}-{:.16}", self.spec.name, files::digest_of(url.as_bytes())),
        )
    }

    fn live(&self) -> Option<Rc<Connection>> {
        self.connection.borrow().clone().filter(|connection| !connection.is_gone())
    }

    pub fn is_running(&self) -> bool {
        self.live().is_some()
    }

    pub fn stop(&self) {
        self.connection.take();
        self.failure.take();
    }

    async fn connect(&self, person: &Rc<dyn Person>) -> Result<Rc<Connection>> {
        let _alone = self.starting.lock().await;
        if let Some(connection) = self.live() {
            return Ok(connection);
        }
        self.connection.take();
        let opened = Connection::open(self, person)
            .await
            .with_context(|| format!("the MCP server {} did not start", self.spec.name));
        self.failure.replace(opened.as_ref().err().map(|error| format!("{error:#}")));
        self.listed_at.set(None);
        Ok(self.connection.borrow_mut().insert(opened?).clone())
    }

    /// Its `tools`, its `capabilities` and its `instructions` as it last gave them. It is not asked.
    pub fn known_offer(&self) -> Option<Rc<Value>> {
        let cached = || json::parse(&files::read_text(&self.cache_path(), MAX_MESSAGE_BYTES as u64).ok()??).ok();
        let mut offer = self.offer.borrow_mut();
        *offer = offer.take().or_else(|| cached().map(Rc::new));
        offer.clone()
    }

    /// As it is now, which starts it.
    pub async fn offer(&self, person: &Rc<dyn Person>) -> Result<Rc<Value>> {
        let connection = self.connect(person).await?;
        let changes = Some(connection.changes());
        if let Some(offer) = self.known_offer().filter(|_| self.listed_at.get() == changes) {
            return Ok(offer);
        }
        let mut tools = self.list("tools", person).await?;
        tools.retain(|tool| tool["name"].filled().is_some() && connection.can_call(tool));
        let greeting = connection.greeting();
        let offer =
            json!({"tools": tools, "capabilities": greeting["capabilities"], "instructions": greeting["instructions"]});
        if self.known_offer().is_none_or(|known| *known != offer) {
            // Without a cache it only starts sooner.
            let _ = files::write_private(&self.cache_path(), offer.to_string().as_bytes());
        }
        self.listed_at.set(changes);
        Ok(self.offer.borrow_mut().insert(Rc::new(offer)).clone())
    }

    /// A server need not say when its tools change.
    pub async fn fresh_offer(&self, person: &Rc<dyn Person>) -> Result<Rc<Value>> {
        self.listed_at.set(None);
        self.offer(person).await
    }

    /// All pages of `tools`, `prompts`, `resources` or `resources/templates`.
    pub async fn list(&self, what: &str, person: &Rc<dyn Person>) -> Result<Vec<Value>> {
        let connection = self.connect(person).await?;
        let (ability, key) = what.split_once('/').map_or((what, what), |(ability, _)| (ability, "resourceTemplates"));
        let is_declared = !connection.greeting()["capabilities"][ability].is_null();
        let (mut items, mut params, mut bytes) = (Vec::new(), json!({}), 0);
        // Some have tools and do not say so.
        for _ in (0..MAX_PAGES).filter(|_| is_declared || what == "tools") {
            let page = match self.request(&format!("{what}/list"), params, &Value::Null, person).await {
                Err(error) if error.is::<Fault>() && (!is_declared || key != ability) => break,
                page => page?,
            };
            bytes += page.to_string().len() + page[key].items().len() * MESSAGE_WEIGHT;
            ensure!(bytes <= MAX_LIST_BYTES, "{} lists over {} MiB of {what}", self.spec.name, MAX_LIST_BYTES >> 20);
            items.extend(page[key].items().iter().filter(|item| item.is_object()).cloned());
            let Some(cursor) = page["nextCursor"].filled() else { break };
            params = json!({"cursor": cursor});
        }
        Ok(items)
    }

    /// `tool` is the definition of the one that is called, if any.
    async fn request(&self, method: &str, params: Value, tool: &Value, person: &Rc<dyn Person>) -> Result<Value> {
        let send = async || self.connect(person).await?.request(method, params.clone(), tool, person).await;
        let result = match send().await {
            // The server has said that it did nothing.
            Err(error) if error.is::<http::SessionOver>() => send().await,
            result => result,
        };
        result.with_context(|| format!("the MCP server {} failed", self.spec.name))
    }

    pub async fn call(&self, name: &str, arguments: Map<String, Value>, person: &Rc<dyn Person>) -> Result<Value> {
        let call = async |offer: Rc<Value>| {
            let tool = named(&offer["tools"], name).with_context(|| {
                let names = Vec::from_iter(offer["tools"].items().iter().map(|tool| tool["name"].text()));
                format!("{} has no tool {name}; it has: {}", self.spec.name, gist(&names.join(", "), MAX_NAMES_BYTES))
            })?;
            let arguments = spec::typed(arguments.clone(), &tool["inputSchema"]);
            self.request("tools/call", json!({"name": tool["name"], "arguments": arguments}), tool, person).await
        };
        let offer = self.offer(person).await?;
        let is_known = named(&offer["tools"], name).is_some();
        match call(offer).await {
            Err(error)
                if !is_known || error.downcast_ref::<Fault>().is_some_and(|it| it.0["code"] == HEADER_MISMATCH) =>
            {
                call(self.fresh_offer(person).await?).await
            }
            result => result,
        }
    }

    /// Its contents, as those of a tool's result.
    pub async fn read(&self, uri: &str, person: &Rc<dyn Person>) -> Result<Value> {
        let result = self.request("resources/read", json!({"uri": uri}), &Value::Null, person).await?;
        let parts = result["contents"].items().iter().map(|part| json!({"type": "resource", "resource": part}));
        Ok(json!({"content": Vec::from_iter(parts)}))
    }

    /// Its resources and their templates, one to a line.
    pub async fn resources(&self, person: &Rc<dyn Person>) -> Result<String> {
        let all = [self.list("resources", person).await?, self.list("resources/templates", person).await?].concat();
        let line = |it: &Value| {
            let about = it["description"].filled().unwrap_or(it["name"].text());
            format!("{}  {}", it["uri"].filled().unwrap_or(it["uriTemplate"].text()), gist(about, 200))
        };
        Ok(Vec::from_iter(all.iter().map(line)).join("\n"))
    }

    /// A prompt's text. Each of `words` is `NAME=VALUE`, or the next argument's value.
    pub async fn prompt(&self, name: &str, words: &[String], person: &Rc<dyn Person>) -> Result<String> {
        let prompts = self.list("prompts", person).await?.into();
        let prompt = named(&prompts, name).with_context(|| format!("{} has no prompt {name}", self.spec.name))?;
        let names = Vec::from_iter(prompt["arguments"].items().iter().map(|argument| argument["name"].text()));
        let mut arguments = Map::new();
        for word in words {
            let next = || names.iter().find(|name| !arguments.contains_key(**name)).map(|name| (*name, word.as_str()));
            let found = word.split_once('=').filter(|(name, _)| names.contains(name)).or_else(next);
            let (key, value) = found
                .with_context(|| format!("{name} takes only ({}); quote a value with spaces", names.join(", ")))?;
            arguments.insert(key.into(), value.into());
        }
        let params = json!({"name": prompt["name"], "arguments": arguments});
        let result = self.request("prompts/get", params, &Value::Null, person).await?;
        let parts = result["messages"].items().iter().flat_map(|message| message["content"].one_or_many());
        Ok(Vec::from_iter(parts.map(part_text)).join("\n\n"))
    }

    pub async fn sign_in(&self, person: &Rc<dyn Person>) -> Result<()> {
        ensure!(!self.spec.is_local(), "{} runs on this device, and takes its keys from `env`", self.spec.name);
        self.stop();
        let old = Login::load(&self.login_path()).ok().flatten();
        // A server that wants a sign-in says how.
        let outcome = self.offer(person).await;
        let new = Login::load(&self.login_path())?;
        match outcome {
            Ok(_) if old.map(|it| it.access_token) == new.map(|it| it.access_token) => {
                http::Endpoint::new(self)?.guard.sign_in(&oauth::Challenge::default(), person.as_ref()).await
            }
            outcome => outcome.map(drop),
        }
    }
}
