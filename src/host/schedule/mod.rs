//! Prompts for later, and running them. One process at a time does that, and sleeps until the next is due.

pub mod when;

use std::{
    fs::File,
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::sys::{
    time::TimeSpec,
    timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{Interest, unix::AsyncFd};

use super::{Link, Sessions, door};
use crate::{
    config::stored,
    platform::{await_descriptors, files, in_background, in_passing},
    protocol::{About, Entry, Query, gist, json},
};
use when::Repeat;

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;
const RETRY_SECONDS: i64 = 60;
const MAX_TITLE_BYTES: usize = 60;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub number: u32,
    /// As the user wrote it.
    pub when: String,
    pub repeat: Repeat,
    /// Seconds since 1970. One that is not to run again is only kept to show why it could not start.
    pub due: Option<i64>,
    pub prompt: String,
    pub workspace: PathBuf,
    pub last_session: Option<String>,
    pub last_failure: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Schedule {
    version: u32,
    jobs: Vec<Job>,
}

pub fn read(home: &Path) -> Result<Vec<Job>> {
    let path = home.join("schedule.json");
    let read = || {
        let text = files::read_text(&path, MAX_FILE_BYTES)?;
        let Schedule { version, jobs } = text.map_or(Ok(Schedule::default()), |text| json::parse(&text))?;
        anyhow::ensure!(version <= VERSION, "a newer termigo wrote it");
        Ok(jobs)
    };
    read().with_context(|| format!("cannot read {}; mend it, or delete it", path.display()))
}

fn rewrite<T>(home: &Path, change: impl FnOnce(&mut Vec<Job>) -> Result<T>) -> Result<T> {
    let _lock = files::lock_alone(&door::folder(home).join("schedule.lock"));
    let mut jobs = read(home)?;
    let result = change(&mut jobs)?;
    stored::save(&home.join("schedule.json"), &json::value(&Schedule { version: VERSION, jobs })?, MAX_FILE_BYTES)?;
    Ok(result)
}

/// Also wakes whoever runs them.
pub fn change<T>(home: &Path, change: impl FnOnce(&mut Vec<Job>) -> Result<T>) -> Result<T> {
    let (result, bell) = (rewrite(home, change)?, bell(home));
    in_passing(async move { drop(door::at(&bell, async |name| UnixStream::connect(name)).await) });
    Ok(result)
}

fn bell(home: &Path) -> PathBuf {
    door::folder(home).join("schedule.bell")
}

fn seat(home: &Path) -> PathBuf {
    door::folder(home).join("schedule.seat")
}

pub fn has_runner(home: &Path) -> bool {
    File::open(seat(home)).is_ok_and(|seat| !files::try_lock(&seat))
}

/// Ends only if it cannot go on. `announce` gets each run's session and the id before its first event, or a problem.
pub async fn run(sessions: Rc<Sessions>, announce: &dyn Fn(Result<(String, u64)>)) -> Result<()> {
    let (home, seat) = (&sessions.home, seat(&sessions.home));
    let _seat = in_background(move || Ok(files::lock_alone(&seat)?)).await?;
    let bell = door::listen(&bell(home)).await?;
    // By the wall clock, which goes on while a phone sleeps and jumps when a Pi finds the network.
    let timer = TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
    // SAFETY: the timer is declared first, and so outlives the registration.
    let ring = unsafe { AsyncFd::register_with_interest(timer.as_fd().as_raw_fd(), Interest::READABLE) }?;
    let mut is_failing = false;
    loop {
        let ran = run_due(&sessions, announce).await;
        is_failing &= ran.is_err();
        let next = ran.unwrap_or_else(|error| {
            (!std::mem::replace(&mut is_failing, true)).then(|| announce(Err(error)));
            Some(Timestamp::now().as_second() + RETRY_SECONDS)
        });
        match next {
            #[allow(clippy::useless_conversion, reason = "it is 32 bits wide on some targets")]
            Some(due) => timer.set(
                Expiration::OneShot(TimeSpec::new(due.max(1).try_into().unwrap_or(i32::MAX.into()), 0)),
                TimerSetTimeFlags::TFD_TIMER_ABSTIME,
            )?,
            None => timer.unset()?,
        }
        tokio::select! {
            rung = ring.readable() => rung?.clear_ready(),
            called = bell.accept() => if called.is_err() {
                await_descriptors().await;
            },
        }
    }
}

/// Returns when the next one is due.
async fn run_due(sessions: &Rc<Sessions>, announce: &dyn Fn(Result<(String, u64)>)) -> Result<Option<i64>> {
    let (home, now) = (&sessions.home, Timestamp::now().as_second());
    let is_due = |job: &Job| job.due.is_some_and(|due| due <= now);
    while read(home)?.iter().any(is_due) {
        // It is struck off first: a run that a kill loses does less harm than one that is made twice.
        let taken = rewrite(home, |jobs| {
            Ok(jobs.iter_mut().find(|job| is_due(job)).map(|job| {
                job.due = job.due.and_then(|due| job.repeat.next(due, now));
                job.clone()
            }))
        })?;
        let Some(job) = taken else { break };
        let started =
            start(sessions, &job).await.with_context(|| format!("scheduled prompt {} did not run", job.number));
        rewrite(home, |jobs| {
            for own in jobs.iter_mut().filter(|own| own.number == job.number) {
                own.last_failure = started.as_ref().err().map(|error| error.root_cause().to_string());
                own.last_session = started.as_ref().map(|(id, _)| id.clone()).ok().or(own.last_session.take());
            }
            jobs.retain(|own| own.number != job.number || own.due.is_some() || own.last_failure.is_some());
            Ok(())
        })?;
        announce(started);
    }
    Ok(read(home)?.iter().filter_map(|job| job.due).min())
}

async fn start(sessions: &Rc<Sessions>, job: &Job) -> Result<(String, u64)> {
    if let Some(id) = &job.last_session
        && let Some(link) = Link::dial(&sessions.home, id).await?
    {
        anyhow::ensure!(!link.ask::<About>(Query::About).await?.is_busy, "its last run, {id}, is not over");
    }
    let id = sessions.create(&job.workspace, Value::Null, true).await?;
    let title = format!("/rename Scheduled: {}", gist(&job.prompt, MAX_TITLE_BYTES));
    sessions.ask::<Value>(&id, Query::Command(title)).await?;
    let entry = Entry { is_scripted: !job.prompt.starts_with('!'), ..job.prompt.clone().into() };
    Ok((id.clone(), sessions.ask(&id, Query::Start(entry)).await?))
}
