//! Checkpoints as the agent uses them: one record for each turn that changes files, and going back to a mark.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Agent, Shared};
use crate::{
    checkpoint::{Outcome, Reach, Way},
    protocol::{Effect, Lenient, json},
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
        let held = (!is_command).then_some(held);
        running_commands.update(|count| count + u32::from(is_command));
        let done = checkpoints.during(work, is_command).await;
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

    pub fn has_checkpoints(&self) -> bool {
        if self.is_remote() {
            self.shared.extras.survey.borrow().has_checkpoints
        } else {
            self.shared.checkpoints.is_on()
        }
    }

    /// For a twin, whose agent has put the key in its log.
    pub(super) async fn record_under(&self, key: &str) -> Result<()> {
        let _held = self.shared.recorder.lock().await;
        if self.has_checkpoints() { self.shared.checkpoints.take_up(key).await.map_err(cannot_save) } else { Ok(()) }
    }

    /// Those of the records that have not made room for newer ones.
    pub async fn kept(&self, mut keys: Vec<String>) -> Result<Vec<String>> {
        if self.is_remote() && !keys.is_empty() {
            return Ok(json::read(&self.ask_far("kept", json!(keys)).await?)?);
        }
        keys.retain(|key| self.shared.checkpoints.has(key));
        Ok(keys)
    }

    /// Undoing its turn will say what is wrong with it.
    pub(super) async fn settle(&self, key: String) {
        match self.is_remote() {
            true => drop(self.ask_far("settle", json!([key])).await),
            false => drop(self.shared.checkpoints.settle(key).await),
        }
    }

    pub(super) async fn end_checkpoint(&self) {
        let _lap = self.stopwatch.lap(|tally| &mut tally.checkpoints_ms);
        self.release_far().await;
        self.shared.plan.take();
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
        if self.has_checkpoints() {
            mark.files = Some(self.snapshot().await?);
        }
        let (number, mut session) = (mark.number, self.session.borrow_mut());
        session.record(Entry::Mark(mark))?;
        session.sync().map(|()| number)
    }

    /// Records the whole workspace, and returns the key.
    pub(super) async fn snapshot(&self) -> Result<String> {
        if self.is_remote() {
            return Ok(self.ask_far("snapshot", Value::Null).await?.text().into());
        }
        let key = self.shared.checkpoints.begin().map_err(cannot_save)?;
        let left_out = self.shared.checkpoints.snapshot().await;
        self.end_checkpoint().await;
        Some(left_out.map_err(cannot_save)?)
            .filter(|paths| !paths.is_empty())
            .inspect(|paths| self.name_uncovered(paths));
        Ok(key)
    }

    /// Changes no file yet. Returns the key of the record of what will change.
    pub(super) async fn plan_way_back(&self, keys: Vec<String>, way: Way) -> Result<String> {
        if self.is_remote() {
            self.engage_far();
            return Ok(self.ask_far("plan", json!([keys, way])).await?.text().into());
        }
        let key = self.shared.checkpoints.begin().map_err(cannot_go_back)?;
        self.shared.plan.set(Some(self.shared.checkpoints.plan(keys, way).await.map_err(cannot_go_back)?));
        Ok(key)
    }

    pub(super) async fn follow_plan(&self) -> Result<Outcome> {
        if self.is_remote() {
            let followed = self.ask_far("follow", Value::Null).await;
            return Ok(json::read(&followed.context("the files may not all be back; /undo finishes that")?)?);
        }
        self.shared.checkpoints.carry_out(self.shared.plan.take().context("the connection broke")?).await
    }

    /// Does what the record of a plan holds, as far as that is not done.
    pub(super) async fn follow_record(&self, key: String) -> Result<Outcome> {
        if self.is_remote() {
            return Ok(json::read(&self.ask_far("finish", json!([key])).await?)?);
        }
        let follow = async {
            self.plan_way_back(self.kept(vec![key]).await?, Way::Forward).await?;
            self.follow_plan().await
        };
        let outcome = follow.await;
        self.end_checkpoint().await;
        outcome
    }

    /// Takes the conversation back to a mark, and the files back through the records `keys`. The way back is in the
    /// log before any file changes.
    pub async fn go_back(&self, kind: MarkKind, label: &str, to: u64, keys: Vec<String>, way: Way) -> Result<Outcome> {
        let mut way_back = self.session.borrow().mark(kind, label);
        let go = async {
            let has_files = !keys.is_empty();
            if has_files {
                way_back.files = Some(self.plan_way_back(keys, way).await?);
            }
            self.session.borrow_mut().rewind(to, way_back)?;
            if has_files { self.follow_plan().await } else { Ok(Outcome::default()) }
        };
        let outcome = go.await;
        self.twin.briefed_on.set(0);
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
        let outcome = self.follow_record(key).await?;
        self.note_restored().map(|()| Some(outcome))
    }
}
