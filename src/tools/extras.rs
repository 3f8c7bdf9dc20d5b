//! What the user has added to termigo for one run: servers, command tools, hooks and a tracer.

use std::{cell::RefCell, path::PathBuf, rc::Rc};

use anyhow::Result;
use serde_json::Value;

use super::templates::Templates;
use crate::{
    config::{self, Project, Redactor, Settings, extensions::Source},
    hooks::{Hooks, Moment},
    mcp::{Servers, Surroundings},
    platform::files,
    traces::Tracer,
    workspace::Workspace,
};

pub struct Extras {
    pub servers: Servers,
    pub templates: Templates,
    pub hooks: Hooks,
    pub tracer: Option<Rc<Tracer>>,
    /// What the hooks were told of the session that has begun and not ended.
    pub session: RefCell<Option<Value>>,
    workspace: Rc<Workspace>,
}

impl Extras {
    /// Starts nothing. `lent` is a file that a client has brought. Also returns what the user should know of the files.
    pub fn load(
        workspace: Workspace,
        project: &Project,
        lent: Option<Source>,
        settings: &Rc<Settings>,
        redactor: &Redactor,
    ) -> Result<(Self, Vec<String>)> {
        let (mut sources, workspace) = (config::extensions::load(&workspace.home, project)?, Rc::new(workspace));
        sources.extend(lent);
        let (hooks, mut notices) = Hooks::new(&sources, &workspace)?;
        // A plugin's were shown when it was installed.
        notices.retain(|notice| !sources.iter().any(|it| it.plugin.is_some() && notice.starts_with(&it.file.name)));
        let around =
            Surroundings { workspace: workspace.clone(), settings: settings.clone(), redactor: redactor.clone() };
        let (servers, problems) = Servers::new(&sources, around);
        notices.extend(problems);
        let (templates, tracer) = (Templates::new(&sources, &mut notices), Tracer::new(settings, redactor)?);
        Ok((Self { servers, templates, hooks, tracer, session: RefCell::default(), workspace }, notices))
    }

    /// Those of the workspace that run unasked. Resolved.
    pub fn scripts(&self) -> Vec<PathBuf> {
        let all = self
            .hooks
            .0
            .iter()
            .map(|hook| &hook.scripts)
            .chain(self.servers.0.iter().map(|server| &server.spec.scripts));
        all.flat_map(|scripts| scripts.0.keys()).map(|path| files::resolve(path)).collect()
    }

    /// Returns remarks for the user.
    pub async fn end_session(&self, reason: &str) -> Vec<String> {
        let Some(mut input) = self.session.take() else { return Vec::new() };
        input["reason"] = reason.into();
        let runs =
            self.hooks.at(Moment::SessionEnd).filter(|hook| hook.matches(reason)).map(|hook| (hook, input.clone()));
        Hooks::run(runs.collect(), &self.workspace).await.notices
    }

    /// Before termigo exits.
    pub async fn finish(&self) -> Vec<String> {
        let mut remarks = self.end_session("other").await;
        if let Some(tracer) = &self.tracer {
            remarks.extend(tracer.finish().await);
        }
        remarks
    }
}
