//! A visit to the browser for a code, with PKCE. The code comes back to a port of this device, or is pasted.

use std::{collections::BTreeMap, future::pending, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use super::{Login, Person, Refusal, ensure_private, form, secret};
use crate::config::Settings;

const MAX_WAIT: Duration = Duration::from_secs(900);
const MAX_REQUEST_BYTES: u64 = 32 << 10;
/// A browser opens connections that it never uses.
const MAX_CONNECTIONS: usize = 8;
const REQUEST_WAIT: Duration = Duration::from_secs(10);

const PASTE: &str = "If the browser ends on a page that does not load, paste that page's address here.";

type Query = BTreeMap<String, String>;

pub struct Visit {
    /// `None` if the port is taken, which leaves pasting.
    listener: Option<TcpListener>,
    pub redirect: String,
    pub state: String,
    pub verifier: String,
}

impl Visit {
    /// Port 0 is any that is free.
    pub async fn prepare(host: &str, port: u16, path: &str) -> Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await.ok();
        let port = listener.as_ref().map_or(Ok(port), |listener| listener.local_addr().map(|own| own.port()))?;
        Ok(Self { listener, redirect: format!("http://{host}:{port}{path}"), state: secret()?, verifier: secret()? })
    }

    /// The usual request for a code.
    pub async fn authorize(&self, endpoint: &str, more: &[(&str, &str)], person: &dyn Person) -> Result<Query> {
        let usual = [("response_type", "code"), ("redirect_uri", &self.redirect), ("state", &self.state)];
        self.make(endpoint, &[&usual, more].concat(), person).await
    }

    /// Returns the redirect's query, which has a code.
    pub async fn make(&self, endpoint: &str, pairs: &[(&str, &str)], person: &dyn Person) -> Result<Query> {
        ensure_private(endpoint)?;
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier));
        let query = form(&[pairs, &[("code_challenge", &challenge), ("code_challenge_method", "S256")]].concat());
        let url = format!("{endpoint}{}{query}", if endpoint.contains('?') { '&' } else { '?' });
        let by_hand = async {
            person.open(&url).await;
            while let Some(text) = person.ask(PASTE, &[]).await {
                match self.read(text.trim().trim_matches(['"', '\'', '<', '>'])) {
                    Some(query) => return Ok(query),
                    None if text.trim().is_empty() => {}
                    None => person.tell(
                        "That is not the address of this sign-in. Open the link above, and paste all of where it ends.",
                    ),
                }
            }
            // The browser may still come back, unless the user has called it off.
            ensure!(person.may_be_away(), "the sign-in was called off");
            pending().await
        };
        let either = async {
            tokio::select! {
                query = by_hand => query,
                query = self.listen() => Ok(query),
            }
        };
        let query =
            timeout(MAX_WAIT, either).await.context("the sign-in was not finished in 15 minutes; start it again")??;
        if let Some(code) = query.get("error") {
            bail!(Refusal { code: code.clone(), said: query.get("error_description").cloned().unwrap_or_default() });
        }
        ensure!(query.contains_key("code"), "the redirect has no code");
        Ok(query)
    }

    pub async fn redeem(&self, login: &mut Login, query: &Query, settings: &Settings) -> Result<Value> {
        let code = query.get("code").map_or("", String::as_str);
        let grant = [("grant_type", "authorization_code"), ("code", code), ("code_verifier", &self.verifier)];
        login.redeem(settings, &[&grant[..], &[("redirect_uri", &self.redirect)]].concat()).await
    }

    /// Any page or app can send something to the port, so only this visit's state counts.
    fn read(&self, url: &str) -> Option<Query> {
        let (start, query) = url.split('#').next()?.split_once('?')?;
        let query: Query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let is_own = query.get("state") == Some(&self.state) || start.ends_with(&self.state);
        (is_own && (query.contains_key("code") || query.contains_key("error"))).then_some(query)
    }

    async fn listen(&self) -> Query {
        let accept = async |listener| Some((TcpListener::accept(listener).await.ok()?.0, listener));
        let connections = stream::iter(&self.listener).flat_map(|listener| stream::unfold(listener, accept));
        let answered = connections.map(|connection| timeout(REQUEST_WAIT, self.answer(connection)));
        let mut answered = Box::pin(answered.buffer_unordered(MAX_CONNECTIONS));
        while let Some(answer) = answered.next().await {
            if let Ok(Some(query)) = answer {
                return query;
            }
        }
        pending().await
    }

    async fn answer(&self, mut connection: TcpStream) -> Option<Query> {
        let (mut bytes, mut reader) = (Vec::new(), (&mut connection).take(MAX_REQUEST_BYTES));
        let query = loop {
            reader.read_buf(&mut bytes).await.ok().filter(|read| *read > 0)?;
            let mut headers = [httparse::EMPTY_HEADER; 64];
            let mut request = httparse::Request::new(&mut headers);
            if request.parse(&bytes).ok()?.is_complete() {
                break self.read(request.path?);
            }
        };
        let (status, text) =
            if query.is_some() { ("200 OK", "Go back to termigo now.") } else { ("404 Not Found", "") };
        let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}", text.len());
        let _ = connection.write_all(format!("{head}\r\nConnection: close\r\n\r\n{text}").as_bytes()).await;
        query
    }
}
