//! `termigo service`: keeping `termigo serve` running. Either manager starts one script, which holds all the rest.

mod manager;

use std::{
    env, fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    launch::Launch,
    serve,
    subcommand::{Given, SESSION_FLAGS, Subcommand},
    telegram, trust,
};
use crate::{
    config::{MAX_CONFIG_BYTES, SERVER_TOKEN_VARIABLE},
    front::{
        EXIT_DONE, EXIT_FAILED, qr,
        telegram::Ledger,
        terminal::{self, say},
    },
    host::{Models, schedule},
    platform::{self, device, files},
    policy::shell::quote,
    protocol::{counted, words::has_word},
};
use manager::Manager;

/// Beside the keys, what a login has and a service would lack.
const KEPT_VARIABLES: &str = "HOME PATH LANG TZ TERMIGO_HOME OPENAI_BASE_URL OPENAI_MODEL ANTHROPIC_BASE_URL OLLAMA_HOST SSL_CERT_FILE HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY";
const LINK_LINE: &str = "# link: ";

pub const SERVICE: Subcommand = Subcommand {
    name: "service",
    about: "keep serve running",
    words: &[
        ("install", "in this folder, with\nthese options"),
        ("status", "and its link"),
        ("remove", "stop it for good"),
        serve::HOST,
        serve::PORT,
        serve::ALLOW_HOST,
        serve::WITH_BOT,
        SESSION_FLAGS,
    ],
    run: |given| Box::pin(Launch::run(given.flags.clone(), async |launch| run(given, launch).await)),
};

fn script_path(home: &Path) -> PathBuf {
    home.join("service.sh")
}

fn saved_script(home: &Path) -> String {
    files::read_text(&script_path(home), MAX_CONFIG_BYTES).ok().flatten().unwrap_or_default()
}

fn saved_link(home: &Path) -> Option<String> {
    saved_script(home).lines().find_map(|line| line.strip_prefix(LINK_LINE)).map(str::to_owned)
}

async fn run(given: &Given, launch: &Rc<Launch>) -> Result<u8> {
    let home = platform::termigo_home()?;
    let manager = || Manager::find(launch.supervisor.clone(), &home);
    match given.operands().as_slice() {
        ["install"] => install(given, launch, &manager()?).await,
        [] | ["status"] if given.spelled().is_empty() => status(&home, &manager()?).await,
        ["remove"] if given.spelled().is_empty() => {
            let manager = manager()?;
            ensure!(manager.is_installed() || script_path(&home).exists(), "the service is not installed");
            manager.remove().await?;
            let _ = fs::remove_file(script_path(&home));
            say("Removed. Sessions and the schedule are kept.")?;
            Ok(EXIT_DONE)
        }
        _ => bail!(given.misuse()),
    }
}

async fn install(given: &Given, launch: &Rc<Launch>, manager: &Manager) -> Result<u8> {
    let address = serve::address(given)?;
    ensure!(address.port() != 0, "a service needs a --port that stays the same");
    let (site, models) = launch.prepare(terminal::is_interactive()).await?;
    if given.has("telegram") {
        let account = telegram::account(&site.home, &models)?;
        let ledger = Ledger::new(&site.home, &account.token);
        if ledger.chats().is_empty() {
            crate::front::telegram::invite(&account, &ledger).await?;
        }
    }
    // A phone's bookmark stays good through another install.
    let saved = saved_link(&site.home).filter(|_| platform::variable(SERVER_TOKEN_VARIABLE).is_none());
    let saved =
        saved.and_then(|link| Some(form_urlencoded::parse(link.split_once('#')?.1.as_bytes()).next()?.1.into_owned()));
    let token = saved.map_or_else(serve::token, Ok)?;
    let (path, mut variables) = (script_path(&site.home), variables(&models));
    variables.push((SERVER_TOKEN_VARIABLE.into(), token.clone()));
    let is_kept = |line: &&str| {
        let name = line.strip_prefix("export ").and_then(|rest| Some(rest.split_once('=')?.0));
        let is_renewed = |name| has_word(KEPT_VARIABLES, name) || variables.iter().any(|(own, _)| own == name);
        name.is_some_and(|name| !is_renewed(name)) && shlex::split(line).is_some()
    };
    let kept = String::from_iter(saved_script(&site.home).lines().filter(is_kept).flat_map(|line| [line, "\n"]));
    let text =
        |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{} is not UTF-8", path.display()));
    let words = [text(&device::own_path()?)?, "serve".into()].into_iter().chain(given.spelled());
    let script = format!(
        "# `termigo service install` wrote this. The next one keeps only its export lines.\n{LINK_LINE}{}\n{}{kept}cd {} || exit\nexec {}\n",
        serve::link(address, &token),
        String::from_iter(variables.iter().map(|(name, value)| format!("export {name}={}\n", quote(value)))),
        quote(&text(&site.workspace)?),
        Vec::from_iter(words.map(|word| quote(&word).to_string())).join(" "),
    );
    files::write_private(&path, script.as_bytes()).map_err(|error| files::unwritable_home(&site.home, &error))?;
    manager.install(&text(&path)?).await?.into_iter().for_each(trust::warn);
    say(&format!(
        "It works in {}.\nIts token, and the keys of this shell,\nare in {}.",
        site.workspace.display(),
        path.display()
    ))?;
    status(&site.home, manager).await
}

fn variables(models: &Models) -> Vec<(String, String)> {
    let keys = models.registry.key_variables();
    let is_kept = |name: &String| {
        has_word(KEPT_VARIABLES, name)
            || name == telegram::ADDRESS_VARIABLE
            || keys.contains(name)
            || models.settings.pass_env.contains(name)
    };
    let all = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, value)| !value.is_empty() && is_kept(name) && name != SERVER_TOKEN_VARIABLE).collect()
}

async fn status(home: &Path, manager: &Manager) -> Result<u8> {
    let Some(link) = saved_link(home).filter(|_| manager.is_installed()) else {
        say("The service is not installed.")?;
        return Ok(EXIT_FAILED);
    };
    if !manager.is_running().await {
        say(&format!("The service is installed, and not running.\nSee why with: {}", manager.log_command()))?;
        return Ok(EXIT_FAILED);
    }
    say(&format!("The service is running, with {}.", counted(schedule::read(home)?.len(), "scheduled prompt")))?;
    qr::print(&link)?;
    Ok(EXIT_DONE)
}
