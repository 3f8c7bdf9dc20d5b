//! Network failures in the user's terms. None quotes a URL, whose query may hold a secret.

use std::{fmt, io::ErrorKind, time::Duration};

use rustls::CertificateError::{ExpiredContext, NotValidYetContext};
use ureq::{Agent, Timeout, http::Uri};

use crate::platform::device;

const NO_ROUTE: &[ErrorKind] =
    &[ErrorKind::NetworkUnreachable, ErrorKind::HostUnreachable, ErrorKind::NetworkDown, ErrorKind::AddrNotAvailable];

#[derive(Clone, Debug)]
pub struct Error {
    pub message: String,
    /// Whether trying again may help.
    pub transient: bool,
    /// No connection came about, so trying again costs next to nothing.
    pub is_unreachable: bool,
}

impl Error {
    pub fn fatal(message: impl Into<String>) -> Self {
        Self { message: message.into(), transient: false, is_unreachable: false }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { transient: true, ..Self::fatal(message) }
    }

    fn unreachable(message: String) -> Self {
        Self { is_unreachable: true, ..Self::transient(message) }
    }

    pub(super) fn dns(host: &str) -> Self {
        Self::unreachable(format!("DNS found no address for {host}; {}", device::dns_advice()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The way that a request takes, for naming it in an error.
pub(super) struct Route {
    peer: String,
    stall: Duration,
}

impl Route {
    pub fn new(uri: &Uri, agent: &Agent, stall: Duration) -> Self {
        let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let proxy = agent.config().proxy().map(|proxy| format!(" through the proxy {}:{}", proxy.host(), proxy.port()));
        Self { peer: format!("{}{port}{}", uri.host().unwrap_or_default(), proxy.unwrap_or_default()), stall }
    }

    pub fn explain(&self, error: ureq::Error) -> Error {
        let peer = &self.peer;
        let dns = || Error::dns(peer);
        match error {
            ureq::Error::HostNotFound | ureq::Error::Timeout(Timeout::Resolve) => dns(),
            ureq::Error::Timeout(Timeout::Connect) => {
                Error::unreachable(format!("connecting to {peer} timed out; check the network"))
            }
            ureq::Error::Timeout(_) => {
                Error::transient(format!("the stream from {peer} stalled for {} s", self.stall.as_secs()))
            }
            ureq::Error::Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(tls) => self.explain_tls(tls),
                // std gives resolver failures no kind of their own.
                None if error.to_string().contains("failed to lookup address") => dns(),
                None if error.kind() == ErrorKind::ConnectionRefused => Error::unreachable(format!(
                    "nothing is listening at {peer}; start the server or correct the address"
                )),
                None if NO_ROUTE.contains(&error.kind()) => {
                    Error::unreachable(format!("the network has no way to {peer}"))
                }
                None => Error::transient(format!("the connection to {peer} broke ({error})")),
            },
            ureq::Error::ConnectProxyFailed(reason) => {
                let message = format!("cannot reach {peer} ({reason}); check the proxy variables");
                if reason.contains("407") || reason.contains("403") {
                    Error::fatal(message)
                } else {
                    Error::unreachable(message)
                }
            }
            ureq::Error::BadUri(_) => Error::fatal(format!("the address of {peer} is not a valid URL; correct it")),
            error => Error::transient(format!("the exchange with {peer} failed ({error})")),
        }
    }

    fn explain_tls(&self, error: &rustls::Error) -> Error {
        let peer = &self.peer;
        match error {
            rustls::Error::InvalidCertificate(NotValidYetContext { .. } | ExpiredContext { .. }) => Error::fatal(
                format!("cannot trust {peer} ({error}); this device's clock is probably wrong: {}", device::SET_CLOCK),
            ),
            rustls::Error::InvalidCertificate(_) => {
                Error::fatal(format!("cannot trust {peer} ({error}); a private CA can be named in SSL_CERT_FILE"))
            }
            rustls::Error::InvalidMessage(_) => {
                Error::fatal(format!("{peer} does not speak TLS ({error}); its address may need http://"))
            }
            _ => Error::transient(format!("TLS with {peer} failed ({error})")),
        }
    }
}
