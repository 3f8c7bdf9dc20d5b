//! An agent: a conversation with a model, and all that it takes to carry a turn of it through. The loop is in `turn`.
//! It names no provider, no tool and no front end.

mod attach;
mod auto;
mod calls;
mod compaction;
mod completion;
mod consult;
mod crew;
mod delegate;
mod diff;
mod far;
mod gate;
mod guards;
mod hooks;
mod inspect;
mod memory;
pub mod prompt;
mod queue;
mod recovery;
mod routes;
mod spans;
mod stopwatch;
mod task_log;
mod turn;
mod undo;
mod uplink;

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::{Mutex, OwnedSemaphorePermit};

use crew::Crew;
pub use far::Stance;
pub use inspect::{Recent, ShownDiff};
pub use memory::{Revision, Shelf};
pub use queue::Queue;
use recovery::Fallbacks;
pub use routes::Routes;
use stopwatch::Stopwatch;
pub use turn::{Task, Turn, Wish};
pub use undo::listed;

use crate::{
    checkpoint::{Checkpoints, Plan},
    config::{Project, Settings},
    knowledge::library::Library,
    policy::Policy,
    protocol::{Effort, Message, Mode, Usage},
    provider::Model,
    store::{Entry, Session},
    system::Services,
    tools::{Extras, Kit, User},
    workspace::Workspace,
};

/// Taken for a model whose window is unknown, in tokens.
const ASSUMED_WINDOW: u64 = 64_000;

const DEFAULT_TASK_DEPTH: u32 = 2;

/// What a session's main agent and its sub-agents have in common.
pub struct Shared {
    pub settings: Rc<Settings>,
    pub checkpoints: Checkpoints,
    pub crew: Crew,
    extras: Rc<Extras>,
    services: Rc<Services>,
    project: Rc<RefCell<Project>>,
    policy: RefCell<Arc<Policy>>,
    routes: Rc<Routes>,
    /// Held by whoever is asking the user.
    floor: Mutex<()>,
    /// Held by whoever is writing to the checkpoint.
    recorder: Mutex<()>,
    running_commands: Cell<u32>,
    has_named_uncovered: Cell<bool>,
    /// Of an undo, from when it is worked out until it is carried out.
    plan: Cell<Option<Plan>>,
    far: far::Far,
}

impl Shared {
    pub fn new(
        settings: Rc<Settings>,
        project: Rc<RefCell<Project>>,
        policy: Policy,
        checkpoints: Checkpoints,
        routes: Rc<Routes>,
        extras: Rc<Extras>,
        services: Rc<Services>,
    ) -> Self {
        let (floor, recorder, running_commands, has_named_uncovered, plan, far) = Default::default();
        let (crew, policy) = (Crew::new(&settings), RefCell::new(Arc::new(policy)));
        Self {
            settings,
            checkpoints,
            crew,
            extras,
            services,
            project,
            policy,
            routes,
            floor,
            recorder,
            running_commands,
            has_named_uncovered,
            plan,
            far,
        }
    }
}

/// What an agent is made of.
pub struct Parts {
    pub shared: Rc<Shared>,
    pub session: Session,
    pub model: Model,
    pub workspace: Workspace,
    pub user: Rc<User>,
    pub queue: Rc<Queue>,
    pub kit: Kit,
    /// For a sub-agent, with its own number.
    pub parent: Option<(Rc<Agent>, u64)>,
}

/// Slash commands read and change it while a turn runs, so nothing here stays borrowed across an `await`.
pub struct Agent {
    pub shared: Rc<Shared>,
    pub session: Rc<RefCell<Session>>,
    /// As it was chosen; see `active_model`.
    pub model: RefCell<Model>,
    pub fallbacks: Fallbacks,
    pub workspace: Rc<Workspace>,
    pub user: Rc<User>,
    pub recent: RefCell<Recent>,
    queue: Rc<Queue>,
    kit: Rc<Kit>,
    uplink: Mutex<uplink::Uplink>,
    stopwatch: Stopwatch,
    auto: auto::Auto,
    /// Whatever the session's mode.
    is_read_only: Cell<bool>,
    me: Weak<Agent>,
    parent: Option<Rc<Agent>>,
    /// 0 for the main agent, which also needs no seat.
    number: u64,
    seat: Cell<Option<OwnedSemaphorePermit>>,
    twin: far::Twin,
}

impl Agent {
    pub fn new(parts: Parts) -> Rc<Self> {
        let Parts { shared, session, model, workspace, user, queue, kit, parent } = parts;
        let (parent, number) = parent.unzip();
        let depth = std::iter::successors(parent.as_ref(), |above| above.parent.as_ref()).count() as u32;
        let may_delegate = depth < shared.settings.max_task_depth.unwrap_or(DEFAULT_TASK_DEPTH);
        workspace.restore_seen(&session.state.seen);
        Rc::new_cyclic(|me| Self {
            session: Rc::new(RefCell::new(session)),
            model: RefCell::new(model),
            fallbacks: Fallbacks::new(shared.routes.fallbacks.clone()),
            workspace: Rc::new(workspace),
            user,
            recent: RefCell::default(),
            queue,
            kit: Rc::new(if may_delegate { kit } else { kit.without_delegation() }),
            uplink: Mutex::new(uplink::Uplink::new(&shared.settings)),
            stopwatch: Stopwatch::default(),
            auto: auto::Auto::default(),
            is_read_only: Cell::new(false),
            me: me.clone(),
            parent,
            number: number.unwrap_or(0),
            seat: Cell::new(None),
            twin: far::Twin::default(),
            shared,
        })
    }

    /// The one that the user talks to.
    fn main(&self) -> &Self {
        self.parent.as_ref().map_or(self, |parent| parent.main())
    }

    fn is_in_worktree(&self) -> bool {
        self.workspace.root != self.main().workspace.root
    }

    /// Whatever the message told the model of a file is recorded with it.
    pub fn record(&self, message: Message) -> Result<()> {
        let mut session = self.session.borrow_mut();
        session.record(Entry::Message(message))?;
        let seen = self.workspace.take_newly_seen();
        seen.into_iter().try_for_each(|(path, digest)| {
            session.record(Entry::Seen { path: path.to_string_lossy().into_owned(), digest })
        })
    }

    fn record_spending(&self, model: String, usage: Usage) -> Result<()> {
        self.main().session.borrow_mut().record(Entry::Spent { model, usage })
    }

    /// It binds the very next call. The model hears of it before its next step, so that the log never shows a reply
    /// after a note that its request did not have.
    pub fn set_mode(&self, mode: Mode) -> Result<()> {
        self.change_policy(|policy| policy.mode = mode);
        let mut session = self.session.borrow_mut();
        if session.state.ledger.mode == mode { Ok(()) } else { session.record(Entry::Mode(mode)) }
    }

    /// Undo and compaction may have taken the last such note away.
    fn note_mode(&self) -> Result<()> {
        let note = prompt::mode_note(self.policy().mode, &self.session.borrow().state.messages);
        note.map_or(Ok(()), |note| self.record(note))
    }

    pub fn policy(&self) -> Arc<Policy> {
        let mut policy = self.shared.policy.borrow().clone();
        if self.is_in_worktree() {
            policy = Arc::new(policy.moved_to(&self.workspace.root));
        }
        if self.is_read_only.get() && policy.mode == Mode::Build {
            Arc::make_mut(&mut policy).mode = Mode::Explore;
        }
        policy
    }

    pub fn change_policy<T>(&self, change: impl FnOnce(&mut Policy) -> T) -> T {
        let outcome = change(Arc::make_mut(&mut self.shared.policy.borrow_mut()));
        self.pass_on_rights();
        outcome
    }

    /// The approval level and the saved rules belong to a run, not to a session.
    pub fn inherit_policy(&self, earlier: &Self) {
        let mut policy = earlier.policy().as_ref().clone();
        policy.mode = self.policy().mode;
        self.change_policy(|own| *own = policy);
    }

    pub fn with_library<T>(&self, work: impl FnOnce(&Library) -> T) -> T {
        let (workspace, policy) = (&self.workspace, self.policy());
        work(&Library {
            home: &workspace.home,
            workspace: &workspace.root,
            may_read: &|path| policy.is_unrestricted(path),
            lent: &self.shared.extras.survey.borrow().library,
        })
    }

    pub fn effort(&self) -> Option<Effort> {
        self.main().session.borrow().state.ledger.effort.or(self.shared.settings.effort)
    }

    /// About an eighth of the window, at four bytes to the token.
    fn max_output(&self) -> usize {
        (self.active_model().facts.window.unwrap_or(ASSUMED_WINDOW) / 2).clamp(2_000, 48_000) as usize
    }
}
