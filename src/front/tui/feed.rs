//! The conversation as it goes by: lines that are finished, and the rows of what is still under way.

use std::mem;

use super::{
    call::{Call, Ending},
    diff,
    line::{Line, prose},
    markdown::{self, Markdown},
    measure::{self, LongWord},
    theme::Role,
};
use crate::protocol::{Event, Report, StopReason, clip, counted};

/// A long paste is not worth the scrollback. The model gets all of it.
const MAX_ECHO_LINES: usize = 10;
const MAX_ECHO_BYTES: usize = 2000;

const MAX_LIVE_CALL_ROWS: usize = 8;

/// What came last, which decides whether a blank line is due.
#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Nothing,
    Entry,
    Call,
    Note,
    Other,
}

#[derive(Default)]
pub struct Feed {
    pub columns: usize,
    finished: Vec<Line>,
    last: Last,
    markdown: Markdown,
    calls: Vec<Call>,
    /// The call that ends next has been shown in full.
    pub was_approval_shown: bool,
}

impl Feed {
    pub fn show(&mut self, event: Event) {
        match event {
            Event::Text { text } => self.markdown.push(&text),
            Event::Usage(_) => self.end_text(),
            Event::ToolStart { id, tool, subject } => self.calls.push(Call::new(id, tool, &subject)),
            Event::ToolOutput { id, text } => {
                self.calls.iter_mut().filter(|call| call.id == id).for_each(|call| call.add_output(&text));
            }
            Event::ToolResult { id, is_error, is_refused, summary, output, diff } => {
                let Some(index) = self.calls.iter().position(|call| call.id == id) else { return };
                let (call, was_shown) = (self.calls.remove(index), mem::take(&mut self.was_approval_shown));
                let ending = Ending {
                    is_error,
                    is_refused,
                    summary: &summary,
                    output: &output,
                    diff: diff.as_deref(),
                    was_shown,
                };
                self.add(if call.is_users_own() { Last::Note } else { Last::Call }, call.ended(&ending, self.columns));
            }
            Event::Retry { delay_ms, reason, .. } => {
                self.end_text();
                let wait = if delay_ms == 0 { String::new() } else { format!(" in {} s", delay_ms.div_ceil(1000)) };
                self.warn(&format!("{reason}; starting again{wait}"));
            }
            Event::Notice { message } => self.warn(&message),
            Event::Error { message } => {
                self.add(Last::Note, prose(&message, Role::Bad, &Line::of("✗ ", Role::Bad), self.columns))
            }
            Event::Entered { text } => self.echo(&text),
            Event::Report { report } => self.report(report),
            Event::End { stop_reason, .. } => {
                self.end_text();
                self.calls.clear();
                if stop_reason == StopReason::Interrupted {
                    self.remark("Stopped.");
                }
            }
            _ => {}
        }
    }

    fn is_gap_due(&self, next: Last) -> bool {
        !matches!(
            (self.last, next),
            (Last::Nothing, _) | (Last::Call, Last::Call) | (Last::Entry | Last::Note, Last::Note)
        )
    }

    fn add(&mut self, kind: Last, lines: Vec<Line>) {
        if lines.is_empty() {
            return;
        }
        self.advance_text();
        self.finished.extend(self.is_gap_due(kind).then(Line::default).into_iter().chain(lines));
        self.last = kind;
    }

    /// Lines that stand apart, such as a question's.
    pub fn add_block(&mut self, lines: Vec<Line>) {
        self.add(Last::Other, lines);
    }

    pub fn remark(&mut self, text: &str) {
        self.add(Last::Note, prose(text, Role::Dim, &Line::default(), self.columns));
    }

    pub fn warn(&mut self, text: &str) {
        self.add(Last::Note, prose(text, Role::Plain, &Line::of("! ", Role::Warning.bold()), self.columns));
    }

    pub fn echo(&mut self, text: &str) {
        let text = text.trim();
        let shown: String = clip(text, MAX_ECHO_BYTES).split_inclusive('\n').take(MAX_ECHO_LINES).collect();
        let mut lines = prose(&shown, Role::Plain.bold(), &Line::of("> ", Role::Accent.bold()), self.columns);
        if shown.len() < text.len() {
            lines.push(Line::of(
                &format!("  … {}", counted(text[shown.len()..].lines().count(), "more line")),
                Role::Dim,
            ));
        }
        self.add(Last::Entry, lines);
    }

    pub fn report(&mut self, report: Report) {
        let lines = match report {
            Report::Nothing => Vec::new(),
            Report::Text(text) => prose(&text, Role::Plain, &Line::default(), self.columns),
            Report::Verbatim(text) => text.lines().map(|line| Line::of(line, Role::Plain)).collect(),
            Report::Diff(text) => diff::of_files(&text, self.columns),
            Report::Rows(rows) => two_columns(&rows, self.columns),
        };
        self.add(Last::Note, lines);
    }

    pub fn end_text(&mut self) {
        let rest = self.markdown.finish(self.columns);
        self.add_text(rest);
    }

    /// Returns the rows that may still change.
    fn advance_text(&mut self) -> Vec<Line> {
        let (settled, unsettled) = self.markdown.advance(self.columns);
        let unsettled = unsettled.to_vec();
        self.add_text(settled);
        unsettled
    }

    /// Markdown brings its own blank lines.
    fn add_text(&mut self, lines: Vec<Line>) {
        if !lines.is_empty() {
            self.finished.extend(lines);
            self.last = Last::Other;
        }
    }

    pub fn is_backed_up(&self) -> bool {
        self.markdown.is_backed_up()
    }

    /// The lines that have been finished since the last frame, and the live rows.
    pub fn frame(&mut self) -> (Vec<Line>, Vec<Line>) {
        let text = self.advance_text();
        let text = text.into_iter().rev().flat_map(|line| line.chop(self.columns).into_iter().rev());
        let mut live: Vec<_> = text.take(markdown::MAX_LIVE_ROWS).collect();
        live.reverse();
        let calls: Vec<_> =
            self.calls.iter().flat_map(|call| call.live(self.columns)).take(MAX_LIVE_CALL_ROWS).collect();
        let kind = if self.calls.iter().any(Call::is_users_own) { Last::Note } else { Last::Call };
        live.extend((!calls.is_empty() && self.is_gap_due(kind)).then(Line::default).into_iter().chain(calls));
        (mem::take(&mut self.finished), live)
    }
}

/// Values hang beside their names, or under them where that would leave a sliver.
fn two_columns(rows: &[(String, String)], columns: usize) -> Vec<Line> {
    let widest = rows.iter().map(|(name, _)| measure::width(name)).max().unwrap_or(0) + 2;
    let row = |(name, value): &(String, String)| {
        let name = Line::of(name, Role::Accent);
        if widest <= columns / 2 {
            return prose(value, Role::Plain, &name.padded(widest), columns);
        }
        let under = prose(value, Role::Plain, &Line::default().padded(2), columns);
        name.wrap(columns, LongWord::Keep, &Line::default()).into_iter().chain(under).collect()
    };
    rows.iter().flat_map(row).collect()
}
