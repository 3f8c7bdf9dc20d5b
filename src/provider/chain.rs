//! The WebSocket mode of the Responses API. The server keeps the conversation in memory for as long as the socket is
//! open, and stores nothing, so a request need only bring what is new.

use std::hash::{DefaultHasher, Hasher};

use serde_json::{Value, json};

use super::{
    Completion, Lenient, Model, Outgoing,
    body::Body,
    history::{self, Turn},
    responses::push_reply,
};
use crate::{
    net,
    protocol::{Message, Reply},
};

/// What a whole request starts with, and a message must not have.
const STREAM_FIELD: &[u8] = b"{\"stream\":true,";
const LIST_END: &[u8] = b"]}";
const LAST_EVENTS: [&str; 4] = ["response.completed", "response.incomplete", "response.failed", "error"];

/// What the server has of a conversation.
pub struct Chain {
    origin: String,
    response_id: String,
    /// Of the items as a whole request has them.
    length: usize,
    digest: u64,
}

impl Outgoing {
    /// The fields up to the list's bracket, and its items.
    fn parts(&self) -> Option<(&[u8], &[u8])> {
        let (head, list) = self.request.body.as_ref()?.split_at_checked(self.list_start)?;
        Some((head.strip_prefix(STREAM_FIELD)?, list.strip_suffix(LIST_END)?))
    }

    fn message(&self, previous: Option<&str>, head: &[u8], items: &[u8]) -> net::Request {
        let previous = previous.map(|id| format!("\"previous_response_id\":{},", json!(id))).unwrap_or_default();
        let body = [b"{\"type\":\"response.create\",", previous.as_bytes(), head, items, LIST_END].concat();
        let mut headers = self.request.headers.clone();
        headers.retain(|(name, _)| name != "content-type" && name != "accept");
        net::Request { url: self.request.url.clone(), headers, body: Some(body) }
    }

    pub fn opening_message(&self) -> Option<net::Request> {
        self.parts().map(|(head, items)| self.message(None, head, items))
    }
}

impl Chain {
    pub fn after(asked: &Outgoing, completion: &Completion, model: &Model) -> Option<Self> {
        let (response_id, origin) = (completion.id.clone()?, model.origin());
        let reply = Reply { origin: origin.clone(), blocks: completion.blocks.clone(), ..Reply::default() };
        let (messages, mut body) = ([Message::Assistant(reply)], Body::default());
        let Some(Turn::Assistant(outputs)) = history::portable(&messages, model).into_iter().next() else {
            return None;
        };
        push_reply(&mut body, &outputs);
        let body = body.finish();
        let known = [asked.parts()?.1, b",", body.strip_suffix(LIST_END)?, b","];
        Some(Self { origin, response_id, length: known.iter().map(|part| part.len()).sum(), digest: digest(&known) })
    }

    /// `None` unless the request goes on from all that the server has, as it does not after an undo or a compaction.
    pub fn next_message(&self, next: &Outgoing, model: &Model) -> Option<net::Request> {
        let (head, items) = next.parts().filter(|_| self.origin == model.origin())?;
        let (known, new) = items.split_at_checked(self.length)?;
        (digest(&[known]) == self.digest).then(|| next.message(Some(&self.response_id), head, new))
    }

    pub fn is_last_event(event: &[u8]) -> bool {
        let is_piece = event.starts_with(b"{\"type\":\"response.output_text.delta\"");
        !is_piece
            && serde_json::from_slice::<Value>(event)
                .is_ok_and(|event| LAST_EVENTS.contains(&event["type"].text()) || event["error"].is_object())
    }
}

fn digest(parts: &[&[u8]]) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.iter().for_each(|part| hasher.write(part));
    hasher.finish()
}
