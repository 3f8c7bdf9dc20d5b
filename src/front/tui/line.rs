//! One line of styled text. Everything on the screen is one, and none can hold a control character.

use std::ops::Range;

use super::{
    measure::{self, LongWord},
    theme::{Role, Style},
};
use crate::front::terminal::visible;

const TAB_STOP: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    text: String,
    /// Each with the byte that it ends at.
    styles: Vec<(usize, Style)>,
}

impl Line {
    pub fn of(text: &str, style: impl Into<Style>) -> Self {
        Self::default().and(text, style)
    }

    pub fn and(mut self, text: &str, style: impl Into<Style>) -> Self {
        self.push(text, style);
        self
    }

    pub fn push(&mut self, text: &str, style: impl Into<Style>) {
        let style = style.into();
        let mut column = if text.contains('\t') { self.width() } else { 0 };
        for part in visible(text).replace('\n', " ").split_inclusive('\t') {
            let word = part.trim_end_matches('\t');
            self.extend(word, style);
            if word.len() < part.len() {
                column += measure::width(word);
                let spaces = TAB_STOP - column % TAB_STOP;
                self.extend(&"    "[..spaces], style);
                column += spaces;
            }
        }
    }

    fn extend(&mut self, text: &str, style: Style) {
        if text.is_empty() {
            return;
        }
        self.text.push_str(text);
        self.styles.pop_if(|(_, last)| *last == style);
        self.styles.push((self.text.len(), style));
    }

    pub fn then(mut self, other: &Self) -> Self {
        other.spans(0..other.text.len()).for_each(|(text, style)| self.extend(text, style));
        self
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn width(&self) -> usize {
        measure::width(&self.text)
    }

    pub fn spans(&self, range: Range<usize>) -> impl Iterator<Item = (&str, Style)> {
        let mut start = range.start;
        self.styles[self.styles.partition_point(|(end, _)| *end <= start)..].iter().map_while(move |(end, style)| {
            let span = start..range.end.min(*end);
            start = span.end;
            (!span.is_empty()).then(|| (&self.text[span], *style))
        })
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let mut slice = Self::default();
        self.spans(range).for_each(|(text, style)| slice.extend(text, style));
        slice
    }

    pub fn padded(self, columns: usize) -> Self {
        let spaces = " ".repeat(columns.saturating_sub(self.width()));
        self.and(&spaces, Role::Plain)
    }

    /// With `…` in place of the end that does not fit.
    pub fn cut(self, columns: usize) -> Self {
        match columns {
            _ if measure::fitting(&self.text, columns) == self.text.len() => self,
            0 => Self::default(),
            _ => self.slice(0..measure::fitting(&self.text, columns - 1)).and("…", Role::Dim),
        }
    }

    /// For a path, whose end says the most.
    pub fn cut_start(self, columns: usize) -> Self {
        let excess = self.width().saturating_sub(columns);
        if excess == 0 {
            return self;
        }
        // One column more than `…` needs, in case the cut falls in a wide character.
        let start = measure::fitting(&self.text, excess + 2);
        Self::of("…", Role::Dim).then(&self.slice(start..self.text.len())).cut(columns)
    }

    /// Rows, each with the byte of this line that it starts at. The two prefixes are equally wide.
    pub fn rows(&self, columns: usize, long_word: LongWord, first: &Self, others: &Self) -> Vec<(usize, Self)> {
        let room = columns.saturating_sub(first.width()).max(1);
        let starts = match self.width() <= room {
            true => vec![0],
            false => measure::row_starts(&self.text, room, long_word, &measure::width),
        };
        let ends = starts.iter().skip(1).copied().chain([self.text.len()]);
        let row = |(start, end): (usize, usize)| {
            let end = if long_word == LongWord::Keep {
                start + self.text[start..end].trim_end_matches(' ').len()
            } else {
                end
            };
            (start, if start == 0 { first } else { others }.clone().then(&self.slice(start..end)))
        };
        starts.iter().copied().zip(ends).map(row).collect()
    }

    /// Rows that hang under `prefix`.
    pub fn wrap(&self, columns: usize, long_word: LongWord, prefix: &Self) -> Vec<Self> {
        let indent = Self::default().padded(prefix.width());
        self.rows(columns, long_word, prefix, &indent).into_iter().map(|(_, row)| row).collect()
    }

    /// The rows that a terminal would make of it.
    pub fn chop(self, columns: usize) -> Vec<Self> {
        let (mut rows, mut start) = (Vec::new(), 0);
        loop {
            let length = measure::fitting(&self.text[start..], columns);
            rows.push(self.slice(start..start + length));
            start += length;
            if start == self.text.len() || length == 0 {
                return rows;
            }
        }
    }
}

/// Text of any number of lines, wrapped at words under `prefix`.
pub fn prose(text: &str, style: impl Into<Style>, prefix: &Line, columns: usize) -> Vec<Line> {
    let (style, indent) = (style.into(), Line::default().padded(prefix.width()));
    let prefixes = [prefix].into_iter().chain(std::iter::repeat(&indent));
    let wrap = |(line, prefix)| Line::of(line, style).wrap(columns, LongWord::Keep, prefix);
    text.lines().zip(prefixes).flat_map(wrap).collect()
}
