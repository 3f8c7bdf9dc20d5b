//! TCP with keepalive, which ureq's own connector cannot set.
//!
//! Probes run only while an answer is awaited. They keep a carrier's NAT from dropping a stream during long silent
//! reasoning and reveal a dead link within a minute, but would wake the radio if they ran while idle.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::TcpStream,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use socket2::{SockRef, TcpKeepalive};
use ureq::{
    Error, Timeout,
    unversioned::transport::{
        Buffers, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout, ShutdownHandle, Transport,
    },
};

use super::CONNECT_TIMEOUT;

const PROBE_AFTER: Duration = Duration::from_secs(30);
const PROBE_EVERY: Duration = Duration::from_secs(10);
const DEAD_AFTER: Duration = Duration::from_secs(60);

/// Short, so that a network with broken IPv6 soon gets to an IPv4 address.
const TIME_PER_EARLY_ADDRESS: Duration = Duration::from_secs(3);

/// A long answer comes a few bytes at a time. Past this many small reads, the socket is left to fill between them,
/// which takes a fraction of the wake-ups. A short reply is over before then, and waits for nothing.
const EAGER_READS: u32 = 32;
const SMALL_READ_BYTES: usize = 4096;
/// The wait grows with the answer, so that it adds only a few percent to its time. The most is half a frame.
const GATHER_PER_READ: Duration = Duration::from_micros(500);
const MAX_GATHER: Duration = Duration::from_millis(50);

/// Connects, and remembers the socket that it made last.
#[derive(Clone, Debug, Default)]
pub struct Current(Arc<Mutex<Weak<TcpStream>>>);

impl Current {
    /// Stops probing until the next request is sent.
    pub fn rest(&self) {
        if let Some(stream) = self.0.lock().ok().and_then(|stream| stream.upgrade()) {
            let _ = SockRef::from(&stream).set_keepalive(false);
        }
    }
}

impl<In: Transport> Connector<In> for Current {
    type Out = Either<In, Socket>;

    fn connect(&self, details: &ConnectionDetails, chained: Option<In>) -> Result<Option<Self::Out>, Error> {
        if let Some(proxied) = chained {
            return Ok(Some(Either::A(proxied)));
        }
        let stream = Arc::new(connect_to_any(details)?);
        stream.set_nodelay(true)?;
        let options = SockRef::from(&stream);
        // Best effort: an emulator or an old kernel may lack these.
        let _ = options.set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER).with_interval(PROBE_EVERY));
        let _ = options.set_tcp_user_timeout(Some(DEAD_AFTER));

        (details.register_shutdown)(Arc::downgrade(&stream) as Weak<dyn ShutdownHandle>)?;
        if let Ok(mut current) = self.0.lock() {
            *current = Arc::downgrade(&stream);
        }
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(Socket { stream, buffers, read_timeout: None, small_reads: 0, was_small: false })))
    }
}

/// Tries one address of each family before the rest.
fn connect_to_any(details: &ConnectionDetails) -> Result<TcpStream, Error> {
    let mut addresses = details.addrs.to_vec();
    if let Some(other) = addresses.iter().position(|address| address.is_ipv4() != addresses[0].is_ipv4()) {
        addresses.swap(1, other);
    }
    addresses.truncate(3);
    let mut failure = Error::HostNotFound;
    for (index, address) in addresses.iter().enumerate() {
        let time = if index + 1 < addresses.len() { TIME_PER_EARLY_ADDRESS } else { CONNECT_TIMEOUT / 2 };
        match TcpStream::connect_timeout(address, time) {
            Ok(stream) => return Ok(stream),
            Err(error) if error.kind() == ErrorKind::TimedOut => failure = Error::Timeout(Timeout::Connect),
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}

#[derive(Debug)]
pub struct Socket {
    stream: Arc<TcpStream>,
    buffers: LazyBuffers,
    read_timeout: Option<Duration>,
    /// Since the last request.
    small_reads: u32,
    was_small: bool,
}

fn failure(error: io::Error, timeout: NextTimeout) -> Error {
    if error.kind() == ErrorKind::WouldBlock { Error::Timeout(timeout.reason) } else { error.into() }
}

impl Transport for Socket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let timeout = timeout.for_write();
        self.small_reads = 0;
        let _ = SockRef::from(&self.stream).set_keepalive(true);
        self.stream.set_write_timeout(timeout.not_zero().map(|time| *time))?;
        (&*self.stream).write_all(&self.buffers.output()[..amount]).map_err(|error| failure(error, timeout))
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let timeout = timeout.for_read();
        let wanted = timeout.not_zero().map(|time| *time);
        if wanted != self.read_timeout {
            self.stream.set_read_timeout(wanted)?;
            self.read_timeout = wanted;
        }
        if self.was_small && self.small_reads > EAGER_READS {
            std::thread::sleep(GATHER_PER_READ.saturating_mul(self.small_reads).min(MAX_GATHER));
        }
        loop {
            match (&*self.stream).read(self.buffers.input_append_buf()) {
                // A read with a timeout is not restarted after a signal, such as a child's exit.
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(failure(error, timeout)),
                Ok(length) => {
                    self.was_small = length < SMALL_READ_BYTES;
                    self.small_reads = self.small_reads.saturating_add(self.was_small.into());
                    self.buffers.input_appended(length);
                    return Ok(length > 0);
                }
            }
        }
    }

    /// An idle connection has nothing to read; data or an end means that the server has left it.
    fn is_open(&mut self) -> bool {
        let quiet = self.stream.set_nonblocking(true).is_ok()
            && self.stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        quiet && self.stream.set_nonblocking(false).is_ok()
    }
}
