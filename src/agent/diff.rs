//! The text of `/diff`.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{Agent, listed};
use crate::{
    checkpoint::{Change, Node},
    platform::{self, files},
    protocol::{Lenient, clip},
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

impl Agent {
    /// What those records come to.
    pub async fn recorded_diff(&self, mut keys: Vec<String>) -> Result<String> {
        if self.is_remote() {
            return Ok(self.ask_far("diff", json!(keys)).await?.text().into());
        }
        let checkpoints = &self.shared.checkpoints;
        if keys.len() > 1 && keys.extract_if(.., |key| !checkpoints.has(key)).count() > 0 {
            self.user.notice("the oldest turns are left out, as their checkpoints are gone");
        }
        let (changes, left_out) = checkpoints.changes(keys).await?;
        if !left_out.is_empty() {
            self.user.notice(format!("not checked, as no checkpoint covers it: {}", listed(&left_out, MAX_NAMED)));
        }
        let sides = changes.iter().take(MAX_FILES).flat_map(|change| [&change.before, &change.after]);
        checkpoints.fetch(sides.filter_map(Node::content)).await?;
        let (mut diff, mut shown) = (String::new(), 0);
        while let Some(change) = changes.get(shown).filter(|_| diff.len() < MAX_DIFF_BYTES && shown < MAX_FILES) {
            diff += &of_file(self, change);
            shown += 1;
        }
        diff.extend((shown < changes.len()).then(|| format!("[and {} more files]\n", changes.len() - shown)));
        Ok(diff)
    }

    /// Names so many of the files in those records.
    pub(super) async fn changed_files(&self, mut keys: Vec<String>, count: usize) -> Result<String> {
        if self.is_remote() && !keys.is_empty() {
            return Ok(self.ask_far("changed", json!([keys, count])).await?.text().into());
        }
        let checkpoints = &self.shared.checkpoints;
        keys.retain(|key| checkpoints.has(key));
        // A sub-agent has no record of its own, and must not end a step that others are in.
        if keys.is_empty() {
            return Ok(String::new());
        }
        checkpoints.catch_up().await?;
        let changes = checkpoints.changes(keys).await?.0;
        Ok(listed(&Vec::from_iter(changes.into_iter().map(|change| change.path)), count))
    }

    pub async fn uncommitted_diff(&self) -> Result<String> {
        if self.is_remote() {
            return Ok(self.ask_far("git_diff", Value::Null).await?.text().into());
        }
        let has_git = files::git_root(&self.workspace.root).is_some() && platform::find_program("git").is_some();
        ensure!(has_git, "this is no git repository, or git is missing; /diff shows what this session has changed");
        let job = self.workspace.shell.run(GIT_DIFF, MAX_DIFF_BYTES)?;
        job.wait().await;
        match job.take_output() {
            output if job.status().is_some_and(|status| status.success()) => Ok(output),
            output => bail!("git cannot show the changes: {}", output.trim()),
        }
    }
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
