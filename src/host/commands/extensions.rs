//! `/mcp` and `/plugins`, and the prompts of MCP servers as `/mcp__SERVER__PROMPT`.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Outcome;
use crate::{
    agent::Agent,
    auth::Person,
    host::{Host, open::Opener},
    mcp::{Servers, manage},
    plugins::Manager,
    protocol::{Choice, Event, Lenient, Report, json, words::arguments_in},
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
    let (agent, servers) = (host.agent(), &host.opener.extras.servers);
    let is_near = arguments_in(argument).iter().any(|word| servers.get(word).is_ok());
    if !agent.is_remote() || is_near {
        return manage(servers, argument, &person(host)).await;
    } else if argument.is_empty() && !servers.0.is_empty() {
        host.user.show(Event::Report { report: manage(servers, argument, &person(host)).await? });
    }
    Ok(json::read(&agent.ask_far("mcp", json!([argument])).await?)?)
}

/// At the far end, where nobody can sign in.
pub(in crate::host) async fn run_for_servers(
    twin: &Agent,
    opener: &Opener,
    errand: &str,
    details: &Value,
    cancel: &CancellationToken,
) -> Result<Value> {
    let (servers, person) = (&opener.extras.servers, Asker::of(&twin.user, &opener.services, Some(cancel)));
    Ok(match errand {
        "mcp" => json::value(&manage(servers, details[0].text(), &person).await?)?,
        _ => fetch_prompt(servers, details[0].text(), details[1].text(), &person).await?.into(),
    })
}

async fn manage(servers: &Servers, argument: &str, person: &Rc<dyn Person>) -> Result<Report> {
    let words = arguments_in(argument);
    match Vec::from_iter(words.iter().map(String::as_str)).as_slice() {
        ["stop" | "restart", name] => {
            servers.get(name)?.stop();
            Ok(Report::Text(format!("{name} is stopped, and starts again when it is used.")))
        }
        words => manage::run(servers, words, person).await?.context(
            "write /mcp, or /mcp with tools, resources, prompts, login, logout or stop and a server's name; `termigo mcp add` adds one",
        ),
    }
}

pub(super) async fn prompt(host: &Host, name: &str, arguments: &str) -> Result<Outcome> {
    let (agent, servers) = (host.agent(), &host.opener.extras.servers);
    let brief = match servers.split(name) {
        Some(Err(_)) if agent.is_remote() => agent.ask_far("mcp_prompt", json!([name, arguments])).await?.text().into(),
        _ => fetch_prompt(servers, name, arguments, &person(host)).await?,
    };
    Ok(Outcome::briefed(name, arguments, brief, Manner::Usual))
}

async fn fetch_prompt(servers: &Servers, name: &str, arguments: &str, person: &Rc<dyn Person>) -> Result<String> {
    let (server, prompt) = servers.split(name).context("write /mcp__SERVER__PROMPT")??;
    server.prompt(prompt, &arguments_in(arguments), person).await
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
    let extras = &host.opener.extras;
    let workspace = if agent.is_remote() { &extras.workspace } else { &agent.workspace };
    let settings = &host.opener.settings;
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
