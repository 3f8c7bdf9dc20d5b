//! The kinds of reply: JSON, a failure, a stream of events, and the embedded files.

use std::{convert::Infallible, fmt::Display, io::Read};

use flate2::read::GzDecoder;
use futures_util::{
    StreamExt,
    stream::{self, LocalBoxStream},
};
use http_body_util::StreamBody;
use hyper::{
    Response, StatusCode,
    body::{Bytes, Frame},
    header::HeaderValue,
};
use serde_json::{Value, json};

use crate::{
    host::Feed,
    protocol::{Refusal, RefusalKind},
};

pub type Reply = Response<StreamBody<LocalBoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

const JSON: &str = "application/json";

/// The build script has packed them.
static ASSETS: [(&str, &str, &[u8]); 3] = [
    ("/", "text/html; charset=utf-8", include_bytes!(concat!(env!("OUT_DIR"), "/page.html.gz"))),
    ("/client.js", "text/javascript; charset=utf-8", include_bytes!(concat!(env!("OUT_DIR"), "/client.js.gz"))),
    ("/openapi.json", JSON, include_bytes!(concat!(env!("OUT_DIR"), "/openapi.json.gz"))),
];

/// The page runs its own script and style, and reaches nothing but this server.
const POLICY: &str = concat!(
    "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; ",
    env!("PAGE_SOURCES")
);

pub struct Failure {
    pub status: StatusCode,
    pub message: String,
    pub header: Option<(&'static str, String)>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: format!("{message:#}"), header: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn only(methods: &str) -> Self {
        let failure = Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("this path takes only {methods}"));
        Self { header: Some(("allow", methods.into())), ..failure }
    }

    pub fn reply(self) -> Reply {
        let reply = json(self.status, &json!({"error": self.message}));
        self.header.iter().fold(reply, |reply, (name, value)| with_header(reply, name, value))
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { kind, message }: Refusal) -> Self {
        let status = match kind {
            RefusalKind::Invalid => StatusCode::BAD_REQUEST,
            RefusalKind::Missing => StatusCode::NOT_FOUND,
            RefusalKind::Conflict => StatusCode::CONFLICT,
            RefusalKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, message)
    }
}

pub fn with_header(mut reply: Reply, name: &'static str, value: &str) -> Reply {
    let _ = HeaderValue::from_str(value).map(|value| reply.headers_mut().insert(name, value));
    reply
}

pub fn streamed(status: StatusCode, pieces: LocalBoxStream<'static, Bytes>) -> Reply {
    let mut reply = Response::new(StreamBody::new(pieces.map(|piece| Ok(Frame::data(piece))).boxed_local()));
    *reply.status_mut() = status;
    let always =
        [("cache-control", "no-store"), ("x-content-type-options", "nosniff"), ("referrer-policy", "no-referrer")];
    always.into_iter().fold(reply, |reply, (name, value)| with_header(reply, name, value))
}

fn whole(status: StatusCode, kind: &str, bytes: Bytes) -> Reply {
    let length = bytes.len().to_string();
    let reply = streamed(status, stream::iter([bytes]).boxed_local());
    with_header(with_header(reply, "content-type", kind), "content-length", &length)
}

pub fn json(status: StatusCode, value: &Value) -> Reply {
    whole(status, JSON, value.to_string().into())
}

pub fn asset(path: &str, encodings: &str) -> Option<Reply> {
    let (_, kind, packed) = ASSETS.iter().find(|(own, ..)| *own == path)?;
    let reply = if encodings.contains("gzip") {
        with_header(whole(StatusCode::OK, kind, Bytes::from_static(packed)), "content-encoding", "gzip")
    } else {
        let mut bytes = Vec::new();
        GzDecoder::new(*packed).read_to_end(&mut bytes).ok()?;
        whole(StatusCode::OK, kind, bytes.into())
    };
    Some(with_header(reply, "content-security-policy", POLICY))
}

/// As server-sent events, up to the first of the kind `last`. The feed is read only as fast as the client reads.
pub fn events(feed: Feed, last: Option<&'static str>) -> Reply {
    let next = move |feed: Option<Feed>| async move {
        let (mut feed, mut text) = (feed?, String::new());
        for frame in feed.batch().await?.frames() {
            text.extend(if frame.id.is_empty() { ["", "", ""] } else { ["id: ", frame.id, "\n"] });
            text.extend(["event: ", frame.kind, "\ndata: ", frame.json, "\n\n"]);
            if Some(frame.kind) == last {
                return Some((text.into(), None));
            }
        }
        Some((text.into(), Some(feed)))
    };
    let reply = streamed(StatusCode::OK, stream::unfold(Some(feed), next).boxed_local());
    with_header(with_header(reply, "content-type", "text/event-stream"), "x-accel-buffering", "no")
}
