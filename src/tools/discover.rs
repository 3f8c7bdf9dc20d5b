//! `find_tools` and `use_tool`, which reach any tool without changing the session's fixed tool list.

use anyhow::Result;

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::protocol::{
    ToolList,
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

fn find(arguments: Arguments, context: Context) -> Result<Action> {
    let query = arguments.text("query").to_owned();
    Ok(Action::new(&FIND_TOOLS, query.clone(), Vec::new(), async move {
        let tools: Vec<_> = context.kit.tools().filter(|tool| tool.list != Some(ToolList::Lean)).collect();
        let by = |text: fn(&&Tool) -> &'static str| relevance(&query, &Vec::from_iter(tools.iter().map(text)));
        let (names, aliases, descriptions) =
            (by(|tool| tool.name), by(|tool| tool.aliases), by(|tool| tool.description));
        let scores: Vec<_> = (0..tools.len()).map(|at| 3.0 * names[at] + aliases[at] + descriptions[at]).collect();
        let best = scores.iter().copied().fold(0.0, f32::max);
        if best == 0.0 {
            let names: Vec<_> = tools.iter().map(|tool| tool.name).collect();
            return Ok(Output::text(format!("Nothing matches. Look up one of these: {}.", names.join(", "))));
        }
        let describe = |at: usize| {
            let tool = tools[at];
            format!("{}: {}\narguments: {}\n", tool.name, tool.description, tool.spec().parameters)
        };
        let found = ranking(&scores).into_iter().filter(|at| scores[*at] * 2.0 >= best).take(MAX_FOUND);
        Ok(Output::text(found.map(describe).collect::<String>() + "Call one with use_tool."))
    }))
}
