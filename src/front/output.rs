//! Standard output and error, written so that a reader who has stopped reading holds up no timeout and no signal.

use std::{
    cell::OnceCell,
    collections::VecDeque,
    fs::{File, OpenOptions},
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::OpenOptionsExt,
    },
};

use nix::{
    errno::Errno,
    libc::{O_NOCTTY, O_NONBLOCK, PIPE_BUF},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::{ttyname, write},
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
    /// For each stream that is a terminal, a descriptor of termigo's own.
    terminals: [OnceCell<Option<File>>; 2],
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
            let shared = if stream == Stream::Out { stdout.as_fd() } else { stderr.as_fd() };
            let own = self.terminals[stream as usize].get_or_init(|| reopen_terminal(shared));
            let written = drain(own.as_ref().map_or(shared, File::as_fd), bytes).await;
            self.pending.pop_front();
            if stream == Stream::Out {
                written?;
            }
        }
        Ok(())
    }
}

/// A terminal that is ready may have room for a single byte, and a blocking write of more would stall everything.
fn reopen_terminal(descriptor: BorrowedFd) -> Option<File> {
    OpenOptions::new().write(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(ttyname(descriptor).ok()?).ok()
}

/// An inherited descriptor stays blocking, since the user's shell shares it. A ready pipe takes `PIPE_BUF` bytes.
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
