//! What the user has granted to one workspace. It is kept in termigo's home, where a repository cannot put it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{ConfigFile, Dotenv, Rule, extensions::Brought, file::MAX_CONFIG_BYTES, stored};
use crate::{platform::files, protocol::json};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Grants {
    workspace: String,
    /// The digest of the settings that were trusted, so that a later `git pull` cannot ride on it.
    trusted: Option<String>,
    /// Likewise, of the keys in `.env`.
    trusted_keys: Option<String>,
    /// And of its servers, hooks and tools, with their scripts.
    trusted_extensions: Option<String>,
    allow: Vec<Rule>,
}

pub struct Project {
    grants_path: PathBuf,
    grants: Grants,
    config: Option<ConfigFile>,
    brought: Option<Brought>,
    /// Why the project's settings cannot be read, which in a folder that was never trusted stops nothing.
    pub problem: Option<String>,
}

impl Project {
    /// Without a look at the project's files, which may be on another machine.
    pub fn granted(home: &Path, workspace: &Path) -> Result<Self> {
        let grants_path = home.join("projects").join(files::name_for(workspace) + ".json");
        let grants = Grants { workspace: workspace.display().to_string(), ..read_grants(&grants_path)? };
        Ok(Self { grants_path, grants, config: None, brought: None, problem: None })
    }

    pub fn open(home: &Path, workspace: &Path) -> Result<Self> {
        let Self { grants_path, grants, .. } = Self::granted(home, workspace)?;
        let folder = workspace.join(".termigo");
        // In `$HOME` that folder is termigo's own.
        let folder = Some(folder.as_path()).filter(|folder| files::resolve(folder) != home);
        let config = folder.map(|folder| ConfigFile::read(&folder.join("config.json")));
        let (config, mut problem) = match config.transpose() {
            Err(error) if grants.trusted.is_none() => (None, Some(format!("{error:#}"))),
            config => (config?.filter(|file| !file.text.trim().is_empty()), None),
        };
        let brought = match Brought::read(workspace, folder) {
            Err(error) if grants.trusted_extensions.is_none() => {
                problem.get_or_insert(format!("{error:#}"));
                None
            }
            brought => Some(brought?).filter(|brought| !brought.sources.is_empty()),
        };
        Ok(Self { grants_path, grants, config, brought, problem })
    }

    fn digest(&self) -> Option<String> {
        self.config.as_ref().map(|file| files::digest_of(file.text.as_bytes()))
    }

    pub fn trusted_config(&self) -> Option<&ConfigFile> {
        self.config.as_ref().filter(|_| self.grants.trusted == self.digest())
    }

    /// The project's settings, if it has some that do not count yet.
    pub fn untrusted_config(&self) -> Option<&ConfigFile> {
        self.config.as_ref().filter(|_| self.grants.trusted != self.digest())
    }

    pub fn trusted_extensions(&self) -> Option<&Brought> {
        self.brought.as_ref().filter(|brought| self.grants.trusted_extensions == Some(brought.digest()))
    }

    pub fn untrusted_extensions(&self) -> Option<&Brought> {
        self.brought.as_ref().filter(|_| self.trusted_extensions().is_none())
    }

    /// The user relies on hooks that no longer count.
    pub fn has_lost_guards(&self) -> bool {
        self.grants.trusted_extensions.is_some() && self.untrusted_extensions().is_some_and(Brought::has_guards)
    }

    pub fn trust(&mut self) -> Result<()> {
        let digests = (self.digest(), self.brought.as_ref().map(Brought::digest));
        self.change(|grants| (grants.trusted, grants.trusted_extensions) = digests)
    }

    /// For a change that the user makes or approves. Calling the result after it keeps the trust that there was, and
    /// gains none for a stranger's files.
    pub fn keep_trust<'a>(home: &'a Path, workspace: &'a Path) -> Result<impl FnOnce() -> Result<()> + 'a> {
        let before = Self::open(home, workspace)?;
        let was_trusted = before.untrusted_extensions().is_none() && before.problem.is_none();
        Ok(move || {
            let mut project = Self::open(home, workspace)?;
            let digest = project.brought.as_ref().map(Brought::digest);
            let is_news = was_trusted && digest != project.grants.trusted_extensions;
            if is_news { project.change(|grants| grants.trusted_extensions = digest) } else { Ok(()) }
        })
    }

    pub fn trusts_keys(&self, dotenv: &Dotenv) -> bool {
        self.grants.trusted_keys == Some(dotenv.digest())
    }

    pub fn trust_keys(&mut self, dotenv: &Dotenv) -> Result<()> {
        self.change(|grants| grants.trusted_keys = Some(dotenv.digest()))
    }

    pub fn saved_rules(&self) -> &[Rule] {
        &self.grants.allow
    }

    pub fn save_rules(&mut self, rules: &[Rule]) -> Result<()> {
        self.change(|grants| {
            grants.allow.retain(|rule| !rules.contains(rule));
            grants.allow.extend_from_slice(rules);
        })
    }

    pub fn forget_rules(&mut self) -> Result<()> {
        self.change(|grants| grants.allow.clear())
    }

    /// Starts from the file as it is now, since another session may have added to it.
    fn change(&mut self, change: impl FnOnce(&mut Grants)) -> Result<()> {
        let _lock = stored::lock(&self.grants_path);
        self.grants = Grants { workspace: self.grants.workspace.clone(), ..read_grants(&self.grants_path)? };
        change(&mut self.grants);
        stored::save(&self.grants_path, &json::value(&self.grants)?, MAX_CONFIG_BYTES)
    }
}

fn read_grants(path: &Path) -> Result<Grants> {
    let text = files::read_text(path, MAX_CONFIG_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
    text.map_or(Ok(Grants::default()), |text| json::parse(&text))
        .with_context(|| format!("{} is damaged; delete it to be asked about this folder again", path.display()))
}
