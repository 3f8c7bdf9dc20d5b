//! Text for Telegram. Styles go beside it as entities, so nothing in it is ever markup and nothing needs escaping.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use crate::protocol::visible;

/// Of one message. Telegram counts UTF-16 units.
const MAX_UNITS: usize = 4096;
const MAX_ENTITIES: usize = 100;

#[derive(Default)]
pub struct Text {
    pub plain: String,
    /// In bytes.
    styles: Vec<(&'static str, Range<usize>)>,
    /// What it shows as pictures.
    pub pictures: Vec<String>,
}

fn units(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

/// Markdown sees emphasis in `2*3*4` and `__init__`.
fn is_code(source: &str, emphasis: &Range<usize>) -> bool {
    let (before, after) = (source[..emphasis.start].chars().next_back(), source[emphasis.end..].chars().next());
    let inside = &source[emphasis.clone()];
    before.into_iter().chain(after).any(|letter| letter.is_ascii_alphanumeric())
        || (inside.starts_with("__") && !inside.contains(' '))
}

impl Text {
    pub fn of(text: &str) -> Self {
        Self::default().and(text)
    }

    pub fn and(mut self, text: &str) -> Self {
        self.plain += &visible(&text.replace("\r\n", "\n"));
        self
    }

    pub fn styled(self, style: &'static str, text: &str) -> Self {
        let (start, mut longer) = (self.plain.len(), self.and(text));
        longer.styles.push((style, start..longer.plain.len()));
        longer
    }

    fn start_line(&mut self, breaks: usize) {
        while !self.plain.is_empty() && !self.plain.ends_with(&"\n\n"[..breaks]) {
            self.plain.push('\n');
        }
    }

    /// A link keeps its address in sight.
    pub fn from_markdown(source: &str) -> Self {
        let (mut text, mut open, mut numbers, mut is_item_new) = (Self::default(), Vec::new(), Vec::new(), false);
        for (event, range) in Parser::new_ext(source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
            let marks = match event {
                Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => 1,
                Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => 2,
                _ => 0,
            };
            let event = match source.get(range.start..range.start + marks) {
                Some(marks) if !marks.is_empty() && is_code(source, &range) => Event::Text(marks.into()),
                _ => event,
            };
            let was_item_new = std::mem::take(&mut is_item_new);
            match event {
                Event::Start(tag) => {
                    match &tag {
                        Tag::List(first) => {
                            text.start_line(if numbers.is_empty() { 2 } else { 1 });
                            numbers.push(*first);
                        }
                        Tag::Item => {
                            text.start_line(1);
                            text.plain += &"  ".repeat(numbers.len().saturating_sub(1).min(8));
                            let number = numbers
                                .last_mut()
                                .and_then(Option::as_mut)
                                .map(|next| std::mem::replace(next, *next + 1));
                            text.plain += &number.map_or("• ".into(), |number| format!("{number}. "));
                            is_item_new = true;
                        }
                        Tag::Paragraph
                        | Tag::Heading { .. }
                        | Tag::CodeBlock(_)
                        | Tag::BlockQuote(_)
                        | Tag::HtmlBlock
                            if !was_item_new =>
                        {
                            text.start_line(2)
                        }
                        _ => {}
                    }
                    open.push((text.plain.len(), tag));
                }
                Event::End(end) => {
                    let Some((start, tag)) = open.pop() else { continue };
                    let style = match tag {
                        Tag::Strong | Tag::Heading { .. } => Some("bold"),
                        Tag::Emphasis | Tag::BlockQuote(_) => Some("italic"),
                        Tag::Strikethrough => Some("strikethrough"),
                        Tag::CodeBlock(_) => Some("pre"),
                        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                            text.pictures.extend((end == TagEnd::Image).then(|| dest_url.to_string()));
                            if text.plain[start..] != *dest_url {
                                text = text.and(&format!(" ({dest_url})"));
                            }
                            None
                        }
                        Tag::List(_) => numbers.pop().and(None),
                        _ => None,
                    };
                    text.styles.extend(style.map(|style| (style, start..text.plain.len())));
                }
                Event::Code(code) => text = text.styled("code", &code),
                Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => text = text.and(&words),
                Event::SoftBreak | Event::HardBreak => text.plain.push('\n'),
                Event::Rule => text.start_line(2),
                _ => {}
            }
        }
        text
    }

    /// The fields of each message that it takes. They end at a line where they can.
    pub fn messages(&self) -> Vec<Value> {
        let (mut messages, mut start) = (Vec::new(), 0);
        while start < self.plain.len() {
            let (rest, mut room) = (&self.plain[start..], MAX_UNITS);
            let cut = rest.find(|letter: char| room.checked_sub(letter.len_utf16()).map(|left| room = left).is_none());
            let at_line =
                |cut: usize| rest[..cut].rfind('\n').filter(|line| *line > cut / 2).map_or(cut, |line| line + 1);
            let end = start + cut.map_or(rest.len(), at_line);
            let piece = self.plain[start..end].trim_end();
            let entity = |(style, range): &(&str, Range<usize>)| {
                let (from, to) = (range.start.saturating_sub(start), range.end.saturating_sub(start).min(piece.len()));
                (from < to)
                    .then(|| json!({"type": style, "offset": units(&piece[..from]), "length": units(&piece[from..to])}))
            };
            let entities = Vec::from_iter(self.styles.iter().filter_map(entity).take(MAX_ENTITIES));
            // A preview would have Telegram fetch whatever address the model writes.
            let fields = json!({"text": piece, "entities": entities, "link_preview_options": {"is_disabled": true}});
            messages.extend((!piece.is_empty()).then_some(fields));
            start = end;
        }
        messages
    }
}
