//! Google's `streamGenerateContent`.

use serde_json::{Value, json};

use super::{
    Codec, Encoded, Failure, Lenient, Request,
    body::{Body, list, pick, with},
    history::{self, Call, Input, Outcome, Output, Turn},
    stream::{Decoder, Draft},
    thinking_budget,
};
use crate::protocol::{Block, Effort, ToolCall, Usage, json};

pub const CODEC: Codec = Codec { encode, decoder: || Box::new(GeminiDecoder) };

/// Google's documented stand-in for a call that Gemini did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

fn encode(request: &Request) -> Encoded {
    let model = request.model;
    let declarations = request.tools.iter().map(
        |tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}),
    );
    let config = json!({"maxOutputTokens": model.provider.max_output_tokens, "thinkingConfig": thinking(request)});
    let head = json!({
        "systemInstruction": {"parts": [{"text": request.system}]},
        "tools": (!request.tools.is_empty()).then(|| json!([{"functionDeclarations": list(declarations)}])),
        "generationConfig": pick(&config, &["maxOutputTokens", "thinkingConfig"]),
    });
    let mut body = Body::new(&head, "contents");
    for turn in history::portable(request.messages, model) {
        let (role, parts): (_, Vec<_>) = match &turn {
            Turn::Assistant(outputs) => ("model", outputs.iter().filter_map(output).collect()),
            Turn::User { results, parts } => {
                let inputs = results.iter().flat_map(|result| &result.images).chain(parts).map(input);
                ("user", results.iter().map(response).chain(inputs).collect())
            }
        };
        body.push(&json!({"role": role, "parts": parts}));
    }
    let path = format!("/models/{}:streamGenerateContent?alt=sse", model.id.trim_start_matches("models/"));
    Encoded { path, headers: Vec::new(), body }
}

fn thinking(request: &Request) -> Value {
    match request.effort() {
        Some(effort) if request.model.id.contains("gemini-2") => {
            json!({"includeThoughts": effort != Effort::None, "thinkingBudget": thinking_budget(effort)})
        }
        Some(effort) => {
            let level = if request.model.facts.efforts.is_empty() {
                effort.clamp(Effort::Minimal, Effort::High)
            } else {
                effort
            };
            json!({"includeThoughts": true, "thinkingLevel": level.word().to_ascii_uppercase()})
        }
        None if request.model.facts.reasons == Some(true) => json!({"includeThoughts": true}),
        None => Value::Null,
    }
}

fn input(part: &Input) -> Value {
    match part {
        Input::Text(text) => json!({"text": text}),
        Input::Image(image) => json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}}),
    }
}

/// An id is echoed only where Gemini gave one.
fn own_id(call: &Call) -> Value {
    pick(call.replay, &["id"])
}

fn response(result: &Outcome) -> Value {
    let response = json!({if result.is_error { "error" } else { "output" }: result.output});
    json!({"functionResponse": with(json!({"name": result.call.name, "response": response}), &own_id(&result.call))})
}

/// A signature goes back on the part that it came on.
fn output(output: &Output) -> Option<Value> {
    match output {
        Output::Text { text, replay } => Some(with(json!({"text": text}), replay)),
        // Unsigned thoughts are only summaries for the reader.
        Output::Reasoning { text, replay } => {
            replay.is_object().then(|| with(json!({"text": text, "thought": true}), replay))
        }
        Output::Call(call) => {
            let function = with(json!({"name": call.name, "args": call.arguments()}), &own_id(call));
            let signature = if call.is_foreign {
                json!({"thoughtSignature": UNSIGNED})
            } else {
                pick(call.replay, &["thoughtSignature"])
            };
            Some(with(json!({"functionCall": function}), &signature))
        }
        Output::Opaque(part) => Some((*part).clone()),
    }
}

struct GeminiDecoder;

impl Decoder for GeminiDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> serde_json::Result<()> {
        let event: Value = json::parse(data)?;
        if event["error"].is_object() {
            draft.fail(Failure::from_body(None, data));
        }
        let candidate = &event["candidates"][0];
        for part in candidate["content"]["parts"].items() {
            let signature = pick(part, &["thoughtSignature"]);
            match (&part["functionCall"], part["text"].as_str()) {
                (call @ Value::Object(_), _) => draft.reply.blocks.push(Block::Call(ToolCall {
                    id: call["id"].text().into(),
                    name: call["name"].text().into(),
                    arguments: call["args"].to_string(),
                    replay: pick(&with(call.clone(), &signature), &["id", "thoughtSignature"]),
                })),
                (_, Some(text)) if part["thought"] == true => draft.add_reasoning(text, signature),
                (_, Some(text)) => draft.add_text(text, signature),
                (_, None) => draft.reply.blocks.push(Block::Opaque(part.clone())),
            }
        }
        if let Some(word) = candidate["finishReason"].as_str() {
            draft.finish(word);
        } else if event["promptFeedback"]["blockReason"].is_string() {
            draft.finish("BLOCKED");
        }
        let usage = &event["usageMetadata"];
        if usage.is_object() {
            let reasoning_tokens = usage["thoughtsTokenCount"].count();
            draft.reply.usage = Some(Usage {
                input_tokens: usage["promptTokenCount"].count(),
                output_tokens: usage["candidatesTokenCount"].count().saturating_add(reasoning_tokens),
                cached_tokens: usage["cachedContentTokenCount"].count(),
                reasoning_tokens,
                ..Usage::default()
            });
        }
        Ok(())
    }
}
