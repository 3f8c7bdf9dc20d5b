//! ACP over a WebSocket, where each message stands for a line.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{SinkExt, StreamExt, stream};
use hyper::{StatusCode, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use sha1::{Digest, Sha1};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex};
use tokio_websockets::{Limits, Message, ServerBuilder};

use super::{
    BUFFER_BYTES, Seat,
    exchange::Exchange,
    reply::{self, Failure, Reply, with_header},
};
use crate::{front::acp, jsonrpc::MAX_MESSAGE_BYTES, platform::spawn};

/// From RFC 6455.
const KEY_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const PROTOCOL: &str = "acp";

pub fn upgrade(exchange: &mut Exchange) -> Result<Reply, Failure> {
    let is_websocket = exchange.header("upgrade").eq_ignore_ascii_case("websocket")
        && exchange.header("sec-websocket-version") == "13";
    let Some(upgrade) = exchange.head.extensions.remove::<OnUpgrade>().filter(|_| is_websocket) else {
        let failure = Failure::new(StatusCode::UPGRADE_REQUIRED, "/acp takes a WebSocket");
        return Err(Failure { header: Some(("upgrade", "websocket".into())), ..failure });
    };
    let accept = BASE64_STANDARD.encode(Sha1::digest([exchange.header("sec-websocket-key"), KEY_SUFFIX].concat()));
    let is_named = exchange.header("sec-websocket-protocol").split(',').any(|name| name.trim() == PROTOCOL);
    let headers = [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-accept", &accept)];
    let headers = headers.into_iter().chain(is_named.then_some(("sec-websocket-protocol", PROTOCOL)));
    spawn(relay(upgrade, exchange.seat.clone()));
    let reply = reply::streamed(StatusCode::SWITCHING_PROTOCOLS, stream::empty().boxed_local());
    Ok(headers.fold(reply, |reply, (name, value)| with_header(reply, name, value)))
}

async fn relay(upgrade: OnUpgrade, seat: Seat) -> Option<()> {
    let limits = Limits::default().max_payload_len(Some(MAX_MESSAGE_BYTES - 1));
    let mut socket = ServerBuilder::new().limits(limits).serve(TokioIo::new(upgrade.await.ok()?));
    let ((mut asked, input), (output, said)) = (duplex(BUFFER_BYTES), duplex(BUFFER_BYTES));
    let mut said = BufReader::new(said).lines();
    let pass = async {
        loop {
            tokio::select! {
                line = said.next_line() => socket.send(Message::text(line.ok()??)).await.ok()?,
                message = socket.next() => if let Some(text) = message?.ok()?.as_text() {
                    // In JSON a line break can only be space between tokens.
                    asked.write_all((text.replace('\n', " ") + "\n").as_bytes()).await.ok()?;
                },
            }
        }
    };
    tokio::select! {
        ended = pass => ended,
        _ = acp::serve(seat.sessions.clone(), input, output) => None,
    }
}
