//! Model servers: which exist, how a request to each is written, and how its stream is read.
//! Nothing here touches the network, and nothing knows a tool by name.

mod body;
pub mod catalog;
mod chain;
mod chat;
mod endpoint;
mod failure;
mod gemini;
mod history;
mod messages;
mod presets;
mod registry;
mod responses;
mod stream;

pub use chain::Chain;
pub use endpoint::{KeySource, Model, Provider};
pub use failure::{Failure, FailureKind};
pub use registry::Registry;
pub use stream::{Completion, Delta, Finish, Progress, Stream};

use crate::{
    net,
    protocol::{Effort, Lenient, Message, Protocol, ToolSpec},
};

/// All that a model is asked, in no provider's format.
pub struct Request<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    pub effort: Option<Effort>,
    /// The same for all requests that share a prefix, so that they meet the same cache.
    pub cache_key: &'a str,
}

/// One wire format.
struct Codec {
    encode: fn(&Request) -> Encoded,
    decoder: fn() -> Box<dyn stream::Decoder>,
}

struct Encoded {
    path: String,
    headers: Vec<(&'static str, &'static str)>,
    body: body::Body,
}

/// A request as it is sent whole.
#[derive(Clone)]
pub struct Outgoing {
    pub request: net::Request,
    /// Where in the body the conversation begins, which is its last field.
    list_start: usize,
}

fn codec(protocol: Protocol) -> &'static Codec {
    match protocol {
        Protocol::Chat => &chat::CODEC,
        Protocol::Responses => &responses::CODEC,
        Protocol::Messages => &messages::CODEC,
        Protocol::Gemini => &gemini::CODEC,
    }
}

impl Request<'_> {
    pub fn encode(&self) -> Outgoing {
        let provider = &self.model.provider;
        let Encoded { path, mut headers, body } = (codec(provider.protocol).encode)(self);
        headers.extend([("content-type", "application/json"), ("accept", "text/event-stream")]);
        let list_start = body.list_start;
        Outgoing {
            request: net::Request { body: Some(body.finish()), ..provider.request(&path, &headers) },
            list_start,
        }
    }

    /// The level to ask for: the user's, moved to the nearest that the model has.
    fn effort(&self) -> Option<Effort> {
        self.model.facts.nearest_effort(self.effort?)
    }
}

/// For models that take a number of thinking tokens instead of a level.
fn thinking_budget(effort: Effort) -> u64 {
    match effort {
        Effort::None => 0,
        Effort::Minimal => 1024,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16384,
        Effort::ExtraHigh | Effort::Max => 24576,
    }
}
