//! `termigo mcp`.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{
    errand::Errand,
    subcommand::{Given, Subcommand},
    trust,
};
use crate::{
    config::{ConfigFile, Project, Url, carries_secret, edit::put_entry, extensions},
    front::{
        EXIT_DONE, EXIT_FAILED,
        terminal::{self, json_line, remark},
    },
    host::Site,
    mcp::{self, Servers, Surroundings, manage},
    platform::files,
    protocol::{Lenient, Report, json},
};

const SECTION: &str = "mcpServers";

pub const MCP: Subcommand = Subcommand {
    name: "mcp",
    about: "MCP servers",
    words: &[
        ("list", "all; starts none"),
        ("add NAME URL", "a remote one"),
        ("add NAME -- CMD", "one that runs here"),
        ("remove NAME", "with its sign-in"),
        ("tools NAME", "what it can do"),
        ("call NAME TOOL", "then JSON, or KEY=VALUE"),
        ("resources NAME", "list; with a URI, read"),
        ("prompts NAME", "list; with one, get it"),
        ("login NAME", "sign in"),
        ("logout NAME", "forget that"),
        ("--env KEY=VALUE", "add: for its command"),
        ("--header 'K: V'", "add: for its URL"),
        ("--transport T", "add: not needed"),
        ("--project", "add: to .mcp.json here"),
        ("--trust", "the project's servers"),
        ("--json", "tools, call: as sent"),
    ],
    run: |given| Box::pin(run(given)),
};

async fn run(given: &Given) -> Result<u8> {
    let (mut site, words) = (super::site()?, given.operands());
    if let ["add", name, rest @ ..] = words.as_slice() {
        return add(&site, name, rest, given).map(|()| EXIT_DONE);
    }
    trust::settle_settings(&mut site, trust::Consent::new(given.has("trust"), terminal::is_interactive()))?;
    Errand::run(site, words.first() == Some(&"login"), async |errand| {
        let (settings, redactor) = (Rc::new(errand.models.settings.clone()), errand.models.registry.redactor.clone());
        let around = Surroundings { workspace: Rc::new(errand.workspace()), settings, redactor };
        let (servers, problems) = Servers::new(&extensions::load(&errand.site.home, &errand.site.project)?, around);
        problems.iter().for_each(|problem| remark(&format!("! {problem}")));
        let (report, has_failed) = match words.as_slice() {
            ["remove" | "rm", name] => (remove(&errand.site, &servers, name)?, false),
            ["tools", name] if given.has("json") => {
                let offer = servers.get(name)?.offer(&errand.person).await?;
                (Report::Text(Vec::from_iter(offer["tools"].items().iter().map(json_line)).join("\n")), false)
            }
            ["call", name, tool, rest @ ..] => {
                let result = servers.get(name)?.call(tool, arguments(rest)?, &errand.person).await?;
                let text = if given.has("json") { json_line(&result) } else { mcp::result_text(&result, |_| None) };
                (Report::Text(text), result["isError"] == true)
            }
            words => (manage::run(&servers, words, &errand.person).await?.ok_or_else(|| given.misuse())?, false),
        };
        errand.print(report).map(|()| if has_failed { EXIT_FAILED } else { EXIT_DONE })
    })
    .await
}

fn pairs<'a>(words: impl Iterator<Item = &'a str>, sign: char) -> Result<Map<String, Value>> {
    let pair = |word: &str| {
        word.split_once(sign)
            .map(|(key, value)| (key.trim().into(), value.trim_start_matches(|it| it == ' ' && sign == ':').into()))
    };
    words.map(|word| pair(word).with_context(|| format!("write each as KEY{sign}VALUE"))).collect()
}

fn arguments(words: &[&str]) -> Result<Map<String, Value>> {
    match words {
        [text] if text.trim_start().starts_with('{') => json::parse(text).context("the arguments are not valid JSON"),
        words => pairs(words.iter().copied(), '='),
    }
}

fn add(site: &Site, name: &str, words: &[&str], given: &Given) -> Result<()> {
    ensure!(
        mcp::plain_name(name) == name && !name.is_empty(),
        "a server's name has letters, digits, - and single _; take {:?}",
        mcp::plain_name(name)
    );
    let (mut entry, key, more) = match words {
        [url] if url.contains("://") => {
            ensure!(
                url.contains("${") || Url::try_from((*url).to_owned()).is_ok(),
                "the address must start with https:// or http://, and hold no password"
            );
            (
                json!({"type": given.value("transport").unwrap_or("http"), "url": url}),
                "headers",
                pairs(given.values("header"), ':')?,
            )
        }
        [address] if address.ends_with("/mcp") && !site.workspace.join(address).exists() => {
            bail!("an address starts with https://")
        }
        [command, arguments @ ..] => {
            (json!({"command": command, "args": arguments}), "env", pairs(given.values("env"), '=')?)
        }
        [] => bail!(given.misuse()),
    };
    ensure!(!given.has(if key == "env" { "header" } else { "env" }), "--env is for a command, and --header for a URL");
    if let Some((name, _)) =
        more.iter().find(|(name, value)| given.has("project") && carries_secret(name) && !value.text().contains("${"))
    {
        bail!("{name} would be shared with the project; give it as '${{VARIABLE}}', or leave --project out");
    }
    if !more.is_empty() {
        entry[key] = more.into();
    }
    let path = if given.has("project") { site.workspace.join(".mcp.json") } else { site.home.join("mcp.json") };
    change(site, &path, |file| {
        ensure!(!put_entry(file, SECTION, name, Some(&entry))?, "{name} exists already; remove it first");
        Ok(())
    })?;
    remark(&format!("Added {name}. `termigo mcp tools {name}` tries it."));
    Ok(())
}

fn remove(site: &Site, servers: &Servers, name: &str) -> Result<Report> {
    let paths =
        [site.workspace.join(".termigo/mcp.json"), site.workspace.join(".mcp.json"), site.home.join("mcp.json")];
    let has_it = |path: &&PathBuf| {
        ConfigFile::read(path).and_then(|mut file| put_entry(&mut file, SECTION, name, None)).unwrap_or(false)
    };
    let Some(path) = paths.iter().find(has_it) else {
        bail!("{name} comes from {}; remove it there", servers.get(name)?.spec.origin)
    };
    change(site, path, |file| put_entry(file, SECTION, name, None).map(drop))?;
    let _ = servers.get(name).map(|server| std::fs::remove_file(server.login_path()));
    Ok(Report::Text(format!("Removed {name} from {}.", files::show(&site.workspace, path))))
}

fn change(site: &Site, path: &Path, edit: impl FnOnce(&mut ConfigFile) -> Result<()>) -> Result<()> {
    let (keep_trust, mut file) = (Project::keep_trust(&site.home, &site.workspace)?, ConfigFile::read(path)?);
    edit(&mut file)?;
    let write = if path.starts_with(&site.home) { files::write_private } else { files::write_shared };
    write(path, file.text.as_bytes()).with_context(|| format!("cannot write {}", file.name)).and_then(|()| keep_trust())
}
