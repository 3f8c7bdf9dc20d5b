//! What the model can do. A tool turns arguments into an `Action` that declares its effects before it runs.
//! No tool decides whether it may run, and none knows a provider or a front end.

mod arguments;
mod ask_user;
mod asker;
mod bash;
mod code;
mod discover;
mod extras;
mod files;
mod job;
mod kit;
mod mcp;
mod memory;
mod post;
mod relay;
mod search;
mod skills;
mod sql;
mod task;
mod templates;
mod term;
mod todo;
mod user;
mod verify;
mod views;
mod web;

use std::{
    cell::RefCell,
    future::Future,
    path::PathBuf,
    rc::{Rc, Weak},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use arguments::{Arguments, Parameter};
pub use asker::Asker;
pub use bash::users_command;
pub use discover::added_entries;
pub use extras::Extras;
pub use kit::Kit;
pub use post::{Post, post};
pub use task::Order;
pub use user::User;
pub use verify::{NO_CHECKS, verification};
pub use views::{View, views};

use crate::{
    config::Settings,
    policy::Policy,
    protocol::{Effect, Event, Image, ToolList, ToolSpec, counted},
    store::{Entry, Session},
    system::Services,
    workspace::Workspace,
};

const TOOLS: &[Tool] = &[
    files::READ,
    files::WRITE,
    files::EDIT,
    bash::BASH,
    search::GREP,
    search::GLOB,
    discover::FIND_TOOLS,
    discover::USE_TOOL,
    job::JOB,
    todo::TODO,
    ask_user::ASK_USER,
    code::CODE_SEARCH,
    code::REPO_MAP,
    verify::VERIFY,
    task::TASK,
    skills::USE_SKILL,
    skills::SAVE_SKILL,
    memory::REMEMBER,
    web::WEB_FETCH,
    web::WEB_SEARCH,
    sql::RUN_SQL,
    templates::SAVE_TOOL,
    term::TERM,
];

struct Tool {
    name: &'static str,
    /// Other agents' names for it, which models use from habit.
    aliases: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    /// The smallest list that has it. In none, it is only found on demand.
    list: Option<ToolList>,
    prepare: fn(Arguments, Context) -> Result<Action>,
}

impl Tool {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.name.into(),
            description: self.description.into(),
            parameters: arguments::schema(self.parameters),
        }
    }
}

/// What one call may use.
#[derive(Clone)]
pub struct Context {
    pub call_id: String,
    pub workspace: Rc<Workspace>,
    /// The root of the user's own workspace, also for an agent in a worktree.
    pub project: PathBuf,
    pub user: Rc<User>,
    /// For searches, which meet files that no effect could name beforehand.
    pub policy: Arc<Policy>,
    /// To read. What a call changes in it goes in its `Output`.
    pub session: Rc<RefCell<Session>>,
    pub settings: Rc<Settings>,
    /// The most bytes that a result should have.
    pub max_output: usize,
    pub takes_pdfs: bool,
    pub kit: Rc<Kit>,
    pub extras: Rc<Extras>,
    pub services: Rc<Services>,
    pub caller: Weak<dyn Caller>,
    pub cancel: CancellationToken,
}

/// What a call may ask of the agent that makes it.
pub trait Caller {
    /// Passes the gate with effects that only came to light while the call ran. The action itself is not run.
    fn permit(self: Rc<Self>, action: Action, cancel: CancellationToken) -> LocalBoxFuture<'static, Result<()>>;

    fn delegate(
        self: Rc<Self>,
        orders: Vec<Order>,
        call_id: String,
        cancel: CancellationToken,
    ) -> LocalBoxFuture<'static, Result<Output>>;

    /// What `added_entries` gives on the machine that holds the workspace.
    fn far_tools(self: Rc<Self>, query: String, cancel: CancellationToken) -> LocalBoxFuture<'static, Result<Value>>;
}

impl Context {
    async fn permit(&self, tool: &Tool, subject: &str, effect: Effect) -> Result<()> {
        let action = Action::new(tool, subject, vec![effect], async { Ok(Output::default()) });
        self.caller()?.permit(action, self.cancel.clone()).await
    }

    fn caller(&self) -> Result<Rc<dyn Caller>> {
        self.caller.upgrade().context("the session is over")
    }

    fn show_progress(&self, text: String) {
        self.user.tell(Event::ToolOutput { id: self.call_id.clone(), text });
    }
}

/// A call that is ready, and has touched nothing yet.
pub struct Action {
    pub tool: String,
    /// Its arguments after repair, if there is a hook to see them.
    pub input: Option<Value>,
    /// A hook's reason to ask the user.
    pub doubt: Option<String>,
    /// What it is about, in a line: the path or the command.
    pub subject: String,
    pub effects: Vec<Effect>,
    /// Works out the diff for an approval. It reads files, so policy is asked first.
    pub preview: Option<Box<dyn Fn() -> Result<String>>>,
    pub run: LocalBoxFuture<'static, Result<Output>>,
}

impl Action {
    fn new(
        tool: &Tool,
        subject: impl Into<String>,
        effects: Vec<Effect>,
        run: impl Future<Output = Result<Output>> + 'static,
    ) -> Self {
        Self::named(tool.name.into(), subject.into(), effects, run)
    }

    fn named(
        tool: String,
        subject: String,
        effects: Vec<Effect>,
        run: impl Future<Output = Result<Output>> + 'static,
    ) -> Self {
        Self { tool, input: None, doubt: None, subject, effects, preview: None, run: Box::pin(run) }
    }
}

#[derive(Default)]
pub struct Output {
    pub text: String,
    pub is_error: bool,
    /// For the user, such as `exit 1`.
    pub summary: String,
    pub image: Option<Image>,
    pub diff: Option<String>,
    /// A change to the session's state.
    pub entry: Option<Entry>,
    /// Policy or the user did not let it run.
    pub is_refused: bool,
    /// More to tell the model, which changes nothing and may take a while.
    pub afterword: Option<LocalBoxFuture<'static, Option<String>>>,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }.summed_up("failed")
    }

    pub fn refusal(why: impl Into<String>) -> Self {
        Self { is_refused: true, ..Self::error(why).summed_up("not run") }
    }

    pub fn summed_up(self, summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    /// Sums it up by its count of lines, without the tool's own remarks.
    fn counted(self, noun: &str) -> Self {
        let lines = self.text.lines().filter(|line| !(line.starts_with('[') && line.ends_with(']'))).count();
        self.summed_up(counted(lines, noun))
    }
}

/// What `task` is about to do for an order that wants a worktree.
pub fn worktree_action(subject: &str) -> Action {
    Action::new(&task::TASK, subject, vec![Effect::Worktree], async { Ok(Output::default()) })
}

/// Whether it may name a tool that the user has added, here or in another project.
pub fn is_added(name: &str) -> bool {
    name.starts_with("mcp__") || name.starts_with(templates::PREFIX)
}

/// termigo's own.
pub fn specs() -> impl Iterator<Item = ToolSpec> {
    TOOLS.iter().map(Tool::spec)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    TOOLS.iter().map(|tool| tool.name)
}

/// `functions.read`, `default_api:read`, `read<|channel|>commentary`
fn bare(name: &str) -> &str {
    name.split('<').next().and_then(|name| name.rsplit(['.', ':']).next()).unwrap_or(name)
}

/// Repairs what can be repaired. The error for the rest tells the model how to call the tool.
pub fn prepare(name: &str, given: Map<String, Value>, context: Context) -> Result<Action> {
    let bare = bare(name);
    let (extras, has_hooks) = (context.extras.clone(), !context.extras.hooks.0.is_empty());
    let added = match extras.servers.split(name).or_else(|| extras.servers.split(bare)) {
        Some(found) => {
            Some(found.and_then(|(server, name)| mcp::prepare(server, name, given.clone(), context.clone())))
        }
        None => templates::prepare(bare, &given, &context),
    };
    if let Some(action) = added.transpose()?.filter(|action| context.kit.has(&action.tool)) {
        return Ok(Action { input: has_hooks.then(|| given.into()), ..action });
    }
    let tool = context.kit.tools().find(|tool| tool.is_called(bare)).with_context(|| {
        format!(
            "There is no tool {name}. The tools are: {}.",
            Vec::from_iter(context.kit.tools().map(|tool| tool.name)).join(", ")
        )
    })?;
    let arguments = Arguments::repair(tool.parameters, given).map_err(|problem| tool.misuse(&problem))?;
    let input = has_hooks.then(|| arguments.0.clone());
    // Through `use_tool`, the inner call's count.
    (tool.prepare)(arguments, context).map(|action| Action { input: action.input.or(input), ..action })
}

impl Tool {
    fn is_called(&self, name: &str) -> bool {
        arguments::is_called(name, self.name, self.aliases)
    }

    fn misuse(&self, problem: &str) -> anyhow::Error {
        anyhow::anyhow!("{problem}. The arguments of {} are: {}", self.name, arguments::schema(self.parameters))
    }
}
