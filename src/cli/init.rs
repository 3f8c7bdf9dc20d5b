//! `termigo init`: the files that tell the agent about a project. It needs no model, and replaces nothing.

use std::{
    fs::{self, OpenOptions},
    io::{ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result};

use super::subcommand::{Given, Subcommand};
use crate::{
    front::{EXIT_DONE, terminal::say},
    knowledge::memory,
    workspace::checks,
};

pub const INIT: Subcommand = Subcommand {
    name: "init",
    about: "start a project's files",
    words: &[],
    run: |given| Box::pin(async { run(given).map(|()| EXIT_DONE) }),
};

const AGENT: &str = "---
description: Reviews a change for faults. Use it after a large edit.
tools: read, grep, glob, code_search, bash
---

Review the change that you are given. Report only real faults, the worst first, each with its file and line.
";

const COMMAND: &str = "---
description: Explain a part of this project
argument-hint: WHAT
---

Explain how this works here, naming files and lines: $ARGUMENTS
";

fn run(given: &Given) -> Result<()> {
    given.expect_no_operands()?;
    let root = super::current_folder()?;
    let commands: String = checks::find(&root, &[]).iter().map(|check| format!("- `{}`\n", check.command)).collect();
    let commands = if commands.is_empty() { commands } else { format!("\nCheck a change with:\n\n{commands}") };
    let instructions = format!("# {}\n{commands}", root.file_name().unwrap_or_default().display());
    let starters = [
        ("AGENTS.md", instructions.as_str()),
        (".termigo/memory.md", memory::HEADING),
        (".termigo/agents/reviewer.md", AGENT),
        (".termigo/commands/explain.md", COMMAND),
    ];
    let mut lines = Vec::new();
    for (name, text) in starters {
        lines.push(format!("{} {name}", if create(&root.join(name), text)? { "made" } else { "kept" }));
    }
    fs::create_dir_all(root.join(".termigo/skills")).context("cannot make .termigo/skills")?;
    Ok(say(&(lines.join("\n") + "\n/init has the model fill in AGENTS.md."))?)
}

/// False if the file exists.
pub fn create(path: &Path, text: &str) -> Result<bool> {
    let create = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match OpenOptions::new().write(true).create_new(true).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            file => file?.write_all(text.as_bytes()).map(|()| true),
        }
    };
    create().with_context(|| format!("cannot write {}", path.display()))
}
