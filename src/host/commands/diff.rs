//! `/diff`.

use anyhow::{Context, Result, ensure};

use super::undo;
use crate::{
    host::Host,
    protocol::{Choice, Report},
    store::MarkKind,
};

pub(super) fn subjects(host: &Host) -> Vec<Choice> {
    let named = [("turn", "the last turn's"), ("session", "all of them"), ("git", "all that is uncommitted")];
    let timeline = undo::timeline(host);
    let turns = timeline.marks.iter().rev().filter(|mark| mark.kind == MarkKind::Turn && mark.files.is_some());
    let turns =
        turns.map(|mark| Choice::new(mark.number.to_string(), "").labelled(format!("{} {}", mark.number, mark.label)));
    named.into_iter().map(|(word, note)| Choice::new(word, note)).chain(turns).collect()
}

pub(super) async fn run(host: &Host, what: &str) -> Result<Report> {
    let (agent, timeline) = (host.agent(), undo::timeline(host));
    let (keys, whose) = match what.to_lowercase().as_str() {
        "git" => return Ok(report(agent.uncommitted_diff().await?, "Nothing has changed since the last commit.")),
        "" | "session" | "all" => (timeline.changes_since(0), "This session"),
        "turn" | "last" => (Vec::from_iter(timeline.undoable().and_then(|mark| mark.files.clone())), "The last turn"),
        _ => match undo::find(&timeline, what).context("/diff takes turn, session, git or a checkpoint")? {
            mark if mark.kind == MarkKind::Named => (timeline.changes_since(mark.number), "Since then, the agent"),
            mark => (Vec::from_iter(mark.files.clone()), "That turn"),
        },
    };
    ensure!(
        agent.has_checkpoints(),
        "checkpoint_mb is 0, so no changes are recorded; /diff git shows what is uncommitted"
    );
    let nothing = format!("{whose} has changed no file. /diff git shows what is uncommitted.");
    Ok(report(agent.recorded_diff(keys).await?, &nothing))
}

fn report(diff: String, nothing: &str) -> Report {
    if diff.trim().is_empty() { Report::Text(nothing.into()) } else { Report::Diff(diff) }
}
