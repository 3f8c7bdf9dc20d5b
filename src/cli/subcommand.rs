//! The subcommands. One table drives their parsing, their help, the man page and the completions.

use std::{ffi::OsString, rc::Rc};

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use lexopt::{Arg, Parser, ValueExt};

use super::{
    Usage, attach, config, doctor,
    flags::{self, Flag, Flags},
    init, login, manual, mcp, models, plugin, serve, service, sessions, skill, smoke, telegram, term, update,
};

pub static SUBCOMMANDS: &[Subcommand] = &[
    sessions::SESSIONS,
    attach::ATTACH,
    serve::SERVE,
    serve::ACP,
    telegram::TELEGRAM,
    service::SERVICE,
    term::TERM,
    models::MODELS,
    config::CONFIG,
    init::INIT,
    login::LOGIN,
    login::LOGOUT,
    mcp::MCP,
    plugin::PLUGIN,
    skill::SKILL,
    doctor::DOCTOR,
    smoke::SMOKE,
    update::UPDATE,
    manual::COMPLETIONS,
];

const SHORT_OPTIONS: [(char, &str); 4] = [('m', "model"), ('e', "env"), ('H', "header"), ('y', "yes")];

/// Among a subcommand's words, it takes the flags that set a session up.
pub const SESSION_FLAGS: (&str, &str) = ("[FLAGS]", "for its sessions, such\nas -m and --approval");

pub struct Subcommand {
    pub name: &'static str,
    pub about: &'static str,
    /// Each action, operand and option as it is written, with what it does.
    pub words: &'static [(&'static str, &'static str)],
    /// Gives the exit code.
    pub run: for<'a> fn(&'a Given) -> LocalBoxFuture<'a, Result<u8>>,
}

pub struct Given {
    pub subcommand: &'static Subcommand,
    pub wants_help: bool,
    pub flags: Rc<Flags>,
    options: Vec<(String, String)>,
    operands: Vec<String>,
}

impl Subcommand {
    /// Laid out for 44 columns.
    pub fn help(&self) -> String {
        let width = self.words.iter().map(|(word, _)| word.len()).max().unwrap_or(0) + 2;
        let row = |(word, about): &(&str, &str)| {
            format!("\n{word:width$}{}", about.replace('\n', &format!("\n{:width$}", "")))
        };
        format!("termigo {}: {}\n{}", self.name, self.about, self.words.iter().map(row).collect::<String>())
    }

    fn option(&self, name: &str) -> Option<&'static str> {
        let is_it = |word: &&str| word.split(' ').next().and_then(|first| first.strip_prefix("--")) == Some(name);
        self.words.iter().map(|(word, _)| *word).find(is_it)
    }

    pub fn parse(&'static self, words: Vec<OsString>) -> Result<Given, lexopt::Error> {
        let wants_help = words.first().is_some_and(|first| first == "help" || first == "--help" || first == "-h");
        let mut given =
            Given { subcommand: self, wants_help, flags: Rc::default(), options: Vec::new(), operands: Vec::new() };
        let (mut flags, takes_flags) = (Flags::default(), self.words.contains(&SESSION_FLAGS));
        // Where there are no options, a value may start with a dash.
        let has_options = takes_flags || self.words.iter().any(|(word, _)| word.starts_with("--"));
        let mut parser = Parser::from_args((!has_options).then(|| "--".into()).into_iter().chain(words));
        while let Some(argument) = parser.next()? {
            let short = SHORT_OPTIONS
                .iter()
                .find(|(short, long)| argument == Arg::Short(*short) && self.option(long).is_some());
            let argument = short.map_or(argument, |(_, long)| Arg::Long(long));
            match argument {
                Arg::Value(operand) => given.operands.push(operand.string()?),
                Arg::Long("help") | Arg::Short('h') => given.wants_help = true,
                Arg::Long(name) if self.option(name).is_some() => {
                    let (takes_value, name) = (self.option(name).is_some_and(|word| word.contains(' ')), name.into());
                    given.options.push((name, if takes_value { parser.value()?.string()? } else { String::new() }));
                }
                other => {
                    let flag = Flag::named(&other).filter(|flag| takes_flags && flag.is_for_sessions());
                    flag.ok_or_else(|| other.unexpected())?.apply(&mut parser, &mut flags)?;
                }
            }
        }
        flags::reconcile(&mut flags)?;
        Ok(Given { flags: Rc::new(flags), ..given })
    }
}

impl Given {
    pub fn value(&self, option: &str) -> Option<&str> {
        self.values(option).last()
    }

    pub fn values(&self, option: &str) -> impl Iterator<Item = &str> + use<'_> {
        let option = option.to_owned();
        self.options.iter().filter(move |(name, _)| *name == option).map(|(_, value)| value.as_str())
    }

    /// The options and flags, as they could be given again.
    pub fn spelled(&self) -> Vec<String> {
        let spell = |(name, value): &(String, String)| {
            if value.is_empty() { format!("--{name}") } else { format!("--{name}={value}") }
        };
        self.options.iter().map(spell).chain(self.flags.spelled.iter().cloned()).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.options.iter().map(|(name, _)| name.as_str())
    }

    pub fn has(&self, option: &str) -> bool {
        self.value(option).is_some()
    }

    pub fn operands(&self) -> Vec<&str> {
        self.operands.iter().map(String::as_str).collect()
    }

    /// `termigo update the docs` was meant as a prompt.
    pub fn expect_no_operands(&self) -> Result<(), Usage> {
        let name = self.subcommand.name;
        match self.operands.join(" ") {
            words if words.is_empty() => Ok(()),
            words => Err(Usage(format!(
                "termigo {name} takes only options; as a prompt, quote it: termigo \"{name} {words}\""
            ))),
        }
    }

    pub fn misuse(&self) -> Usage {
        Usage(format!("that is not how it is used\n\n{}", self.subcommand.help()))
    }
}
