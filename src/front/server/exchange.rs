//! Reading one request, within limits.

use std::{fmt::Display, io::Write, str::FromStr, time::Duration};

use http_body_util::BodyExt;
use hyper::{
    Request, StatusCode,
    body::{Body, Incoming},
    http::request::Parts,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use super::{MAX_SILENCE, Seat, reply::Failure};
use crate::platform::spawn;

/// A window of a million tokens.
const MAX_JSON_BYTES: u64 = 4 << 20;
/// A client that is cut off while it sends never reads why.
const DISCARD_TIME: Duration = Duration::from_secs(5);

pub struct Exchange {
    pub head: Parts,
    pub seat: Seat,
    body: Incoming,
}

pub fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Exchange {
    pub fn new(request: Request<Incoming>, seat: Seat) -> Self {
        let (head, body) = request.into_parts();
        Self { head, seat, body }
    }

    pub fn header(&self, name: &str) -> &str {
        header(&self.head, name)
    }

    pub fn parameter<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Failure> {
        let pairs = form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        let mut values = pairs.filter(|(own, _)| own == name).map(|(_, value)| value.parse());
        match (values.next(), values.next()) {
            (value, None) => value.transpose().map_err(|error| Failure::invalid(format!("in `{name}`: {error}"))),
            _ => Err(Failure::invalid(format!("`{name}` is given twice"))),
        }
    }

    pub fn check_size(&self, limit: u64, so_far: u64) -> Result<(), Failure> {
        match so_far.saturating_add(self.body.size_hint().lower()) > limit {
            true => Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB", limit >> 20))),
            false => Ok(()),
        }
    }

    pub async fn copy_body(&mut self, limit: u64, target: &mut dyn Write) -> Result<(), Failure> {
        let (late, mut length) = (|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body stopped coming"), 0);
        loop {
            self.check_size(limit, length)?;
            let Some(frame) = timeout(MAX_SILENCE, self.body.frame()).await.map_err(late)? else { return Ok(()) };
            let piece = frame.map_err(Failure::invalid)?.into_data().unwrap_or_default();
            length += piece.len() as u64;
            let written = target.write_all(&piece);
            written
                .map_err(|error| Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot save it: {error}")))?;
        }
    }

    /// No body counts as `{}`.
    pub async fn json<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let object = self.object().await?;
        serde_path_to_error::deserialize(&object).map_err(Failure::invalid)
    }

    async fn object(&mut self) -> Result<Value, Failure> {
        let mut bytes = Vec::new();
        self.copy_body(MAX_JSON_BYTES, &mut bytes).await?;
        let text = if bytes.is_empty() { b"{}" } else { bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes) };
        let object = crate::jsonrpc::parse(text).map_err(Failure::invalid)?;
        match object.as_object() {
            Some(fields) if fields.values().all(|value| !value.is_null()) => Ok(object),
            _ => Err(Failure::invalid("the body must be a JSON object, with no field that is null")),
        }
    }

    pub fn discard_body(mut self) {
        if !self.body.is_end_stream() {
            spawn(timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = self.body.frame().await {} }));
        }
    }
}
