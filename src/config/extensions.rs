//! The files that bring MCP servers, hooks and command tools: where they are, and whose they are.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{ConfigFile, Project, Scripts, plugins::Installed};
use crate::{
    platform::files,
    protocol::{Lenient, words::has_word},
};

/// A stranger's folder is read before it is trusted.
const MAX_FILES: usize = 100;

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
    pub is_projects: bool,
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
        let all = self.file.exact_json()?;
        // VS Code's word.
        let sections = [section].into_iter().chain((self.kind == Kind::Servers).then_some("servers"));
        Ok(sections.map(|name| all.at(name)).find(|inner| !inner.is_null()).cloned().unwrap_or(all))
    }
}

/// Those in termigo's home, or in a project's `.termigo`.
fn paths_in(folder: &Path) -> Vec<(Kind, PathBuf)> {
    let entries = fs::read_dir(folder.join("hooks")).into_iter().flatten().flatten();
    let is_json =
        |path: &PathBuf| path.extension().is_some_and(|ending| has_word("json jsonc", &ending.to_string_lossy()));
    let mut hooks: Vec<_> = entries.map(|entry| entry.path()).filter(is_json).collect();
    hooks.sort_unstable();
    let fixed = [(Kind::Servers, folder.join("mcp.json")), (Kind::Tools, folder.join("tools.json"))];
    fixed.into_iter().chain(hooks.into_iter().map(|path| (Kind::Hooks, path))).collect()
}

pub(super) fn read(paths: Vec<(Kind, PathBuf)>) -> Result<Vec<Source>> {
    let read = |(kind, path): (_, PathBuf)| {
        let is_missing_guard = kind == Kind::Hooks && path.is_symlink() && !path.exists();
        ensure!(!is_missing_guard, "{} is a link to nothing; mend it, or remove it", path.display());
        Ok(Source { kind, file: ConfigFile::read(&path)?, plugin: None, is_projects: false })
    };
    if let Some((_, path)) = paths.get(MAX_FILES) {
        bail!("there are over {MAX_FILES} files beside {}; merge some", path.display());
    }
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
    sources.extend(
        project
            .trusted_extensions()
            .iter()
            .flat_map(|brought| brought.sources.clone())
            .map(|source| Source { is_projects: true, ..source }),
    );
    Ok(sources)
}

/// What a project would run.
#[derive(Default)]
pub struct Brought {
    pub sources: Vec<Source>,
    pub scripts: Scripts,
}

impl Brought {
    /// `own_folder` is its `.termigo`, unless that is termigo's home.
    pub(super) fn read(workspace: &Path, own_folder: Option<&Path>) -> Result<Self> {
        let shared = vec![(Kind::Servers, workspace.join(".mcp.json"))];
        let sources = read([shared, own_folder.map_or(Vec::new(), paths_in)].concat())?;
        // A command tool passes policy each time that it runs.
        let unasked = sources
            .iter()
            .filter(|source| source.kind != Kind::Tools)
            .map(|source| source.file.json().unwrap_or_default());
        let entries = unasked
            .map(|all| Scripts::named_in(if all.at("hooks").is_object() { all.at("hooks") } else { &all }, workspace));
        Ok(Self { scripts: Scripts(entries.flat_map(|scripts| scripts.0).collect()), sources })
    }

    pub fn has_guards(&self) -> bool {
        let is_guard = |text: String| text.contains("pretooluse") || text.contains("userpromptsubmit");
        self.sources.iter().any(|source| source.kind == Kind::Hooks && is_guard(source.file.text.to_lowercase()))
    }

    pub(super) fn digest(&self) -> String {
        let texts: Vec<_> = self.sources.iter().map(|source| (&source.file.name, &source.file.text)).collect();
        files::digest_of(format!("{texts:?}{:?}", self.scripts.0).as_bytes())
    }
}
