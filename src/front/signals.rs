//! The signals that ask termigo to stop.

use std::{future::poll_fn, io, task::Poll};

use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use tokio::signal::unix::{self, SignalKind};

/// Until `catch` is called, each of them simply ends the process.
#[derive(Default)]
pub struct Signals {
    caught: Vec<(Signal, unix::Signal)>,
    /// tokio installs its handlers only once, so they are kept to be put back.
    released: Vec<(Signal, SigAction)>,
}

impl Signals {
    pub fn catch(&mut self) -> io::Result<()> {
        for (signal, action) in self.released.drain(..) {
            // SAFETY: it is the action that was there before.
            unsafe { signal::sigaction(signal, &action) }?;
        }
        if !self.caught.is_empty() {
            return Ok(());
        }
        // SAFETY: ignoring a signal installs no code. One that was ignored already, as under `nohup`, stays so.
        let is_under_nohup =
            matches!(unsafe { signal::signal(Signal::SIGHUP, SigHandler::SigIgn) }, Ok(SigHandler::SigIgn));
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT]
            .into_iter()
            .chain((!is_under_nohup).then_some(Signal::SIGHUP))
        {
            self.caught.push((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        }
        Ok(())
    }

    /// For work that does not watch for them.
    pub fn release(&mut self) -> io::Result<()> {
        let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
        for (signal, _) in &self.caught {
            // SAFETY: the default action installs no code.
            self.released.push((*signal, unsafe { signal::sigaction(*signal, &default) }?));
        }
        Ok(())
    }

    pub async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let came = self
                .caught
                .iter_mut()
                .find_map(|(signal, stream)| stream.poll_recv(context).is_ready().then_some(*signal));
            came.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
