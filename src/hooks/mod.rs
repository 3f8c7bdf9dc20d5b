//! The user's commands that run at set moments, in Claude Code's shape. It knows no tool and no policy.

mod lend;
mod run;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

pub use lend::Courier;
pub use run::Outcome;

use crate::{
    config::{
        Scripts,
        extensions::{Kind, Source},
    },
    platform::side_by_side,
    protocol::Lenient,
    workspace::Workspace,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    Stop,
    SubagentStop,
    SessionStart,
    SessionEnd,
    PreCompact,
}

use Moment::*;

/// Android kills an app's children beyond 32, and one call with many edits runs a hook for each.
const MAX_AT_ONCE: usize = 8;

/// Each with the seconds that a hook has by default.
const MOMENTS: [(Moment, f64); 9] = [
    (PreToolUse, 60.0),
    (PostToolUse, 600.0),
    (PostToolUseFailure, 600.0),
    (UserPromptSubmit, 60.0),
    (Stop, 600.0),
    (SubagentStop, 600.0),
    (SessionStart, 600.0),
    (SessionEnd, 10.0),
    (PreCompact, 60.0),
];

impl Moment {
    /// Whether a hook that fails stops what it was asked about.
    pub fn is_guard(self) -> bool {
        matches!(self, PreToolUse | UserPromptSubmit)
    }

    pub fn is_for_tools(self) -> bool {
        matches!(self, PreToolUse | PostToolUse | PostToolUseFailure)
    }
}

#[derive(Clone)]
pub struct Hook {
    pub moment: Moment,
    matcher: String,
    /// Unless the matcher is plain names.
    pattern: Option<Regex>,
    command: String,
    /// With these, the command is a program and no shell runs.
    arguments: Option<Vec<String>>,
    /// A permission rule that the call must match.
    pub condition: String,
    timeout: Duration,
    is_async: bool,
    variables: Vec<(&'static str, String)>,
    pub scripts: Scripts,
    /// For one that runs on another machine.
    courier: Option<Courier>,
}

#[derive(Default)]
pub struct Hooks(pub Vec<Hook>);

/// Plain names, with `|` or `,` between them, must fit whole. Anything else is a regular expression.
fn pattern_of(matcher: &str) -> Result<Option<Regex>> {
    if matcher == "*" || matcher.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-|, ".contains(letter)) {
        return Ok(None);
    }
    let pattern = RegexBuilder::new(matcher).case_insensitive(true).build();
    pattern.ok().with_context(|| format!("the matcher {matcher} is no regular expression")).map(Some)
}

impl Hook {
    fn new(
        moment: Moment,
        seconds: f64,
        matcher: &str,
        entry: &Value,
        source: &Source,
        workspace: &Workspace,
    ) -> Result<Self> {
        let seconds = entry.at("timeout").as_f64().filter(|own| *own > 0.0).unwrap_or(seconds);
        let hook = Self {
            moment,
            courier: None,
            matcher: matcher.trim().into(),
            pattern: pattern_of(matcher.trim())?,
            command: entry.at("command").filled().context("a hook has no command")?.into(),
            arguments: entry.at("args").as_array().map(|words| words.iter().map(Lenient::spelled).collect()),
            condition: entry.at("if").text().into(),
            timeout: Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
            is_async: *entry.at("async") == true || *entry.at("asyncRewake") == true,
            variables: source.variables(&workspace.home, &workspace.root),
            scripts: if source.plugin.is_none() {
                Scripts::named_in(entry, &workspace.root)
            } else {
                Scripts::default()
            },
        };
        let is_rule =
            matcher.split_once('(').is_some_and(|(name, _)| ["Bash", "Read", "Edit", "Write"].contains(&name))
                && matcher.ends_with(')');
        ensure!(
            !is_rule || hook.matches("Bash") || matcher.contains('|'),
            "the matcher {matcher} is a rule; give the tool's name, and the rule as \"if\""
        );
        Ok(hook)
    }

    /// When it runs, and what.
    pub fn summary(&self) -> String {
        let when =
            Vec::from_iter([format!("{:?}", self.moment), self.matcher.clone(), self.condition.clone()]).join(" ");
        format!("{}: {}", when.trim_end(), self.line())
    }

    fn line(&self) -> String {
        Vec::from_iter([&self.command].into_iter().chain(self.arguments.iter().flatten()).map(String::as_str)).join(" ")
    }

    pub fn matches(&self, name: &str) -> bool {
        match (&self.pattern, self.matcher.as_str()) {
            (Some(pattern), _) => pattern.is_match(name),
            (None, "" | "*") => true,
            (None, names) => names.split(['|', ',']).any(|own| own.trim().eq_ignore_ascii_case(name)),
        }
    }
}

impl Hooks {
    /// A mistake is an error, as a guard may be missing. Also returns what termigo cannot run.
    pub fn new(sources: &[Source], workspace: &Workspace) -> Result<(Self, Vec<String>)> {
        let (mut all, mut notices) = (Vec::new(), Vec::new());
        for source in sources.iter().filter(|source| source.kind == Kind::Hooks) {
            let name = &source.file.name;
            let content = source.content("hooks")?;
            ensure!(content.is_object() || content.is_null(), "{name}: expected {{\"hooks\": {{EVENT: [...]}}}}");
            for (event, groups) in
                content.fields().filter(|(key, _)| !["description", "$schema"].contains(&key.as_str()))
            {
                let Some((moment, seconds)) =
                    MOMENTS.into_iter().find(|(own, _)| format!("{own:?}").eq_ignore_ascii_case(event))
                else {
                    let is_misspelled = |(own, _): &&(Moment, _)| {
                        strsim::osa_distance(&format!("{own:?}").to_lowercase(), &event.to_lowercase()) <= 2
                    };
                    let meant = MOMENTS.iter().find(is_misspelled);
                    meant.iter().try_for_each(|(meant, _)| {
                        Err(anyhow::anyhow!("{name}: there is no event {event}; write {meant:?}"))
                    })?;
                    notices.push(format!("{name}: termigo has no event {event}, so those hooks never run"));
                    continue;
                };
                for group in groups.one_or_many() {
                    let entries = if group.at("hooks").is_null() { group } else { group.at("hooks") };
                    let matcher =
                        Vec::from_iter(group.at("matcher").one_or_many().iter().map(Lenient::spelled)).join("|");
                    for entry in entries.one_or_many() {
                        match entry.at("type").filled().unwrap_or("command").to_lowercase().as_str() {
                            "command" => all.push(
                                Hook::new(moment, seconds, &matcher, entry, source, workspace).context(name.clone())?,
                            ),
                            kind => {
                                notices.push(format!("{name}: termigo runs no hook of the type {kind}, as for {event}"))
                            }
                        }
                    }
                }
            }
        }
        Ok((Self(all), notices))
    }

    pub fn at(&self, moment: Moment) -> impl Iterator<Item = &Hook> {
        self.0.iter().filter(move |hook| hook.moment == moment)
    }

    /// Runs them side by side, each with its input.
    pub async fn run(runs: Vec<(&Hook, Value)>, workspace: &Workspace) -> Outcome {
        side_by_side(runs.into_iter().map(|(hook, input)| hook.run(input, workspace)), MAX_AT_ONCE)
            .await
            .into_iter()
            .fold(Outcome::default(), Outcome::and)
    }
}
