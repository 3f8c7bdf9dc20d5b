//! Replies of the scripted model, in whichever protocol it is asked.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
        mpsc,
    },
    time::Duration,
};

use serde_json::{Value, json};

use super::{Response, Step, respond};

pub fn sse(events: impl IntoIterator<Item = Value>) -> Response {
    respond(200, events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<String>())
}

pub fn say(text: &str) -> Step {
    reply(text, Vec::new())
}

/// Over `chat` only, so many characters at a time.
pub fn say_slowly(text: &str, letters: usize, pause: Duration) -> Step {
    let all: Vec<_> = text.chars().collect();
    let deltas =
        all.chunks(letters).map(|piece| json!({"choices": [{"delta": {"content": String::from_iter(piece)}}]}));
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 1000, "completion_tokens": 10}});
    Response { pieces: deltas.chain([end]).flat_map(|event| sse([event]).pieces).collect(), pause, ..sse([]) }.step()
}

/// A step that waits until the function is called.
pub fn held(step: Step) -> (Step, impl FnOnce()) {
    let (release, released) = mpsc::channel();
    (Box::new(move |request| released.recv().map_or(respond(400, ""), |()| step(request))), move || {
        release.send(()).unwrap()
    })
}

pub fn call(name: &str, arguments: Value) -> Step {
    calls([(name, arguments)])
}

pub fn bash(command: &str) -> Step {
    call("bash", json!({"command": command}))
}

pub fn write(path: &str, content: &str) -> Step {
    call("write", json!({"path": path, "content": content}))
}

/// Over `chat` only. Each conversation takes the steps that stand beside the end of its first prompt, and then says so.
pub fn by_prompt<const N: usize>(scripts: [(&'static str, Vec<Step>); N]) -> impl Iterator<Item = Step> {
    let scripts = Arc::new(Mutex::new(scripts.map(|(prompt, steps)| (prompt, steps.into_iter()))));
    (0..100).map(move |_| -> Step {
        let scripts = scripts.clone();
        Box::new(move |request| {
            let step = {
                let mut scripts = scripts.lock().unwrap();
                let (prompt, steps) = scripts.iter_mut().find(|(prompt, _)| request.is_for(prompt)).expect("no script");
                steps.next().unwrap_or_else(|| say(&format!("{prompt} is over")))
            };
            step(request)
        })
    })
}

pub fn say_and_run(text: &str, command: &str) -> Step {
    reply(text, vec![("call".into(), "bash".into(), json!({"command": command}))])
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Step {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let numbered = |(name, arguments): (&str, _)| {
        (format!("call_{}", NEXT.fetch_add(1, Ordering::Relaxed)), name.to_owned(), arguments)
    };
    reply("", calls.into_iter().map(numbered).collect())
}

/// Uses 1000 input tokens, 400 of them cached, and 10 output tokens.
fn reply(text: &str, calls: Vec<(String, String, Value)>) -> Step {
    let text = text.to_owned();
    Box::new(move |request| {
        let mut events = Vec::new();
        if request.path.contains("/chat/completions") {
            events.push(json!({"choices": [{"delta": {"content": text}}]}));
            for (index, (id, name, arguments)) in calls.iter().enumerate() {
                let call =
                    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments.to_string()}});
                events.push(json!({"choices": [{"delta": {"tool_calls": [call]}}]}));
            }
            let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 400}});
            events.push(json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}));
        } else if request.path.contains("/responses") {
            let message = (!text.is_empty())
                .then(|| json!({"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": text}]}));
            let calls = calls.iter().map(|(id, name, arguments)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()}));
            events.extend(
                message.into_iter().chain(calls).map(|item| json!({"type": "response.output_item.done", "item": item})),
            );
            let usage =
                json!({"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 400}});
            events.push(json!({"type": "response.completed", "response": {"id": format!("resp_{}", request.length), "usage": usage}}));
        } else if request.path.contains("/messages") {
            events.push(json!({"type": "message_start", "message": {"usage": {"input_tokens": 600, "cache_read_input_tokens": 400}}}));
            let calls = calls
                .iter()
                .map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
            let blocks = [json!({"type": "text", "text": text})].into_iter().chain(calls).enumerate();
            events.extend(
                blocks.map(
                    |(index, block)| json!({"type": "content_block_start", "index": index, "content_block": block}),
                ),
            );
            events.push(
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}}),
            );
            events.push(json!({"type": "message_stop"}));
        } else {
            let calls = calls.iter().map(|(_, name, args)| json!({"functionCall": {"name": name, "args": args}}));
            let parts: Vec<_> = [json!({"text": text})].into_iter().chain(calls).collect();
            let usage = json!({"promptTokenCount": 1000, "candidatesTokenCount": 10, "cachedContentTokenCount": 400});
            events.push(
                json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage}),
            );
        }
        sse(events)
    })
}
