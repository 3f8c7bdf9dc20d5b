//! What a server gives, as text.

use serde_json::Value;

use crate::protocol::{Lenient, json};

/// One part of a result or a prompt. What is not text is only named.
pub fn part_text(part: &Value) -> String {
    let (inner, kind) = (if part["resource"].is_object() { &part["resource"] } else { part }, part["type"].text());
    let about = [kind, inner["uri"].text(), inner["mimeType"].text(), inner["description"].text()];
    let named = || format!("[{}]", Vec::from_iter(about.into_iter().filter(|word| !word.is_empty())).join(" "));
    inner["text"].as_str().map_or_else(named, str::to_owned)
}

/// A tool's result. `other` may give a line for a part that is not text.
pub fn result_text(result: &Value, mut other: impl FnMut(&Value) -> Option<String>) -> String {
    let mut parts =
        Vec::from_iter(result["content"].items().iter().map(|part| other(part).unwrap_or_else(|| part_text(part))));
    let structured = &result["structuredContent"];
    let is_repeated = |text: &String| {
        *text == structured["content"]
            || *text == structured["result"]
            || json::parse::<Value>(text).is_ok_and(|it| it == *structured)
    };
    parts.extend((!structured.is_null() && !parts.iter().any(is_repeated)).then(|| structured.to_string()));
    parts.join("\n")
}
