//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{
    Codec, Encoded, Failure, Lenient, Progress, Request,
    body::{Body, list, pick, with},
    history::{self, Input, Outcome, Output, Turn},
    stream::{Decoder, Draft},
    thinking_budget,
};
use crate::protocol::{Block, Effort, ToolCall, Usage, json};

pub const CODEC: Codec = Codec { encode, decoder: || Box::<MessagesDecoder>::default() };

/// The API needs a limit. This one leaves room for long thinking before a large file.
const USUAL_MAX_TOKENS: u64 = 64_000;
const UNKNOWN_MODEL_MAX_TOKENS: u64 = 16_384;
const MIN_THINKING_BUDGET: u64 = 1024;

/// Models up to 4.5 take a budget; the later ones think adaptively.
const BUDGET_MODELS: &[&str] = &["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025"];

fn encode(request: &Request) -> Encoded {
    let model = request.model;
    let unknown =
        model.facts.window.map_or(UNKNOWN_MODEL_MAX_TOKENS, |window| UNKNOWN_MODEL_MAX_TOKENS.min(window / 2));
    let max_tokens = model
        .provider
        .max_output_tokens
        .or(model.facts.max_output.map(|limit| limit.min(USUAL_MAX_TOKENS)))
        .unwrap_or(unknown);
    let tools = request
        .tools
        .iter()
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}));
    // The first mark serves every session in this folder; the top-level one follows the end of the history.
    let cache = json!({"type": "ephemeral"});
    let head = json!({
        "model": model.id,
        "stream": true,
        "max_tokens": max_tokens,
        "cache_control": cache,
        "system": [{"type": "text", "text": request.system, "cache_control": cache}],
        "tools": list(tools),
    });
    let mut head = with(head, &thinking(request, max_tokens));
    let mut headers = Vec::new();
    if model.provider.quirks.binds_thinking && head["thinking"]["type"] == "adaptive" {
        // Should the prefix ever differ, the server then drops old thinking instead of refusing the session for good.
        head["thinking"]["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
        headers.push(("anthropic-beta", "thinking-binding-controls-2026-08-01"));
    }

    let mut body = Body::new(&head, "messages");
    for turn in history::portable(request.messages, model) {
        let (role, content): (_, Vec<_>) = match &turn {
            Turn::Assistant(outputs) => ("assistant", outputs.iter().filter_map(output).collect()),
            Turn::User { results, parts } => {
                ("user", results.iter().map(result).chain(parts.iter().map(input)).collect())
            }
        };
        body.push(&json!({"role": role, "content": content}));
    }
    Encoded { path: "/messages".into(), headers, body }
}

fn thinking(request: &Request, max_tokens: u64) -> Value {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let takes_budget = BUDGET_MODELS.iter().any(|part| request.model.id.contains(part));
    match request.effort() {
        // Some models reject `disabled`.
        Some(Effort::None) => Value::Null,
        Some(effort) if takes_budget => match thinking_budget(effort).min(max_tokens / 2) {
            ..MIN_THINKING_BUDGET => Value::Null,
            budget => json!({"thinking": {"type": "enabled", "budget_tokens": budget}}),
        },
        Some(effort) => json!({"thinking": adaptive, "output_config": {"effort": effort.max(Effort::Low)}}),
        None if request.model.facts.reasons == Some(true) && !takes_budget => json!({"thinking": adaptive}),
        None => Value::Null,
    }
}

fn input(part: &Input) -> Value {
    match part {
        Input::Text(text) => json!({"type": "text", "text": text}),
        Input::Image(image) => {
            let kind = if image.is_pdf() { "document" } else { "image" };
            json!({"type": kind, "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
        }
    }
}

fn result(result: &Outcome) -> Value {
    let content: Value = match result.images.as_slice() {
        [] => result.output.into(),
        images => [&Input::Text(result.output.into())].into_iter().chain(images).map(input).collect(),
    };
    json!({"type": "tool_result", "tool_use_id": result.call.id, "is_error": result.is_error, "content": content})
}

fn output(output: &Output) -> Option<Value> {
    match output {
        Output::Text { text, .. } => (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text})),
        // Null where the block was cut off before its signature.
        Output::Reasoning { text, replay } => {
            replay.is_object().then(|| with(json!({"type": "thinking", "thinking": text}), replay))
        }
        Output::Call(call) => {
            Some(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments()}))
        }
        Output::Opaque(block) => Some((*block).clone()),
    }
}

#[derive(Default)]
struct MessagesDecoder {
    /// The server's index of each block in the draft.
    indexes: Vec<u64>,
    /// Later counts replace earlier ones, field by field.
    usage: Value,
}

impl Decoder for MessagesDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> serde_json::Result<()> {
        let event: Value = json::parse(data)?;
        match event["type"].text() {
            "message_start" => self.count(&event["message"]["usage"], draft),
            "content_block_start" => {
                let start = &event["content_block"];
                self.indexes.push(event["index"].count());
                draft.reply.blocks.push(match start["type"].text() {
                    "text" => Block::Text { text: String::new(), replay: Value::Null },
                    "thinking" => Block::Reasoning { text: String::new(), replay: Value::Null },
                    "tool_use" => Block::Call(ToolCall {
                        id: start["id"].text().into(),
                        name: start["name"].text().into(),
                        ..ToolCall::default()
                    }),
                    _ => Block::Opaque(start.clone()),
                });
                self.extend(&event["index"], start, draft);
            }
            "content_block_delta" => self.extend(&event["index"], &event["delta"], draft),
            "message_delta" => {
                self.count(&event["usage"], draft);
                event["delta"]["stop_reason"].as_str().into_iter().for_each(|word| draft.finish(word));
            }
            "message_stop" => draft.progress = Progress::Closed,
            _ if event["error"].is_object() => draft.fail(Failure::from_body(None, data)),
            _ => {}
        }
        Ok(())
    }
}

impl MessagesDecoder {
    /// A block's start and its deltas name their content alike.
    fn extend(&self, index: &Value, piece: &Value, draft: &mut Draft) {
        let at = self.indexes.iter().rposition(|known| *known == index.count());
        match at.and_then(|at| draft.reply.blocks.get_mut(at)) {
            Some(Block::Text { text, .. }) => {
                text.push_str(piece["text"].text());
                draft.show_text(piece["text"].text());
            }
            Some(Block::Reasoning { text, replay }) => {
                text.push_str(piece["thinking"].text());
                if piece["type"] == "signature_delta" || !piece["signature"].text().is_empty() {
                    *replay = json!({"signature": replay["signature"].text().to_owned() + piece["signature"].text()});
                }
                draft.show_reasoning(piece["thinking"].text());
            }
            Some(Block::Call(call)) => match piece["input"].as_object().filter(|input| !input.is_empty()) {
                Some(_) => call.arguments = piece["input"].to_string(),
                None => call.arguments.push_str(piece["partial_json"].text()),
            },
            Some(Block::Opaque(_)) | None => {}
        }
    }

    fn count(&mut self, update: &Value, draft: &mut Draft) {
        const COUNTS: &[&str] = &[
            "input_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "output_tokens",
            "output_tokens_details",
        ];
        self.usage = with(with(json!({}), &self.usage), &pick(update, COUNTS));
        let (read, written) =
            (self.usage["cache_read_input_tokens"].count(), self.usage["cache_creation_input_tokens"].count());
        draft.reply.usage = Some(Usage {
            input_tokens: self.usage["input_tokens"].count().saturating_add(read).saturating_add(written),
            output_tokens: self.usage["output_tokens"].count(),
            cached_tokens: read,
            cache_write_tokens: written,
            reasoning_tokens: self.usage["output_tokens_details"]["thinking_tokens"].count(),
            cost_usd: None,
        });
    }
}
