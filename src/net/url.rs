//! URLs as pages and people write them.

use fluent_uri::{Uri, UriRef};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// What a browser would escape.
const FORBIDDEN: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

pub fn escaped(url: &str) -> String {
    let url = utf8_percent_encode(url.trim(), FORBIDDEN).to_string();
    let (start, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    start.to_owned() + &query.replace('[', "%5B").replace(']', "%5D")
}

/// Where a link on the page at `base` leads.
pub fn join(base: &str, link: &str) -> Option<String> {
    let base = Uri::parse(escaped(base.split('#').next()?)).ok()?;
    Some(UriRef::parse(escaped(link)).ok()?.resolve_against(&base).ok()?.into_string())
}
