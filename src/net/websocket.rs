//! A WebSocket on a connection that ureq has made, so that it has the same proxy, certificates and keepalive.
//! Each message that is sent has a run of messages for its answer, which is read as an event stream.

use std::{
    io::{self, Read, Write},
    mem,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_websockets::{ClientBuilder, Limits, Message, WebSocketStream};
use ureq::{
    Agent, Error, Timeout,
    http::{self, Uri, header::USER_AGENT},
    unversioned::transport::{ConnectionDetails, Connector, NextTimeout, Transport, TransportAdapter},
};

use super::{MAX_EVENT_BYTES, MAX_IDLE, OWN_NAME};

/// Whether a message is the last of an answer.
pub type IsLast = fn(&[u8]) -> bool;

/// The last of ureq's connectors. It takes the connection that a WebSocket waits for, and keeps that between answers.
#[derive(Clone, Default)]
pub struct Dock(Arc<Mutex<Berth>>);

#[derive(Default)]
enum Berth {
    #[default]
    Empty,
    Awaiting(Uri),
    Connected(Box<TransportAdapter>),
    Idle(Box<WebSocketStream<Blocking>>, Instant),
}

impl std::fmt::Debug for Dock {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Dock")
    }
}

impl<In: Transport> Connector<In> for Dock {
    type Out = In;

    fn connect(&self, details: &ConnectionDetails, chained: Option<In>) -> Result<Option<In>, Error> {
        // The connection to a proxy comes by here too.
        let berth = self.0.lock().ok().filter(|berth| matches!(&**berth, Berth::Awaiting(uri) if uri == details.uri));
        match (berth, chained) {
            (Some(mut berth), Some(transport)) => {
                *berth =
                    Berth::Connected(TransportAdapter::new(transport.boxed(), details.current_time.clone()).into());
                Err(Error::ConnectionFailed)
            }
            (_, chained) => Ok(chained),
        }
    }
}

impl Dock {
    fn swap(&self, berth: Berth) -> Berth {
        self.0.lock().map(|mut held| mem::replace(&mut *held, berth)).unwrap_or_default()
    }

    pub fn has_open_socket(&self) -> bool {
        self.0.lock().is_ok_and(|berth| matches!(&*berth, Berth::Idle(_, since) if since.elapsed() < MAX_IDLE))
    }

    /// Blocks until the message is sent.
    pub fn send(
        self,
        agent: &Agent,
        head: http::Request<()>,
        message: Vec<u8>,
        stall: Duration,
        is_last: IsLast,
    ) -> Result<Answer, Error> {
        let mut socket = match self.swap(Berth::Awaiting(head.uri().clone())) {
            Berth::Idle(socket, _) => socket,
            _ => self.open(agent, head, stall)?.into(),
        };
        finish(socket.send(Message::text(message))).map_err(broken)?;
        Ok(Answer { socket: Some(socket), dock: self, is_last, stall, events: io::Cursor::default() })
    }

    fn open(
        &self,
        agent: &Agent,
        head: http::Request<()>,
        stall: Duration,
    ) -> Result<WebSocketStream<Blocking>, Error> {
        let limits = Limits::default().max_payload_len(Some(MAX_EVENT_BYTES));
        let builder = ClientBuilder::from_uri(head.uri().clone()).limits(limits);
        let mut builder = builder.add_header(USER_AGENT, http::HeaderValue::from_static(OWN_NAME)).map_err(broken)?;
        for (name, value) in head.headers() {
            builder = builder.add_header(name.clone(), value.clone()).map_err(broken)?;
        }
        let failure = agent.run(head).err();
        let Berth::Connected(mut transport) = self.swap(Berth::Empty) else {
            return Err(failure.unwrap_or(Error::ConnectionFailed));
        };
        let stall = Some(stall.into());
        transport.set_timeout(NextTimeout { per_read: stall, per_write: stall, ..NextTimeout::default() });
        Ok(finish(builder.connect_on(Blocking { transport: *transport, may_block: false })).map_err(broken)?.0)
    }
}

fn broken(error: tokio_websockets::Error) -> io::Error {
    if let tokio_websockets::Error::Io(error) = error { error } else { io::Error::other(error.to_string()) }
}

pub struct Answer {
    /// Goes back to the dock after the last message.
    socket: Option<Box<WebSocketStream<Blocking>>>,
    dock: Dock,
    is_last: IsLast,
    stall: Duration,
    events: io::Cursor<Vec<u8>>,
}

impl Answer {
    /// Waits for one message, and takes those that came with it.
    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let (mut events, began) = (Vec::new(), Instant::now());
        while let Some(socket) = &mut self.socket {
            match socket.next().now_or_never() {
                // Pings come from a gateway, also when the model behind it is stuck.
                None if events.is_empty() && began.elapsed() > self.stall => {
                    return Err(Error::Timeout(Timeout::RecvBody).into_io());
                }
                None if events.is_empty() => {}
                None => break,
                Some(Some(Err(error))) if events.is_empty() => return Err(broken(error)),
                Some(None | Some(Err(_))) => self.socket = None,
                Some(Some(Ok(message))) => {
                    let Some(text) = message.as_text() else { continue };
                    // In JSON a line break can only be space between tokens.
                    write!(events, "data: {}\n\n", text.replace(['\r', '\n'], " "))?;
                    if let Some(socket) = self.socket.take_if(|_| (self.is_last)(text.as_bytes())) {
                        self.dock.swap(Berth::Idle(socket, Instant::now()));
                    }
                }
            }
        }
        Ok(events)
    }
}

impl Read for Answer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.events.position() == self.events.get_ref().len() as u64 {
            self.events = io::Cursor::new(self.receive()?);
        }
        self.events.read(buffer)
    }
}

/// Lets the async codec run on a plain thread. It is pending once before each read, which tells that all that has
/// come is decoded, and so never needs waking.
struct Blocking {
    transport: TransportAdapter,
    may_block: bool,
}

fn finish<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Some(outcome) = work.as_mut().now_or_never() {
            return outcome;
        }
    }
}

impl AsyncRead for Blocking {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.may_block = !self.may_block;
        if self.may_block {
            return Poll::Pending;
        }
        Poll::Ready(self.transport.read(buffer.initialize_unfilled()).map(|length| buffer.advance(length)))
    }
}

impl AsyncWrite for Blocking {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.transport.write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
