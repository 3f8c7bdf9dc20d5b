//! A tool's parameters, from which both its schema and the repair of a model's arguments follow.

use serde_json::{Map, Value, json};

use crate::{policy::shell, protocol::json};

/// Other agents ask for these with every call. They change nothing here.
const REMARKS: &str =
    "description explanation justification reason instruction instructions title header id active_form priority";

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    /// Text that other agents take as a list of words.
    Command,
    Number,
    Flag,
    Object,
    Texts,
    /// Each choice is its word, then its aliases.
    Choice(&'static [&'static str]),
    List(&'static [Parameter]),
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    Optional,
    /// Accepted, but not worth its bytes in every request.
    Unlisted,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    name: &'static str,
    kind: Kind,
    need: Need,
    description: &'static str,
    aliases: &'static str,
}

impl Parameter {
    pub const fn required(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, need: Need::Required, description: "", aliases: "" }
    }

    pub const fn optional(name: &'static str, kind: Kind) -> Self {
        Self { need: Need::Optional, ..Self::required(name, kind) }
    }

    pub const fn unlisted(name: &'static str, kind: Kind) -> Self {
        Self { need: Need::Unlisted, ..Self::required(name, kind) }
    }

    pub const fn unlisted_too(self) -> Self {
        Self { need: Need::Unlisted, ..self }
    }

    pub const fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    pub const fn or(self, aliases: &'static str) -> Self {
        Self { aliases, ..self }
    }
}

pub fn schema(parameters: &[Parameter]) -> Value {
    let property = |parameter: &Parameter| {
        let mut property = match parameter.kind {
            Kind::Text | Kind::Command => json!({"type": "string"}),
            Kind::Number => json!({"type": "integer"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Object => json!({"type": "object"}),
            Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
            Kind::Choice(choices) => {
                json!({"type": "string", "enum": choices.iter().map(|choice| first_word(choice)).collect::<Vec<_>>()})
            }
            Kind::List(fields) => json!({"type": "array", "items": schema(fields)}),
        };
        if !parameter.description.is_empty() {
            property["description"] = parameter.description.into();
        }
        (parameter.name, property)
    };
    let properties: Value =
        parameters.iter().filter(|parameter| parameter.need != Need::Unlisted).map(property).collect();
    let required: Vec<_> = parameters
        .iter()
        .filter(|parameter| parameter.need == Need::Required)
        .map(|parameter| parameter.name)
        .collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn first_word(words: &str) -> &str {
    words.split(' ').next().unwrap_or(words)
}

/// Takes `filePath`, `file-path` and `File_Path` for the same.
pub fn is_called(given: &str, name: &str, aliases: &str) -> bool {
    let letters =
        |text: &str| text.chars().filter(|letter| !"_- ".contains(*letter)).collect::<String>().to_ascii_lowercase();
    given == name || [name].into_iter().chain(aliases.split_whitespace()).any(|known| letters(known) == letters(given))
}

/// Arguments under their right names and of their right types. What is absent reads as empty.
pub struct Arguments(pub(super) Value);

impl Arguments {
    pub fn repair(parameters: &[Parameter], given: Map<String, Value>) -> Result<Self, String> {
        let mut repaired = Map::new();
        for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
            let Some(parameter) =
                parameters.iter().find(|parameter| is_called(&name, parameter.name, parameter.aliases))
            else {
                if is_called(&name, "", REMARKS) {
                    continue;
                }
                return Err(format!("There is no argument {name}"));
            };
            let value = coerce(value, parameter.kind).map_err(|problem| format!("{} {problem}", parameter.name))?;
            if repaired.get(parameter.name).is_some_and(|earlier| *earlier != value) {
                return Err(format!("{} is given twice, once as {name}", parameter.name));
            }
            repaired.insert(parameter.name.into(), value);
        }
        match parameters
            .iter()
            .find(|parameter| parameter.need == Need::Required && !repaired.contains_key(parameter.name))
        {
            Some(missing) => Err(format!("{} is missing", missing.name)),
            None => Ok(Self(repaired.into())),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        !self.0[name].is_null()
    }

    pub fn text(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_default()
    }

    /// Models fill optional arguments with `""`.
    pub fn filled_text(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.trim().is_empty())
    }

    /// Models fill optional arguments with 0.
    pub fn positive(&self, name: &str) -> Option<u64> {
        self.0[name].as_u64().filter(|number| *number > 0)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0[name] == true
    }

    pub fn object(&self, name: &str) -> Map<String, Value> {
        self.0[name].as_object().cloned().unwrap_or_default()
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.0[name].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub fn list(&self, name: &str) -> Vec<Self> {
        self.0[name].as_array().into_iter().flatten().cloned().map(Self).collect()
    }
}

fn coerce(value: Value, kind: Kind) -> Result<Value, String> {
    let is_text = matches!(kind, Kind::Text | Kind::Command | Kind::Choice(_));
    // `"5"`, `"True"`, and a list or object sent as its JSON text.
    let value = match value {
        Value::String(text) if !is_text => {
            json::parse(&text).or_else(|_| json::parse(&text.to_lowercase())).unwrap_or(text.into())
        }
        value => value,
    };
    match (kind, value) {
        (Kind::Text | Kind::Command, value @ Value::String(_))
        | (Kind::Flag, value @ Value::Bool(_))
        | (Kind::Object, value @ Value::Object(_)) => Ok(value),
        (Kind::Text, value @ (Value::Number(_) | Value::Bool(_))) => Ok(value.to_string().into()),
        (Kind::Command, Value::Array(words)) => {
            match words.iter().map(Value::as_str).collect::<Option<Vec<_>>>().ok_or("must be a string")?.as_slice() {
                ["bash" | "sh", "-c" | "-lc", line] | [line] => Ok((*line).into()),
                words => Ok(words.iter().map(|word| shell::quote(word)).collect::<Vec<_>>().join(" ").into()),
            }
        }
        (Kind::Number, Value::Number(number)) => match number.as_f64() {
            Some(number) if number >= 0.0 => Ok((number.ceil() as u64).into()),
            _ => Err("must not be negative".into()),
        },
        (Kind::Texts, Value::Array(items)) => items.into_iter().map(|item| coerce(item, Kind::Text)).collect(),
        (Kind::Texts, Value::String(text)) if text.is_empty() => Ok(json!([])),
        (Kind::Texts, one @ (Value::String(_) | Value::Number(_))) => coerce(json!([one]), kind),
        (Kind::Choice(choices), Value::String(given)) => {
            let chosen = choices.iter().find(|choice| is_called(&given, first_word(choice), choice));
            chosen.map(|choice| first_word(choice).into()).ok_or(format!("cannot be {given}"))
        }
        (Kind::List(fields), Value::Array(items)) => {
            let repair = |item| match item {
                Value::Object(item) => Arguments::repair(fields, item)
                    .map(|item| item.0)
                    .map_err(|problem| format!("has a faulty item: {problem}")),
                _ => Err("must hold objects".to_owned()),
            };
            items.into_iter().map(repair).collect()
        }
        _ => Err("has the wrong type".into()),
    }
}
