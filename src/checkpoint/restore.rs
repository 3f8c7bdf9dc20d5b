//! Taking recorded changes back. A path is touched only if it is as the agent left it, and once it is saved itself.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    Store,
    disk::Found,
    objects::Id,
    record::Record,
    scan::Scan,
    tree::{self, Change, Node, Stamp, as_path},
};
use crate::platform::files::{self, Staged};

#[derive(Clone, Copy, PartialEq)]
pub enum Overwrite {
    OnlyTheAgents,
    AlsoTheUsers,
}

pub(super) struct Step {
    /// From how it is now to how it is to be.
    pub change: Change,
    stamp: Option<Stamp>,
}

#[derive(Default)]
pub struct Plan {
    /// By path, so a folder comes before what is in it.
    pub(super) steps: Vec<Step>,
    pub(super) outcome: Outcome,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub restored: Vec<PathBuf>,
    pub removed: Vec<PathBuf>,
    /// Changed by somebody else since.
    pub kept: Vec<PathBuf>,
    /// No checkpoint covers them.
    pub uncovered: Vec<PathBuf>,
    pub failed: Vec<(PathBuf, io::Error)>,
}

#[derive(Default)]
struct History {
    changes: Vec<Change>,
    /// As `/checkpoint` saw it, if it is otherwise now.
    named: Option<Node>,
}

impl Plan {
    pub(super) fn new(store: &Store, records: &[Record], overwrite: Overwrite) -> Result<Self> {
        let (mut changes, mut histories) = (Vec::new(), BTreeMap::<_, History>::new());
        records.iter().try_for_each(|record| record.add_changes(store, &mut changes))?;
        changes.drain(..).for_each(|change| histories.entry(change.path.clone()).or_default().changes.push(change));
        if let Some(then) = records.first().and_then(Record::snapshot) {
            tree::compare(&store.objects, Path::new(""), [then, &Scan::new(store).workspace(then)?], &mut changes)?;
            changes
                .into_iter()
                .for_each(|change| histories.entry(change.path).or_default().named = Some(change.before));
        }
        let (mut plan, scan) = (Self::default(), Scan::new(store));
        for (path, history) in histories {
            let (now, stamp) = scan.one(&store.locate(&path))?;
            let (target, blocker) = history.walk_back(&now, stamp, overwrite);
            if target.is_unsaved() || now.is_unsaved() || (now.is_folder() && blocker.is_some_and(Node::is_unsaved)) {
                plan.outcome.uncovered.push(path);
                continue;
            }
            plan.outcome.kept.extend(blocker.map(|_| path.clone()));
            plan.steps
                .extend((target != now).then_some(Step { change: Change { path, before: now, after: target }, stamp }));
        }
        Ok(plan)
    }

    pub(super) fn contents(&self) -> impl Iterator<Item = Id> {
        self.steps.iter().filter_map(|step| step.change.after.content())
    }

    pub(super) fn carry_out(self, store: &Store) -> Outcome {
        let Self { steps, mut outcome } = self;
        let mut steps: Vec<_> = steps.iter().map(|step| (step, store.locate(&step.change.path), Ok(()))).collect();
        let mut pass = |is_inside_out, work: &dyn Fn(&Step, &Path) -> io::Result<()>| {
            let run = |(step, path, done): &mut (&Step, PathBuf, io::Result<()>)| {
                if done.is_ok() {
                    *done = work(step, path);
                }
            };
            if is_inside_out { steps.iter_mut().rev().for_each(run) } else { steps.iter_mut().for_each(run) }
        };
        pass(false, &|step, path| step.open_up(path));
        pass(true, &|step, path| step.clear_away(store, path));
        pass(false, &|step, path| step.put_in_place(store, path));
        pass(true, &|step, path| step.close(path));
        for (Step { change: Change { path, before, after }, .. }, place, done) in steps {
            match done {
                Ok(()) if before.is_folder() && after.is_folder() => outcome.restored.push(path.join("")),
                Ok(()) if [before, after].iter().all(|node| node.is_folder() || **node == Node::Absent) => {}
                Ok(()) if *after == Node::Absent => outcome.removed.push(path.clone()),
                Ok(()) => outcome.restored.push(path.clone()),
                // It holds something that is not the agent's.
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && *after == Node::Absent => {
                    let _ = set_mode(&place, before);
                }
                Err(error) => outcome.failed.push((path.clone(), error)),
            }
        }
        outcome
    }
}

impl History {
    /// What the path is to become, and what it should have been where somebody else's change ends the way back.
    fn walk_back(&self, now: &Node, stamp: Option<Stamp>, overwrite: Overwrite) -> (Node, Option<&Node>) {
        let (mut target, is_forced) = (now, overwrite == Overwrite::AlsoTheUsers);
        for Change { before, after, .. } in self.changes.iter().rev() {
            let is_as_left = target == after || (target == now && stamp.is_some() && *after == Node::Unsaved(stamp));
            if now.is_folder() && after.is_unsaved() {
                return (target.clone(), Some(after));
            } else if is_as_left || is_forced {
                target = before;
            } else if target != before {
                return (target.clone(), Some(after));
            }
        }
        match self.named.as_ref().filter(|named| *named != target) {
            Some(named) if is_forced => (named.clone(), None),
            named => (target.clone(), named),
        }
    }
}

fn set_mode(path: &Path, node: &Node) -> io::Result<()> {
    let (Node::File { mode, .. } | Node::Folder { mode, .. }) = node else { return Ok(()) };
    // Shared storage has no modes to set, and reports the same ones for all.
    let is_right = fs::metadata(path)?.permissions().mode() & 0o7777 == *mode;
    if is_right { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(*mode)) }
}

impl Step {
    /// A folder must be writable while what is in it changes.
    fn open_up(&self, path: &Path) -> io::Result<()> {
        match self.change.before {
            Node::Folder { mode, .. } => set_mode(path, &Node::Folder { listing: None, mode: mode | 0o700 }),
            _ => Ok(()),
        }
    }

    fn check(&self, path: &Path) -> io::Result<()> {
        let now = Found::at(path).ok().map(|found| found.stamp);
        // Removing one of a file's hard links alters the stamps of the others.
        let is_same = now.map(|now| (now.size, now.modified)) == self.stamp.map(|then| (then.size, then.modified));
        if is_same { Ok(()) } else { Err(io::Error::other("it changed just now")) }
    }

    /// All but a file or link that a file replaces, which it does in one step.
    fn clear_away(&self, store: &Store, path: &Path) -> io::Result<()> {
        match (&self.change.before, &self.change.after) {
            (_, Node::File { content, .. }) if !store.objects.has(*content) => {
                Err(io::Error::other("neither the checkpoint nor git has its content any more"))
            }
            (Node::Absent, _) | (Node::Folder { .. }, Node::Folder { .. }) => Ok(()),
            (Node::Folder { .. }, _) => fs::remove_dir(path),
            (_, Node::File { .. }) => Ok(()),
            _ => self.check(path).and_then(|()| fs::remove_file(path)),
        }
    }

    fn put_in_place(&self, store: &Store, path: &Path) -> io::Result<()> {
        let (Change { before, after, .. }, parent) = (&self.change, path.parent().unwrap_or(path));
        if *after == Node::Absent || (before.is_folder() && after.is_folder()) {
            return Ok(());
        }
        if files::resolve(parent) != parent {
            return Err(io::Error::other("its folder is now a link"));
        }
        fs::create_dir_all(parent)?;
        match after {
            Node::File { content, .. } if before.content() == Some(*content) => set_mode(path, after),
            Node::File { content, mode } => {
                let mut staged = Staged::empty(path, 0o600)?;
                store.objects.copy(*content, u64::MAX, staged.file())?;
                fs::symlink_metadata(path).iter().for_each(|replaced| staged.copy_owner_and_mode(replaced));
                let _ = staged.file().set_permissions(Permissions::from_mode(*mode));
                self.check(path).and_then(|()| staged.commit())
            }
            Node::Link(target) => symlink(as_path(target), path),
            _ => fs::create_dir(path),
        }
    }

    fn close(&self, path: &Path) -> io::Result<()> {
        if self.change.after.is_folder() { set_mode(path, &self.change.after) } else { Ok(()) }
    }
}
