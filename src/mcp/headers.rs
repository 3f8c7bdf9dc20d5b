//! The HTTP headers that repeat parts of a stateless request, for gateways that do not read its body.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use ureq::http::HeaderName;

use crate::protocol::Lenient;

const MARK: &str = "x-mcp-header";

/// Each header's name, with the keys that lead to its argument. `None` if the tool marks them wrongly.
pub fn mirrored(tool: &Value) -> Option<Vec<(&str, Vec<&str>)>> {
    let mut found = Vec::new();
    gather(&tool["inputSchema"], Some(Vec::new()), &mut found).map(|()| found)
}

/// `path` is `None` below anything but `properties`.
fn gather<'a>(schema: &'a Value, path: Option<Vec<&'a str>>, found: &mut Vec<(&'a str, Vec<&'a str>)>) -> Option<()> {
    for (key, inner) in schema.fields() {
        match key.as_str() {
            MARK => {
                let name = inner.as_str().filter(|name| HeaderName::try_from(*name).is_ok())?;
                let kinds = Vec::from_iter(
                    schema["type"].one_or_many().iter().map(Lenient::text).filter(|kind| *kind != "null"),
                );
                let is_fit = matches!(kinds[..], ["string" | "integer" | "boolean"]);
                let is_new = found.iter().all(|(other, _)| !other.eq_ignore_ascii_case(name));
                found.push((name, path.clone().filter(|path| is_fit && is_new && !path.is_empty())?));
            }
            "properties" => inner.fields().try_for_each(|(name, property)| {
                gather(property, path.as_ref().map(|path| [path.as_slice(), &[name]].concat()), found)
            })?,
            "default" | "const" | "enum" | "examples" => {}
            _ => inner.one_or_many().iter().try_for_each(|inner| gather(inner, None, found))?,
        }
    }
    Some(())
}

fn encoded(value: &Value) -> String {
    let text = value.spelled();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') && text.trim() == text;
    let looks_encoded = text.starts_with("=?base64?") && text.ends_with("?=");
    if is_plain && !looks_encoded { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}

pub fn of(request: &Value, tool: &Value) -> Vec<(String, String)> {
    let params = &request["params"];
    let usual =
        [("mcp-method".into(), &request["method"]), ("mcp-name".into(), params.get("name").unwrap_or(&params["uri"]))];
    let own = mirrored(tool).into_iter().flatten().map(|(name, path)| {
        (format!("mcp-param-{name}"), path.iter().fold(&params["arguments"], |value, key| &value[key]))
    });
    usual
        .into_iter()
        .chain(own)
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name, encoded(value)))
        .collect()
}
