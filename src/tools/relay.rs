//! A sub-agent's events as the user gets them: its steps as progress of the call that started it, and whatever it
//! changes or is refused as calls of their own.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use super::User;
use crate::protocol::{Event, gist};

const MAX_STEP_BYTES: usize = 120;

pub(super) struct Relay {
    pub user: Rc<User>,
    /// Of the main agent's call.
    pub call_id: String,
    pub number: u64,
    /// The tool and subject of each call that has not ended.
    pub calls: RefCell<HashMap<String, (String, String)>>,
    pub has_asked: Cell<bool>,
}

impl Relay {
    fn progress(&self, step: &str) {
        let text = format!("{}: {}\n", self.number, gist(step, MAX_STEP_BYTES));
        self.user.tell(Event::ToolOutput { id: self.call_id.clone(), text });
    }

    pub fn pass(&self, mut event: Event) {
        let own = |text: &str| format!("task {}: {text}", self.number);
        match &mut event {
            Event::ToolStart { id, tool, subject } => {
                self.progress(&format!("{tool} {subject}"));
                self.calls.borrow_mut().insert(id.clone(), (tool.clone(), subject.clone()));
            }
            Event::ToolResult { id, is_refused, diff, .. } => {
                let is_notable = self.has_asked.take() || *is_refused || diff.is_some();
                if let Some((tool, subject)) = self.calls.borrow_mut().remove(id).filter(|_| is_notable) {
                    *id = own(id);
                    self.user.show(Event::ToolStart { id: id.clone(), tool, subject });
                    self.user.show(event);
                }
            }
            Event::Retry { reason, .. } => self.progress(reason),
            Event::Notice { message } | Event::Error { message } => self.user.notice(own(message)),
            Event::Activity { activity } => drop(self.user.show_activity(*activity)),
            Event::Usage(_) | Event::Returned { .. } => self.user.tell(event),
            _ => {}
        }
    }
}
