//! Events as ACP's session updates. It does no I/O.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::protocol::{Approval, Event, Lenient, Mode, Question, Report, Status, Todo, TodoStatus, gist, visible};

const MAX_TITLE_BYTES: usize = 200;

#[derive(Default)]
pub struct Translator {
    pub status: Status,
    /// The client has shown the next prompt itself.
    pub is_echo_due: bool,
    workspace: PathBuf,
    calls: Vec<Call>,
}

/// One that the client has heard of, and that has not ended.
struct Call {
    id: String,
    /// Known once it has started.
    subject: Option<String>,
}

fn kind(tool: &str) -> &'static str {
    match tool {
        "read" => "read",
        "write" | "edit" => "edit",
        "bash" | "job" | "verify" | "!" => "execute",
        "grep" | "glob" | "code_search" | "repo_map" => "search",
        "web_fetch" | "web_search" => "fetch",
        "todo" | "task" => "think",
        _ => "other",
    }
}

pub fn chunk(whose: &str, text: &str) -> Value {
    json!({"sessionUpdate": format!("{whose}_chunk"), "content": {"type": "text", "text": text}})
}

/// Clients draw Markdown, in which a file's text must stay text.
fn fenced(language: &str, text: &str) -> String {
    format!("\n{}\n", crate::protocol::fenced(language, &visible(text)))
}

fn content(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": text}})
}

fn remark(text: &str) -> Value {
    chunk(
        "agent_message",
        &format!("\n\n{}\n\n", text.lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")),
    )
}

/// The modes, and the options that hold them too.
pub fn settings(status: &Status, models: &Value) -> Value {
    let modes = [
        (Mode::Build, "edit and run things"),
        (Mode::Plan, "only read, and plan"),
        (Mode::Explore, "only read, and answer"),
    ];
    let modes = modes.map(|(mode, about)| json!({"id": mode, "name": mode, "description": about}));
    let option = |id: &str, name: &str, current: &str, values: &[&str]| {
        let values = values.iter().chain((!values.contains(&current)).then_some(&current));
        let options = Vec::from_iter(values.map(|value| json!({"value": value, "name": value})));
        let category = (id != "approval").then_some(id);
        json!({"id": id, "name": name, "category": category, "type": "select", "currentValue": current, "options": options})
    };
    let options = [
        option("mode", "Mode", status.mode.word(), Mode::WORDS),
        option("model", "Model", &status.model, &Vec::from_iter(models.items().iter().map(|it| it["name"].text()))),
        option("approval", "Runs unasked", status.approval.word(), Approval::WORDS),
    ];
    json!({"modes": {"currentModeId": status.mode, "availableModes": modes}, "configOptions": options})
}

impl Translator {
    /// ACP wants the text before and after, which each hunk of a unified diff has.
    fn diffs(&self, name: &str, diff: &str) -> Vec<Value> {
        // One that is too large has a remark in place of hunks.
        if diff.starts_with('[') {
            return vec![content(diff)];
        }
        let path = self.workspace.join(name);
        let side = |hunk: &str, other: char| -> String {
            hunk.split_inclusive('\n')
                .skip(1)
                .filter(|line| !line.starts_with([other, '\\']))
                .filter_map(|line| line.get(1..))
                .collect()
        };
        let describe = |hunk: &str| {
            let old = Some(side(hunk, '+')).filter(|old| !old.is_empty());
            json!({"type": "diff", "path": path.to_string_lossy(), "oldText": old, "newText": side(hunk, '-')})
        };
        let starts: Vec<_> =
            [0].into_iter().chain(diff.match_indices("\n@@").map(|(at, _)| at + 1)).chain([diff.len()]).collect();
        starts
            .array_windows()
            .map(|&[start, end]| &diff[start..end])
            .filter(|hunk| !hunk.is_empty())
            .map(describe)
            .collect()
    }

    fn describe(&self, id: &str, tool: &str, subject: &str) -> Value {
        let title = visible(gist(&format!("{tool} {subject}"), MAX_TITLE_BYTES).trim_end()).into_owned();
        let path = matches!(kind(tool), "read" | "edit")
            .then(|| json!({"path": self.workspace.join(subject).to_string_lossy()}));
        json!({"toolCallId": id, "title": title, "kind": kind(tool), "locations": Vec::from_iter(path)})
    }

    /// What a permission request is about.
    pub fn call_for(&self, id: u64, question: &Question) -> Value {
        // Calls are taken up in order. While one runs, a question is about something within it.
        let next = self.calls.first().filter(|_| self.calls.iter().all(|call| call.subject.is_none()));
        let own = format!("question-{id}");
        match question {
            Question::Approval { tool, subject, reason, diff, rules } => {
                let mut call = self.describe(next.map_or(&own, |call| &call.id), tool, subject);
                let saved = if rules.is_empty() {
                    String::new()
                } else {
                    format!("Always saves:{}", fenced("", &rules.join("\n")))
                };
                let told = content(&format!("It {reason}.{}{saved}", fenced("", subject)));
                call["content"] =
                    [told].into_iter().chain(diff.iter().flat_map(|diff| self.diffs(subject, diff))).collect();
                call
            }
            Question::Open { text: title, .. } | Question::Pick { title, .. } | Question::Line { title, .. } => {
                json!({"toolCallId": own, "title": title, "kind": "other"})
            }
        }
    }

    pub fn translate(&mut self, event: Event, models: &Value) -> Vec<Value> {
        let update = match event {
            Event::Opened { workspace, .. } => {
                self.workspace = workspace.into();
                return Vec::new();
            }
            Event::Status(status) => return self.follow(status, models),
            Event::Entered { .. } if std::mem::take(&mut self.is_echo_due) => return Vec::new(),
            Event::Entered { text } => chunk("user_message", &text),
            Event::Text { text } if !text.is_empty() => chunk("agent_message", &text),
            Event::Reasoning { text } => chunk("agent_thought", &text),
            Event::ToolCall { id, name, arguments, .. } => {
                self.calls.push(Call { id: id.clone(), subject: None });
                json!({"sessionUpdate": "tool_call", "toolCallId": id, "title": name, "kind": kind(&name), "status": "pending", "rawInput": arguments})
            }
            Event::ToolStart { id, tool, subject } => {
                let mut update = self.describe(&id, &tool, &subject);
                let was_announced = self.calls.extract_if(.., |call| call.id == id).count() > 0;
                update["sessionUpdate"] = if was_announced { "tool_call_update" } else { "tool_call" }.into();
                update["status"] = "in_progress".into();
                self.calls.push(Call { id, subject: Some(subject) });
                update
            }
            Event::ToolResult { id, is_error, output, diff, .. } => {
                let subject = self.calls.extract_if(.., |call| call.id == id).last().and_then(|call| call.subject);
                let diffs =
                    diff.zip(subject).map(|(diff, name)| self.diffs(&name, &diff)).filter(|diffs| !diffs.is_empty());
                let (shown, status) = (
                    diffs.unwrap_or_else(|| vec![content(&fenced("", &output))]),
                    if is_error { "failed" } else { "completed" },
                );
                json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "content": shown})
            }
            Event::Plan { todos } => {
                let entry = |Todo { text, status }| {
                    let status = if status == TodoStatus::Done { json!("completed") } else { json!(status) };
                    json!({"content": text, "priority": "medium", "status": status})
                };
                json!({"sessionUpdate": "plan", "entries": Vec::from_iter(todos.into_iter().map(entry))})
            }
            Event::Notice { message } | Event::Error { message } => remark(&message),
            Event::Retry { reason, .. } => remark(&format!("{reason}; starting again")),
            Event::Report { report } => match report {
                Report::Nothing => return Vec::new(),
                Report::Text(text) => chunk("agent_message", &text),
                Report::Diff(diff) => chunk("agent_message", &fenced("diff", &diff)),
                other => chunk("agent_message", &fenced("", &other.to_string())),
            },
            Event::End { .. } => {
                let failed = |call: Call| json!({"sessionUpdate": "tool_call_update", "toolCallId": call.id, "status": "failed"});
                return self.calls.drain(..).map(failed).collect();
            }
            _ => return Vec::new(),
        };
        vec![update]
    }

    fn follow(&mut self, status: Status, models: &Value) -> Vec<Value> {
        let (old, new) = (std::mem::replace(&mut self.status, status), &self.status);
        if old.model.is_empty() {
            return Vec::new();
        }
        let mode =
            (old.mode != new.mode).then(|| json!({"sessionUpdate": "current_mode_update", "currentModeId": new.mode}));
        let options = ((old.mode, &old.model, old.approval) != (new.mode, &new.model, new.approval))
            .then(|| json!({"sessionUpdate": "config_option_update", "configOptions": settings(new, models)["configOptions"]}));
        let usage = new.window.filter(|_| old.context_tokens != new.context_tokens).map(|window| {
            let cost = new.cost_usd.map(|amount| json!({"amount": amount, "currency": "USD"}));
            json!({"sessionUpdate": "usage_update", "used": new.context_tokens, "size": window, "cost": cost})
        });
        [mode, options, usage].into_iter().flatten().collect()
    }
}
