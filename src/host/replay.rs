//! Showing where a session stands when it is opened.

use super::Host;
use crate::{
    agent::Agent,
    protocol::{Event, Message},
};

/// Enough to see where the work stopped, and little to send over a slow link.
const MAX_PROMPTS: usize = 2;
const MAX_MESSAGES: usize = 12;

impl Host {
    pub(super) fn announce(&self) {
        let agent = self.agent();
        if self.user.is_present {
            agent.show_status();
            let resumed_id = Some(agent.status().session_id).filter(|id| !id.is_empty());
            self.user.show(Event::Opened { workspace: agent.workspace.root.display().to_string(), resumed_id });
            replay(&agent);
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
}

fn replay(agent: &Agent) {
    let messages = &agent.session.borrow().state.messages;
    let prompts = messages.iter().enumerate().rev().filter(|(_, message)| matches!(message, Message::User(_)));
    let first = prompts.take(MAX_PROMPTS).last().map_or(messages.len(), |(at, _)| at);
    let recent = messages.len().saturating_sub(MAX_MESSAGES);
    let mut calls = Vec::new();
    for (at, message) in messages.iter().enumerate().skip(first) {
        match message {
            Message::User(prompt) => agent.user.show(Event::Entered { text: prompt.text.clone() }),
            Message::Assistant(reply) if at >= recent => {
                agent.user.show(Event::Text { text: reply.text() });
                agent.user.show(Event::Usage(reply.usage));
                calls = reply.calls().collect();
            }
            Message::Tool(result) => {
                let Some(call) = calls.iter().find(|call| call.id == result.call_id) else { continue };
                let ((tool, subject), id) = (agent.describe(call), call.id.clone());
                agent.user.show(Event::ToolStart { id: id.clone(), tool, subject });
                let (is_error, output) = (result.is_error, result.output.clone());
                agent.user.show(Event::ToolResult {
                    id,
                    is_error,
                    is_refused: false,
                    summary: String::new(),
                    output,
                    diff: None,
                });
            }
            Message::Assistant(_) | Message::Note(_) => {}
        }
    }
}
