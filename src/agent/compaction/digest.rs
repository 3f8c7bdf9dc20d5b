//! A conversation as plain text of a bounded size: what a model sums up, and what stands in where it cannot.

use super::cut::abridged;
use crate::protocol::{Block, Message};

const SUMMARY_LEAD: &str = "The earlier steps no longer fit, and are left out. A summary of them:\n";

/// Each part is cut to the first of these at which all fit.
const PART_BYTES: [usize; 6] = [8000, 3000, 1200, 500, 200, 60];

/// What was said counts for more than what tools printed.
fn weighted(who: &str, limit: usize) -> usize {
    if matches!(who, "User" | "Agent") { limit * 6 } else { limit }
}

pub fn summary_note(summary: &str) -> Message {
    Message::Note(format!("{SUMMARY_LEAD}{summary}"))
}

/// An earlier summary gets up to half. Of the steps, the oldest are dropped if they must be.
pub fn of(messages: &[Message], max_bytes: usize) -> String {
    let (mut digest, mut parts) = (String::new(), Vec::new());
    for message in messages {
        match message {
            Message::Note(note) => {
                digest.extend(note.strip_prefix(SUMMARY_LEAD).map(|earlier| abridged(earlier, max_bytes / 2) + "\n"))
            }
            Message::User(prompt) => parts.push(("User", prompt.subject())),
            Message::Tool(result) => parts.push((if result.is_error { "Failed" } else { "Result" }, &result.output)),
            Message::Assistant(reply) => parts.extend(reply.blocks.iter().filter_map(|block| match block {
                Block::Text { text, .. } if !text.trim().is_empty() => Some(("Agent", text.as_str())),
                Block::Call(call) => Some((call.name.as_str(), call.arguments.as_str())),
                _ => None,
            })),
        }
    }
    let room = max_bytes.saturating_sub(digest.len());
    let fits = |limit: &usize| {
        parts.iter().map(|(who, text)| who.len() + text.len().min(weighted(who, *limit) + 20) + 3).sum::<usize>()
            <= room
    };
    let limit = PART_BYTES.into_iter().find(fits).unwrap_or(PART_BYTES[5]);
    let mut left = room;
    let lines =
        parts.iter().rev().map(|(who, text)| format!("{who:.64}: {}\n", abridged(text.trim(), weighted(who, limit))));
    let kept: Vec<_> =
        lines.take_while(|line| left.checked_sub(line.len()).inspect(|rest| left = *rest).is_some()).collect();
    digest.extend(
        (kept.len() < parts.len())
            .then(|| "[older steps are left out]\n".to_owned())
            .into_iter()
            .chain(kept.into_iter().rev()),
    );
    digest
}
