//! A program that termigo talks to over its standard input and output, for as long as it is held.

use std::{
    cell::RefCell,
    io,
    process::{Command, ExitStatus},
    rc::Rc,
    time::Duration,
};

use anyhow::Result;
use nix::sys::signal::{Signal, kill, killpg};
use tokio::{io::AsyncReadExt, net::unix::pipe, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Child, Supervisor, plain};
use crate::platform::{self, in_passing};

const KEPT_ERROR_BYTES: usize = 8 << 10;
/// Past this, nobody reads on, and the program finds its pipe closed.
const MAX_ERROR_BYTES: u64 = 256 << 20;
/// For its last words, since what it has left running may hold the pipe open.
const DRAIN_WAIT: Duration = Duration::from_millis(100);

pub struct Server {
    supervisor: Rc<Supervisor>,
    child: Child,
    errors: Rc<RefCell<Vec<u8>>>,
    errors_ended: CancellationToken,
    /// What it has left running goes on until termigo exits.
    pub is_released: bool,
}

impl Server {
    pub fn start(supervisor: &Rc<Supervisor>, command: Command) -> Result<(Self, pipe::Receiver, pipe::Sender)> {
        Self::start_by(Supervisor::spawn, supervisor, command)
    }

    /// For one that may ask the user for a password.
    pub fn start_at_terminal(
        supervisor: &Rc<Supervisor>,
        command: Command,
    ) -> Result<(Self, pipe::Receiver, pipe::Sender)> {
        Self::start_by(Supervisor::spawn_at_terminal, supervisor, command)
    }

    fn start_by(
        spawn: fn(&Rc<Supervisor>, Command) -> Result<Child>,
        supervisor: &Rc<Supervisor>,
        mut command: Command,
    ) -> Result<(Self, pipe::Receiver, pipe::Sender)> {
        let ((its_input, input), (output, its_output), (errors, its_errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        command.stdin(its_input).stdout(its_output).stderr(its_errors);
        let mut pipe = pipe::Receiver::from_owned_fd(errors.into())?.take(MAX_ERROR_BYTES);
        let (child, (errors, errors_ended, is_released)) = (spawn(supervisor, command)?, Default::default());
        supervisor.servers.borrow_mut().push(child.pid);
        let server = Self { supervisor: supervisor.clone(), child, errors, errors_ended, is_released };
        let (kept, ended) = (server.errors.clone(), server.errors_ended.clone().drop_guard());
        platform::spawn(async move {
            let (mut buffer, _ended) = (Vec::with_capacity(KEPT_ERROR_BYTES), ended);
            while let Ok(1..) = pipe.read_buf(&mut buffer).await {
                let mut kept = kept.borrow_mut();
                kept.append(&mut buffer);
                let excess = kept.len().saturating_sub(KEPT_ERROR_BYTES);
                kept.drain(..excess);
            }
        });
        Ok((server, pipe::Receiver::from_owned_fd(output.into())?, pipe::Sender::from_owned_fd(input.into())?))
    }

    pub async fn wait(&self) -> Option<ExitStatus> {
        self.child.wait().await;
        let _ = timeout(DRAIN_WAIT, self.errors_ended.cancelled()).await;
        self.child.status()
    }

    /// The end of what it has written to standard error.
    pub fn errors(&self) -> String {
        plain(&String::from_utf8_lossy(&self.errors.borrow())).trim().to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let (supervisor, group) = (self.supervisor.clone(), self.child.pid);
        if !self.is_released && supervisor.is_running(group) {
            let _ = killpg(group, Signal::SIGTERM);
            in_passing(async move { supervisor.stop(group).await });
        } else if !self.is_released && self.child.status().is_none() {
            let _ = kill(self.child.pid, Signal::SIGTERM);
        }
    }
}
