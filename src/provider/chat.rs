//! OpenAI's Chat Completions, as its many imitators speak it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Codec, Encoded, Failure, Lenient, Progress, Request,
    body::{Body, list, pick, with},
    history::{self, Input, Output, Turn},
    presets::{EffortStyle, Quirks},
    stream::{Decoder, Draft},
};
use crate::protocol::{Block, Effort, ToolCall, Usage, json};

pub const CODEC: Codec = Codec { encode, decoder: || Box::<ChatDecoder>::default() };

/// The fields in which reasoning comes. A block's replay data is the name of its field, which it goes back in.
const REASONING_CONTENT: &str = "reasoning_content";
const REASONING: &str = "reasoning";
const THINKING_PARTS: &str = "content";

fn encode(request: &Request) -> Encoded {
    let quirks = &request.model.provider.quirks;
    let mut body = Body::new(&head(request), "messages");
    let needs_cache_marks = quirks.marks_claude_cache && request.model.id.contains("claude");
    let mark = |message| if needs_cache_marks { with_cache_mark(message) } else { message };
    body.push(&mark(json!({"role": "system", "content": request.system})));

    let turns = history::portable(request.messages, request.model);
    for (index, turn) in turns.iter().enumerate() {
        let mut messages = match turn {
            Turn::Assistant(outputs) => vec![assistant(outputs, quirks)],
            Turn::User { results, parts } => {
                let mut messages: Vec<_> = results
                    .iter()
                    .map(|result| json!({"role": "tool", "tool_call_id": result.call.id, "content": result.output}))
                    .collect();
                // A tool message cannot hold an image.
                let parts: Vec<_> = results.iter().flat_map(|result| &result.images).chain(parts).collect();
                if !parts.is_empty() {
                    if quirks.no_user_after_tool && !results.is_empty() {
                        messages.push(json!({"role": "assistant", "content": "I have the results."}));
                    }
                    messages.push(json!({"role": "user", "content": user_content(&parts)}));
                }
                messages
            }
        };
        if index + 1 == turns.len() {
            let last = messages.pop().map(mark);
            messages.extend(last);
        }
        messages.iter().for_each(|message| body.push(message));
    }
    Encoded { path: "/chat/completions".into(), headers: Vec::new(), body }
}

fn head(request: &Request) -> Value {
    let provider = &request.model.provider;
    let tools = request.tools.iter().map(|tool| json!({"type": "function", "function": tool}));
    let limit = if provider.quirks.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    let head = json!({
        "model": request.model.id,
        "stream": true,
        "stream_options": (!provider.quirks.no_stream_options).then(|| json!({"include_usage": true})),
        limit: provider.max_output_tokens,
        "tools": list(tools),
    });
    let effort = match (request.effort(), provider.quirks.effort) {
        (None, _) => Value::Null,
        (Some(effort), EffortStyle::Flat) => json!({"reasoning_effort": effort}),
        (Some(effort), EffortStyle::Nested) => json!({"reasoning": {"effort": effort}}),
        (Some(Effort::None), EffortStyle::Switched) => json!({"thinking": {"type": "disabled"}}),
        (Some(effort), EffortStyle::Switched) => json!({"thinking": {"type": "enabled"}, "reasoning_effort": effort}),
    };
    with(head, &effort)
}

/// A plain string wherever possible, since not every server takes a list of parts.
fn user_content(parts: &[&Input]) -> Value {
    let texts: Option<Vec<&str>> =
        parts.iter().map(|part| if let Input::Text(text) = part { Some(text.as_ref()) } else { None }).collect();
    let part = |part: &&Input| match part {
        Input::Text(text) => json!({"type": "text", "text": text}),
        Input::Image(pdf) if pdf.is_pdf() => {
            json!({"type": "file", "file": {"filename": "document.pdf", "file_data": pdf.data_url()}})
        }
        Input::Image(image) => json!({"type": "image_url", "image_url": {"url": image.data_url()}}),
    };
    texts.map_or_else(|| parts.iter().map(part).collect(), |texts| texts.join("\n\n").into())
}

fn assistant(outputs: &[Output], quirks: &Quirks) -> Value {
    let (mut content, mut reasoning, mut field) = (String::new(), String::new(), "");
    let (mut calls, mut details) = (Vec::new(), None);
    for output in outputs {
        match output {
            Output::Text { text, .. } => content.push_str(text),
            Output::Reasoning { text, replay } => {
                reasoning.push_str(text);
                field = replay.text();
            }
            Output::Opaque(value) => details = Some(*value),
            Output::Call(call) => {
                let function = json!({"name": call.name, "arguments": call.arguments().to_string()});
                calls.push(with(json!({"id": call.id, "type": "function", "function": function}), call.replay));
            }
        }
    }
    let mut message = json!({"role": "assistant", "content": content});
    match (details, field) {
        (Some(details), _) => message["reasoning_details"] = details.clone(),
        (None, THINKING_PARTS) => {
            let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]});
            let text = (!content.is_empty()).then(|| json!({"type": "text", "text": content}));
            message["content"] = [thinking].into_iter().chain(text).collect();
        }
        (None, REASONING | REASONING_CONTENT) => message[field] = reasoning.into(),
        (None, _) if quirks.always_reasoning_content => message[REASONING_CONTENT] = "".into(),
        (None, _) => {}
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn with_cache_mark(mut message: Value) -> Value {
    if message["content"].is_string() {
        message["content"] = json!([{"type": "text", "text": message["content"].take()}]);
    }
    if let Some(last) = message["content"].as_array_mut().and_then(|parts| parts.last_mut()) {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
    message
}

/// Typed down to the delta, because a long answer is tens of thousands of these.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<ChoiceDelta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChoiceDelta {
    content: Value,
    refusal: Value,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_details: Value,
    tool_calls: Value,
}

#[derive(Default)]
struct ChatDecoder {
    /// With the index that the server gave each.
    calls: Vec<(Option<u64>, ToolCall)>,
    reasoning_details: Vec<Value>,
}

impl Decoder for ChatDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> serde_json::Result<()> {
        if data == "[DONE]" {
            draft.progress = Progress::Closed;
            return Ok(());
        }
        let chunk: Chunk = json::parse(data)?;
        if chunk.error.is_some() {
            draft.fail(Failure::from_body(None, data));
        }
        if let Some(usage) = &chunk.usage {
            draft.reply.usage = Some(read_usage(usage));
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.delta(&choice.delta.unwrap_or_default(), draft);
            if let Some(word) = choice.finish_reason.filter(|word| !word.is_empty()) {
                draft.finish(&word);
            }
        }
        Ok(())
    }

    fn held(&self) -> (usize, usize) {
        let details = self.reasoning_details.iter().map(|detail| detail["text"].text().len());
        let calls = self.calls.iter().map(|(_, call)| call.arguments.len());
        (self.calls.len(), calls.chain(details).sum())
    }

    fn end(&mut self, draft: &mut Draft) {
        if !self.reasoning_details.is_empty() {
            draft.reply.blocks.push(Block::Opaque(self.reasoning_details.drain(..).collect()));
        }
        draft.reply.blocks.extend(self.calls.drain(..).map(|(_, call)| Block::Call(call)));
    }
}

impl ChatDecoder {
    fn delta(&mut self, delta: &ChoiceDelta, draft: &mut Draft) {
        // Some servers send the same reasoning in both fields.
        let reasoning = [(REASONING_CONTENT, delta.reasoning_content.text()), (REASONING, delta.reasoning.text())];
        if let Some((field, piece)) = reasoning.into_iter().find(|(_, piece)| !piece.is_empty()) {
            draft.add_reasoning(piece, field.into());
        }
        draft.add_text(delta.content.text(), Value::Null);
        draft.add_text(delta.refusal.text(), Value::Null);
        for part in delta.content.items() {
            draft.add_text(part["text"].text(), Value::Null);
            part["thinking"]
                .items()
                .iter()
                .for_each(|piece| draft.add_reasoning(piece["text"].text(), THINKING_PARTS.into()));
        }
        delta.reasoning_details.items().iter().for_each(|detail| self.reasoning_detail(detail));
        delta.tool_calls.items().iter().for_each(|piece| self.call(piece));
    }

    /// A signature covers a whole block, so the pieces of one are joined again.
    fn reasoning_detail(&mut self, detail: &Value) {
        let field = match detail["type"].text() {
            "reasoning.text" => "text",
            "reasoning.summary" => "summary",
            _ => return self.reasoning_details.push(detail.clone()),
        };
        let is_open = |last: &&mut Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && last["signature"].text().is_empty()
        };
        match self.reasoning_details.last_mut().filter(is_open) {
            None => self.reasoning_details.push(detail.clone()),
            Some(last) => {
                match &mut last[field] {
                    Value::String(text) => text.push_str(detail[field].text()),
                    missing => *missing = detail[field].text().into(),
                }
                *last = with(last.take(), &pick(detail, &["signature"]));
            }
        }
    }

    fn call(&mut self, piece: &Value) {
        let (index, id, name) = (piece["index"].as_u64(), piece["id"].text(), piece["function"]["name"].text());
        let continued = self.calls.iter().rposition(|(known, _)| *known == index || index.is_none()).filter(|at| {
            let call = &self.calls[*at].1;
            // Without an index or an id, only a second name can tell that another call begins.
            if id.is_empty() { index.is_some() || name.is_empty() } else { call.id.is_empty() || call.id == id }
        });
        let at = continued.unwrap_or_else(|| {
            self.calls.push((index, ToolCall::default()));
            self.calls.len() - 1
        });
        let call = &mut self.calls[at].1;
        for (known, new) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                known.push_str(new);
            }
        }
        match &piece["function"]["arguments"] {
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            text => call.arguments.push_str(text.text()),
        }
        if call.replay.is_null() {
            call.replay = pick(piece, &["extra_content"]);
        }
    }
}

fn read_usage(usage: &Value) -> Usage {
    let (input, output) = (usage["prompt_tokens"].count(), usage["completion_tokens"].count());
    let details = &usage["prompt_tokens_details"];
    Usage {
        input_tokens: input,
        // xAI counts reasoning in the total only.
        output_tokens: output.max(usage["total_tokens"].count().saturating_sub(input)),
        cached_tokens: details["cached_tokens"].count().max(usage["prompt_cache_hit_tokens"].count()),
        cache_write_tokens: details["cache_write_tokens"].count(),
        reasoning_tokens: usage["completion_tokens_details"]["reasoning_tokens"].count(),
        cost_usd: usage["cost"].as_f64(),
    }
}
