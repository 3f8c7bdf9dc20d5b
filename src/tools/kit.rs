//! Which tools one agent has, and how it is told of them.

use super::{TOOLS, Tool, ask_user, bash, discover, task, templates, term, verify};
use crate::{
    policy::covers_tool,
    protocol::{ToolList, ToolSpec},
};

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Kit {
    withheld: Vec<String>,
    /// Each `only` and `except` from the main agent down, for the tools that the user has added.
    lists: Vec<(Option<String>, String)>,
}

/// As an agent's file lists them, in any agent's spelling. A pattern in brackets narrows nothing here.
fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(')').filter_map(|part| part.split('(').next()).flat_map(|part| part.split([',', ';', ' ']))
}

fn is_listed(tool: &Tool, list: &str) -> bool {
    names_in(list).any(|name| name == "*" || tool.is_called(name))
}

impl Kit {
    /// For a sub-agent, which never has more than its parent.
    pub fn narrowed(&self, only: Option<&str>, except: &str) -> Self {
        let is_door = |tool: &Tool| [discover::FIND_TOOLS.name, discover::USE_TOOL.name].contains(&tool.name);
        let is_wanted = |tool: &Tool| only.is_none_or(|only| is_listed(tool, only)) && !is_listed(tool, except);
        let runs_commands =
            |tool: &Tool| [verify::VERIFY.name, term::TERM.name].contains(&tool.name) && is_listed(&bash::BASH, except);
        let gone = TOOLS.iter().filter(|tool| !is_door(tool) && (!is_wanted(tool) || runs_commands(tool)));
        let gone = gone.map(|tool| tool.name);
        // It answers to its parent.
        let withheld =
            self.withheld.iter().cloned().chain(gone.chain([ask_user::ASK_USER.name]).map(str::to_owned)).collect();
        Self { withheld, lists: [self.lists.clone(), vec![(only.map(str::to_owned), except.into())]].concat() }
    }

    /// For the full name of any tool.
    pub fn has(&self, name: &str) -> bool {
        if TOOLS.iter().any(|tool| tool.name == name) {
            return self.keeps(name);
        }
        let is_in = |list: &str| names_in(list).any(|own| covers_tool(own, name));
        let runs_commands = |except: &str| name.starts_with(templates::PREFIX) && is_listed(&bash::BASH, except);
        self.lists
            .iter()
            .all(|(only, except)| only.as_deref().is_none_or(is_in) && !is_in(except) && !runs_commands(except))
    }

    pub fn without_delegation(mut self) -> Self {
        self.withheld.push(task::TASK.name.into());
        self
    }

    pub fn may_delegate(&self) -> bool {
        self.keeps(task::TASK.name)
    }

    fn keeps(&self, name: &str) -> bool {
        self.withheld.iter().all(|gone| gone != name)
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &'static Tool> {
        TOOLS.iter().filter(|tool| self.keeps(tool.name))
    }

    /// Those that a request describes, and the names of the others.
    pub fn specs(&self, list: ToolList) -> (Vec<ToolSpec>, Vec<&'static str>) {
        let (offered, others): (Vec<_>, Vec<_>) =
            self.tools().partition(|tool| tool.list.is_some_and(|smallest| smallest <= list));
        (offered.into_iter().map(Tool::spec).collect(), others.iter().map(|tool| tool.name).collect())
    }
}
