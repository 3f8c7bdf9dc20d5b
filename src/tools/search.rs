//! `grep` and `glob`.

use std::sync::Arc;

use anyhow::Result;

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    policy::split_fixed,
    protocol::{Effect, ToolList},
    workspace::{Found, Query, Scope},
};

/// A long list of matches mostly means that the search was too wide.
const MAX_RESULT_BYTES: usize = 16_000;
const MAX_CONTEXT_LINES: u64 = 20;

const FOLDER: &str = "dir directory dir_path folder root file file_path";

pub const GREP: Tool = Tool {
    name: "grep",
    aliases: "search rg ripgrep grep_search search_files search_file_content search_code",
    description: "Search file contents; gives path:line:text. Skips ignored files.",
    parameters: &[
        Parameter::required("pattern", Kind::Text)
            .about("Regex; start with (?i) to ignore case")
            .or("query regex search"),
        Parameter::optional("path", Kind::Text).or(FOLDER),
        Parameter::optional("glob", Kind::Text)
            .about("Only these files, e.g. *.py")
            .or("include include_pattern file_pattern"),
        Parameter::unlisted("ignore_case", Kind::Flag).or("i case_insensitive"),
        Parameter::unlisted("context", Kind::Number).or("c context_lines"),
        // Claude Code's, and asking for what this tool does anyway.
        Parameter::unlisted("n", Kind::Flag),
        Parameter::unlisted("output_mode", Kind::Choice(&["content files_with_matches"])),
    ],
    list: Some(ToolList::Lean),
    prepare: grep,
};

pub const GLOB: Tool = Tool {
    name: "glob",
    aliases: "find find_files find_file file_search glob_search",
    description: "Find files by name, e.g. *.rs or src/**/test_*. Skips ignored files.",
    parameters: &[
        Parameter::required("pattern", Kind::Text).or("glob glob_pattern query name"),
        Parameter::unlisted("path", Kind::Text).or(FOLDER),
    ],
    list: Some(ToolList::Lean),
    prepare: glob,
};

fn grep(arguments: Arguments, context: Context) -> Result<Action> {
    let Context { workspace, policy, max_output, cancel, .. } = context;
    let path = workspace.locate(arguments.text("path"));
    let scope = Scope {
        path: path.clone(),
        // Models repeat the folder in the glob.
        glob: arguments.filled_text("glob").map(|glob| {
            glob.strip_prefix(&format!("{}/", workspace.show(&path)))
                .map_or(glob.to_owned(), |rest| format!("./{rest}"))
        }),
        permits: Arc::new(move |root, file| policy.may_search(root, file)),
        max_bytes: max_output.min(MAX_RESULT_BYTES),
        cancel,
    };
    let query = Query {
        pattern: arguments.text("pattern").to_owned(),
        ignore_case: arguments.flag("ignore_case"),
        context_lines: arguments.positive("context").unwrap_or(0).min(MAX_CONTEXT_LINES) as usize,
    };
    let subject = format!("{} in {}", query.pattern, workspace.show(&path));
    Ok(Action::new(&GREP, subject, vec![Effect::Read(path)], async move {
        workspace.grep(scope, query).await.map(|found| output(found, "line"))
    }))
}

fn glob(arguments: Arguments, context: Context) -> Result<Action> {
    let Context { workspace, policy, max_output, cancel, .. } = context;
    let pattern = arguments.text("pattern");
    // Only the pattern's own folder is walked, which is also what policy judges.
    let (folder, rest) = match split_fixed(pattern) {
        (_, "") if !pattern.contains('/') && !workspace.locate(pattern).is_dir() => ("", pattern.to_owned()),
        ("", rest) if !rest.is_empty() => ("", rest.to_owned()),
        (folder, "") => (folder, "**".to_owned()),
        (folder, rest) => (folder, format!("./{rest}")),
    };
    let path = workspace.locate(arguments.text("path")).join(crate::platform::expand_tilde(folder));
    let permits = Arc::new(move |_: &_, file: &_| policy.may_list(file));
    let scope =
        Scope { path: path.clone(), glob: Some(rest), permits, max_bytes: max_output.min(MAX_RESULT_BYTES), cancel };
    Ok(Action::new(&GLOB, pattern, vec![Effect::Read(path)], async move {
        workspace.glob(scope).await.map(|found| output(found, "file"))
    }))
}

fn output(Found { text, is_empty }: Found, noun: &str) -> Output {
    if is_empty { Output::text(text).summed_up("none") } else { Output::text(text).counted(noun) }
}
