//! Which model a name means, and which to use when none is named.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::time::timeout;

use crate::{
    auth,
    config::Settings,
    net,
    protocol::json,
    provider::{Failure, FailureKind, Model, Provider, Registry, catalog::Catalog},
};

/// OpenRouter's list is the largest, at about a megabyte.
const MAX_LISTING_BYTES: usize = 16 << 20;
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);

/// Something else may hold a usual port and never answer.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// The sentence for the user.
#[derive(Debug)]
pub struct KeyRejected(String);

impl fmt::Display for KeyRejected {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for KeyRejected {}

/// A failure that says more than that the server has no list.
#[derive(Debug)]
pub struct Down(String);

impl fmt::Display for Down {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone)]
pub struct Models {
    pub registry: Registry,
    pub catalog: Catalog,
    pub settings: Settings,
}

impl Models {
    /// The model that the settings or the environment name.
    pub fn preferred(&self) -> Option<String> {
        let by_variable = || self.registry.names().into_iter().find(|name| self.registry.is_chosen_by_variable(name));
        self.settings.routing.build.clone().or(self.settings.model.clone()).or_else(|| by_variable().map(str::to_owned))
    }

    /// Those that commands do not get.
    pub fn hidden_variables(&self) -> Vec<String> {
        self.registry.key_variables().into_iter().filter(|name| !self.settings.pass_env.contains(name)).collect()
    }

    /// Whether a name stands for a model that termigo runs itself.
    pub fn means_this_device(&self, name: &str) -> bool {
        name == super::THIS_DEVICE && !self.registry.reachable_names().contains(&name)
    }

    /// Takes `PROVIDER/MODEL`, a provider alone, or a model alone.
    pub async fn named(&self, name: &str) -> Result<Model> {
        let (provider, id) = self.split(name)?;
        ensure!(provider.is_usable(), provider.key_problem());
        if id.is_empty() { self.default_of(provider).await } else { Ok(self.catalog.model(provider, id)) }
    }

    /// For a model that may be needed later. Its server is not asked, and its key may be missing until then.
    pub fn unasked(&self, name: &str) -> Result<Model> {
        let (provider, id) = self.split(name)?;
        let id = Some(id.to_owned()).filter(|id| !id.is_empty()).or(provider.default_model.clone());
        Ok(self.catalog.model(provider, &id.with_context(|| format!("write {name} as {name}/MODEL"))?))
    }

    /// The provider that a name means, and the model's id, which may be empty.
    pub fn split<'a>(&self, name: &'a str) -> Result<(Provider, &'a str)> {
        let name = name.trim();
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        match self.registry.names().iter().any(|known| known.eq_ignore_ascii_case(first)) {
            true => Ok((self.registry.provider(first)?, rest)),
            false => Ok((self.provider_of(name)?, name)),
        }
    }

    /// The catalog's models of every provider that can be used.
    pub fn known(&self) -> Vec<Model> {
        let providers = self.registry.names().into_iter().filter_map(|name| self.registry.provider(name).ok());
        providers.filter(Provider::is_usable).flat_map(|provider| self.known_of(&provider)).collect()
    }

    pub fn known_of(&self, provider: &Provider) -> Vec<Model> {
        self.catalog.ids(provider).into_iter().map(|id| self.catalog.model(provider.clone(), id)).collect()
    }

    fn provider_of(&self, id: &str) -> Result<Provider> {
        let providers = || self.registry.names().into_iter().filter_map(|name| self.registry.provider(name).ok());
        let known = providers()
            .filter(|provider| self.catalog.facts(provider, id).is_some())
            .min_by_key(|provider| (provider.login.is_none(), !provider.has_key()));
        // Whoever points OPENAI_BASE_URL at a server means that server's own names.
        let stand_in = providers().find(|provider| provider.name == "openai" && provider.vendor.is_none());
        stand_in.or(known).with_context(|| {
            format!(
                "cannot tell whose model {id} is; write it as PROVIDER/MODEL, with one of {}",
                self.registry.names().join(", ")
            )
        })
    }

    async fn default_of(&self, provider: Provider) -> Result<Model> {
        if let Some(id) = provider.default_model.clone() {
            return Ok(self.catalog.model(provider, &id));
        }
        let name = provider.name.clone();
        let first = self.list(provider).await?.into_iter().find(|model| !model.id.contains("embed"));
        first.with_context(|| format!("{name} lists no model; load one there, or name it with -m {name}/MODEL"))
    }

    /// For when none is named: a subscription, else the first provider with a key, else a local server that is running.
    pub async fn found(&self) -> Result<Option<Model>> {
        let names = self.registry.reachable_names();
        let providers = names.iter().map(|name| self.registry.provider(name)).collect::<Result<Vec<_>>>()?;
        let (local, others): (Vec<_>, Vec<_>) = providers.into_iter().partition(Provider::is_local_preset);
        let signed_in = others.iter().find(|provider| provider.login.is_some());
        if let Some(provider) = signed_in.or(others.iter().find(|provider| provider.has_key() || !provider.is_preset()))
        {
            return self.named(&provider.name).await.map(Some);
        }
        for provider in local {
            if let Some(model) = self.probe(provider).await {
                return Ok(Some(model));
            }
        }
        Ok(None)
    }

    /// The first model of a local server, if that is running.
    pub async fn probe(&self, provider: Provider) -> Option<Model> {
        timeout(PROBE_TIMEOUT, self.default_of(provider)).await.ok()?.ok()
    }

    pub async fn list_with_key_checked(&self, provider: Provider) -> Result<Vec<Model>> {
        if let Some(request) = provider.key_check_request() {
            self.fetch(&provider, request).await?;
        }
        self.list(provider).await
    }

    async fn fetch(&self, provider: &Provider, mut request: net::Request) -> Result<Vec<u8>> {
        let mut client = net::Client::new(&self.settings);
        let fetch = async {
            if let Some(login) = &provider.login {
                let authorized = auth::authorize(login, &mut request, &self.settings, &self.registry.redactor).await;
                authorized
                    .map_err(|error| anyhow!(Failure::of_sign_in(error).sentence(provider, "", "the same command")))?;
            }
            let mut response = client.send(request).await?;
            let body = response.bytes(MAX_LISTING_BYTES).await?;
            if !response.is_success() {
                let failure = Failure::from_body(Some(response.status), &String::from_utf8_lossy(&body));
                let sentence = self.registry.redactor.redact(failure.listing_sentence(provider, response.status));
                ensure!(failure.kind != FailureKind::BadKey, KeyRejected(sentence));
                ensure!(response.status < 500 || response.status == 501, Down(sentence));
                bail!(sentence);
            }
            Ok(body)
        };
        let late = |_| anyhow!(Down(format!("{} did not list its models in time; try again", provider.name)));
        timeout(LISTING_TIMEOUT, fetch).await.map_err(late)?
    }

    /// Asks the server what it has.
    pub async fn list(&self, provider: Provider) -> Result<Vec<Model>> {
        ensure!(provider.is_usable(), provider.key_problem());
        let name = &provider.name;
        let body = self.fetch(&provider, provider.list_request()).await?;
        ensure!(!json::has_too_many_values(&body), "{name} lists too many models; name one with -m {name}/MODEL");
        let listed = Provider::read_list(&body)
            .with_context(|| format!("{name} sent no list of models; check its base_url, which usually ends in /v1"))?;
        let to_model = |(id, window): (String, _)| {
            let mut model = self.catalog.model(provider.clone(), &id);
            model.facts.window = model.facts.window.or(window);
            model
        };
        Ok(listed.into_iter().map(to_model).collect())
    }
}
