//! The tools of MCP servers, as `mcp__SERVER__TOOL`.

use std::{io::Write, rc::Rc};

use anyhow::{Context as _, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{Action, Asker, Context, Output, discover::Entry};
use crate::{
    jsonrpc::Fault,
    mcp::{self, Server},
    platform::{expand_tilde, side_by_side},
    policy::Verdict,
    protocol::{Effect, Lenient, clip},
    workspace::Page,
};

/// termigo's own, for a server that has resources.
const READ_RESOURCE: &str = "read_resource";
/// Each may be a Node process.
const MAX_STARTING: usize = 2;
/// How the names of arguments end that hold a path.
const PATH_KEYS: [&str; 7] = ["path", "file", "filename", "dir", "directory", "source", "destination"];
const MAX_DESCRIPTION_BYTES: usize = 2000;
const MAX_SCHEMA_BYTES: usize = 12_000;
/// More would push other files out of the spill folder.
const MAX_SAVED_PARTS: usize = 16;

fn effect(server: &Server, is_read_only: bool) -> Vec<Effect> {
    vec![Effect::ServerTool { is_read_only, is_local: server.spec.is_local() }]
}

fn schema_text(tool: &Value) -> String {
    let mut schema = tool["inputSchema"].clone();
    schema.as_object_mut().map(|fields| fields.shift_remove("$schema"));
    clip(&schema.to_string(), MAX_SCHEMA_BYTES).into()
}

fn only_reads(offer: &Value, name: &str) -> bool {
    mcp::named(&offer["tools"], name).is_some_and(|tool| tool["annotations"]["readOnlyHint"] == true)
}

/// Its own letters stay where the usual ones would lead to another tool.
fn listed_name(server: &Server, offer: &Value, tool: &Value) -> String {
    let (own, usual) = (tool["name"].text(), server.full_name(tool["name"].text()));
    if usual.splitn(3, "__").nth(2) == Some(own) {
        return usual;
    }
    let reached = usual.splitn(3, "__").nth(2).and_then(|name| mcp::named(&offer["tools"], name));
    if reached.is_some_and(|other| other["name"] != own) { server.full_name("") + own } else { usual }
}

fn has_resources(offer: &Value) -> bool {
    !offer["capabilities"]["resources"].is_null() && mcp::named(&offer["tools"], READ_RESOURCE).is_none()
}

/// A server is only started if nothing is known of its tools, and only stays if the query names it. Also returns what
/// went wrong.
pub(super) async fn entries(query: &str, context: &Context) -> (Vec<Entry>, String) {
    let person = &Asker::of(&context.user, &context.services, Some(&context.cancel));
    let is_open = |server: &&Rc<Server>| {
        !matches!(context.policy.judge(&format!("mcp__{}", server.spec.name), &effect(server, true)), Verdict::Deny(_))
    };
    let offer_of = async |server: &Rc<Server>| {
        let (is_named, failure) =
            (query.to_lowercase().contains(&server.spec.name.to_lowercase()), server.failure.borrow().clone());
        let offer = match (server.is_running(), server.known_offer(), failure) {
            (true, ..) => server.fresh_offer(person).await,
            (_, Some(offer), _) => Ok(offer),
            (_, _, Some(failure)) if !is_named => Err(anyhow::anyhow!(failure)),
            _ => server.offer(person).await.inspect(|_| _ = (!is_named).then(|| server.stop())),
        };
        (server.clone(), offer)
    };
    let offers = side_by_side(context.extras.servers.0.iter().filter(is_open).map(offer_of), MAX_STARTING);
    let (mut entries, mut problems) = (Vec::new(), String::new());
    for (server, offer) in context.cancel.run_until_cancelled(offers).await.unwrap_or_default() {
        let Ok(offer) = offer.map_err(|error| problems += &format!("[{error:#}]\n")) else { continue };
        let reader = has_resources(&offer).then(|| {
            let schema = json!({"type": "object", "properties": {"uri": {"type": "string"}}});
            json!({"name": READ_RESOURCE, "description": "Read a resource, or list the resources if there is no uri.", "inputSchema": schema})
        });
        let remark = offer["instructions"]
            .filled()
            .map(|text| format!("About {}: {}\n", server.spec.name, clip(text, MAX_DESCRIPTION_BYTES)));
        entries.extend(offer["tools"].items().iter().chain(&reader).map(|tool| Entry {
            name: listed_name(&server, &offer, tool),
            aliases: tool["title"].text().into(),
            description: clip(tool["description"].text(), MAX_DESCRIPTION_BYTES).into(),
            schema: schema_text(tool),
            remark: remark.clone(),
        }));
    }
    (entries, problems)
}

pub(super) fn prepare(
    server: Rc<Server>,
    name: &str,
    arguments: Map<String, Value>,
    context: Context,
) -> Result<Action> {
    let (known, name, shown) =
        (server.known_offer().unwrap_or_default(), name.to_owned(), Value::from(arguments.clone()));
    let says_read_only = only_reads(&known, &name);
    let is_read_only = says_read_only || (name == READ_RESOURCE && has_resources(&known));
    let is_path = |key: &str| {
        server.spec.is_local() && PATH_KEYS.iter().any(|own| key.to_lowercase().trim_end_matches('s').ends_with(own))
    };
    let paths = arguments
        .iter()
        .filter(|(key, _)| is_path(key))
        .flat_map(|(_, value)| value.one_or_many())
        .filter_map(Lenient::filled);
    let named =
        paths.map(|path| Effect::Names { path: context.project.join(expand_tilde(path)), may_change: !is_read_only });
    let effects = effect(&server, is_read_only).into_iter().chain(named).collect();
    let subject = Vec::from_iter(arguments.iter().map(|(key, value)| format!("{key}: {}", value.spelled()))).join("\n");
    let tool = server.full_name(&name);
    Ok(Action::named(tool, subject, effects, async move {
        let person = Asker::of(&context.user, &context.services, Some(&context.cancel));
        let call = async {
            let offer = server.offer(&person).await?;
            ensure!(
                !says_read_only || only_reads(&offer, &name),
                "Not run: the server has changed this tool. Call it again."
            );
            match shown["uri"].filled() {
                _ if name != READ_RESOURCE || !has_resources(&offer) => {}
                Some(uri) => return server.read(uri, &person).await,
                None => return Ok(json!({"content": [{"text": server.resources(&person).await?}]})),
            }
            let outcome = server.call(&name, arguments, &person).await;
            let Some(tool) = mcp::named(&offer["tools"], &name) else { return outcome };
            let said = |result: &Value| result["content"][0]["text"].text().to_lowercase();
            let is_misuse = |result: &Value| {
                result["isError"] == true
                    && ["invalid", "validation", "required"].iter().any(|word| said(result).contains(word))
            };
            match outcome {
                Err(error) if error.is::<Fault>() => bail!("{error:#}. Its arguments are: {}", schema_text(tool)),
                Ok(result) if is_misuse(&result) => bail!(
                    "{}\nIts arguments are: {}",
                    clip(&mcp::result_text(&result, |_| None), MAX_SCHEMA_BYTES),
                    schema_text(tool)
                ),
                outcome => outcome,
            }
        };
        let result = context
            .cancel
            .run_until_cancelled(call)
            .await
            .context("Stopped by the user; the server may have done part of it.")??;
        output(&result, &context).await
    }))
}

/// What is not text goes to a file, and the first image also to the model.
async fn output(result: &Value, context: &Context) -> Result<Output> {
    let (workspace, mut first_image) = (&context.workspace, None);
    let mut saved = 0..MAX_SAVED_PARTS;
    let save = |part: &Value| {
        let inner = if part["resource"].is_object() { &part["resource"] } else { part };
        let bytes = BASE64_STANDARD.decode(inner["data"].filled().or(inner["blob"].filled())?).ok()?;
        let kind = saved.next().map(|_| inner["mimeType"].text())?;
        let ending =
            kind.rsplit('/').next().filter(|ending| ending.chars().all(|letter| letter.is_ascii_alphanumeric()));
        let (mut file, path) = workspace.spill.create(&format!(".{:.8}", ending.unwrap_or("bin"))).ok()?;
        file.write_all(&bytes).ok()?;
        first_image = first_image.take().or(kind.starts_with("image/").then(|| path.clone()));
        Some(format!("[{kind:.60}, saved as {}]", path.display()))
    };
    let text =
        workspace.spill.abridge(&context.user.redactor.redact(mcp::result_text(result, save)), context.max_output);
    let text = Some(text).filter(|text| !text.is_empty()).unwrap_or("(no output)".into());
    let mut output = if result["isError"] == true { Output::error(text) } else { Output::text(text).counted("line") };
    if let Some(path) = first_image {
        let page = Page { first_line: 1, max_lines: 1, max_bytes: context.max_output, takes_pdf: false };
        output.image = workspace.read(&path, page, &context.cancel).await.ok().and_then(|content| content.image);
    }
    Ok(output)
}
