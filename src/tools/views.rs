//! A call as Claude Code would have made it, which is how hooks know it.

use serde_json::{Value, json};

use super::Action;
use crate::{
    protocol::{Effect, Lenient},
    workspace::Workspace,
};

/// termigo's name, and Claude Code's.
const NAMES: [(&str, &[&str]); 12] = [
    ("read", &["Read"]),
    ("write", &["Write"]),
    ("edit", &["Edit", "MultiEdit"]),
    ("bash", &["Bash"]),
    ("grep", &["Grep"]),
    ("glob", &["Glob"]),
    ("task", &["Task", "Agent"]),
    ("todo", &["TodoWrite"]),
    ("use_skill", &["Skill"]),
    ("ask_user", &["AskUserQuestion"]),
    ("web_fetch", &["WebFetch"]),
    ("web_search", &["WebSearch"]),
];

const FIELDS: [(&str, &str); 3] =
    [("old_text", "old_string"), ("new_text", "new_string"), ("background", "run_in_background")];

pub struct View {
    /// What a matcher may call it. The first is what the hook is told.
    pub names: Vec<String>,
    pub input: Value,
    /// It is the whole call, so a hook may rewrite it.
    pub is_whole: bool,
}

fn renamed(input: &Value) -> Value {
    let rename =
        |key: &String| FIELDS.iter().find(|(own, _)| own == key).map_or(key.clone(), |(_, theirs)| (*theirs).into());
    input.fields().map(|(key, value)| (rename(key), value.clone())).collect()
}

/// The call itself comes first. A command or a change by any other tool follows as `Bash` or `Write`, so that no guard
/// is passed by.
pub fn views(action: &Action, workspace: &Workspace) -> Vec<View> {
    let (tool, given) = (action.tool.as_str(), action.input.clone().unwrap_or(json!({})));
    let theirs = NAMES.iter().find(|(own, _)| *own == tool).map_or(&[][..], |(_, theirs)| theirs);
    let names = Vec::from_iter(theirs.iter().chain([&tool]).map(|name| (*name).to_owned()));
    let mut input = if theirs.is_empty() { given } else { renamed(&given) };
    let mut take = |key| input.as_object_mut().and_then(|fields| fields.shift_remove(key)).unwrap_or_default();
    let mut inputs = Vec::new();
    if matches!(tool, "read" | "write" | "edit") {
        let (path, edits) = (take("path"), take("edits"));
        inputs.extend(edits.items().iter().map(renamed));
        inputs.extend((inputs.is_empty() || input["old_string"].filled().is_some()).then_some(input));
        inputs.iter_mut().for_each(|input| input["file_path"] = workspace.locate(path.text()).to_string_lossy().into());
    } else if tool == "bash" {
        take("workdir");
        input["command"] = action.subject.clone().into();
        inputs.push(input);
    } else {
        inputs.push(input);
    }
    let is_whole = inputs.len() == 1 && action.input.is_some();
    let further = action.effects.iter().filter(|_| theirs.is_empty()).filter_map(|effect| match effect {
        Effect::Command(line) | Effect::Input(line) => Some(("Bash", json!({"command": line}))),
        Effect::Write(path) | Effect::Memo(path) => {
            Some(("Write", json!({"file_path": path.to_string_lossy(), "content": ""})))
        }
        _ => None,
    });
    let own = inputs.into_iter().map(|input| View { names: names.clone(), input, is_whole });
    own.chain(further.map(|(name, input)| View { names: vec![name.into()], input, is_whole: false })).collect()
}
