//! A workspace on another machine. There, each agent has a twin without a model, which runs the same code on the same
//! kind of disk. A function that touches the workspace starts by handing itself to that twin as an errand.

mod calls;
mod errands;
mod news;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::{Rc, Weak},
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::{
    checkpoint::Checkpoints,
    platform::spawn,
    protocol::{Activity, Approval, Mode, json},
    remote::{Address, Line, Lost, Remote},
    store::Entry,
    tools::Kit,
};

/// These change nothing, so a break in one is mended unseen.
const REPEATABLE: [&str; 11] =
    ["attach", "checks", "diff", "git_diff", "jobs", "kept", "paths", "reserve", "settle", "shelves", "tools"];

/// A slash command has no row that says that it waits.
const COMMAND_PATIENCE: Duration = Duration::from_secs(5);

const STOPPING_WAIT: Duration = Duration::from_millis(700);

/// What the agents of one session know of the far end.
#[derive(Default)]
pub(super) struct Far {
    agents: RefCell<HashMap<u64, Weak<Agent>>>,
    /// The checkpoint of this turn.
    key: RefCell<Option<String>>,
    /// The folder there that the session last worked in, if that is another.
    came_from: RefCell<Option<String>>,
    /// The far end holds something of this turn.
    is_engaged: Cell<bool>,
    /// The numbers of the commands that run there in the background.
    pub jobs: watch::Sender<Vec<u64>>,
}

/// What one agent knows of its twin.
#[derive(Default)]
pub(super) struct Twin {
    /// The connection over which it has learnt which files the model has seen.
    pub briefed_on: Cell<u64>,
    calls: calls::Open,
    /// Of the last errand of a turn. It withdraws a question without waiting for the host.
    interrupt: RefCell<CancellationToken>,
    questions: RefCell<HashMap<u64, CancellationToken>>,
}

/// All that a twin must know of its agent. Each errand carries it, so a new connection needs nothing else.
#[derive(Serialize, Deserialize)]
pub struct Stance {
    pub session: String,
    pub number: u64,
    root: String,
    mode: Mode,
    approval: Approval,
    is_read_only: bool,
    kit: Kit,
    window: Option<u64>,
    takes_pdfs: bool,
    last_task: u64,
    came_from: Option<String>,
    seen: Option<BTreeMap<String, String>>,
}

impl Agent {
    pub fn remote(&self) -> Option<&Rc<Remote>> {
        self.shared.extras.remote.as_ref()
    }

    pub fn is_remote(&self) -> bool {
        self.remote().is_some()
    }

    /// Takes over the checkpoints of a workspace that has been moved here on the same machine.
    pub fn follow_from(&self, old: &str) {
        match (Address::of(old.as_ref()), self.remote()) {
            (None, None) => self.shared.checkpoints.follow_from(old.as_ref()),
            (Some(old), Some(remote)) if old.host() == remote.host() => {
                drop(self.shared.far.came_from.replace(Some(old.folder)))
            }
            _ => {}
        }
    }

    fn stance(&self, line: &Line) -> Stance {
        let (policy, facts) = (self.shared.policy.borrow(), self.active_model().facts);
        let is_briefed = self.twin.briefed_on.replace(line.number) == line.number;
        Stance {
            session: self.main().session.borrow().header.id.clone(),
            number: self.number,
            root: self.workspace.place().display().to_string(),
            mode: policy.mode,
            approval: policy.approval,
            is_read_only: self.is_read_only.get(),
            kit: Kit::clone(&self.kit),
            window: facts.window,
            takes_pdfs: facts.pdfs,
            last_task: self.workspace.shell.last_number(),
            came_from: self.shared.far.came_from.borrow().clone(),
            seen: (!is_briefed).then(|| self.session.borrow().state.seen.clone()),
        }
    }

    async fn line(&self, patience: Duration, cancel: &CancellationToken) -> Result<Rc<Line>> {
        let remote = self.remote().context("the workspace is on this machine")?;
        if let Some(line) = remote.current() {
            return Ok(line);
        }
        let before = Cell::new(None);
        let waiting = |error: &anyhow::Error| {
            if before.get().is_none() {
                self.user.notice(format!("{error:#}; trying again"));
                before.set(Some(self.user.show_activity(Activity::Offline)));
            }
        };
        let line = cancel.run_until_cancelled(remote.line(patience, &waiting)).await;
        before.get().map(|activity| self.user.show_activity(activity));
        line.with_context(|| format!("interrupted while {} is out of reach", remote.host()))?
    }

    /// For a slash command, or a step of a turn that cannot be interrupted.
    pub async fn ask_far(&self, errand: &str, details: Value) -> Result<Value> {
        Box::pin(self.send(errand, details, COMMAND_PATIENCE, &CancellationToken::new())).await
    }

    /// Within a turn, which waits for the host as it would for the model.
    pub(super) async fn await_far(&self, errand: &str, details: Value, cancel: &CancellationToken) -> Result<Value> {
        self.twin.interrupt.replace(cancel.clone());
        Box::pin(self.send(errand, details, self.offline_wait().unwrap_or_default(), cancel)).await
    }

    async fn send(
        &self,
        errand: &str,
        details: Value,
        patience: Duration,
        cancel: &CancellationToken,
    ) -> Result<Value> {
        let mut request = json!({"errand": errand, "details": details});
        let mut may_repeat = REPEATABLE.contains(&errand);
        loop {
            let line = self.line(patience, cancel).await?;
            self.listen();
            request["stance"] = json::value(&self.stance(&line))?;
            let replied = tokio::select! {
                biased;
                replied = line.ask("errand", request.clone(), cancel) => replied,
                never = self.acknowledge(cancel) => never,
            };
            match replied {
                Err(error) if error.is::<Lost>() && std::mem::take(&mut may_repeat) => {}
                replied => return Ok(self.take_in(replied?, cancel)),
            }
        }
    }

    /// An interrupt must not seem unheard while the host is slow.
    async fn acknowledge(&self, cancel: &CancellationToken) -> Result<Value> {
        cancel.cancelled().await;
        tokio::time::sleep(STOPPING_WAIT).await;
        self.user.notice("stopping; the host has not answered yet");
        std::future::pending().await
    }

    fn take_in(&self, mut reply: Value, cancel: &CancellationToken) -> Value {
        (reply["has_changed"] == true).then(|| self.main().auto.note_change());
        (reply["ends_turn"] == true).then(|| cancel.cancel());
        if let Ok(survey) = json::read(&reply["survey"]) {
            self.shared.extras.survey.replace(survey);
        }
        reply["value"].take()
    }

    /// The key under which the twins record this turn's changes. It is in the log before any can happen, since word
    /// of them may never arrive.
    pub(super) fn far_checkpoint(&self) -> Result<Option<String>> {
        let far = self.engage_far();
        if far.key.borrow().is_none() && self.has_checkpoints() {
            let key = Checkpoints::new_key();
            self.main().session.borrow_mut().record(Entry::Files(key.clone()))?;
            far.key.replace(Some(key));
        }
        Ok(far.key.borrow().clone())
    }

    pub(super) fn engage_far(&self) -> &Far {
        self.shared.far.is_engaged.set(true);
        &self.shared.far
    }

    /// A far end that has lost its connection has done this by itself.
    pub(super) async fn release_far(&self) {
        self.shared.far.key.take();
        if self.shared.far.is_engaged.take() {
            self.tidy_far("end").await;
        }
    }

    pub(super) async fn tidy_far(&self, errand: &str) {
        if self.remote().is_some_and(|remote| remote.current().is_some()) {
            let _ = self.ask_far(errand, Value::Null).await;
        }
    }

    /// A change binds the very next call, also of those that are on their way.
    pub(super) fn pass_on_rights(&self) {
        if let Some(line) = self.remote().and_then(|remote| remote.current()) {
            let policy = self.shared.policy.borrow();
            let rights = json!([policy.mode, policy.approval]);
            spawn(async move { line.tell("rights", rights).await });
        }
    }

    /// `None` at once if no command runs there in the background.
    pub async fn outlast_far_jobs(&self) -> Option<()> {
        let mut jobs = Some(self.shared.far.jobs.subscribe()).filter(|jobs| !jobs.borrow().is_empty())?;
        jobs.wait_for(Vec::is_empty).await.ok().map(drop)
    }
}
