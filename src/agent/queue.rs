//! What the user enters while a turn runs: messages that steer it, and prompts for afterwards.

use std::{cell::RefCell, rc::Rc};

use crate::{
    protocol::{Event, Waiting},
    tools::User,
};

pub struct Queue {
    waiting: RefCell<Waiting>,
    user: Rc<User>,
}

impl Queue {
    pub fn new(user: Rc<User>) -> Self {
        Self { waiting: RefCell::default(), user }
    }

    pub fn get(&self) -> Waiting {
        self.waiting.borrow().clone()
    }

    /// The only way to change it, so that the user always sees it as it is.
    pub fn change<T>(&self, change: impl FnOnce(&mut Waiting) -> T) -> T {
        let before = self.get();
        let mut waiting = self.waiting.borrow_mut();
        let result = change(&mut waiting);
        waiting.is_held &= !waiting.queued.is_empty();
        if *waiting != before {
            self.user.show(Event::Waiting(waiting.clone()));
        }
        result
    }

    pub fn has_steering(&self) -> bool {
        !self.waiting.borrow().steering.is_empty()
    }

    pub fn take_steering(&self) -> Vec<String> {
        self.change(|waiting| std::mem::take(&mut waiting.steering))
    }

    pub fn next_prompt(&self) -> Option<String> {
        self.change(|waiting| (!waiting.is_held && !waiting.queued.is_empty()).then(|| waiting.queued.remove(0)))
    }
}
