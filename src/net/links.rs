//! Web addresses in text.

use linkify::{LinkFinder, LinkKind};

/// The http and https addresses in a text. A server that says it listens everywhere is reached as `localhost`.
pub fn links(text: &str) -> Vec<String> {
    let mut finder = LinkFinder::new();
    let found = finder.kinds(&[LinkKind::Url]).links(text).map(|link| link.as_str());
    let web = found.filter(|url| url.starts_with("http://") || url.starts_with("https://"));
    web.map(|url| url.replacen("://0.0.0.0", "://localhost", 1).replacen("://[::]", "://localhost", 1)).collect()
}
