//! The rules by which the vendors' servers refuse a history.

use std::collections::HashSet;

use serde_json::Value;

use super::Request;

#[derive(Debug, PartialEq)]
enum Part {
    User,
    Model,
    Call(String),
    Result(String),
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().filter(|text| !text.is_empty()).unwrap_or_else(|| panic!("{value} is no text")).to_owned()
}

fn parts(request: &Request) -> Vec<Part> {
    let (body, mut parts) = (&request.body, Vec::new());
    let side = |message: &Value| if message["role"] == "user" { Part::User } else { Part::Model };
    if request.path.contains("/chat/") {
        for message in &items(&body["messages"])[1..] {
            parts.push(if message["role"] == "tool" {
                Part::Result(text(&message["tool_call_id"]))
            } else {
                side(message)
            });
            parts.extend(items(&message["tool_calls"]).iter().map(|call| Part::Call(text(&call["id"]))));
        }
    } else if request.path.contains("/responses") {
        parts.extend(items(&body["input"]).iter().map(|item| match item["type"].as_str() {
            Some("function_call") => Part::Call(text(&item["call_id"])),
            Some("function_call_output") => Part::Result(text(&item["call_id"])),
            _ => side(item),
        }));
    } else {
        let (list, inner) = if body["contents"].is_null() { ("messages", "content") } else { ("contents", "parts") };
        assert!(items(&body[list]).windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]), "sides must alternate");
        for message in items(&body[list]) {
            assert!(!items(&message[inner]).is_empty(), "a message is empty");
            parts.extend(items(&message[inner]).iter().map(|block| match block["type"].as_str() {
                Some("tool_use") => Part::Call(text(&block["id"])),
                Some("tool_result") => Part::Result(text(&block["tool_use_id"])),
                _ if block["functionCall"].is_object() => Part::Call(text(&block["functionCall"]["name"])),
                _ if block["functionResponse"].is_object() => Part::Result(text(&block["functionResponse"]["name"])),
                _ => side(message),
            }));
        }
    }
    parts
}

/// The user speaks first and last, and each call has one result before anything else is said.
#[track_caller]
pub fn assert_valid(request: &Request) {
    let (parts, mut open, mut ids) = (parts(request), Vec::new(), HashSet::new());
    assert!(
        parts.first() == Some(&Part::User) && matches!(parts.last(), Some(Part::User | Part::Result(_))),
        "{parts:?}"
    );
    for part in &parts {
        match part {
            Part::Call(id) => {
                assert!(ids.insert(id) || !request.body["contents"].is_null(), "{id} comes twice: {parts:?}");
                open.push(id);
            }
            Part::Result(id) => assert!(!open.is_empty() && open.remove(0) == id, "{id} answers no call: {parts:?}"),
            Part::User | Part::Model => assert!(open.is_empty(), "{open:?} have no result: {parts:?}"),
        }
    }
    assert!(open.is_empty(), "{open:?} have no result: {parts:?}");
}
