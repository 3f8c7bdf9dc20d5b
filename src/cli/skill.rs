//! `termigo skill`.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{
    init, plugin,
    subcommand::{Given, Subcommand},
};
use crate::{
    config::plugins::Installed,
    front::{
        EXIT_DONE,
        terminal::{json_line, remark, say},
        tui,
    },
    knowledge::library::{self, Definition, Kind::Skill, Library, SKILL_FILE},
    platform::{self, files},
    protocol::{Report, gist},
};

const MAX_ABOUT_BYTES: usize = 160;

pub const SKILL: Subcommand = Subcommand {
    name: "skill",
    about: "list, install, start",
    words: &[
        ("list", "all of them"),
        ("search WORDS", "those that match"),
        ("show NAME", "its instructions"),
        ("new NAME", "start one in this project"),
        ("install SOURCE", "as for termigo plugin"),
        ("update [NAME]", "an installed one, or all"),
        ("disable NAME", "keep it, unused"),
        ("enable NAME", "use it again"),
        ("remove NAME", "delete an installed one"),
        ("--sha256 HEX", "pin what is installed"),
        ("--path FOLDER", "within the source"),
        ("--yes", "agree unasked"),
        ("--global", "new: for all projects"),
        ("--json", "list one object a line"),
    ],
    run: |given| Box::pin(dispatch(given)),
};

/// A skill is installed as a plugin that holds nothing else.
async fn dispatch(given: &Given) -> Result<u8> {
    match given.operands().as_slice() {
        ["install" | "add" | "update" | "enable" | "disable" | "remove" | "rm" | "registry", ..] => {
            plugin::run(given).await
        }
        ["search", words @ ..]
            if !given.has("json") && !Installed::read(&platform::termigo_home()?)?.registries.is_empty() =>
        {
            run(given)?;
            remark("To install, from your registries:");
            plugin::manage(given, async |manager| Ok(Report::Rows(manager.found(&words.join(" "))?))).await
        }
        _ => run(given).map(|()| EXIT_DONE),
    }
}

fn run(given: &Given) -> Result<()> {
    let (home, workspace) = (platform::termigo_home()?, super::current_folder()?);
    let library = Library { home: &home, workspace: &workspace, may_read: &|_| true, lent: &[] };
    match given.operands().as_slice() {
        [] | ["list" | "ls"] => list(&library, "", given.has("json")),
        ["search" | "list", words @ ..] if !words.is_empty() => list(&library, &words.join(" "), given.has("json")),
        ["show", name] => Ok(say(&library.get(Skill, name)?.as_skill(&workspace, "$ARGUMENTS"))?),
        ["new" | "create" | "init", name] => {
            let text = library::skill_text(name, "What it does, and when to use it.", "1. The first step.")?;
            let base = if given.has("global") { home.clone() } else { workspace.join(".termigo") };
            let path = Skill.folder(&base).join(name).join(SKILL_FILE);
            let shown = files::show(&workspace, &path);
            ensure!(init::create(&path, &text)?, "{shown} exists already; edit it, or take another name");
            Ok(say(&shown)?)
        }
        _ => bail!(given.misuse()),
    }
}

fn list(library: &Library, words: &str, as_json: bool) -> Result<()> {
    let (skills, problems) = library.all(Skill);
    problems.iter().for_each(|problem| remark(&format!("! {problem}")));
    let show = |Definition { name, description, path, .. }: &Definition| match as_json {
        true => json_line(&json!({"name": name, "description": description, "path": path.to_string_lossy()})),
        false => format!("{name}\n{}", tui::indented(&gist(description, MAX_ABOUT_BYTES), 2)),
    };
    match Vec::from_iter(library::search(&skills, words).into_iter().map(show)) {
        found if !found.is_empty() => say(&found.join("\n"))?,
        _ if skills.is_empty() => remark("There are no skills yet. `termigo skill new NAME` starts one."),
        _ => remark("No skill matches; `termigo skill` lists all."),
    }
    Ok(())
}
