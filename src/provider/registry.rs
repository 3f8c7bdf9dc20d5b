//! The providers that presets, environment and config add up to, and their keys.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use ureq::http::Uri;

use super::{
    KeySource, Provider,
    presets::{PLAIN, PRESETS, Preset},
};
use crate::{
    config::{
        BOT_TOKEN_VARIABLE, Dotenv, Keys, ProviderSettings, Redactor, SEARCH_KEY_VARIABLE, SERVER_TOKEN_VARIABLE,
        Settings, Url, carries_secret, expand, variables_in,
    },
    platform,
    protocol::{Protocol, Upload},
};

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
