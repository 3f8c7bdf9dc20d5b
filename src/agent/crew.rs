//! The sub-agents and background commands of a session: which are alive, and their records in the log.

use std::{
    cell::RefCell,
    collections::HashMap,
    rc::{Rc, Weak},
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{Agent, Queue};
use crate::{
    config::Settings,
    process::describe_exit,
    protocol::gist,
    store::{Entry, Session, TaskRecord, TaskState},
    workspace::Background,
};

const DEFAULT_PARALLEL: u32 = 4;
/// Each is a thread and a connection.
const MAX_PARALLEL: u32 = 32;
pub(super) const MAX_TITLE_BYTES: usize = 200;

pub struct Crew {
    seats: Arc<Semaphore>,
    alive: RefCell<HashMap<u64, Member>>,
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
        Self { seats: Arc::new(Semaphore::new(seats as usize)), alive: RefCell::default() }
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

    /// `None` if it is cancelled first.
    pub(super) async fn seat(&self, cancel: &CancellationToken) -> Option<OwnedSemaphorePermit> {
        cancel.run_until_cancelled(self.seats.clone().acquire_owned()).await?.ok()
    }
}

fn job_record(Background { id, command, job }: &Background) -> TaskRecord {
    let (state, ending) = match job.status().filter(|_| !job.is_running()) {
        None => (TaskState::Running, None),
        Some(status) if status.success() => (TaskState::Done, None),
        Some(_) if job.was_stopped() => (TaskState::Stopped, None),
        Some(status) => (TaskState::Failed, Some(format!("\n[{}]", describe_exit(status)))),
    };
    let (title, result) =
        (gist(command, MAX_TITLE_BYTES), job.last_output().trim_end().to_owned() + &ending.unwrap_or_default());
    TaskRecord { number: *id, is_command: true, title, state, result, ..TaskRecord::default() }
}

fn record(session: &RefCell<Session>, task: TaskRecord) -> Result<()> {
    let mut session = session.borrow_mut();
    if session.state.ledger.task(task.number) == Some(&task) {
        Ok(())
    } else {
        session.record(Entry::Task(Box::new(task)))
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

    pub(super) fn record_task(&self, task: TaskRecord) -> Result<()> {
        record(&self.main().session, task)
    }

    /// Records each new background command, and its end when that comes.
    pub(super) fn track_jobs(&self) -> Result<()> {
        let session = &self.main().session;
        for background in self.workspace.shell.take_new_jobs() {
            record(session, job_record(&background))?;
            let session = Rc::downgrade(session);
            tokio::task::spawn_local(async move {
                background.job.wait_for_all().await;
                // The next entry of a turn will report a log that cannot be written.
                let _ = Weak::upgrade(&session).map(|session| record(&session, job_record(&background)));
            });
        }
        Ok(())
    }

    /// Brings the records of the commands up to date with their output.
    pub fn record_jobs(&self) -> Result<()> {
        let is_open =
            |job: &&Background| self.session.borrow().state.ledger.task(job.id).is_some_and(|it| !it.state.is_over());
        self.workspace.shell.background().iter().filter(is_open).try_for_each(|job| self.record_task(job_record(job)))
    }

    /// A task that was alive when termigo ended has stopped with it.
    pub fn tasks(&self) -> Vec<TaskRecord> {
        let (mut tasks, jobs) =
            (self.main().session.borrow().state.ledger.tasks.clone(), self.workspace.shell.background());
        for task in tasks.iter_mut().filter(|task| !task.state.is_over()) {
            match jobs.iter().find(|job| job.id == task.number) {
                Some(job) => *task = job_record(job),
                None if self.shared.crew.member(task.number).is_none() => task.state = TaskState::Stopped,
                None => {}
            }
        }
        tasks
    }
}
