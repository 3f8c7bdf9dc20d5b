//! The inline renderer. Finished lines are written once and scroll away; only the live rows below them are redrawn.
//!
//! Every move is relative to the cursor, since a soft keyboard shifts the whole screen at any time.

use std::{fmt::Write, ops::Range};

use crossterm::{
    Command,
    cursor::{MoveDown, MoveTo, MoveToColumn, MoveUp},
    terminal::{Clear, ClearType},
};

use super::{line::Line, measure, theme::Style};
use crate::protocol::Theme;

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

/// The live rows, none wider than the screen.
#[derive(Default)]
pub struct Live {
    pub rows: Vec<Line>,
    /// A row, and a byte in it.
    pub cursor: (usize, usize),
}

impl Live {
    pub fn with_cursor_at_end(rows: Vec<Line>) -> Self {
        Self { cursor: (rows.len().saturating_sub(1), rows.last().map_or(0, |row| row.text().len())), rows }
    }

    pub fn under(mut self, mut above: Vec<Line>) -> Self {
        self.cursor.0 += above.len();
        above.append(&mut self.rows);
        Self { rows: above, ..self }
    }

    /// A row that has scrolled off the top cannot be erased, so all must fit. The cursor's row always stays.
    fn fit(&mut self, Size { columns, rows }: Size) {
        let excess = self.rows.len().saturating_sub(rows).min(self.cursor.0);
        self.rows = self.rows.drain(excess..).take(rows).map(|row| row.cut(columns)).collect();
        self.cursor.0 -= excess;
        self.rows.resize(self.rows.len().max(self.cursor.0 + 1), Line::default());
        self.cursor.1 = self.rows[self.cursor.0].text().floor_char_boundary(self.cursor.1);
    }
}

pub struct Screen {
    pub size: Size,
    theme: Theme,
    shown: Live,
    /// What is on the screen may differ from `shown`.
    is_stale: bool,
    /// Where the cursor is, counted from the first live row. The column may be unknown.
    row: usize,
    column: Option<usize>,
    /// The rows that are known to exist. Moving below them takes line feeds, which may scroll.
    height: usize,
    output: String,
}

impl Screen {
    pub fn new(size: Size) -> Self {
        let (theme, shown, output) = Default::default();
        Self { size, theme, shown, is_stale: true, row: 0, column: None, height: 1, output }
    }

    pub fn take_output(&mut self) -> String {
        std::mem::take(&mut self.output)
    }

    pub fn set_theme(&mut self, theme: Theme) {
        self.is_stale |= std::mem::replace(&mut self.theme, theme) != theme;
    }

    pub fn resize(&mut self, size: Size) {
        let (row, byte) = self.shown.cursor;
        if size.columns != self.size.columns {
            // Terminals wrap the rows anew and keep the cursor on its character.
            let above = self.shown.rows.iter().take(row).map(|row| row.clone().chop(size.columns).len());
            let before = self.shown.rows.get(row).map_or(0, |row| measure::width(&row.text()[..byte]));
            self.row = above.sum::<usize>() + before / size.columns;
        }
        // tmux and xterm shrink by dropping the rows below the cursor.
        if size.columns != self.size.columns || (size.rows < self.size.rows && row + 1 < self.shown.rows.len()) {
            (self.is_stale, self.column, self.height) = (true, None, self.row + 1);
        }
        self.size = size;
    }

    /// Something else has used the terminal, and left the cursor on a fresh row.
    pub fn start_afresh(&mut self, size: Size) {
        *self = Self { theme: self.theme, output: self.take_output(), ..Self::new(size) };
    }

    /// Scrolls all finished lines out of sight, where erasing would lose them.
    pub fn clear(&mut self) {
        self.draw(&[], Live::default());
        self.output.push_str(&"\n".repeat(self.size.rows - 1));
        self.queue(MoveTo(0, 0));
    }

    pub fn draw(&mut self, finished: &[Line], mut live: Live) {
        live.fit(self.size);
        let fits = |line: &Line| line.width() <= self.size.columns && measure::is_sure(line.text());
        let is_on_screen = finished.len() + live.rows.len() <= self.size.rows;
        let old = std::mem::take(&mut self.shown);
        if !self.is_stale && finished.is_empty() && (&old.rows, old.cursor) == (&live.rows, live.cursor) {
            self.shown = live;
            return;
        }
        if !self.is_stale && is_on_screen && finished.iter().all(fits) {
            self.patch(old.rows, &finished.iter().chain(&live.rows).collect::<Vec<_>>());
            (self.row, self.height) = (self.row_after(finished.len()), self.height - finished.len());
        } else {
            self.erase_from(0);
            for (index, line) in finished.iter().chain(&live.rows).enumerate() {
                self.output.push_str(if index == 0 { "" } else { "\r\n" });
                self.write(line, 0..line.text().len());
            }
            (self.row, self.column, self.height) = (live.rows.len() - 1, None, live.rows.len());
        }
        self.place_cursor(&live);
        (self.shown, self.is_stale) = (live, false);
    }

    /// The cursor's row once so many rows at the top are no longer live.
    fn row_after(&mut self, finished: usize) -> usize {
        self.move_to_row(self.row.max(finished));
        self.row - finished
    }

    /// Rows that only move down, as the prompt does under a growing answer, are pushed there and not sent again.
    fn patch(&mut self, mut old: Vec<Line>, new: &[&Line]) {
        let same_at_end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == *new).count();
        if new.len() > old.len() && same_at_end > 0 {
            let (added, place) = (new.len() - old.len(), old.len() - same_at_end);
            self.move_to_row(new.len() - 1);
            self.move_to_row(place);
            // crossterm has no command for inserting lines.
            let _ = write!(self.output, "\x1b[{added}L");
            self.column = None;
            old.splice(place..place, vec![Line::default(); added]);
        } else if new.len() < old.len() {
            self.erase_from(new.len());
        }
        old.resize(new.len(), Line::default());
        for (row, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != *new) {
            let same = same_start(old, new);
            self.move_to(row, measure::width(&new.text()[..same]));
            if old.width() > new.width()
                || (same < old.text().len() && !measure::is_sure(&[old.text(), new.text()].concat()))
            {
                self.queue(Clear(ClearType::UntilNewLine));
            }
            self.write(new, same..new.text().len());
            self.column = Some(new.width()).filter(|width| *width < self.size.columns && measure::is_sure(new.text()));
        }
    }

    /// In two steps, since tmux copies the screen to its history when it is erased from the top left corner.
    fn erase_from(&mut self, row: usize) {
        self.move_to(row, 0);
        self.queue(Clear(ClearType::UntilNewLine));
        self.move_to(row, 1);
        self.queue(Clear(ClearType::FromCursorDown));
        self.move_to(row, 0);
    }

    fn place_cursor(&mut self, live: &Live) {
        let (row, byte) = live.cursor;
        let line = &live.rows[row];
        if measure::is_sure(&line.text()[..byte]) {
            return self.move_to(row, measure::width(&line.text()[..byte]));
        }
        // Only the terminal knows how wide it draws this, so it is drawn again.
        self.move_to(row, 0);
        self.write(line, 0..byte);
        self.column = None;
    }

    fn move_to_row(&mut self, row: usize) {
        let count = |rows: usize| u16::try_from(rows).unwrap_or(u16::MAX);
        match row.checked_sub(self.row) {
            None => self.queue(MoveUp(count(self.row - row))),
            Some(down) if down > 4 && row < self.height => self.queue(MoveDown(count(down))),
            Some(down) => self.output.push_str(&"\n".repeat(down)),
        }
        (self.row, self.height) = (row, self.height.max(row + 1));
    }

    fn move_to(&mut self, row: usize, column: usize) {
        self.move_to_row(row);
        match self.column.replace(column) {
            Some(known) if known == column => {}
            _ if column == 0 => self.output.push('\r'),
            _ => self.queue(MoveToColumn(u16::try_from(column).unwrap_or(u16::MAX))),
        }
    }

    fn write(&mut self, line: &Line, range: Range<usize>) {
        for (text, style) in line.spans(range) {
            let style = style.resolve(self.theme);
            let _ = write!(self.output, "{style}{text}{}", if style.is_plain() { "" } else { "\x1b[m" });
        }
    }

    fn queue(&mut self, command: impl Command) {
        let _ = command.write_ansi(&mut self.output);
    }
}

/// How many bytes at the start of a row can stay as they are. A mark that joins a letter takes the letter with it.
fn same_start(old: &Line, new: &Line) -> usize {
    fn letters(line: &Line) -> impl Iterator<Item = (char, Style)> {
        line.spans(0..line.text().len()).flat_map(|(text, style)| text.chars().map(move |letter| (letter, style)))
    }
    let same = letters(old)
        .zip(letters(new))
        .take_while(|(old, new)| old == new)
        .map(|((letter, _), _)| letter.len_utf8())
        .sum();
    let joins = |line: &Line| {
        line.text()[same..]
            .chars()
            .next()
            .is_some_and(|next| next == '\u{fe0f}' || measure::width(&next.to_string()) == 0)
    };
    if joins(old) || joins(new) || !measure::is_sure(&new.text()[..same]) { 0 } else { same }
}
