//! The files that bring MCP servers, hooks and command tools: where they are, and whose they are.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::Value;

use super::{ConfigFile, Project, plugins::Installed};
use crate::{
    platform::{self, files},
    protocol::Lenient,
};

const MAX_HOOK_FILES: usize = 200;
const MAX_SCRIPT_BYTES: u64 = 64 << 20;
const SCRIPT_ENDINGS: [&str; 11] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "lua"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Servers,
    Hooks,
    Tools,
}

#[derive(Clone)]
pub struct Source {
    pub kind: Kind,
    pub file: ConfigFile,
    /// The name and the folder of the plugin that it is part of.
    pub plugin: Option<(String, PathBuf)>,
}

impl Source {
    /// Claude Code's names for its places, which its commands may use.
    pub fn variables(&self, home: &Path, workspace: &Path) -> Vec<(&'static str, String)> {
        let own = self.plugin.iter().flat_map(|(name, root)| {
            [("CLAUDE_PLUGIN_ROOT", root.clone()), ("CLAUDE_PLUGIN_DATA", super::plugins::data_folder(home, name))]
        });
        let all = own.chain([("CLAUDE_PROJECT_DIR", workspace.into())]);
        all.map(|(name, path)| (name, path.display().to_string())).collect()
    }

    /// What stands under `section`, or the whole file if it leaves that level out.
    pub fn content(&self, section: &str) -> Result<Value> {
        let all = self.file.json()?;
        Ok(Some(all.at(section).clone()).filter(|inner| !inner.is_null()).unwrap_or(all))
    }
}

/// Those in termigo's home, or in a project's `.termigo`.
fn paths_in(folder: &Path) -> Vec<(Kind, PathBuf)> {
    let entries = fs::read_dir(folder.join("hooks")).into_iter().flatten().flatten().take(MAX_HOOK_FILES);
    let is_json = |path: &PathBuf| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    let mut hooks: Vec<_> = entries.map(|entry| entry.path()).filter(is_json).collect();
    hooks.sort_unstable();
    let fixed = [(Kind::Servers, folder.join("mcp.json")), (Kind::Tools, folder.join("tools.json"))];
    fixed.into_iter().chain(hooks.into_iter().map(|path| (Kind::Hooks, path))).collect()
}

pub(super) fn read(paths: Vec<(Kind, PathBuf)>) -> Result<Vec<Source>> {
    let read = |(kind, path): (_, PathBuf)| Ok(Source { kind, file: ConfigFile::read(&path)?, plugin: None });
    let mut sources: Vec<_> = paths.into_iter().map(read).collect::<Result<_>>()?;
    sources.retain(|source| !source.file.text.trim().is_empty());
    Ok(sources)
}

/// The plugins' first, then the user's, then those of the project if it is trusted. Of two with one name the later counts.
pub fn load(home: &Path, project: &Project) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for (name, plugin) in Installed::read(home)?.enabled() {
        sources.extend(plugin.sources(name, &super::plugins::folder(home, name))?);
    }
    sources.extend(read(paths_in(home))?);
    sources.extend(project.trusted_extensions().iter().flat_map(|brought| brought.sources.clone()));
    Ok(sources)
}

/// What a project would run.
#[derive(Default)]
pub struct Brought {
    pub sources: Vec<Source>,
    /// The project's programs that its servers and hooks name, each with its digest.
    pub scripts: BTreeMap<PathBuf, String>,
}

impl Brought {
    /// `own_folder` is its `.termigo`, unless that is termigo's home.
    pub(super) fn read(workspace: &Path, own_folder: Option<&Path>) -> Result<Self> {
        let shared = vec![(Kind::Servers, workspace.join(".mcp.json"))];
        let sources = read([shared, own_folder.map_or(Vec::new(), paths_in)].concat())?;
        let mut words = Vec::new();
        // A command tool passes policy each time that it runs.
        for source in sources.iter().filter(|source| source.kind != Kind::Tools) {
            gather_words(&source.file.json().unwrap_or_default(), &mut words);
        }
        let script = |word: String| {
            let name = word.strip_prefix("$CLAUDE_PROJECT_DIR/").or(word.strip_prefix("${CLAUDE_PROJECT_DIR}/"));
            let path = files::resolve(&workspace.join(name.unwrap_or(&word).trim_end_matches([';', ')'])));
            let has_ending = path.extension().is_some_and(|own| SCRIPT_ENDINGS.iter().any(|ending| own == *ending));
            let is_script = path.starts_with(workspace) && (has_ending || platform::is_program(&path));
            let file = is_script.then(|| files::open_regular(&path))?.ok()?;
            Some((path, files::digest(std::io::Read::take(file, MAX_SCRIPT_BYTES)).ok()?))
        };
        Ok(Self { scripts: words.into_iter().filter_map(script).collect(), sources })
    }

    pub(super) fn digest(&self) -> String {
        let texts: Vec<_> = self.sources.iter().map(|source| (&source.file.name, &source.file.text)).collect();
        files::digest_of(format!("{texts:?}{:?}", self.scripts).as_bytes())
    }
}

fn gather_words(value: &Value, words: &mut Vec<String>) {
    words.extend(
        value
            .filled()
            .into_iter()
            .flat_map(|text| [shlex::split(text).unwrap_or_default(), vec![text.into()]].concat()),
    );
    value.items().iter().chain(value.fields().map(|(_, inner)| inner)).for_each(|inner| gather_words(inner, words));
}
