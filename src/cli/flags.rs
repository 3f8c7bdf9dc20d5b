//! One table of flags drives parsing, `--help`, the man page and the completions.

use std::{ffi::OsString, fmt::Display, num::NonZeroU32, str::FromStr};

use lexopt::{Arg, Parser, ValueExt};

use super::{
    Usage,
    subcommand::{Given, SUBCOMMANDS},
};
use crate::{
    config::{Dollars, Permissions},
    front::headless::Format,
    host::Resume,
    protocol::{Approval, Effort, Mode, Sandbox, words::has_word},
    remote::Address,
};

#[derive(Default)]
pub enum Task {
    #[default]
    Chat,
    Help,
    Version,
    FarEnd,
    Subcommand(Given),
}

#[derive(Default)]
pub struct Flags {
    pub task: Task,
    pub prompt: Option<String>,
    pub is_headless: bool,
    pub format: Format,
    pub model: Option<String>,
    /// Empty for the default model.
    pub local: Option<String>,
    pub effort: Option<Effort>,
    pub resume: Option<Resume>,
    pub mode: Option<Mode>,
    pub max_turns: Option<NonZeroU32>,
    pub max_cost: Option<Dollars>,
    pub approval: Option<Approval>,
    pub sandbox: Option<Sandbox>,
    pub permissions: Permissions,
    pub is_auto: bool,
    pub trust: bool,
    pub ssh: Option<Address>,
    pub may_install: bool,
    /// Those that set a session up, as they could be given again.
    pub spelled: Vec<String>,
}

impl Flags {
    pub fn is_conversation(&self) -> bool {
        match &self.task {
            Task::Chat => !self.is_headless,
            Task::Subcommand(given) => given.subcommand.name == "attach",
            Task::Help | Task::Version | Task::FarEnd => false,
        }
    }
}

/// Those that set a session up, which a subcommand that opens sessions takes too.
const FOR_SESSIONS: &str = "model local effort mode auto max-turns max-cost approval sandbox yolo allow deny trust";

pub struct Flag {
    pub short: Option<char>,
    pub long: &'static str,
    /// Empty for a switch, and in brackets if it may be left out.
    pub value: &'static str,
    /// What a shell offers as the value.
    pub choices: &'static [&'static str],
    pub about: &'static str,
    set: fn(&mut Flags, &str) -> Result<(), String>,
}

const fn flag(
    short: Option<char>,
    long: &'static str,
    value: &'static str,
    about: &'static str,
    set: fn(&mut Flags, &str) -> Result<(), String>,
) -> Flag {
    Flag { short, long, value, choices: &[], about, set }
}

impl Flag {
    const fn of(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    pub fn named(given: &Arg) -> Option<&'static Self> {
        FLAGS.iter().find(|flag| *given == Arg::Long(flag.long) || flag.short.map(Arg::Short).as_ref() == Some(given))
    }

    pub fn is_optional(&self) -> bool {
        self.value.strip_prefix('[').is_some_and(|rest| !rest.contains('['))
    }

    pub fn is_for_sessions(&self) -> bool {
        has_word(FOR_SESSIONS, self.long)
    }

    /// Takes its value from the parser, if it has one.
    pub fn apply(&self, parser: &mut Parser, flags: &mut Flags) -> Result<(), lexopt::Error> {
        let value = match self.value {
            "" => OsString::new(),
            _ if self.is_optional() => {
                parser.optional_value().or_else(|| parser.try_raw_args()?.next_if(names_model)).unwrap_or_default()
            }
            _ => parser.value()?,
        };
        let (value, long) = (value.string()?, self.long);
        // Trust is given once, to the files as they are.
        if self.is_for_sessions() && long != "trust" {
            flags.spelled.push(if value.is_empty() { format!("--{long}") } else { format!("--{long}={value}") });
        }
        Ok((self.set)(flags, &value).map_err(|problem| format!("--{long}: {problem}"))?)
    }
}

fn put<T>(slot: &mut T, value: T) -> Result<(), String> {
    *slot = value;
    Ok(())
}

fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|problem: T::Err| problem.to_string())
}

#[rustfmt::skip]
pub const FLAGS: &[Flag] = &[
    flag(Some('p'), "print", "", "do one task and print the answer", |f, _| put(&mut f.is_headless, true)),
    flag(Some('m'), "model", "PROVIDER/MODEL", "see `termigo models`", |f, v| put(&mut f.model, Some(v.into()))),
    flag(None, "local", "[FILE.gguf|OWNER/REPO]", "run a model here, on llama.cpp", |f, v| put(&mut f.local, Some(v.into()))),
    flag(None, "effort", "LEVEL", "none, minimal, low, medium, high,\nxhigh or max", |f, v| put(&mut f.effort, Some(parsed(v)?)))
        .of(Effort::WORDS),
    flag(Some('c'), "continue", "", "resume this folder's last session", |f, _| put(&mut f.resume, Some(Resume::Latest))),
    flag(Some('r'), "resume", "ID", "resume that session", |f, v| put(&mut f.resume, Some(Resume::Id(v.into())))),
    flag(None, "mode", "build|plan|explore", "plan and explore only read", |f, v| put(&mut f.mode, Some(parsed(v)?))).of(Mode::WORDS),
    flag(None, "auto", "", "work until the project's checks pass", |f, _| put(&mut f.is_auto, true)),
    flag(None, "max-turns", "N", "stop after N model calls", |f, v| {
        put(&mut f.max_turns, Some(v.parse().map_err(|_| format!("{v:?} is not a whole number above 0"))?))
    }),
    flag(None, "max-cost", "DOLLARS", "stop a turn that has cost that much", |f, v| {
        put(&mut f.max_cost, Some(v.trim_start_matches('$').parse().unwrap_or(0.0).try_into()?))
    }),
    flag(None, "approval", "ask|edits|all", "what runs unasked: reading, also\nedits (default), all but deleting", |f, v| {
        put(&mut f.approval, Some(parsed(v)?))
    }).of(Approval::WORDS),
    flag(None, "sandbox", "PROFILE", "hold commands to workspace,\nno-network or read-only; or off", |f, v| put(&mut f.sandbox, Some(parsed(v)?)))
        .of(Sandbox::WORDS),
    flag(None, "yolo", "", "never ask; deny rules still hold", |f, _| put(&mut f.approval, Some(Approval::Yolo))),
    flag(None, "allow", "RULE", "such as 'Bash(cargo test:*)'", |f, v| parsed(v).map(|rule| f.permissions.allow.push(rule))),
    flag(None, "deny", "RULE", "such as 'Read(secrets/**)'", |f, v| parsed(v).map(|rule| f.permissions.deny.push(rule))),
    flag(None, "trust", "", "accept this project's settings", |f, _| put(&mut f.trust, true)),
    flag(None, "ssh", "[USER@]HOST[:DIR]", "work there; the keys stay here", |f, v| put(&mut f.ssh, Some(parsed(v)?))),
    flag(None, "ssh-install", "", "put termigo on that host unasked", |f, _| put(&mut f.may_install, true)),
    flag(None, "serve-workspace", "", "what --ssh runs on the host", |f, _| put(&mut f.task, Task::FarEnd)),
    flag(None, "output-format", "FORMAT", "with -p: text, json or stream-json", |f, v| put(&mut f.format, parsed(v)?))
        .of(&["text", "json", "stream-json"]),
    flag(Some('h'), "help", "", "show this", |f, _| put(&mut f.task, Task::Help)),
    flag(Some('V'), "version", "", "show the version", |f, _| put(&mut f.task, Task::Version)),
];

/// Laid out for 44 columns.
const INTRODUCTION: &str = "\
termigo: a small AI coding agent

termigo [PROMPT]     talk with it
termigo -p PROMPT    one task; piped input
                     is attached
";

const HINT: &str = "
@path in a prompt attaches a file, and
/help lists the commands.
";

pub fn help() -> String {
    let subcommands =
        SUBCOMMANDS.iter().map(|subcommand| format!("termigo {:13}{}\n", subcommand.name, subcommand.about));
    let describe = |Flag { short, long, value, about, .. }: &Flag| {
        let name = format!("{}--{long} {value}", short.map_or(String::new(), |short| format!("-{short}, ")));
        format!("\n{}\n    {}", name.trim_end(), about.replace('\n', "\n    "))
    };
    [INTRODUCTION.into()]
        .into_iter()
        .chain(subcommands)
        .chain([HINT.into()])
        .chain(FLAGS.iter().map(describe))
        .collect()
}

pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Flags, Usage> {
    let mut arguments = arguments.peekable();
    let first = arguments.peek();
    match SUBCOMMANDS.iter().find(|subcommand| first.is_some_and(|first| first == subcommand.name)) {
        Some(subcommand) => match subcommand.parse(arguments.skip(1).collect()) {
            Ok(given) => Ok(Flags { task: Task::Subcommand(given), ..Flags::default() }),
            Err(error) => Err(Usage(format!("{error}; see termigo {} --help", subcommand.name))),
        },
        None => read(&mut Parser::from_args(arguments)).map_err(|error| Usage(format!("{error}; see termigo --help"))),
    }
}

fn read(parser: &mut Parser) -> Result<Flags, lexopt::Error> {
    let mut flags = Flags::default();
    let mut words = Vec::new();
    loop {
        // A prompt may start with a dash, as a list does.
        let is_prose = |next: &std::ffi::OsStr| {
            next.to_string_lossy().split('=').next().is_some_and(|start| start.contains(char::is_whitespace))
        };
        if let Some(prose) = parser.try_raw_args().and_then(|mut rest| rest.next_if(is_prose)) {
            words.push(prose.to_string_lossy().into_owned());
            continue;
        }
        match parser.next()? {
            None => break,
            Some(Arg::Value(word)) => words.push(word.to_string_lossy().into_owned()),
            Some(given) => Flag::named(&given).ok_or_else(|| given.unexpected())?.apply(parser, &mut flags)?,
        }
    }
    if !flags.is_headless && flags.resume.is_none() {
        let named = |name: &String| SUBCOMMANDS.iter().find(|subcommand| subcommand.name == name);
        match words.as_slice() {
            [help] if help == "help" => flags.task = Task::Help,
            [help, name] if help == "help" => {
                let given = named(name).map(|subcommand| subcommand.parse(vec!["--help".into()])).transpose()?;
                flags.task = given.map_or(Task::Chat, Task::Subcommand);
            }
            [word] => near_miss(word).map_or(Ok(()), Err)?,
            _ => {}
        }
    }
    flags.prompt = Some(words.join(" ")).filter(|prompt| !prompt.trim().is_empty());
    if flags.format != Format::Text && !flags.is_headless {
        return Err("--output-format needs -p".into());
    }
    if flags.may_install && flags.ssh.is_none() && flags.resume.is_none() {
        return Err("--ssh-install needs --ssh".into());
    }
    reconcile(&mut flags).map(|()| flags)
}

pub fn reconcile(flags: &mut Flags) -> Result<(), lexopt::Error> {
    if flags.is_auto && *flags.mode.get_or_insert(Mode::Build) != Mode::Build {
        return Err("--auto changes files, which plan and explore mode do not".into());
    }
    if flags.local.is_some() && flags.model.is_some() {
        return Err("--local and --model each choose the model, so give only one".into());
    }
    Ok(())
}

/// Sent to a model, a mistyped subcommand would cost money.
fn near_miss(word: &str) -> Option<String> {
    let is_near = |name: &&str| strsim::osa_distance(name, word) <= 1 || (word, *name) == ("upgrade", "update");
    let meant = match word {
        "uninstall" => "run the installer with --uninstall".into(),
        _ => format!(
            "write `termigo {}`, with any options after it",
            SUBCOMMANDS.iter().map(|it| it.name).find(is_near)?
        ),
    };
    Some(format!("{word} is no task; {meant}"))
}

/// Tells the value of `--local` from a prompt after it.
fn names_model(word: &std::ffi::OsStr) -> bool {
    let word = word.to_string_lossy();
    word.to_lowercase().ends_with(".gguf")
        || (word.contains('/') && !word.starts_with(['-', '/']) && !word.contains(char::is_whitespace))
}
