//! Stored API keys, and keeping any key out of what termigo writes or sends.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Result, ensure};

use super::{ConfigFile, file::MAX_CONFIG_BYTES, stored};
use crate::protocol::{Lenient, json};

pub const REDACTED: &str = "[key hidden by termigo]";

const FILE: &str = "keys.json";

/// No server takes a longer header.
const MAX_KEY_BYTES: usize = 16 << 10;

/// Shorter values are placeholders such as `none` or `ollama`; hiding those would mangle ordinary text.
const MIN_SECRET_BYTES: usize = 12;

#[derive(Clone)]
pub struct Keys {
    path: PathBuf,
    by_provider: BTreeMap<String, String>,
}

impl Keys {
    pub fn load(home: &Path) -> Result<Self> {
        let path = home.join(FILE);
        let stored = ConfigFile::read(&path)?.json()?;
        let is_valid = stored.is_null() || (stored.is_object() && stored.fields().all(|(_, key)| key.is_string()));
        ensure!(
            is_valid,
            "{} is damaged; write {{\"PROVIDER\": \"KEY\"}}, or delete it and store the keys again",
            path.display()
        );
        let by_provider = stored.fields().map(|(name, key)| (name.to_lowercase(), key.text().trim().into())).collect();
        Ok(Self { path, by_provider })
    }

    /// A key as it was pasted, without the quotes and spaces that come along.
    pub fn clean(typed: &str) -> Result<&str> {
        let key = typed.trim().trim_matches(['"', '\'']);
        ensure!(
            (1..=MAX_KEY_BYTES).contains(&key.len()) && key.chars().all(|letter| letter.is_ascii_graphic()),
            "that is no key, and nothing was stored; paste the key alone, on one line"
        );
        Ok(key)
    }

    pub fn get(&self, provider: &str) -> Option<&str> {
        self.by_provider.get(provider).map(String::as_str)
    }

    /// Whether `termigo login` has been used for it, and where that is kept.
    pub fn login(&self, name: &str) -> Option<PathBuf> {
        self.path.parent().map(|home| login_path(home, name)).filter(|path| path.exists())
    }

    pub fn values(&self) -> impl Iterator<Item = &String> {
        self.by_provider.values()
    }

    /// Keeps a key for this process only.
    pub fn lend(&mut self, provider: &str, key: &str) {
        self.by_provider.insert(provider.to_owned(), key.to_owned());
    }

    /// Stores the key, or removes it if there is none.
    pub fn store(home: &Path, provider: &str, key: Option<&str>) -> Result<()> {
        let _lock = stored::lock(&home.join(FILE));
        let Self { path, mut by_provider } = Self::load(home)?;
        match key {
            Some(key) => by_provider.insert(provider.into(), key.into()),
            None => by_provider.remove(provider),
        };
        stored::save(&path, &json::value(&by_provider)?, MAX_CONFIG_BYTES)
    }
}

pub fn login_path(home: &Path, name: &str) -> PathBuf {
    home.join("logins").join(format!("{name}.json"))
}

/// Its clones share what it learns, so a key that is entered later is hidden everywhere.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Rc<RefCell<Vec<String>>>,
}

impl Redactor {
    pub fn learn(&self, more: impl IntoIterator<Item = String>) {
        let mut secrets = self.secrets.borrow_mut();
        for secret in more.into_iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES) {
            // A log and a reply are redacted as JSON.
            let quoted = serde_json::Value::from(secret.as_str()).to_string();
            secrets.extend([quoted[1..quoted.len() - 1].to_owned(), secret]);
        }
        // Longest first, in case one holds another.
        secrets.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
    }

    /// Of headers or variables, those whose names say so. The last word counts, as in `Bearer TOKEN`.
    pub fn learn_from(&self, pairs: &[(String, String)]) {
        let secret = pairs.iter().filter(|(name, _)| super::carries_secret(name));
        self.learn(secret.filter_map(|(_, value)| Some(value.split_whitespace().last()?.to_owned())));
    }

    pub fn redact_json(&self, value: &serde_json::Value) -> serde_json::Value {
        json::parse(&self.redact(value.to_string())).unwrap_or_default()
    }

    pub fn redact(&self, text: String) -> String {
        self.secrets.borrow().iter().fold(text, |text, secret| {
            if text.contains(secret.as_str()) { text.replace(secret.as_str(), REDACTED) } else { text }
        })
    }
}
