//! The providers that presets, environment and config add up to, and their keys.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use ureq::http::Uri;

use super::{
    Failure, FailureKind, Lenient,
    catalog::Facts,
    presets::{PLAIN, PRESETS, Preset, Quirks},
};
use crate::{
    auth,
    config::{
        BOT_TOKEN_VARIABLE, Dotenv, Keys, ProviderSettings, Redactor, SEARCH_KEY_VARIABLE, SERVER_TOKEN_VARIABLE,
        Settings, Url, carries_secret, expand, variables_in,
    },
    net, platform,
    protocol::{Protocol, Upload, json},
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
    key: Option<(String, KeySource)>,
    pub key_variable: Option<String>,
    needs_key: bool,
    /// Where the sign-in is kept that stands in for any key.
    pub login: Option<PathBuf>,
    preset: Option<&'static Preset>,
    headers: Vec<(String, String)>,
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

    /// Puts the sign-in's token on a request. One that is there already counts as rejected. False if there is no new one.
    pub async fn authorize(
        &self,
        request: &mut net::Request,
        settings: &Settings,
        redactor: &Redactor,
    ) -> Result<bool, Failure> {
        let Some(path) = &self.login else { return Ok(false) };
        let rejected =
            request.headers.extract_if(.., |(name, _)| name == "authorization").last().map(|(_, value)| value);
        let refused = |why: String| Failure::new(FailureKind::BadKey, why);
        let bearer = auth::bearer(path, settings, redactor, rejected.as_deref()).await;
        let bearer = bearer.map_err(|error| {
            error.downcast::<net::Error>().map_or_else(|error| refused(error.to_string()), Failure::from)
        })?;
        let bearer = bearer.ok_or_else(|| refused("you have signed out".into()))?;
        let is_new = rejected.as_ref() != Some(&bearer);
        request.headers.push(("authorization".into(), bearer));
        Ok(is_new)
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
        let listing: Value =
            serde_json::from_slice(Some(body).filter(|body| !json::has_too_many_values(body))?).ok()?;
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

#[derive(Clone)]
pub struct Registry {
    configured: BTreeMap<String, ProviderSettings>,
    keys: Keys,
    dotenv: Dotenv,
    /// Knows every key that this does.
    pub redactor: Redactor,
}

impl Registry {
    pub fn new(settings: &Settings, keys: Keys) -> Self {
        let (dotenv, redactor) = Default::default();
        let registry = Self { configured: settings.providers.clone(), keys, dotenv, redactor };
        registry.redactor.learn(registry.secrets());
        registry
    }

    /// Adds a provider for this process only.
    pub fn add(&mut self, name: &str, settings: ProviderSettings) {
        self.redactor.learn(settings.base_url.iter().flat_map(|address| Url::secrets(&address.0)).map(str::to_owned));
        self.configured.insert(name.to_owned(), settings);
    }

    /// Gives a provider a key for this process only.
    pub fn lend_key(&mut self, name: &str, key: &str) {
        self.redactor.learn([key.to_owned()]);
        self.keys.lend(name, key);
    }

    /// Its keys serve the providers that have no other.
    pub fn fall_back_on(&mut self, dotenv: Dotenv) {
        self.redactor.learn(dotenv.0.values().cloned());
        self.dotenv = dotenv;
    }

    /// Presets in their order of preference, then the user's own.
    pub fn names(&self) -> Vec<&str> {
        let own = self.configured.keys().map(String::as_str).filter(|name| preset(name).is_none());
        PRESETS.iter().map(|preset| preset.name).chain(own).collect()
    }

    /// All but the entries that have no address, such as the one that only sets the window of `--local`.
    pub fn reachable_names(&self) -> Vec<&str> {
        let has_address = |name: &&str| {
            preset(name).is_some() || self.configured.get(*name).is_some_and(|own| own.base_url.is_some())
        };
        self.names().into_iter().filter(has_address).collect()
    }

    /// Whether `OPENAI_BASE_URL` or `OPENAI_MODEL` shows that the user means this provider, whatever keys there are.
    pub fn is_chosen_by_variable(&self, name: &str) -> bool {
        name == "openai" && (address_variable(name).is_some() || platform::variable("OPENAI_MODEL").is_some())
    }

    pub fn provider(&self, name: &str) -> Result<Provider> {
        let name = name.to_lowercase();
        let has_own_address = self.configured.get(&name).is_some_and(|own| own.base_url.is_some());
        // A sign-in goes to its vendor and nowhere else.
        let named = preset(&name).filter(|preset| !(preset.quirks.is_subscription && has_own_address));
        let is_subscription = named.is_some_and(|preset| preset.quirks.is_subscription);
        let login = (is_subscription || name == "xai" && !has_own_address).then(|| self.keys.login(&name)).flatten();
        if named.is_none() && !self.configured.contains_key(&name) {
            bail!(
                "there is no provider {name}; use one of {}, or add it with `termigo config set providers.{name}.base_url URL`",
                self.names().join(", ")
            );
        }
        let own = self.configured.get(&name).cloned().unwrap_or_default();
        let redirected = match address_variable(&name).filter(|_| own.base_url.is_none()) {
            Some((variable, address)) => {
                Some(Url::try_from(address).map_err(|problem| anyhow::anyhow!("{variable}: {problem}"))?.0)
            }
            None => None,
        };
        let base_url =
            own.base_url.clone().map(|url| url.0).or(redirected.clone()).or(named.map(|preset| preset.base_url.into()));
        let base_url = base_url.with_context(|| {
            format!("{name} has no address; run `termigo config set providers.{name}.base_url URL`")
        })?;

        let by_host =
            PRESETS.iter().find(|preset| !preset.key_variable.is_empty() && host(preset.base_url) == host(&base_url));
        // OPENAI_BASE_URL is how people reach any compatible server, which has neither OpenAI's API nor its models.
        let is_stand_in = redirected.is_some() && by_host.is_none_or(|preset| preset.name != name);
        let named_vendor = named.filter(|_| !(is_stand_in && name == "openai"));
        let vendor = by_host.or(named_vendor);
        let protocol = match by_host {
            Some(preset) if preset.name == "openai" => Protocol::Responses,
            _ => own.protocol.or(named_vendor.map(|preset| preset.protocol)).unwrap_or(Protocol::Chat),
        };
        let quirks = vendor.map_or(PLAIN, |preset| preset.quirks);
        // A gateway that goes by a vendor's name need not take what the vendor does.
        let usual_upload = by_host.filter(|preset| preset.protocol == protocol && login.is_none());
        let upload = own.upload.or(usual_upload.map(|preset| preset.quirks.upload)).unwrap_or(Upload::Plain);
        if upload == Upload::WebSocket && protocol != Protocol::Responses {
            bail!("providers.{name}.upload: only the protocol responses has a WebSocket; choose plain or gzip");
        }
        let preset_variable = named.map(|preset| preset.key_variable).filter(|variable| !variable.is_empty());
        let key_variable = own.api_key_env.clone().map(|variable| variable.0).or(preset_variable.map(str::to_owned));
        // A key that was stored for the vendor does not follow a variable to another host.
        let stored = self.keys.get(&name).filter(|_| !is_stand_in).map(str::to_owned);
        let model_variable = (name == "openai").then(|| platform::variable("OPENAI_MODEL")).flatten();
        let headers = own.headers.iter().map(|(header, value)| Ok((header.0.clone(), expand(value)?)));
        let headers: Vec<_> = headers.collect::<Result<_>>().with_context(|| format!("providers.{name}.headers"))?;
        let in_variable = key_variable.as_deref().and_then(platform::variable).map(|key| (key, KeySource::Variable));
        let in_dotenv = key_variable.as_ref().and_then(|variable| self.dotenv.0.get(variable).cloned());
        Ok(Provider {
            protocol,
            vendor: vendor.map(|preset| preset.name),
            default_model: model_variable
                .or(vendor.map(|preset| preset.default_model.to_owned()).filter(|id| !id.is_empty())),
            context_window: own.context_window.map(u64::from),
            max_output_tokens: own.max_output_tokens.map(u64::from).or(quirks.output_limit),
            upload,
            pdfs: own.pdfs,
            quirks,
            key: in_variable
                .or(stored.map(|key| (key, KeySource::Stored)))
                .or(in_dotenv.map(|key| (key, KeySource::Dotenv)))
                .filter(|_| login.is_none() && !is_subscription),
            login,
            preset: named,
            key_variable,
            needs_key: is_subscription || by_host.is_some() && headers.is_empty(),
            headers,
            base_url,
            name,
        })
    }

    /// The variables that hold providers' keys, which commands must not see.
    pub fn key_variables(&self) -> Vec<String> {
        let presets = PRESETS.iter().map(|preset| preset.key_variable).filter(|variable| !variable.is_empty());
        let own = self.configured.values().flat_map(|provider| {
            let in_headers = provider
                .headers
                .iter()
                .filter(|(name, _)| carries_secret(&name.0))
                .flat_map(|(_, value)| variables_in(value));
            provider.api_key_env.iter().map(|variable| variable.0.as_str()).chain(in_headers)
        });
        presets
            .chain(own)
            .chain([SEARCH_KEY_VARIABLE, SERVER_TOKEN_VARIABLE, BOT_TOKEN_VARIABLE])
            .map(str::to_owned)
            .collect()
    }

    fn secrets(&self) -> Vec<String> {
        let headers =
            self.configured.values().flat_map(|provider| &provider.headers).filter(|(name, _)| carries_secret(&name.0));
        // The last word, so that `Bearer TOKEN` hides the token by itself too.
        let in_headers = headers
            .filter_map(|(_, value)| Some(value.split_whitespace().last()?.to_owned()))
            .filter(|word| !word.contains("${"));
        let in_variables = self.key_variables().into_iter().filter_map(|variable| platform::variable(&variable));
        let addresses = self.configured.values().filter_map(|provider| provider.base_url.as_ref());
        let in_addresses = addresses.flat_map(|address| Url::secrets(&address.0)).map(str::to_owned);
        in_variables.chain(in_headers).chain(in_addresses).chain(self.keys.values().cloned()).collect()
    }
}

fn preset(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name)
}

/// The variables by which the vendors' own SDKs are pointed elsewhere, with the address that each means.
fn address_variable(provider: &str) -> Option<(&'static str, String)> {
    match provider {
        "openai" => Some(("OPENAI_BASE_URL", platform::variable("OPENAI_BASE_URL")?)),
        "anthropic" => {
            let address = platform::variable("ANTHROPIC_BASE_URL")?;
            Some(("ANTHROPIC_BASE_URL", format!("{}/v1", address.trim_end_matches('/').trim_end_matches("/v1"))))
        }
        _ => None,
    }
}

fn host(url: &str) -> Option<String> {
    Some(url.parse::<Uri>().ok()?.host()?.to_ascii_lowercase())
}
