//! The records of sub-agents and background commands in the session's log.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Agent;
use crate::{
    platform::spawn,
    process::describe_exit,
    protocol::gist,
    store::{Entry, Session, TaskRecord, TaskState},
    workspace::Background,
};

pub(super) const MAX_TITLE_BYTES: usize = 200;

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
    pub(super) fn record_task(&self, task: TaskRecord) -> Result<()> {
        record(&self.main().session, task)
    }

    /// Records each new background command, and its end when that comes.
    pub(super) fn track_jobs(&self) -> Result<()> {
        let session = &self.main().session;
        for background in self.workspace.shell.take_new_jobs() {
            record(session, job_record(&background))?;
            let session = Rc::downgrade(session);
            spawn(async move {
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

    /// Brings the records of a far end's commands up to date.
    pub async fn refresh_jobs(&self) -> Result<()> {
        let has_any = !self.shared.far.jobs.borrow().is_empty();
        if has_any { self.ask_far("jobs", Value::Null).await.map(drop) } else { Ok(()) }
    }

    pub async fn stop_job(&self, number: u64) -> Result<()> {
        if self.is_remote() {
            return self.ask_far("stop_job", json!([number])).await.map(drop);
        }
        let found = self.workspace.shell.background().into_iter().find(|background| background.id == number);
        found.with_context(|| format!("task {number} is over already"))?.job.stop().await;
        self.record_jobs()
    }

    /// A task that was alive when termigo ended has stopped with it.
    pub fn tasks(&self) -> Vec<TaskRecord> {
        let (mut tasks, jobs) =
            (self.main().session.borrow().state.ledger.tasks.clone(), self.workspace.shell.background());
        for task in tasks.iter_mut().filter(|task| !task.state.is_over()) {
            match jobs.iter().find(|job| job.id == task.number) {
                Some(job) => *task = job_record(job),
                None if self.shared.far.jobs.borrow().contains(&task.number) => {}
                None if self.shared.crew.member(task.number).is_none() => task.state = TaskState::Stopped,
                None => {}
            }
        }
        tasks
    }
}
