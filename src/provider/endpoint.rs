//! One provider as it is set up: its address, its credentials, and the requests that are not for a model.

use std::path::PathBuf;

use serde_json::Value;

use super::{
    Lenient,
    catalog::Facts,
    presets::{Preset, Quirks},
};
use crate::{
    config::Url,
    net,
    protocol::{Protocol, Upload},
};

#[derive(Clone)]
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub base_url: String,
    /// The preset whose catalog entries apply.
    pub vendor: Option<&'static str>,
    pub default_model: Option<String>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub upload: Upload,
    pub(super) pdfs: Option<bool>,
    pub(super) quirks: Quirks,
    pub(super) key: Option<(String, KeySource)>,
    pub key_variable: Option<String>,
    pub(super) needs_key: bool,
    /// Where the sign-in is kept that stands in for any key.
    pub login: Option<PathBuf>,
    pub(super) preset: Option<&'static Preset>,
    pub(super) headers: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KeySource {
    Variable,
    Stored,
    Dotenv,
}

#[derive(Clone)]
pub struct Model {
    pub provider: Provider,
    pub id: String,
    pub facts: Facts,
}

impl Model {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider.name, self.id)
    }

    pub fn origin(&self) -> String {
        format!("{}:{}", self.provider.protocol, self.name())
    }
}

impl Provider {
    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn key_source(&self) -> Option<KeySource> {
        self.key.as_ref().map(|(_, source)| *source)
    }

    pub fn is_preset(&self) -> bool {
        self.preset.is_some()
    }

    /// Whether it takes no key, only a sign-in.
    pub fn is_subscription(&self) -> bool {
        self.preset.is_some_and(|preset| preset.quirks.is_subscription)
    }

    pub fn has_paid_key(&self) -> bool {
        let has_any = self.has_key() || !self.headers.is_empty() || Url::secrets(&self.base_url).next().is_some();
        self.login.is_none() && has_any && !self.is_local_preset()
    }

    pub fn is_local_preset(&self) -> bool {
        self.preset.is_some_and(|preset| preset.key_variable.is_empty()) && !self.is_subscription()
    }

    /// False for a vendor that would surely refuse.
    pub fn is_usable(&self) -> bool {
        self.has_key() || self.login.is_some() || !self.needs_key
    }

    pub fn key_problem(&self) -> String {
        let name = &self.name;
        let store = format!("`termigo config set-key {name}`");
        match (self.key_source(), &self.key_variable) {
            _ if self.login.is_some() => format!("{name} no longer accepts your sign-in; run `termigo login {name}`"),
            _ if self.is_subscription() => format!("{name} needs a sign-in; run `termigo login {name}`"),
            (Some(KeySource::Variable), Some(variable)) => {
                format!("{name} rejected the key in {variable}; set that to a valid key")
            }
            (Some(KeySource::Dotenv), Some(variable)) => {
                format!("{name} rejected {variable} from .env; mend it there, or store a key with {store}")
            }
            (Some(_), _) => format!("{name} rejected the stored key; replace it with {store}"),
            (None, Some(variable)) => format!("{name} needs a key; set {variable}, or store one with {store}"),
            (None, None) => format!("{name} needs a valid key; store one with {store}"),
        }
    }

    /// A GET with this provider's credentials. The user's own headers win over termigo's.
    pub(super) fn request(&self, path: &str, extra: &[(&str, &str)]) -> net::Request {
        let (base, query) = self.base_url.split_once('?').unwrap_or((&self.base_url, ""));
        // People copy the whole endpoint from a server's documentation.
        let base = base.trim_end_matches('/');
        let base = ["/chat/completions", "/responses", "/messages"]
            .iter()
            .find_map(|endpoint| base.strip_suffix(endpoint))
            .unwrap_or(base);
        let mut url = format!("{base}{path}");
        if !query.is_empty() {
            url = format!("{url}{}{query}", if path.contains('?') { '&' } else { '?' });
        }
        let mut headers: Vec<_> = extra.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        let (key_header, scheme) = match self.protocol {
            Protocol::Chat | Protocol::Responses => ("authorization", "Bearer "),
            Protocol::Gemini => ("x-goog-api-key", ""),
            Protocol::Messages => {
                headers.push(("anthropic-version".into(), "2023-06-01".into()));
                ("x-api-key", "")
            }
        };
        headers.extend(self.key.iter().map(|(key, _)| (key_header.to_owned(), format!("{scheme}{key}"))));
        headers.retain(|(name, _)| self.headers.iter().all(|(own, _)| own != name));
        headers.extend_from_slice(&self.headers);
        net::Request { url, headers, body: None }
    }

    /// For a vendor that lists its models to anybody, a request that needs a valid key.
    pub fn key_check_request(&self) -> Option<net::Request> {
        self.quirks.key_check_path.map(|path| self.request(path, &[]))
    }

    pub fn list_request(&self) -> net::Request {
        let path = match self.protocol {
            Protocol::Gemini => "/models?pageSize=1000",
            Protocol::Messages => "/models?limit=1000",
            Protocol::Chat | Protocol::Responses => "/models",
        };
        self.request(path, &[])
    }

    /// The ids in the answer to `list_request`, each with its window if the server tells it.
    pub fn read_list(body: &[u8]) -> Option<Vec<(String, Option<u64>)>> {
        let listing: Value = serde_json::from_slice(body).ok()?;
        let models = listing["data"].as_array().or(listing["models"].as_array())?;
        let read = |model: &Value| {
            let id = model["id"]
                .as_str()
                .or(model["slug"].as_str())
                .unwrap_or(model["name"].text().trim_start_matches("models/"));
            let windows = [
                &model["context_length"],
                &model["context_window"],
                &model["inputTokenLimit"],
                &model["meta"]["n_ctx"],
            ];
            (!id.is_empty()).then(|| (id.to_owned(), windows.into_iter().find_map(Value::as_u64)))
        };
        Some(models.iter().filter_map(read).collect())
    }
}
