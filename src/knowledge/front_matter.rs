//! The YAML between `---` lines at the top of a Markdown file.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError};

use crate::protocol::words::has_word;

const AGENT_KEYS: &str = "name description tools disallowedtools model color permissionmode skills";

/// The top level's texts, by their plain keys. A list's items are joined by commas.
pub type Fields = BTreeMap<String, String>;

/// The fields, and the rest of the file.
pub fn split(text: &str) -> Result<(Fields, &str), String> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let mut lines = text.split_inclusive('\n');
    let Some(first) = lines.next().filter(|line| line.trim_end() == "---") else { return Ok((Fields::new(), text)) };
    let head: String = lines.take_while(|line| line.trim_end() != "---").collect();
    let rest = Some(&text[first.len() + head.len()..]).filter(|rest| !rest.is_empty());
    let body = rest.ok_or("its front matter has no closing --- line")?[3..].trim();
    let head: String = head.split_inclusive('\n').map(spaced).collect();
    let fields = parse(&head)
        .or_else(|error| parse(&quoted(&head)).or_else(|_| parse(&quoted(&folded(&head)))).map_err(|_| error));
    let fields =
        fields.map_err(|error| format!("line {} is not valid YAML: {}", error.marker().line() + 1, error.info()))?;
    Ok((fields, body))
}

/// `permission-mode` and `permissionMode` are one. A leading `_` sets a field aside.
pub fn plain_key(key: &str) -> String {
    if key.starts_with('_') { "_".into() } else { key.to_lowercase().replace(['-', '_'], "") }
}

/// `tools:Read` is one word to YAML, and a field to whoever wrote it.
fn spaced(line: &str) -> String {
    match line.split_once(':') {
        Some((key, value)) if is_known(key) && !value.starts_with(char::is_whitespace) => format!("{key}: {value}"),
        _ => line.into(),
    }
}

fn is_known(key: &str) -> bool {
    !key.starts_with([' ', '-']) && has_word(AGENT_KEYS, &plain_key(key))
}

/// Other agents accept `description: Use when: ...` and `argument-hint: [a] [b]`, so such files are everywhere.
fn quoted(head: &str) -> String {
    let quote = |line: &str| match line.split_once(": ") {
        Some((key, value)) if !key.starts_with([' ', '-', '#']) && parse(line).is_err() => {
            format!("{key}: {}\n", serde_json::Value::from(value.trim()))
        }
        _ => format!("{line}\n"),
    };
    head.lines().map(quote).collect()
}

/// They also accept a description that runs on over several lines with no indent, such as examples of a dialogue.
fn folded(head: &str) -> String {
    let (mut text, mut is_in_description) = (String::new(), false);
    for line in head.lines() {
        let key = line.split_once(':').map(|(key, _)| key).filter(|key| is_known(key));
        is_in_description = key.map_or(is_in_description, |key| key == "description");
        text.extend([if is_in_description && key.is_none() { " " } else { "\n" }, line]);
    }
    text
}

fn parse(yaml: &str) -> Result<Fields, ScanError> {
    let (mut fields, mut key, mut depth) = (Fields::new(), None::<String>, 0);
    for event in Parser::new_from_str(yaml) {
        match event?.0 {
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => {
                depth -= 1;
                fields.extend(
                    key.take_if(|_| depth == 1).filter(|key| !fields.contains_key(key)).map(|key| (key, "".into())),
                );
            }
            Event::Scalar(text, ..) if key.is_none() => key = Some(plain_key(&text)),
            // A key with no value is as good as none, unlike an empty list.
            Event::Scalar(text, ScalarStyle::Plain, ..) if depth == 1 && ["", "~"].contains(&&*text) => key = None,
            Event::Scalar(text, ..) => {
                let value = fields.entry(key.take_if(|_| depth == 1).or(key.clone()).unwrap_or_default()).or_default();
                value.extend([if value.is_empty() { "" } else { ", " }, text.trim()]);
            }
            Event::Alias(_) => drop(key.take_if(|_| depth == 1)),
            _ => {}
        }
    }
    Ok(fields)
}
