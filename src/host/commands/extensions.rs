//! `/mcp` and `/plugins`, and the prompts of MCP servers as `/mcp__SERVER__PROMPT`.

use std::rc::Rc;

use anyhow::{Context, Result, bail};

use super::Outcome;
use crate::{
    auth::Person,
    host::Host,
    mcp::manage,
    plugins::Manager,
    protocol::{Choice, Report, words::arguments_in},
    store::Manner,
    tools::Asker,
};

fn person(host: &Host) -> Rc<dyn Person> {
    Asker::of(&host.user, &host.opener.services, None)
}

pub(super) fn server_choices(host: &Host) -> Vec<Choice> {
    let names = host.opener.extras.servers.0.iter().map(|server| &server.spec.name);
    let actions = [
        ("tools", "list its tools"),
        ("prompts", "list its prompts"),
        ("login", "sign in"),
        ("stop", "end its process"),
    ];
    names.flat_map(|name| actions.map(|(action, about)| Choice::new(format!("{action} {name}"), about))).collect()
}

pub(super) async fn mcp(host: &Host, argument: &str) -> Result<Report> {
    let (words, servers) = (arguments_in(argument), &host.opener.extras.servers);
    match Vec::from_iter(words.iter().map(String::as_str)).as_slice() {
        ["stop" | "restart", name] => {
            servers.get(name)?.stop();
            Ok(Report::Text(format!("{name} is stopped, and starts again when it is used.")))
        }
        words => manage::run(servers, words, &person(host)).await?.context(
            "write /mcp, or /mcp with tools, resources, prompts, login, logout or stop and a server's name; `termigo mcp add` adds one",
        ),
    }
}

pub(super) async fn prompt(host: &Host, name: &str, arguments: &str) -> Result<Outcome> {
    let (server, prompt) = host.opener.extras.servers.split(name).context("write /mcp__SERVER__PROMPT")??;
    Ok(Outcome::briefed(
        name,
        arguments,
        server.prompt(prompt, &arguments_in(arguments), &person(host)).await?,
        Manner::Usual,
    ))
}

pub(super) fn plugin_choices(_: &Host) -> Vec<Choice> {
    ["search", "install", "show", "update", "enable", "disable", "remove", "registry"]
        .map(|word| Choice::new(word, ""))
        .into()
}

pub(super) async fn plugins(host: &Host, argument: &str) -> Result<Report> {
    let (words, agent, person) = (arguments_in(argument), host.agent(), person(host));
    let mut words = Vec::from_iter(words.iter().map(String::as_str));
    let agrees = words.extract_if(.., |word| *word == "--yes").count() > 0;
    let sha256 = words
        .iter()
        .position(|word| *word == "--sha256")
        .and_then(|at| words.drain(at..words.len().min(at + 2)).nth(1));
    let (workspace, settings) = (&agent.workspace, &host.opener.settings);
    let manager = Manager { workspace, settings, person: person.as_ref(), agrees, sha256, path: None };
    let changes = |word: &&str| !["list", "ls", "search", "show", "info", "registry", "marketplace"].contains(word);
    match manager.run(&words).await? {
        Some(Report::Text(text)) if words.first().is_some_and(changes) => {
            Ok(Report::Text(format!("{text} Hooks and servers follow when termigo next starts.")))
        }
        Some(report) => Ok(report),
        None => {
            bail!("write /plugins, or /plugins with search, install, show, update, enable, disable, remove or registry")
        }
    }
}
