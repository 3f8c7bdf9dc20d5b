//! A program that termigo talks to over its standard input and output, for as long as it is held.

use std::{
    io,
    process::{Command, ExitStatus, Stdio},
    rc::Rc,
};

use anyhow::Result;
use nix::sys::signal::{Signal, killpg};
use tokio::net::unix::pipe;

use super::{Child, Supervisor};

pub struct Server {
    supervisor: Rc<Supervisor>,
    child: Child,
}

impl Server {
    pub fn start(supervisor: &Rc<Supervisor>, mut command: Command) -> Result<(Self, pipe::Receiver, pipe::Sender)> {
        let ((its_input, input), (output, its_output)) = (io::pipe()?, io::pipe()?);
        command.stdin(its_input).stdout(its_output).stderr(Stdio::null());
        let server = Self { supervisor: supervisor.clone(), child: supervisor.spawn(command)? };
        supervisor.servers.borrow_mut().push(server.child.pid);
        Ok((server, pipe::Receiver::from_owned_fd(output.into())?, pipe::Sender::from_owned_fd(input.into())?))
    }

    pub async fn wait(&self) -> Option<ExitStatus> {
        self.child.wait().await;
        self.child.status()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.supervisor.is_running(self.child.pid) {
            let _ = killpg(self.child.pid, Signal::SIGTERM);
        }
    }
}
