//! Carrying out a chat's tasks in order, each once, however often termigo is restarted meanwhile.

use std::{iter::successors, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::{
    task::yield_now,
    time::{sleep, timeout},
};

use super::{chat::Chat, ledger::Task};
use crate::protocol::{
    About, Entry, Lenient, Listing, Query, Refusal,
    RefusalKind::{Conflict, Unavailable},
    StopReason, gist,
};

/// The photos of an album come one by one.
const ALBUM_WAIT: Duration = Duration::from_secs(1);
/// A task may be what brings termigo down.
const MAX_RESTARTS: u32 = 3;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(300);
const MAX_QUOTED_BYTES: usize = 100;

const NOTE: &str = "The user reads your answers in Telegram, on a phone. To send them a file from the workspace, put ![](PATH) in your answer.";

impl Chat {
    fn first_task(&self) -> Option<Task> {
        self.record.borrow().tasks.front().cloned()
    }

    fn change_task(&self, change: impl FnOnce(&mut Task)) -> Result<()> {
        self.change(|record| record.tasks.front_mut().map_or((), change))
    }

    /// Until it is unpaired.
    pub(super) async fn work(self: &Rc<Self>) -> Result<()> {
        let waits = || successors(Some(FIRST_RETRY), |wait| Some(*wait * 2).filter(|wait| *wait < LAST_RETRY));
        let mut retries = waits();
        while self.is_paired() {
            let Some(task) = self.first_task() else {
                self.has_task.notified().await;
                continue;
            };
            if task.album.is_some() {
                sleep(ALBUM_WAIT).await;
            }
            let outcome = Box::pin(self.carry_out()).await;
            let is_passing = outcome.as_ref().is_err_and(|error| {
                error.downcast_ref().is_some_and(|it: &Refusal| matches!(it.kind, Conflict | Unavailable))
            });
            if is_passing && self.first_task().is_some_and(|task| !task.is_stopped) {
                let wait = retries.next().unwrap_or(LAST_RETRY);
                if wait == FIRST_RETRY {
                    self.report(outcome.context("your task waits, and /stop drops it")).await;
                }
                let _ = timeout(wait, self.has_task.notified()).await;
                continue;
            }
            retries = waits();
            self.report(outcome).await;
            while self.change(|record| record.tasks.pop_front()).is_err() && self.is_paired() {
                sleep(LAST_RETRY).await;
            }
        }
        Ok(())
    }

    async fn carry_out(self: &Rc<Self>) -> Result<()> {
        let mut about = self.about().await?;
        while about.is_busy {
            // It is this task's turn in a termigo that outlived the bot, or one from another client.
            yield_now().await;
            self.follow(&about.id, self.sessions.watch(&about.id, None, 0).await?, true).await?;
            if self.first_task().is_some_and(|task| task.handed_after.is_some()) {
                return Ok(());
            }
            about = self.about().await?;
        }
        let Some(task) = self.first_task().filter(|task| !task.is_stopped) else { return Ok(()) };
        let (id, quote) = (&about.id, gist(&task.text, MAX_QUOTED_BYTES));
        let entry = match task.handed_after {
            Some(before) if about.last_turn > before && about.stop_reason == Some(StopReason::Interrupted) => {
                ensure!(
                    task.restarts < MAX_RESTARTS,
                    "termigo keeps ending during \"{quote}\"; /continue tries once more"
                );
                self.change_task(|task| task.restarts += 1)?;
                self.say(&format!("termigo was restarted, and goes on with: {quote}")).await?;
                "/continue".to_owned().into()
            }
            Some(before) if about.last_turn > before => return self.repeat_answer(&about).await,
            // These leave no turn in the log to tell by.
            Some(_) if task.text.starts_with(['/', '!']) => {
                bail!("termigo was restarted during {quote}, which may or may not have taken effect")
            }
            _ => self.entry(id, task.clone()).await?,
        };
        // A download takes a while, in which much may have changed.
        let About { last_turn, .. } = self.about().await?;
        if self.first_task().is_none_or(|task| task.is_stopped) {
            return Ok(());
        }
        self.change_task(|task| task.handed_after = task.handed_after.or(Some(last_turn)))?;
        let started = async { self.sessions.link(id).await?.start(entry).await }.await;
        let feed = started.inspect_err(|_| _ = self.change_task(|own| own.handed_after = task.handed_after))?;
        self.follow(id, feed, true).await
    }

    async fn entry(&self, session: &str, Task { mut text, quoted, files, .. }: Task) -> Result<Entry> {
        for (file_id, name) in files {
            let (mut file, mention) = self.sessions.upload(session, &name).await?;
            // On a connection of its own, so that the chat's replies do not wait for it.
            let mut api = self.outbox.line().await.0.another();
            api.download(&file_id, &mut file).await?;
            text += &format!(" {mention}");
        }
        if !text.starts_with(['/', '!']) {
            self.sessions.ask::<()>(session, Query::Note(NOTE.into())).await?;
        }
        Ok(Entry { piped: quoted, ..text.into() })
    }

    /// The turn was over, and the chat may not have heard.
    async fn repeat_answer(&self, about: &About) -> Result<()> {
        ensure!(
            about.stop_reason == Some(StopReason::EndTurn),
            "the last turn stopped before its end; /continue picks it up"
        );
        let messages: Value = self.sessions.ask(&about.id, Query::List(Listing::Messages(None))).await?;
        let last = messages.items().iter().rfind(|message| message["role"] == "assistant");
        self.send_answer(&about.id, last.map_or("", |message| message["text"].text())).await
    }

    pub fn look_on(self: &Rc<Self>, session: String, after: u64) {
        self.soon(async move |chat| {
            chat.follow(&session, chat.sessions.watch(&session, Some(after), 0).await?, false).await
        });
    }
}
