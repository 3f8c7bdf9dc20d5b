//! All sessions, for a front end that serves many. One is opened when it is asked for, unless another termigo shares
//! it already, and closed when it has been idle for a while.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, Notify},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Feed, Host, Link, Live, Setup, door, open};
use crate::{
    config::{
        ConfigFile, Redactor,
        extensions::{Kind, Source},
    },
    platform::{files, in_background, side_by_side, spawn},
    process::Spill,
    protocol::{
        About, Approval, Listing, Query, Refusal,
        RefusalKind::{Invalid, Missing, Unavailable},
    },
    remote::Address,
    store::{self, Session},
};

/// Long enough for the next prompt to find its MCP servers running.
const LINGER: Duration = Duration::from_secs(300);
/// Past so many open sessions, the idle ones are closed at once.
const CROWD: usize = 16;
const MAX_OPEN: usize = 100;
const MAX_ID_BYTES: usize = 40;
const MAX_NAME_LETTERS: usize = 80;
/// One session that hangs must not keep the others from being listed.
const ABOUT_WAIT: Duration = Duration::from_secs(5);

/// Gives the set-up for a session in that workspace. It gets the model that the session has chosen, if any.
pub type Launcher = Box<dyn Fn(PathBuf, Option<String>) -> LocalBoxFuture<'static, Result<Setup>>>;

pub struct Sessions {
    pub home: PathBuf,
    /// Where a new session works, unless it names a place.
    pub workspace: PathBuf,
    launch: Launcher,
    redactor: Redactor,
    open: RefCell<Vec<Rc<Host>>>,
    opening: Mutex<()>,
    /// What `/approval` has set in those that were closed since.
    approvals: RefCell<HashMap<String, Approval>>,
    crowded: Notify,
    stopping: CancellationToken,
    /// Each session holds it until it is closed.
    unclosed: Rc<()>,
    closed: Notify,
}

#[derive(Serialize)]
pub struct Summary {
    pub id: String,
    pub title: String,
    pub workspace: String,
    /// Seconds since 1970.
    pub time: i64,
    pub is_busy: bool,
    pub has_question: bool,
}

fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len()) && text.bytes().all(|letter| letter.is_ascii_alphanumeric())
}

/// The id of each that some termigo shares now, and how it stands or why it does not say.
pub async fn ask_around(home: &Path) -> Vec<(String, Result<About, Refusal>)> {
    let about = async |id: String| match Link::dial(home, &id).await.transpose()? {
        Ok(link) => Some((id, Ok(timeout(ABOUT_WAIT, link.ask(Query::About)).await.ok()?.ok()?))),
        Err(refusal) => Some((id, Err(refusal))),
    };
    side_by_side(door::ids(home, ".sock").into_iter().map(about), usize::MAX).await.into_iter().flatten().collect()
}

pub async fn shared(home: &Path) -> Vec<About> {
    ask_around(home).await.into_iter().filter_map(|(_, about)| about.ok()).collect()
}

impl Sessions {
    pub fn new(home: PathBuf, workspace: PathBuf, redactor: Redactor, launch: Launcher) -> Rc<Self> {
        let (open, opening, approvals, crowded, stopping, unclosed, closed) = Default::default();
        Rc::new(Self {
            home,
            workspace,
            launch,
            redactor,
            open,
            opening,
            approvals,
            crowded,
            stopping,
            unclosed,
            closed,
        })
    }

    fn own(&self, id: &str) -> Option<Rc<Host>> {
        self.open.borrow().iter().find(|host| host.id() == id).cloned()
    }

    /// `servers` are a client's `mcpServers`. Returns the id. It is saved at its first prompt, or with `is_kept` now.
    pub async fn create(self: &Rc<Self>, workspace: &Path, servers: Value, is_kept: bool) -> Result<String, Refusal> {
        let is_remote = Address::of(workspace).is_some();
        let workspace = if is_remote { workspace.into() } else { files::resolve(&self.workspace.join(workspace)) };
        if !is_remote && !workspace.is_dir() {
            return Err(Missing.because(format!("there is no folder {}", workspace.display())));
        }
        let _opening = self.opening.lock().await;
        let setup = (self.launch)(workspace, None).await.map_err(|error| Unavailable.because(error))?;
        let host = self.adopt(setup, servers).await?;
        is_kept.then(|| host.agent().session.borrow_mut().keep()).transpose()?;
        Ok(host.id())
    }

    pub async fn link(self: &Rc<Self>, id: &str) -> Result<Link, Refusal> {
        self.link_with(id, Value::Null).await
    }

    /// The servers count only if this is what opens the session.
    pub async fn link_with(self: &Rc<Self>, id: &str, servers: Value) -> Result<Link, Refusal> {
        let missing = || Missing.because("there is no such session");
        if !is_id(id) {
            return Err(missing());
        } else if let Some(host) = self.own(id) {
            return Ok(Link::here(host));
        } else if let Some(link) = Link::dial(&self.home, id).await? {
            return Ok(link);
        }
        let _opening = self.opening.lock().await;
        if let Some(host) = self.own(id) {
            return Ok(Link::here(host));
        }
        let path = store::by_id(&self.home, id).ok().filter(|path| store::id_of(path) == id).ok_or_else(missing)?;
        let session = Session::open(&path, &self.workspace, self.redactor.clone())?;
        let workspace = PathBuf::from(session.workspace());
        if Address::of(&workspace).is_none() && !workspace.is_dir() {
            let advice = format!("run `termigo -r {id}` where it is now");
            return Err(Missing.because(format!("this session's folder {} is gone; {advice}", workspace.display())));
        }
        let launched = (self.launch)(workspace, session.state.ledger.model.clone()).await;
        let mut setup = launched.map_err(|error| Unavailable.because(error))?;
        setup.settings.approval = self.approvals.borrow().get(id).copied().or(setup.settings.approval);
        let resumed = Some(session.redacted_by(setup.models.registry.redactor.clone()));
        Ok(Link::here(self.adopt(Setup { resumed, mode: None, effort: None, ..setup }, servers).await?))
    }

    pub async fn ask<T: DeserializeOwned>(self: &Rc<Self>, id: &str, query: Query) -> Result<T, Refusal> {
        self.link(id).await?.ask(query).await
    }

    pub async fn watch(self: &Rc<Self>, id: &str, after: Option<u64>, recap: usize) -> Result<Feed, Refusal> {
        self.link(id).await?.watch(after, Some(recap)).await
    }

    /// What a new session here would have.
    pub async fn offer(&self, listing: Listing) -> Result<Value, Refusal> {
        let setup = (self.launch)(self.workspace.clone(), None).await;
        let (_, live) = setup.and_then(open).map_err(|error| Unavailable.because(error))?;
        live.host.answer(Query::List(listing)).await
    }

    async fn adopt(self: &Rc<Self>, mut setup: Setup, servers: Value) -> Result<Rc<Host>, Refusal> {
        if self.open.borrow().len() >= CROWD {
            self.crowded.notify_waiters();
        }
        if self.open.borrow().len() >= MAX_OPEN || self.stopping.is_cancelled() {
            return Err(Unavailable.because(format!("{MAX_OPEN} sessions are in use; try again when one is done")));
        }
        let file = ConfigFile { name: "the client".into(), text: json!({"mcpServers": servers}).to_string() };
        setup.lent =
            servers.is_object().then_some(Source { kind: Kind::Servers, file, plugin: None, is_projects: false });
        let (_, live) = open(Setup { is_ownerless: true, ..setup }).map_err(|error| Unavailable.because(error))?;
        live.share().await;
        let host = live.host.clone();
        self.open.borrow_mut().push(host.clone());
        spawn(self.clone().keep(live, self.unclosed.clone()));
        Ok(host)
    }

    async fn keep(self: Rc<Self>, live: Live, unclosed: Rc<()>) {
        let host = live.host.clone();
        let needed = async {
            loop {
                live.until_idle().await;
                tokio::select! {
                    biased;
                    () = host.stirred.notified() => {}
                    () = sleep(LINGER) => break,
                    () = self.crowded.notified() => break,
                }
            }
        };
        self.stopping.run_until_cancelled(needed).await;
        self.open.borrow_mut().retain(|other| !Rc::ptr_eq(other, &host));
        let approval = host.agent().policy().approval;
        if approval != host.opener.settings.approval.unwrap_or_default() {
            self.approvals.borrow_mut().insert(host.id(), approval);
        }
        drop(host);
        live.close().await;
        drop(unclosed);
        self.closed.notify_waiters();
    }

    /// Stops every turn in this process.
    pub async fn close(&self) {
        self.stopping.cancel();
        while Rc::strong_count(&self.unclosed) > 1 {
            self.closed.notified().await;
        }
    }

    /// The last written first.
    pub async fn list(&self, query: store::Query) -> Result<Vec<Summary>> {
        let home = self.home.clone();
        let (listed, _) = in_background(move || store::list(&home, &query)).await?;
        let shared = shared(&self.home).await;
        let summary = |store::Listed { id, written, workspace, title, .. }| {
            let about = shared.iter().find(|about| about.id == id);
            let (is_busy, has_question) = about.map_or((false, false), |it| (it.is_busy, !it.questions.is_empty()));
            Summary { id, title, workspace, time: written, is_busy, has_question }
        };
        Ok(listed.into_iter().map(summary).collect())
    }

    /// A new file that the session's model may read, and the `@path` that attaches it.
    pub async fn upload(self: &Rc<Self>, id: &str, name: &str) -> Result<(File, String), Refusal> {
        let About { workspace, .. } = self.ask(id, Query::About).await?;
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        let mut plain: Vec<_> =
            name.chars().rev().take(MAX_NAME_LETTERS).map(|it| if is_plain(it) { it } else { '_' }).collect();
        plain.push('-');
        let created = Spill::new(&self.home, Path::new(&workspace)).create(&String::from_iter(plain.iter().rev()));
        let (file, path) = created.map_err(|error| Unavailable.because(files::unwritable_home(&self.home, &error)))?;
        let path =
            path.to_str().context("termigo's home has a name that is not UTF-8").map_err(|it| Invalid.because(it))?;
        Ok((file, crate::protocol::mention(path)))
    }
}
