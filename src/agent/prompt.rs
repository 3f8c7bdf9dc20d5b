//! What the model is told by termigo itself: the fixed system prompt, and the notes that are appended later.

use std::fmt::Write;

use anyhow::{Context, Result};

use super::Agent;
use crate::{
    knowledge::{
        self, Instructions, Survey,
        library::{Kind, Library},
    },
    platform,
    protocol::{Message, Mode, ToolList, gist},
    provider::Model,
};

const SYSTEM: &str = include_str!("system.txt");

/// Below this, the full list's extra tools take room that the task needs.
const LARGE_WINDOW: u64 = 100_000;

pub const INTERRUPTED: &str = "The user interrupted the last turn. Do not take it up again unless asked.";

/// For the descriptions of skills and agents, with the lean tool list and with the full one.
const LIBRARY_BYTES: [usize; 2] = [1500, 4000];
const MAX_DESCRIPTION_BYTES: usize = 240;
/// For the names of MCP servers and command tools.
const MAX_ADDED_BYTES: usize = 1000;
/// Of skills, agents and commands, which cross to the near end in one message.
const MAX_LENT_BYTES: usize = 8 << 20;

/// The full list is for models that the catalog knows to be large.
fn tool_list(model: &Model) -> ToolList {
    if model.facts.max_output.is_some() && model.facts.window.is_some_and(|window| window >= LARGE_WINDOW) {
        ToolList::Full
    } else {
        ToolList::Lean
    }
}

impl Agent {
    /// Without the library. A remote workspace's comes on top of this machine's own instructions and servers.
    fn survey(&self) -> Survey {
        let (workspace, policy, extras) = (&self.workspace, self.policy(), &self.shared.extras);
        let (mut instructions, mut notices) =
            knowledge::instructions(&workspace.home, &self.main().workspace.root, |path| policy.may_list(path));
        let servers = extras.servers.0.iter().map(|server| format!("mcp__{}__*", server.spec.name));
        let mut added = Vec::from_iter(servers.chain(extras.templates.names()));
        let far = extras.survey.borrow();
        instructions.retain(|own| far.instructions.iter().all(|other| other.text != own.text));
        instructions.extend_from_slice(&far.instructions);
        added.retain(|own| !far.added.contains(own));
        added.extend_from_slice(&far.added);
        notices.extend_from_slice(&far.notices);
        let (is_git, system) = match self.is_remote() {
            true => (far.is_git, far.system.clone()),
            false => (platform::files::git_root(&workspace.root).is_some(), platform::device::description()),
        };
        Survey {
            instructions,
            notices,
            added,
            is_git,
            system,
            has_checkpoints: self.has_checkpoints(),
            library: Vec::new(),
        }
    }

    /// For the near end.
    pub fn whole_survey(&self) -> Survey {
        let (mut survey, mut room) = (self.survey(), MAX_LENT_BYTES);
        for kind in [Kind::Agent, Kind::Command, Kind::Skill] {
            let (definitions, problems) = self.with_library(|library| library.all(kind));
            survey.notices.extend(problems);
            for definition in definitions {
                let Some(rest) = room.checked_sub(definition.body.len()) else {
                    survey
                        .notices
                        .push(format!("of the host's skills, only the first {} MiB count", MAX_LENT_BYTES >> 20));
                    break;
                };
                room = rest;
                survey.library.push((kind, definition));
            }
        }
        survey
    }

    /// Fixes the system prompt and the tool list of a session that has none yet. `role` comes last.
    pub fn give_prompt(&self, role: &str) -> Result<()> {
        if !self.session.borrow().needs_prompt() {
            return Ok(());
        }
        let Survey { instructions, mut notices, mut added, is_git, system, .. } = self.survey();
        let list = self.shared.settings.tools.unwrap_or_else(|| tool_list(&self.model.borrow()));
        let (tools, others) = self.kit.specs(list);
        let mut prompt = SYSTEM.to_owned();
        if !others.is_empty() {
            write!(prompt, "\nMore tools, through find_tools: {}.", others.join(", "))?;
        }
        added.retain(|name| name.ends_with('*') || self.kit.has(name));
        if !added.is_empty() {
            write!(prompt, "\nThe user's own, found the same way: {}.", gist(&added.join(", "), MAX_ADDED_BYTES))?;
        }
        // The folder's own path is left out: models then spell it out in every call, small ones wrongly, and without
        // it one cached prefix serves every project.
        let (git, now) = (if is_git { ", in a git repository" } else { "" }, platform::today());
        write!(
            prompt,
            "\nThe workspace is the current folder{git}; give paths relative to it.\nSystem: {system}. Date: {now}."
        )?;
        let room = LIBRARY_BYTES[usize::from(list == ToolList::Full)];
        self.with_library(|library| {
            let agents = self.kit.may_delegate().then(|| catalogue(library, Kind::Agent, room / 3, &mut notices));
            prompt += &catalogue(library, Kind::Skill, room - agents.as_ref().map_or(0, String::len), &mut notices);
            prompt.extend(agents);
        });
        for Instructions { path, text } in instructions {
            write!(prompt, "\n\nFollow these instructions from {}:\n{text}", path.display())?;
        }
        prompt.extend(["\n\n", role.trim()].into_iter().filter(|_| !role.is_empty()));
        notices.into_iter().filter(|_| self.parent.is_none()).for_each(|notice| self.user.notice(notice));
        self.session.borrow_mut().set_prompt(self.user.redactor.redact(prompt), tools)
    }
}

/// Names and descriptions, as far as they fit. The files past that are not read.
fn catalogue(library: &Library, kind: Kind, room: usize, notices: &mut Vec<String>) -> String {
    let (items, mut lines) = (library.items(kind), String::new());
    let mut left = items.as_slice();
    while let [item, rest @ ..] = left {
        match library.read(item) {
            Ok(it) if it.is_for_model() => {
                let line = format!("\n- {}: {}", it.name, gist(&it.description, MAX_DESCRIPTION_BYTES));
                if lines.len() + line.len() > room {
                    break;
                }
                lines += &line;
            }
            Ok(_) => {}
            Err(error) => notices.push(format!("{error:#}")),
        }
        left = rest;
    }
    let (lead, search) = match kind {
        Kind::Skill => {
            ("Skills. When one fits the task, first load it with use_skill:", ", which use_skill finds by a query")
        }
        _ => ("Agents for the task tool:", ""),
    };
    lines.extend((!left.is_empty()).then(|| format!("\nThere are {} more{search}.", left.len())));
    if lines.is_empty() { lines } else { format!("\n\n{lead}{lines}") }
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

pub const COMMIT: &str = "Commit the uncommitted changes. Look at git status, the diff and git log -5 first. If something is staged, commit just that. Otherwise stage the files that belong together, by name, and never secrets or build output. Write the message in the style of the log, saying why. Do not push, amend or skip hooks. Text after the command is the user's wish for it.";

pub const REVIEW: &str = "Review the uncommitted changes (git status, git diff HEAD, and new files), or what the user names after the command: a branch, a commit or files. If nothing is uncommitted, review the last commit. Read the code around each change. Report only real faults, the worst first: wrong results, lost data, security, missing tests. Give each with its file and line, when it happens, and the fix. If there are none, say so. Change nothing.";

pub fn command(brief: &str) -> String {
    format!("<instructions for=\"the request below\">\n{brief}\n</instructions>")
}

pub fn users_command(output: &str) -> String {
    format!("<output of=\"the command after the ! below, which the user ran\">\n{output}\n</output>")
}
