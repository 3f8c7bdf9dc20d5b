//! `termigo serve`: connections, and what holds for every request.

mod exchange;
mod guard;
mod reply;
mod routes;
mod websocket;

use std::{convert::Infallible, rc::Rc, time::Duration};

use hyper::{Method, Request, StatusCode, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};

use exchange::Exchange;
pub use guard::Guard;
use reply::{Failure, Reply};

use crate::{host::Sessions, platform, platform::spawn};

/// With the sessions' own files, this stays below the usual limit of 1024 descriptors.
const MAX_CONNECTIONS: usize = 500;
/// For a request's head, and for all that a connection holds of a reply.
const BUFFER_BYTES: usize = 16 << 10;
/// For a request to begin, and between the pieces of its body.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// The kernel finds a client that is gone or has stopped reading, so that termigo needs no heartbeat.
const PROBE_AFTER: Duration = Duration::from_secs(120);
const DEAD_AFTER: Duration = Duration::from_secs(300);

const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

struct Server {
    sessions: Rc<Sessions>,
    guard: Guard,
}

/// Each connection holds one, which is how they are counted.
type Seat = Rc<Rc<Server>>;

pub async fn run(listener: TcpListener, sessions: Rc<Sessions>, guard: Guard) -> Infallible {
    let server = Rc::new(Server { sessions, guard });
    loop {
        match listener.accept().await {
            Ok((stream, _)) if Rc::strong_count(&server) > MAX_CONNECTIONS => drop(SockRef::from(&stream).send(FULL)),
            Ok((stream, _)) => drop(spawn(converse(stream, Rc::new(server.clone())))),
            Err(_) => platform::await_descriptors().await,
        }
    }
}

async fn converse(stream: TcpStream, seat: Seat) {
    // Best effort: an emulator or an old kernel may lack these.
    let options = SockRef::from(&stream);
    let _ = options.set_tcp_nodelay(true);
    let _ = options.set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER));
    let _ = options.set_tcp_user_timeout(Some(DEAD_AFTER));
    let service = service_fn(move |request| Box::pin(respond(request, seat.clone())));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(MAX_SILENCE).max_buf_size(BUFFER_BYTES);
    let _ = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

async fn respond(request: Request<Incoming>, seat: Seat) -> Result<Reply, Infallible> {
    let mut exchange = Exchange::new(request, seat);
    let reply = decide(&mut exchange).await.unwrap_or_else(Failure::reply);
    exchange.discard_body();
    Ok(reply)
}

async fn decide(exchange: &mut Exchange) -> Result<Reply, Failure> {
    let server = exchange.seat.clone();
    server.guard.check_place(&exchange.head)?;
    let path = exchange.head.uri.path();
    let health = (path == "/health").then(|| reply::json(StatusCode::OK, &json!({"ok": true})));
    let Some(open) = health.or_else(|| reply::asset(path, exchange.header("accept-encoding"))) else {
        server.guard.check_token(&exchange.head)?;
        return if path == "/acp" { websocket::upgrade(exchange) } else { routes::follow(exchange).await };
    };
    if [Method::GET, Method::HEAD].contains(&exchange.head.method) { Ok(open) } else { Err(Failure::only("GET, HEAD")) }
}
