//! A turn as plain lines that are written once and never redrawn.

use std::collections::HashMap;

use super::{
    output::{Output, Stream},
    terminal::visible,
};
use crate::protocol::{Event, Question, Report, clip};

/// Of a diff, an error or a todo list. An approval shows all of its diff.
const MAX_DETAIL_LINES: usize = 12;
const MAX_LINE_BYTES: usize = 200;

/// Of one command's output, after which only its last lines are shown, when it ends.
const MAX_LIVE_LINES: usize = 200;

pub struct Transcript {
    pub output: Output,
    stream: Stream,
    /// The diff that an approval has just shown.
    shown_diff: Option<String>,
    is_mid_line: bool,
    calls: HashMap<String, Call>,
    /// The call whose line was written last.
    current: String,
}

#[derive(Default)]
struct Call {
    tool: String,
    title: String,
    live_lines: usize,
    has_live_output: bool,
}

impl Transcript {
    pub fn new(stream: Stream) -> Self {
        Self {
            output: Output::default(),
            stream,
            shown_diff: None,
            is_mid_line: false,
            calls: HashMap::new(),
            current: String::new(),
        }
    }

    pub fn write(&mut self, text: &str) {
        if !text.is_empty() {
            self.output.push(self.stream, &visible(text));
            self.is_mid_line = !text.ends_with('\n');
        }
    }

    pub fn end_line(&mut self) {
        if self.is_mid_line {
            self.write("\n");
        }
    }

    /// The terminal has echoed the user's Enter.
    pub fn line_was_entered(&mut self) {
        self.is_mid_line = false;
    }

    pub fn line(&mut self, text: &str) {
        self.end_line();
        self.write(text);
        self.write("\n");
        self.current.clear();
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Text { text } => self.write(&text.replace("\r\n", "\n")),
            Event::ToolStart { id, tool, subject } => {
                let first = clip(subject.lines().next().unwrap_or_default(), MAX_LINE_BYTES);
                let title =
                    format!("* {tool} {first}{}", if first.len() < subject.trim_end().len() { " ..." } else { "" });
                self.calls
                    .insert(id.clone(), Call { tool: tool.clone(), title: title.trim_end().into(), ..Call::default() });
                self.under(id);
            }
            Event::ToolOutput { id, text } => self.live(id, text),
            // The notice after the call's line has said why.
            Event::ToolResult { id, is_refused: true, .. } if self.current != *id => drop(self.calls.remove(id)),
            Event::ToolResult { id, is_error, output, diff, .. } => {
                let diff = diff.as_deref().filter(|_| self.shown_diff.take() != *diff);
                self.result(id, *is_error, output, diff);
            }
            Event::Ask { question: Question::Approval { diff, .. }, .. } => self.shown_diff.clone_from(diff),
            Event::Retry { delay_ms: 0, reason, .. } => self.line(&format!("! {reason}; retrying")),
            Event::Retry { delay_ms, reason, .. } => {
                self.line(&format!("! {reason}; retrying in {} s", delay_ms.div_ceil(1000)))
            }
            Event::Notice { message } => self.line(&format!("! {message}")),
            Event::Error { message } => self.line(&format!("error: {message}")),
            Event::End { .. } => self.end_line(),
            Event::Report { report } if *report != Report::Nothing => self.line(report.to_string().trim_end()),
            Event::Returned { text } => self.line(&format!("! taken back: {text}")),
            _ => {}
        }
    }

    /// Repeats a call's line if another has come since, as happens when calls run together.
    fn under(&mut self, id: &str) {
        if self.current != id {
            let title = self.calls.get(id).map(|call| call.title.clone()).unwrap_or_default();
            self.line(&title);
            id.clone_into(&mut self.current);
        }
    }

    fn live(&mut self, id: &str, text: &str) {
        let Some(call) = self.calls.get_mut(id).filter(|call| call.live_lines < MAX_LIVE_LINES) else { return };
        let lines: Vec<_> = text.split_inclusive('\n').take(MAX_LIVE_LINES - call.live_lines).collect();
        call.live_lines += lines.len();
        call.has_live_output = true;
        self.under(id);
        for line in lines {
            self.write(if self.is_mid_line { "" } else { "  " });
            self.write(line);
        }
    }

    fn result(&mut self, id: &str, is_error: bool, output: &str, diff: Option<&str>) {
        let lines: Vec<_> =
            diff.unwrap_or(output).lines().filter(|line| diff.is_none() || line.starts_with(['+', '-'])).collect();
        let remark = lines.last().filter(|line| line.starts_with('[') && line.ends_with(']')).map(std::slice::from_ref);
        let (start, end) =
            (&lines[..lines.len().min(MAX_DETAIL_LINES)], &lines[lines.len().saturating_sub(MAX_DETAIL_LINES)..]);
        let (before, shown, after) = match self.calls.get(id) {
            Some(call) if call.live_lines >= MAX_LIVE_LINES => (Some("...".to_owned()), end, None),
            Some(call) if call.has_live_output => (None, remark.filter(|_| is_error).unwrap_or_default(), None),
            Some(call) if is_error || diff.is_some() || call.tool == "todo" => (
                None,
                start,
                (start.len() < lines.len()).then(|| format!("... {} more lines", lines.len() - start.len())),
            ),
            _ => (None, &[][..], None),
        };
        for line in before.as_deref().into_iter().chain(shown.iter().copied()).chain(after.as_deref()) {
            self.under(id);
            self.end_line();
            self.write(&format!("  {}\n", clip(line, MAX_LINE_BYTES)));
        }
        self.end_line();
        self.calls.remove(id);
    }
}
