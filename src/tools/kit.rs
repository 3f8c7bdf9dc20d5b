//! Which tools one agent has, and how it is told of them.

use super::{TOOLS, Tool, ask_user, bash, discover, task, verify};
use crate::protocol::{ToolList, ToolSpec};

#[derive(Default)]
pub struct Kit {
    withheld: Vec<&'static str>,
}

/// As an agent's file lists them, in any agent's spelling. A pattern in brackets narrows nothing here.
fn is_listed(tool: &Tool, list: &str) -> bool {
    let outside = list.split(')').filter_map(|part| part.split('(').next());
    outside.flat_map(|part| part.split([',', ' '])).any(|name| name == "*" || tool.is_called(name))
}

impl Kit {
    /// For a sub-agent, which never has more than its parent.
    pub fn narrowed(&self, only: Option<&str>, except: &str) -> Self {
        let is_door = |tool: &Tool| [discover::FIND_TOOLS.name, discover::USE_TOOL.name].contains(&tool.name);
        let is_wanted = |tool: &Tool| only.is_none_or(|only| is_listed(tool, only)) && !is_listed(tool, except);
        let runs_commands = |tool: &Tool| tool.name == verify::VERIFY.name && is_listed(&bash::BASH, except);
        let gone = TOOLS.iter().filter(|tool| !is_door(tool) && (!is_wanted(tool) || runs_commands(tool)));
        let gone = gone.map(|tool| tool.name);
        // It answers to its parent.
        Self { withheld: self.withheld.iter().copied().chain(gone).chain([ask_user::ASK_USER.name]).collect() }
    }

    pub fn without_delegation(mut self) -> Self {
        self.withheld.push(task::TASK.name);
        self
    }

    pub fn may_delegate(&self) -> bool {
        !self.withheld.contains(&task::TASK.name)
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        TOOLS.iter().filter(|tool| !self.withheld.contains(&tool.name))
    }

    /// Those that a request describes, and the names of the others.
    pub fn specs(&self, list: ToolList) -> (Vec<ToolSpec>, Vec<&'static str>) {
        let (offered, others): (Vec<_>, Vec<_>) =
            self.tools().partition(|tool| tool.list.is_some_and(|smallest| smallest <= list));
        (offered.into_iter().map(Tool::spec).collect(), others.iter().map(|tool| tool.name).collect())
    }
}
