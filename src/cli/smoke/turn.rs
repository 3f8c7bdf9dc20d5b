//! A whole turn, against a model that writes a file, edits it, prints it, and answers with what was printed.

use std::{
    fs,
    sync::{Arc, OnceLock},
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Bench, loopback};
use crate::{
    config::{self, Project},
    host::{self, Setup, Site},
    platform::files,
    protocol::{Event, Op},
    store,
};

const WANTED: &str = "smoke passes";

fn reply(request: &[u8]) -> String {
    let request: Value = serde_json::from_slice(request).unwrap_or_default();
    let results: Vec<_> =
        request["messages"].as_array().into_iter().flatten().filter(|it| it["role"] == "tool").collect();
    let call = |name: &str, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"tool_calls": [{"index": 0, "id": name, "function": function}]})
    };
    let delta = match results.as_slice() {
        [] => call("write", json!({"path": "note.txt", "content": "smoke fails\n"})),
        [_] => call("edit", json!({"path": "note.txt", "old_text": "fails", "new_text": "passes"})),
        [_, _] => call("bash", json!({"command": "cat note.txt"})),
        [.., last] => json!({"content": last["content"]}),
    };
    format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": delta, "finish_reason": "stop"}]}))
}

pub async fn check(bench: &Bench<'_>, first_request: &mut Option<Instant>) -> Result<String> {
    let arrival = Arc::new(OnceLock::new());
    let port = loopback::listen({
        let arrival = arrival.clone();
        move |stream| {
            loopback::answer(stream, &mut |request| {
                arrival.get_or_init(Instant::now);
                reply(request)
            })
        }
    })?;
    // A home of its own, so that the user's settings and keys play no part.
    let (home, workspace) = (bench.folder.join("home"), bench.folder.join("work"));
    [&home, &workspace].into_iter().try_for_each(|folder| files::create_private_folder(folder))?;
    let provider = json!({"base_url": format!("http://127.0.0.1:{port}")});
    let settings = json!({"providers": {"smoke": provider}, "max_retries": 0, "notify": false});
    fs::write(config::user_config_path(&home), settings.to_string())?;
    let site = Site {
        project: Project::open(&home, &workspace)?,
        home: home.clone(),
        workspace: workspace.clone(),
        abroad: None,
    };
    let models = site.models()?;
    let model = models.named("smoke/model").await?;
    let (mut session, _live) = host::open(Setup::new(site, models, model, bench.supervisor.clone()))?;

    session.send(Op::Prompt { text: "Test this device.".into(), piped: None });
    let (answer, id) = loop {
        let event = session.next().await.context("the session ended early")?;
        *first_request = arrival.get().copied();
        match event {
            Event::Error { message } | Event::ToolResult { is_error: true, output: message, .. } => bail!(message),
            Event::End { text, session_id, .. } => break (text, session_id),
            _ => {}
        }
    };
    ensure!(answer.trim_end().ends_with(WANTED), "the model got {answer:?} from the command");
    ensure!(fs::read_to_string(workspace.join("note.txt"))?.trim_end() == WANTED, "the file was not edited");
    ensure!(fs::read_to_string(store::by_id(&home, &id)?)?.contains(WANTED), "the session was not saved");
    Ok("write, edit, run, answer".into())
}
