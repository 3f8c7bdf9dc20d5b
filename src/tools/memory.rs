//! `remember`.

use anyhow::Result;

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    knowledge::memory::{Fact, Memory},
    protocol::{Effect, ToolList},
};

pub const REMEMBER: Tool = Tool {
    name: "remember",
    aliases: "memory save_memory memorize add_memory",
    description: "Save one short fact for later sessions: a preference of the user, or something that the code does not show. When a command fails and you find the way that works, save that as a lesson.",
    parameters: &[
        Parameter::required("fact", Kind::Text).or("text content memory note"),
        Parameter::optional("scope", Kind::Choice(&["project local", "global user"])),
        Parameter::optional("lesson", Kind::Flag).or("gotcha"),
    ],
    list: Some(ToolList::Full),
    prepare,
};

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let (home, root) = (&context.workspace.home, &context.project);
    let memory =
        if arguments.text("scope") == "global" { Memory::global(home) } else { Memory::of_project(home, root) };
    let session = context.session.borrow().header.id.clone();
    let fact = Fact::new(arguments.text("fact"), arguments.flag("lesson"), &session, &context.user.redactor)?;
    Ok(Action::new(&REMEMBER, fact.text.clone(), vec![Effect::Memo(memory.path.clone())], async move {
        let added = memory.add(&[fact])?;
        Ok(Output::text(
            if added.new == 0 { "That is known already." } else { "Saved." }.to_owned() + &added.made_room(),
        ))
    }))
}
