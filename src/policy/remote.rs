//! Judging what lies beyond the files: web hosts, databases, MCP servers and panes.

use super::Review;
use crate::{
    config::Rule,
    protocol::{Approval, SqlAccess},
};

impl Review<'_> {
    /// The user's own may show a password, be logged in anywhere, or hold unsaved work.
    pub(super) fn pane(&mut self, changes: bool, is_foreign: bool) {
        self.changes |= changes;
        match (is_foreign, changes) {
            (true, true) => self.doubt(Some(Approval::Yolo), "acts on a pane of your own".into(), None),
            (true, false) => self.doubt(Some(Approval::All), "reads a pane of your own".into(), None),
            (false, true) => self.doubt(Some(Approval::All), "ends the pane's program".into(), None),
            (false, false) => {}
        }
    }

    pub(super) fn host(&mut self, tool: &str, name: &str) {
        self.restrict(|rules| rules.host(name));
        if self.policy.allow.host(name).or(self.policy.allow.tool(tool)).is_none() {
            self.doubt(Some(Approval::All), format!("contacts {name}"), Some(Rule::Host(name.into())));
        }
    }

    /// Whoever owns a name can point it at a router or a cloud's metadata, so only a rule for the address will do.
    pub(super) fn private_host(&mut self, name: &str, address: &str) {
        self.restrict(|rules| rules.host(name).or(rules.host(address)));
        let rule = Rule::Host(address.into());
        if self.policy.allow.exactly(&rule).is_none() {
            let place = if name == address { name.to_owned() } else { format!("{name} at {address}") };
            self.doubt(Some(Approval::All), format!("contacts {place}, a private address"), Some(rule));
        }
    }

    pub(super) fn server_tool(&mut self, tool: &str, is_read_only: bool) {
        self.changes |= !is_read_only;
        if self.policy.allow.tool(tool).is_none() {
            self.doubt(
                Some(Approval::All),
                "uses a tool of an MCP server".into(),
                Some(Rule::Tool(tool.to_lowercase())),
            );
        }
    }

    pub(super) fn database(&mut self, tool: &str, name: &str, access: SqlAccess) {
        self.restrict(|rules| rules.database(name));
        self.changes |= access != SqlAccess::Read;
        match access {
            SqlAccess::Delete => self.doubt(Some(Approval::Yolo), format!("may delete data in {name}"), None),
            SqlAccess::Write if self.policy.allow.database(name).or(self.policy.allow.tool(tool)).is_none() => {
                self.doubt(
                    Some(Approval::All),
                    format!("may change the database {name}"),
                    Some(Rule::Database(name.into())),
                );
            }
            SqlAccess::Read | SqlAccess::Write => {}
        }
    }
}
