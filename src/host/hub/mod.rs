//! Hands a session's events to all who watch it, and never waits for any of them.

mod journal;
mod standing;

use std::{
    cell::{Cell, RefCell, RefMut},
    path::PathBuf,
    rc::{Rc, Weak},
};

use tokio::sync::{Notify, mpsc::UnboundedSender};

use journal::Journal;
pub use journal::write_line;
use standing::Standing;

use crate::{
    config::Redactor,
    protocol::{Event, Request},
};

/// For a terminal that sends and does not read.
const MAX_UNREAD_BYTES: usize = 1 << 20;

/// The lines that are for one watcher alone.
pub type Mailbox = RefCell<Vec<u8>>;

#[derive(Clone, Default)]
pub enum Speaker {
    /// The front end that opened the session.
    #[default]
    Owner,
    Watcher(Weak<Mailbox>),
    /// It has no terminal.
    Caller,
}

pub struct Hub {
    pub owner: UnboundedSender<Event>,
    /// Who entered the last text, and so gets it back and does what it asks of a terminal.
    pub enterer: RefCell<Speaker>,
    /// Who last asked for completions.
    pub typist: RefCell<Speaker>,
    redactor: Redactor,
    pub standing: RefCell<Standing>,
    /// There is something new to read.
    pub news: Notify,
    pub watchers: Cell<usize>,
    /// From when the first watcher comes, as most sessions have none.
    journal: RefCell<Option<Journal>>,
    folder: PathBuf,
}

impl Hub {
    pub fn new(owner: UnboundedSender<Event>, folder: PathBuf, redactor: Redactor) -> Rc<Self> {
        let (enterer, typist, standing, news, watchers, journal) = Default::default();
        Rc::new(Self { owner, enterer, typist, redactor, standing, news, watchers, journal, folder })
    }

    pub fn journal(&self) -> RefMut<'_, Journal> {
        RefMut::map(self.journal.borrow_mut(), |journal| {
            journal.get_or_insert_with(|| Journal::new(self.folder.clone()))
        })
    }

    pub fn publish(&self, event: Event) {
        let event = match event {
            Event::Request { request: Request::Alert(_) } => event,
            Event::Completions(_) | Event::Returned { .. } | Event::Request { .. } => match self.tell_speaker(event) {
                Some(Event::Request { .. }) => Event::Notice { message: "that command is for a terminal".into() },
                Some(Event::Returned { text }) => Event::Returned { text: self.redactor.redact(text) },
                _ => return,
            },
            event => event,
        };
        self.standing.borrow_mut().follow(&event);
        self.journal.borrow_mut().iter_mut().for_each(|journal| journal.add(&event));
        self.news.notify_waiters();
        let _ = self.owner.send(event);
    }

    /// Gives it back if the speaker cannot take it.
    fn tell_speaker(&self, event: Event) -> Option<Event> {
        let speaker = if matches!(event, Event::Completions(_)) { &self.typist } else { &self.enterer };
        let mailbox = match &*speaker.borrow() {
            Speaker::Owner => return self.owner.send(event).err().map(|unsent| unsent.0),
            Speaker::Watcher(mailbox) => mailbox.upgrade().filter(|it| it.borrow().len() < MAX_UNREAD_BYTES),
            Speaker::Caller => None,
        };
        let Some(mailbox) = mailbox else { return Some(event) };
        write_line(&mut mailbox.borrow_mut(), None, &event);
        self.news.notify_waiters();
        None
    }
}
