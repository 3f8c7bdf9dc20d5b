//! Showing where a session stands, when it is opened and to a watcher that joins.

use super::Host;
use crate::{
    agent::Agent,
    protocol::{Event, Message, OpenQuestion, clip},
};

/// Enough to see where the work stopped, and little to send over a slow link.
const MIN_PROMPTS: usize = 2;
const MIN_MESSAGES: usize = 12;
/// More would push itself out of a terminal's scrollback.
const MAX_MISSED_MESSAGES: usize = 200;
const MAX_OUTPUT_BYTES: usize = 8 << 10;

impl Host {
    pub(super) fn announce(&self) {
        let agent = self.agent();
        if self.user.is_present {
            self.recall(None).into_iter().for_each(|event| self.user.show(event));
            self.shown.set(None);
            let ledger = &agent.session.borrow().state.ledger;
            if ledger.restoring.is_some() {
                self.user.notice("an undo was left half done; /undo or your next prompt finishes it");
            } else if ledger.is_mid_turn {
                self.user
                    .notice("termigo ended during the last turn; /continue picks that up, and /undo takes it back");
            }
        }
        self.queue.move_to(&agent.session);
    }

    /// A terminal leaves, having shown the conversation this far.
    pub(super) fn note_shown(&self) {
        self.shown.set(Some(self.agent().session.borrow().state.messages.len()));
    }

    /// With no count of messages, those that no terminal has shown.
    fn recall(&self, count: Option<usize>) -> Vec<Event> {
        let agent = self.agent();
        let (session, status) = (agent.session.borrow(), agent.status());
        let total = session.state.messages.len();
        // Compaction makes it shorter.
        let missed = self.shown.get().map_or(0, |shown| total.checked_sub(shown).unwrap_or(total));
        let count = count.unwrap_or(missed.clamp(MIN_MESSAGES, MAX_MISSED_MESSAGES));
        let opened = Event::Opened {
            session_id: session.header.id.clone(),
            workspace: self.opener.root.display().to_string(),
            resumed_id: Some(status.session_id.clone()).filter(|id| !id.is_empty()),
        };
        let todos = &session.state.todos;
        let plan = (!todos.is_empty()).then(|| Event::Plan { todos: todos.clone() });
        [Event::Status(status), opened]
            .into_iter()
            .chain(replay(&agent, count, count.min(missed)))
            .chain(plan)
            .collect()
    }

    /// The events that take a new watcher to the present.
    pub(super) fn snapshot(&self, count: Option<usize>) -> Vec<Event> {
        let (standing, (theme, keymap)) = (self.hub.standing.borrow(), self.look.get());
        let mut events = vec![Event::Look { theme, keymap }];
        events.extend(self.recall(count));
        events.extend(self.is_running.get().then_some(Event::Begin));
        let last =
            events.iter().rev().find_map(|event| if let Event::Entered { text } = event { Some(text) } else { None });
        let entered = standing.entered.clone().filter(|text| Some(text) != last);
        events.extend(entered.map(|text| Event::Entered { text }));
        events.extend(standing.remarks.iter().chain(&standing.calls).cloned());
        events.extend((!standing.text.is_empty()).then(|| Event::Text { text: standing.text.clone() }));
        events.extend([Event::Activity { activity: standing.activity }, Event::Waiting(self.queue.get())]);
        events.extend(
            standing.questions.iter().cloned().map(|OpenQuestion { id, question }| Event::Ask { id, question }),
        );
        events.into_iter().map(|event| self.user.redacted(event)).collect()
    }
}

/// The last prompts, and of the last `count` messages those that follow them. The last `missed` come in any case.
fn replay(agent: &Agent, count: usize, missed: usize) -> Vec<Event> {
    let (session, kept) = (agent.session.borrow(), agent.recent.borrow());
    let messages = &session.state.messages;
    let prompts = messages.iter().enumerate().rev().filter(|(_, message)| matches!(message, Message::User(_)));
    let recent = messages.len().saturating_sub(count);
    let first = prompts.take(MIN_PROMPTS.min(count)).last().map_or(messages.len(), |(at, _)| at);
    let first = first.min(if count > MIN_MESSAGES { recent } else { messages.len() - missed });
    let (mut events, mut calls) = (Vec::new(), Vec::new());
    for (at, message) in messages.iter().enumerate().skip(first) {
        match message {
            Message::User(prompt) => events.push(Event::Entered { text: prompt.text.clone() }),
            Message::Assistant(reply) if at >= recent => {
                events.extend([Event::Text { text: reply.text() }, Event::Usage(reply.usage)]);
                calls = reply.calls().collect();
            }
            Message::Tool(result) => {
                let Some(call) = calls.iter().find(|call| call.id == result.call_id) else { continue };
                let ((tool, subject), id) = (agent.describe(call), call.id.clone());
                let diff = kept
                    .diffs
                    .iter()
                    .rfind(|diff| diff.call_id == id && diff.path == subject)
                    .map(|diff| diff.text.clone());
                events.push(Event::ToolStart { id: id.clone(), tool, subject });
                let (is_error, output) = (result.is_error, clip(&result.output, MAX_OUTPUT_BYTES).into());
                events.push(Event::ToolResult {
                    id,
                    is_error,
                    is_refused: false,
                    summary: String::new(),
                    output,
                    diff,
                });
            }
            Message::Assistant(_) | Message::Note(_) => {}
        }
    }
    events
}
