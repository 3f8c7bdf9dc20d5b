//! Where the running turn's time and tokens go.

use std::{cell::Cell, time::Instant};

use crate::{protocol::StopReason, store::Tally};

pub type Account = fn(&mut Tally) -> &mut u64;

#[derive(Default)]
pub struct Stopwatch {
    tally: Cell<Tally>,
    began: Cell<Option<Instant>>,
}

/// Books the time until it is dropped.
pub struct Lap<'a> {
    stopwatch: &'a Stopwatch,
    account: Account,
    began: Instant,
}

impl Drop for Lap<'_> {
    fn drop(&mut self) {
        // Rounded, since many laps are shorter than a millisecond.
        let milliseconds = (self.began.elapsed().as_secs_f64() * 1e3).round() as u64;
        self.stopwatch.count(|tally| *(self.account)(tally) += milliseconds);
    }
}

impl Stopwatch {
    pub fn restart(&self) {
        self.tally.take();
        self.began.set(Some(Instant::now()));
    }

    pub fn lap(&self, account: Account) -> Lap<'_> {
        Lap { stopwatch: self, account, began: Instant::now() }
    }

    pub fn count(&self, change: impl FnOnce(&mut Tally)) {
        let mut tally = self.tally.get();
        change(&mut tally);
        self.tally.set(tally);
    }

    pub fn so_far(&self) -> Tally {
        self.tally.get()
    }

    pub fn read(&self, reason: StopReason) -> Tally {
        let total_ms = self.began.get().map_or(0, |began| began.elapsed().as_millis() as u64);
        Tally { stop_reason: Some(reason), total_ms, ..self.so_far() }
    }
}
