//! Where termigo keeps its files and where it works: all that is known before there is a session.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Models;
use crate::{
    config::{self, Keys, Project, Redactor},
    platform::{self, files},
    provider::{Registry, catalog::Catalog},
    store::{self, Session},
};

pub enum Resume {
    Latest,
    Id(String),
}

pub struct Site {
    pub home: PathBuf,
    /// Resolved.
    pub workspace: PathBuf,
    pub project: Project,
}

impl Site {
    pub fn open(workspace: &Path) -> Result<Self> {
        let (home, workspace) = (platform::termigo_home()?, files::resolve(workspace));
        Ok(Self { project: Project::open(&home, &workspace)?, home, workspace })
    }

    /// Loads the settings, so trust must have been settled.
    pub fn models(&self) -> Result<Models> {
        let settings = config::load(&self.home, &self.project)?;
        let registry = Registry::new(&settings, Keys::load(&self.home)?);
        Ok(Models { registry, catalog: Catalog::load(&self.home), settings })
    }

    fn log_of(&self, resume: &Resume) -> Result<PathBuf> {
        match resume {
            Resume::Id(id) => store::by_id(&self.home, id),
            Resume::Latest => store::latest(&self.home, &self.workspace)
                .context("this folder has no session to continue; leave out --continue to start one"),
        }
    }

    pub fn id_of(&self, resume: &Resume) -> Result<String> {
        self.log_of(resume).map(|log| store::id_of(&log))
    }

    pub fn reopen(&self, resume: &Resume, redactor: Redactor) -> Result<Session> {
        Session::open(&self.log_of(resume)?, &self.workspace, redactor)
    }
}
