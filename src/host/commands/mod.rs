//! Slash commands, written once for every front end. One table drives them, their completion and `/help`.

mod device;
mod diff;
mod extensions;
mod library;
mod memory;
mod queue;
mod reports;
mod schedule;
mod sessions;
mod settings;
mod show;
mod tasks;
mod undo;
mod work;

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::LocalBoxFuture;

use super::Host;
use crate::{
    agent::{Task, Wish},
    protocol::{Choice, Event, Mode, Report, Request, words::split_first},
    store::Manner,
};
use Run::{Alone, Front, Later, Now, Start, Whole};
pub(super) use extensions::run_for_servers;
pub(super) use sessions::copy_session;
use settings::Setting;
pub use undo::finish_first as finish_going_back;

type Slow = for<'a> fn(&'a Host, &'a str) -> LocalBoxFuture<'a, Result<Report>>;

enum Run {
    Now(fn(&Host, &str) -> Result<Report>),
    /// For an argument that is an entry itself, where a leading space means that it is no command.
    Untrimmed(fn(&Host, &str) -> Result<Report>),
    Later(Slow),
    /// Cannot run beside a turn.
    Alone(Slow),
    /// Nor be interrupted.
    Whole(Slow),
    Continue,
    Setting(&'static Setting),
    /// With text after it, that is the first task in the mode.
    Mode(Mode),
    /// May start a turn.
    Start(fn(&Host, &str) -> Result<Outcome>),
    /// Is for the front end to carry out.
    Front(Request),
}

struct Command {
    name: &'static str,
    argument: &'static str,
    about: &'static str,
    run: Run,
    /// What its argument may be.
    values: fn(&Host) -> Vec<Choice>,
}

const fn command(name: &'static str, argument: &'static str, about: &'static str, run: Run) -> Command {
    Command { name, argument, about, run, values: |_| Vec::new() }
}

impl Command {
    const fn completed_by(mut self, values: fn(&Host) -> Vec<Choice>) -> Self {
        self.values = values;
        self
    }
}

#[rustfmt::skip]
static COMMANDS: &[Command] = &[
    command("help", "", "list the commands", Now(help)),
    command("model", "[NAME]", "change the model", Later(|host, name| Box::pin(settings::model(host, name))))
        .completed_by(settings::known_models),
    command("provider", "[NAME]", "set one up", Later(|host, name| Box::pin(settings::provider(host, name))))
        .completed_by(settings::provider_names),
    command("effort", "[LEVEL]", "how hard it reasons", Run::Setting(&settings::EFFORT)),
    command("approval", "[LEVEL]", "what runs unasked", Run::Setting(&settings::APPROVAL)),
    command("build", "[TASK]", "edit and run things", Run::Mode(Mode::Build)),
    command("plan", "[TASK]", "only read, and plan", Run::Mode(Mode::Plan)),
    command("explore", "[TASK]", "only read, and answer", Run::Mode(Mode::Explore)),
    command("auto", "[TASK]", "until the checks pass", Start(work::auto)),
    command("tasks", "[N]", "sub-agents and jobs", Later(|host, what| Box::pin(tasks::run(host, what))))
        .completed_by(tasks::choices),
    command("queue", "[TASK]", "prompts for afterwards", Run::Untrimmed(queue::run)).completed_by(queue::actions),
    command("schedule", "[WHEN]", "prompts for later", Now(schedule::run)).completed_by(schedule::forms),
    command("continue", "[N]", "go on after a stop", Run::Continue),
    command("undo", "", "take back the last turn", Whole(|host, _| Box::pin(undo::undo(host)))),
    command("redo", "", "take back an undo", Whole(|host, _| Box::pin(undo::redo(host)))),
    command("checkpoint", "[NAME]", "mark this moment", Whole(|host, name| Box::pin(undo::checkpoint(host, name)))),
    command("checkpoints", "", "moments to go back to", Later(|host, _| Box::pin(undo::list(host)))),
    command("restore", "[N|NAME]", "go back to one", Whole(|host, which| Box::pin(undo::restore(host, which))))
        .completed_by(undo::marks),
    command("diff", "[WHAT]", "what the agent changed", Later(|host, what| Box::pin(diff::run(host, what))))
        .completed_by(diff::subjects),
    command("compact", "[FOCUS]", "shorten the context", Alone(|host, focus| Box::pin(sessions::compact(host, focus)))),
    command("new", "", "start a new session", Alone(|host, _| Box::pin(async { sessions::new(host) }))),
    command("resume", "[WORDS]", "open an earlier session", Alone(|host, id| Box::pin(sessions::resume(host, id))))
        .completed_by(sessions::listed),
    command("fork", "[NAME]", "go on in a copy of it", Alone(|host, name| Box::pin(async { sessions::fork(host, name) }))),
    command("rename", "NAME", "name this session", Now(sessions::rename)),
    command("status", "", "session and settings", Now(reports::status)),
    command("cost", "", "tokens and money spent", Now(reports::cost)),
    command("context", "", "what fills the window", Now(reports::context)),
    command("show", "[WHAT]", "a call's whole output", Now(show::run)).completed_by(show::subjects),
    command("copy", "[code]", "copy the last answer", Later(|host, what| Box::pin(show::copy(host, what))))
        .completed_by(|_| vec![Choice::new("code", "only its last code block")]),
    command("paste", "", "the phone's clipboard", Later(|host, _| Box::pin(device::paste(host)))),
    command("voice", "", "dictate a prompt", Later(|host, _| Box::pin(device::voice(host)))),
    command("open", "[URL]", "a link or a dev server", Later(|host, url| Box::pin(device::open(host, url))))
        .completed_by(device::links),
    command("forward", "[PORT]", "a port of the --ssh host", Later(|host, port| Box::pin(device::forward(host, port)))),
    command("doctor", "", "check your set-up", Later(|host, _| Box::pin(device::doctor(host)))),
    command("init", "[HINT]", "write AGENTS.md", Start(work::init)),
    command("review", "[WHAT]", "look for faults", Start(work::review)),
    command("commit", "[HINT]", "commit the changes", Start(work::commit)),
    command("remember", "FACT", "-g: for all projects", Later(|host, fact| Box::pin(memory::remember(host, fact)))),
    command("memory", "[WORDS]", "list or forget facts", Later(|host, words| Box::pin(memory::browse(host, words))))
        .completed_by(memory::actions),
    command("flush", "", "save what was learnt", Alone(|host, _| Box::pin(memory::flush(host)))),
    command("dream", "", "tidy the memory", Alone(|host, _| Box::pin(memory::dream(host)))),
    command("skills", "[WORDS]", "with agents, commands", Now(library::list)),
    command("skill", "NAME", "load a skill", Start(library::load)).completed_by(library::skills),
    command("mcp", "[WHAT]", "MCP servers", Alone(|host, what| Box::pin(extensions::mcp(host, what))))
        .completed_by(extensions::server_choices),
    command("plugins", "[WHAT]", "list or install them", Alone(|host, what| Box::pin(extensions::plugins(host, what))))
        .completed_by(extensions::plugin_choices),
    command("theme", "[NAME]", "change the colours", Run::Setting(&settings::THEME)),
    command("keymap", "[NAME]", "emacs or vi editing", Run::Setting(&settings::KEYMAP)),
    command("keys", "", "list the keys", Front(Request::ListKeys)),
    command("clear", "", "clear the screen", Front(Request::Clear)),
    command("detach", "", "leave it running", Front(Request::Detach)),
    command("exit", "", "leave", Front(Request::Exit)),
];

const ALIASES: [(&str, &str); 2] = [("quit", "exit"), ("plugin", "plugins")];

pub enum Outcome {
    Report(Report),
    Task(Task),
}

pub struct Invocation<'a> {
    name: &'a str,
    argument: &'a str,
    /// It comes from a file.
    is_custom: bool,
}

impl Outcome {
    /// A turn for a command that stands for instructions. The conversation shows the command itself.
    fn briefed(name: &str, argument: &str, brief: String, manner: Manner) -> Self {
        let text = format!("/{name} {argument}").trim_end().into();
        Self::Task(Task::Prompt(Wish { text, brief: Some(brief), manner, ..Wish::default() }))
    }
}

fn find(name: &str) -> Option<&'static Command> {
    let name = ALIASES.iter().find(|(alias, _)| name.eq_ignore_ascii_case(alias)).map_or(name, |(_, own)| own);
    COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name))
}

/// `/etc/hosts is wrong` and `/api-v2 gives 404` are prompts, not commands.
pub(super) fn parse<'a>(host: &Host, text: &'a str) -> Option<Invocation<'a>> {
    let line = text.trim_end().strip_prefix('/')?;
    let (name, argument) = split_first(line);
    let is_word = || {
        !name.is_empty()
            && name.chars().all(|letter| letter.is_ascii_alphabetic())
            && !Path::new("/").join(name).exists()
    };
    let is_custom = find(name).is_none() && (name.starts_with("mcp__") || library::has_command(host, name));
    (is_custom || find(name).is_some() || is_word()).then_some(Invocation { name, argument, is_custom })
}

impl Invocation<'_> {
    pub fn needs_own_turn(&self) -> bool {
        match find(self.name).map(|command| &command.run) {
            Some(Alone(_) | Whole(_) | Run::Continue | Start(_)) => true,
            Some(Run::Mode(_)) => !self.argument.trim().is_empty(),
            _ => self.is_custom,
        }
    }

    /// Whoever wants a turn taken back does not want it to go on.
    pub fn stops_turn(&self) -> bool {
        self.must_finish() && !self.name.eq_ignore_ascii_case("checkpoint")
    }

    pub fn must_finish(&self) -> bool {
        find(self.name).is_some_and(|command| matches!(command.run, Whole(_)))
    }

    pub(super) async fn run(self, host: &Host) -> Result<Outcome> {
        let (name, argument) = (self.name, self.argument.trim());
        if self.is_custom && name.starts_with("mcp__") {
            return Box::pin(extensions::prompt(host, name, argument)).await;
        } else if self.is_custom {
            return library::run_command(host, name, argument);
        }
        let command = find(name).ok_or_else(|| unknown(host, name))?;
        ensure!(argument.is_empty() || !command.argument.is_empty(), "/{} takes no text; send it alone", command.name);
        let report = match &command.run {
            Now(run) => run(host, argument)?,
            Run::Untrimmed(run) => run(host, self.argument)?,
            Later(run) | Alone(run) | Whole(run) => run(host, argument).await?,
            Run::Continue => {
                let steps = (!argument.is_empty()).then(|| argument.parse()).transpose();
                let steps = steps.map_err(|_| anyhow!("write /continue, or /continue N for at most N steps"))?;
                return Ok(Outcome::Task(Task::Continue(steps)));
            }
            Run::Setting(setting) => setting.run(host, command.name, argument).await?,
            Run::Mode(mode) => {
                host.agent().set_mode(*mode)?;
                if !argument.is_empty() {
                    return Ok(Outcome::Task(Task::Prompt(Wish { text: argument.into(), ..Wish::default() })));
                }
                Report::Text(format!("mode: {mode}"))
            }
            Start(run) => return run(host, argument),
            Front(request) => {
                host.user.show(Event::Request { request: request.clone() });
                Report::Nothing
            }
        };
        Ok(Outcome::Report(report))
    }
}

fn unknown(host: &Host, name: &str) -> anyhow::Error {
    let distance = |choice: &Choice| strsim::osa_distance(&choice.value[1..], &name.to_lowercase());
    let is_comparable = |choice: &Choice| choice.value.len().abs_diff(name.len()) <= 3;
    match names(host).into_iter().filter(is_comparable).min_by_key(distance).filter(|nearest| distance(nearest) <= 2) {
        Some(nearest) => anyhow!("there is no command /{name}; try {}, or /help for the list", nearest.value),
        None => anyhow!("there is no command /{name}; /help lists them"),
    }
}

pub(super) fn names(host: &Host) -> Vec<Choice> {
    let own = COMMANDS.iter().map(|command| Choice::new(format!("/{}", command.name), command.about));
    own.chain(library::commands(host)).collect()
}

pub(super) fn names_without_terminal(host: &Host) -> Vec<Choice> {
    let needs_one = |name: &str| {
        ["theme", "keymap", "copy", "paste", "voice"].contains(&name)
            || find(name).is_some_and(|it| matches!(it.run, Front(_)))
    };
    names(host).into_iter().filter(|choice| !needs_one(&choice.value[1..])).collect()
}

pub(super) async fn values(host: &Host, name: &str) -> Vec<Choice> {
    if name.eq_ignore_ascii_case("model") {
        settings::prepare_completion(host).await;
    }
    match find(name) {
        Some(Command { run: Run::Setting(setting), .. }) => setting.choices(host),
        command => command.map_or(Vec::new(), |command| (command.values)(host)),
    }
}

fn help(host: &Host, _: &str) -> Result<Report> {
    let usage = |command: &Command| format!("/{} {}", command.name, command.argument).trim_end().to_owned();
    let commands = COMMANDS.iter().map(|command| (usage(command), command.about.to_owned()));
    let commands = commands.chain(library::usages(host));
    let others = [("@PATH", "attach a file"), ("!COMMAND", "run it, share the output")];
    Ok(Report::Rows(commands.chain(others.map(|(usage, about)| (usage.into(), about.into()))).collect()))
}
