//! Whether an address can be reached at all.

use std::{
    net::ToSocketAddrs,
    time::{Duration, SystemTime},
};

use tokio::time::timeout;
use ureq::http::Uri;

use super::{Client, Error, Request, route};
use crate::{config::Settings, platform::in_background};

const GREETING_TIMEOUT: Duration = Duration::from_secs(15);

/// With its host in lower case, as musl minds the case of a name in `/etc/hosts`.
pub(super) fn parse(url: &str) -> Result<Uri, Error> {
    let host = url.parse::<Uri>().ok().and_then(|uri| uri.host().map(|host| format!("//{host}"))).unwrap_or_default();
    url.replacen(&host, &host.to_ascii_lowercase(), 1)
        .parse()
        .map_err(|_| Error::fatal("the address is not a valid URL; correct it"))
}

/// Looks up the host that a request would connect to, which may be a proxy, and returns its name.
pub async fn resolve(url: &str) -> Result<String, Error> {
    let uri = parse(url)?;
    let first_hop = route::proxy(&uri)?.map_or(uri, |proxy| proxy.uri().clone());
    let host = first_hop.host().unwrap_or_default().to_owned();
    let lookup = format!("{host}:0");
    match timeout(GREETING_TIMEOUT, in_background(move || Ok(lookup.to_socket_addrs()?))).await {
        Ok(Ok(_)) => Ok(host),
        _ => Err(Error::dns(&host)),
    }
}

/// Asks a server for its front page, with no key. Any answer will do; returns the time that it gives.
pub async fn greet(settings: &Settings, url: &str) -> Result<Option<SystemTime>, Error> {
    let uri = parse(url)?;
    let server = uri.authority().map_or("", |authority| authority.as_str());
    let mut client = Client::new(settings);
    let request = Request::get(format!("{}://{server}/", uri.scheme_str().unwrap_or_default()));
    let response = timeout(GREETING_TIMEOUT, client.send(request)).await;
    let response = response.map_err(|_| Error::transient(format!("{server} does not answer; check the network")))??;
    Ok(response.header("date").and_then(|date| httpdate::parse_http_date(date).ok()))
}
