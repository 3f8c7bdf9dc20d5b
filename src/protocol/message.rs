//! A conversation in no provider's format. Session logs store these types as they serialize.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(Prompt),
    /// From termigo to the model, such as a change of mode. Appending it leaves the prompt's prefix as it was.
    Note(String),
    Assistant(Reply),
    Tool(ToolResult),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// What the user typed.
    pub text: String,
    /// Files and piped input that came with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Prompt {
    /// What the user asked, which for a task that was piped in is that input.
    pub fn subject(&self) -> &str {
        match self.attachments.last().filter(|_| self.text.trim().is_empty()) {
            Some(piped) => piped.trim_start_matches("<stdin>").trim_end_matches("</stdin>").trim(),
            None => &self.text,
        }
    }
}

/// Or a PDF, which models take in the same places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub const PDF: &str = "application/pdf";

    pub fn is_pdf(&self) -> bool {
        self.media_type == Self::PDF
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// `protocol:provider/model`. The blocks' `replay` data is sent back to this origin only.
    pub origin: String,
    pub blocks: Vec<Block>,
    #[serde(default)]
    pub usage: Usage,
}

impl Message {
    /// PDFs too.
    pub fn images(&self) -> &[Image] {
        match self {
            Self::User(Prompt { images, .. }) | Self::Tool(ToolResult { images, .. }) => images,
            Self::Note(_) | Self::Assistant(_) => &[],
        }
    }

    pub fn is_reply(&self) -> bool {
        matches!(self, Self::Assistant(_))
    }
}

impl Reply {
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }
}

/// One part of a reply. `replay` holds what its provider wants back unchanged: signatures, item ids and the like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        replay: Value,
    },
    Reasoning {
        text: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        replay: Value,
    },
    Call(ToolCall),
    /// Meaningful to its provider alone, such as redacted thinking.
    Opaque(Value),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text as the model sent it, which may be cut off.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub replay: Value,
}

impl ToolCall {
    /// `None` if the text is no JSON object. Such a call must not run.
    pub fn parsed_arguments(&self) -> Option<Map<String, Value>> {
        if matches!(self.arguments.trim(), "" | "null") {
            return Some(Map::new());
        }
        if super::json::has_too_many_values(self.arguments.as_bytes()) {
            return None;
        }
        match super::json::parse(&self.arguments).ok()? {
            Value::Object(arguments) => Some(arguments),
            // Some models encode the object twice.
            Value::String(inner) => super::json::parse(&inner).ok(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub output: String,
    #[serde(default)]
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The whole prompt, cache reads and writes included.
    pub input_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub reasoning_tokens: u64,
    /// Absent where the price is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
        self.cost_usd = other.cost_usd.map(|cost| cost + self.cost_usd.unwrap_or(0.0)).or(self.cost_usd);
    }
}
