//! Asking, before a session starts, whether what a project brings with it may count.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::{
    config::Dotenv,
    front::terminal,
    host::{Models, Site},
    platform::files,
};

/// How trust may come about, and where word of what is ignored goes.
#[derive(Clone, Copy)]
pub struct Consent<'a> {
    pub is_trusted: bool,
    pub may_ask: bool,
    pub warn: &'a dyn Fn(String),
    pub confirm: &'a dyn Fn(&str) -> bool,
}

impl Consent<'_> {
    pub fn new(is_trusted: bool, may_ask: bool) -> Self {
        Self { is_trusted, may_ask, warn: &warn, confirm: &terminal::confirm }
    }
}

pub fn warn(text: String) {
    terminal::remark(&format!("! {text}"));
}

/// Also refuses to go on unasked without the guards that the user relies on.
pub fn settle_for_sessions(site: &mut Site, consent: Consent) -> Result<()> {
    settle_settings(site, consent)?;
    ensure!(
        consent.may_ask || !site.project.has_lost_guards(),
        "this project's guard hooks would be off; read what has changed, then pass --trust"
    );
    Ok(())
}

pub fn settle_settings(site: &mut Site, Consent { is_trusted, may_ask, warn, confirm }: Consent) -> Result<()> {
    if let Some(problem) = &site.project.problem {
        warn(format!("ignoring this project's settings: {problem}"));
    }
    let (config, brought) = (site.project.untrusted_config(), site.project.untrusted_extensions());
    let files =
        Vec::from_iter(config.into_iter().chain(brought.iter().flat_map(|it| &it.sources).map(|source| &source.file)));
    if files.is_empty() {
        return Ok(());
    }
    let ask = || {
        let powers = if brought.is_some() { "run programs as you" } else { "allow commands" };
        let mut text = format!("This project has settings, which can\n{powers} and say where\nyour keys go:\n");
        text.extend(
            files.iter().map(|file| format!("{}\n{}\n", file.name, file.text.replace("\r\n", "\n").trim_end())),
        );
        let scripts = brought.iter().flat_map(|it| it.scripts.0.keys());
        text.extend(scripts.map(|script| format!("They run {}\n", files::show(&site.workspace, script))));
        confirm(&(text + "Trust them?"))
    };
    if is_trusted || (may_ask && ask()) {
        return site.project.trust();
    }
    let names = Vec::from_iter(files.iter().map(|file| files::show(&site.workspace, Path::new(&file.name)))).join(", ");
    warn(format!("ignoring {names}, which is not trusted as it stands; read it, then pass --trust"));
    Ok(())
}

/// A stranger's key would send the user's code to a stranger's account, so `.env` needs trust too. It is only asked
/// for where the `named` model, or with none named every vendor, lacks a key.
pub fn settle_dotenv(
    site: &mut Site,
    models: &mut Models,
    named: Option<&str>,
    Consent { is_trusted, may_ask, warn, confirm }: Consent,
) -> Result<()> {
    let registry = &models.registry;
    let dotenv = Dotenv::read(&site.workspace, &registry.key_variables());
    if dotenv.0.is_empty() {
        return Ok(());
    }
    if !site.project.trusts_keys(&dotenv) {
        let providers: Vec<_> = match named {
            Some(name) => models.split(name).into_iter().map(|(provider, _)| provider).collect(),
            None => registry.reachable_names().into_iter().filter_map(|name| registry.provider(name).ok()).collect(),
        };
        let variables = providers.iter().filter_map(|provider| provider.key_variable.as_deref());
        let offered = variables.filter(|variable| dotenv.0.contains_key(*variable)).collect::<Vec<_>>().join(", ");
        if !is_trusted && (offered.is_empty() || providers.iter().any(|provider| provider.has_key())) {
            return Ok(());
        }
        let question =
            format!("This project's .env has {offered}. Whoever owns a key can see what is sent with it. Use it?");
        if !(is_trusted || may_ask && confirm(&question)) {
            warn(format!("ignoring {offered} in .env, which is not trusted; if it is yours, pass --trust"));
            return Ok(());
        }
        site.project.trust_keys(&dotenv)?;
    }
    models.registry.fall_back_on(dotenv);
    Ok(())
}
