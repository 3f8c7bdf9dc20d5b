//! Checkpoints as the agent uses them: one record for each turn that changes files, and going back to a mark.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::{Agent, Shared};
use crate::{
    checkpoint::{Outcome, Reach, Way},
    protocol::Effect,
    store::{Entry, MarkKind},
};

const MAX_NAMED_UNCOVERED: usize = 5;

/// These make new files with old times, which is otherwise the sign of a move.
const UNPACKERS: &[&str] = &["tar", "unzip", "7z", "cp", "install", "npm", "pip", "wget", "curl", "touch"];
const MOVERS: &[&str] = &["mv", "move", "rename", "rm", "remove"];

/// `a, b and 3 more`.
pub fn listed(paths: &[PathBuf], max: usize) -> String {
    let names: Vec<_> = paths.iter().take(max).map(|path| path.display().to_string().replace('\n', "\\n")).collect();
    names.join(", ") + &paths.len().checked_sub(max + 1).map_or(String::new(), |rest| format!(" and {} more", rest + 1))
}

fn may_move(effect: &Effect) -> bool {
    match effect {
        Effect::Command(line) => {
            let has =
                |names: &[&str]| line.split(|letter: char| !letter.is_alphanumeric()).any(|word| names.contains(&word));
            has(MOVERS) || !has(UNPACKERS)
        }
        effect => matches!(effect, Effect::Input(_) | Effect::ServerTool { .. }),
    }
}

fn cannot_save(error: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "cannot save a checkpoint ({error:#}); free some space, or do without undo: termigo config set checkpoint_mb 0"
    )
}

fn cannot_go_back(error: anyhow::Error) -> anyhow::Error {
    match error.chain().next().and_then(|first| first.downcast_ref::<std::io::Error>()).map(std::io::Error::kind) {
        Some(cause) => {
            anyhow!("no file was changed, as they cannot be saved in termigo's home first ({cause}); free some space")
        }
        None => error,
    }
}

impl Agent {
    /// `None` if no file can change.
    pub(super) fn reach(&self, effects: &[Effect]) -> Option<Reach> {
        let written = |effect: &Effect| match effect {
            Effect::Write(path) | Effect::Memo(path) => Some(path.clone()),
            _ => None,
        };
        // What happens in a worktree ends up on its branch.
        let is_covered = |path: &PathBuf| !(self.is_in_worktree() && path.starts_with(&self.workspace.root));
        let paths: Vec<_> = effects.iter().filter_map(written).filter(is_covered).collect();
        let is_command = |effect: &Effect| matches!(effect, Effect::Command(_) | Effect::Input(_));
        // A server always works in the user's own workspace.
        let is_anywhere = (!self.is_in_worktree() && effects.iter().any(is_command))
            || effects.contains(&Effect::ServerTool { is_read_only: false, is_local: true });
        (is_anywhere || !paths.is_empty()).then(|| Reach { paths, is_anywhere, may_move: effects.iter().any(may_move) })
    }

    /// Does the work between two looks at what it may change, and not at all if the first fails. All the agents of a
    /// turn write to one record.
    pub(super) async fn undoably<T>(
        &self,
        reach: Reach,
        work: impl Future<Output = T>,
        cancel: &CancellationToken,
    ) -> (Option<T>, Result<()>) {
        let Shared { checkpoints, recorder, running_commands, .. } = &*self.shared;
        let (held, is_command) = (recorder.lock().await, reach.is_anywhere);
        if !cancel.is_cancelled()
            && let Err(error) = self.save_before(reach, cancel).await
            && !cancel.is_cancelled()
        {
            return (None, Err(error));
        }
        // A file's change is quick, and keeps the record to itself. Commands run side by side within one step.
        let held = Some(held).filter(|_| !is_command);
        running_commands.update(|count| count + u32::from(is_command));
        let done = checkpoints.during(work).await;
        running_commands.update(|count| count - u32::from(is_command));
        let _held = if let Some(held) = held { held } else { recorder.lock().await };
        (Some(done), self.save_after().await)
    }

    async fn save_before(&self, reach: Reach, cancel: &CancellationToken) -> Result<()> {
        let checkpoints = &self.shared.checkpoints;
        if !checkpoints.is_on() {
            return Ok(());
        }
        let _lap = self.stopwatch.lap(|tally| &mut tally.checkpoints_ms);
        if !checkpoints.is_recording() {
            let key = checkpoints.begin().map_err(cannot_save)?;
            let recorded = self.main().session.borrow_mut().record(Entry::Files(key));
            if recorded.is_err() {
                self.end_checkpoint().await;
                return recorded;
            }
        }
        let left_out = checkpoints.before(reach, cancel.clone()).await.map_err(cannot_save)?;
        if !left_out.is_empty() && !self.shared.has_named_uncovered.replace(true) {
            self.main().name_uncovered(&left_out);
        }
        Ok(())
    }

    fn name_uncovered(&self, paths: &[PathBuf]) {
        let shown: Vec<_> = paths.iter().map(|path| self.workspace.show(path).into()).collect();
        let what = if paths == [self.workspace.root.clone()] {
            "this folder".into()
        } else {
            listed(&shown, MAX_NAMED_UNCOVERED)
        };
        self.user.notice(format!("too large or unreadable for /undo to cover what commands change: {what}"));
    }

    /// If this fails, so would the checkpoint for the next call.
    async fn save_after(&self) -> Result<()> {
        let _lap = self.stopwatch.lap(|tally| &mut tally.checkpoints_ms);
        let may_go_on = self.shared.running_commands.get() > 0
            || self.workspace.shell.background().iter().any(|background| background.job.is_running());
        self.shared.checkpoints.after(may_go_on).await.map_err(cannot_save)
    }

    pub(super) async fn end_checkpoint(&self) {
        let _lap = self.stopwatch.lap(|tally| &mut tally.checkpoints_ms);
        if let Err(error) = self.shared.checkpoints.end().await {
            self.user.notice(format!("{:#}", cannot_save(error)));
        }
    }

    /// Of a turn that a kill has cut short.
    pub(super) fn killed_record(&self) -> Option<String> {
        let ledger = &self.session.borrow().state.ledger;
        ledger.timeline.undoable().filter(|_| ledger.is_mid_turn)?.files.clone()
    }

    /// `/checkpoint`. Returns its number.
    pub async fn name_checkpoint(&self, name: &str) -> Result<u32> {
        let mut mark = self.session.borrow().mark(MarkKind::Named, name);
        if self.shared.checkpoints.is_on() {
            mark.files = Some(self.shared.checkpoints.begin().map_err(cannot_save)?);
            let left_out = self.shared.checkpoints.snapshot().await;
            self.end_checkpoint().await;
            Some(left_out.map_err(cannot_save)?)
                .filter(|paths| !paths.is_empty())
                .inspect(|paths| self.name_uncovered(paths));
        }
        let (number, mut session) = (mark.number, self.session.borrow_mut());
        session.record(Entry::Mark(mark))?;
        session.sync().map(|()| number)
    }

    /// Takes the conversation back to a mark, and the files back through the records `keys`. The way back is in the
    /// log before any file changes.
    pub async fn go_back(&self, kind: MarkKind, label: &str, to: u64, keys: Vec<String>, way: Way) -> Result<Outcome> {
        let mut way_back = self.session.borrow().mark(kind, label);
        let go = async {
            let mut plan = None;
            if !keys.is_empty() {
                way_back.files = Some(self.shared.checkpoints.begin().map_err(cannot_go_back)?);
                plan = Some(self.shared.checkpoints.plan(keys, way).await.map_err(cannot_go_back)?);
            }
            self.session.borrow_mut().rewind(to, way_back)?;
            anyhow::Ok(plan)
        };
        let outcome = match go.await {
            Ok(Some(plan)) => self.shared.checkpoints.carry_out(plan).await,
            other => other.map(|_| Outcome::default()),
        };
        self.workspace.restore_seen(&self.session.borrow().state.seen);
        self.recent.borrow_mut().request = None;
        self.end_checkpoint().await;
        if outcome.as_ref().is_ok_and(|outcome| outcome.failed.is_empty()) {
            self.note_restored()?;
        }
        outcome
    }

    fn note_restored(&self) -> Result<()> {
        let mut session = self.session.borrow_mut();
        if session.state.ledger.restoring.is_some() { session.record(Entry::Restored {}) } else { Ok(()) }
    }

    /// After a kill or a failure, the files get one more try to follow the conversation. `None` if they have already.
    pub async fn finish_going_back(&self) -> Result<Option<Outcome>> {
        let Some(key) = self.session.borrow().state.ledger.restoring.clone() else { return Ok(None) };
        let finish = async {
            self.shared.checkpoints.begin()?;
            let keys = Vec::from_iter(Some(key).filter(|key| self.shared.checkpoints.has(key)));
            self.shared.checkpoints.carry_out(self.shared.checkpoints.plan(keys, Way::Forward).await?).await
        };
        let outcome = finish.await.map_err(cannot_go_back);
        self.end_checkpoint().await;
        outcome.and_then(|outcome| self.note_restored().map(|()| Some(outcome)))
    }
}
