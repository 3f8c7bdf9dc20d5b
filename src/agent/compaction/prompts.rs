//! The user's own words, which no summary is trusted with.

use super::cut::abridged;
use crate::{
    agent::inspect::size,
    process::Spill,
    protocol::{Block, Message, Prompt, Reply},
};

/// Of one prompt; with less, it is better left to the summary.
const MIN_SHARE_BYTES: usize = 400;
/// Of all but the last one together, however large the window.
const MAX_EARLIER_BYTES: usize = 32_000;
/// A text that has been cut is a little over its share, and is not cut again for that.
const SLACK_BYTES: usize = 200;

/// The first prompt and the latest ones, in their order. Short ones stay whole, and long ones share what is left. The
/// answer before the last prompt stays too, since "yes, do that" means nothing without it.
pub fn kept(head: &[Message], room: usize, spill: &Spill) -> Vec<Message> {
    let is_prompt = |message: &Message| matches!(message, Message::User(_));
    let Some(last) = head.iter().rposition(is_prompt) else { return Vec::new() };
    let room = if head[last..].iter().any(Message::is_reply) { room / 2 } else { room / 4 * 3 };
    let mut places: Vec<_> = (0..=last).filter(|at| is_prompt(&head[*at])).collect();
    let dropped = places.len().saturating_sub((room.min(MAX_EARLIER_BYTES) / MIN_SHARE_BYTES).max(3));
    places.drain(1..1 + dropped);
    let answer = head[..last].iter().rposition(Message::is_reply).filter(|at| *at > places[0]);
    places.extend(answer);
    places.sort_unstable();

    let bare = |at: usize| match &head[at] {
        Message::Assistant(reply) => reply.calls().next().is_none().then(|| answering(reply.text())),
        Message::User(prompt) if at != last && prompt.attachments.iter().map(String::len).sum::<usize>() > room / 4 => {
            Some(Message::User(Prompt { text: prompt.subject().into(), ..Prompt::default() }))
        }
        Message::User(prompt) if at != last => Some(Message::User(Prompt { images: Vec::new(), ..prompt.clone() })),
        message => Some(message.clone()),
    };
    let messages: Vec<_> = places.into_iter().filter_map(bare).collect();
    let share = fair_share(messages.chunks(1).map(size).collect(), room).max(MIN_SHARE_BYTES);
    let count = messages.len();
    let fit =
        |(at, message)| fitted(message, if at + 1 == count { share } else { share.min(MAX_EARLIER_BYTES / 2) }, spill);
    messages.into_iter().enumerate().map(fit).collect()
}

fn answering(text: String) -> Message {
    Message::Assistant(Reply { blocks: vec![Block::Text { text, replay: Default::default() }], ..Reply::default() })
}

/// The size to which the larger ones must be cut for all to fit.
fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    while let Some(size) = sizes.last().filter(|size| **size <= room / sizes.len()) {
        room -= size;
        sizes.pop();
    }
    room.checked_div(sizes.len()).unwrap_or(usize::MAX / 2)
}

/// What is cut from a prompt goes to a file that the model can read.
fn fitted(message: Message, room: usize, spill: &Spill) -> Message {
    let prompt = match message {
        _ if size(std::slice::from_ref(&message)) <= room + SLACK_BYTES => return message,
        Message::Assistant(reply) => return answering(abridged(&reply.text(), room)),
        Message::User(prompt) => prompt,
        other => return other,
    };
    let cut = |text: &str, room: usize| spill.abridge(text, room);
    let mut attached = prompt.attachments.join("\n");
    attached.extend((!prompt.images.is_empty()).then_some("\n[an image is left out here, for lack of room]"));
    let text = cut(&prompt.text, room - attached.len().min(room / 4));
    let attached = cut(&attached, room.saturating_sub(text.len()).max(room / 4));
    let attachments = Vec::from_iter((!attached.is_empty()).then_some(attached));
    Message::User(Prompt { text, attachments, images: Vec::new() })
}
