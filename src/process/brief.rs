//! Running a helper program for its output, under a deadline.

use std::{
    path::Path,
    process::{Command, ExitStatus},
    rc::Rc,
    time::Duration,
};

use anyhow::Result;
use nix::sys::signal::{Signal, killpg};
use tokio::time::timeout;

use super::{Capture, Job, Spill, Supervisor};

/// More than Android's clipboard holds.
const MAX_OUTPUT_BYTES: usize = 4 << 20;

/// Kills the helper however the wait for it ends.
struct Leash(Rc<Job>);

impl Drop for Leash {
    fn drop(&mut self) {
        if self.0.is_running() {
            let _ = killpg(self.0.group(), Signal::SIGKILL);
        }
    }
}

impl Supervisor {
    /// `None` if the deadline passes first.
    pub async fn run_briefly(
        self: &Rc<Self>,
        command: Command,
        home: &Path,
        input: &str,
        deadline: Duration,
    ) -> Result<Option<(ExitStatus, String)>> {
        self.run_into(Capture::new(MAX_OUTPUT_BYTES, Spill::new(home, home)), command, input, deadline).await
    }

    pub async fn run_into(
        self: &Rc<Self>,
        output: Capture,
        command: Command,
        input: &str,
        deadline: Duration,
    ) -> Result<Option<(ExitStatus, String)>> {
        let Leash(job) = &Leash(Job::start_with_input(self, command, output)?);
        let run = async {
            // Its status says whether it minded.
            let _ = job.write(input).await;
            job.close_input().await;
            job.wait().await;
        };
        Ok(timeout(deadline, run).await.ok().and_then(|()| Some((job.status()?, job.take_output()))))
    }
}
