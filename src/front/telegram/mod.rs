//! `termigo telegram`: hearing the paired chats, and no other.

mod api;
mod chat;
mod ledger;
mod outbox;
mod tasks;
mod text;
mod turn;

use std::{cell::RefCell, collections::HashMap, convert::Infallible, fs::File, rc::Rc, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

pub use api::Account;
use api::{Api, Rejected};
use chat::Chat;
pub use ledger::Ledger;
use ledger::{CODE_MINUTES, Record};

use super::{qr, terminal};
use crate::{
    host::Sessions,
    platform::{files, spawn},
    protocol::Lenient,
};

/// The longest that Telegram holds a poll.
const POLL_SECONDS: u32 = 50;
const AFTER_FAILURE: Duration = Duration::from_secs(10);

const MENU: [(&str, &str); 8] = [
    ("stop", "stop the turn"),
    ("undo", "take back the last turn"),
    ("diff", "what the agent changed"),
    ("file", "PATH: send me that file"),
    ("new", "start a new session"),
    ("resume", "open an earlier session"),
    ("status", "session and settings"),
    ("help", "list the commands"),
];

pub struct Bot {
    account: Rc<Account>,
    ledger: Ledger,
    sessions: Rc<Sessions>,
    chats: RefCell<HashMap<i64, Rc<Chat>>>,
    _alone: File,
}

/// Makes a code, and says how to use it.
pub async fn invite(account: &Rc<Account>, ledger: &Ledger) -> Result<()> {
    let (me, code) = (Api::new(account).call("getMe", &json!({})).await?, ledger.new_code()?);
    let name = me["username"].text();
    terminal::say(&format!(
        "To pair a chat, open the link or send\nthis to @{name} within {CODE_MINUTES} minutes:\n/start {code}"
    ))?;
    Ok(qr::print(&format!("https://t.me/{name}?start={code}"))?)
}

impl Bot {
    pub fn new(account: Rc<Account>, sessions: Rc<Sessions>) -> Result<Self> {
        let ledger = Ledger::new(&sessions.home, &account.token);
        let alone = files::create_private(&ledger.lock_path()).or_else(|_| File::open(ledger.lock_path()))?;
        ensure!(files::try_lock(&alone), "another termigo runs this bot; `termigo telegram pair` adds a chat to it");
        Ok(Self { account, ledger, sessions, chats: RefCell::default(), _alone: alone })
    }

    /// `None` unless it is paired now.
    fn chat(&self, id: i64) -> Option<Rc<Chat>> {
        let mut chats = self.chats.borrow_mut();
        if !self.ledger.is_paired(id) {
            chats.remove(&id).into_iter().for_each(|chat| chat.ended.cancel());
        } else if let std::collections::hash_map::Entry::Vacant(place) = chats.entry(id) {
            match Chat::start(id, &self.account, self.ledger.clone(), self.sessions.clone()) {
                Ok(chat) => drop(place.insert(chat)),
                Err(error) => terminal::remark(&format!("! {error:#}")),
            }
        }
        chats.get(&id).cloned()
    }

    /// Has each chat follow a turn that began elsewhere, or tells it of a problem.
    pub fn announce(&self, news: &Result<(String, u64)>) {
        for chat in self.ledger.chats().into_iter().filter_map(|id| self.chat(id)) {
            match news {
                Ok((session, after)) => chat.look_on(session.clone(), *after),
                Err(error) => chat.tell_soon(format!("{error:#}")),
            }
        }
    }

    pub async fn run(&self) -> Result<Infallible> {
        let (mut api, mut offset) = (Api::new(&self.account), None);
        let menu = MENU.map(|(name, about)| json!({"command": name, "description": about}));
        api.call("setMyCommands", &json!({"commands": menu})).await?;
        match self.ledger.chats() {
            chats if chats.is_empty() => invite(&self.account, &self.ledger).await?,
            chats => chats.into_iter().for_each(|id| drop(self.chat(id))),
        }
        loop {
            let wanted = json!({"offset": offset.unwrap_or(0), "timeout": POLL_SECONDS, "allowed_updates": ["message", "callback_query"]});
            let heard = api.call("getUpdates", &wanted).await.and_then(|updates| {
                // After a quiet week the ids start anywhere, and an old offset would hide them.
                offset = None;
                // The next poll confirms an update, so it must be on disk by then.
                updates.items().iter().try_for_each(|update| {
                    self.hear(update).map(|()| offset = Some(update["update_id"].count().saturating_add(1)))
                })
            });
            match heard {
                Err(error) if error.downcast_ref().is_some_and(|it: &Rejected| matches!(it.status, 401 | 404)) => {
                    return Err(error);
                }
                Err(error) => {
                    terminal::remark(&format!("! {error:#}"));
                    sleep(AFTER_FAILURE).await;
                }
                Ok(()) => {}
            }
        }
    }

    fn hear(&self, update: &Value) -> Result<()> {
        let press = update.get("callback_query");
        let message = &press.unwrap_or(update)["message"];
        // In a group, pairing would hand the machine to every member.
        let Some(id) = message["chat"]["id"].as_i64().filter(|_| message["chat"]["type"] == "private") else {
            return Ok(());
        };
        let code = || message["text"].text().trim().trim_start_matches("/start").trim();
        match (self.chat(id), press) {
            (Some(chat), Some(press)) => drop(spawn(chat.press(press.clone()))),
            (Some(chat), None) => chat.hear(message)?,
            (None, None) if self.ledger.redeem(code()) => {
                let name =
                    message["from"]["username"].filled().unwrap_or(message["from"]["first_name"].text()).to_owned();
                terminal::remark(&format!("Paired with {name}, chat {id}."));
                self.ledger
                    .write(id, &Record { name, last_message: message["message_id"].count(), ..Record::default() })?;
                self.chat(id).iter().for_each(|chat| chat.tell_soon(chat.greeting()));
            }
            (None, _) => {}
        }
        Ok(())
    }
}

impl Drop for Bot {
    /// Before the sessions are closed, so that a turn which that stops does not count as done.
    fn drop(&mut self) {
        self.chats.take().values().for_each(|chat| chat.ended.cancel());
    }
}
