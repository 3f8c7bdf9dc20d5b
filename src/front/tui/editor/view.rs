//! The rows around the cursor. Only they are laid out, so a key costs the same in any draft.

use std::{borrow::Cow, ops::Range};

use unicode_segmentation::UnicodeSegmentation;

use super::Editor;
use crate::front::{
    terminal::visible,
    tui::{
        line::Line,
        measure::{self, LongWord},
        screen::Live,
        theme::Role,
    },
};

/// On each side of the cursor: more than the visible rows hold. A longer line is wrapped from a multiple of this.
const REACH_BYTES: usize = 1536;

impl Editor {
    /// What stands on the screen for one character.
    fn cell<'a>(&'a self, cell: &'a str) -> (Cow<'a, str>, Role) {
        match cell.chars().next().and_then(|letter| self.paste_at(letter)) {
            Some((label, _)) => (label.into(), Role::Accent),
            None if cell == "\t" => ("  ".into(), Role::Plain),
            None => (visible(cell), Role::Plain),
        }
    }

    fn cell_width(&self, cell: &str) -> usize {
        if matches!(cell.as_bytes(), [b' '..=b'~']) { 1 } else { measure::width(&self.cell(cell).0) }
    }

    /// The rows near the cursor, and which of them it is on. `columns` leaves room for the cursor after a full row.
    fn rows(&self, columns: usize) -> (Vec<Range<usize>>, usize) {
        let mut start = self.text.floor_char_boundary((self.cursor / REACH_BYTES).saturating_sub(1) * REACH_BYTES);
        let end = self.text.floor_char_boundary(self.cursor + REACH_BYTES);
        let mut rows = Vec::new();
        for line in self.text[start..end].split('\n') {
            let starts = measure::row_starts(line, columns, LongWord::Split, &|cell| self.cell_width(cell));
            let ends = starts.iter().skip(1).copied().chain([line.len()]);
            rows.extend(starts.iter().zip(ends).map(|(first, last)| start + first..start + last));
            start += line.len() + 1;
        }
        let current = rows.partition_point(|row| row.start <= self.cursor).saturating_sub(1);
        (rows, current)
    }

    fn line(&self, prefix: Line, range: Range<usize>) -> Line {
        self.text[range]
            .graphemes(true)
            .map(|cell| self.cell(cell))
            .fold(prefix, |line, (text, role)| line.and(&text, role))
    }

    pub fn view(&self, prompt: &Line, columns: usize, max_rows: usize) -> Live {
        let (rows, current) = self.rows(room(prompt, columns));
        let before = rows.partition_point(|row| row.start < self.top.get()).min(rows.len().saturating_sub(max_rows));
        let first = before.clamp((current + 1).saturating_sub(max_rows.max(1)), current);
        self.top.set(rows[first].start);
        let last = rows.len().min(first + max_rows.max(1)) - 1;
        let prefix = |index: usize| match &rows[index] {
            row if row.start == 0 => prompt.clone(),
            _ if index == first => Line::of("↑", Role::Dim).padded(prompt.width()),
            row if index == last && row.end < self.text.len() => Line::of("↓", Role::Dim).padded(prompt.width()),
            _ => Line::default().padded(prompt.width()),
        };
        let up_to_cursor = self.line(prefix(current), rows[current].start..self.cursor);
        Live {
            rows: (first..=last).map(|index| self.line(prefix(index), rows[index].clone())).collect(),
            cursor: (current - first, up_to_cursor.text().len()),
        }
    }

    /// To the same column of the row above or below. False if there is none.
    pub fn move_by_row(&mut self, rows_down: isize, prompt: &Line, columns: usize) -> bool {
        let (rows, current) = self.rows(room(prompt, columns));
        let Some(index) = current.checked_add_signed(rows_down).filter(|index| *index < rows.len()) else {
            return false;
        };
        let row = &rows[index];
        let cells = |range: Range<usize>| self.text[range].grapheme_indices(true);
        let column: usize = cells(rows[current].start..self.cursor).map(|(_, cell)| self.cell_width(cell)).sum();
        let mut used = 0;
        let found = cells(row.clone()).find(|(_, cell)| {
            used += self.cell_width(cell);
            used > column
        });
        // The end of a wrapped row is the start of the next.
        let is_wrapped = rows.get(index + 1).is_some_and(|next| next.start == row.end);
        let found = found.or_else(|| cells(row.clone()).next_back().filter(|_| is_wrapped));
        self.cursor = found.map_or(row.end, |(at, _)| row.start + at);
        true
    }
}

fn room(prompt: &Line, columns: usize) -> usize {
    columns.saturating_sub(prompt.width() + 1).max(1)
}
