//! Reading a response: SSE framing, and the reply that each protocol's decoder builds up.

use std::{mem, num::NonZeroUsize};

use serde_json::Value;
use sse_core::{SseDecoder, SseEvent};

use super::{Failure, FailureKind, codec};
use crate::{
    net::MAX_EVENT_BYTES,
    protocol::{Block, Protocol, ToolCall, Usage, json},
};

/// Several times the longest reply that any model gives, as it is sent and as it is kept. They stop a server that
/// never ends.
const MAX_STREAM_BYTES: u64 = 256 << 20;
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_BLOCKS: usize = 1000;

const MAX_STRAY_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Progress {
    #[default]
    Open,
    /// The reply is whole, but usage may follow.
    Finished,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    Stop,
    Length,
    Refusal,
    /// The server wants the request again, with this reply added.
    Pause,
}

#[derive(Debug, Default)]
pub struct Completion {
    pub blocks: Vec<Block>,
    pub usage: Option<Usage>,
    /// By which a later request can go on from this reply.
    pub id: Option<String>,
    /// In the provider's own word.
    pub finish_word: Option<String>,
    /// If present the call failed, and the blocks are no answer.
    pub failure: Option<Failure>,
}

impl From<Failure> for Completion {
    fn from(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

impl Completion {
    pub fn finish(&self) -> Finish {
        match self.finish_word.as_deref().unwrap_or_default().to_ascii_lowercase().as_str() {
            "length" | "max_tokens" | "max_output_tokens" | "model_length" | "model_context_window_exceeded" => {
                Finish::Length
            }
            "refusal" | "content_filter" | "safety" | "recitation" | "blocklist" | "prohibited_content" | "spii"
            | "image_safety" | "language" | "blocked" => Finish::Refusal,
            "pause_turn" => Finish::Pause,
            _ => Finish::Stop,
        }
    }
}

pub(super) trait Decoder {
    /// Takes the data of one event. Events of unknown types are ignored.
    fn event(&mut self, data: &str, draft: &mut Draft) -> serde_json::Result<()>;

    /// The number of blocks that it holds back, and their bytes.
    fn held(&self) -> (usize, usize) {
        (0, 0)
    }

    /// Adds to the draft what the decoder has held back.
    fn end(&mut self, _draft: &mut Draft) {}
}

#[derive(Default)]
pub(super) struct Draft {
    pub reply: Completion,
    pub progress: Progress,
    deltas: Vec<Delta>,
}

impl Draft {
    /// Shows text without storing it. Pieces that come together go out as one.
    pub fn show_text(&mut self, piece: &str) {
        match self.deltas.last_mut() {
            _ if piece.is_empty() => {}
            Some(Delta::Text(text)) => text.push_str(piece),
            _ => self.deltas.push(Delta::Text(piece.into())),
        }
    }

    pub fn show_reasoning(&mut self, piece: &str) {
        match self.deltas.last_mut() {
            _ if piece.is_empty() => {}
            Some(Delta::Reasoning(text)) => text.push_str(piece),
            _ => self.deltas.push(Delta::Reasoning(piece.into())),
        }
    }

    /// Shows and stores text. It joins the block before it unless their replay data differ.
    pub fn add_text(&mut self, piece: &str, replay: Value) {
        self.show_text(piece);
        match self.reply.blocks.last_mut() {
            _ if piece.is_empty() && replay.is_null() => {}
            Some(Block::Text { text, replay: last }) if *last == replay => text.push_str(piece),
            _ => self.reply.blocks.push(Block::Text { text: piece.into(), replay }),
        }
    }

    pub fn add_reasoning(&mut self, piece: &str, replay: Value) {
        self.show_reasoning(piece);
        match self.reply.blocks.last_mut() {
            _ if piece.is_empty() && replay.is_null() => {}
            Some(Block::Reasoning { text, replay: last }) if *last == replay => text.push_str(piece),
            _ => self.reply.blocks.push(Block::Reasoning { text: piece.into(), replay }),
        }
    }

    pub fn finish(&mut self, word: &str) {
        self.reply.finish_word = Some(word.into());
        if self.progress == Progress::Open {
            self.progress = Progress::Finished;
        }
        let kind = match word.to_ascii_lowercase().as_str() {
            "malformed_function_call" | "unexpected_tool_call" | "schema_enforcement_failed" => {
                FailureKind::MalformedCall
            }
            "error" | "network_error" | "insufficient_system_resource" => FailureKind::Transient,
            "missing_thought_signature" => FailureKind::Rejected,
            _ => return,
        };
        self.fail(Failure::new(kind, format!("the reply ended with {word}")));
    }

    /// The first failure is the cause, and stands.
    pub fn fail(&mut self, failure: Failure) {
        self.reply.failure.get_or_insert(failure);
        if self.progress == Progress::Open {
            self.progress = Progress::Finished;
        }
    }
}

pub struct Stream {
    framing: SseDecoder,
    decoder: Box<dyn Decoder>,
    draft: Draft,
    /// Bytes since the last event. Gemini and some gateways send an error as bare JSON.
    stray: Vec<u8>,
    received: u64,
    saw_event: bool,
}

impl Stream {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            framing: SseDecoder::with_limit(NonZeroUsize::MIN.saturating_add(MAX_EVENT_BYTES)),
            decoder: (codec(protocol).decoder)(),
            draft: Draft::default(),
            stray: Vec::new(),
            received: 0,
            saw_event: false,
        }
    }

    pub fn progress(&self) -> Progress {
        self.draft.progress
    }

    /// Takes the next bytes, cut anywhere.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        self.received += bytes.len() as u64;
        while !bytes.is_empty() && self.draft.progress != Progress::Closed {
            let before = bytes;
            match self.framing.next(&mut bytes) {
                None => self.stray.extend(before.iter().take(MAX_STRAY_BYTES - self.stray.len())),
                Some(Err(_)) => self.give_up(FailureKind::Endless, "an event of the stream is larger than 16 MiB"),
                Some(Ok(SseEvent::Message(event))) => {
                    self.stray.clear();
                    self.saw_event = true;
                    self.event(&event.event, event.data.trim());
                }
                Some(Ok(_)) => {}
            }
        }
        if self.is_too_long() {
            self.give_up(FailureKind::Endless, "it is longer than 4 MiB or 1000 parts");
        }
    }

    fn is_too_long(&self) -> bool {
        let length = |block: &Block| match block {
            Block::Text { text, .. } | Block::Reasoning { text, .. } => text.len(),
            Block::Call(call) => call.arguments.len(),
            Block::Opaque(_) => 0,
        };
        let (blocks, (held, held_bytes)) = (&self.draft.reply.blocks, self.decoder.held());
        self.received > MAX_STREAM_BYTES
            || blocks.len() + held > MAX_BLOCKS
            || blocks.iter().map(length).sum::<usize>() + held_bytes > MAX_REPLY_BYTES
    }

    fn event(&mut self, name: &str, data: &str) {
        if data == "[DONE]" {
            // Not an end in itself: Chat's decoder says so, and the other protocols have their own.
            let _ = self.decoder.event(data, &mut self.draft);
        } else if json::has_too_many_values(data.as_bytes()) {
            self.give_up(FailureKind::Endless, "an event of the stream has too many values");
        } else if name == "error" {
            self.draft.fail(Failure::from_body(None, data));
        } else if data.starts_with('{') && self.decoder.event(data, &mut self.draft).is_err() {
            // Skipping it could lose a piece from the middle of a file that the model is writing.
            self.give_up(FailureKind::Transient, "the stream holds an event that is not valid JSON");
        }
    }

    fn give_up(&mut self, kind: FailureKind, detail: &str) {
        self.draft.fail(Failure::new(kind, detail));
        self.draft.progress = Progress::Closed;
    }

    /// What has come since the last call, for showing.
    pub fn take_deltas(&mut self) -> Vec<Delta> {
        mem::take(&mut self.draft.deltas)
    }

    /// Call at the end of the body, before the last `take_deltas`.
    pub fn end(&mut self) -> Completion {
        let stray = String::from_utf8_lossy(&self.stray).trim().to_owned();
        if json::parse::<Value>(&stray).is_ok_and(|body| !body["error"].is_null()) {
            self.draft.fail(Failure::from_body(None, &stray));
        } else if !self.saw_event && stray.starts_with(['{', '[', '<']) {
            self.draft.fail(Failure::new(FailureKind::NotAStream, stray.chars().take(80).collect::<String>()));
        } else if stray.ends_with(['}', ']']) {
            // A last event without the blank line after it.
            self.feed(b"\n\n");
        }
        if self.draft.progress == Progress::Open {
            self.draft.fail(Failure::new(FailureKind::Cut, "the stream ended before the reply did"));
        }
        self.decoder.end(&mut self.draft);

        let mut reply = mem::take(&mut self.draft.reply);
        let mut ids = Vec::new();
        for block in &mut reply.blocks {
            if let Block::Call(ToolCall { id, .. }) = block {
                // Results and events are matched to calls by id.
                if id.is_empty() || ids.contains(id) {
                    *id = format!("call_{:012x}", fastrand::u64(..1 << 48));
                }
                ids.push(id.clone());
            }
        }
        reply
    }
}
