//! The parser's events as rows, from a given place in the source on.

use std::{mem, ops::Range};

use anstyle::Effects;
use pulldown_cmark::{CodeBlockKind, CowStr, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

use super::{Row, code::Language, table::Table};
use crate::front::tui::{
    line::Line,
    measure::LongWord,
    theme::{Role, Style},
};

const MAX_RULE_COLUMNS: usize = 40;

/// Also returns where each top-level block starts.
pub fn lay_out(source: &str, from: usize, columns: usize, is_whole: bool) -> (Vec<Row>, Vec<usize>) {
    let mut layout = Layout { source, from, columns, is_whole, ..Layout::default() };
    let (mut blocks, mut depth) = (Vec::new(), 0usize);
    for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
        blocks.extend((depth == 0).then_some(range.start));
        depth = depth + usize::from(matches!(event, Event::Start(_))) - usize::from(matches!(event, Event::End(_)));
        layout.take(event, range);
    }
    (layout.rows, blocks)
}

enum Container {
    Quote,
    /// The marker stands before the item's first row only.
    Item {
        marker: String,
        is_due: bool,
    },
}

#[derive(Default)]
struct Layout<'a> {
    source: &'a str,
    from: usize,
    columns: usize,
    is_whole: bool,
    rows: Vec<Row>,
    /// The line being gathered, and for each of its pieces the byte in it and the bytes of the source.
    line: Line,
    pieces: Vec<(usize, Range<usize>)>,
    /// Where the blocks that have no row yet start.
    opened: Option<usize>,
    /// A blank row is due, inside so many containers.
    gap: Option<usize>,
    containers: Vec<Container>,
    next_numbers: Vec<Option<u64>>,
    styles: Vec<Style>,
    /// For each open link, its address if that is not its text already.
    addresses: Vec<Option<CowStr<'a>>>,
    code: Option<Language>,
    table: Option<Table>,
    cell_end: usize,
    text_end: usize,
}

impl<'a> Layout<'a> {
    fn take(&mut self, event: Event<'a>, range: Range<usize>) {
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range),
            Event::Text(text) if self.code.is_some() => self.add_lines(&text, range),
            Event::Html(text) => self.add_lines(&text, range),
            Event::InlineHtml(tag) if self.table.is_some() && tag.starts_with("<br") => {
                self.add(" ", range, self.style())
            }
            Event::Code(_) | Event::InlineHtml(_) if self.source[range.clone()].contains('\n') => {
                self.add_source_lines(range)
            }
            Event::Text(text) | Event::InlineHtml(text) => {
                self.keep_backslash(range.start);
                self.text_end = range.end;
                self.add(&text, range, self.style());
            }
            Event::Code(text) => {
                let start = range.start + self.source[range.clone()].find(&*text).unwrap_or(0);
                self.add(&text, start..range.end, Style { role: Role::Code, ..self.style() });
            }
            // As in a chat, where a line break is meant as one.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.open(&range);
                self.add_label(&"─".repeat(self.room().min(MAX_RULE_COLUMNS)), range.start);
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'a>, range: Range<usize>) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => self.open(&range),
            Tag::Heading { level, .. } => {
                self.open(&range);
                self.styles.push(if level <= HeadingLevel::H2 { Role::Accent } else { Role::Plain }.bold());
            }
            Tag::BlockQuote(_) => {
                self.open(&range);
                self.containers.push(Container::Quote);
            }
            Tag::List(first) => {
                self.open(&range);
                self.next_numbers.push(first);
            }
            Tag::Item => {
                self.open(&range);
                let number = self.next_numbers.last_mut().and_then(Option::as_mut).map(|next| {
                    // The model's own number stands, unless it is the 1 that Markdown lets every item have.
                    let own = self.source[range.start..]
                        .trim_start()
                        .split(['.', ')'])
                        .next()
                        .and_then(|digits| digits.parse().ok());
                    let number = own.filter(|own| *own != 1).unwrap_or(*next);
                    *next = number + 1;
                    number
                });
                let marker = number.map_or("• ".into(), |number| format!("{number}. "));
                self.containers.push(Container::Item { marker, is_due: range.start >= self.from });
            }
            Tag::CodeBlock(kind) => {
                self.open(&range);
                self.show_lone_marker();
                let info = if let CodeBlockKind::Fenced(info) = &kind { info.trim() } else { "" };
                self.code = Some(Language::named(info));
                self.add_label(format!("╭─ {info}").trim_end(), range.start);
            }
            Tag::Table(alignments) => {
                self.open(&range);
                self.table = Some(Table::new(alignments));
            }
            Tag::TableHead => self.styles.push(Role::Plain.bold()),
            Tag::Emphasis => self.emphasize(range, 1, Effects::ITALIC),
            Tag::Strong => self.emphasize(range, 2, Effects::BOLD),
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. } => {
                let is_shown = matches!(link_type, LinkType::Autolink | LinkType::Email)
                    || self.source[range]
                        .trim_start_matches(['[', '`'])
                        .strip_prefix(&*dest_url)
                        .is_some_and(|rest| rest.starts_with([']', '`']));
                self.addresses.push((!is_shown).then_some(dest_url));
                self.styles.push(self.style().with(Effects::UNDERLINE));
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        let last_byte = range.end.saturating_sub(1);
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_line(),
            TagEnd::Heading(_) => {
                self.end_line();
                self.styles.pop();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.show_lone_marker();
                self.containers.pop();
            }
            TagEnd::List(_) => drop(self.next_numbers.pop()),
            TagEnd::CodeBlock => {
                self.end_line();
                // Until other text follows it, more code may.
                if self.is_whole || !self.source[range.end..].trim().is_empty() {
                    self.add_label("╰─", last_byte.max(self.rows.last().map_or(0, |row| row.start)));
                }
                self.code = None;
            }
            TagEnd::TableCell => {
                self.pieces.clear();
                self.cell_end = self.cell_end.max(range.end);
                self.table.iter_mut().for_each(|table| table.add_cell(mem::take(&mut self.line)));
            }
            // The parser drops the cells that a row has too many, as after an unescaped `|` in code.
            TagEnd::TableRow => {
                let surplus =
                    self.source.get(self.cell_end..range.end).unwrap_or_default().trim_end_matches(['|', ' ', '\n']);
                self.table.iter_mut().for_each(|table| table.extend_last_cell(surplus));
            }
            TagEnd::TableHead => drop(self.styles.pop()),
            TagEnd::Table => {
                let lines = self.table.take().filter(|_| range.end > self.from).map(|table| table.lines(self.room()));
                for line in lines.into_iter().flatten() {
                    let prefix = self.prefix();
                    self.add_row(range.start.max(self.from), prefix.then(&line));
                }
            }
            TagEnd::Emphasis => self.end_emphasis(range, 1),
            TagEnd::Strong => self.end_emphasis(range, 2),
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                if let Some(address) = self.addresses.pop().flatten().filter(|_| last_byte >= self.from) {
                    self.pieces.push((self.line.text().len(), last_byte..range.end));
                    self.line.push(if self.line.text().is_empty() { "" } else { " " }, Role::Plain);
                    self.line.push(&format!("({address})"), Role::Dim);
                }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    /// `__init__.py`, `2*3*4` and `*args in src/*.py` are not emphasis, whatever the standard says.
    fn is_literal(&self, range: &Range<usize>) -> bool {
        let is_in_word =
            self.source[..range.start].ends_with(|before: char| before.is_ascii_alphanumeric() || before == '/');
        let after = &self.source[range.end..];
        let ends_in_word = after.starts_with('/')
            || after.strip_prefix('.').unwrap_or(after).starts_with(|next: char| next.is_ascii_alphanumeric());
        is_in_word || ends_in_word || self.source[range.start..].starts_with("__")
    }

    /// In `C:\.config` and `\d+\.\d+` it escapes nothing that Markdown would have read.
    fn keep_backslash(&mut self, at: usize) {
        let (before, after) = self.source.split_at(at);
        if at > self.text_end
            && before.ends_with('\\')
            && !after.starts_with(['*', '_', '`', '|', '[', ']', '#', '<', '>'])
        {
            self.add_source(at - 1..at);
        }
    }

    fn emphasize(&mut self, range: Range<usize>, marks: usize, effect: Effects) {
        let is_literal = self.is_literal(&range);
        self.styles.push(if is_literal { self.style() } else { self.style().with(effect) });
        if is_literal {
            self.add_source(range.start..range.start + marks);
        }
    }

    fn end_emphasis(&mut self, range: Range<usize>, marks: usize) {
        if self.is_literal(&range) {
            self.add_source(range.end - marks..range.end);
        }
        self.styles.pop();
    }

    fn add_source(&mut self, range: Range<usize>) {
        self.add(self.source.get(range.clone()).unwrap_or_default(), range, self.style());
    }

    /// For a span over several lines. The parser's text of it lacks their indents, and so has no place in the source.
    fn add_source_lines(&mut self, range: Range<usize>) {
        let mut start = range.start;
        for line in self.source[range].split_inclusive('\n') {
            let end = start + line.len();
            self.add_source(
                end - line.trim_start_matches([' ', '\t', '>']).len()..end - usize::from(line.ends_with('\n')),
            );
            if line.ends_with('\n') {
                self.end_line();
            }
            start = end;
        }
    }

    /// A block starts. Those in a list stand close together, as a phone has few rows.
    fn open(&mut self, range: &Range<usize>) {
        self.end_line();
        if range.start >= self.from && self.opened.is_none() {
            self.opened = Some(range.start);
            self.gap = self.next_numbers.is_empty().then_some(self.containers.len());
        }
    }

    fn add(&mut self, text: &str, range: Range<usize>, style: Style) {
        let skipped =
            if self.table.is_some() { 0 } else { text.ceil_char_boundary(self.from.saturating_sub(range.start)) };
        if skipped < text.len() {
            self.pieces.push((self.line.text().len(), range.start + skipped..range.end));
            let text = &text[skipped..];
            // A tab would change the piece's length.
            self.line.push(&if self.code.is_some() { text.into() } else { text.replace('\t', " ") }, style);
        }
    }

    /// Code or HTML, where an empty line counts.
    fn add_lines(&mut self, text: &str, range: Range<usize>) {
        let mut start = range.start;
        for line in text.split_inclusive('\n') {
            let end = range.end.min(start + line.len());
            if start >= self.from || end > self.from {
                self.pieces.push((self.line.text().len(), start.max(self.from)..end));
                self.add(line.trim_end_matches('\n'), start..end, Style::default());
            }
            if line.ends_with('\n') {
                self.end_line();
            }
            start = end;
        }
    }

    fn add_label(&mut self, text: &str, start: usize) {
        if start >= self.from {
            let prefix = if self.code.is_some() { Line::default() } else { self.prefix() };
            self.add_row(start, prefix.and(text, Role::Dim));
        }
    }

    fn end_line(&mut self) {
        let (line, pieces) = (mem::take(&mut self.line), mem::take(&mut self.pieces));
        let Some((_, first)) = pieces.first() else { return };
        // Code gets no indent and no breaks, so that it can be copied as it is.
        if let Some(language) = self.code {
            return self.add_row(first.start, language.colour(line.text()));
        }
        let (first_prefix, prefix) = (self.prefix(), self.prefix());
        for (at, row) in line.rows(self.columns, LongWord::Keep, &first_prefix, &prefix) {
            let (piece, source) = &pieces[pieces.partition_point(|(piece, _)| *piece <= at).saturating_sub(1)];
            self.add_row((source.start + at - piece).min(source.end.saturating_sub(1)).max(source.start), row);
        }
    }

    fn add_row(&mut self, start: usize, line: Line) {
        let start = self.opened.take().unwrap_or(start);
        if let Some(quotes) = self.gap.take() {
            self.rows.push(Row { start, line: Line::of(&"│".repeat(quotes.min(1)), Role::Dim) });
        }
        self.rows.push(Row { start, line });
    }

    /// For an item that is empty, or starts with code.
    fn show_lone_marker(&mut self) {
        if matches!(self.containers.last(), Some(Container::Item { is_due: true, .. })) {
            let prefix = self.prefix();
            self.add_row(self.from, prefix);
        }
    }

    /// Uses up the markers that are due.
    fn prefix(&mut self) -> Line {
        let mut prefix = Line::default();
        for container in self.containers.iter_mut().rev().take(self.columns / 4).rev() {
            prefix = match container {
                Container::Quote => prefix.and("│ ", Role::Dim),
                Container::Item { marker, is_due } => match mem::take(is_due) {
                    true => prefix.and(marker, Role::Plain),
                    false => prefix.and(&" ".repeat(marker.chars().count()), Role::Plain),
                },
            };
        }
        prefix
    }

    fn room(&self) -> usize {
        let width = |container: &Container| {
            if let Container::Item { marker, .. } = container { marker.chars().count() } else { 2 }
        };
        self.columns.saturating_sub(self.containers.iter().rev().take(self.columns / 4).map(width).sum()).max(1)
    }
}
