//! Looking into the servers, written once for `termigo mcp` and `/mcp`.

use std::rc::Rc;

use anyhow::Result;
use serde_json::Value;

use super::{Server, Servers, result_text};
use crate::{
    auth::{self, Person},
    protocol::{Lenient, Report, counted, gist},
};

const MAX_ABOUT_BYTES: usize = 160;

fn state(server: &Server) -> String {
    let tools = server.known_offer().map(|offer| counted(offer["tools"].items().len(), "tool"));
    let state = match (server.is_running(), server.failure.borrow().as_ref(), tools) {
        (_, Some(failure), _) => return failure.clone(),
        (true, _, tools) => format!("running, {}", tools.unwrap_or("tools unknown".into())),
        (_, _, tools) => tools.unwrap_or("not used yet".into()),
    };
    format!("{state}: {}", gist(&server.spec.summary(), MAX_ABOUT_BYTES))
}

fn rows(items: &[Value], name: impl Fn(&Value) -> String, when_empty: String) -> Report {
    let row = |item: &Value| (name(item), gist(item["description"].text(), MAX_ABOUT_BYTES));
    if items.is_empty() { Report::Text(when_empty) } else { Report::Rows(items.iter().map(row).collect()) }
}

/// With its arguments, of which those in brackets are optional.
fn usage<'a>(name: &str, arguments: impl Iterator<Item = (&'a str, bool)>) -> String {
    let word = |(name, is_required)| if is_required { format!(" {name}") } else { format!(" [{name}]") };
    name.to_owned() + &String::from_iter(arguments.map(word))
}

/// `None` if the words are no action.
pub async fn run(servers: &Servers, words: &[&str], person: &Rc<dyn Person>) -> Result<Option<Report>> {
    Ok(Some(match words {
        [] | ["list" | "ls"] if servers.0.is_empty() => {
            Report::Text("There is no MCP server yet. `termigo mcp add` adds one.".into())
        }
        [] | ["list" | "ls"] => {
            Report::Rows(servers.0.iter().map(|server| (server.spec.name.clone(), state(server))).collect())
        }
        ["tools", name] => {
            let own = |tool: &Value| {
                let is_required = |name: &String| tool["inputSchema"]["required"].items().iter().any(|own| own == name);
                usage(
                    tool["name"].text(),
                    tool["inputSchema"]["properties"].fields().map(|(name, _)| (name.as_str(), is_required(name))),
                )
            };
            rows(servers.get(name)?.fresh_offer(person).await?["tools"].items(), own, format!("{name} has no tools."))
        }
        ["prompts", name] => {
            let server = servers.get(name)?;
            let own = |prompt: &Value| {
                let arguments =
                    prompt["arguments"].items().iter().map(|it| (it["name"].text(), it["required"] == true));
                usage(&format!("/{}", server.full_name(prompt["name"].text())), arguments)
            };
            rows(&server.list("prompts", person).await?, own, format!("{name} has no prompts."))
        }
        ["prompts", name, prompt, words @ ..] => Report::Text(
            servers.get(name)?.prompt(prompt, &Vec::from_iter(words.iter().map(|word| (*word).into())), person).await?,
        ),
        ["resources", name] => {
            let list = servers.get(name)?.resources(person).await?;
            Report::Text(if list.is_empty() { format!("{name} has no resources.") } else { list })
        }
        ["resources", name, uri] => {
            Report::Verbatim(result_text(&servers.get(name)?.read(uri, person).await?, |_| None))
        }
        ["login", name] => {
            servers.get(name)?.sign_in(person).await.map(|()| Report::Text(format!("Signed in to {name}.")))?
        }
        ["logout", name] => {
            let server = servers.get(name)?;
            server.stop();
            auth::forget(&server.login_path(), name).map(|()| Report::Text(format!("Signed out of {name}.")))?
        }
        _ => return Ok(None),
    }))
}
