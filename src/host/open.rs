//! Putting a session together from its parts.

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use tokio::{sync::Mutex, time::Instant};

use super::{Handle, Host, Models, Site, connect};
use crate::{
    agent::{Agent, Fallbacks, Queue, prompt},
    checkpoint::Checkpoints,
    config::{Project, Rule, Settings},
    knowledge, net,
    policy::{Places, Policy},
    process::Supervisor,
    protocol::{Effort, Message, Mode},
    provider::Model,
    store::{Entry, Session},
    system::Services,
    tools::{self, User},
    workspace::Workspace,
};

/// For all workspaces together, on a phone whose storage is always nearly full.
const DEFAULT_CHECKPOINT_MB: u32 = 512;

pub struct Setup {
    pub site: Site,
    /// With the flags laid over them.
    pub settings: Settings,
    pub models: Models,
    pub model: Model,
    /// The user named the model, so the session keeps it.
    pub keeps_model: bool,
    /// Each overrides what a resumed session had.
    pub mode: Option<Mode>,
    pub effort: Option<Effort>,
    pub resumed: Option<Session>,
    /// Whether anybody can answer questions.
    pub is_attended: bool,
    pub supervisor: Rc<Supervisor>,
    pub services: Rc<Services>,
}

impl Setup {
    /// A new, unattended session with the settings as they are.
    pub fn new(site: Site, models: Models, model: Model, supervisor: Rc<Supervisor>) -> Self {
        let (settings, services) = (models.settings.clone(), Rc::new(Services::new(supervisor.clone(), &site.home)));
        let (keeps_model, mode, effort, resumed, is_attended) = Default::default();
        Self { site, settings, models, model, keeps_model, mode, effort, resumed, is_attended, supervisor, services }
    }
}

/// Starts serving a session on the current `LocalSet`.
pub fn open(setup: Setup) -> Result<Handle> {
    let Setup { site: Site { home, workspace: root, project }, settings, models, model, .. } = setup;
    check_tool_rules(&settings)?;
    let (handle, user, ops) = connect(setup.is_attended, models.registry.redactor.clone());
    let user = Rc::new(user);
    let opener = Opener {
        home,
        root,
        hidden_variables: models
            .registry
            .key_variables()
            .into_iter()
            .filter(|name| !settings.pass_env.contains(name))
            .collect(),
        fallbacks: settings.fallback.iter().map(|name| models.fallback(name)).collect::<Result<_>>()?,
        settings: Rc::new(settings),
        project: Rc::new(RefCell::new(project)),
        supervisor: setup.supervisor,
        services: setup.services,
        queue: Rc::new(Queue::new(user.clone())),
        user,
    };
    let name = model.name();
    let agent = opener.agent(setup.resumed, model)?;
    {
        let mut session = agent.session.borrow_mut();
        if setup.keeps_model && session.state.ledger.model.as_ref() != Some(&name) {
            session.record(Entry::Model(name))?;
        }
        if let Some(effort) = setup.effort.filter(|effort| session.state.ledger.effort != Some(*effort)) {
            session.record(Entry::Effort(effort))?;
        }
    }
    setup.mode.map_or(Ok(()), |mode| agent.set_mode(mode))?;

    let host = Rc::new(Host {
        agent: RefCell::new(Rc::new(agent)),
        models: RefCell::new(Rc::new(models)),
        user: opener.user.clone(),
        queue: opener.queue.clone(),
        look: Cell::new((opener.settings.theme, opener.settings.keymap)),
        opener,
        listed: RefCell::default(),
        inbox: RefCell::default(),
        has_work: Default::default(),
        is_running: Cell::new(false),
        cancel: RefCell::default(),
        last_heard: Cell::new(Instant::now()),
        completer: Default::default(),
    });
    host.show_look();
    host.announce();
    tokio::task::spawn_local(host.serve(ops));
    Ok(handle)
}

/// What all the sessions of one run have in common.
pub(super) struct Opener {
    pub home: PathBuf,
    pub root: PathBuf,
    pub settings: Rc<Settings>,
    pub services: Rc<Services>,
    project: Rc<RefCell<Project>>,
    supervisor: Rc<Supervisor>,
    hidden_variables: Vec<String>,
    fallbacks: Vec<Model>,
    user: Rc<User>,
    queue: Rc<Queue>,
}

impl Opener {
    pub fn agent(&self, resumed: Option<Session>, model: Model) -> Result<Agent> {
        let Self { home, root, settings, user, .. } = self;
        let workspace =
            Workspace::new(root.clone(), home.clone(), self.supervisor.clone(), self.hidden_variables.clone());
        let places = Places::new(root, home, &workspace.spill.prefix());
        let mut policy = Policy::new(places, &settings.permissions, settings.approval.unwrap_or_default())?;
        let is_resumed = resumed.is_some();
        let mut session = resumed.unwrap_or_else(|| Session::new(home, root, user.redactor.clone()));
        if session.needs_prompt() {
            is_resumed.then(|| {
                user.notice("the first line of this session's log is damaged, so it gets today's instructions")
            });
            self.give_prompt(&mut session, &model, &policy)?;
        }
        policy.mode = session.state.ledger.mode;
        session.damage.take().into_iter().for_each(|damage| user.notice(damage));
        // At four bytes to the token.
        if model.facts.window.is_some_and(|window| session.header.system.len() as u64 / 2 > window) {
            user.notice(format!(
                "the instruction files fill over half of the window of {}; shorten them, or use a larger model",
                model.name()
            ));
        }
        let here = root.display().to_string();
        let (rules, megabytes) = (policy.clone(), settings.checkpoint_mb.unwrap_or(DEFAULT_CHECKPOINT_MB));
        let may_read = Arc::new(move |path: &Path| rules.may_list(path));
        let checkpoints = Checkpoints::new(home, root, u64::from(megabytes) << 20, may_read, self.supervisor.clone());
        let there = session.state.workspace.as_ref().unwrap_or(&session.header.workspace);
        if *there != here {
            checkpoints.follow_from(Path::new(there));
            user.notice(format!("this session now works in {here}"));
            session.record(Entry::Message(Message::Note(format!("The workspace is now {here}."))))?;
            session.record(Entry::Workspace(here))?;
        }
        workspace.restore_seen(&session.state.seen);
        Ok(Agent {
            session: Rc::new(RefCell::new(session)),
            model: RefCell::new(model),
            fallbacks: Fallbacks::new(self.fallbacks.clone()),
            checkpoints,
            policy: RefCell::new(Arc::new(policy)),
            settings: settings.clone(),
            project: self.project.clone(),
            workspace: Rc::new(workspace),
            user: user.clone(),
            queue: self.queue.clone(),
            client: Mutex::new(net::Client::new(settings)),
            recent: RefCell::default(),
            stopwatch: Default::default(),
            has_named_uncovered: Cell::new(false),
        })
    }

    fn give_prompt(&self, session: &mut Session, model: &Model, policy: &Policy) -> Result<()> {
        let Self { home, root, settings, user, .. } = self;
        let (instructions, notices) = knowledge::instructions(home, root, |path| policy.may_list(path));
        notices.into_iter().for_each(|notice| user.notice(notice));
        let tools = tools::specs(settings.tools.unwrap_or_else(|| prompt::tool_list(model)));
        let system = user.redactor.redact(prompt::system(root, &tools, &instructions));
        session.set_prompt(system, tools)
    }
}

/// A misspelled deny rule would otherwise protect nothing, silently.
pub(super) fn check_tool_rules(settings: &Settings) -> Result<()> {
    let permissions = &settings.permissions;
    for rule in permissions.allow.iter().chain(&permissions.ask).chain(&permissions.deny) {
        ensure!(
            *rule != Rule::Tool("use_tool".into()),
            "a rule for use_tool has no effect; name the tool that it would call"
        );
        if matches!(rule, Rule::Tool(name) if tools::names().all(|known| known != name)) {
            bail!(
                "the rule {rule} names no tool; write Bash({rule}:*) for a command, or use one of {}",
                tools::names().collect::<Vec<_>>().join(", ")
            );
        }
    }
    Ok(())
}
