//! A page as Markdown-like text, without what only a browser needs.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use crate::net::url;

const UNSEEN: &str = "script style svg template iframe select";
const PARAGRAPHS: &str = "p pre table ul ol dl blockquote section article main header footer nav figure hr title";
const LINES: &str = "div br tr dt dd form details summary aside";

/// A longer one is an embedded file, or for tracking.
const MAX_LINK_BYTES: usize = 300;
const MAX_INDENTS: usize = 4;
/// A link can be far longer than its tag, so past this the text goes on without them.
const MAX_TEXT_WITH_LINKS: usize = 2 << 20;

pub fn tokens(html: &str) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).flatten()
}

pub fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value).into_owned())
}

fn is_one_of(names: &str, name: &[u8]) -> bool {
    names.split(' ').any(|own| own.as_bytes() == name)
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The element whose content is being skipped, and how many of its kind are open.
    unseen: Option<(Vec<u8>, u32)>,
    is_preformatted: bool,
    /// Where the open link's text starts, and where it leads.
    link: Option<(usize, String)>,
    /// Where the title ends, and where the page's own content starts.
    title_end: usize,
    main: Option<usize>,
    base: Option<String>,
    /// Those that are open, each with its next number if it has numbers.
    lists: Vec<Option<u32>>,
    /// Where the last item's or cell's text starts.
    start: usize,
}

/// Menus that stand before the page's own content are moved behind it.
pub fn to_text(html: &str, address: &str) -> String {
    let mut writer = Writer::default();
    for token in tokens(html) {
        match (token, &mut writer.unseen) {
            (Token::StartTag(tag), Some((name, open))) if **tag.name == **name && !tag.self_closing => *open += 1,
            (Token::EndTag(tag), Some((name, open @ 2..))) if **tag.name == **name => *open -= 1,
            (Token::EndTag(tag), Some((name, _))) if **tag.name == **name => writer.unseen = None,
            (_, Some(_)) => {}
            (Token::StartTag(tag), _) => writer.open(&tag, address),
            (Token::EndTag(tag), _) => writer.close(&tag.name),
            (Token::String(text), _) => writer.write(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    let Writer { text, title_end, main, .. } = writer;
    let (start, own) = text.split_at_checked(main.unwrap_or(0)).unwrap_or(("", &text));
    let (title, menus) = start.split_at_checked(title_end).unwrap_or(("", start));
    [title, own, menus].map(str::trim).into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

impl Writer {
    fn open(&mut self, tag: &StartTag<()>, address: &str) {
        self.separate(&tag.name);
        if **tag.name == *b"main" || attribute(tag, "role").is_some_and(|role| role == "main") {
            self.main.get_or_insert(self.text.len());
        }
        match tag.name.as_slice() {
            name if is_one_of(UNSEEN, name) && !tag.self_closing => self.unseen = Some((name.into(), 1)),
            [b'h', level @ b'1'..=b'6'] => self.text += &("#".repeat(usize::from(level - b'0')) + " "),
            b"base" => {
                let base = attribute(tag, "href").filter(|base| base.len() <= MAX_LINK_BYTES);
                self.base = base.and_then(|base| url::join(address, &base));
            }
            b"ul" => self.lists.push(None),
            b"ol" => self.lists.push(attribute(tag, "start").and_then(|start| start.parse().ok()).or(Some(1))),
            b"li" => {
                self.text += &"  ".repeat(self.lists.len().clamp(1, MAX_INDENTS) - 1);
                let number = self.lists.last_mut().and_then(|next| next.replace(next.as_ref()?.saturating_add(1)));
                self.text += &number.map_or("- ".into(), |number| format!("{number}. "));
                self.start = self.text.len();
            }
            b"sup" => self.text.push('^'),
            b"del" | b"s" | b"strike" => self.text += "~~",
            b"td" | b"th" if !self.text.ends_with('\n') => {
                self.write(" | ");
                self.start = self.text.len();
            }
            b"pre" => {
                self.is_preformatted = true;
                self.text += "```\n";
            }
            b"code" if !self.is_preformatted => self.text.push('`'),
            b"br" if self.is_preformatted => self.text.push('\n'),
            b"img" => attribute(tag, "alt").into_iter().for_each(|description| self.write(&description)),
            b"a" if !self.is_preformatted => {
                let link = attribute(tag, "href").filter(|link| !link.is_empty() && !link.starts_with('#'));
                let link = link
                    .filter(|_| self.text.len() < MAX_TEXT_WITH_LINKS)
                    .and_then(|link| url::join(self.base.as_deref().unwrap_or(address), &link));
                let link = link.filter(|link| link.starts_with("http") && link.len() <= MAX_LINK_BYTES);
                self.link = link.map(|link| (self.text.len(), link));
            }
            _ => {}
        }
    }

    fn close(&mut self, name: &[u8]) {
        match name {
            b"pre" if self.is_preformatted => {
                self.end_lines(1);
                self.is_preformatted = false;
                self.text += "```";
            }
            b"code" if !self.is_preformatted => self.text.push('`'),
            b"ul" | b"ol" => drop(self.lists.pop()),
            b"del" | b"s" | b"strike" => self.text += "~~",
            b"title" if self.title_end == 0 => self.title_end = self.text.trim_end().len(),
            b"a" => {
                let has_text =
                    |(start, _): &(usize, _)| self.text.get(*start..).is_some_and(|text| !text.trim().is_empty());
                self.link.take().filter(has_text).into_iter().for_each(|(_, link)| self.write(&format!(" <{link}>")));
            }
            _ => {}
        }
        self.separate(name);
    }

    fn separate(&mut self, name: &[u8]) {
        // An item's first paragraph stays beside its mark.
        if self.is_preformatted || (self.text.len() == self.start && name != b"li" && name != b"tr") {
            return;
        }
        if is_one_of(PARAGRAPHS, name) || matches!(name, [b'h', b'1'..=b'6']) {
            self.end_lines(2);
        } else if is_one_of(LINES, name) || name == b"li" {
            self.end_lines(1);
        }
    }

    fn end_lines(&mut self, count: usize) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        let ended = self.text.bytes().rev().take(count).take_while(|byte| *byte == b'\n').count();
        self.text.extend(std::iter::repeat_n('\n', count - ended));
    }

    fn write(&mut self, text: &str) {
        for letter in text.chars() {
            if self.is_preformatted || !letter.is_whitespace() {
                self.text.push(letter);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }
}
