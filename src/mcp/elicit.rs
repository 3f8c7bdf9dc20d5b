//! A server's questions to the user: a small form, or a page to visit.

use serde_json::{Map, Value, json};

use crate::{
    auth::{self, Person},
    protocol::{Lenient, clip},
};

const MAX_TEXT_BYTES: usize = 2000;
const MAX_TRIES: usize = 3;
const SKIP: &str = "(skip)";

pub async fn answer(server: &str, request: &Value, person: Option<&dyn Person>) -> Value {
    let Some(person) = person else { return json!({"action": "cancel"}) };
    let (url, schema) = (request["url"].text(), &request["requestedSchema"]);
    let is_visit = request["mode"] == "url";
    if is_visit && auth::ensure_private(url).is_err() {
        return json!({"action": "decline"});
    }
    let text = format!("The MCP server {server} asks: {}\n{url}", clip(request["message"].text(), MAX_TEXT_BYTES));
    let options = [if is_visit { "Open it" } else { "Answer" }, "Decline"].map(str::to_owned);
    let is_one_of = |said: &str, words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(said.trim()));
    // A form sends nothing until it is filled in.
    let agrees = |said: &str| {
        if is_visit { is_one_of(said, &[&options[0], "y", "yes"]) } else { !is_one_of(said, &[&options[1], "n", "no"]) }
    };
    match person.ask(text.trim_end(), &options).await {
        None => json!({"action": "cancel"}),
        Some(said) if !agrees(&said) => json!({"action": "decline"}),
        Some(_) if is_visit => {
            person.open(url).await;
            let is_done = person.ask("Go on when you are done there.", &["Go on".into()]).await.is_some();
            json!({"action": if is_done { "accept" } else { "cancel" }})
        }
        Some(_) => fill(schema, person)
            .await
            .map_or(json!({"action": "cancel"}), |content| json!({"action": "accept", "content": content})),
    }
}

async fn fill(schema: &Value, person: &dyn Person) -> Option<Map<String, Value>> {
    let mut content = Map::new();
    for (name, field) in schema["properties"].fields() {
        let is_required = schema["required"].items().iter().any(|own| own == name);
        let value = ask_field(name, field, is_required, person).await?;
        content.extend((!value.is_null()).then(|| (name.clone(), value)));
    }
    Some(content)
}

/// Each label with its value.
fn choices(field: &Value) -> Vec<(String, Value)> {
    if field["type"] == "boolean" {
        return vec![("yes".into(), true.into()), ("no".into(), false.into())];
    }
    let field = if field["type"] == "array" { &field["items"] } else { field };
    let plain = field["enum"].items().iter().enumerate().map(|(at, value)| (&field["enumNames"][at], value));
    let titled = field["oneOf"].items().iter().chain(field["anyOf"].items()).map(|one| (&one["title"], &one["const"]));
    plain
        .chain(titled)
        .map(|(label, value)| (label.filled().map_or(value.spelled(), str::to_owned), value.clone()))
        .collect()
}

/// Null for one that is skipped.
async fn ask_field(name: &str, field: &Value, is_required: bool, person: &dyn Person) -> Option<Value> {
    let (choices, default, is_list) = (choices(field), &field["default"], field["type"] == "array");
    let label = |value: &Value| {
        choices.iter().find(|(_, own)| own == value).map_or(value.spelled(), |(label, _)| label.clone())
    };
    let usual = (!default.is_null()).then(|| Vec::from_iter(default.one_or_many().iter().map(label)).join(", "));
    let others = choices.iter().map(|(label, _)| label.clone()).filter(|label| Some(label) != usual.as_ref());
    let options = Vec::from_iter(usual.clone().into_iter().chain(others).chain((!is_required).then(|| SKIP.into())));
    let hint = if is_list { "Give several with commas." } else { "" };
    let text = [field["title"].filled().unwrap_or(name), clip(field["description"].text(), MAX_TEXT_BYTES), hint];
    let text = Vec::from_iter(text.into_iter().filter(|line| !line.is_empty())).join("\n");
    for _ in 0..MAX_TRIES {
        let read = match person.ask(&text, &options).await?.trim() {
            "" if usual.is_some() || !is_required => Ok(default.clone()),
            "" => Err("It needs an answer.".into()),
            SKIP if !is_required => Ok(Value::Null),
            said if is_list => said.split(',').map(|item| read(item.trim(), &field["items"], &choices)).collect(),
            said => read(said, field, &choices),
        };
        match read {
            Ok(value) => return Some(value),
            Err(problem) => person.tell(&problem),
        }
    }
    None
}

fn read(said: &str, field: &Value, choices: &[(String, Value)]) -> Result<Value, String> {
    if !choices.is_empty() {
        let is_it = |(label, value): &&(String, Value)| label.eq_ignore_ascii_case(said) || value.spelled() == said;
        return choices
            .iter()
            .find(is_it)
            .map(|(_, value)| value.clone())
            .ok_or("That is not one of the choices.".into());
    }
    let (value, size, bounds, unit) = match field["type"].text() {
        "integer" => {
            (said.parse::<i64>().map_err(|_| "It needs a whole number.")?.into(), None, ["minimum", "maximum"], "")
        }
        "number" => (Value::Number(said.parse().map_err(|_| "It needs a number.")?), None, ["minimum", "maximum"], ""),
        _ => (said.into(), Some(said.chars().count() as f64), ["minLength", "maxLength"], " characters"),
    };
    match (size.or(value.as_f64()), bounds.map(|bound| field[bound].as_f64())) {
        (Some(size), [Some(least), _]) if size < least => Err(format!("It needs at least {least}{unit}.")),
        (Some(size), [_, Some(most)]) if size > most => Err(format!("It takes at most {most}{unit}.")),
        _ => Ok(value),
    }
}
