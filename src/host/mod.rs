//! A live session: takes `Op`s, orders prompts, runs slash commands, and gives out `Event`s.
//! It never knows which front end is on the other side.

mod attention;
mod commands;
mod complete;
pub mod doctor;
mod first_run;
mod models;
mod open;
mod providers;
mod replay;
mod site;
mod turns;

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
};

use tokio::{
    sync::{
        Notify,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    task::{spawn_local, yield_now},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

pub use first_run::{FirstRun, Settled};
pub use models::Models;
pub use open::{Setup, open};
pub use providers::{Chosen, THIS_DEVICE};
pub use site::{Resume, Site};

use crate::{
    agent::{Agent, Queue},
    config::Redactor,
    protocol::{Event, Keymap, Op, Theme},
    provider::Model,
    tools::User,
};

/// A front end's side of a session.
pub struct Handle {
    ops: UnboundedSender<Op>,
    events: UnboundedReceiver<Event>,
}

impl Handle {
    pub fn send(&self, op: Op) {
        // The host only ends after its handle has.
        let _ = self.ops.send(op);
    }

    pub async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// An event that has already come.
    pub fn next_ready(&mut self) -> Option<Event> {
        self.events.try_recv().ok()
    }
}

fn connect(is_attended: bool, redactor: Redactor) -> (Handle, User, UnboundedReceiver<Op>) {
    let (event_sender, events) = unbounded_channel();
    let (ops, op_receiver) = unbounded_channel();
    (Handle { ops, events }, User::new(event_sender, is_attended, redactor), op_receiver)
}

struct Host {
    /// `/new` and `/resume` replace it.
    agent: RefCell<Rc<Agent>>,
    /// `/provider` replaces it.
    models: Rc<RefCell<Rc<Models>>>,
    /// Each task runs as with `/auto`.
    is_auto: Cell<bool>,
    /// What a provider last said that it has.
    listed: RefCell<Vec<Model>>,
    opener: open::Opener,
    user: Rc<User>,
    queue: Rc<Queue>,
    /// Prompts with their piped input. Unlike those of the queue, they are never held back.
    inbox: RefCell<VecDeque<(String, Option<String>)>>,
    has_work: Notify,
    is_running: Cell<bool>,
    /// For the turn that runs, or is about to.
    cancel: RefCell<CancellationToken>,
    /// When the user last sent anything.
    last_heard: Cell<Instant>,
    look: Cell<(Theme, Keymap)>,
    completer: complete::Completer,
}

impl Host {
    fn agent(&self) -> Rc<Agent> {
        self.agent.borrow().clone()
    }

    fn models(&self) -> Rc<Models> {
        self.models.borrow().clone()
    }

    async fn serve(self: Rc<Self>, mut ops: UnboundedReceiver<Op>) {
        let listen = async {
            while let Some(op) = ops.recv().await {
                self.take(op);
                // A prompt starts before the next op is read, which may mean to steer it.
                yield_now().await;
            }
            self.interrupt();
        };
        tokio::select! {
            () = listen => {}
            () = self.take_turns() => {}
            () = self.answer_completions() => {}
        }
    }

    fn take(self: &Rc<Self>, op: Op) {
        self.note_presence();
        match op {
            Op::Prompt { text, piped } => self.submit(text, piped),
            Op::Steer { text } => self.steer(text),
            Op::Interrupt => self.interrupt(),
            Op::Answer { id, answer } => self.user.answer(id, answer),
            Op::Complete { text } => self.completer.request(text),
        }
    }

    fn is_busy(&self) -> bool {
        self.is_running.get() || !self.inbox.borrow().is_empty()
    }

    fn submit(&self, text: String, piped: Option<String>) {
        self.inbox.borrow_mut().push_back((text, piped));
        self.has_work.notify_one();
    }

    fn interrupt(&self) {
        if self.is_busy() {
            self.cancel.borrow().cancel();
        }
    }

    fn steer(self: &Rc<Self>, text: String) {
        match self.classify(&text) {
            _ if !self.is_busy() => self.submit(text, None),
            turns::Entry::Message => {
                self.queue.change(|waiting| waiting.steering.push(text));
                self.user.nudge.notify_waiters();
            }
            turns::Entry::Command(command) if command.stops_turn() => {
                self.interrupt();
                self.submit(text, None);
            }
            turns::Entry::Command(command) if !command.needs_own_turn() => {
                let cancel = self.cancel.borrow().clone();
                spawn_local(self.clone().run_beside_turn(text, cancel));
            }
            turns::Entry::Command(_) | turns::Entry::Shell(_) => self.queue.change(|waiting| waiting.queued.push(text)),
        }
    }

    fn show_look(&self) {
        let (theme, keymap) = self.look.get();
        self.user.show(Event::Look { theme, keymap });
    }
}
