//! `job`: the commands that run in the background.

use std::time::Duration;

use anyhow::{Context as _, Result};

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
    bash::{report, state, stop, watch},
};
use crate::{
    protocol::{Effect, ToolList, clip},
    workspace::Background,
};

const DEFAULT_WAIT_SECONDS: u64 = 60;

/// Time for a program to answer its input.
const REPLY_WAIT: Duration = Duration::from_millis(400);

const MAX_LISTED_COMMAND_BYTES: usize = 120;

const ACTIONS: &[&str] =
    &["list status", "read output poll", "wait await", "write send input", "close eof", "stop kill"];

pub const JOB: Tool = Tool {
    name: "job",
    aliases: "jobs background process",
    description: "Work with background commands: list them, read a job's new output, wait for its end, write text to its input (end a line with \\n), close its input, or stop it.",
    parameters: &[
        Parameter::required("action", Kind::Choice(ACTIONS)),
        Parameter::optional("id", Kind::Number).about("The job's number").or("job job_id"),
        Parameter::optional("text", Kind::Text).or("input stdin chars data"),
        Parameter::optional("timeout", Kind::Number).about("Seconds to wait, default 60"),
    ],
    list: Some(ToolList::Full),
    prepare,
};

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let all = context.workspace.shell.background();
    let action = arguments.text("action");
    if action == "list" {
        return Ok(Action::new(&JOB, action, Vec::new(), async move { Ok(Output::text(list(&all))) }));
    }
    let id = arguments.positive("id").ok_or_else(|| JOB.misuse("id is missing"))?;
    let found = all.iter().find(|background| background.id == id).cloned();
    let is_past = id <= context.workspace.shell.last_number();
    let why = if is_past { " any more; jobs end with termigo or its connection" } else { "" };
    let Background { command, job, .. } =
        found.with_context(|| format!("There is no job {id}{why}. {}", list(&all)))?;
    let (subject, effects) = match action {
        "write" => (
            format!("write to `{command}`: {}", arguments.text("text")),
            vec![Effect::Input(arguments.text("text").into())],
        ),
        _ => (format!("{action} {id}"), Vec::new()),
    };
    Ok(Action::new(&JOB, subject, effects, async move {
        let mut wait = REPLY_WAIT;
        match arguments.text("action") {
            "write" => {
                let written = context.cancel.run_until_cancelled(job.write(arguments.text("text"))).await;
                written.transpose().with_context(|| format!("cannot write to job {id}"))?;
            }
            "close" => job.close_input().await,
            "stop" => drop(context.cancel.run_until_cancelled(stop(&job)).await),
            "wait" => wait = Duration::from_secs(arguments.positive("timeout").unwrap_or(DEFAULT_WAIT_SECONDS)),
            _ => wait = Duration::ZERO,
        }
        watch(&job, wait, &context).await;
        Ok(Output::text(report(&job, &format!("job {id} is {}", state(&job)))))
    }))
}

fn list(all: &[Background]) -> String {
    let line = |Background { id, command, job }: &Background| {
        format!("Job {id} is {}: {}", state(job), clip(command, MAX_LISTED_COMMAND_BYTES))
    };
    if all.is_empty() { "There are no jobs.".into() } else { all.iter().map(line).collect::<Vec<_>>().join("\n") }
}
