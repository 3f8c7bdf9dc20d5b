//! `/diff`.

use anyhow::{Context, Result, bail, ensure};

use super::undo;
use crate::{
    agent::{Agent, listed},
    checkpoint::{Change, Node},
    host::Host,
    platform::{self, files},
    protocol::{Choice, Report, clip},
    store::MarkKind,
    workspace::edit::{self, Text},
};

/// Both sides of a file are held in memory.
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 1000;
const MAX_NAMED: usize = 5;

/// More would push itself out of a terminal's scrollback.
const MAX_DIFF_BYTES: usize = 256 << 10;

/// Staged, unstaged and new files, also before the first commit, without touching the index. No helper that the
/// repository's own settings name is run. A folder of new files that nobody ignored must not take minutes.
const GIT_DIFF: &str = r#"git() { command git -c core.fsmonitor=false -c core.quotePath=false "$@"; }
show() { git diff --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ -U2 "$@"; }
show --relative "$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)" -- || exit
git ls-files -z --others --exclude-standard | { count=0; while IFS= read -r -d '' file; do
    if [ $((count += 1)) -le 200 ]; then show --no-index -- /dev/null "$file"; fi
done; [ $count -le 200 ] || echo "[and $((count - 200)) more new files]"; }"#;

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
    let (mut keys, whose) = match what.to_lowercase().as_str() {
        "git" => return uncommitted(&agent).await,
        "" | "session" | "all" => (timeline.changes_since(0), "This session"),
        "turn" | "last" => (Vec::from_iter(timeline.undoable().and_then(|mark| mark.files.clone())), "The last turn"),
        _ => match undo::find(&timeline, what).context("/diff takes turn, session, git or a checkpoint")? {
            mark if mark.kind == MarkKind::Named => (timeline.changes_since(mark.number), "Since then, the agent"),
            mark => (Vec::from_iter(mark.files.clone()), "That turn"),
        },
    };
    ensure!(
        agent.shared.checkpoints.is_on(),
        "checkpoint_mb is 0, so no changes are recorded; /diff git shows what is uncommitted"
    );
    if keys.len() > 1 && keys.extract_if(.., |key| !agent.shared.checkpoints.has(key)).count() > 0 {
        host.user.notice("the oldest turns are left out, as their checkpoints are gone");
    }
    let (changes, left_out) = agent.shared.checkpoints.changes(keys).await?;
    if !left_out.is_empty() {
        host.user.notice(format!("not checked, as no checkpoint covers it: {}", listed(&left_out, MAX_NAMED)));
    }
    if changes.is_empty() {
        return Ok(Report::Text(format!("{whose} has changed no file. /diff git shows what is uncommitted.")));
    }
    let sides = changes.iter().take(MAX_FILES).flat_map(|change| [&change.before, &change.after]);
    agent.shared.checkpoints.fetch(sides.filter_map(Node::content)).await?;
    let (mut diff, mut shown) = (String::new(), 0);
    while let Some(change) = changes.get(shown).filter(|_| diff.len() < MAX_DIFF_BYTES && shown < MAX_FILES) {
        diff += &of_file(&agent, change);
        shown += 1;
    }
    diff.extend((shown < changes.len()).then(|| format!("[and {} more files]\n", changes.len() - shown)));
    Ok(Report::Diff(diff))
}

fn of_file(agent: &Agent, Change { path, before, after, .. }: &Change) -> String {
    let text = |node: &Node| match node {
        Node::File { content, .. } => Some(Text::new(agent.shared.checkpoints.content(*content, MAX_FILE_BYTES).ok()?))
            .filter(|text| !text.is_binary())
            .map(|text| text.view),
        Node::Link(target) => Some(format!("[a link to {}]\n", String::from_utf8_lossy(target))),
        Node::Absent | Node::Folder { .. } => Some(String::new()),
        Node::Unsaved(_) => None,
    };
    let remark = match (before, after) {
        (Node::Absent, _) => "[new]\n".into(),
        (_, Node::Absent) => "[deleted]\n".into(),
        (Node::File { mode: old, .. }, Node::File { mode: new, .. }) if old != new => {
            format!("[mode {old:o} to {new:o}]\n")
        }
        _ => String::new(),
    };
    let hunks = match text(before).zip(text(after)).map(|(before, after)| edit::diff(&before, &after)) {
        _ if before.content().is_some() && before.content() == after.content() => String::new(),
        None => "[binary, large or not saved]\n".into(),
        Some(hunks) if hunks.is_empty() && remark.is_empty() => "[only line ends or encoding]\n".into(),
        Some(hunks) if hunks.len() > MAX_DIFF_BYTES => format!("{}\n[cut here]\n", clip(&hunks, MAX_DIFF_BYTES)),
        Some(hunks) => hunks,
    };
    format!("+++ {}\n{remark}{hunks}", listed(std::slice::from_ref(path), 1))
}

async fn uncommitted(agent: &Agent) -> Result<Report> {
    let has_git = files::git_root(&agent.workspace.root).is_some() && platform::find_program("git").is_some();
    ensure!(has_git, "this is no git repository, or git is missing; /diff shows what this session has changed");
    let job = agent.workspace.shell.run(GIT_DIFF, MAX_DIFF_BYTES)?;
    job.wait().await;
    match job.take_output() {
        output if job.status().is_none_or(|status| !status.success()) => {
            bail!("git cannot show the changes: {}", output.trim())
        }
        output if output.trim().is_empty() => Ok(Report::Text("Nothing has changed since the last commit.".into())),
        output => Ok(Report::Diff(output)),
    }
}
