//! Where termigo keeps its files and where it works: all that is known before there is a session.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::Models;
use crate::{
    config::{self, Keys, Project},
    platform::{self, files},
    provider::{Registry, catalog::Catalog},
    remote::{Address, Remote},
    store,
};

pub enum Resume {
    Latest,
    Id(String),
}

impl Resume {
    pub fn log(&self, home: &Path, workspace: &Path) -> Result<PathBuf> {
        match self {
            Self::Id(id) => store::by_id(home, id),
            Self::Latest => store::latest(home, workspace)
                .context("this folder has no session to continue; leave out --continue to start one"),
        }
    }
}

pub struct Site {
    pub home: PathBuf,
    /// Resolved, or an `ssh://` address.
    pub workspace: PathBuf,
    pub project: Project,
    pub abroad: Option<Abroad>,
}

/// The machine that holds the workspace, if that is another.
pub struct Abroad {
    pub remote: Rc<Remote>,
    /// To the hello.
    pub reply: Value,
}

impl Site {
    pub fn open(workspace: &Path) -> Result<Self> {
        let (home, workspace) = (platform::termigo_home()?, files::resolve(workspace));
        Ok(Self { project: Project::open(&home, &workspace)?, home, workspace, abroad: None })
    }

    pub fn abroad(address: &Address, abroad: Option<Abroad>) -> Result<Self> {
        let (home, workspace) = (platform::termigo_home()?, address.workspace());
        Ok(Self { project: Project::granted(&home, &workspace)?, home, workspace, abroad })
    }

    /// Loads the settings, so trust must have been settled.
    pub fn models(&self) -> Result<Models> {
        let settings = config::load(&self.home, &self.project)?;
        let registry = Registry::new(&settings, Keys::load(&self.home)?);
        Ok(Models { registry, catalog: Catalog::load(&self.home), settings })
    }

    pub fn id_of(&self, resume: &Resume) -> Result<String> {
        resume.log(&self.home, &self.workspace).map(|log| store::id_of(&log))
    }
}
