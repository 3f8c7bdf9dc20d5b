//! `/undo`, `/redo`, `/checkpoint`, `/checkpoints` and `/restore`.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::{
    agent::listed,
    checkpoint::{Obstacle, Outcome, Way},
    host::Host,
    protocol::{Choice, Question, Report, age},
    store::{Mark, MarkKind, Timeline},
};

const MAX_NAMED: usize = 10;
const MAX_LISTED: usize = 30;

pub(super) fn timeline(host: &Host) -> Timeline {
    host.agent().session.borrow().state.ledger.timeline.clone()
}

/// `None` unless a kill or a failure has left the last one half done.
async fn finish(host: &Host) -> Result<Option<Report>> {
    let Some(outcome) = host.agent().finish_going_back().await? else { return Ok(None) };
    let last = timeline(host).marks.last().map_or(0, |mark| mark.number);
    report(host, "Finished going back, which was left half done.".into(), last, outcome).map(Some)
}

/// Before other work on the files.
pub async fn finish_first(host: &Host) -> Result<()> {
    finish(host).await?.into_iter().for_each(|report| host.user.notice(report.to_string()));
    Ok(())
}

async fn take_back(host: &Host, kind: MarkKind, mark: &Mark, heading: String) -> Result<Report> {
    let label =
        if mark.kind == MarkKind::Restore { format!("the restore to {}", mark.label) } else { mark.label.clone() };
    let outcome = host.agent().go_back(kind, &label, mark.at, Vec::from_iter(mark.files.clone()), Way::Back).await?;
    report(host, heading, mark.number, outcome)
}

pub(super) async fn undo(host: &Host) -> Result<Report> {
    if let Some(report) = finish(host).await? {
        return Ok(report);
    }
    let timeline = timeline(host);
    let mark = timeline.undoable().context("there is nothing to undo in this session")?;
    let what = if mark.kind == MarkKind::Restore {
        format!("the restore to {}", mark.label)
    } else {
        format!("\"{}\"", mark.label)
    };
    take_back(host, MarkKind::Undo, mark, format!("Undid {what}; /redo brings it back.")).await
}

pub(super) async fn redo(host: &Host) -> Result<Report> {
    if let Some(report) = finish(host).await? {
        return Ok(report);
    }
    let timeline = timeline(host);
    let mark = timeline
        .redoable()
        .context("there is no undo to take back; /checkpoints lists the moments that /restore can go to")?;
    take_back(host, MarkKind::Redo, mark, format!("Redid \"{}\".", mark.label)).await
}

pub(super) async fn checkpoint(host: &Host, name: &str) -> Result<Report> {
    ensure!(name.parse::<u32>().is_err(), "checkpoints are numbered by termigo; give a name with a letter in it");
    finish_first(host).await?;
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
    finish_first(host).await?;
    let (agent, way) = (host.agent(), if forced.is_some() { Way::BackByForce } else { Way::Back });
    let mut keys: Vec<_> =
        mark.files.iter().cloned().chain(timeline.changes_since(mark.number.saturating_add(1))).collect();
    if forced.is_some() {
        let count = keys.len();
        keys = agent.kept(keys).await?;
        (keys.len() < count)
            .then(|| host.user.notice("the oldest changes to files stay, as their checkpoints are gone"));
    }
    let outcome = agent.go_back(MarkKind::Restore, &mark.number.to_string(), mark.at, keys, way).await?;
    report(
        host,
        format!("Went back to {}, {}; /undo takes that back.", mark.number, moment(mark)),
        mark.number,
        outcome,
    )
}

fn moment(Mark { kind, label, .. }: &Mark) -> String {
    match kind {
        MarkKind::Named => format!("\"{label}\""),
        MarkKind::Turn => format!("before \"{label}\""),
        MarkKind::Undo => format!("before undoing \"{label}\""),
        MarkKind::Redo => format!("before redoing \"{label}\""),
        MarkKind::Restore => format!("before going back to {label}"),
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

pub(super) async fn list(host: &Host) -> Result<Report> {
    let (agent, marks, now) = (host.agent(), timeline(host).marks, Timestamp::now().as_second());
    if marks.is_empty() {
        return Ok(Report::Text("There is none yet. Each turn makes one, and so does /checkpoint.".into()));
    }
    let kept = agent.kept(marks.iter().filter_map(|mark| mark.files.clone()).collect()).await?;
    let row = |mark: &Mark| {
        let is_gone = mark.files.as_ref().is_some_and(|key| !kept.contains(key));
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

/// An error if a file could not be changed. `number` is that of the moment that it went to.
fn report(
    host: &Host,
    heading: String,
    number: u32,
    Outcome { restored, removed, held_up, failed }: Outcome,
) -> Result<Report> {
    let changed = [("Restored", restored), ("Removed", removed)].into_iter().filter(|(_, paths)| !paths.is_empty());
    let mut lines: Vec<_> = changed.map(|(verb, paths)| format!("{verb} {}", listed(&paths, MAX_NAMED))).collect();
    let force = format!("`/restore {number} force`");
    lines.extend(held_up.iter().map(|(obstacle, paths)| (obstacle, listed(paths, MAX_NAMED))).map(
        |(obstacle, paths)| match obstacle {
            Obstacle::ChangedSince => {
                format!("Kept what was changed afterwards in {paths}. {force} overwrites that too.")
            }
            Obstacle::MayBeMovedIn => format!(
                "Kept what may be the only copy of something that was moved: {paths}. {force} takes that away too."
            ),
            Obstacle::CannotBeSaved => {
                format!("Kept what is too large or unreadable to save first: {paths}. {force} overwrites it for good.")
            }
            Obstacle::NewAndUncovered => format!("Kept what is new, and too large or unreadable to save: {paths}"),
            Obstacle::WasUncovered => format!("Changed or deleted, and no checkpoint can bring it back: {paths}"),
            Obstacle::Git => format!(
                "The commits and the branch in {paths} stay as they are now; see `git status` and `git reflog`."
            ),
            Obstacle::Unchecked => format!("Not checked, as no checkpoint covers it: {paths}"),
        },
    ));
    lines.extend(
        failed
            .iter()
            .take(MAX_NAMED)
            .map(|(path, cause)| format!("Could not restore {}: {cause}", listed(std::slice::from_ref(path), 1))),
    );
    lines.extend((failed.len() > MAX_NAMED).then(|| format!("Could not restore {} more.", failed.len() - MAX_NAMED)));
    if !failed.is_empty() {
        let retry =
            if host.agent().session.borrow().state.ledger.restoring.is_some() { "; /undo tries again" } else { "" };
        bail!("the conversation went back, but not all files did{retry}\n{}", lines.join("\n"));
    }
    let idle = if host.agent().has_checkpoints() {
        "No file had to change."
    } else {
        "Files stay as they are, since checkpoint_mb is 0."
    };
    Ok(Report::Text(format!("{heading}\n{}", if lines.is_empty() { idle.into() } else { lines.join("\n") })))
}
