//! All that goes to one chat, at the pace that Telegram allows.

use std::{rc::Rc, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, sleep_until},
};

use super::{
    api::{Account, Api},
    text::Text,
};
use crate::protocol::Lenient;

/// A message a second, and some slack.
const GAP: Duration = Duration::from_millis(1050);
/// More than so many are easier to read as a file.
const MAX_MESSAGES: usize = 4;

pub struct Outbox {
    chat: i64,
    /// With the earliest time for the next message.
    line: Mutex<(Api, Instant)>,
}

/// Each label and what a press sends back.
pub fn keyboard(buttons: &[(String, String)]) -> Value {
    let button = |(label, data): &(String, String)| json!({"text": label, "callback_data": data});
    let across =
        if buttons.iter().map(|(label, _)| label.len()).sum::<usize>() < 24 { buttons.len().max(1) } else { 1 };
    json!({"inline_keyboard": Vec::from_iter(buttons.chunks(across).map(|row| Vec::from_iter(row.iter().map(button))))})
}

impl Outbox {
    pub fn new(chat: i64, account: &Rc<Account>) -> Self {
        Self { chat, line: Mutex::new((Api::new(account), Instant::now())) }
    }

    /// For calls that are no messages.
    pub async fn line(&self) -> MutexGuard<'_, (Api, Instant)> {
        self.line.lock().await
    }

    async fn paced(&self, send: impl AsyncFnOnce(&mut Api) -> Result<Value>) -> Result<u64> {
        let (api, next) = &mut *self.line().await;
        sleep_until(*next).await;
        let sent = send(api).await;
        *next = Instant::now() + GAP;
        Ok(sent?["message_id"].count())
    }

    pub async fn call(&self, method: &str, mut fields: Value) -> Result<u64> {
        fields["chat_id"] = self.chat.into();
        self.paced(async |api| api.call(method, &fields).await).await
    }

    pub async fn send_file(&self, name: &str, bytes: &[u8]) -> Result<u64> {
        self.paced(async |api| api.send_document(self.chat, name, bytes).await).await
    }

    /// Returns the id of the last message, which has the buttons. `name` is for a text that must go as a file.
    pub async fn send(&self, text: &Text, name: &str, buttons: &[(String, String)]) -> Result<u64> {
        let (mut messages, mut last) = (text.messages(), 0);
        if messages.len() > MAX_MESSAGES {
            messages.truncate(1);
            messages.extend(Text::of(&format!("That is only its start. All of it is in {name}.")).messages());
            self.send_file(name, text.plain.as_bytes()).await?;
        }
        if let Some(message) = messages.last_mut().filter(|_| !buttons.is_empty()) {
            message["reply_markup"] = keyboard(buttons);
        }
        for message in messages {
            last = self.call("sendMessage", message).await?;
        }
        Ok(last)
    }
}
