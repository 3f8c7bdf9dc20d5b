//! One tool call: its live rows while it runs, and its lines once it has ended.

use super::{
    diff,
    line::{Line, prose},
    theme::Role,
};
use crate::protocol::{USERS_COMMAND, clip};

const TAIL_LINES: usize = 4;
const MAX_TAIL_BYTES: usize = 4 << 10;
/// More than a row of any terminal shows.
const MAX_LINE_BYTES: usize = 1 << 10;

pub struct Call {
    pub id: String,
    tool: String,
    subject: String,
    /// The end of its output so far.
    tail: String,
}

pub struct Ending<'a> {
    pub is_error: bool,
    pub is_refused: bool,
    pub summary: &'a str,
    pub output: &'a str,
    pub diff: Option<&'a str>,
    /// By an approval.
    pub was_shown: bool,
}

impl Call {
    pub fn new(id: String, tool: String, subject: &str) -> Self {
        let subject = clip(subject.trim(), MAX_LINE_BYTES).lines().map(str::trim).collect::<Vec<_>>().join(" ↵ ");
        Self { id, tool, subject, tail: String::new() }
    }

    pub fn is_users_own(&self) -> bool {
        self.tool == USERS_COMMAND
    }

    /// Its question and the answer say it all.
    fn is_question(&self) -> bool {
        self.tool == "ask_user"
    }

    pub fn add_output(&mut self, text: &str) {
        self.tail.push_str(text);
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(MAX_TAIL_BYTES)));
    }

    pub fn live(&self, columns: usize) -> Vec<Line> {
        let title = (!self.is_users_own() && !self.is_question())
            .then(|| self.title(Line::of("• ", Role::Accent), &Line::default(), columns));
        title.into_iter().chain(last_lines(&self.tail, columns)).collect()
    }

    pub fn ended(&self, ending: &Ending, columns: usize) -> Vec<Line> {
        let output = ending.output.trim_end();
        if self.is_users_own() {
            return output.lines().map(|line| Line::of(line, Role::Plain)).collect();
        }
        if self.is_question() && !ending.is_error {
            return Vec::new();
        }
        // A command's output is followed by a remark in brackets, which the summary has in short.
        let printed = output.strip_suffix(']').map(|start| start.rsplit_once("\n[").map_or("", |(printed, _)| printed));
        let summary = Line::of(ending.summary, if ending.is_error { Role::Bad } else { Role::Dim });
        let (outcome, details) = match (ending.diff, printed) {
            _ if ending.is_refused && ending.was_shown => (summary, Vec::new()),
            (_, Some(printed)) if ending.is_error && self.tool == "bash" => (summary, last_lines(printed, columns)),
            _ if ending.is_error => {
                let rows = prose(clip(output, MAX_LINE_BYTES), Role::Dim, &Line::default().padded(2), columns);
                (summary, rows.into_iter().take(TAIL_LINES).collect())
            }
            (Some(diff), _) => {
                let totals = if summary.text().is_empty() { diff::totals(diff) } else { summary };
                (totals, if ending.was_shown { Vec::new() } else { diff::compact(diff, columns) })
            }
            _ if self.tool == "todo" => (summary, output.lines().flat_map(|item| todo(item, columns)).collect()),
            _ => (summary, Vec::new()),
        };
        let mark = if ending.is_error { Line::of("✗ ", Role::Bad) } else { Line::of("✓ ", Role::Good) };
        [self.title(mark, &outcome, columns)].into_iter().chain(details).collect()
    }

    /// One row. The subject gives way to the outcome.
    fn title(&self, mark: Line, outcome: &Line, columns: usize) -> Line {
        let start =
            mark.and(&self.tool, Role::Plain.bold()).and(if self.subject.is_empty() { "" } else { " " }, Role::Plain);
        let separator = if columns < 30 { " " } else { " · " };
        let end =
            if outcome.text().is_empty() { Line::default() } else { Line::of(separator, Role::Dim).then(outcome) };
        let room = columns.saturating_sub(start.width() + end.width()).max(columns / 5);
        let subject = Line::of(&self.subject, Role::Plain);
        let is_path = matches!(self.tool.as_str(), "read" | "write" | "edit");
        start.then(&if is_path { subject.cut_start(room) } else { subject.cut(room) }).then(&end).cut(columns)
    }
}

fn last_lines(output: &str, columns: usize) -> Vec<Line> {
    let last: Vec<_> = output.lines().rev().filter(|line| !line.trim().is_empty()).take(TAIL_LINES).collect();
    last.into_iter()
        .rev()
        .map(|line| Line::of(&format!("  {}", clip(line, MAX_LINE_BYTES)), Role::Dim).cut(columns))
        .collect()
}

fn todo(item: &str, columns: usize) -> Vec<Line> {
    let (mark, text) = item.split_at_checked(4).filter(|(mark, _)| mark.starts_with('[')).unwrap_or(("", item));
    let role = match mark {
        "[x] " => Role::Dim,
        "[>] " => Role::Accent,
        _ => Role::Plain,
    };
    prose(text, role, &Line::of(&format!("  {mark}"), role), columns)
}
