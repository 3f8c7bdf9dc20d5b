//! Settings, stored keys and what the user has granted to a project. It knows no provider and no tool.

mod dotenv;
pub mod edit;
pub mod extensions;
mod file;
mod keys;
pub mod misnamed;
pub mod plugins;
mod project;
mod rule;
mod scripts;
pub mod stored;
mod variables;

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use ureq::http::{HeaderName, Uri};

pub use dotenv::Dotenv;
pub use file::{ConfigFile, MAX_CONFIG_BYTES};
pub use keys::{Keys, REDACTED, Redactor, login_path};
pub use project::Project;
pub use rule::Rule;
pub use scripts::Scripts;
pub use variables::{
    BOT_TOKEN_VARIABLE, SEARCH_KEY_VARIABLE, SERVER_TOKEN_VARIABLE, carries_secret, expand, expand_with, variables_in,
};

use crate::protocol::{Approval, Effort, Keymap, Protocol, Sandbox, Theme, ToolList, Upload};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object of settings")]
pub struct Settings {
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub approval: Option<Approval>,
    pub tools: Option<ToolList>,
    pub max_turns: Option<NonZeroU32>,
    pub max_cost: Option<Dollars>,
    /// Models to go on with, in this order, when the session's own fails.
    pub fallback: Vec<String>,
    /// Seconds for which a turn waits for the network.
    pub offline_wait: Option<u32>,
    pub checkpoint_mb: Option<u32>,
    pub permissions: Permissions,
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Key variables that commands may see.
    pub pass_env: Vec<String>,
    pub ca_file: Option<String>,
    /// Seconds of silence after which a stream counts as stalled.
    pub stall_timeout: Option<NonZeroU32>,
    pub max_retries: Option<u32>,
    pub catalog_url: Option<Url>,
    pub theme: Theme,
    pub keymap: Keymap,
    pub notify: Option<bool>,
    /// Seconds without a word from the user, after which they count as away.
    pub notify_after: Option<u32>,
    pub wake_lock: Option<bool>,
    pub detach_on_hangup: Option<bool>,
    pub routing: Routing,
    pub max_parallel_tasks: Option<NonZeroU32>,
    /// 0 allows no sub-agent, and 1 none of a sub-agent's own.
    pub max_task_depth: Option<u32>,
    /// Commands that stand in for those that `verify` would find.
    pub checks: Vec<String>,
    pub language_servers: BTreeMap<String, LanguageServer>,
    /// A URL, or a SQLite file. It may hold `${VARIABLE}`.
    pub databases: BTreeMap<String, String>,
    pub sandbox: Sandbox,
    /// Folders that the sandbox leaves open beside the workspace, such as a package cache.
    pub sandbox_writable: Vec<String>,
    pub traces: Traces,
    /// Command lines that start other coding agents. They may hold `{{task}}`.
    pub cli_agents: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with endpoint, headers and content")]
pub struct Traces {
    pub endpoint: Option<Url>,
    /// Values may hold `${VARIABLE}`.
    pub headers: BTreeMap<Header, String>,
    /// Whether prompts, answers and tool output go along.
    pub content: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with the models for plan, build, summary and subagent")]
pub struct Routing {
    pub plan: Option<String>,
    pub build: Option<String>,
    pub summary: Option<String>,
    pub subagent: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with command and extensions")]
pub struct LanguageServer {
    /// A command line. Its name stands in for it.
    pub command: Option<String>,
    pub extensions: Vec<String>,
    /// Seconds for which an edit waits for it.
    pub wait: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with the lists allow, ask and deny")]
pub struct Permissions {
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object with base_url, protocol and the like")]
pub struct ProviderSettings {
    pub protocol: Option<Protocol>,
    pub base_url: Option<Url>,
    pub api_key_env: Option<VariableName>,
    /// Values may hold `${VARIABLE}`.
    pub headers: BTreeMap<Header, String>,
    pub context_window: Option<NonZeroU64>,
    pub max_output_tokens: Option<NonZeroU64>,
    /// Whether its models get a PDF as it is.
    pub pdfs: Option<bool>,
    pub upload: Option<Upload>,
    /// The one that the vendor has issued for `termigo login`.
    pub client_id: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if amount > 0.0 { Ok(Self(amount)) } else { Err("expected dollars above 0, such as 0.50") }
    }
}

/// An http or https address without credentials, which would otherwise end up in errors and exports.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Url(pub String);

impl Url {
    /// The values in its query that may be a key.
    pub fn secrets(address: &str) -> impl Iterator<Item = &str> {
        let pairs =
            address.split_once('?').map_or("", |(_, query)| query).split('&').filter_map(|pair| pair.split_once('='));
        pairs.filter(|(name, _)| *name != "api-version").map(|(_, value)| value)
    }
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let uri = text.trim().parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        match uri.as_ref().and_then(Uri::authority) {
            None => Err("expected an address such as http://127.0.0.1:8080/v1"),
            Some(authority) if authority.as_str().contains('@') => {
                Err("an address cannot hold a password; send it in an Authorization header")
            }
            Some(_) => Ok(Self(text.trim().to_owned())),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableName(pub String);

impl TryFrom<String> for VariableName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err("expected the name of a variable, such as LAB_API_KEY, and not the key itself");
        }
        Ok(Self(text))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Header(pub String);

impl TryFrom<String> for Header {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        HeaderName::try_from(text).map(|name| Self(name.to_string())).map_err(|_| "not a valid header name")
    }
}

/// A database's URL without its password, and the password as it is written. It may hold any character.
pub fn split_login(address: &str) -> (String, Option<&str>) {
    let parts = || {
        let ((scheme, rest), place) =
            address.rsplit_once('@').and_then(|(start, place)| Some((start.split_once("://")?, place)))?;
        let (user, password) = rest.split_once(':')?;
        Some((format!("{scheme}://{user}@{place}"), Some(password)))
    };
    parts().unwrap_or((address.into(), None))
}

pub fn user_config_path(home: &Path) -> PathBuf {
    home.join("config.json")
}

/// The user's settings alone.
pub fn load_own(home: &Path) -> Result<Settings> {
    Ok(file::settings_in(&ConfigFile::read(&user_config_path(home))?.checked()?)?)
}

/// The user's settings, under those of the project if it is trusted, with the rules saved by "always".
pub fn load(home: &Path, project: &Project) -> Result<Settings> {
    let mut merged = ConfigFile::read(&user_config_path(home))?.checked()?;
    if let Some(file) = project.trusted_config() {
        merge(&mut merged, file.checked()?);
    }
    let mut settings = file::settings_in(&merged)?;
    settings.permissions.allow.extend_from_slice(project.saved_rules());
    Ok(settings)
}

/// Lists add up, so that a project cannot drop one of the user's deny rules.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(over)) => {
            for item in over {
                if !base.contains(&item) {
                    base.push(item);
                }
            }
        }
        (base, over) => *base = over,
    }
}
