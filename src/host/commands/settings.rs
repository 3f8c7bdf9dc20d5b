//! The commands that change one setting.

use std::{collections::HashSet, rc::Rc, str::FromStr, time::Duration};

use anyhow::{Result, anyhow, ensure};
use tokio::time::timeout;

use crate::{
    config::edit::Editor,
    host::{Chosen, Host, providers},
    protocol::{Approval, Choice, Effort, Keymap, Question, Report, Theme},
    provider::Model,
    store::Entry,
};

/// Other completions wait behind this one.
const COMPLETION_WAIT: Duration = Duration::from_secs(2);

/// One word out of a fixed list.
pub struct Setting {
    words: &'static [&'static str],
    /// One for each word, or none.
    notes: &'static [&'static str],
    get: fn(&Host) -> &'static str,
    set: fn(&Host, &str) -> Result<()>,
}

pub static EFFORT: Setting = Setting {
    words: Effort::WORDS,
    notes: &[],
    get: |host| host.agent().effort().map_or("the model's default", Effort::word),
    set: |host, word| host.agent().session.borrow_mut().record(Entry::Effort(parse(word)?)),
};

pub static APPROVAL: Setting = Setting {
    words: Approval::WORDS,
    notes: &["only reading", "also file changes", "all but deleting", "everything"],
    get: |host| host.agent().policy().approval.word(),
    set: |host, word| parse(word).map(|approval| host.agent().change_policy(|policy| policy.approval = approval)),
};

pub static THEME: Setting = Setting {
    words: Theme::WORDS,
    notes: &["its own colours", "for a dark screen", "for a light screen", "no colours"],
    get: |host| host.look.get().0.word(),
    set: |host, word| restyle(host, (parse(word)?, host.look.get().1), "theme", word),
};

pub static KEYMAP: Setting = Setting {
    words: Keymap::WORDS,
    notes: &["as in the shell", "Esc for normal mode"],
    get: |host| host.look.get().1.word(),
    set: |host, word| restyle(host, (host.look.get().0, parse(word)?), "keymap", word),
};

fn parse<T: FromStr<Err = String>>(word: &str) -> Result<T> {
    word.parse().map_err(|problem: String| anyhow!(problem))
}

fn restyle(host: &Host, look: (Theme, Keymap), key: &str, word: &str) -> Result<()> {
    host.look.set(look);
    host.show_look();
    Editor::save_one(&host.opener.home, key, &word.to_lowercase())
}

impl Setting {
    /// The present value comes first, so that Enter alone changes nothing.
    pub(super) fn choices(&self, host: &Host) -> Vec<Choice> {
        let notes = self.notes.iter().copied().chain(std::iter::repeat(""));
        let mut choices: Vec<_> = self.words.iter().zip(notes).map(|(word, note)| Choice::new(*word, note)).collect();
        choices.sort_by_key(|choice| choice.value != (self.get)(host));
        choices
    }

    pub(super) async fn run(&self, host: &Host, name: &str, word: &str) -> Result<Report> {
        let state = || format!("{name}: {}", (self.get)(host));
        let word = match word {
            "" => {
                let pick = Question::Pick { title: state(), choices: self.choices(host), takes_other: false };
                host.user.ask_for_text(pick).await
            }
            word => Some(word.to_owned()),
        };
        word.map_or(Ok(()), |word| (self.set)(host, &word))?;
        Ok(Report::Text(state()))
    }
}

pub(super) async fn model(host: &Host, name: &str) -> Result<Report> {
    let models = host.models();
    let name = match name {
        "" if host.user.is_present => {
            list_models(host).await.unwrap_or_else(|error| host.user.notice(format!("{error:#}")));
            host.user
                .ask_for_text(Question::Pick { title: "Model".into(), choices: known_models(host), takes_other: true })
                .await
        }
        name => Some(name.to_owned()).filter(|name| !name.is_empty()),
    };
    if let Some(name) = name {
        let listed = host.listed.borrow().clone();
        let model = match listed.iter().find(|model| model.name() == name || model.id == name) {
            Some(model) => model.clone(),
            None => models.named(&name).await?,
        };
        let is_served = |other: &Model| other.provider.name != model.provider.name || other.id == model.id;
        if !listed.is_empty() && !listed.iter().any(is_served) {
            host.user.notice(format!("{} does not list {}; /model shows what it has", model.provider.name, model.id));
        }
        adopt(host, model)?;
    }
    Ok(Report::Text(format!("model: {}", host.agent().model.borrow().name())))
}

/// Those that the catalog knows to call tools come first.
async fn list_models(host: &Host) -> Result<()> {
    let provider = host.agent().model.borrow().provider.clone();
    let mut listed = host.models().list(provider).await?;
    listed.sort_by_key(|model| model.facts.max_output.is_none());
    host.listed.replace(listed);
    Ok(())
}

/// Only a server of the user's own is asked while they type. A vendor's list can be a megabyte, and is in the catalog.
pub(super) async fn prepare_completion(host: &Host) {
    let provider = host.agent().model.borrow().provider.clone();
    let is_listed = host.listed.borrow().iter().any(|model| model.provider.name == provider.name);
    if !is_listed && host.models().known_of(&provider).is_empty() {
        let _ = timeout(COMPLETION_WAIT, list_models(host)).await;
    }
}

pub(super) async fn provider(host: &Host, name: &str) -> Result<Report> {
    ensure!(host.user.is_present, "/provider asks questions; in a script, use `termigo config` and -m");
    let mut models = host.models().as_ref().clone();
    let wanted = Some(name).filter(|name| !name.is_empty());
    let chosen = providers::choose_beside_session(&mut models, &host.user, &host.opener.home, wanted).await;
    host.models.replace(Rc::new(models));
    match chosen? {
        Some(Chosen::Model(model)) => adopt(host, *model).map(|()| Report::Nothing),
        _ => Ok(Report::Text(format!("model: {}", host.agent().model.borrow().name()))),
    }
}

fn adopt(host: &Host, model: Model) -> Result<()> {
    let agent = host.agent();
    agent.session.borrow_mut().record(Entry::Model(model.name()))?;
    agent.model.replace(model);
    agent.fallbacks.dismiss();
    Ok(())
}

pub(super) fn known_models(host: &Host) -> Vec<Choice> {
    let current = host.agent().model.borrow().clone();
    let mut seen = HashSet::new();
    let (listed, known) = (host.listed.borrow(), host.models().known());
    [&current]
        .into_iter()
        .chain(listed.iter())
        .chain(&known)
        .filter(|model| seen.insert(model.name()))
        .map(providers::as_choice)
        .collect()
}

pub(super) fn provider_names(host: &Host) -> Vec<Choice> {
    host.models().registry.reachable_names().into_iter().map(|name| Choice::new(name, "")).collect()
}
