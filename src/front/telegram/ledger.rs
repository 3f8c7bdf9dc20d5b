//! What a bot keeps on disk: its pairing code, and for each paired chat the tasks that are not done.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{auth, platform::files, protocol::json};

pub const CODE_MINUTES: i64 = 10;
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Of the person, as Telegram gave it.
    pub name: String,
    pub session: Option<String>,
    /// Telegram sends a message again until it hears that it has arrived.
    pub last_message: u64,
    pub tasks: VecDeque<Task>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub text: String,
    /// Somebody else's words, which were forwarded or replied to.
    pub quoted: Option<String>,
    /// Each one's id and name.
    pub files: Vec<(String, String)>,
    pub album: Option<String>,
    /// The session's last turn when this was handed to it. A later one is this task's.
    pub handed_after: Option<u32>,
    /// How often a restart has cut it off.
    pub restarts: u32,
    pub is_stopped: bool,
}

#[derive(Clone)]
pub struct Ledger(PathBuf);

impl Ledger {
    /// A token starts with its bot's id.
    pub fn new(home: &Path, token: &str) -> Self {
        Self(home.join("telegram").join(String::from_iter(token.chars().take_while(char::is_ascii_digit))))
    }

    pub fn lock_path(&self) -> PathBuf {
        self.0.join("lock")
    }

    fn path(&self, chat: i64) -> PathBuf {
        self.0.join(format!("{chat}.json"))
    }

    pub fn chats(&self) -> Vec<i64> {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.strip_suffix(".json")?.parse().ok()).collect()
    }

    pub fn is_paired(&self, chat: i64) -> bool {
        self.path(chat).exists()
    }

    pub fn read(&self, chat: i64) -> Result<Record> {
        let read =
            || anyhow::Ok(json::parse(&files::read_text(&self.path(chat), MAX_FILE_BYTES)?.unwrap_or_default())?);
        read()
            .with_context(|| format!("cannot read {}; delete it, and pair that chat again", self.path(chat).display()))
    }

    pub fn write(&self, chat: i64, record: &Record) -> Result<()> {
        files::write_private(&self.path(chat), &serde_json::to_vec(record)?)
            .map_err(|error| files::unwritable_home(&self.0, &error))
    }

    pub fn unpair(&self, chat: i64) -> Result<()> {
        fs::remove_file(self.path(chat))
            .with_context(|| format!("cannot unpair {chat}; `termigo telegram chats` lists those that are paired"))
    }

    /// It replaces the last one.
    pub fn new_code(&self) -> Result<String> {
        let (code, expiry) = (files::hex(&auth::random::<6>()?), Timestamp::now().as_second() + CODE_MINUTES * 60);
        let saved = files::write_private(
            &self.0.join("code"),
            format!("{expiry} {}", files::digest_of(code.as_bytes())).as_bytes(),
        );
        saved.map(|()| code).map_err(|error| files::unwritable_home(&self.0, &error))
    }

    /// Whether it is the code, which is then used up.
    pub fn redeem(&self, code: &str) -> bool {
        let saved = files::read_text(&self.0.join("code"), MAX_FILE_BYTES).ok().flatten().unwrap_or_default();
        saved.split_once(' ').is_some_and(|(expiry, digest)| {
            expiry.parse().is_ok_and(|expiry: i64| Timestamp::now().as_second() < expiry)
                && digest == files::digest_of(code.to_lowercase().as_bytes())
                && fs::remove_file(self.0.join("code")).is_ok()
        })
    }
}
