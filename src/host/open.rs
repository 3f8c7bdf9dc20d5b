//! Putting a session together from its parts.

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::Instant;

use super::{Abroad, Bookmark, Handle, Host, Live, Models, Site, connect};
use crate::{
    agent::{Agent, Parts, Queue, Routes, Shared},
    checkpoint::Checkpoints,
    config::{Project, Routing, Rule, Settings, extensions::Source, plugins},
    knowledge::library,
    platform::{files, spawn},
    policy::{Places, Policy},
    process::{Confinement, Spill, Supervisor},
    protocol::{Effort, Lenient, Message, Mode, Sandbox},
    provider::Model,
    remote::Address,
    store::{Entry, Session},
    system::Services,
    tools::{self, Extras, Kit, User},
    workspace::{self, Workspace},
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
    /// Each task runs as with `/auto`.
    pub is_auto: bool,
    pub resumed: Option<Session>,
    /// Whether anybody can answer questions.
    pub is_attended: bool,
    /// No front end reads the handle; all join as watchers.
    pub is_ownerless: bool,
    /// A file of servers that a client has brought.
    pub lent: Option<Source>,
    /// What the user should know of how it was set up.
    pub notices: Vec<String>,
    /// Those that it was set up by, for opening it the same way again.
    pub flags: Vec<String>,
    pub supervisor: Rc<Supervisor>,
    pub services: Rc<Services>,
}

impl Setup {
    /// A new, unattended session with the settings as they are.
    pub fn new(site: Site, models: Models, model: Model, supervisor: Rc<Supervisor>) -> Self {
        let (settings, services) = (models.settings.clone(), Rc::new(Services::new(supervisor.clone(), &site.home)));
        let (keeps_model, mode, effort, is_auto, resumed, is_attended, is_ownerless, lent, notices, flags) =
            Default::default();
        Self {
            site,
            settings,
            models,
            model,
            keeps_model,
            mode,
            effort,
            is_auto,
            resumed,
            is_attended,
            is_ownerless,
            lent,
            notices,
            flags,
            supervisor,
            services,
        }
    }
}

/// Starts serving a session on the current `LocalSet`.
pub fn open(mut setup: Setup) -> Result<(Handle, Live)> {
    let Setup { keeps_model, mode, effort, is_auto, is_attended, .. } = setup;
    let (model, resumed) = (setup.model.clone(), setup.resumed.take());
    let (handle, user, ops, hub) = connect(&setup.site.home, is_attended, setup.models.registry.redactor.clone());
    let (opener, notices) = Opener::new(setup, Rc::new(user), |_| Ok(()))?;
    notices.into_iter().for_each(|notice| opener.user.notice(notice));
    let resumed_id = resumed.as_ref().filter(|_| is_attended).map(|session| &session.header.id);
    let bookmark = resumed_id.and_then(|id| Bookmark::take(&opener.home, id));
    let name = model.name();
    let agent = opener.agent(resumed, model)?;
    {
        let mut session = agent.session.borrow_mut();
        if keeps_model && session.state.ledger.model.as_ref() != Some(&name) {
            session.record(Entry::Model(name))?;
        }
        if let Some(effort) = effort.filter(|effort| session.state.ledger.effort != Some(*effort)) {
            session.record(Entry::Effort(effort))?;
        }
    }
    mode.map_or(Ok(()), |mode| agent.set_mode(mode))?;

    let host = Rc::new(Host {
        agent: RefCell::new(agent),
        models: opener.models.clone(),
        is_auto: Cell::new(is_auto),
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
        hub,
        door: RefCell::default(),
        shown: Cell::new(bookmark.as_ref().and_then(|bookmark| bookmark.shown)),
        stirred: Default::default(),
        closed: Default::default(),
    });
    host.show_look();
    host.announce();
    bookmark.into_iter().flat_map(|bookmark| bookmark.remarks).for_each(|remark| host.user.show(remark));
    let serving = spawn(host.clone().serve(ops));
    Ok((handle, Live { host, serving }))
}

/// What all the sessions of one run have in common.
pub(super) struct Opener {
    pub home: PathBuf,
    /// Resolved, or an `ssh://` address.
    pub root: PathBuf,
    pub settings: Rc<Settings>,
    pub services: Rc<Services>,
    pub extras: Rc<Extras>,
    pub flags: Vec<String>,
    pub is_ownerless: bool,
    confinement: Option<Rc<Confinement>>,
    models: Rc<RefCell<Rc<Models>>>,
    project: Rc<RefCell<Project>>,
    supervisor: Rc<Supervisor>,
    hidden_variables: Vec<String>,
    routes: Rc<Routes>,
    user: Rc<User>,
    queue: Rc<Queue>,
}

impl Opener {
    /// Also returns what the user should know of the set-up.
    pub fn new(
        setup: Setup,
        user: Rc<User>,
        adjust: impl FnOnce(&mut Extras) -> Result<()>,
    ) -> Result<(Self, Vec<String>)> {
        let Setup { site: Site { home, workspace: root, project, abroad }, settings, models, mut notices, .. } = setup;
        check_tool_rules(&settings)?;
        let hidden_variables = models.hidden_variables();
        let (models, settings) = (Rc::new(RefCell::new(Rc::new(models))), Rc::new(settings));
        let here = if abroad.is_some() { &home } else { &root };
        let own = Workspace::new(here.clone(), home.clone(), setup.supervisor.clone(), hidden_variables.clone());
        let writable = settings.sandbox_writable.iter().map(|name| files::resolve(&own.locate(name)));
        let writable = writable.chain((settings.sandbox != Sandbox::ReadOnly).then(|| root.clone())).collect();
        let confinement = if abroad.is_some() { None } else { Confinement::new(settings.sandbox, writable)? };
        let (mut extras, more) = Extras::load(own, &project, setup.lent, &settings, &user.redactor)?;
        notices.extend(more);
        adjust(&mut extras)?;
        if let Some(Abroad { remote, reply }) = abroad {
            notices.extend(extras.go_abroad(&remote, &reply, &user.redactor)?);
            notices.extend(reply["notices"].items().iter().map(|it| format!("on {}: {}", remote.host(), it.text())));
        }
        let opener = Self {
            home,
            root,
            hidden_variables,
            routes: Rc::new(routes(&models)?),
            models,
            settings,
            extras: Rc::new(extras),
            is_ownerless: setup.is_ownerless,
            flags: setup.flags,
            confinement: confinement.map(Rc::new),
            project: Rc::new(RefCell::new(project)),
            supervisor: setup.supervisor,
            services: setup.services,
            queue: Rc::new(Queue::new(user.clone())),
            user,
        };
        Ok((opener, notices))
    }

    pub fn agent(&self, resumed: Option<Session>, model: Model) -> Result<Rc<Agent>> {
        let Self { home, settings, user, .. } = self;
        let root = &Address::of(&self.root).map_or(self.root.clone(), |it| workspace::stand_in_for(it.folder.as_ref()));
        let mut workspace =
            Workspace::new(root.clone(), home.clone(), self.supervisor.clone(), self.hidden_variables.clone());
        workspace.spill = Spill::new(home, &self.root);
        let mut places = Places::new(root, home, &workspace.spill.prefix());
        places.skill_folders = [library::Kind::Skill.users_folders(home), vec![plugins::folder(home, "")]].concat();
        places.scripts = self.extras.scripts();
        let writable = self.confinement.as_ref().map_or(Vec::new(), |it| it.writable.clone());
        places.sandbox = (settings.sandbox != Sandbox::Off).then_some((settings.sandbox, writable));
        workspace.shell.confinement.clone_from(&self.confinement);
        let mut policy = Policy::new(places, &settings.permissions, settings.approval.unwrap_or_default())?;
        if resumed.as_ref().is_some_and(Session::needs_prompt) {
            user.notice("the first line of this session's log is damaged, so it gets today's instructions");
        }
        let mut session = resumed.unwrap_or_else(|| Session::new(home, &self.root, user.redactor.clone()));
        policy.mode = session.state.ledger.mode;
        session.damage.take().into_iter().for_each(|damage| user.notice(damage));
        workspace.shell.count_on_from(session.state.ledger.tasks.iter().map(|task| task.number).max().unwrap_or(0));
        let (rules, megabytes) = (policy.clone(), settings.checkpoint_mb.unwrap_or(DEFAULT_CHECKPOINT_MB));
        let may_read = Arc::new(move |path: &Path| rules.may_list(path));
        let checkpoints = Checkpoints::new(home, root, u64::from(megabytes) << 20, may_read, self.supervisor.clone());
        let (project, routes, extras) = (self.project.clone(), self.routes.clone(), self.extras.clone());
        let shared =
            Rc::new(Shared::new(settings.clone(), project, policy, checkpoints, routes, extras, self.services.clone()));
        let (user, queue, kit) = (user.clone(), self.queue.clone(), Kit::default());
        let agent = Agent::new(Parts { shared, session, model, workspace, user, queue, kit, parent: None });
        agent.give_prompt("")?;
        self.settle_in(&agent).map(|()| agent)
    }

    fn settle_in(&self, agent: &Agent) -> Result<()> {
        let (mut session, model) = (agent.session.borrow_mut(), agent.model.borrow());
        // At four bytes to the token.
        if model.facts.window.is_some_and(|window| session.header.system.len() as u64 / 2 > window) {
            self.user.notice(format!(
                "the instruction files fill over half of the window of {}; shorten them, or use a larger model",
                model.name()
            ));
        }
        let here = self.root.display().to_string();
        let there = session.workspace();
        if there != here {
            agent.follow_from(there);
            self.user.notice(format!("this session now works in {here}"));
            session.record(Entry::Message(Message::Note(format!("The workspace is now {here}."))))?;
            session.record(Entry::Workspace(here))?;
        }
        Ok(())
    }
}

/// `models` is the host's, which `/provider` may replace.
pub(super) fn routes(models: &Rc<RefCell<Rc<Models>>>) -> Result<Routes> {
    let (now, later) = (models.borrow().clone(), models.clone());
    let find = |setting: &str, name: &str| now.unasked(name).with_context(|| format!("in the setting `{setting}`"));
    let route = |role: &str, name: &Option<String>| {
        name.as_ref().map(|name| find(&format!("routing.{role}"), name)).transpose()
    };
    let Routing { plan, summary, subagent, .. } = &now.settings.routing;
    Ok(Routes {
        plan: route("plan", plan)?,
        summary: route("summary", summary)?,
        subagent: route("subagent", subagent)?,
        fallbacks: now.settings.fallback.iter().map(|name| find("fallback", name)).collect::<Result<_>>()?,
        find: Box::new(move |name| {
            let model = later.borrow().unasked(name)?;
            ensure!(model.provider.is_usable(), model.provider.key_problem());
            Ok(model)
        }),
    })
}

/// A misspelled deny rule would otherwise protect nothing, silently.
pub(super) fn check_tool_rules(settings: &Settings) -> Result<()> {
    let permissions = &settings.permissions;
    for rule in permissions.allow.iter().chain(&permissions.ask).chain(&permissions.deny) {
        ensure!(
            *rule != Rule::Tool("use_tool".into()),
            "a rule for use_tool has no effect; name the tool that it would call"
        );
        if matches!(rule, Rule::Tool(name) if !tools::is_added(name) && tools::names().all(|known| known != name)) {
            bail!(
                "the rule {rule} names no tool; write Bash({rule}:*) for a command, or use one of {}",
                tools::names().collect::<Vec<_>>().join(", ")
            );
        }
    }
    Ok(())
}
