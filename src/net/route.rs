//! Which proxy a request goes through.

use std::net::IpAddr;

use ureq::{Proxy, http::Uri};

use super::Error;
use crate::platform;

pub fn is_loopback(url: &str) -> bool {
    let uri = url.parse::<Uri>().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Picks the variable by scheme, as curl does; ureq alone would take the first that is set.
pub(super) fn proxy(uri: &Uri) -> Result<Option<Proxy>, Error> {
    if is_loopback(&uri.to_string()) || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri)) {
        return Ok(None);
    }
    let own =
        if uri.scheme_str() == Some("https") { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let found =
        own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(|name| Some((name, platform::variable(name)?)));
    let Some((name, address)) = found else { return Ok(None) };
    Proxy::new(&address)
        .map(Some)
        .map_err(|_| Error::fatal(format!("{name} is not a proxy address; write it as http://HOST:PORT, or unset it")))
}
