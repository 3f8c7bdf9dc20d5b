//! Standard output and error, written so that a reader who has stopped reading holds up no timeout and no signal.

use std::{
    collections::VecDeque,
    io,
    os::fd::{AsFd, BorrowedFd},
};

use nix::{
    errno::Errno,
    libc::PIPE_BUF,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::write,
};
use tokio::io::{Interest, unix::AsyncFd};

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// One queue for both streams, which may be one terminal.
#[derive(Default)]
pub struct Output {
    pending: VecDeque<(Stream, VecDeque<u8>)>,
}

impl Output {
    pub fn push(&mut self, stream: Stream, text: &str) {
        match self.pending.back_mut() {
            _ if text.is_empty() => {}
            Some((last, bytes)) if *last == stream => bytes.extend(text.as_bytes()),
            _ => self.pending.push_back((stream, text.as_bytes().to_vec().into())),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// May be cancelled and called again. Only a failure of standard output is one.
    pub async fn flush(&mut self) -> io::Result<()> {
        let (stdout, stderr) = (io::stdout(), io::stderr());
        while let Some((stream, bytes)) = self.pending.front_mut() {
            let stream = *stream;
            let written = drain(if stream == Stream::Out { stdout.as_fd() } else { stderr.as_fd() }, bytes).await;
            self.pending.pop_front();
            if stream == Stream::Out {
                written?;
            }
        }
        Ok(())
    }
}

/// The descriptor stays blocking, since the user's shell shares it. One that is ready takes `PIPE_BUF` bytes at once.
async fn drain(descriptor: BorrowedFd<'_>, bytes: &mut VecDeque<u8>) -> io::Result<()> {
    while !bytes.is_empty() {
        if poll(&mut [PollFd::new(descriptor, PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(0) {
            // SAFETY: the descriptor is borrowed for longer than the registration lives.
            let registered = unsafe { AsyncFd::register_with_interest(descriptor, Interest::WRITABLE) }?;
            let _ = registered.writable().await?;
        }
        let next = bytes.as_slices().0;
        match write(descriptor, &next[..next.len().min(PIPE_BUF)]) {
            Ok(length) => drop(bytes.drain(..length)),
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
