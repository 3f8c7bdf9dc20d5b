//! The one pass that makes any stored conversation valid for any model.
//!
//! Sides alternate, every call has one result directly after it and an id that the server accepts, and what only
//! another model could read is left out. The outcome for a message never depends on later ones, so that the prefix
//! of a request stays the same from one call to the next.

use std::{borrow::Cow, collections::HashSet};

use serde_json::Value;

use super::Model;
use crate::protocol::{Block, Image, Message, ToolCall, ToolResult};

/// OpenAI's bound, which is the tightest.
const MAX_ID_BYTES: usize = 40;
const MAX_NAME_BYTES: usize = 64;

static NO_REPLAY: Value = Value::Null;

pub enum Turn<'a> {
    User { results: Vec<Outcome<'a>>, parts: Vec<Input<'a>> },
    Assistant(Vec<Output<'a>>),
}

pub enum Input<'a> {
    Text(Cow<'a, str>),
    Image(&'a Image),
}

pub enum Output<'a> {
    Text { text: &'a str, replay: &'a Value },
    Reasoning { text: &'a str, replay: &'a Value },
    Call(Call<'a>),
    Opaque(&'a Value),
}

#[derive(Clone)]
pub struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: String,
    pub replay: &'a Value,
    /// Made by another model.
    pub is_foreign: bool,
    stored: &'a ToolCall,
}

impl Call<'_> {
    /// Always an object: servers reject a history with cut-off arguments in it.
    pub fn arguments(&self) -> Value {
        self.stored.parsed_arguments().unwrap_or_default().into()
    }
}

pub struct Outcome<'a> {
    pub call: Call<'a>,
    pub output: &'a str,
    pub is_error: bool,
    pub images: Vec<Input<'a>>,
}

pub fn portable<'a>(messages: &'a [Message], model: &Model) -> Vec<Turn<'a>> {
    let origin = model.origin();
    let mut ids = Ids { used: HashSet::new(), short: model.provider.quirks.short_call_ids };
    let mut turns = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        match message {
            Message::User(prompt) => {
                let texts = prompt.attachments.iter().chain([&prompt.text]).filter(|text| !text.trim().is_empty());
                add_input(&mut turns, images(&prompt.images, model).chain(texts.map(|text| Input::Text(text.into()))));
            }
            Message::Note(note) => {
                // It may quote files and commands, which must not be able to end the note and speak for themselves.
                let note = note.replace("system-note>", "system-note ");
                add_input(&mut turns, [Input::Text(format!("<system-note>{note}</system-note>").into())])
            }
            Message::Assistant(reply) => {
                let outputs: Vec<_> =
                    reply.blocks.iter().filter_map(|block| output(block, reply.origin == origin, &mut ids)).collect();
                let says_something = |output: &Output| match output {
                    Output::Text { text, .. } => !text.trim().is_empty(),
                    output => matches!(output, Output::Call(_)),
                };
                if outputs.iter().any(says_something) {
                    let results = outcomes(&outputs, &messages[index + 1..], model);
                    match turns.last_mut() {
                        Some(Turn::Assistant(earlier)) => earlier.extend(outputs),
                        _ => turns.push(Turn::Assistant(outputs)),
                    }
                    turns.extend((!results.is_empty()).then_some(Turn::User { results, parts: Vec::new() }));
                }
            }
            Message::Tool(_) => {}
        }
    }
    turns
}

fn add_input<'a>(turns: &mut Vec<Turn<'a>>, input: impl IntoIterator<Item = Input<'a>>) {
    match turns.last_mut() {
        Some(Turn::User { parts, .. }) => parts.extend(input),
        _ => turns.push(Turn::User { results: Vec::new(), parts: input.into_iter().collect() }),
    }
}

fn images<'a>(images: &'a [Image], model: &Model) -> impl Iterator<Item = Input<'a>> + use<'a> {
    let (sees, reads_pdfs) = (model.facts.images != Some(false), model.facts.pdfs);
    images.iter().map(move |image| match image.is_pdf() {
        true if !reads_pdfs => {
            Input::Text("[a PDF that this model cannot take; read the file again for its text]".into())
        }
        false if !sees => Input::Text("[an image that this model cannot see]".into()),
        _ => Input::Image(image),
    })
}

fn output<'a>(block: &'a Block, is_own: bool, ids: &mut Ids<'a>) -> Option<Output<'a>> {
    let own = |replay| if is_own { replay } else { &NO_REPLAY };
    match block {
        Block::Text { text, replay } => {
            (!text.is_empty() || !own(replay).is_null()).then_some(Output::Text { text, replay: own(replay) })
        }
        Block::Reasoning { text, replay } => is_own.then_some(Output::Reasoning { text, replay }),
        Block::Opaque(value) => is_own.then_some(Output::Opaque(value)),
        Block::Call(call) => {
            let name: String =
                call.name.chars().map(|c| if is_portable(c) { c } else { '_' }).take(MAX_NAME_BYTES).collect();
            Some(Output::Call(Call {
                id: ids.assign(&call.id, is_own),
                name: if name.is_empty() { "unnamed".into() } else { name },
                replay: own(&call.replay),
                is_foreign: !is_own,
                stored: call,
            }))
        }
    }
}

fn outcomes<'a>(outputs: &[Output<'a>], following: &'a [Message], model: &Model) -> Vec<Outcome<'a>> {
    let mut results: Vec<&ToolResult> = following
        .iter()
        .take_while(|message| !message.is_reply())
        .filter_map(|message| if let Message::Tool(result) = message { Some(result) } else { None })
        .collect();
    let calls =
        outputs.iter().filter_map(|output| if let Output::Call(call) = output { Some(call.clone()) } else { None });
    calls
        .map(|call| match results.iter().position(|result| result.call_id == call.stored.id).map(|at| results.remove(at)) {
            Some(result) => Outcome {
                call,
                output: if result.output.trim().is_empty() { "(no output)" } else { &result.output },
                is_error: result.is_error,
                images: images(&result.images, model).collect(),
            },
            None => Outcome {
                call,
                output: "Interrupted before a result was recorded. It may or may not have run; check before repeating it.",
                is_error: true,
                images: Vec::new(),
            },
        })
        .collect()
}

fn is_portable(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

struct Ids<'a> {
    used: HashSet<Cow<'a, str>>,
    /// Exactly nine letters and digits.
    short: bool,
}

impl<'a> Ids<'a> {
    fn assign(&mut self, id: &'a str, is_own: bool) -> Cow<'a, str> {
        let fits = if self.short {
            id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric())
        } else {
            is_own || (id.len() <= MAX_ID_BYTES && id.chars().all(is_portable))
        };
        let mut id = Cow::Borrowed(if fits { id } else { "" });
        let mut number = self.used.len();
        // Some local servers number their calls anew in each reply.
        while id.is_empty() || !self.used.insert(id.clone()) {
            id = format!("c{number:08}").into();
            number += 1;
        }
        id
    }
}
