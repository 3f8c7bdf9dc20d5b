//! What the model is told by termigo itself: the fixed system prompt, and the notes that are appended later.

use std::{fmt::Write, path::Path};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::{
    knowledge::Instructions,
    platform,
    protocol::{Message, Mode, ToolList, ToolSpec},
    provider::Model,
    tools,
};

const SYSTEM: &str = include_str!("system.txt");

/// Below this, the full list's extra tools take room that the task needs.
const LARGE_WINDOW: u64 = 100_000;

pub const INTERRUPTED: &str = "The user interrupted the last turn. Do not take it up again unless asked.";

/// The full list is for models that the catalog knows to be large.
pub fn tool_list(model: &Model) -> ToolList {
    if model.facts.max_output.is_some() && model.facts.window.is_some_and(|window| window >= LARGE_WINDOW) {
        ToolList::Full
    } else {
        ToolList::Lean
    }
}

pub fn system(workspace: &Path, offered: &[ToolSpec], instructions: &[Instructions]) -> String {
    let mut prompt = SYSTEM.to_owned();
    let others: Vec<_> = tools::names().filter(|name| offered.iter().all(|tool| tool.name != *name)).collect();
    if !others.is_empty() {
        let _ = write!(prompt, "\nMore tools, through find_tools: {}.", others.join(", "));
    }
    // The folder's own path is left out: models then spell it out in every call, small ones wrongly, and without it
    // one cached prefix serves every project.
    let git = if platform::files::git_root(workspace).is_some() { ", in a git repository" } else { "" };
    let (system, now) = (platform::device::description(), Timestamp::now().to_string());
    let _ = write!(
        prompt,
        "\nThe workspace is the current folder{git}; give paths relative to it.\nSystem: {system}. Date: {now:.10}."
    );
    for Instructions { path, text } in instructions {
        let _ = write!(prompt, "\n\nFollow these instructions from {}:\n{text}", path.display());
    }
    prompt
}

/// Each starts with its mode's name, by which a later termigo finds it in a log.
const MODE_NOTES: [(Mode, &str, &str); 3] = [
    (Mode::Build, "Build mode:", "you may now change files and run commands."),
    (
        Mode::Plan,
        "Plan mode:",
        "only reading is allowed. Study the code, then answer with a short numbered plan that names the files to change and how to check the result. Do not carry it out.",
    ),
    (Mode::Explore, "Explore mode:", "only reading is allowed. Answer from the code, naming files and lines."),
];

/// `None` if the model knows the mode.
pub fn mode_note(mode: Mode, messages: &[Message]) -> Option<Message> {
    let told = messages.iter().rev().find_map(|message| match message {
        Message::Note(note) => MODE_NOTES.iter().find(|(_, name, _)| note.starts_with(name)),
        _ => None,
    });
    let is_news = told.map_or(Mode::Build, |(told, ..)| *told) != mode;
    MODE_NOTES
        .iter()
        .find(|(own, ..)| is_news && *own == mode)
        .map(|(_, name, rest)| Message::Note(format!("{name} {rest}")))
}

/// What `/continue` adds. Where the model is yet to answer, that is nothing.
pub fn continuation(messages: &[Message]) -> Result<Option<Message>> {
    let is_due = messages.iter().rev().find_map(|message| match message {
        Message::Assistant(reply) => Some(reply.calls().next().is_some()),
        Message::Note(note) => (note == INTERRUPTED).then_some(false),
        Message::User(_) | Message::Tool(_) => Some(true),
    });
    let is_due = is_due.context("there is nothing to continue; give a task first")?;
    Ok((!is_due).then(|| Message::Note("The user asks you to continue from where you stopped.".into())))
}

pub const REPEATING: &str =
    "You have now made the same calls three times, with the same results. Try something else, or say what blocks you.";

pub const CARRY_OUT_PLAN: &str = "Carry out the plan.";

pub const INIT: &str = "Study this project, then write AGENTS.md in its root, or improve the one that is there without losing what it says. Keep it under 60 lines, with only what a newcomer cannot guess: the commands to build, test and lint, the layout, and the conventions. Name only commands that you found in the project.";

pub fn users_command(output: &str) -> String {
    format!("<output of=\"the command after the ! below, which the user ran\">\n{output}\n</output>")
}
