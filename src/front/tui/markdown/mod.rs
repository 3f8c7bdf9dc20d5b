//! Markdown that arrives in pieces, as rows that are each given out once.
//!
//! The unfinished block is parsed anew for each frame. What has been given out is remembered as a place in the
//! source, not as a count of rows, so neither a late `**` nor a new width can repeat or drop a word.

mod code;
mod layout;
mod table;

use pulldown_cmark::{Options, Parser};

use super::line::Line;
use crate::front::terminal::visible;

/// Of one long paragraph. Earlier rows are given out, although a late `**` might still have changed them.
const MAX_UNSETTLED_ROWS: usize = 3;

/// Of a table, which stays unsettled until it ends.
pub const MAX_LIVE_ROWS: usize = 6;

/// One round finds each label once.
const MAX_DEFINITION_ROUNDS: usize = 8;

#[derive(Default)]
pub struct Markdown {
    /// From the start of a top-level block.
    source: String,
    /// All before this byte has been given out.
    given: usize,
    /// Bytes added since the last `advance`.
    fresh: usize,
    /// The rows that it left, and for how many columns, so that a key does not parse the block again.
    unsettled: (Vec<Line>, usize),
}

struct Row {
    /// In the source. Rows that have the same start go out together.
    start: usize,
    line: Line,
}

impl Markdown {
    pub fn push(&mut self, text: &str) {
        self.source.push_str(&visible(&text.replace('\r', "")));
        self.fresh += text.len();
    }

    /// Whether so much has come that waiting for the next frame would cost memory.
    pub fn is_backed_up(&self) -> bool {
        self.fresh > (8 << 10).max(self.source.len() / 4)
    }

    /// The rows that have become final, and those after them that may still change.
    pub fn advance(&mut self, columns: usize) -> (Vec<Line>, &[Line]) {
        if self.fresh == 0 && self.unsettled.1 == columns {
            return (Vec::new(), &self.unsettled.0);
        }
        let (mut rows, blocks) = self.lay_out(columns, false);
        let settled = self.settled();
        let may_end_before = |next: &usize| {
            let is_due = rows[*next].start <= settled || rows.len() - next >= MAX_UNSETTLED_ROWS;
            is_due && rows[*next].start > rows[next - 1].start
        };
        let count = (1..rows.len()).rfind(may_end_before).unwrap_or(0);
        if count > 0 {
            self.given = rows[count].start;
            let block = blocks.into_iter().rfind(|start| *start <= self.given).unwrap_or(0);
            let line = self.source[..block].rfind('\n').map_or(0, |end| end + 1);
            self.source.drain(..line);
            self.given -= line;
        }
        self.unsettled = (lines(rows.drain(count..).rev().take(MAX_LIVE_ROWS).rev()), columns);
        (lines(rows), &self.unsettled.0)
    }

    /// The rest.
    pub fn finish(&mut self, columns: usize) -> Vec<Line> {
        lines(std::mem::take(self).lay_out(columns, true).0)
    }

    /// Where the lines start that more text may still change. One with a `|` may turn out to head a table.
    fn settled(&self) -> usize {
        let line_start = |end: usize| self.source[..end].rfind('\n').map_or(0, |at| at + 1);
        let unfinished = line_start(self.source.len());
        let last_whole = line_start(unfinished.saturating_sub(1));
        if self.source[last_whole..unfinished].contains('|') { last_whole } else { unfinished }
    }

    /// Also returns where each top-level block starts.
    fn lay_out(&mut self, columns: usize, is_whole: bool) -> (Vec<Row>, Vec<usize>) {
        self.fresh = 0;
        if self.source.is_empty() {
            return Default::default();
        }
        self.escape_definitions();
        layout::lay_out(&self.source, self.given, columns, is_whole)
    }

    /// The parser shows nothing of `[1]: https://...`, and the text that refers to it has long been printed.
    fn escape_definitions(&mut self) {
        for _ in 0..MAX_DEFINITION_ROUNDS {
            if !self.source.contains("]:") {
                return;
            }
            let parser = Parser::new_ext(&self.source, Options::ENABLE_TABLES);
            let mut starts: Vec<_> = parser.reference_definitions().iter().map(|(_, found)| found.span.start).collect();
            if starts.is_empty() {
                return;
            }
            starts.sort_unstable();
            for start in starts.into_iter().rev() {
                self.source.insert(start, '\\');
                self.given += usize::from(start < self.given);
            }
        }
    }
}

fn lines(rows: impl IntoIterator<Item = Row>) -> Vec<Line> {
    rows.into_iter().map(|row| row.line).collect()
}
