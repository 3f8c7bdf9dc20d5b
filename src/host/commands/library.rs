//! `/skills`, `/skill`, and the commands that come from files. A skill is a command too.

use anyhow::{Result, ensure};

use super::{Outcome, find};
use crate::{
    host::Host,
    knowledge::library::{self, Definition, Kind},
    protocol::{Choice, Message, Report, gist, words::split_first},
    store::Manner,
};

/// A row or two of a phone.
const MAX_ABOUT_BYTES: usize = 80;

fn about(definition: &Definition) -> String {
    gist(&definition.description, MAX_ABOUT_BYTES)
}

fn all(host: &Host, kind: Kind) -> Vec<Definition> {
    host.agent().with_library(|library| library.all(kind).0)
}

/// No file can take the name of one of termigo's own.
fn callable(host: &Host, kind: Kind) -> impl Iterator<Item = Definition> {
    all(host, kind).into_iter().filter(|it| find(&it.name).is_none() && it.field("user-invocable") != "false")
}

pub(super) fn commands(host: &Host) -> impl Iterator<Item = Choice> {
    callable(host, Kind::Command)
        .chain(callable(host, Kind::Skill))
        .map(|it| Choice::new(format!("/{}", it.name), about(&it)))
}

pub(super) fn usages(host: &Host) -> impl Iterator<Item = (String, String)> {
    let row = |it: Definition| {
        (format!("/{}", it.name), format!("{} {}", it.field("argument-hint"), about(&it)).trim().into())
    };
    callable(host, Kind::Command).map(row)
}

pub(super) fn skills(host: &Host) -> Vec<Choice> {
    all(host, Kind::Skill).iter().map(|skill| Choice::new(&skill.name, about(skill))).collect()
}

pub(super) fn has_command(host: &Host, name: &str) -> bool {
    let has = |kind| host.agent().with_library(|library| library.items(kind)).iter().any(|it| it.answers_to(name));
    library::is_valid_name(name) && (has(Kind::Command) || has(Kind::Skill))
}

pub(super) fn run_command(host: &Host, name: &str, arguments: &str) -> Result<Outcome> {
    let brief = host.agent().with_library(|library| match library.find(Kind::Command, name)? {
        Some(command) => Ok(command.filled(arguments)),
        None => library.get(Kind::Skill, name).map(|skill| skill.as_skill(library.workspace, arguments)),
    })?;
    Ok(Outcome::briefed(name, arguments, brief, Manner::Usual))
}

/// With a task after the name, that starts at once.
pub(super) fn load(host: &Host, argument: &str) -> Result<Outcome> {
    let (name, task) = split_first(argument);
    ensure!(!name.is_empty(), "write a skill's name after it; /skills lists them");
    let agent = host.agent();
    let text =
        agent.with_library(|library| library.get(Kind::Skill, name))?.as_skill(&agent.workspace.root, task.trim());
    if !task.is_empty() {
        return Ok(Outcome::briefed("skill", argument, text, Manner::Usual));
    }
    let is_lasting = host.user.is_present || !agent.session.borrow().saved_id().is_empty();
    if !is_lasting {
        return Ok(Outcome::briefed("skill", argument, text, Manner::Usual));
    }
    agent.record(Message::Note(format!("The user has loaded this for what follows. {text}")))?;
    Ok(Outcome::Report(Report::Text(format!("Loaded {name}. It applies from your next prompt on."))))
}

pub(super) fn list(host: &Host, words: &str) -> Result<Report> {
    let mut rows = Vec::new();
    for (kind, mark) in [(Kind::Skill, ""), (Kind::Agent, "agent "), (Kind::Command, "/")] {
        let (definitions, problems) = host.agent().with_library(|library| library.all(kind));
        problems.into_iter().for_each(|problem| host.user.notice(problem));
        rows.extend(
            library::search(&definitions, words).into_iter().map(|it| (format!("{mark}{}", it.name), about(it))),
        );
    }
    Ok(match rows.is_empty() {
        true if words.is_empty() => {
            Report::Text("There are no skills yet. `termigo skill new NAME` starts one.".into())
        }
        true => Report::Text("Nothing matches; /skills alone lists all.".into()),
        false => Report::Rows(rows),
    })
}
