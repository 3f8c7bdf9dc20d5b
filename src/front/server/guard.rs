//! Who is served. Any app on a phone can reach loopback, and any web page can make a browser try.

use std::net::IpAddr;

use hyper::{
    StatusCode,
    http::{request::Parts, uri::Authority},
};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{exchange::header, reply::Failure};

/// A browser cannot give a WebSocket a header, so it sends the token as a subprotocol that starts so.
const TOKEN_PROTOCOL: &str = "bearer.";

pub struct Guard {
    pub token: String,
    /// Beside `localhost`, the names that it may be reached by. Another may be a stranger's, pointed at this machine.
    pub names: Vec<String>,
    pub is_loopback: bool,
}

impl Guard {
    /// The port is not compared, since a tunnel may have another.
    fn is_own(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
            || self.names.iter().map(String::as_str).chain(["localhost"]).any(|own| own.eq_ignore_ascii_case(name))
    }

    pub(super) fn check_place(&self, head: &Parts) -> Result<(), Failure> {
        let host = header(head, "host");
        let is_same = |origin: &str| {
            let place = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            place.is_some_and(|place| place.eq_ignore_ascii_case(host))
        };
        let problem = match head.headers.get_all("origin").iter().all(|origin| origin.to_str().is_ok_and(is_same)) {
            _ if !self.is_own(host) => {
                "this server does not go by that Host; if the name is yours, give it with --allow-host"
            }
            false => "pages from another Origin may not use this server",
            true => return Ok(()),
        };
        Err(Failure::new(StatusCode::FORBIDDEN, problem))
    }

    pub(super) fn check_token(&self, head: &Parts) -> Result<(), Failure> {
        let bearer =
            header(head, "authorization").split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let offered =
            || header(head, "sec-websocket-protocol").split(',').find_map(|it| it.trim().strip_prefix(TOKEN_PROTOCOL));
        let given = bearer.map(|(_, token)| token.trim()).or_else(offered).unwrap_or_default();
        match Sha256::digest(given).as_slice().ct_eq(Sha256::digest(&self.token).as_slice()).into() {
            true => Ok(()),
            false => {
                let advice = "send the token that `termigo serve` printed, as Authorization: Bearer TOKEN";
                Err(Failure {
                    header: Some(("www-authenticate", "Bearer".into())),
                    ..Failure::new(StatusCode::UNAUTHORIZED, advice)
                })
            }
        }
    }
}
