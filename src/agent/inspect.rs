//! What the user may want to see of a session: its status, what fills its window, and what it last sent.

use std::collections::VecDeque;

use super::Agent;
use crate::{
    net,
    protocol::{Block, Effort, Event, Message, Status},
    provider::{Model, Outgoing, Request},
};

/// A long session's diffs must not fill a phone's memory.
const MAX_KEPT_DIFF_BYTES: usize = 256 << 10;

const BYTES_PER_TOKEN: usize = 4;
/// About what the vendors charge for an image of the size that termigo sends.
const IMAGE_BYTES: usize = 1500 * BYTES_PER_TOKEN;

/// The ids and the wrapping of a call and its result, which outweigh many a short one.
const CALL_FRAME_BYTES: usize = 80;

/// What the log does not hold, and is lost when termigo exits.
#[derive(Default)]
pub struct Recent {
    pub diffs: VecDeque<ShownDiff>,
    pub(super) request: Option<Asked>,
    /// At most, going by the last request that did not fit.
    pub(super) bytes_per_token: Option<f64>,
    /// The names of the models that do.
    pub(super) refuse_images: Vec<String>,
    pub(super) refuse_pdfs: Vec<String>,
}

pub struct ShownDiff {
    pub call_id: String,
    pub path: String,
    pub text: String,
}

impl Recent {
    pub(super) fn keep(&mut self, diff: ShownDiff) {
        self.diffs.push_back(diff);
        while self.diffs.iter().map(|diff| diff.text.len()).sum::<usize>() > MAX_KEPT_DIFF_BYTES {
            self.diffs.pop_front();
        }
    }
}

/// Enough to write a request again, which costs less than keeping its bytes.
#[derive(Clone)]
pub(super) struct Asked {
    pub model: Model,
    effort: Option<Effort>,
    messages: usize,
}

impl Agent {
    pub(super) fn keep_diff(&self, call_id: &str, path: String, diff: Option<&str>) {
        if let Some(text) = diff.filter(|_| self.user.is_present) {
            self.recent.borrow_mut().keep(ShownDiff { call_id: call_id.into(), path, text: text.into() });
        }
    }

    pub(super) fn next_request(&self) -> Asked {
        let messages = self.session.borrow().state.messages.len();
        Asked { model: self.active_model(), effort: self.effort(), messages }
    }

    pub(super) fn encode(&self, asked: &Asked) -> Outgoing {
        let session = self.session.borrow();
        let request = Request {
            model: &asked.model,
            system: &session.header.system,
            tools: &session.header.tools,
            messages: session.state.messages.get(..asked.messages).unwrap_or_default(),
            effort: asked.effort,
            cache_key: &session.header.id,
        };
        request.encode()
    }

    /// In a session that was just resumed, the request for its last reply as today's model would get it.
    pub fn last_request(&self) -> Option<net::Request> {
        let asked = self.recent.borrow().request.clone().or_else(|| {
            let messages = self.session.borrow().state.messages.iter().rposition(Message::is_reply)?;
            Some(Asked { messages, ..self.next_request() })
        });
        asked.map(|asked| self.encode(&asked).request)
    }

    pub fn show_status(&self) {
        if self.user.is_present {
            let main = self.main();
            main.user.show(Event::Status(main.status()));
        }
    }

    pub fn status(&self) -> Status {
        let (session, model, policy) = (self.session.borrow(), self.active_model(), self.policy());
        Status {
            session_id: session.saved_id().to_owned(),
            host: self.remote().map(|remote| remote.host().into()),
            model: model.name(),
            mode: policy.mode,
            approval: policy.approval,
            context_tokens: self.context_tokens(),
            window: model.facts.window,
            cost_usd: session.state.ledger.usage().cost_usd,
        }
    }

    /// The server's last count, and an estimate for what has come since.
    pub(super) fn context_tokens(&self) -> u64 {
        let mut uncounted = 0;
        for message in self.session.borrow().state.messages.iter().rev() {
            match message {
                Message::Assistant(reply) if reply.usage.input_tokens > 0 => {
                    let counted = reply.usage.input_tokens.saturating_add(reply.usage.output_tokens);
                    return counted.saturating_add((uncounted / BYTES_PER_TOKEN) as u64);
                }
                _ => measure(message, &mut |_, bytes| uncounted += bytes),
            }
        }
        (self.context_bytes().iter().map(|(_, bytes)| bytes).sum::<usize>() / BYTES_PER_TOKEN) as u64
    }

    /// Each kind of content with its size.
    pub fn context_bytes(&self) -> Vec<(&'static str, usize)> {
        let session = self.session.borrow();
        let tools = serde_json::to_vec(&session.header.tools).map_or(0, |tools| tools.len());
        let mut parts = vec![("instructions", session.header.system.len()), ("tool list", tools)];
        let mut add = |kind, bytes| match parts.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, total)) => *total += bytes,
            None => parts.extend((bytes > 0).then_some((kind, bytes))),
        };
        session.state.messages.iter().for_each(|message| measure(message, &mut add));
        parts
    }
}

/// In bytes, with images at what they cost.
pub(super) fn size(messages: &[Message]) -> usize {
    let mut total = 0;
    messages.iter().for_each(|message| measure(message, &mut |_, bytes| total += bytes));
    total
}

fn measure(message: &Message, add: &mut dyn FnMut(&'static str, usize)) {
    match message {
        Message::User(prompt) => {
            add("prompts", prompt.text.len());
            add("attachments", prompt.attachments.iter().map(String::len).sum());
            add("images", prompt.images.len() * IMAGE_BYTES);
        }
        Message::Note(note) => add("instructions", note.len()),
        Message::Assistant(reply) => reply.blocks.iter().for_each(|block| match block {
            Block::Text { text, .. } => add("answers", text.len()),
            Block::Reasoning { text, .. } => add("reasoning", text.len()),
            Block::Call(call) => add("tool calls", call.name.len() + call.arguments.len()),
            Block::Opaque(_) => {}
        }),
        Message::Tool(result) => {
            add("tool results", result.output.len() + CALL_FRAME_BYTES);
            add("images", result.images.len() * IMAGE_BYTES);
        }
    }
}
