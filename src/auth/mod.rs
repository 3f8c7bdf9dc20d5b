//! Signing in by OAuth, and keeping the tokens fresh. It knows no provider's API and no MCP message.

mod browser;
mod device;
mod login;
pub mod vendors;

use std::{cell::Cell, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::future::LocalBoxFuture;
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::Value;
use tokio::time::timeout;

pub use browser::Visit;
pub use login::{Login, authorize, bearer, forget};

use crate::{
    config::Settings,
    net::{self, Request},
    protocol::{Lenient, gist},
};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_TIME: Duration = Duration::from_secs(60);
const MAX_SAID_BYTES: usize = 300;

/// The user, as a command line and a session can both reach them.
pub trait Person {
    /// Whether a sign-in may begin. Within a turn it may not, as the model would be choosing the moment.
    fn may_sign_in(&self) -> bool;

    /// Whether no answer means that there is no keyboard, and not that they have declined.
    fn may_be_away(&self) -> bool {
        false
    }

    /// Goes up by one when a question is put, and again when it is over.
    fn questions(&self) -> u32;

    fn tell(&self, text: &str);

    /// They may give any text, or none. `None` if they decline, or nobody is there.
    fn ask<'a>(&'a self, text: &'a str, options: &'a [String]) -> LocalBoxFuture<'a, Option<String>>;

    /// Shows an address, and opens it if there is a browser.
    fn open<'a>(&'a self, url: &'a str) -> LocalBoxFuture<'a, ()>;
}

/// Keeps the count of `Person::questions`, however the wait for an answer ends.
pub struct Open<'a>(&'a Cell<u32>);

impl<'a> Open<'a> {
    pub fn count(questions: &'a Cell<u32>) -> Self {
        questions.update(|count| count.wrapping_add(1));
        Self(questions)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.update(|count| count.wrapping_add(1));
    }
}

/// What stands before an address.
pub fn invitation(is_opened: bool) -> &'static str {
    if is_opened { "Go on in the browser, at:" } else { "Open this in a browser, on any device:" }
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(bytes)
}

pub fn secret() -> Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random::<32>()?))
}

/// Empty values are left out.
fn form(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.iter().filter(|(_, value)| !value.is_empty()))
        .finish()
}

pub fn ensure_private(url: &str) -> Result<()> {
    let is_private = url.starts_with("https://") || (url.starts_with("http://") && net::is_loopback(url));
    ensure!(is_private, "signing in needs an https address, and got {:?}", gist(url, MAX_SAID_BYTES));
    Ok(())
}

/// An OAuth error, which unlike a failure of the network is the server's last word.
#[derive(Debug)]
struct Refusal {
    code: String,
    said: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the server refuses ({})", gist(&format!("{} {}", self.code, self.said), MAX_SAID_BYTES))
    }
}

impl std::error::Error for Refusal {}

fn post_form(url: &str, pairs: &[(&str, &str)]) -> Request {
    Request::post(url, "application/x-www-form-urlencoded", form(pairs))
}

pub async fn fetch_json(settings: &Settings, mut request: Request) -> Result<Value> {
    ensure_private(&request.url)?;
    request.headers.push(("accept".into(), "application/json".into()));
    let mut client = net::Client::new(settings);
    let fetch = async {
        let mut response = client.send(request).await?;
        Ok::<_, net::Error>((response.status, response.bytes(MAX_BODY_BYTES).await?))
    };
    let (status, body) =
        timeout(MAX_TIME, fetch).await.unwrap_or(Err(net::Error::transient("the sign-in server is silent")))?;
    ensure!(
        !net::is_transient_status(status),
        net::Error::transient(format!("the sign-in server answered HTTP {status}"))
    );
    let answer: Option<Value> = serde_json::from_slice(&body).ok().filter(Value::is_object);
    match answer.as_ref().map(|answer| (&answer["error"], answer["error_description"].text())) {
        // GitHub sends its errors with 200.
        Some((code, said)) if !code.is_null() => bail!(Refusal { code: code.spelled(), said: said.into() }),
        _ if !(200..300).contains(&status) => bail!(Refusal { code: format!("HTTP {status}"), said: String::new() }),
        _ => answer.context("the sign-in server's answer is not JSON"),
    }
}
