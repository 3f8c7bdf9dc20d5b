//! The line from a turn to whoever is watching it: events out, answers in.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    mem,
    rc::Rc,
};

use tokio::sync::{Notify, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::relay::Relay;
use crate::{
    config::Redactor,
    platform,
    protocol::{Activity, Answer, Event, Question, Report, Request},
};

pub struct User {
    /// Whether anybody can answer a question.
    pub is_present: bool,
    pub redactor: Redactor,
    /// The id of the question that holds up a turn.
    pub blocking: watch::Sender<Option<u64>>,
    pub activity: watch::Sender<Activity>,
    /// The user has just entered something.
    pub nudge: Notify,
    line: Line,
    /// No later run has the same ids, so an old button answers no new question.
    last_question: Cell<u64>,
    waiting: RefCell<HashMap<u64, oneshot::Sender<Answer>>>,
}

enum Line {
    Direct(Box<dyn Fn(Event)>),
    Relayed(Relay),
}

impl User {
    pub fn new(events: Box<dyn Fn(Event)>, is_present: bool, redactor: Redactor) -> Self {
        Self::on(Line::Direct(events), is_present, redactor)
    }

    /// The same person, for a sub-agent that the call has started.
    pub fn for_task(self: &Rc<Self>, number: u64, call_id: &str) -> Self {
        let (user, call_id) = match &self.line {
            Line::Direct(_) => (self.clone(), call_id.into()),
            Line::Relayed(relay) => (relay.user.clone(), relay.call_id.clone()),
        };
        let relay = Relay { user, call_id, number, calls: RefCell::default(), has_asked: Cell::new(false) };
        Self::on(Line::Relayed(relay), self.is_present, self.redactor.clone())
    }

    fn on(line: Line, is_present: bool, redactor: Redactor) -> Self {
        Self {
            is_present,
            redactor,
            blocking: watch::Sender::new(None),
            activity: watch::Sender::default(),
            nudge: Notify::new(),
            line,
            last_question: Cell::new(platform::fresh_number()),
            waiting: RefCell::default(),
        }
    }

    /// To whoever is watching, a script too.
    pub fn tell(&self, event: Event) {
        let events = match &self.line {
            Line::Direct(events) => events,
            Line::Relayed(relay) => return relay.pass(event),
        };
        events(self.redacted(event));
    }

    pub fn redacted(&self, mut event: Event) -> Event {
        texts(&mut event).into_iter().for_each(|text| *text = self.redactor.redact(mem::take(text)));
        event
    }

    /// Only to a person.
    pub fn show(&self, event: Event) {
        if self.is_present {
            self.tell(event);
        }
    }

    /// Returns the one before.
    pub fn show_activity(&self, activity: Activity) -> Activity {
        let before = self.activity.send_replace(activity);
        if before != activity {
            self.show(Event::Activity { activity });
        }
        before
    }

    /// What the user enters to pick up a turn that has stopped.
    pub fn way_to_continue(&self) -> &'static str {
        match self.line {
            Line::Relayed(_) => "a follow-up",
            Line::Direct(_) if self.is_present => "/continue",
            Line::Direct(_) => "`termigo -c -p /continue`",
        }
    }

    pub fn notice(&self, message: impl Into<String>) {
        self.tell(Event::Notice { message: message.into() });
    }

    pub fn error(&self, message: impl Into<String>) {
        self.tell(Event::Error { message: message.into() });
    }

    /// `None` if the turn is interrupted first.
    pub async fn ask(&self, mut question: Question, cancel: &CancellationToken) -> Option<Answer> {
        let user = match &self.line {
            Line::Direct(_) => self,
            Line::Relayed(relay) => {
                if let Question::Approval { reason, .. } = &mut question {
                    *reason += &format!(", for task {}", relay.number);
                }
                relay.has_asked.set(true);
                &relay.user
            }
        };
        user.blocking.send_replace(Some(user.last_question.get() + 1));
        let answer = cancel.run_until_cancelled(user.ask_patiently(question)).await.flatten();
        user.blocking.send_replace(None);
        answer
    }

    /// For a question that wants text. `None` if the user declines, or nobody is there.
    pub async fn ask_for_text(&self, question: Question) -> Option<String> {
        match self.is_present.then(|| self.ask_patiently(question))?.await? {
            Answer::Text(text) => Some(text),
            _ => None,
        }
    }

    async fn ask_patiently(&self, question: Question) -> Option<Answer> {
        let id = self.last_question.get() + 1;
        self.last_question.set(id);
        let (sender, answer) = oneshot::channel();
        self.waiting.borrow_mut().insert(id, sender);
        self.tell(Event::Ask { id, question });
        let _open = OpenQuestion { user: self, id };
        answer.await.ok()
    }

    /// An answer to a question that is no longer open is dropped.
    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(sender) = self.waiting.borrow_mut().remove(&id) {
            let _ = sender.send(answer);
        }
    }
}

/// Withdraws the question, however the wait for its answer ends.
struct OpenQuestion<'a> {
    user: &'a User,
    id: u64,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.user.waiting.borrow_mut().remove(&self.id);
        self.user.show(Event::Settled { id: self.id });
    }
}

/// The parts of an event that may quote a key.
fn texts(event: &mut Event) -> Vec<&mut String> {
    match event {
        Event::Text { text }
        | Event::Reasoning { text }
        | Event::ToolOutput { text, .. }
        | Event::ToolStart { subject: text, .. }
        | Event::End { text, .. }
        | Event::Entered { text }
        | Event::Notice { message: text }
        | Event::Error { message: text }
        | Event::Retry { reason: text, .. }
        | Event::Report { report: Report::Text(text) | Report::Diff(text) | Report::Verbatim(text) }
        | Event::Request { request: Request::Copy(text) } => vec![text],
        Event::ToolResult { output, diff, .. } => [output].into_iter().chain(diff).collect(),
        Event::Ask { question: Question::Approval { subject, reason, diff, .. }, .. } => {
            [subject, reason].into_iter().chain(diff).collect()
        }
        Event::Ask { question: Question::Pick { choices, .. }, .. } => {
            choices.iter_mut().map(|choice| &mut choice.label).collect()
        }
        Event::Ask { question: Question::Open { text, options }, .. } => [text].into_iter().chain(options).collect(),
        Event::Completions(completions) => completions.choices.iter_mut().map(|choice| &mut choice.label).collect(),
        Event::Report { report: Report::Rows(rows) } => rows.iter_mut().map(|(_, value)| value).collect(),
        Event::Waiting(waiting) => waiting.steering.iter_mut().chain(&mut waiting.queued).collect(),
        Event::Plan { todos } => todos.iter_mut().map(|todo| &mut todo.text).collect(),
        Event::ToolCall { .. }
        | Event::Ready
        | Event::Usage(_)
        | Event::Ask { .. }
        | Event::Opened { .. }
        | Event::Begin
        | Event::Settled { .. }
        | Event::Returned { .. }
        | Event::Report { .. }
        | Event::Status(_)
        | Event::Activity { .. }
        | Event::Look { .. }
        | Event::Request { .. } => Vec::new(),
    }
}
