//! What the user has granted to one workspace. It is kept in termigo's home, where a repository cannot put it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{ConfigFile, Dotenv, Rule, file::MAX_CONFIG_BYTES};
use crate::platform::files;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Grants {
    workspace: String,
    /// The digest of the settings that were trusted, so that a later `git pull` cannot ride on it.
    trusted: Option<String>,
    /// Likewise, of the keys in `.env`.
    trusted_keys: Option<String>,
    allow: Vec<Rule>,
}

pub struct Project {
    grants_path: PathBuf,
    grants: Grants,
    config: Option<ConfigFile>,
    /// Why the project's settings cannot be read, which in a folder that was never trusted stops nothing.
    pub problem: Option<String>,
}

impl Project {
    pub fn open(home: &Path, workspace: &Path) -> Result<Self> {
        let grants_path = home.join("projects").join(files::name_for(workspace) + ".json");
        let grants = Grants { workspace: workspace.display().to_string(), ..read_grants(&grants_path)? };
        let folder = workspace.join(".termigo");
        // In `$HOME` that folder is termigo's own.
        let config = (files::resolve(&folder) != home).then(|| ConfigFile::read(&folder.join("config.json")));
        let (config, problem) = match config.transpose() {
            Err(error) if grants.trusted.is_none() => (None, Some(format!("{error:#}"))),
            config => (config?.filter(|file| !file.text.trim().is_empty()), None),
        };
        Ok(Self { grants_path, grants, config, problem })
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

    pub fn trust(&mut self) -> Result<()> {
        let digest = self.digest();
        self.change(|grants| grants.trusted = digest)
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
        self.grants = Grants { workspace: self.grants.workspace.clone(), ..read_grants(&self.grants_path)? };
        change(&mut self.grants);
        files::write_private(&self.grants_path, &serde_json::to_vec_pretty(&self.grants)?)
            .with_context(|| format!("cannot write {}", self.grants_path.display()))
    }
}

fn read_grants(path: &Path) -> Result<Grants> {
    let text = files::read_text(path, MAX_CONFIG_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
    text.map_or(Ok(Grants::default()), |text| serde_json::from_str(&text))
        .with_context(|| format!("{} is damaged; delete it to be asked about this folder again", path.display()))
}
