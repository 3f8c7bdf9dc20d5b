//! Choosing a provider, its key and a model by questions: the first run, and `/provider`.

use std::path::Path;

use anyhow::{Result, ensure};
use ureq::http::Uri;

use super::{Models, models::KeyRejected};
use crate::{
    config::{Keys, ProviderSettings, Url, edit::Editor},
    platform::side_by_side,
    protocol::{Choice, Event, Question, Report, short_count},
    provider::{KeySource, Model, Provider},
    tools::User,
};

/// As the `model` setting, it means what `--local` does.
pub const THIS_DEVICE: &str = "local";
/// No provider's name has a space.
const ANOTHER_SERVER: &str = "another server";

pub enum Chosen {
    Model(Box<Model>),
    ThisDevice,
}

pub async fn choose_at_first_run(models: &mut Models, user: &User, home: &Path) -> Option<Chosen> {
    let mut guide = Guide { models, user, home, offers_device: true };
    guide.say("Welcome to termigo. Choose where its model runs; /provider changes that later.");
    guide.choose().await
}

pub async fn choose_beside_session(
    models: &mut Models,
    user: &User,
    home: &Path,
    name: Option<&str>,
) -> Result<Option<Chosen>> {
    let mut guide = Guide { models, user, home, offers_device: false };
    match name {
        Some(name) => guide.set_up(&name.to_lowercase(), None).await,
        None => Ok(guide.choose().await),
    }
}

pub fn as_choice(model: &Model) -> Choice {
    let window = model.facts.window.map(short_count);
    let price = model.facts.price.map(|price| format!("${}/{}", price.input, price.output));
    Choice::new(model.name(), window.into_iter().chain(price).collect::<Vec<_>>().join(" "))
}

struct Guide<'a> {
    models: &'a mut Models,
    user: &'a User,
    home: &'a Path,
    /// Setting that up needs the terminal to itself.
    offers_device: bool,
}

impl Guide<'_> {
    fn say(&self, text: impl Into<String>) {
        self.user.show(Event::Report { report: Report::Text(text.into()) });
    }

    /// Declining a later question leads back to the first.
    async fn choose(&mut self) -> Option<Chosen> {
        loop {
            let pick = Question::Pick { title: "Provider".into(), choices: self.providers().await, takes_other: false };
            let chosen = match self.user.ask_for_text(pick).await?.as_str() {
                THIS_DEVICE if self.offers_device => return Some(Chosen::ThisDevice),
                ANOTHER_SERVER => self.add_server().await,
                name => self.set_up(name, None).await,
            };
            match chosen {
                Ok(None) => {}
                Ok(chosen) => return chosen,
                Err(error) => self.user.error(format!("{error:#}")),
            }
        }
    }

    /// What works as it is comes first.
    async fn providers(&self) -> Vec<Choice> {
        let registry = &self.models.registry;
        let all = registry.reachable_names().into_iter().filter_map(|name| registry.provider(name).ok());
        let (mut local, others): (Vec<_>, Vec<_>) = all.partition(Provider::is_local_preset);
        local.dedup_by(|a, b| a.base_url == b.base_url);
        let running = side_by_side(local.into_iter().map(|provider| self.models.probe(provider)), usize::MAX).await;
        let (ready, keyless): (Vec<_>, Vec<_>) = others.into_iter().partition(Provider::is_usable);
        let (signed_out, keyless): (Vec<_>, Vec<_>) = keyless.into_iter().partition(Provider::is_subscription);
        let state = |provider: &Provider| match provider.key_source() {
            Some(KeySource::Variable) => "key found",
            Some(KeySource::Stored) => "key stored",
            Some(KeySource::Dotenv) => "key in .env",
            None if provider.login.is_some() => "signed in",
            None if provider.is_subscription() => "needs a sign-in",
            None if provider.is_usable() => "your server",
            None => "needs a key",
        };
        let describe = |provider: &Provider| Choice::new(&provider.name, state(provider));
        let running = running.into_iter().flatten().map(|model| Choice::new(model.provider.name, "running here"));
        let device = self.offers_device.then(|| Choice::new(THIS_DEVICE, "no key, a download").labelled("this device"));
        let last = device.into_iter().chain([Choice::new(ANOTHER_SERVER, "by its address")]);
        let last = last.chain(signed_out.iter().map(describe));
        ready.iter().map(describe).chain(running).chain(keyless.iter().map(describe)).chain(last).collect()
    }

    async fn add_server(&mut self) -> Result<Option<Chosen>> {
        let mut address = loop {
            let title = "Its address, such as http://pi.local:8080/v1".into();
            let Some(typed) = self.user.ask_for_text(Question::Line { title, is_secret: false }).await else {
                return Ok(None);
            };
            match Url::try_from(typed.trim().trim_end_matches('/').to_owned()) {
                Ok(address) => break address,
                Err(problem) => self.user.notice(problem),
            }
        };
        let uri: Uri = address.0.parse()?;
        if uri.path() == "/" && uri.query().is_none() {
            address.0 += "/v1";
        }
        let taken = self.models.registry.names();
        let mut names = (1..).map(|number: u32| if number == 1 { "server".into() } else { format!("server{number}") });
        let name = names.find(|name| !taken.contains(&name.as_str())).unwrap_or_default();
        self.set_up(&name, Some(address)).await
    }

    /// Nothing is kept until a model is chosen, except a key that the provider has accepted.
    async fn set_up(&mut self, name: &str, address: Option<Url>) -> Result<Option<Chosen>> {
        let mut trial = self.models.clone();
        if address.is_some() {
            trial.registry.add(name, ProviderSettings { base_url: address.clone(), ..ProviderSettings::default() });
        }
        let mut new_key = None;
        let listed = loop {
            let provider = trial.registry.provider(name)?;
            if provider.is_usable() {
                match trial.list_with_key_checked(provider.clone()).await {
                    Err(error) if error.is::<KeyRejected>() && provider.key_source() != Some(KeySource::Variable) => {
                        self.user.notice(format!(
                            "{name} {}",
                            if provider.has_key() { "rejected that key" } else { "wants a key" }
                        ));
                    }
                    Err(error) if error.is::<KeyRejected>() => return Err(error),
                    listed => break listed,
                }
            }
            ensure!(!provider.is_subscription() && provider.login.is_none(), provider.key_problem());
            let Some(key) = self.ask_for_key(name).await else { return Ok(None) };
            trial.registry.lend_key(name, &key);
            new_key = Some(key);
        };
        match &listed {
            Ok(_) if address.is_none() => self.keep_key(name, new_key.take())?,
            Ok(_) => {}
            Err(error) => self.user.notice(format!("{error:#}; you can still name a model, unchecked")),
        }
        let Some(model) = self.pick_model(&trial, trial.registry.provider(name)?, listed.unwrap_or_default()).await
        else {
            return Ok(None);
        };
        let mut editor = Editor::open(self.home)?;
        address.map_or(Ok(()), |address| editor.set(&format!("providers.{name}.base_url"), &address.0))?;
        editor.set("model", &model.name())?;
        editor.save()?;
        self.keep_key(name, new_key)?;
        *self.models = trial;
        self.say(format!("{} is now your default model.", model.name()));
        Ok(Some(Chosen::Model(Box::new(model))))
    }

    async fn ask_for_key(&self, name: &str) -> Option<String> {
        loop {
            let question = Question::Line { title: format!("Paste your {name} key; it is not shown"), is_secret: true };
            match Keys::clean(&self.user.ask_for_text(question).await?) {
                Ok(key) => return Some(key.to_owned()),
                Err(error) => self.user.notice(error.to_string()),
            }
        }
    }

    fn keep_key(&mut self, name: &str, key: Option<String>) -> Result<()> {
        let Some(key) = key else { return Ok(()) };
        Keys::store(self.home, name, Some(&key))?;
        self.models.registry.lend_key(name, &key);
        self.say("The new key is stored, for your eyes only.");
        Ok(())
    }

    /// The provider's usual model first, then those that the catalog knows to call tools.
    async fn pick_model(&self, models: &Models, provider: Provider, mut listed: Vec<Model>) -> Option<Model> {
        if listed.is_empty() {
            listed = models.known_of(&provider);
        }
        listed.sort_by_key(|model| {
            (Some(&model.id) != provider.default_model.as_ref(), model.facts.max_output.is_none())
        });
        let choices = listed.iter().map(|model| Choice::new(&model.id, as_choice(model).note)).collect();
        let id = self.user.ask_for_text(Question::Pick { title: "Model".into(), choices, takes_other: true }).await?;
        Some(listed.into_iter().find(|model| model.id == id).unwrap_or_else(|| models.catalog.model(provider, &id)))
    }
}
