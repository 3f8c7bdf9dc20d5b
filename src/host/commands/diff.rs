//! `/diff`.

use anyhow::{Result, bail};

use crate::{
    host::Host,
    platform::{self, files},
    protocol::Report,
};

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

/// Outside git there is nothing to compare with, so it lists the edits of this run.
pub(super) async fn run(host: &Host) -> Result<Report> {
    let agent = host.agent();
    if files::git_root(&agent.workspace.root).is_none() || platform::find_program("git").is_none() {
        let recent = agent.recent.borrow();
        let edits: String = recent.diffs.iter().map(|diff| format!("+++ {}\n{}", diff.path, diff.text)).collect();
        return Ok(match edits.is_empty() {
            true => {
                Report::Text("This is no git repository, and no file has been edited since termigo started.".into())
            }
            false => Report::Diff(edits),
        });
    }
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
