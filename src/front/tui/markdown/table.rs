//! A table in columns where it fits, and as stacked rows where it does not.

use pulldown_cmark::Alignment;

use crate::front::tui::{line::Line, measure::LongWord, theme::Role};

const GAP: usize = 2;

pub struct Table {
    alignments: Vec<Alignment>,
    /// Row after row, the head first. The parser gives each row the same number.
    cells: Vec<Line>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub fn add_cell(&mut self, cell: Line) {
        self.cells.push(cell);
    }

    pub fn extend_last_cell(&mut self, text: &str) {
        if let Some(cell) = self.cells.last_mut().filter(|_| !text.is_empty()) {
            cell.push(&format!(" {}", text.trim_start()), Role::Plain);
        }
    }

    pub fn lines(&self, columns: usize) -> Vec<Line> {
        let count = self.alignments.len().max(1);
        let widest = |column| self.cells.iter().skip(column).step_by(count).map(Line::width).max().unwrap_or(0);
        let widths: Vec<_> = (0..count).map(widest).collect();
        let total = widths.iter().sum::<usize>() + GAP * (count - 1);
        if total > columns {
            return self.stacked(count, columns);
        }
        let mut lines: Vec<_> = self.cells.chunks(count).map(|row| self.aligned(row, &widths)).collect();
        lines.insert(lines.len().min(1), Line::of(&"─".repeat(total), Role::Dim));
        lines
    }

    fn aligned(&self, row: &[Line], widths: &[usize]) -> Line {
        let (mut line, mut column) = (Line::default(), 0);
        for ((cell, width), alignment) in row.iter().zip(widths).zip(&self.alignments) {
            let before = match alignment {
                Alignment::Right => width - cell.width(),
                Alignment::Center => (width - cell.width()) / 2,
                Alignment::Left | Alignment::None => 0,
            };
            line = line.padded(column + before).then(cell);
            column += width + GAP;
        }
        line
    }

    fn stacked(&self, count: usize, columns: usize) -> Vec<Line> {
        let (head, body) = self.cells.split_at(count.min(self.cells.len()));
        let hang = |line: Line| {
            let rows = line.rows(columns.saturating_sub(2), LongWord::Keep, &Line::default(), &Line::default());
            rows.into_iter().map(|(at, row)| if at == 0 { row } else { Line::default().padded(2).then(&row) })
        };
        if body.is_empty() {
            return head.iter().cloned().flat_map(hang).collect();
        }
        let mut lines = Vec::new();
        for row in body.chunks(count) {
            lines.extend((!lines.is_empty()).then(Line::default));
            for (name, cell) in head.iter().zip(row).filter(|(_, cell)| !cell.text().is_empty()) {
                let label = if name.text().is_empty() {
                    Line::default()
                } else {
                    Line::of(&format!("{}: ", name.text()), Role::Dim)
                };
                lines.extend(hang(label.then(cell)));
            }
        }
        lines
    }
}
