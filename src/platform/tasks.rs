//! Starting work beside the caller. tokio compiles a task's machinery anew for each type of future, so all are boxed here.

#![allow(clippy::disallowed_methods, reason = "this is the one place for them")]

use std::{
    any::Any,
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use tokio::task::{JoinHandle, spawn_blocking, spawn_local};

const ABANDONED: &str = "the work was abandoned";

pub type Task = JoinHandle<()>;

pub fn spawn(work: impl Future + 'static) -> Task {
    fn start(work: LocalBoxFuture<'static, ()>) -> Task {
        spawn_local(work)
    }
    start(Box::pin(work.map(drop)))
}

/// It starts now, and goes on even if nobody waits for its outcome.
pub fn spawn_for<T: 'static>(work: impl Future<Output = T> + 'static) -> impl Future<Output = Result<T>> {
    let outcome = Rc::new(Cell::new(None));
    let slot = outcome.clone();
    spawn(work.map(move |done| slot.set(Some(done)))).map(move |_| outcome.take().context(ABANDONED))
}

/// Runs slow file work beside the event loop, so that several calls proceed at once and an interrupt is heard.
pub fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    type Outcome = Result<Box<dyn Any + Send>>;
    async fn start(work: Box<dyn FnOnce() -> Outcome + Send>) -> Outcome {
        spawn_blocking(work).await.context(ABANDONED)?
    }
    let outcome = start(Box::new(|| Ok(Box::new(work()?))));
    outcome.map(|outcome| Ok(*outcome?.downcast().ok().context(ABANDONED)?))
}

/// Does so many of the jobs at a time, and gives their outcomes in order.
pub fn side_by_side<'a, T: 'a>(
    jobs: impl IntoIterator<Item = impl Future<Output = T> + 'a>,
    at_once: usize,
) -> impl Future<Output = Vec<T>> + 'a {
    let outcomes = Rc::new(RefCell::new(Vec::new()));
    let kept = |(at, job): (usize, _)| {
        let outcomes = outcomes.clone();
        outcomes.borrow_mut().push(None);
        FutureExt::map(job, move |outcome| outcomes.borrow_mut()[at] = Some(outcome)).boxed_local()
    };
    let jobs = Vec::from_iter(jobs.into_iter().enumerate().map(kept));
    stream::iter(jobs).buffer_unordered(at_once).count().map(move |_| outcomes.take().into_iter().flatten().collect())
}

/// For a destructor, which also runs while termigo exits. No task can start then.
pub fn in_passing(errand: impl Future + 'static) {
    if tokio::runtime::Handle::try_current().is_ok() {
        spawn(errand);
    }
}

/// After a failed `accept`, which would fail again at once.
pub async fn await_descriptors() {
    tokio::time::sleep(Duration::from_millis(200)).await;
}
