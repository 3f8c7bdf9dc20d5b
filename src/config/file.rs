//! One config file as people save it, and errors that point at the mistake in it.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, anyhow};
use jsonc_parser::{ast, common::Ranged};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::Settings;
use crate::platform::files;

/// Far above any real config; keeps a wrong file from filling memory.
pub const MAX_CONFIG_BYTES: u64 = 1 << 20;

const SYNTAX: &str = "mend that line, with straight quotes and // for comments, and save it as UTF-8";

#[derive(Clone)]
pub struct ConfigFile {
    pub name: String,
    pub text: String,
}

impl ConfigFile {
    /// A missing file is an empty one.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = files::read_text(path, MAX_CONFIG_BYTES).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, text: text.unwrap_or_default() })
    }

    /// The file's content, once it is known to be valid `Settings`.
    pub fn checked(&self) -> Result<Value> {
        let Some(root) = self.parse()? else { return Ok(Map::new().into()) };
        let value = self.to_value(&root, &mut Vec::new())?;
        self.check_texts(&root)?;
        let Err(error) = settings_in(&value) else { return Ok(value) };

        let (mut node, mut offset) = (&root, root.start());
        for segment in error.path() {
            let child = match (segment, node) {
                (Segment::Seq { index }, ast::Value::Array(list)) => list.elements.get(*index).map(|v| (v, v.start())),
                (Segment::Map { key }, ast::Value::Object(object)) => {
                    let property = object.properties.iter().find(|p| p.name.as_str().eq_ignore_ascii_case(key));
                    property.map(|property| (&property.value, property.start()))
                }
                _ => None,
            };
            (node, offset) = child.unwrap_or((node, offset));
        }
        Err(self.mistake(offset, &error.path().to_string(), &explain(&error.inner().to_string())))
    }

    /// For a file in another program's format, whose keys keep their case.
    pub fn json(&self) -> Result<Value> {
        Ok(self.parse()?.map_or(Value::Null, Value::from))
    }

    /// The same for a file of rules or commands, where nothing may be lost in the reading.
    pub(super) fn exact_json(&self) -> Result<Value> {
        self.parse()?.map_or(Ok(Value::Null), |root| self.check_texts(&root).map(|()| root.into()))
    }

    fn check_texts(&self, node: &ast::Value) -> Result<()> {
        match node {
            ast::Value::StringLit(text) if text.value.contains(char::REPLACEMENT_CHARACTER) => {
                Err(self.mistake(node.start(), ".", "a text cannot be read; save the file as UTF-8"))
            }
            ast::Value::Array(list) => list.elements.iter().try_for_each(|item| self.check_texts(item)),
            ast::Value::Object(object) => {
                let mut names = HashSet::new();
                object.properties.iter().try_for_each(|property| match property.name.as_str() {
                    // People write comments so.
                    name if names.insert(name) || name.starts_with(['/', '_', '#']) => {
                        self.check_texts(&property.value)
                    }
                    name => Err(self.mistake(property.start(), name, "given twice; keep one")),
                })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn parse(&self) -> Result<Option<ast::Value<'_>>> {
        match jsonc_parser::parse_to_ast(&self.text, &Default::default(), &Default::default()) {
            Ok(parsed) => Ok(parsed.value),
            Err(error) => {
                Err(anyhow!("{}:{}: not valid JSON: {}; {SYNTAX}", self.name, error.line_display(), error.kind()))
            }
        }
    }

    /// Keys are folded to lower case, and one given twice is an error: the second list would silently hide the first.
    fn to_value(&self, node: &ast::Value, path: &mut Vec<String>) -> Result<Value> {
        match node {
            ast::Value::Object(object) => {
                let mut map = Map::new();
                for property in object.properties.iter().filter(|property| property.name.as_str() != "$schema") {
                    let key = property.name.as_str().to_lowercase();
                    path.push(key.clone());
                    let value = self.to_value(&property.value, path)?;
                    if !value.is_null() && map.insert(key, value).is_some() {
                        return Err(self.mistake(property.start(), &path.join("."), "given twice; keep one"));
                    }
                    path.pop();
                }
                Ok(map.into())
            }
            ast::Value::Array(_) if path.is_empty() => {
                Err(self.mistake(node.start(), ".", "expected an object of settings, found a list"))
            }
            _ => Ok(node.clone().into()),
        }
    }

    fn mistake(&self, offset: usize, key: &str, problem: &str) -> anyhow::Error {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        let key = if key == "." { String::new() } else { format!("{key}: ") };
        anyhow!("{}:{line}: {key}{problem}", self.name)
    }
}

pub(super) fn settings_in(value: &Value) -> Result<Settings, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(value)
}

/// Rewords serde's message, and leaves out a misplaced string, which may be a secret.
fn explain(message: &str) -> String {
    if message.starts_with("unknown field `api_key`") || message.starts_with("unknown field `apikey`") {
        return "keys do not go in config; use api_key_env, or store one with `termigo config set-key`".into();
    }
    let message = match (message.strip_prefix("invalid type: string "), message.rsplit_once(", expected ")) {
        (Some(_), Some((_, expected))) => format!("found text, expected {expected}"),
        _ => message.to_owned(),
    };
    let plain = [("unknown field", "unknown setting"), ("a sequence", "a list"), ("a map", "an object")];
    let numbers = ["a nonzero u32", "a nonzero u64"].map(|name| (name, "a whole number above 0"));
    plain
        .into_iter()
        .chain(numbers)
        .chain([("u32", "a whole number")])
        .fold(message, |text, (from, to)| text.replace(from, to))
}
