//! A git worktree for a sub-agent. It starts as the workspace is now, and ends as a branch. The user's index, files
//! and branches are never touched.

use std::{
    path::{Path, PathBuf},
    process,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::Workspace;
use crate::platform::{self, files};

/// Checking out a large repository on a phone.
const MAX_TIME: Duration = Duration::from_secs(600);
const MAX_LIST_BYTES: usize = 4 << 20;
/// Each would stay in the repository for good.
const MAX_UNTRACKED_BYTES: u64 = 32 << 20;
const MAX_ALL_UNTRACKED_BYTES: u64 = 256 << 20;
const MAX_SUMMARY_BYTES: usize = 2000;

/// No hook runs, and a user who has told git no name needs none.
const PRELUDE: &str = r#"set -e; cd "$1"; tree=$2 branch=$3 base=$4
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.quotePath=false \
    -c user.name=termigo -c user.email=termigo@localhost -c commit.gpgSign=false "$@"; }
"#;

const UNTRACKED: &str = "git ls-files --others --exclude-standard";

/// Takes the untracked files to bring along. Prints the commit that the work starts from, last.
const OPEN: &str = r#"if ! git show-ref -q --verify "refs/heads/$branch"; then
    base=$(git rev-parse -q --verify HEAD) || { echo "the repository has no commit yet"; exit 1; }
    cp -p "$(git rev-parse --git-path index)" "$tree.index"
    now=$(export GIT_INDEX_FILE="$tree.index"; git add -u && git update-index --add --stdin && git write-tree)
    rm "$tree.index"
    [ "$now" = "$(git rev-parse "$base^{tree}")" ] || base=$(git commit-tree -p "$base" -m "Uncommitted work" "$now")
    git branch "$branch" "$base"
fi
[ -d "$tree" ] || { git worktree remove "$tree" 2>/dev/null || true; git worktree add -q "$tree" "$branch"; }
echo "$base""#;

/// Takes the files to keep even if they are ignored. Prints the ignored ones that are left.
const STAGE: &str = r#"git -C "$tree" add -A
git -C "$tree" --literal-pathspecs add -f --pathspec-from-file=- --pathspec-file-nul 2>/dev/null
git -C "$tree" ls-files --others --ignored --exclude-standard --directory --no-empty-directory | head -n 8"#;

const COMMIT: &str = r#"git -C "$tree" diff --cached --quiet || git -C "$tree" commit -q -m "Work of a sub-agent"
git update-ref "refs/heads/$branch" "$(git -C "$tree" rev-parse HEAD)"
git diff --stat=60 "$base" "$branch""#;

/// git refuses to remove a worktree that holds more than the commit does.
const REMOVE: &str = r#"git worktree remove "$tree"
if git diff --quiet "$base" "$branch"; then git branch -q -D "$branch"; fi"#;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Worktree {
    top: PathBuf,
    folder: PathBuf,
    /// The workspace's counterpart, which may lie below the top.
    pub root: PathBuf,
    pub branch: String,
    pub base: String,
    /// The process that has seen all that was written in it. A far end is another after a break.
    witness: u32,
}

impl Workspace {
    /// With the `base` of an earlier one of that name, it goes on from there.
    pub async fn open_worktree(&self, name: &str, base: &str, may_copy: impl Fn(&Path) -> bool) -> Result<Worktree> {
        let top = files::git_root(&self.root).filter(|_| platform::find_program("git").is_some());
        let top = top.context("a worktree needs git and a repository; leave worktree out")?.to_owned();
        let folder = files::resolve(&self.home.join("worktrees")).join(name);
        folder.parent().map_or(Ok(()), files::create_private_folder)?;
        let root = folder.join(self.root.strip_prefix(&top)?).components().collect();
        let mut worktree = Worktree {
            top,
            folder,
            root,
            branch: format!("termigo/{name}"),
            base: base.into(),
            witness: process::id(),
        };
        let untracked = self.git(&worktree, UNTRACKED, "", MAX_LIST_BYTES).await?;
        let too_much = "too much is untracked to bring into a worktree; commit or ignore it, or leave worktree out";
        ensure!(self.spill.named_in(&untracked).is_none(), too_much);
        let (mut wanted, mut total) = (String::new(), 0);
        // A name that ends in a slash is a repository of its own.
        for name in untracked.lines().filter(|name| !name.ends_with('/')) {
            let path = worktree.top.join(name.trim_matches('"'));
            let bytes = path.metadata().map_or(0, |file| file.len());
            if may_copy(&path) && bytes <= MAX_UNTRACKED_BYTES {
                wanted.extend([name, "\n"]);
                total += bytes;
            }
        }
        ensure!(total <= MAX_ALL_UNTRACKED_BYTES, too_much);
        let said = self.git(&worktree, OPEN, &wanted, MAX_SUMMARY_BYTES).await.context("cannot make a worktree")?;
        worktree.base = said.lines().last().unwrap_or_default().into();
        std::fs::create_dir_all(&worktree.root)?;
        Ok(worktree)
    }

    /// Returns a summary of the changes, which is empty if there are none, and a line on what was not kept. Without
    /// changes the branch is gone too.
    pub async fn close_worktree(&self, worktree: &Worktree, written: &[PathBuf]) -> Result<(String, String)> {
        self.sibling(worktree.root.clone()).discard_index();
        let is_there = |path: &&PathBuf| path.is_file() && files::resolve(path) == **path;
        let written: String = written.iter().filter(is_there).map(|path| format!("{}\0", path.display())).collect();
        let close = async {
            let ignored = self.git(worktree, STAGE, &written, MAX_SUMMARY_BYTES).await?.replace('\n', " ");
            let changes = self.git(worktree, COMMIT, "", MAX_SUMMARY_BYTES).await?;
            if !ignored.is_empty() && worktree.witness != process::id() {
                return Ok((
                    changes,
                    format!("\nFiles that git ignores stay in {}: {ignored}", worktree.folder.display()),
                ));
            }
            self.git(worktree, REMOVE, "", MAX_SUMMARY_BYTES).await?;
            let dropped =
                (!ignored.is_empty()).then(|| format!("\nIgnored files of its commands were not kept: {ignored}"));
            anyhow::Ok((changes, dropped.unwrap_or_default()))
        };
        close.await.with_context(|| format!("its work stays in {}", worktree.folder.display()))
    }

    async fn git(&self, worktree: &Worktree, script: &str, input: &str, max_output: usize) -> Result<String> {
        let mut command = self.shell.helper(&["sh"], "dash", "dash")?;
        command.args(["-c", &[PRELUDE, script].concat(), "sh"]).args([&worktree.top, &worktree.folder]);
        command.args([&worktree.branch, &worktree.base]);
        self.shell.run_helper(command, input, max_output, MAX_TIME).await
    }
}
