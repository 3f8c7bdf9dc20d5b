//! Running one hook, and reading its verdict.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use super::{Hook, Moment};
use crate::{
    config::expand_with,
    platform::{files, spawn},
    process::describe_exit,
    protocol::{Lenient, clip, gist, json},
    workspace::Workspace,
};

/// Above the largest call that a model can make, which `updatedInput` may repeat.
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const MAX_CONTEXT_BYTES: usize = 20_000;
const MAX_NAME_BYTES: usize = 80;
/// What it has left running may hold its output open.
const DRAIN_WAIT: Duration = Duration::from_millis(100);
const BLOCKING: i32 = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Reasons to refuse, or after a tool or an answer, to go on.
    pub objections: Vec<String>,
    /// Reasons to ask the user first.
    pub doubts: Vec<String>,
    /// For the model.
    pub context: Vec<String>,
    /// For the user.
    pub notices: Vec<String>,
    pub new_input: Option<Value>,
    pub ends_turn: bool,
}

impl Outcome {
    pub(super) fn and(mut self, mut other: Self) -> Self {
        self.objections.append(&mut other.objections);
        self.doubts.append(&mut other.doubts);
        self.context.append(&mut other.context);
        self.notices.append(&mut other.notices);
        Self { new_input: other.new_input.or(self.new_input), ends_turn: self.ends_turn || other.ends_turn, ..self }
    }
}

impl Hook {
    fn prepared(&self, workspace: &Workspace) -> Result<Command> {
        self.scripts.ensure_unchanged()?;
        let mut command = match &self.arguments {
            None => workspace.shell.own_command(&self.command)?,
            Some(arguments) => {
                let expand = |word: &String| expand_with(word, &self.variables);
                let mut command = workspace.shell.program(expand(&self.command)?.into());
                command.args(arguments.iter().map(expand).collect::<Result<Vec<_>>>()?);
                command
            }
        };
        command.envs(self.variables.clone());
        Ok(command)
    }

    pub(super) async fn run(&self, mut input: Value, workspace: &Workspace) -> Outcome {
        input["hook_event_name"] = format!("{:?}", self.moment).into();
        let ran = async {
            if let Some(courier) = &self.courier {
                return Ok(json::read(&courier(json!({"hook": self.command, "input": input})).await?)?);
            }
            let (mut process, output, mut its_input) = workspace.shell.start_server(self.prepared(workspace)?)?;
            // It need not read any of it.
            spawn(async move { its_input.write_all(format!("{input}\n").as_bytes()).await });
            let limit = self.timeout;
            let finish = async move {
                let (mut bytes, mut output) = (Vec::new(), output.take(MAX_OUTPUT_BYTES));
                let ended = async {
                    process.wait().await;
                    sleep(DRAIN_WAIT).await;
                };
                tokio::select! {
                    _ = output.read_to_end(&mut bytes) => drop(output),
                    () = ended => {}
                }
                ensure!((bytes.len() as u64) < MAX_OUTPUT_BYTES, "it printed over {} MiB", MAX_OUTPUT_BYTES >> 20);
                let status = process.wait().await.context("it was lost")?;
                process.is_released = true;
                anyhow::Ok((status, files::decode(&bytes), process.errors()))
            };
            if self.is_async {
                spawn(timeout(limit, finish));
                return Ok(Outcome::default());
            }
            match timeout(limit, finish)
                .await
                .ok()
                .with_context(|| format!("it timed out after {} s", limit.as_secs_f32()))??
            {
                (status, output, _) if status.success() => self.read(output.trim()),
                (status, _, errors) if status.code() == Some(BLOCKING) => {
                    Ok(Outcome { objections: vec![reason(&errors)], ..Outcome::default() })
                }
                (status, _, errors) => bail!("{} {}", describe_exit(status), errors.lines().last().unwrap_or_default()),
            }
        };
        ran.await.unwrap_or_else(|error| {
            let name = self
                .courier
                .as_ref()
                .map_or(format!("`{}`", gist(&self.command, MAX_NAME_BYTES)), |_| "of the other machine".into());
            let failure = format!("the {:?} hook {name} failed: {error:#}", self.moment);
            let failure = vec![failure.trim_end().to_owned()];
            Outcome {
                objections: if self.moment.is_guard() { failure.clone() } else { Vec::new() },
                notices: failure,
                ..Outcome::default()
            }
        })
    }

    fn read(&self, output: &str) -> Result<Outcome> {
        ensure!(!json::has_too_many_values(output.as_bytes()), "its output has over {} values", json::MAX_VALUES);
        let mut outcome = Outcome::default();
        // A shell's start-up file may print first, and of several objects the last counts.
        let start = if output.starts_with('{') { Some(0) } else { output.find("\n{") };
        let all = start.map(|start| {
            Deserializer::from_slice(&output.as_bytes()[start..]).into_iter().collect::<Result<Vec<Value>, _>>()
        });
        let has_verdict =
            ["\"decision\"", "\"permissionDecision\"", "\"continue\""].iter().any(|key| output.contains(key));
        let is_meant = has_verdict || (start.is_some() && self.moment == Moment::PreToolUse);
        let said = match all.map(|all| all.ok()?.pop()) {
            Some(Some(said)) if start == Some(0) || is_meant => said,
            _ if is_meant && self.moment.is_guard() => bail!("its output is not valid JSON"),
            _ => {
                let is_for_model =
                    matches!(self.moment, Moment::UserPromptSubmit | Moment::SessionStart) && !output.is_empty();
                outcome.context.extend(is_for_model.then(|| clip(output, MAX_CONTEXT_BYTES).into()));
                return Ok(outcome);
            }
        };
        let own = &said["hookSpecificOutput"];
        let why = [&own["permissionDecisionReason"], &said["reason"], &said["stopReason"], &said["systemMessage"]];
        let why = reason(why.into_iter().find_map(Lenient::filled).unwrap_or_default());
        outcome.ends_turn = said["continue"] == false;
        outcome.notices.extend(outcome.ends_turn.then(|| format!("a hook ends the turn: {why}")));
        for decision in [&own["permissionDecision"], &said["permissionDecision"], &said["decision"]] {
            match decision.text().to_lowercase().as_str() {
                "deny" | "block" if !outcome.ends_turn => outcome.objections = vec![why.clone()],
                "ask" => outcome.doubts = vec![why.clone()],
                "" | "allow" | "approve" | "defer" | "deny" | "block" => {}
                other => bail!("its decision {other:.20} is not allow, ask or deny"),
            }
        }
        outcome.context.extend(own["additionalContext"].filled().map(|text| clip(text, MAX_CONTEXT_BYTES).into()));
        outcome.notices.extend(said["systemMessage"].filled().map(|text| clip(text, MAX_CONTEXT_BYTES).into()));
        outcome.new_input = Some(own["updatedInput"].clone()).filter(Value::is_object);
        Ok(outcome)
    }
}

fn reason(text: &str) -> String {
    if text.is_empty() { "it gives no reason" } else { clip(text, MAX_CONTEXT_BYTES) }.into()
}
