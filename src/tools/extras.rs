//! What the user has added to termigo for one run: servers, command tools, hooks and a tracer.

use std::{cell::RefCell, path::PathBuf, rc::Rc};

use anyhow::Result;
use serde_json::Value;

use super::templates::Templates;
use crate::{
    config::{self, Project, Redactor, Settings, extensions::Source},
    hooks::{Courier, Hooks, Moment},
    knowledge::Survey,
    mcp::{Servers, Surroundings},
    platform::files,
    protocol::{counted, json},
    remote::{LOGIN_WAIT, Remote},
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
    /// The link to the machine that holds the workspace, if that is another, and what it last said of it.
    pub remote: Option<Rc<Remote>>,
    pub survey: RefCell<Survey>,
    /// Where the hooks and the servers run.
    pub workspace: Rc<Workspace>,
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
        let own = Some(workspace.root.join(".termigo")).filter(|own| *own != workspace.home);
        notices
            .extend([workspace.home.clone()].iter().chain(&own).flat_map(|folder| config::misnamed::notices(folder)));
        let (templates, tracer) = (Templates::new(&sources, &mut notices), Tracer::new(settings, redactor)?);
        let (session, remote, survey) = Default::default();
        Ok((Self { servers, templates, hooks, tracer, session, remote, survey, workspace }, notices))
    }

    /// Drops what would work on this machine's files, and takes on the far end's `reply` to the hello. Returns a
    /// remark on what was dropped.
    pub fn go_abroad(&mut self, remote: &Rc<Remote>, reply: &Value, redactor: &Redactor) -> Result<Option<String>> {
        let servers = self.servers.0.extract_if(.., |server| server.spec.is_local()).count();
        let hooks = self.hooks.0.extract_if(.., |hook| !hook.moment.is_guard()).count();
        let tools = std::mem::replace(&mut self.templates, Templates::new(&[], &mut Vec::new())).names().len();
        let (link, redactor) = (remote.clone(), redactor.clone());
        let courier: Courier = Rc::new(move |request| {
            let (link, request) = (link.clone(), redactor.redact_json(&request));
            Box::pin(
                async move { link.line(LOGIN_WAIT, &|_| ()).await?.ask("hook", request, &Default::default()).await },
            )
        });
        self.hooks.borrow(&reply["hooks"], |moment| !moment.is_for_tools(), &courier)?;
        (self.remote, self.survey) = (Some(remote.clone()), RefCell::new(json::read(&reply["survey"])?));
        let dropped = [(servers, "MCP program"), (hooks, "hook"), (tools, "command tool")];
        let dropped =
            Vec::from_iter(dropped.into_iter().filter(|it| it.0 > 0).map(|(count, noun)| counted(count, noun)));
        Ok((!dropped.is_empty()).then(|| {
            format!(
                "left off, as they would work on this machine's files: {}; those of {} count",
                dropped.join(", "),
                remote.host()
            )
        }))
    }

    pub async fn run_lent_hook(&self, request: &Value, is_lent: fn(Moment) -> bool) -> Result<Value> {
        self.hooks.run_lent(request, is_lent, &self.workspace).await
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
        if let Some(remote) = &self.remote {
            remarks.extend(remote.close().await);
        }
        remarks
    }
}
