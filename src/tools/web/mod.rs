//! `web_fetch` and `web_search`.

mod fetch;
mod html;
mod search;

use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::time::timeout;

pub use fetch::WEB_FETCH;
pub use search::WEB_SEARCH;

use super::Context;
use crate::net::{Client, Request};

/// Once unpacked. Of a larger page, only so much is taken.
const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_TIME: Duration = Duration::from_secs(60);

struct Answer {
    status: u16,
    location: Option<String>,
    /// In lower case.
    content_type: String,
    body: Vec<u8>,
    is_cut: bool,
}

impl Answer {
    fn text(&self) -> std::borrow::Cow<'_, str> {
        let label = self.content_type.split_once("charset=").map_or("", |(_, label)| label.trim_matches('"'));
        encoding_rs::Encoding::for_label(label.as_bytes()).unwrap_or(encoding_rs::UTF_8).decode(&self.body).0
    }
}

async fn exchange(mut client: Client, request: Request, context: &Context) -> Result<Answer> {
    let exchange = async {
        let mut response = client.send(request).await?;
        let location = response.header("location").filter(|_| (300..400).contains(&response.status)).map(str::to_owned);
        let content_type = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
        // On a link that is paid by the megabyte, what cannot be used is not downloaded.
        let is_wanted = location.is_none() && !["video/", "audio/"].iter().any(|kind| content_type.starts_with(kind));
        let mut body = Vec::new();
        while is_wanted
            && body.len() < MAX_BODY_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend(chunk);
        }
        Ok(Answer { status: response.status, location, content_type, is_cut: body.len() >= MAX_BODY_BYTES, body })
    };
    let answer = context.cancel.run_until_cancelled(timeout(MAX_TIME, exchange)).await.context("interrupted")?;
    answer.ok().with_context(|| format!("the server took more than {} s", MAX_TIME.as_secs()))?
}
