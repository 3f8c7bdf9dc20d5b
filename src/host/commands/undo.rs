//! `/undo`, `/redo`, `/checkpoint`, `/checkpoints` and `/restore`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::{
    agent::listed,
    checkpoint::{Outcome, Overwrite},
    host::Host,
    protocol::{Choice, Question, Report, age},
    store::{Mark, MarkKind, Timeline},
};

const MAX_NAMED: usize = 10;
const MAX_LISTED: usize = 30;

pub(super) fn timeline(host: &Host) -> Timeline {
    host.agent().session.borrow().state.ledger.timeline.clone()
}

pub(super) async fn undo(host: &Host) -> Result<Report> {
    let timeline = timeline(host);
    let mark = timeline.undoable().context("there is nothing to undo in this session")?;
    let outcome = host
        .agent()
        .go_back(MarkKind::Undo, mark, Vec::from_iter(mark.files.clone()), Overwrite::OnlyTheAgents)
        .await?;
    let what = if mark.kind == MarkKind::Restore { "the restore to " } else { "" };
    Ok(report(host, format!("Undid {what}\"{}\"; /redo brings it back.", mark.label), mark, outcome))
}

pub(super) async fn redo(host: &Host) -> Result<Report> {
    let timeline = timeline(host);
    let mark = timeline
        .redoable()
        .context("there is no undo to take back; /checkpoints lists the moments that /restore can go to")?;
    let outcome = host
        .agent()
        .go_back(MarkKind::Redo, mark, Vec::from_iter(mark.files.clone()), Overwrite::OnlyTheAgents)
        .await?;
    Ok(report(host, format!("Redid \"{}\".", mark.label), mark, outcome))
}

pub(super) async fn checkpoint(host: &Host, name: &str) -> Result<Report> {
    let number = host.agent().name_checkpoint(if name.is_empty() { "checkpoint" } else { name }).await?;
    Ok(Report::Text(format!("Saved checkpoint {number}; /restore {number} comes back here.")))
}

/// By its number, else by the name that the user gave it last.
pub(super) fn find<'a>(timeline: &'a Timeline, which: &str) -> Result<&'a Mark> {
    let is_named = |mark: &&Mark| mark.kind == MarkKind::Named && mark.label.to_lowercase() == which.to_lowercase();
    let numbered = which.trim_start_matches('#').parse().ok().and_then(|number| timeline.find(number));
    numbered
        .or_else(|| timeline.marks.iter().rfind(is_named))
        .with_context(|| format!("there is no checkpoint {which}; /checkpoints lists them"))
}

pub(super) async fn restore(host: &Host, argument: &str) -> Result<Report> {
    let timeline = timeline(host);
    let forced = argument
        .strip_suffix(" force")
        .or(argument.strip_suffix(" --force"))
        .filter(|_| find(&timeline, argument).is_err());
    let which = match forced.unwrap_or(argument).trim() {
        "" if timeline.marks.is_empty() => bail!("there is no checkpoint yet; each turn makes one"),
        "" => {
            ensure!(host.user.is_present, "/restore needs a number or a name here; /checkpoints lists them");
            let pick = Question::Pick { title: "Go back to".into(), choices: marks(host), takes_other: false };
            let Some(number) = host.user.ask_for_text(pick).await else { return Ok(Report::Nothing) };
            number
        }
        which => which.to_owned(),
    };
    let mark = find(&timeline, &which)?;
    let overwrite = if forced.is_some() { Overwrite::AlsoTheUsers } else { Overwrite::OnlyTheAgents };
    let keys = mark.files.iter().cloned().chain(timeline.changes_since(mark.number.saturating_add(1))).collect();
    let outcome = host.agent().go_back(MarkKind::Restore, mark, keys, overwrite).await?;
    Ok(report(host, format!("Went back to {}, {}; /undo takes that back.", mark.number, moment(mark)), mark, outcome))
}

fn moment(Mark { kind, label, .. }: &Mark) -> String {
    match kind {
        MarkKind::Named => format!("\"{label}\""),
        MarkKind::Turn => format!("before \"{label}\""),
        MarkKind::Undo => format!("before undoing \"{label}\""),
        MarkKind::Redo => format!("before redoing \"{label}\""),
        MarkKind::Restore => format!("before going back to \"{label}\""),
    }
}

/// The latest first.
pub(super) fn marks(host: &Host) -> Vec<Choice> {
    let now = Timestamp::now().as_second();
    let choice = |mark: &Mark| {
        Choice::new(mark.number.to_string(), age(mark.time, now)).labelled(format!("{} {}", mark.number, moment(mark)))
    };
    timeline(host).marks.iter().rev().map(choice).collect()
}

pub(super) fn list(host: &Host, _: &str) -> Result<Report> {
    let (agent, marks, now) = (host.agent(), timeline(host).marks, Timestamp::now().as_second());
    if marks.is_empty() {
        return Ok(Report::Text("There is none yet. Each turn makes one, and so does /checkpoint.".into()));
    }
    let row = |mark: &Mark| {
        let is_gone = mark.files.as_ref().is_some_and(|key| !agent.checkpoints.has(key));
        (
            mark.number.to_string(),
            format!("{}, {}{}", moment(mark), age(mark.time, now), if is_gone { " (its files are gone)" } else { "" }),
        )
    };
    let hidden = marks.len().saturating_sub(MAX_LISTED);
    let is_shown = |(at, mark): &(usize, &Mark)| *at >= hidden || mark.kind == MarkKind::Named;
    let more = (hidden > 0).then(|| (String::new(), "/restore lists the older ones".into()));
    Ok(Report::Rows(
        more.into_iter().chain(marks.iter().enumerate().filter(is_shown).map(|(_, mark)| row(mark))).collect(),
    ))
}

fn report(host: &Host, heading: String, mark: &Mark, outcome: Outcome) -> Report {
    let Outcome { restored, removed, kept, uncovered, failed } = outcome;
    let line = |lead: &str, paths: &[PathBuf], rest: &str| {
        (!paths.is_empty()).then(|| format!("{lead} {}{rest}", listed(paths, MAX_NAMED)))
    };
    let forcing = format!(". `/restore {} force` overwrites that too.", mark.number);
    let files = [
        line("Restored", &restored, ""),
        line("Removed", &removed, ""),
        line("Kept what was changed afterwards in", &kept, &forcing),
        line("Left as it is, since no checkpoint covers it:", &uncovered, ""),
    ];
    let mut lines: Vec<_> = files.into_iter().flatten().collect();
    lines.extend(
        failed.iter().take(MAX_NAMED).map(|(path, error)| format!("Could not restore {}: {error}", path.display())),
    );
    lines.extend((failed.len() > MAX_NAMED).then(|| format!("Could not restore {} more.", failed.len() - MAX_NAMED)));
    if !failed.is_empty() {
        lines.push(format!("`/restore {}` tries again.", mark.number));
    } else if lines.is_empty() {
        let is_on = host.agent().checkpoints.is_on();
        lines.push(
            if is_on { "No file had to change." } else { "Files stay as they are, since checkpoint_mb is 0." }.into(),
        );
    }
    Report::Text(format!("{heading}\n{}", lines.join("\n")))
}
