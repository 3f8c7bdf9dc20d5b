//! Which machine a call runs on, when the workspace is on another.

use serde_json::{Map, Value};

use super::{
    Context, TOOLS, Tool, arguments::Arguments, ask_user, bare, code, discover, files, search, skills, task, todo, web,
};

/// These need the conversation or a key, and touch no file of the workspace.
const NEAR: [Tool; 6] =
    [todo::TODO, ask_user::ASK_USER, task::TASK, discover::FIND_TOOLS, skills::USE_SKILL, web::WEB_SEARCH];
const READERS: [Tool; 5] = [files::READ, search::GREP, search::GLOB, code::CODE_SEARCH, code::REPO_MAP];

#[derive(Clone, Copy, PartialEq)]
pub enum Post {
    Near,
    /// It can be sent again.
    FarReading {
        needs_task: bool,
    },
    Far,
}

/// Whatever is not known to be near is far.
pub fn post(name: &str, given: Map<String, Value>, context: &Context) -> Post {
    let servers = &context.extras.servers;
    if let Some(found) = servers.split(name).or_else(|| servers.split(bare(name))) {
        return if found.is_ok() { Post::Near } else { Post::Far };
    }
    let Some(tool) = TOOLS.iter().find(|tool| tool.is_called(bare(name))) else { return Post::Far };
    let is_in = |tools: &[Tool]| tools.iter().any(|other| other.name == tool.name);
    match Arguments::repair(tool.parameters, given) {
        _ if is_in(&NEAR) => Post::Near,
        Ok(arguments) if is_in(&[discover::USE_TOOL]) => {
            post(arguments.text("name"), arguments.object("arguments"), context)
        }
        Ok(arguments) if is_in(&READERS[..2]) && context.workspace.spill.holds(arguments.text("path").as_ref()) => {
            Post::Near
        }
        _ if is_in(&READERS) => Post::FarReading { needs_task: is_in(&[code::REPO_MAP]) },
        _ => Post::Far,
    }
}
