//! `use_skill` and `save_skill`.

use anyhow::{Result, ensure};

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
    files,
};
use crate::{
    knowledge::{
        library::{self, Definition, Kind::Skill, Library, SKILL_FILE},
        refuse_secrets,
    },
    protocol::{ToolList, clip, gist},
};

const MAX_FOUND: usize = 8;
const MAX_DESCRIPTION_BYTES: usize = 400;

pub const USE_SKILL: Tool = Tool {
    name: "use_skill",
    aliases: "skill load_skill activate_skill find_skill search_skills list_skills",
    description: "Load a skill's instructions by name, or search the skills by a few words.",
    parameters: &[
        Parameter::optional("name", Kind::Text).or("skill command"),
        Parameter::optional("query", Kind::Text).or("search words"),
        Parameter::unlisted("arguments", Kind::Text).or("args"),
    ],
    list: Some(ToolList::Full),
    prepare: use_skill,
};

pub const SAVE_SKILL: Tool = Tool {
    name: "save_skill",
    aliases: "create_skill write_skill new_skill",
    description: "Save a procedure that worked as a skill for later sessions.",
    parameters: &[
        Parameter::required("name", Kind::Text).about("Such as release-notes"),
        Parameter::required("description", Kind::Text).about("What it does, and when to use it"),
        Parameter::required("content", Kind::Text).about("The steps, in Markdown").or("body instructions text"),
        Parameter::optional("scope", Kind::Choice(&["project local", "global user"])),
    ],
    list: None,
    prepare: save_skill,
};

fn use_skill(arguments: Arguments, context: Context) -> Result<Action> {
    let wanted = arguments.filled_text("name").unwrap_or(arguments.text("query")).trim().to_owned();
    Ok(Action::new(&USE_SKILL, wanted.clone(), Vec::new(), async move {
        let (workspace, may_read) = (&context.workspace, &|path: &_| context.policy.is_unrestricted(path));
        let survey = context.extras.survey.borrow();
        let library = Library { home: &workspace.home, workspace: &workspace.root, may_read, lent: &survey.library };
        let Some(skill) = arguments.filled_text("name").map(|_| library.find(Skill, &wanted)).transpose()?.flatten()
        else {
            let mut all = library.all(Skill).0;
            all.retain(Definition::is_for_model);
            let line =
                |skill: &&Definition| format!("{}: {}\n", skill.name, gist(&skill.description, MAX_DESCRIPTION_BYTES));
            let found: String = library::search(&all, &wanted).iter().take(MAX_FOUND).map(line).collect();
            let text = if found.is_empty() { "No skill matches.".into() } else { found + "Load one by its name." };
            ensure!(arguments.filled_text("name").is_none(), "There is no skill {wanted}.\n{text}");
            return Ok(Output::text(text));
        };
        ensure!(skill.is_for_model(), "Only the user can start the skill {wanted}.");
        let text = skill.as_skill(&workspace.root, arguments.text("arguments"));
        let start = clip(&text, context.max_output * 2);
        let rest =
            (start.len() < text.len()).then(|| format!("\n[Read {} for the rest.]", workspace.show(&skill.path)));
        Ok(Output::text(start.to_owned() + &rest.unwrap_or_default()))
    }))
}

fn save_skill(arguments: Arguments, context: Context) -> Result<Action> {
    let text = library::skill_text(arguments.text("name"), arguments.text("description"), arguments.text("content"))?;
    refuse_secrets(&text, &context.user.redactor)?;
    let workspace = &context.workspace;
    let base =
        if arguments.text("scope") == "global" { workspace.home.clone() } else { workspace.root.join(".termigo") };
    let path = Skill.folder(&base).join(arguments.text("name")).join(SKILL_FILE);
    Ok(files::change(&SAVE_SKILL, path, context, move |workspace, path| workspace.plan_write(path, &text)))
}
