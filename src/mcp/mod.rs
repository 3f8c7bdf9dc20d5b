//! MCP servers: each starts at its first use, and what it offers is remembered between runs.
//! It never knows whether a call was allowed.

mod connection;
mod content;
mod elicit;
mod headers;
mod http;
pub mod manage;
mod oauth;
mod server;
mod spec;

use std::rc::Rc;

use anyhow::{Context, Result};

pub use content::result_text;
pub use server::{Server, named};
pub use spec::{Spec, plain_name};

use crate::{
    config::{
        Redactor, Settings,
        extensions::{Kind, Source},
    },
    protocol::Lenient,
    workspace::Workspace,
};

/// What all the servers of one run have in common.
pub struct Surroundings {
    pub workspace: Rc<Workspace>,
    pub settings: Rc<Settings>,
    pub redactor: Redactor,
}

pub struct Servers(pub Vec<Rc<Server>>);

impl Servers {
    /// Nothing is started, and no cache read. Also returns what is wrong with the files.
    pub fn new(sources: &[Source], around: Surroundings) -> (Self, Vec<String>) {
        let (around, mut all, mut problems) = (Rc::new(around), Vec::<Rc<Server>>::new(), Vec::new());
        for source in sources.iter().filter(|source| source.kind == Kind::Servers) {
            let entries = source.content("mcpServers").map_err(|error| problems.push(format!("{error:#}")));
            for (name, entry) in entries.iter().flat_map(Lenient::fields).filter(|(name, _)| *name != "$schema") {
                match Spec::new(name, entry, source, &around.workspace) {
                    Err(error) => problems.push(format!("{}: ignoring the server {name}: {error}", source.file.name)),
                    Ok(spec) => {
                        all.retain(|other| !other.spec.name.eq_ignore_ascii_case(&spec.name));
                        all.extend(spec.is_enabled().then(|| Rc::new(Server::new(spec, around.clone()))));
                    }
                }
            }
        }
        (Self(all), problems)
    }

    pub fn get(&self, name: &str) -> Result<Rc<Server>> {
        let found = self.0.iter().find(|server| server.spec.name.eq_ignore_ascii_case(&plain_name(name)));
        found.cloned().with_context(|| match self.names() {
            names if names.is_empty() => "there is no MCP server yet; `termigo mcp add` adds one".into(),
            names => format!("there is no MCP server {name}; there are {names}"),
        })
    }

    pub fn names(&self) -> String {
        Vec::from_iter(self.0.iter().map(|server| server.spec.name.as_str())).join(", ")
    }

    /// The server in `mcp__SERVER__NAME`, and the name.
    pub fn split<'a>(&self, full: &'a str) -> Option<Result<(Rc<Server>, &'a str)>> {
        let rest = full.get(5..).filter(|_| full.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("mcp__")))?;
        let (server, name) = rest.split_once("__").unwrap_or((rest, ""));
        Some(self.get(server).map(|server| (server, name)))
    }
}
