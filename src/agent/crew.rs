//! The sub-agents of a session that are alive, and the seats that they take turns on.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{Agent, Queue};
use crate::{config::Settings, protocol::Effect};

const DEFAULT_PARALLEL: u32 = 4;
/// Each is a thread and a connection.
const MAX_PARALLEL: u32 = 32;

pub struct Crew {
    seats: Arc<Semaphore>,
    alive: RefCell<HashMap<u64, Member>>,
    /// What file tools have written in worktrees, which is work even if git ignores it.
    written: RefCell<BTreeSet<PathBuf>>,
}

/// A sub-agent that waits or runs.
#[derive(Clone)]
pub struct Member {
    pub cancel: CancellationToken,
    /// For the user's messages to it.
    pub queue: Rc<Queue>,
    pub(super) ended: CancellationToken,
}

impl Crew {
    pub fn new(settings: &Settings) -> Self {
        let seats = settings.max_parallel_tasks.map_or(DEFAULT_PARALLEL, |limit| limit.get().min(MAX_PARALLEL));
        Self { seats: Arc::new(Semaphore::new(seats as usize)), alive: RefCell::default(), written: RefCell::default() }
    }

    pub fn member(&self, number: u64) -> Option<Member> {
        self.alive.borrow().get(&number).cloned()
    }

    pub(super) fn enrol(&self, number: u64, member: Member) {
        self.alive.borrow_mut().insert(number, member);
    }

    pub(super) fn dismiss(&self, number: u64) {
        self.alive.borrow_mut().remove(&number).into_iter().for_each(|member| member.ended.cancel());
    }

    pub(super) fn note_writes(&self, effects: &[Effect]) {
        let written = |effect: &Effect| if let Effect::Write(path) = effect { Some(path.clone()) } else { None };
        self.written.borrow_mut().extend(effects.iter().filter_map(written));
    }

    pub(super) fn take_written(&self, below: &Path) -> Vec<PathBuf> {
        self.written.borrow_mut().extract_if(.., |path| path.starts_with(below)).collect()
    }

    /// `None` if it is cancelled first.
    pub(super) async fn seat(&self, cancel: &CancellationToken) -> Option<OwnedSemaphorePermit> {
        cancel.run_until_cancelled(self.seats.clone().acquire_owned()).await?.ok()
    }
}

impl Agent {
    /// A sub-agent that waits for its own gives up its seat meanwhile, or they might wait for each other.
    pub(super) async fn standing_aside<T>(&self, work: impl Future<Output = T>, cancel: &CancellationToken) -> T {
        let was_seated = self.seat.take().is_some();
        let done = work.await;
        if was_seated {
            self.seat.set(self.shared.crew.seat(cancel).await);
        }
        done
    }
}
