//! `code_search` and `repo_map`.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc::unbounded_channel;

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    protocol::{Effect, ToolList, counted},
    workspace::{Found, Scope, code::Inquiry},
};

const DEFAULT_MAP_TOKENS: u64 = 1500;
const MIN_MAP_TOKENS: u64 = 50;
/// Code is denser than prose.
const BYTES_PER_TOKEN: u64 = 3;

pub const CODE_SEARCH: Tool = Tool {
    name: "code_search",
    aliases: "codebase_search semantic_search find_symbol find_definition",
    description: "Find the definitions and passages that best match some words, when you do not know the exact text to grep for.",
    parameters: &[Parameter::required("query", Kind::Text).or("q question words symbol name pattern")],
    list: Some(ToolList::Full),
    prepare: |arguments, context| {
        let query = arguments.filled_text("query").ok_or_else(|| CODE_SEARCH.misuse("query is empty"))?;
        Ok(inquire(&CODE_SEARCH, query, Inquiry::Search(query.into()), context.max_output, context))
    },
};

pub const REPO_MAP: Tool = Tool {
    name: "repo_map",
    aliases: "repository_map project_map outline overview",
    description: "An overview of the project's code: the files and symbols that matter most, for the task at hand.",
    parameters: &[
        Parameter::optional("focus", Kind::Text).about("Words or files, in place of the task").or("query task"),
        Parameter::optional("max_tokens", Kind::Number).or("tokens budget token_budget"),
    ],
    list: None,
    prepare: map,
};

fn map(arguments: Arguments, context: Context) -> Result<Action> {
    let task =
        arguments.filled_text("focus").map_or_else(|| context.session.borrow().state.task().into(), str::to_owned);
    let tokens = arguments.positive("max_tokens").unwrap_or(DEFAULT_MAP_TOKENS).max(MIN_MAP_TOKENS);
    let max_bytes = tokens.saturating_mul(BYTES_PER_TOKEN).min(context.max_output as u64) as usize;
    Ok(inquire(&REPO_MAP, arguments.text("focus"), Inquiry::Map(task), max_bytes, context))
}

fn inquire(tool: &Tool, subject: &str, inquiry: Inquiry, max_bytes: usize, context: Context) -> Action {
    let (path, policy) = (context.workspace.root.clone(), context.policy.clone());
    let permits = Arc::new(move |root: &_, file: &_| policy.may_copy(root, file));
    let scope = Scope { path: path.clone(), glob: None, permits, max_bytes, cancel: context.cancel.clone() };
    Action::new(tool, subject, vec![Effect::Read(path)], async move {
        let (sender, mut steps) = unbounded_channel();
        let show = async {
            while let Some((done, all)) = steps.recv().await {
                context.show_progress(format!("indexed {done} of {all} files\n"));
            }
        };
        let inquire = context.workspace.inquire(scope, inquiry, move |done, all| _ = sender.send((done, all)));
        let Found { text, is_empty } = tokio::join!(inquire, show).0?;
        let files = text.lines().filter(|line| !line.starts_with([' ', '['])).count();
        Ok(Output::text(text).summed_up(if is_empty { "none".into() } else { counted(files, "file") }))
    })
}
