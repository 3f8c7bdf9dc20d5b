//! OpenAI's Responses API, without storing anything on the server.

use std::mem;

use serde_json::{Value, json};

use super::{
    Codec, Encoded, Failure, Lenient, Progress, Request,
    body::{Body, list, pick, with},
    history::{self, Input, Output, Turn},
    stream::{Decoder, Draft},
};
use crate::protocol::{Block, Effort, ToolCall, Usage, json};

pub const CODEC: Codec = Codec { encode, decoder: || Box::<ResponsesDecoder>::default() };

/// The API rejects less.
const MIN_OUTPUT_TOKENS: u64 = 16;

fn encode(request: &Request) -> Encoded {
    let model = request.model;
    let tools = request.tools.iter().map(|tool| with(json!({"type": "function", "strict": false}), &json!(tool)));
    // Some reasoning models do not reason at all unless they are asked to.
    let default = model.facts.nearest_effort(Effort::Medium).filter(|_| model.facts.reasons == Some(true));
    let mut head = json!({
        "stream": true,
        "model": model.id,
        "store": false,
        "include": (model.facts.reasons != Some(false)).then_some(["reasoning.encrypted_content"]),
        "reasoning": request.effort().or(default).map(|effort| json!({"effort": effort, "summary": "auto"})),
        "max_output_tokens": model.provider.max_output_tokens.map(|limit| limit.max(MIN_OUTPUT_TOKENS)),
        "prompt_cache_key": request.cache_key,
        "instructions": request.system,
        "tools": list(tools),
    });
    // A ChatGPT plan takes no limit and no cache option, and its tools as an item.
    let [tools, ..] = ["tools", "max_output_tokens", "prompt_cache_key"]
        .map(|key| model.provider.is_subscription().then(|| head[key].take()));
    let mut body = Body::new(&head, "input");
    if let Some(tools) = tools.filter(Value::is_array) {
        body.push(&json!({"type": "additional_tools", "role": "developer", "tools": tools}));
    }
    for turn in history::portable(request.messages, model) {
        match turn {
            Turn::Assistant(outputs) => push_reply(&mut body, &outputs),
            Turn::User { results, parts } => {
                for result in &results {
                    body.push(
                        &json!({"type": "function_call_output", "call_id": result.call.id, "output": result.output}),
                    );
                }
                let content = list(results.iter().flat_map(|result| &result.images).chain(&parts).map(input));
                if !content.is_null() {
                    body.push(&json!({"role": "user", "content": content}));
                }
            }
        }
    }
    Encoded { path: "/responses".into(), headers: Vec::new(), body }
}

pub(super) fn push_reply(body: &mut Body, outputs: &[Output]) {
    // Reasoning without the item that followed it is rejected.
    let end = outputs.iter().rposition(|output| !matches!(output, Output::Reasoning { .. }));
    let items: Vec<_> = outputs.iter().take(end.map_or(0, |last| last + 1)).map(item).collect();
    // So is an item's id without the reasoning that it is tied to.
    let lacks_reasoning = items.contains(&None);
    for mut item in items.into_iter().flatten() {
        item.as_object_mut().filter(|_| lacks_reasoning).and_then(|fields| fields.shift_remove("id"));
        body.push(&item);
    }
}

fn input(part: &Input) -> Value {
    match part {
        Input::Text(text) => json!({"type": "input_text", "text": text}),
        Input::Image(pdf) if pdf.is_pdf() => {
            json!({"type": "input_file", "filename": "document.pdf", "file_data": pdf.data_url()})
        }
        Input::Image(image) => json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}),
    }
}

fn item(output: &Output) -> Option<Value> {
    Some(match output {
        Output::Text { text, replay } => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            with(json!({"type": "message", "role": "assistant", "status": "completed", "content": content}), replay)
        }
        Output::Call(call) => {
            let arguments = call.arguments().to_string();
            with(
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}),
                call.replay,
            )
        }
        // With nothing stored on the server, an item that is only an id cannot be looked up.
        Output::Reasoning { replay, .. }
            if replay["encrypted_content"].text().is_empty() && replay["content"].items().is_empty() =>
        {
            return None;
        }
        Output::Reasoning { replay: item, .. } | Output::Opaque(item) => (*item).clone(),
    })
}

/// Deltas are only shown; what is stored comes from finished items, since only those have whole signatures.
#[derive(Default)]
struct ResponsesDecoder {
    /// What has been shown of items that are not finished yet.
    text: String,
    reasoning: String,
}

impl Decoder for ResponsesDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> serde_json::Result<()> {
        let event: Value = json::parse(data)?;
        let piece = event["delta"].text();
        match event["type"].text() {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.text.push_str(piece);
                draft.show_text(piece);
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.reasoning.push_str(piece);
                draft.show_reasoning(piece);
            }
            "response.output_item.done" => self.item(&event["item"], draft),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = &event["response"];
                if draft.reply.blocks.is_empty() {
                    response["output"].items().iter().for_each(|item| self.item(item, draft));
                }
                if kind == "response.failed" {
                    draft.fail(Failure::from_body(None, &pick(response, &["error"]).to_string()));
                }
                let status = kind.trim_start_matches("response.");
                draft.finish(response["incomplete_details"]["reason"].as_str().unwrap_or(status));
                draft.reply.usage = response["usage"].is_object().then(|| read_usage(&response["usage"]));
                draft.reply.id = response["id"].as_str().filter(|_| status == "completed").map(str::to_owned);
                draft.progress = Progress::Closed;
            }
            "error" => draft.fail(Failure::from_body(None, data)),
            _ if event["error"].is_object() => draft.fail(Failure::from_body(None, data)),
            _ => {}
        }
        Ok(())
    }

    fn held(&self) -> (usize, usize) {
        (0, self.text.len() + self.reasoning.len())
    }

    fn end(&mut self, draft: &mut Draft) {
        if !self.text.is_empty() {
            draft.reply.blocks.push(Block::Text { text: mem::take(&mut self.text), replay: Value::Null });
        }
    }
}

impl ResponsesDecoder {
    fn item(&mut self, item: &Value, draft: &mut Draft) {
        let joined = |field: &str| -> String {
            item[field].items().iter().flat_map(|part| [part["text"].text(), part["refusal"].text()]).collect()
        };
        let block = match item["type"].text() {
            "message" => {
                let (shown, whole) = (mem::take(&mut self.text), joined("content"));
                draft.show_text(whole.strip_prefix(&shown).unwrap_or_default());
                Block::Text {
                    text: if whole.is_empty() { shown } else { whole },
                    replay: pick(item, &["id", "status", "phase"]),
                }
            }
            "reasoning" => {
                let (shown, text) = (mem::take(&mut self.reasoning), joined("summary") + &joined("content"));
                draft.show_reasoning(text.strip_prefix(&shown).unwrap_or_default());
                Block::Reasoning { text, replay: item.clone() }
            }
            "function_call" => Block::Call(ToolCall {
                id: item["call_id"].text().into(),
                name: item["name"].text().into(),
                arguments: item["arguments"].text().into(),
                replay: pick(item, &["id", "status"]),
            }),
            _ => Block::Opaque(item.clone()),
        };
        draft.reply.blocks.push(block);
    }
}

fn read_usage(usage: &Value) -> Usage {
    Usage {
        input_tokens: usage["input_tokens"].count(),
        output_tokens: usage["output_tokens"].count(),
        cached_tokens: usage["input_tokens_details"]["cached_tokens"].count(),
        cache_write_tokens: usage["input_tokens_details"]["cache_write_tokens"].count(),
        reasoning_tokens: usage["output_tokens_details"]["reasoning_tokens"].count(),
        cost_usd: None,
    }
}
