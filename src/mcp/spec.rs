//! One entry of `mcpServers`. Its variables are only looked up when the server starts.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::{
    config::{Scripts, expand_with, extensions::Source},
    platform::{self, files},
    protocol::{Lenient, json},
    workspace::Workspace,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// Agents differ on the unit, and nobody means less than a second.
const SURELY_MILLISECONDS: u64 = 1000;

pub struct Spec {
    pub name: String,
    pub entry: Value,
    /// The file that it stands in.
    pub origin: String,
    pub scripts: Scripts,
    variables: Vec<(&'static str, String)>,
}

/// Those that every provider takes in a tool's name.
pub(super) fn safe_letters(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
}

/// For a server, whose name ends at the first `__`.
pub fn plain_name(name: &str) -> String {
    Vec::from_iter(safe_letters(name).split('_').filter(|part| !part.is_empty())).join("_")
}

impl Spec {
    pub(super) fn new(name: &str, entry: &Value, source: &Source, workspace: &Workspace) -> Result<Self> {
        let variables = source.variables(&workspace.home, &workspace.root);
        let scripts = if source.is_projects { Scripts::named_in(entry, &workspace.root) } else { Scripts::default() };
        let name =
            plain_name(&source.plugin.as_ref().map_or(name.into(), |(plugin, _)| format!("plugin_{plugin}_{name}")));
        let spec = Self { name, entry: entry.clone(), origin: source.file.name.clone(), scripts, variables };
        ensure!(!spec.name.is_empty(), "its name needs a Latin letter or a digit");
        ensure!(spec.is_local() || entry.at("url").is_string() || !spec.is_enabled(), "it needs a command or a url");
        Ok(spec)
    }

    pub(super) fn is_enabled(&self) -> bool {
        *self.entry.at("disabled") != true && *self.entry.at("enabled") != false
    }

    pub fn is_local(&self) -> bool {
        !self.entry.at("command").is_null()
    }

    fn words(&self) -> Vec<String> {
        self.entry
            .at("command")
            .one_or_many()
            .iter()
            .chain(self.entry.at("args").one_or_many())
            .map(Lenient::spelled)
            .collect()
    }

    /// Its command or its address, as it is written. A query may hold a key.
    pub fn summary(&self) -> String {
        if self.is_local() {
            self.words().join(" ")
        } else {
            self.entry.at("url").text().split('?').next().unwrap_or_default().into()
        }
    }

    pub(super) fn digest(&self) -> String {
        // The same command may be another program in another project.
        files::digest_of(format!("{} {} {}", self.name, self.origin, self.entry).as_bytes())
    }

    pub(super) fn timeout(&self) -> Duration {
        match self.entry.at("timeout").count() {
            0 => DEFAULT_TIMEOUT,
            milliseconds @ SURELY_MILLISECONDS.. => Duration::from_millis(milliseconds),
            seconds => Duration::from_secs(seconds),
        }
    }

    pub(super) fn expand(&self, text: &str) -> Result<String> {
        expand_with(text, &self.variables)
    }

    pub(super) fn expanded(&self, key: &str) -> Result<String> {
        self.expand(self.entry.at(key).text())
    }

    pub(super) fn pairs(&self, key: &str) -> Result<Vec<(String, String)>> {
        self.entry.at(key).fields().map(|(name, value)| Ok((name.clone(), self.expand(&value.spelled())?))).collect()
    }

    pub(super) fn command(&self, workspace: &Workspace) -> Result<Command> {
        self.scripts.ensure_unchanged()?;
        let mut words = self.words().iter().map(|word| self.expand(word)).collect::<Result<Vec<_>>>()?;
        // People write the whole line as the command.
        if let [line] = words.as_slice()
            && !workspace.locate(line).exists()
        {
            words = shlex::split(line).unwrap_or(words);
        }
        let (program, arguments) = words.split_first().context("its command is empty")?;
        let (variables, folder) = (self.pairs("env")?, workspace.locate(&self.expanded("cwd")?));
        let is_found = program.contains('/')
            || platform::find_program(program).is_some()
            || variables.iter().any(|(name, _)| name == "PATH");
        ensure!(is_found, "{program} is not installed; install it, or mend the command in {}", self.origin);
        let path = if program.contains('/') { folder.join(platform::expand_tilde(program)) } else { program.into() };
        let mut command = workspace.shell.program(path);
        command.args(arguments).current_dir(&folder).env("PWD", &folder).envs(self.variables.clone()).envs(variables);
        Ok(command)
    }
}

/// Small models and command lines give every value as text.
pub(super) fn typed(mut arguments: Map<String, Value>, schema: &Value) -> Map<String, Value> {
    for (name, value) in &mut arguments {
        let parsed = value.as_str().and_then(|text| json::parse::<Value>(text).ok());
        let fits = |parsed: &Value| match schema["properties"][name]["type"].text() {
            "number" | "integer" => parsed.is_number(),
            "boolean" => parsed.is_boolean(),
            "array" => parsed.is_array(),
            "object" => parsed.is_object(),
            _ => false,
        };
        parsed.filter(fits).into_iter().for_each(|parsed| *value = parsed);
    }
    arguments
}
