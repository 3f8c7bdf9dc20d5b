//! `read`, `write` and `edit`.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::Result;

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    protocol::{Effect, ToolList, clip},
    workspace::{Change, Page, Workspace, edit::Edit},
};

const DEFAULT_LINES: u64 = 2000;

/// In a result. An approval shows the whole diff.
const MAX_SHOWN_DIFF_BYTES: usize = 64 << 10;

const PATH: Parameter =
    Parameter::required("path", Kind::Text).or("file_path file filename absolute_path target_file dir_path directory");
const OLD: &str = "old_string old_str old search find";
const NEW: &str = "new_string new_str new replace replacement";

pub const READ: Tool = Tool {
    name: "read",
    aliases: "read_file view view_file view_image open_file cat ls list list_dir list_directory list_files",
    description: "Read a file or PDF, list a folder or view an image. Long files come in pages.",
    parameters: &[
        PATH,
        Parameter::optional("offset", Kind::Number).about("First line, from 1").or("start_line line_start start from"),
        Parameter::optional("limit", Kind::Number).about("Number of lines").or("max_lines lines line_count"),
        Parameter::unlisted("end_line", Kind::Number).or("line_end end to"),
    ],
    list: Some(ToolList::Lean),
    prepare: read,
};

pub const WRITE: Tool = Tool {
    name: "write",
    aliases: "write_file write_to_file create create_file save_file",
    description: "Create a file, with its folders, or replace all of one.",
    parameters: &[PATH, Parameter::required("content", Kind::Text).or("contents text file_text data body")],
    list: Some(ToolList::Lean),
    prepare: write,
};

pub const EDIT: Tool = Tool {
    name: "edit",
    aliases: "edit_file multi_edit str_replace replace search_replace replace_in_file",
    description: "Replace old_text by new_text in a file. Copy old_text from the file, just enough to match one place. For several changes to one file give edits instead; all apply or none.",
    parameters: &[
        PATH,
        Parameter::optional("old_text", Kind::Text).or(OLD),
        Parameter::optional("new_text", Kind::Text).or(NEW),
        Parameter::optional("replace_all", Kind::Flag).or("all global"),
        Parameter::optional("edits", Kind::List(ONE_EDIT)).or("changes replacements"),
    ],
    list: Some(ToolList::Lean),
    prepare: edit,
};

const ONE_EDIT: &[Parameter] = &[
    Parameter::required("old_text", Kind::Text).or(OLD),
    Parameter::required("new_text", Kind::Text).or(NEW),
    Parameter::unlisted("replace_all", Kind::Flag),
];

fn read(arguments: Arguments, context: Context) -> Result<Action> {
    let path = context.workspace.locate(arguments.text("path"));
    let first_line = arguments.positive("offset").unwrap_or(1);
    let up_to_end = arguments.positive("end_line").map(|end| end.saturating_sub(first_line) + 1);
    let page = Page {
        first_line,
        max_lines: arguments.positive("limit").or(up_to_end).unwrap_or(DEFAULT_LINES),
        max_bytes: context.max_output,
        takes_pdf: context.takes_pdfs && !arguments.has("offset") && !arguments.has("limit"),
    };
    Ok(Action::new(&READ, context.workspace.show(&path), vec![Effect::Read(path.clone())], async move {
        let content = context.workspace.read(&path, page, &context.cancel).await?;
        let output = Output { image: content.image, ..Output::text(content.text) };
        Ok(if output.image.is_some() { output } else { output.counted("line") })
    }))
}

fn write(arguments: Arguments, context: Context) -> Result<Action> {
    let path = context.workspace.locate(arguments.text("path"));
    Ok(change(&WRITE, path, context, move |workspace, path| workspace.plan_write(path, arguments.text("content"))))
}

fn edit(arguments: Arguments, context: Context) -> Result<Action> {
    let listed = arguments.list("edits");
    // Beside a list, an empty pair is only a model filling in every field.
    let has_own = listed.is_empty() || !arguments.text("old_text").is_empty() || !arguments.text("new_text").is_empty();
    if has_own && !(arguments.has("old_text") && arguments.has("new_text")) {
        return Err(EDIT.misuse("old_text and new_text are both needed"));
    }
    let to_edit = |item: &Arguments| Edit {
        old: item.text("old_text").into(),
        new: item.text("new_text").into(),
        replace_all: item.flag("replace_all") || arguments.flag("replace_all"),
    };
    let mut edits: Vec<_> = has_own.then_some(&arguments).into_iter().chain(&listed).map(to_edit).collect();
    // Small models give the same change both ways.
    edits.dedup_by(|a, b| (&a.old, &a.new) == (&b.old, &b.new));
    let path = context.workspace.locate(arguments.text("path"));
    Ok(change(&EDIT, path, context, move |workspace, path| workspace.plan_edits(path, &edits)))
}

pub fn change(
    tool: &Tool,
    path: PathBuf,
    context: Context,
    plan: impl Fn(&Workspace, &Path) -> Result<Change> + 'static,
) -> Action {
    let Context { workspace, settings, .. } = context;
    let subject = workspace.show(&path);
    // Both tools tell of the old content: a miss quotes it, and a blind write leaves a copy.
    let effects =
        path.exists().then(|| Effect::Read(path.clone())).into_iter().chain([Effect::Write(path.clone())]).collect();
    let plan = Rc::new({
        let workspace = workspace.clone();
        move || plan(&workspace, &path)
    });
    // What is written is the very change that the user approved.
    let approved = Rc::new(RefCell::new(None));
    let preview = {
        let (plan, approved) = (plan.clone(), approved.clone());
        move || Ok(approved.borrow_mut().insert(plan()?).diff())
    };
    let run = async move {
        let change: Change = approved.take().map_or_else(|| plan(), Ok)?;
        let whole = change.diff();
        let (text, diff) = (workspace.commit(&change)?, Some(shortened(&whole)));
        // What is cut off cannot be counted from the diff.
        let count = |sign| whole.lines().filter(|line| line.starts_with(sign)).count();
        let summary = (whole.len() > MAX_SHOWN_DIFF_BYTES).then(|| format!("+{} -{}", count('+'), count('-')));
        let diagnostics = async move { workspace.diagnose(&change, &settings).await };
        Ok(Output {
            diff,
            afterword: Some(Box::pin(diagnostics)),
            ..Output::text(text).summed_up(summary.unwrap_or_default())
        })
    };
    Action { preview: Some(Box::new(preview)), ..Action::new(tool, subject, effects, run) }
}

fn shortened(diff: &str) -> String {
    match clip(diff, MAX_SHOWN_DIFF_BYTES).rsplit_once('\n') {
        Some((lines, _)) if diff.len() > MAX_SHOWN_DIFF_BYTES => format!("{lines}\n\\ cut here\n"),
        _ => diff.to_owned(),
    }
}
