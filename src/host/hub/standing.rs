//! What a watcher that joins late must be told, and the session's log does not hold.

use std::collections::VecDeque;

use crate::protocol::{Activity, Event, OpenQuestion};

const MAX_REMARKS: usize = 20;

#[derive(Default)]
pub struct Standing {
    /// The last that was taken up, until something has come of it.
    pub entered: Option<String>,
    /// Of the reply that is under way.
    pub text: String,
    /// The `ToolStart` of each running call.
    pub calls: Vec<Event>,
    /// Notices, errors and text that was handed back, since the last turn began.
    pub remarks: VecDeque<Event>,
    pub questions: Vec<OpenQuestion>,
    pub activity: Activity,
}

impl Standing {
    pub fn follow(&mut self, event: &Event) {
        match event {
            Event::Begin => self.remarks.clear(),
            Event::Entered { text } => self.entered = Some(text.clone()),
            Event::Text { text } => self.text += text,
            Event::Usage(_) | Event::ToolCall { .. } | Event::Retry { .. } => {
                (self.entered, self.text) = Default::default()
            }
            Event::ToolStart { .. } => self.calls.push(event.clone()),
            Event::ToolResult { id, .. } => {
                self.calls.retain(|call| !matches!(call, Event::ToolStart { id: own, .. } if own == id))
            }
            Event::Ask { id, question } => self.questions.push(OpenQuestion { id: *id, question: question.clone() }),
            Event::Settled { id } => self.questions.retain(|open| open.id != *id),
            Event::Activity { activity } => self.activity = *activity,
            Event::Notice { .. } | Event::Error { .. } | Event::Returned { .. } => {
                self.remarks.drain(..(self.remarks.len() + 1).saturating_sub(MAX_REMARKS));
                self.remarks.push_back(event.clone());
            }
            Event::Report { .. } => self.entered = None,
            Event::End { .. } | Event::Opened { .. } => (self.entered, self.text, self.calls) = Default::default(),
            _ => {}
        }
    }
}
