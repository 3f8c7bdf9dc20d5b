//! A whole session as text. It is printed as it is read, whatever its length.

use std::{
    io::{self, BufWriter, Write},
    path::Path,
};

use anyhow::Result;
use serde_json::Value;

use crate::{
    front::terminal::remark,
    protocol::{self, Block, Message, ToolCall, gist, visible},
    store::{self, Entry},
};

fn print(log: &Path, heading: &str, mut write: impl FnMut(&Message) -> Vec<String>) -> Result<()> {
    let (mut output, mut heading) = (BufWriter::new(io::stdout()), heading);
    let damage = store::recount(log, |entry| {
        let parts = match entry {
            Entry::Message(message) => write(&message),
            Entry::Compacted(_) => vec!["(The context was compacted here.)\n".into()],
            _ => Vec::new(),
        };
        output.write_all(std::mem::take(&mut heading).as_bytes())?;
        Ok(parts.iter().try_for_each(|part| writeln!(output, "{}", visible(&part.replace("\r\n", "\n"))))?)
    })?;
    output.flush()?;
    damage.iter().for_each(|damage| remark(&format!("! {damage}")));
    Ok(())
}

fn quoted(text: &str) -> String {
    text.trim().lines().map(|line| format!("> {line}\n")).collect()
}

fn blocks(blocks: &[Block], call: impl Fn(&ToolCall) -> String) -> Vec<String> {
    let write = |block: &Block| match block {
        Block::Text { text, .. } if !text.trim().is_empty() => Some(format!("{}\n", text.trim())),
        Block::Call(made) => Some(call(made)),
        _ => None,
    };
    blocks.iter().filter_map(write).collect()
}

pub fn show(log: &Path) -> Result<()> {
    let call = |call: &ToolCall| {
        let arguments = call.parsed_arguments().unwrap_or_default();
        let subject =
            ["command", "pattern", "path"].iter().filter_map(|name| arguments.get(*name)).chain(arguments.values());
        format!("* {} {}\n", call.name, gist({ subject }.find_map(Value::as_str).unwrap_or_default(), 200))
    };
    print(log, "", |message| match message {
        Message::User(prompt) => vec![quoted(prompt.subject())],
        Message::Assistant(reply) => blocks(&reply.blocks, call),
        Message::Tool(result) if result.is_error => {
            vec![format!("  {}\n", gist(result.output.lines().last().unwrap_or_default(), 200))]
        }
        Message::Tool(_) | Message::Note(_) => Vec::new(),
    })
}

fn fenced(text: &str) -> String {
    protocol::fenced("", text) + "\n"
}

pub fn export(log: &Path) -> Result<()> {
    let call = |call: &ToolCall| fenced(&format!("{} {}", call.name, call.arguments));
    let images = |count: usize| (count > 0).then(|| format!("({count} image(s) left out)\n"));
    let mut was_users = true;
    print(log, &format!("# Session {}\n\n", store::id_of(log)), |message| match message {
        Message::User(prompt) => {
            was_users = true;
            let attached = prompt.attachments.iter().map(|text| fenced(text)).chain(images(prompt.images.len()));
            ["## User\n".into(), quoted(&prompt.text)].into_iter().chain(attached).collect()
        }
        Message::Assistant(reply) => {
            let heading = std::mem::take(&mut was_users).then(|| "## Assistant\n".to_owned());
            heading.into_iter().chain(blocks(&reply.blocks, call)).collect()
        }
        Message::Tool(result) => {
            let label = if result.is_error { "Failed:\n" } else { "Result:\n" };
            [label.into(), fenced(&result.output)].into_iter().chain(images(result.images.len())).collect()
        }
        Message::Note(note) => vec![format!("*{}*\n", gist(note, 300))],
    })
}
