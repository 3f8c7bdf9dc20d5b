//! A live session: takes `Op`s, orders prompts, runs slash commands, and gives out `Event`s.
//! It never knows which front end is on the other side.

mod attention;
mod commands;
mod complete;
pub mod doctor;
mod door;
mod far_end;
mod first_run;
mod follower;
mod hub;
mod link;
mod live;
mod models;
mod open;
mod providers;
mod queries;
mod replay;
pub mod schedule;
mod sessions;
mod site;
mod turns;

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    path::Path,
    rc::Rc,
};

use tokio::{
    sync::{
        Notify,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    task::yield_now,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

pub use crate::store::Query as Search;
pub use far_end::{Greeter, serve_workspace};
pub use first_run::{FirstRun, Settled};
use follower::Follower;
use hub::{Hub, Speaker};
pub use link::{Batch, Feed, Link};
pub use live::{Bookmark, Live};
pub use models::Models;
pub use open::{Setup, open};
pub use providers::{Chosen, THIS_DEVICE};
pub use sessions::{Launcher, Sessions, Summary, ask_around, shared};
pub use site::{Abroad, Resume, Site};

use crate::{
    agent::{Agent, Queue},
    config::Redactor,
    platform::spawn,
    protocol::{Entry, Event, Keymap, Op, Theme},
    provider::Model,
    tools::User,
};

/// A front end's side of a session.
pub struct Handle {
    ops: UnboundedSender<Op>,
    events: Events,
}

enum Events {
    Own(UnboundedReceiver<Event>),
    Shared(Box<Feed>),
}

impl Handle {
    pub fn send(&self, op: Op) {
        // The host only ends after its handle has.
        let _ = self.ops.send(op);
    }

    pub async fn next(&mut self) -> Option<Event> {
        match &mut self.events {
            Events::Own(events) => events.recv().await,
            Events::Shared(feed) => Some(feed.event().await?.1),
        }
    }

    /// An event that has already come.
    pub fn next_ready(&mut self) -> Option<Event> {
        match &mut self.events {
            Events::Own(events) => events.try_recv().ok(),
            Events::Shared(feed) => Some(feed.events.pop_front()?.1),
        }
    }
}

fn connect(home: &Path, is_attended: bool, redactor: Redactor) -> (Handle, User, UnboundedReceiver<Op>, Rc<Hub>) {
    let ((owner, events), (ops, op_receiver)) = (unbounded_channel(), unbounded_channel());
    let hub = Hub::new(owner.clone(), door::folder(home), redactor.clone());
    let publish: Box<dyn Fn(Event)> = match hub.clone() {
        hub if is_attended => Box::new(move |event| hub.publish(event)),
        _ => Box::new(move |event| drop(owner.send(event))),
    };
    (Handle { ops, events: Events::Own(events) }, User::new(publish, is_attended, redactor), op_receiver, hub)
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
    /// Unlike those of the queue, these are never held back.
    inbox: RefCell<VecDeque<Entry>>,
    has_work: Notify,
    is_running: Cell<bool>,
    /// For the turn that runs, or is about to.
    cancel: RefCell<CancellationToken>,
    /// When the user last sent anything.
    last_heard: Cell<Instant>,
    look: Cell<(Theme, Keymap)>,
    completer: complete::Completer,
    hub: Rc<Hub>,
    door: RefCell<Option<door::Door>>,
    /// How many messages there were when a terminal last left it running.
    shown: Cell<Option<usize>>,
    /// A turn has ended, or a client has come or gone.
    stirred: Notify,
    closed: CancellationToken,
}

impl Host {
    fn agent(&self) -> Rc<Agent> {
        self.agent.borrow().clone()
    }

    fn models(&self) -> Rc<Models> {
        self.models.borrow().clone()
    }

    /// Also before the session is saved.
    fn id(&self) -> String {
        self.agent().session.borrow().header.id.clone()
    }

    async fn serve(self: Rc<Self>, mut ops: UnboundedReceiver<Op>) {
        let listen = async {
            while let Some(op) = ops.recv().await {
                self.take(op, Speaker::Owner);
                // A prompt starts before the next op is read, which may mean to steer it.
                yield_now().await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = self.closed.cancelled() => {}
            () = listen => {}
            () = self.take_turns() => {}
            () = self.answer_completions() => {}
        }
    }

    fn take(self: &Rc<Self>, op: Op, speaker: Speaker) {
        self.note_presence();
        match op {
            Op::Prompt { .. } | Op::Steer { .. } => drop(self.hub.enterer.replace(speaker)),
            Op::Complete { .. } => drop(self.hub.typist.replace(speaker)),
            Op::Interrupt | Op::Answer { .. } => {}
        }
        match op {
            Op::Prompt { text, piped } => self.submit(Entry { text, piped, ..Entry::default() }),
            Op::Steer { text } => self.steer(text),
            Op::Interrupt => self.interrupt(),
            Op::Answer { id, answer } => self.user.answer(id, answer),
            Op::Complete { text } => self.completer.request(text),
        }
    }

    fn is_busy(&self) -> bool {
        self.is_running.get() || !self.inbox.borrow().is_empty() || self.queue.has_next_prompt()
    }

    fn submit(&self, entry: impl Into<Entry>) {
        self.inbox.borrow_mut().push_back(entry.into());
        self.has_work.notify_one();
    }

    fn interrupt(&self) {
        if self.is_busy() {
            self.cancel.borrow().cancel();
        }
    }

    fn steer(self: &Rc<Self>, text: String) {
        match self.classify(&text, self.user.is_present) {
            _ if !self.is_busy() => self.submit(text),
            turns::Meaning::Message => {
                self.queue.add(text, |waiting| &mut waiting.steering);
                self.user.nudge.notify_waiters();
            }
            turns::Meaning::Command(command) if command.stops_turn() => {
                self.interrupt();
                self.submit(text);
            }
            turns::Meaning::Command(command) if !command.needs_own_turn() => {
                let cancel = self.cancel.borrow().clone();
                spawn(self.clone().run_beside_turn(text, cancel));
            }
            turns::Meaning::Command(_) | turns::Meaning::Shell(_) => {
                self.queue.add(text, |waiting| &mut waiting.queued)
            }
        }
    }

    fn show_look(&self) {
        let (theme, keymap) = self.look.get();
        self.user.show(Event::Look { theme, keymap });
    }
}
