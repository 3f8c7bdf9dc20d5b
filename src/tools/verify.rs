//! `verify`: the project's own checks. Only their exit codes count.

use std::{fmt::Write, time::Duration};

use anyhow::{Result, ensure};

use super::{
    Action, Context, Output, Tool,
    arguments::{Kind, Parameter},
    bash::foreground,
};
use crate::{
    protocol::{Effect, ToolList, counted},
    workspace::checks::{self, Stage},
};

/// A whole test suite, on a phone.
const MAX_TIME: Duration = Duration::from_secs(3600);

pub const NO_CHECKS: &str = "no build, lint or test command was found; the setting `checks` can name them";

pub const VERIFY: Tool = Tool {
    name: "verify",
    aliases: "verify_project run_checks run_tests check test lint build",
    description: "Find and run the project's build, lint and test commands, up to the first that fails.",
    parameters: &[Parameter::optional("only", Kind::Choice(&["all", "build", "lint", "test tests"])).or("stage kind")],
    list: Some(ToolList::Full),
    prepare: |arguments, context| {
        let stages = [("build", Stage::Build), ("lint", Stage::Lint), ("test", Stage::Test)];
        let only = stages.into_iter().find(|(name, _)| *name == arguments.text("only")).map(|(_, stage)| stage);
        let mut checks = checks::find(&context.workspace.root, &context.settings.checks);
        checks.retain(|check| only.is_none() || check.stage.is_none() || check.stage == only);
        verification(checks.into_iter().map(|check| check.command).collect(), context)
    },
};

pub fn verification(commands: Vec<String>, context: Context) -> Result<Action> {
    ensure!(!commands.is_empty(), NO_CHECKS);
    let effects = commands.iter().cloned().map(Effect::Command).collect();
    Ok(Action::new(&VERIFY, commands.join("\n"), effects, async move {
        let mut passed = String::new();
        for (done, command) in commands.iter().enumerate() {
            context.show_progress(format!("$ {command}\n"));
            let output = foreground(command, MAX_TIME, &context).await?;
            if output.is_error {
                let rest = commands[done + 1..].iter().map(|command| format!("not run: {command}\n"));
                let text = format!("{passed}FAILED: {command}\n{}{}", rest.collect::<String>(), output.text);
                return Ok(Output { text, ..output });
            }
            writeln!(passed, "passed: {command}")?;
        }
        Ok(Output::text(passed.trim_end()).summed_up(counted(commands.len(), "check") + " passed"))
    }))
}
