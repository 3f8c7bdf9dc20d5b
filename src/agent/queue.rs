//! What the user enters while a turn runs: messages that steer it, and prompts for afterwards.
//! All of it is in the session's log until the conversation holds it.

use std::{
    cell::{Cell, RefCell},
    mem,
    rc::Rc,
};

use anyhow::{Result, ensure};

use crate::{
    protocol::{Event, Waiting},
    store::{Entry, Session},
    tools::User,
};

/// Nobody types more; a runaway paste might. Each change logs the whole queue.
const MAX_WAITING: usize = 100;
const MAX_WAITING_BYTES: usize = 2 << 20;

pub struct Queue {
    waiting: RefCell<Waiting>,
    /// On its way to the conversation, or back to the user's draft.
    taken: RefCell<Vec<String>>,
    /// What is held was meant for another time, and a new prompt is no reason to run it.
    is_from_earlier_run: Cell<bool>,
    session: RefCell<Option<Rc<RefCell<Session>>>>,
    user: Rc<User>,
}

impl Queue {
    pub fn new(user: Rc<User>) -> Self {
        Self {
            waiting: RefCell::default(),
            taken: RefCell::default(),
            is_from_earlier_run: Cell::new(false),
            session: RefCell::default(),
            user,
        }
    }

    /// What was about to run comes along, and what was held stays behind. The session's own is held.
    pub fn move_to(&self, session: &Rc<RefCell<Session>>) {
        self.taken.take();
        let coming = self.change(|waiting| if waiting.is_held { Vec::new() } else { mem::take(&mut waiting.queued) });
        let saved = session.borrow().state.ledger.queue.clone();
        self.session.replace(Some(session.clone()));
        self.change(|waiting| (waiting.is_held, waiting.queued) = (!saved.is_empty(), [saved, coming].concat()));
        self.is_from_earlier_run.set(self.get().is_held);
    }

    pub fn is_from_earlier_run(&self) -> bool {
        self.is_from_earlier_run.get()
    }

    pub fn get(&self) -> Waiting {
        self.waiting.borrow().clone()
    }

    /// The only way to change it, so that the user and the log always have it as it is.
    pub fn change<T>(&self, change: impl FnOnce(&mut Waiting) -> T) -> T {
        let before = self.get();
        let mut waiting = self.waiting.borrow_mut();
        let result = change(&mut waiting);
        waiting.is_held &= !waiting.queued.is_empty();
        self.is_from_earlier_run.set(self.is_from_earlier_run.get() && waiting.is_held);
        let all = [self.taken.borrow().as_slice(), &waiting.steering, &waiting.queued].concat();
        if let Some(session) =
            self.session.borrow().as_ref().filter(|session| session.borrow().state.ledger.queue != all)
            && let Err(error) = session.borrow_mut().record(Entry::Queue(all))
        {
            self.user.notice(format!("the queue is not saved: {error:#}"));
        }
        if *waiting != before {
            self.user.show(Event::Waiting(waiting.clone()));
        }
        result
    }

    /// Before a text is added.
    pub fn ensure_room(waiting: &Waiting, text: &str) -> Result<()> {
        let all = || waiting.steering.iter().chain(&waiting.queued);
        ensure!(all().count() < MAX_WAITING, "the queue is full at {MAX_WAITING} prompts; let some run first");
        let bytes = all().map(String::len).sum::<usize>();
        ensure!(
            bytes == 0 || bytes + text.len() <= MAX_WAITING_BYTES,
            "the queue is full at {} MiB; let some of it run first",
            MAX_WAITING_BYTES >> 20
        );
        Ok(())
    }

    /// What has no room goes back to the user.
    pub fn add(&self, text: String, part: fn(&mut Waiting) -> &mut Vec<String>) {
        let room = Self::ensure_room(&self.waiting.borrow(), &text);
        match room {
            Ok(()) => self.change(|waiting| part(waiting).push(text)),
            Err(full) => {
                self.user.notice(full.to_string());
                self.user.show(Event::Returned { text });
            }
        }
    }

    fn take(&self, pick: impl FnOnce(&mut Waiting) -> Option<String>) -> Option<String> {
        self.change(|waiting| pick(waiting).inspect(|text| self.taken.borrow_mut().push(text.clone())))
    }

    /// What was taken has arrived.
    pub fn release(&self) {
        self.change(|_| self.taken.take());
    }

    pub fn has_steering(&self) -> bool {
        !self.waiting.borrow().steering.is_empty()
    }

    pub fn next_steering(&self) -> Option<String> {
        self.take(|waiting| (!waiting.steering.is_empty()).then(|| waiting.steering.remove(0)))
    }

    /// As one text.
    pub fn all_steering(&self) -> Option<String> {
        self.take(|waiting| (!waiting.steering.is_empty()).then(|| mem::take(&mut waiting.steering).join("\n")))
    }

    /// A script runs only its own task.
    pub fn has_next_prompt(&self) -> bool {
        let waiting = self.waiting.borrow();
        self.user.is_present && !waiting.is_held && !waiting.queued.is_empty()
    }

    pub fn next_prompt(&self) -> Option<String> {
        let has_next = self.has_next_prompt();
        self.take(|waiting| has_next.then(|| waiting.queued.remove(0)))
    }
}
