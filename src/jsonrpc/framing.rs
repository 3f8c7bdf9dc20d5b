//! Where one message ends and the next begins.

use anyhow::{Result, ensure};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::MAX_MESSAGE_BYTES;

const MAX_HEADER_BYTES: u64 = 8 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// Each message has a `Content-Length` header.
    Headers,
    Lines,
}

impl Framing {
    pub(super) fn wrap(self, text: &str) -> String {
        match self {
            Self::Headers => format!("Content-Length: {}\r\n\r\n{text}", text.len()),
            Self::Lines => format!("{text}\n"),
        }
    }

    /// `None` at the end.
    pub async fn read(self, input: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        let length = match self {
            Self::Lines => Some(input.take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut body).await?),
            Self::Headers => announced_length(input).await,
        };
        let Some(length @ 1..) = length else { return Ok(None) };
        ensure!(length <= MAX_MESSAGE_BYTES, "it sent a message of over {} MiB", MAX_MESSAGE_BYTES >> 20);
        if self == Self::Headers {
            body.resize(length, 0);
            input.read_exact(&mut body).await?;
        }
        Ok(Some(body))
    }
}

async fn announced_length(input: &mut (impl AsyncBufRead + Unpin)) -> Option<usize> {
    let (mut head, mut length) = (input.take(MAX_HEADER_BYTES), None);
    loop {
        let mut line = String::new();
        head.read_line(&mut line).await.ok().filter(|read| *read > 0)?;
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse().ok(),
            None if length.is_some() && line.trim().is_empty() => return length,
            _ => {}
        }
    }
}
