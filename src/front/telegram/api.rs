//! Calls to the Bot API. One that fails for now is made again for as long as that takes.

use std::{fmt, io::Write, rc::Rc, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    auth,
    config::Settings,
    front::terminal,
    net::{self, Client, Request},
    protocol::{Lenient, gist},
};

/// A hundred updates of the greatest length.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// What a bot may fetch.
pub const MAX_DOWNLOAD_BYTES: usize = 20 << 20;
/// Above a long poll. An upload gets a second more for so many bytes.
const MAX_TIME: Duration = Duration::from_secs(80);
const SLOWEST_BYTES_A_SECOND: usize = 10_000;
const MAX_SAID_BYTES: usize = 200;

pub struct Account {
    pub address: String,
    pub token: String,
    pub settings: Settings,
}

/// Telegram's last word.
#[derive(Debug)]
pub struct Rejected {
    pub status: u16,
    said: String,
}

impl fmt::Display for Rejected {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            401 | 404 => formatter.write_str(
                "Telegram does not know this bot's token; get it from @BotFather, and run `termigo telegram token`",
            ),
            _ => write!(formatter, "Telegram refuses ({})", self.said),
        }
    }
}

impl std::error::Error for Rejected {}

/// One connection.
pub struct Api {
    account: Rc<Account>,
    client: Client,
}

impl Api {
    pub fn new(account: &Rc<Account>) -> Self {
        Self { account: account.clone(), client: Client::new(&account.settings) }
    }

    pub fn another(&self) -> Self {
        Self::new(&self.account)
    }

    fn url(&self, area: &str, path: &str) -> String {
        format!("{}/{area}{}/{path}", self.account.address, self.account.token)
    }

    pub async fn call(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.insist(&|api| Request::post(api.url("bot", method), "application/json", params.to_string())).await
    }

    pub async fn send_document(&mut self, chat: i64, name: &str, bytes: &[u8]) -> Result<Value> {
        let boundary = auth::secret()?;
        let name = name.replace(|letter: char| letter.is_control() || "\"\\".contains(letter), "_");
        let field = |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n");
        let start =
            format!("{}{chat}\r\n{}", field("\"chat_id\""), field(&format!("\"document\"; filename=\"{name}\"")));
        let (end, kind) = (format!("\r\n--{boundary}--\r\n"), format!("multipart/form-data; boundary={boundary}"));
        self.insist(&|api| {
            Request::post(api.url("bot", "sendDocument"), &kind, [start.as_bytes(), bytes, end.as_bytes()].concat())
        })
        .await
    }

    pub async fn download(&mut self, file_id: &str, target: &mut impl Write) -> Result<()> {
        let found = self.call("getFile", &json!({"file_id": file_id})).await?;
        let url = self.url("file/bot", found["file_path"].text());
        let (status, bytes) = self.fetch(&|_| Request::get(&url), MAX_DOWNLOAD_BYTES).await?;
        ensure!(status == 200, "Telegram does not give the file (HTTP {status}); send it again");
        Ok(target.write_all(&bytes)?)
    }

    async fn insist(&mut self, request: &dyn Fn(&Self) -> Request) -> Result<Value> {
        loop {
            let (status, bytes) = self.fetch(request, MAX_REPLY_BYTES).await?;
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            match status {
                _ if reply["ok"] == true => return Ok(reply["result"].take()),
                429 => sleep(Duration::from_secs(reply["parameters"]["retry_after"].count().clamp(1, 86_400))).await,
                _ => bail!(Rejected { status, said: gist(reply["description"].text(), MAX_SAID_BYTES) }),
            }
        }
    }

    async fn fetch(&mut self, request: &dyn Fn(&Self) -> Request, limit: usize) -> Result<(u16, Vec<u8>)> {
        let (began, mut has_warned) = (Instant::now(), false);
        loop {
            let request = request(self);
            let bytes = request.body.as_ref().map_or(limit, Vec::len);
            let exchange = async {
                let mut response = self.client.send(request).await?;
                Ok((response.status, response.bytes(limit).await?))
            };
            let time = MAX_TIME + Duration::from_secs((bytes / SLOWEST_BYTES_A_SECOND) as u64);
            let problem = match timeout(time, exchange).await.unwrap_or(Err(net::Error::transient("it is silent"))) {
                Ok((status @ 500.., _)) => format!("it answers HTTP {status}"),
                Err(error) if error.transient => error.message,
                outcome => return Ok(outcome?),
            };
            if !std::mem::replace(&mut has_warned, true) {
                terminal::remark(&format!("! waiting for Telegram: {problem}"));
            }
            sleep(net::offline_delay(began.elapsed())).await;
        }
    }
}
