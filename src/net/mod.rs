//! HTTP for the rest of termigo: one kept-alive connection, stalls, retries and cancelling.
//! It moves bytes, and never knows what a model or a provider is.
//!
//! ureq blocks, so each exchange runs on a plain thread that feeds a bounded channel.

mod address;
mod download;
mod error;
mod links;
mod pin;
mod retry;
mod route;
mod socket;
mod tls;
mod trust;
pub mod url;
mod websocket;

use std::{
    io::{Read, Write},
    thread,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use tokio::sync::{mpsc, oneshot};
use ureq::{
    Agent,
    http::{self, HeaderMap, Uri, uri::Authority},
    unversioned::transport::{ConnectProxyConnector, Connector, SocksConnector},
};

pub use address::{greet, resolve};
pub use download::{Download, download};
pub use error::Error;
pub use links::links;
pub use pin::{Pin, is_private};
pub use retry::{Backoff, is_transient_status, offline_delay, retry_after};
pub use route::is_loopback;
pub use trust::cryptography;
pub use websocket::IsLast;

use crate::config::Settings;

const OWN_NAME: &str = concat!("termigo/", env!("CARGO_PKG_VERSION"));

/// The last event of a Responses stream repeats the whole reply.
pub const MAX_EVENT_BYTES: usize = 16 << 20;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// Above the minutes for which a reasoning model may be silent. A dead link is noticed sooner, by TCP keepalive.
const DEFAULT_STALL: Duration = Duration::from_secs(300);

/// A local model on a small CPU is silent for as long as it takes to read the prompt.
const DEFAULT_LOCAL_STALL: Duration = Duration::from_secs(1800);

/// Below the time after which mobile networks forget an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(120);

const BUFFER_BYTES: usize = 16 << 10;
const MAX_HEADER_BYTES: usize = 32 << 10;

/// With the buffer size, bounds what a fast server can put in memory.
const QUEUED_CHUNKS: usize = 8;

#[derive(Clone)]
pub struct Request {
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Makes it a POST.
    pub body: Option<Vec<u8>>,
}

impl Request {
    pub fn get(url: impl Into<String>) -> Self {
        Self { url: url.into(), headers: Vec::new(), body: None }
    }

    pub fn post(url: impl Into<String>, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { url: url.into(), headers: vec![("content-type".into(), content_type.into())], body: Some(body.into()) }
    }

    pub fn gzipped(mut self) -> Self {
        // Higher levels take twice the time to save another twentieth.
        let mut packer = GzEncoder::new(Vec::new(), Compression::new(3));
        if let Some(Ok(packed)) = self.body.as_ref().map(|body| packer.write_all(body).and_then(|()| packer.finish())) {
            self.body = Some(packed);
            self.headers.push(("content-encoding".into(), "gzip".into()));
        }
        self
    }
}

/// Talks to one server at a time. It follows no redirect, which could carry a key to another host.
pub struct Client {
    ca_file: Option<String>,
    stall: Option<Duration>,
    pin: Pin,
    connection: Option<Connection>,
}

struct Connection {
    origin: String,
    agent: Agent,
    socket: socket::Current,
    dock: websocket::Dock,
}

impl Client {
    pub fn new(settings: &Settings) -> Self {
        let stall = settings.stall_timeout.map(|seconds| Duration::from_secs(seconds.get().into()));
        Self { ca_file: settings.ca_file.clone(), stall, pin: Pin::default(), connection: None }
    }

    /// For that one host.
    pub fn pinned(settings: &Settings, pin: Pin) -> Self {
        Self { pin, ..Self::new(settings) }
    }

    /// Resolves when the headers have come. Dropping the future or an unfinished response hangs up.
    pub fn send(&mut self, request: Request) -> impl Future<Output = Result<Response<'_>, Error>> {
        self.exchange(request, None)
    }

    pub fn has_open_socket(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.dock.has_open_socket())
    }

    /// With `is_last`, the body goes as a message on a WebSocket, which the first request opens. A client does either.
    pub async fn exchange(&mut self, request: Request, is_last: Option<IsLast>) -> Result<Response<'_>, Error> {
        let uri: Uri = address::parse(&request.url)?;
        let stall = self.stall.unwrap_or(if is_loopback(&request.url) { DEFAULT_LOCAL_STALL } else { DEFAULT_STALL });
        let connection = self.connect(&uri, stall)?;
        let (agent, socket, dock) = (connection.agent.clone(), connection.socket.clone(), connection.dock.clone());
        let route = error::Route::new(&uri, &agent, stall);

        let method = if request.body.is_some() && is_last.is_none() { http::Method::POST } else { http::Method::GET };
        let builder = http::Request::builder().method(method).uri(uri);
        let head = request.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value)).body(());
        let head =
            head.map_err(|_| Error::fatal("the key or a header holds a character that HTTP forbids; set it again"))?;
        let body = request.body;

        let (head_sender, head_receiver) = oneshot::channel();
        let (chunk_sender, chunks) = mpsc::channel(QUEUED_CHUNKS);
        let exchange = move || {
            let opened = |response: http::Response<ureq::Body>| response.map(|body| boxed(body.into_reader()));
            let sent = match (body, is_last) {
                (Some(message), Some(is_last)) => {
                    dock.send(&agent, head, message, stall, is_last).map(|it| http::Response::new(boxed(it)))
                }
                (Some(body), None) => agent.run(head.map(|()| body.as_slice())).map(opened),
                (None, _) => agent.run(head).map(opened),
            };
            match sent.map(http::Response::into_parts) {
                Err(error) => drop(head_sender.send(Err(route.explain(error)))),
                Ok((parts, body)) => {
                    let _ = head_sender.send(Ok(parts));
                    forward(body, &chunk_sender, &route);
                    socket.rest();
                }
            }
        };
        thread::Builder::new()
            .spawn(exchange)
            .map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))?;

        let mut response = Response { status: 0, headers: HeaderMap::new(), chunks, finished: false, client: self };
        let parts = head_receiver.await.map_err(|_| Error::fatal("the connection's thread ended"))??;
        (response.status, response.headers) = (parts.status.as_u16(), parts.headers);
        Ok(response)
    }

    fn connect(&mut self, uri: &Uri, stall: Duration) -> Result<&Connection, Error> {
        let origin =
            [uri.scheme_str(), uri.authority().map(Authority::as_str)].map(Option::unwrap_or_default).join("://");
        let connection = match self.connection.take().filter(|connection| connection.origin == origin) {
            Some(connection) => connection,
            None => {
                let proxy = route::proxy(uri)?;
                let encrypted = [Some(uri), proxy.as_ref().map(ureq::Proxy::uri)]
                    .iter()
                    .any(|hop| hop.is_some_and(|hop| hop.scheme_str() == Some("https")));
                let config = Agent::config_builder()
                    .proxy(proxy)
                    .http_status_as_error(false)
                    .max_redirects(0)
                    .max_idle_age(MAX_IDLE)
                    .user_agent(OWN_NAME)
                    .max_response_header_size(MAX_HEADER_BYTES)
                    .input_buffer_size(MAX_HEADER_BYTES)
                    .output_buffer_size(BUFFER_BYTES)
                    .timeout_connect(Some(CONNECT_TIMEOUT))
                    .timeout_per_read(Some(stall))
                    .timeout_per_write(Some(stall));
                let tls = tls::Tls(encrypted.then(|| trust::client_config(self.ca_file.as_deref())).transpose()?);
                let (socket, dock) = (socket::Current::default(), websocket::Dock::default());
                let connector = SocksConnector::default()
                    .chain(ConnectProxyConnector::default())
                    .chain(socket.clone())
                    .chain(tls)
                    .chain(dock.clone());
                let agent = Agent::with_parts(config.build(), connector, self.pin.clone());
                Connection { origin, agent, socket, dock }
            }
        };
        Ok(self.connection.insert(connection))
    }
}

fn boxed(body: impl Read + 'static) -> Box<dyn Read> {
    Box::new(body)
}

/// Sends the body on in pieces, until it ends or nobody listens.
fn forward(mut body: Box<dyn Read>, chunks: &mpsc::Sender<Result<Vec<u8>, Error>>, route: &error::Route) {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let chunk = match body.read(&mut buffer) {
            Ok(0) => return,
            Ok(length) => Ok(buffer[..length].to_vec()),
            Err(error) => Err(route.explain(error.into())),
        };
        let failed = chunk.is_err();
        if chunks.blocking_send(chunk).is_err() || failed {
            return;
        }
    }
}

pub struct Response<'a> {
    pub status: u16,
    pub headers: HeaderMap,
    chunks: mpsc::Receiver<Result<Vec<u8>, Error>>,
    finished: bool,
    client: &'a mut Client,
}

impl Response<'_> {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let chunk = self.chunks.recv().await.transpose()?;
        self.finished = chunk.is_none();
        Ok(chunk)
    }

    /// The whole body, which must not exceed `limit` bytes.
    pub async fn bytes(&mut self, limit: usize) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Error::fatal(format!("the server sent more than {} KiB; check the address", limit >> 10)));
            }
            body.extend(chunk);
        }
        Ok(body)
    }
}

impl Drop for Response<'_> {
    fn drop(&mut self) {
        // Hanging up is what makes a provider stop generating, and billing.
        if !self.finished
            && let Some(connection) = self.client.connection.take()
        {
            connection.agent.shutdown();
        }
    }
}
