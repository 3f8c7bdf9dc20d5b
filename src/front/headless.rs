//! `termigo -p`: one task, with the answer on standard output and progress on standard error.

use std::{io, mem, str::FromStr};

use nix::sys::signal::Signal;

use super::{
    EXIT_FAILED, Signals, exit_code, exit_code_for,
    output::Stream,
    terminal::{json_line, remark, visible},
    transcript::Transcript,
    watch::Watch,
};
use crate::{
    host::Handle,
    protocol::{Event, Op, StopReason, Usage},
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Json,
    StreamJson,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            "stream-json" => Ok(Self::StreamJson),
            _ => Err(format!("{text:?} is not one of text, json, stream-json")),
        }
    }
}

/// Returns the exit code.
pub async fn run(mut session: Handle, prompt: Op, format: Format, signals: &mut Signals) -> u8 {
    session.send(prompt);
    follow(Watch::new(&mut session, signals), Printer::new(format)).await.unwrap_or_else(exit_code_for)
}

async fn follow(mut watch: Watch<'_>, mut printer: Printer) -> Result<u8, Signal> {
    let stop_reason = loop {
        let event = watch.next_event(&mut printer.progress.output).await?;
        printer.show(&event);
        if let Event::End { stop_reason, .. } = event {
            break stop_reason;
        }
    };
    watch.flush(&mut printer.progress.output).await?;
    if let Some(error) = watch.write_error.filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        remark(&format!(
            "error: cannot write the output ({error}); the session is saved, and `termigo -c` continues it"
        ));
        return Ok(EXIT_FAILED);
    }
    Ok(watch.stopped_by.map_or(exit_code(stop_reason), exit_code_for))
}

/// Reports a failure from before there was a session, so that a script still gets its `end` object.
pub async fn fail(message: String, format: Format) {
    let mut printer = Printer::new(format);
    printer.show(&Event::Error { message });
    printer.show(&Event::End {
        session_id: String::new(),
        stop_reason: StopReason::Error,
        text: String::new(),
        usage: Usage::default(),
    });
    let _ = printer.progress.output.flush().await;
}

struct Printer {
    format: Format,
    progress: Transcript,
    /// Text that is the answer unless tool calls or a retry follow it.
    held: String,
}

impl Printer {
    fn new(format: Format) -> Self {
        Self { format, progress: Transcript::new(Stream::Err), held: String::new() }
    }

    fn show(&mut self, event: &Event) {
        let is_problem = matches!(event, Event::Error { .. } | Event::Notice { .. } | Event::Retry { .. });
        if self.format == Format::Text || is_problem {
            self.show_progress(event);
        }
        match (self.format, event) {
            (Format::Text, Event::End { text, .. }) if !text.is_empty() => {
                self.print(&visible(text.replace("\r\n", "\n").trim_end_matches('\n')))
            }
            (Format::Json, Event::End { .. }) | (Format::StreamJson, _) => self.print(&json_line(event)),
            _ => {}
        }
    }

    fn show_progress(&mut self, event: &Event) {
        match event {
            Event::Text { text } => self.held.push_str(text),
            Event::ToolCall { .. } => self.progress.write(mem::take(&mut self.held).trim()),
            Event::Retry { .. } => {
                self.held.clear();
                self.progress.show(event);
            }
            _ => self.progress.show(event),
        }
    }

    fn print(&mut self, line: &str) {
        [line, "\n"].iter().for_each(|text| self.progress.output.push(Stream::Out, text));
    }
}
