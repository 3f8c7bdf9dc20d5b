//! The twin's side: each errand is a call of the function that sent it.

use std::rc::Rc;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Stance;
use crate::{
    agent::{Agent, Parts, Queue},
    protocol::{Lenient, Message, Prompt, ToolCall, json},
    provider::Finish,
    store::Session,
    tools::{self, User},
};

impl Agent {
    /// The twin of a sub-agent.
    pub fn deputy(self: &Rc<Self>, stance: &Stance, session: Session, user: Rc<User>) -> Rc<Self> {
        Self::new(Parts {
            shared: self.shared.clone(),
            session,
            model: self.model.borrow().clone(),
            workspace: self.workspace.sibling(stance.root.clone().into()),
            queue: Rc::new(Queue::new(user.clone())),
            user,
            kit: stance.kit.clone(),
            parent: Some((self.clone(), stance.number)),
        })
    }

    pub fn assume(&self, stance: &Stance) {
        self.change_policy(|policy| (policy.mode, policy.approval) = (stance.mode, stance.approval));
        self.is_read_only.set(stance.is_read_only);
        let facts = &mut self.model.borrow_mut().facts;
        (facts.window, facts.pdfs) = (stance.window, stance.takes_pdfs);
        self.workspace.shell.count_on_from(stance.last_task);
        stance.came_from.iter().for_each(|old| self.follow_from(old));
        stance.seen.iter().for_each(|seen| self.workspace.restore_seen(seen));
    }

    /// Whether a twin of this session has changed anything in this turn.
    pub fn has_changed(&self) -> bool {
        self.main().auto.has_changed.get()
    }

    pub async fn run_errand(&self, errand: &str, details: &Value, cancel: &CancellationToken) -> Result<Value> {
        if let Some(key) = details["key"].as_str() {
            self.record_under(key).await?;
        }
        let text = |at: usize| details[at].text();
        Ok(match errand {
            "calls" => {
                let call = |call: &Value| {
                    let [id, name, arguments] = [0, 1, 2].map(|at| call[at].text().into());
                    ToolCall { id, name, arguments, ..ToolCall::default() }
                };
                let calls = Vec::from_iter(details["calls"].items().iter().map(call));
                let task = Prompt { text: details["task"].text().into(), ..Prompt::default() };
                self.session.borrow_mut().state.messages = vec![Message::User(task)];
                self.run_here(&calls, Finish::Stop, cancel).await?.into()
            }
            "command" => {
                let output = self.run_typed(text(0), text(1), cancel).await?;
                self.track_jobs().map(|()| output.into())?
            }
            "attach" => {
                let mut prompt = Prompt::default();
                self.attach_files(&json::read::<Vec<_>>(&details[0])?, details[1] == true, &mut prompt, cancel).await?;
                json::value(&(prompt, self.workspace.take_newly_seen()))?
            }
            "tools" => json::value(&tools::added_entries(text(0), &self.context("", cancel)).await)?,
            "shelves" => json::value(&self.shelves(cancel).await?)?,
            "revise" => json::value(&self.revise(details[0] == true, false, json::read(&details[1])?).await?)?,
            "checks" => self.checks(cancel).await?.into(),
            "clear_checks" => self.clear_checks(json::read(details)?, cancel).await?.into(),
            "verify" => {
                json::value(&self.verify(details["id"].text(), json::read(&details["commands"])?, cancel).await?)?
            }
            "end" => {
                self.auto.reset();
                self.end_checkpoint().map(Value::from).await
            }
            "settle" => self.settle(text(0).into()).map(Value::from).await,
            "kept" => self.kept(json::read(details)?).await?.into(),
            "snapshot" => self.snapshot().await?.into(),
            "plan" => self.plan_way_back(json::read(&details[0])?, json::read(&details[1])?).await?.into(),
            "follow" => json::value(&self.follow_plan().await?.readable())?,
            "finish" => json::value(&self.follow_record(text(0).into()).await?.readable())?,
            "diff" => self.recorded_diff(json::read(details)?).await?.into(),
            "changed" => self.changed_files(json::read(&details[0])?, json::read(&details[1])?).await?.into(),
            "git_diff" => self.uncommitted_diff().await?.into(),
            "reserve" => {
                let last = self.workspace.shell.last_number();
                self.workspace.shell.count_on_from(last.saturating_add(details[0].count()));
                last.into()
            }
            "open_worktree" => json::value(&self.open_worktree(text(0), text(1), text(2), cancel).await?)?,
            "close_worktree" => json::value(&self.close_worktree(&json::read(details)?).await?)?,
            "dismiss" => self.workspace.shell.stop_own_jobs().map(Value::from).await,
            "jobs" => self.record_jobs()?.into(),
            "stop_job" => self.stop_job(details[0].count()).await?.into(),
            _ => bail!("there is no errand {errand}"),
        })
    }
}
