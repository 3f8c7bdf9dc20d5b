//! Working out how to take recorded changes back. A path is to change only if it is as the agent left it, and once it
//! is saved itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Store, disk,
    objects::Id,
    record::{self, Record},
    scan::Scan,
    tree::{self, Change, Node, Stamp},
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Way {
    Back,
    /// Also over the user's own changes.
    BackByForce,
    /// What the records hold is to be done, as far as it is not yet.
    Forward,
}

/// Why a path does not go all the way back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Obstacle {
    ChangedSince,
    MayBeMovedIn,
    /// What is there now cannot be saved, but what was there has been.
    CannotBeSaved,
    /// The same, where nothing was before.
    NewAndUncovered,
    WasUncovered,
    Git,
    /// Whether it has changed is not known.
    Unchecked,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub restored: Vec<PathBuf>,
    pub removed: Vec<PathBuf>,
    pub held_up: BTreeMap<Obstacle, Vec<PathBuf>>,
    pub failed: Vec<(PathBuf, String)>,
}

impl Outcome {
    /// With each path as it is shown, since JSON holds only UTF-8.
    pub fn readable(mut self) -> Self {
        let lists = [&mut self.restored, &mut self.removed].into_iter().chain(self.held_up.values_mut());
        let paths = lists.flatten().chain(self.failed.iter_mut().map(|(path, _)| path));
        paths.for_each(|path| *path = path.display().to_string().into());
        self
    }
}

pub(super) struct Step {
    /// From how it is now to how it is to be.
    pub change: Change,
    pub stamp: Option<Stamp>,
}

#[derive(Default)]
pub struct Plan {
    /// By path, so a folder comes before what is in it.
    pub(super) steps: Vec<Step>,
    pub(super) outcome: Outcome,
}

#[derive(Default)]
struct History {
    changes: Vec<Change>,
    /// As `/checkpoint` saw it, if it is otherwise now.
    named: Option<Node>,
}

fn histories(store: &Store, records: &[Record], way: Way) -> Result<BTreeMap<PathBuf, History>> {
    let (mut changes, mut histories) = (Vec::new(), BTreeMap::<_, History>::new());
    records.iter().try_for_each(|record| record.add_changes(store, &mut changes))?;
    let given_back: BTreeSet<_> = changes.iter().filter_map(|change| change.before.content()).collect();
    for mut change in changes.drain(..) {
        change.may_be_moved_in &= change.after.content().is_some_and(|content| !given_back.contains(&content));
        if way == Way::Forward {
            std::mem::swap(&mut change.before, &mut change.after);
        }
        histories.entry(change.path.clone()).or_default().changes.push(change);
    }
    if let Some(then) = records.first().and_then(Record::snapshot) {
        tree::compare(&store.objects, Path::new(""), [then, &Scan::new(store).workspace(then)?], &mut changes)?;
        changes.into_iter().for_each(|change| histories.entry(change.path).or_default().named = Some(change.before));
    }
    Ok(histories)
}

impl Plan {
    pub(super) fn new(store: &Store, records: &[Record], way: Way) -> Result<Self> {
        let (mut plan, scan) = (Self::default(), Scan::new(store));
        let mut unchecked = record::unchecked(store, records);
        let histories = histories(store, records, way)?;
        let misspelled = disk::misspelled(histories.keys().map(|path| store.locate(path)));
        for (path, history) in histories {
            let place = store.locate(&path);
            let (now, stamp) = if misspelled.contains(&place) { (Node::Absent, None) } else { scan.one(&place)? };
            let (target, obstacle) = history.walk_back(&now, stamp, way);
            let (target, obstacle) = match (target, &now) {
                _ if path.ends_with(".git") && now.is_folder() => (&now, Some(Obstacle::Git)),
                (Node::Unsaved(_), _) if obstacle.is_none() || *target != now => (&now, Some(Obstacle::WasUncovered)),
                (Node::File { .. }, Node::Unsaved(Some(_))) if way == Way::BackByForce => (target, obstacle),
                (Node::File { .. }, Node::Unsaved(Some(_))) => (&now, Some(Obstacle::CannotBeSaved)),
                (_, Node::Unsaved(_)) => (&now, obstacle.or(Some(Obstacle::NewAndUncovered))),
                _ => (target, obstacle),
            };
            unchecked.remove(&path);
            obstacle
                .into_iter()
                .for_each(|obstacle| plan.outcome.held_up.entry(obstacle).or_default().push(path.clone()));
            if *target != now {
                plan.steps.push(Step { change: Change::new(path, now.clone(), target.clone()), stamp });
            }
        }
        plan.outcome.held_up.extend((!unchecked.is_empty()).then(|| (Obstacle::Unchecked, Vec::from_iter(unchecked))));
        Ok(plan)
    }

    pub(super) fn contents(&self) -> impl Iterator<Item = Id> {
        self.steps.iter().filter_map(|step| step.change.after.content())
    }
}

impl History {
    /// What the path is to become, and why that is not how it was at first.
    fn walk_back<'a>(&'a self, now: &'a Node, stamp: Option<Stamp>, way: Way) -> (&'a Node, Option<Obstacle>) {
        let (mut target, is_forced) = (now, way == Way::BackByForce);
        for Change { before, after, may_be_moved_in, .. } in self.changes.iter().rev() {
            let is_as_left = target == after || (target == now && stamp.is_some() && *after == Node::Unsaved(stamp));
            let obstacle = match () {
                () if now.is_folder() && after.is_unsaved() && *before == Node::Absent => Obstacle::NewAndUncovered,
                () if now.is_folder() && after.is_unsaved() => Obstacle::WasUncovered,
                () if is_forced || (is_as_left && !may_be_moved_in) || target == before => {
                    target = before;
                    continue;
                }
                () if is_as_left => Obstacle::MayBeMovedIn,
                () => Obstacle::ChangedSince,
            };
            return (target, Some(obstacle));
        }
        match self.named.as_ref().filter(|named| *named != target) {
            Some(named) if is_forced || named.is_unsaved() => (named, None),
            named => (target, named.map(|_| Obstacle::ChangedSince)),
        }
    }
}
