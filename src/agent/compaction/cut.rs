//! What compaction keeps of the messages. It cuts only between steps, so that every call keeps its results.

use crate::{
    agent::inspect::size,
    protocol::{Block, Message, Prompt, ToolCall, ToolResult, Usage},
};

/// Enough of an old result to see what it was and how it ended.
const OLD_RESULT_BYTES: usize = 400;

/// The start and the end of a text.
pub fn abridged(text: &str, max_bytes: usize) -> String {
    const MARK: &str = "\n[... trimmed ...]\n";
    if text.len() <= max_bytes + MARK.len() {
        return text.to_owned();
    }
    let (start, end) = (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    [&text[..start], MARK, &text[end..]].concat()
}

/// Signatures and token counts hold only for the history that they were made with.
fn carried_over(message: &Message, max_result_bytes: usize) -> Message {
    let mut message = message.clone();
    match &mut message {
        Message::Assistant(reply) => {
            (reply.origin, reply.usage) = (String::new(), Usage::default());
            reply.blocks.retain(|block| matches!(block, Block::Text { .. } | Block::Call(_)));
            for block in &mut reply.blocks {
                if let Block::Text { replay, .. } | Block::Call(ToolCall { replay, .. }) = block {
                    replay.take();
                }
            }
        }
        Message::Tool(result) => {
            result.output = abridged(&result.output, max_result_bytes);
            result.images.retain(|_| max_result_bytes > OLD_RESULT_BYTES);
        }
        Message::User(_) | Message::Note(_) => {}
    }
    message
}

fn starts_step(message: &Message) -> bool {
    matches!(message, Message::Assistant(_) | Message::User(_))
}

/// Where the last steps start that fit together, but at least the last one.
fn tail_start(messages: &[Message], room: usize) -> usize {
    let (mut start, mut bytes) = (messages.len(), 0);
    for (at, message) in messages.iter().enumerate().rev() {
        bytes += size(std::slice::from_ref(message));
        if bytes > room && start < messages.len() {
            break;
        }
        if starts_step(message) {
            start = at;
        }
    }
    start
}

/// All the messages, with the results before the last steps cut short.
pub fn trimmed(messages: &[Message], tail_room: usize) -> Vec<Message> {
    let start = tail_start(messages, tail_room);
    let carry = |(at, message)| carried_over(message, if at < start { OLD_RESULT_BYTES } else { usize::MAX / 2 });
    messages.iter().enumerate().map(carry).collect()
}

/// The messages to sum up, which hold a reply if any does, and the last ones as they are kept.
pub fn split(messages: &[Message], tail_room: usize) -> (&[Message], Vec<Message>) {
    let after_first_step = messages
        .iter()
        .position(Message::is_reply)
        .and_then(|first| Some(first + 1 + messages[first + 1..].iter().position(starts_step)?));
    let (head, tail) =
        messages.split_at(after_first_step.map_or(messages.len(), |least| least.max(tail_start(messages, tail_room))));
    let results = tail.iter().filter(|message| matches!(message, Message::Tool(_))).count();
    let share = if size(tail) <= tail_room {
        usize::MAX / 2
    } else {
        (tail_room * 3 / 4 / results.max(1)).max(OLD_RESULT_BYTES)
    };
    let tail: Vec<_> = tail.iter().map(|message| carried_over(message, share)).collect();
    if size(&tail) <= tail_room { (head, tail) } else { (messages, Vec::new()) }
}

pub fn media_bytes(message: &Message) -> usize {
    message.images().iter().map(|image| image.base64.len()).sum()
}

/// Only the newest images and PDFs stay, within `room`, and all that the model has yet to see. `None` if none goes.
pub fn with_less_media(messages: &[Message], mut room: usize) -> Option<Vec<Message>> {
    let seen = messages.iter().rposition(Message::is_reply)?;
    let (mut lighter, mut is_full, mut has_dropped) = (Vec::new(), false, false);
    for (at, message) in messages.iter().enumerate().rev() {
        let mut message = carried_over(message, usize::MAX / 2);
        if let Message::User(Prompt { text, images, .. }) | Message::Tool(ToolResult { output: text, images, .. }) =
            &mut message
        {
            let mut dropped = 0;
            for image in images.iter().rev() {
                is_full |= image.base64.len() > room;
                room = room.saturating_sub(image.base64.len());
                dropped += usize::from(is_full && at < seen);
            }
            images.drain(..dropped);
            has_dropped |= dropped > 0;
            match (dropped, images.len()) {
                (0, _) => {}
                (_, 0) => *text += "\n[What was shown here was dropped. Read it again if you need it.]",
                _ => *text += &format!("\n[The first {dropped} of the images and PDFs here were dropped.]"),
            }
        }
        lighter.push(message);
    }
    lighter.reverse();
    has_dropped.then_some(lighter)
}
