//! One running command and its output.

use std::{
    cell::{Cell, RefCell},
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus, Stdio},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{sys::signal::Signal, unistd::Pid};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    sync::{Mutex, Notify, watch},
    time::{sleep, timeout},
};

use super::{Capture, Child, Supervisor};
use crate::platform::{device, spawn};

/// How long output is awaited after the command's end. A child that it left may hold the pipe for ever.
const DRAIN: Duration = Duration::from_millis(50);

const SETTLE_POLL: Duration = Duration::from_millis(2);

/// A command that does not read its input must not hang the caller.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// A pipe's capacity.
const READ_BYTES: usize = 64 << 10;

/// Of the output between two looks at it. The start is kept, since a build's first error is there.
const LIVE_BYTES: usize = 16 << 10;

/// A server prints its address within this.
const START_BYTES: usize = 4 << 10;
const END_BYTES: usize = 2 << 10;

pub struct Job {
    supervisor: Rc<Supervisor>,
    child: Child,
    input: Mutex<Option<pipe::Sender>>,
    output: RefCell<Capture>,
    start: RefCell<Vec<u8>>,
    end: RefCell<Vec<u8>>,
    live: RefCell<Vec<u8>>,
    has_live_gap: Cell<bool>,
    /// Line breaks so far, and whether text follows the last.
    lines: Cell<(usize, bool)>,
    printed: Notify,
    was_stopped: Cell<bool>,
    output_closed: watch::Sender<bool>,
}

impl Job {
    /// Starts a command whose input is empty.
    pub fn start(supervisor: &Rc<Supervisor>, mut command: Command, output: Capture) -> Result<Rc<Self>> {
        command.stdin(Stdio::null());
        Self::launch(supervisor, command, output, None)
    }

    /// Starts a command that `write` can feed.
    pub fn start_with_input(supervisor: &Rc<Supervisor>, mut command: Command, output: Capture) -> Result<Rc<Self>> {
        let (reader, writer) = io::pipe()?;
        command.stdin(reader);
        Self::launch(supervisor, command, output, Some(pipe::Sender::from_owned_fd(writer.into())?))
    }

    fn launch(
        supervisor: &Rc<Supervisor>,
        mut command: Command,
        output: Capture,
        input: Option<pipe::Sender>,
    ) -> Result<Rc<Self>> {
        // One pipe for both streams keeps their order.
        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let job = Rc::new(Self {
            supervisor: supervisor.clone(),
            child: supervisor.spawn(command)?,
            input: Mutex::new(input),
            output: RefCell::new(output),
            start: RefCell::default(),
            end: RefCell::default(),
            was_stopped: Cell::new(false),
            live: RefCell::default(),
            has_live_gap: Cell::new(false),
            lines: Cell::default(),
            printed: Notify::new(),
            output_closed: watch::Sender::new(false),
        });
        spawn(job.clone().collect(reader));
        Ok(job)
    }

    /// Reads for as long as anything writes, or a server started with `&` would die of SIGPIPE.
    async fn collect(self: Rc<Self>, mut reader: pipe::Receiver) {
        let mut buffer = Vec::with_capacity(READ_BYTES);
        while let Ok(1..) = reader.read_buf(&mut buffer).await {
            self.output.borrow_mut().push(&buffer);
            self.add_live(&buffer);
            let breaks = self.lines.get().0.saturating_add(memchr::memchr_iter(b'\n', &buffer).count());
            self.lines.set((breaks, !buffer.ends_with(b"\n")));
            self.printed.notify_one();
            buffer.clear();
        }
        self.output_closed.send_replace(true);
    }

    fn add_live(&self, bytes: &[u8]) {
        let (mut start, mut live) = (self.start.borrow_mut(), self.live.borrow_mut());
        let room = START_BYTES - start.len();
        start.extend(bytes.iter().take(room));
        let mut end = self.end.borrow_mut();
        end.extend_from_slice(&bytes[bytes.len().saturating_sub(END_BYTES)..]);
        let excess = end.len().saturating_sub(END_BYTES);
        end.drain(..excess);
        let (kept, dropped) = bytes.split_at(bytes.len().min(LIVE_BYTES - live.len()));
        live.extend_from_slice(kept);
        self.has_live_gap.set(self.has_live_gap.get() || !dropped.is_empty());
    }

    /// The start of all its output, whatever has been taken.
    pub fn first_output(&self) -> String {
        plain(&String::from_utf8_lossy(&self.start.borrow()))
    }

    /// Likewise, its end.
    pub fn last_output(&self) -> String {
        plain(&String::from_utf8_lossy(&self.end.borrow()))
    }

    pub fn group(&self) -> Pid {
        self.child.pid
    }

    /// Why it died, if that was not termigo's doing and can be guessed.
    pub fn cause_of_death(&self) -> Option<&'static str> {
        self.status().filter(|_| !self.was_stopped.get()).and_then(device::explain_kill)
    }

    pub fn printed_lines(&self) -> usize {
        let (breaks, is_mid_line) = self.lines.get();
        breaks.saturating_add(is_mid_line.into())
    }

    /// The status of the command itself, once it has ended.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.status()
    }

    /// Whether the command, or anything that it left in its group, still runs.
    pub fn is_running(&self) -> bool {
        self.supervisor.is_running(self.child.pid)
    }

    /// Waits for the command's end and its last output.
    pub async fn wait(&self) {
        self.child.wait().await;
        let settled = async {
            let _ = self.output_closed.subscribe().wait_for(|closed| *closed).await;
            // A process substitution ends a moment after its command.
            while self.is_running() {
                sleep(SETTLE_POLL).await;
            }
        };
        let _ = timeout(DRAIN, settled).await;
    }

    /// Also for all that it has left running, as far as those hold its output open.
    pub async fn wait_for_all(&self) {
        let _ = self.output_closed.subscribe().wait_for(|closed| *closed).await;
        self.wait().await;
    }

    pub fn was_stopped(&self) -> bool {
        self.was_stopped.get()
    }

    pub async fn stop(&self) {
        self.was_stopped.set(self.was_stopped.get() || self.status().is_none());
        self.supervisor.stop(self.child.pid).await;
        // A process stuck in the kernel outlasts even KILL.
        let _ = timeout(DRAIN * 2, self.wait()).await;
    }

    /// The output since the last call, bounded, as a terminal would have left it.
    pub fn take_output(&self) -> String {
        plain(&self.output.borrow_mut().take())
    }

    /// Waits for output and returns it, for showing only.
    pub async fn next_live_output(&self) -> String {
        self.printed.notified().await;
        self.take_live_output()
    }

    pub fn take_live_output(&self) -> String {
        let mut live = self.live.borrow_mut();
        if self.has_live_gap.take() {
            return plain(&String::from_utf8_lossy(&std::mem::take(&mut *live))) + "\n[...]\n";
        }
        // A split character waits for its other bytes.
        let unfinished = live.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = live.len() - unfinished;
        let rest = live.split_off(rest);
        plain(&String::from_utf8_lossy(&std::mem::replace(&mut *live, rest)))
    }

    pub async fn write(&self, text: &str) -> Result<()> {
        let mut input = self.input.lock().await;
        let input =
            input.as_mut().context("its input is closed; only a command started with background=true has one")?;
        timeout(WRITE_TIMEOUT, input.write_all(text.as_bytes()))
            .await
            .context("it is not reading its input")?
            .context("it has closed its input")
    }

    pub async fn close_input(&self) {
        self.input.lock().await.take();
    }
}

/// Drops colours and all but the last state of a progress line, which would only cost tokens.
pub fn plain(output: &str) -> String {
    if output.bytes().all(|byte| matches!(byte, b'\t' | b'\n' | b' '..=b'~')) {
        return output.into();
    }
    let lines = output.split('\n').map(|line| {
        let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        anstream::adapter::strip_str(last).to_string()
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal().and_then(|number| Signal::try_from(number).ok())) {
        (Some(code), _) => format!("exit code {code}"),
        (None, Some(signal)) => format!("killed by {signal}"),
        (None, None) => format!("killed by signal {}", status.signal().unwrap_or_default()),
    }
}
