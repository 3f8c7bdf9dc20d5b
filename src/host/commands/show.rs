//! `/show` and `/copy`: the whole of what the screen gave in short.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use pulldown_cmark::{Event as Markdown, Parser, Tag, TagEnd};

use crate::{
    agent::Agent,
    host::Host,
    platform::files,
    process::plain,
    protocol::{Block, Choice, Event, Message, Reply, Report, Request, ToolCall, ToolResult, clip, counted, visible},
};

/// More would push itself out of a terminal's scrollback.
const MAX_SHOWN_BYTES: u64 = 256 << 10;
const MAX_LISTED_CALLS: usize = 30;

fn replies(messages: &[Message]) -> impl Iterator<Item = (usize, &Reply)> {
    let numbered = messages.iter().enumerate().rev();
    numbered.filter_map(|(at, message)| if let Message::Assistant(reply) = message { Some((at, reply)) } else { None })
}

/// The calls that have ended, the last first.
fn calls(messages: &[Message]) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
    replies(messages).flat_map(move |(at, reply)| {
        let result_of = move |call: &ToolCall| {
            messages[at..].iter().find_map(|message| match message {
                Message::Tool(result) if result.call_id == call.id => Some(result),
                _ => None,
            })
        };
        reply.calls().collect::<Vec<_>>().into_iter().rev().filter_map(move |call| Some((call, result_of(call)?)))
    })
}

fn title(agent: &Agent, call: &ToolCall) -> String {
    let (tool, subject) = agent.describe(call);
    format!("{tool} {subject}").trim_end().to_owned()
}

pub(super) fn subjects(host: &Host) -> Vec<Choice> {
    let agent = host.agent();
    let session = agent.session.borrow();
    let numbered =
        (1..).zip(calls(&session.state.messages).take(MAX_LISTED_CALLS)).map(|(number, (call, _)): (u32, _)| {
            let title = title(&agent, call);
            Choice::new(number.to_string(), "")
                .labelled(format!("{number} {}", clip(title.lines().next().unwrap_or_default(), 200)))
        });
    let named = [Choice::new("reasoning", "the last thoughts"), Choice::new("request", "as it was sent")];
    named.into_iter().chain(numbered).collect()
}

pub(super) fn run(host: &Host, what: &str) -> Result<Report> {
    let agent = host.agent();
    match what.to_lowercase().as_str() {
        "reasoning" | "thinking" => reasoning(&agent),
        "request" => {
            let request = agent.last_request().context("no request has been sent yet")?;
            let body = files::decode(&request.body.unwrap_or_default());
            let body = agent.workspace.spill.abridge(&host.user.redactor.redact(body), MAX_SHOWN_BYTES as usize);
            Ok(Report::Verbatim(format!("POST {}\n{body}", request.url)))
        }
        "" => call(&agent, 1),
        number => match number.parse() {
            Ok(number @ 1..) => call(&agent, number),
            _ => bail!(
                "write /show for the last tool call, /show 2 for the one before, /show reasoning or /show request"
            ),
        },
    }
}

fn reasoning(agent: &Agent) -> Result<Report> {
    let thoughts = |(_, reply): (usize, &Reply)| {
        let texts = reply.blocks.iter().filter_map(|block| match block {
            Block::Reasoning { text, .. } if !text.trim().is_empty() => Some(text.trim()),
            _ => None,
        });
        Some(texts.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty())
    };
    let found = replies(&agent.session.borrow().state.messages).find_map(thoughts);
    found.map(Report::Text).context("the model has shown no reasoning in this session")
}

fn call(agent: &Agent, number: usize) -> Result<Report> {
    let session = agent.session.borrow();
    let messages = &session.state.messages;
    let (call, result) = calls(messages).nth(number - 1).with_context(|| match calls(messages).count() {
        0 => "no tool has been called yet".into(),
        count => format!("the tool calls are numbered from 1, the last, to {count}"),
    })?;
    let title = title(agent, call);
    let recent = agent.recent.borrow();
    let diff = recent.diffs.iter().rfind(|diff| diff.call_id == call.id && title.ends_with(&diff.path));
    if let Some(diff) = diff {
        return Ok(Report::Diff(format!("+++ {}\n{}", diff.path, diff.text)));
    }
    let mut output = result.output.clone();
    let spilled =
        agent.workspace.spill.named_in(&output).and_then(|path| Some((files::open_regular(&path).ok()?, path)));
    if let Some((file, path)) = spilled {
        let mut bytes = Vec::new();
        let is_cut = file.take(MAX_SHOWN_BYTES).read_to_end(&mut bytes)? as u64 == MAX_SHOWN_BYTES;
        output = plain(&files::decode(&bytes));
        output.extend(is_cut.then(|| format!("\n[the rest is in {}]", path.display())));
    }
    Ok(Report::Verbatim(format!("{title}\n{}", output.trim_end())))
}

pub(super) async fn copy(host: &Host, what: &str) -> Result<Report> {
    ensure!(host.user.is_present, "/copy needs a terminal; in a script, pipe termigo's output");
    let agent = host.agent();
    let answer = replies(&agent.session.borrow().state.messages)
        .map(|(_, reply)| reply.text())
        .find(|text| !text.trim().is_empty());
    let answer = answer.context("there is no answer to copy yet")?;
    let text = match what.to_lowercase().as_str() {
        "" => answer.trim().to_owned(),
        "code" => last_code_block(&answer).context("the last answer has no code block; /copy takes all of it")?,
        _ => bail!("write /copy for the last answer, or /copy code for its last code block"),
    };
    // An escape in it could end a bracketed paste early, wherever it is pasted.
    let text = visible(&host.user.redactor.redact(text).replace("\r\n", "\n")).into_owned();
    if host.opener.services.copy(&text).await {
        return Ok(Report::Text(format!("Copied {}.", counted(text.lines().count(), "line"))));
    }
    host.user.show(Event::Request { request: Request::Copy(text) });
    Ok(Report::Nothing)
}

fn last_code_block(markdown: &str) -> Option<String> {
    let (mut last, mut is_inside) = (None, false);
    for event in Parser::new(markdown) {
        match event {
            Markdown::Start(Tag::CodeBlock(_)) => (last, is_inside) = (Some(String::new()), true),
            Markdown::End(TagEnd::CodeBlock) => is_inside = false,
            Markdown::Text(text) if is_inside => last.get_or_insert_default().push_str(&text),
            _ => {}
        }
    }
    // Pasted into a shell, a final line break would run the command.
    last.map(|code| code.trim_end().to_owned())
}
