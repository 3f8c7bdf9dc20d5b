//! Looking a host up once, so that the address that was judged is the one connected to.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use ureq::{
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::NextTimeout,
    },
};

use super::{Error, address, route};
use crate::platform::in_background;

#[derive(Clone, Debug, Default)]
pub struct Pin {
    host: String,
    /// Empty where only a proxy can look the host up.
    addresses: Vec<SocketAddr>,
}

impl Pin {
    pub async fn of(url: &str) -> Result<Self, Error> {
        let uri = address::parse(url)?;
        let host = uri.host().unwrap_or_default().to_owned();
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let place = format!("{host}:{port}");
        let addresses = in_background(move || Ok(Vec::from_iter(place.to_socket_addrs()?))).await.unwrap_or_default();
        if addresses.is_empty() && route::proxy(&uri)?.is_none() {
            Err(Error::dns(&host))
        } else {
            Ok(Self { host, addresses })
        }
    }

    /// If it has one, that is then the only one connected to.
    pub fn private_address(&mut self) -> Option<IpAddr> {
        let private = self.addresses.iter().map(SocketAddr::ip).filter(|address| is_private(*address)).min()?;
        self.addresses.retain(|address| address.ip() == private);
        Some(private)
    }
}

pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // This network, the carriers' shared range, which Tailscale uses too, and what is not for single hosts.
            let is_special =
                matches!(address.octets(), [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [224..=255, ..]);
            is_special || address.is_private() || address.is_loopback() || address.is_link_local()
        }
        IpAddr::V6(address) => match address.segments() {
            // On a mobile network with only IPv6, this is how all of IPv4 is reached.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_private(IpAddr::V4((address.to_bits() as u32).into())),
            [first, ..] => first >> 13 != 1,
        },
    }
}

impl Resolver for Pin {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let is_proxy = config.proxy().is_some_and(|proxy| proxy.uri().authority() == uri.authority());
        if self.host.is_empty() || is_proxy {
            return DefaultResolver::default().resolve(uri, config, timeout);
        }
        let mut found = self.empty();
        self.addresses.iter().take(8).for_each(|address| found.push(*address));
        if found.is_empty() { Err(ureq::Error::HostNotFound) } else { Ok(found) }
    }
}
