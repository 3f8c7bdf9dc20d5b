//! `find_tools` and `use_tool`, which reach any tool without changing the session's fixed tool list.

use std::fmt::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
    mcp,
};
use crate::protocol::{
    ToolList, gist, json,
    words::{ranking, relevance},
};

const MAX_FOUND: usize = 5;

pub const FIND_TOOLS: Tool = Tool {
    name: "find_tools",
    aliases: "find_tool search_tools tool_search list_tools",
    description: "Look up further tools and their arguments.",
    parameters: &[Parameter::required("query", Kind::Text).or("name search keywords")],
    list: Some(ToolList::Lean),
    prepare: find,
};

pub const USE_TOOL: Tool = Tool {
    name: "use_tool",
    aliases: "call_tool run_tool",
    description: "Call a tool found with find_tools.",
    parameters: &[
        Parameter::required("name", Kind::Text).or("tool tool_name"),
        Parameter::optional("arguments", Kind::Object).or("args input parameters params"),
    ],
    list: Some(ToolList::Lean),
    prepare: |arguments, context| super::prepare(arguments.text("name"), arguments.object("arguments"), context),
};

/// A tool as a search sees it.
#[derive(Default, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub aliases: String,
    pub description: String,
    pub schema: String,
    /// What its server says of all its tools.
    pub remark: Option<String>,
}

/// The tools that the user has added, and what went wrong with their servers.
pub async fn added_entries(query: &str, context: &Context) -> (Vec<Entry>, String) {
    let mut tools = context.extras.templates.entries();
    if tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(query.trim())) {
        return (tools, String::new());
    }
    let (served, problems) = mcp::entries(query, context).await;
    tools.extend(served);
    (tools, problems)
}

fn find(arguments: Arguments, context: Context) -> Result<Action> {
    let query = arguments.text("query").to_owned();
    Ok(Action::new(&FIND_TOOLS, query.clone(), Vec::new(), async move {
        let own = context.kit.tools().filter(|tool| tool.list != Some(ToolList::Lean)).map(|tool| {
            let (name, aliases, description) = (tool.name.into(), tool.aliases.into(), tool.description.into());
            Entry { name, aliases, description, schema: tool.spec().parameters.to_string(), remark: None }
        });
        let (mut tools, mut problems) = (Vec::from_iter(own), String::new());
        let is_meant = |tool: &Entry| tool.name.eq_ignore_ascii_case(query.trim());
        if !tools.iter().any(is_meant) {
            let mut added = vec![added_entries(&query, &context).await];
            if context.extras.remote.is_some() {
                let far = context.caller()?.far_tools(query.clone(), context.cancel.clone()).await?;
                added.push(json::read(&far)?);
            }
            for (theirs, failures) in added {
                tools.extend(Vec::from_iter(
                    theirs.into_iter().filter(|it| tools.iter().all(|own| own.name != it.name)),
                ));
                problems += &failures;
            }
        }
        tools.retain(|tool| context.kit.has(&tool.name));
        let by = |text: fn(&Entry) -> &str| relevance(&query, &Vec::from_iter(tools.iter().map(text)));
        let (names, aliases, descriptions) =
            (by(|tool| &tool.name), by(|tool| &tool.aliases), by(|tool| &tool.description));
        let score =
            |at: usize| 3.0 * names[at] + aliases[at] + descriptions[at] + if is_meant(&tools[at]) { 1e3 } else { 0.0 };
        let scores: Vec<_> = (0..tools.len()).map(score).collect();
        let best = scores.iter().copied().fold(0.0, f32::max);
        let found =
            Vec::from_iter(ranking(&scores).into_iter().filter(|at| scores[*at] * 2.0 >= best).map(|at| &tools[at]));
        let listed = |tools: &[&Entry]| {
            gist(&Vec::from_iter(tools.iter().map(|tool| tool.name.as_str())).join(", "), context.max_output / 2)
        };
        if best == 0.0 {
            return Ok(Output::text(format!("{problems}Nothing matches. Look up one of these: {}.", listed(&found))));
        }
        let (mut text, mut rest) = (problems, found.as_slice());
        while let [tool, others @ ..] = rest {
            text.extend(tool.remark.as_deref().filter(|remark| !text.contains(remark)));
            writeln!(text, "{}: {}\narguments: {}", tool.name, tool.description, tool.schema)?;
            rest = others;
            if found.len() - rest.len() >= MAX_FOUND || text.len() > context.max_output / 2 {
                break;
            }
        }
        text.extend((!rest.is_empty()).then(|| format!("These match too: {}.\n", listed(rest))));
        Ok(Output::text(text + "Call one with use_tool."))
    }))
}
