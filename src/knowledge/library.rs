//! Skills, agents and commands: Markdown files in termigo's and other agents' usual folders. They are only ever text
//! for the model, and can grant nothing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::front_matter::{self, Fields};
use crate::{
    config::plugins::{self, Installed, Plugin},
    platform::{self, files},
    protocol::{
        clip, gist,
        words::{arguments_in, has_word, matching, relevance},
    },
};

/// Twenty times what the standard advises.
const MAX_FILE_BYTES: u64 = 512 << 10;
/// People sort them into folders, and clone whole collections.
const MAX_DEPTH: usize = 3;
const MAX_ITEMS: usize = 5000;
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 1024;
const LIMITS: [&str; 2] = ["disallowedtools", "permissionmode"];

pub const SKILL_FILE: &str = "SKILL.md";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Skill,
    Agent,
    Command,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Skill => "skill",
            Self::Agent => "agent",
            Self::Command => "command",
        }
    }

    /// Below a project's folder or `$HOME`.
    fn foreign_folders(self, base: &Path) -> Vec<PathBuf> {
        let folders = [".agents", ".claude"].map(|owner| self.folder(&base.join(owner)));
        folders.into_iter().chain((self == Self::Skill).then(|| base.join(".skills"))).collect()
    }

    /// In termigo's home, or a project's `.termigo`.
    pub fn folder(self, base: &Path) -> PathBuf {
        base.join(format!("{}s", self.noun()))
    }

    pub fn users_folders(self, home: &Path) -> Vec<PathBuf> {
        let foreign = platform::user_home().map_or(Vec::new(), |own| self.foreign_folders(&files::resolve(&own)));
        [vec![self.folder(home)], foreign].concat()
    }
}

/// A file that has been found and not read.
pub struct Item {
    pub name: String,
    pub path: PathBuf,
    /// For a project's file, the folder that a link must not lead out of.
    project: Option<PathBuf>,
    is_plugins: bool,
    /// Its place among those of another machine.
    lent: Option<usize>,
}

impl Item {
    /// `plugin:name` may be called by its name alone.
    pub fn answers_to(&self, name: &str) -> bool {
        let (own, name) = (self.name.to_lowercase(), name.to_lowercase());
        own == name || (self.is_plugins && own.split_once(':').is_some_and(|(_, rest)| rest == name))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub body: String,
    pub path: PathBuf,
    fields: Fields,
}

pub struct Library<'a> {
    pub home: &'a Path,
    pub workspace: &'a Path,
    pub may_read: &'a dyn Fn(&Path) -> bool,
    /// Those of the machine that holds the workspace, if that is another. They come first.
    pub lent: &'a [(Kind, Definition)],
}

pub fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|letter| letter.is_alphanumeric() || "-_:.".contains(letter))
}

/// The text of a new `SKILL.md`.
pub fn skill_text(name: &str, description: &str, body: &str) -> Result<String> {
    let is_standard = name.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'));
    ensure!(
        is_standard && is_valid_name(name),
        "a skill's name has up to 64 small letters, digits and hyphens, as in release-notes"
    );
    let description = serde_json::Value::from(gist(description, MAX_DESCRIPTION_BYTES - 3));
    Ok(format!("---\nname: {name}\ndescription: {description}\n---\n\n{}\n", body.trim()))
}

impl Library<'_> {
    /// The project's come first, and of two with one name, the first counts.
    pub fn items(&self, kind: Kind) -> Vec<Item> {
        let top = files::git_root(self.workspace).unwrap_or(self.workspace);
        let users = kind.users_folders(self.home);
        let bases = self.workspace.ancestors().take_while(|base| base.starts_with(top));
        let projects =
            bases.flat_map(|base| [vec![kind.folder(&base.join(".termigo"))], kind.foreign_folders(base)].concat());
        let projects: Vec<_> =
            projects.filter(|folder| !users.contains(folder)).map(|folder| (folder, Some(top))).collect();
        let lent = |(at, (_, it)): (usize, &(Kind, Definition))| Item {
            name: it.name.clone(),
            path: it.path.clone(),
            project: None,
            is_plugins: true,
            lent: Some(at),
        };
        let mut items = Vec::from_iter(self.lent.iter().enumerate().filter(|(_, (own, _))| *own == kind).map(lent));
        for (folder, project) in projects.into_iter().chain(users.into_iter().map(|folder| (folder, None))) {
            let mut add = |name, path| {
                items.push(Item { name, path, project: project.map(Path::to_owned), is_plugins: false, lent: None })
            };
            gather(kind, &folder, &mut Vec::new(), &mut MAX_ITEMS.clone(), &mut add);
        }
        // A damaged list has stopped termigo at its start.
        for (name, plugin) in Installed::read(self.home).unwrap_or_default().enabled() {
            items.extend(of_plugin(kind, name, plugin, &plugins::folder(self.home, name)));
        }
        let mut names = std::collections::HashSet::new();
        items.retain(|item| names.insert(item.name.to_lowercase()));
        items
    }

    pub fn read(&self, item: &Item) -> Result<Definition> {
        if let Some((_, definition)) = item.lent.and_then(|at| self.lent.get(at)) {
            return Ok(definition.clone());
        }
        let read = || {
            let target = files::resolve(&item.path);
            // A repository could otherwise have any file sent to the model.
            let is_own = item.project.as_ref().is_none_or(|top| target.starts_with(top));
            let is_safe = (is_own && is_markdown(&target)) || target.ends_with(SKILL_FILE);
            ensure!(
                is_safe && (self.may_read)(&target),
                "it is denied, or a link that leads out of the project's Markdown"
            );
            let text = files::read_text(&target, MAX_FILE_BYTES)?.context("it is a link to nothing")?;
            ensure!(!text.contains('\0'), "it is not text; save it as UTF-8");
            let text = files::with_line_feeds(&text);
            let (fields, body) = front_matter::split(&text).map_err(|problem| anyhow!(problem))?;
            let first_line =
                || body.lines().map(|line| line.trim_start_matches(['#', ' '])).find(|line| !line.is_empty());
            let description =
                fields.get("description").map(String::as_str).or_else(first_line).context("it is empty")?;
            let (description, mut body) = (gist(description, MAX_DESCRIPTION_BYTES), body.to_owned());
            let plugin =
                item.path.strip_prefix(plugins::folder(self.home, "")).ok().and_then(|rest| rest.iter().next());
            let root = plugin.map(|name| plugins::folder(self.home, &name.to_string_lossy()));
            for (variable, folder) in
                [("${CLAUDE_PLUGIN_ROOT}", root.as_deref()), ("${CLAUDE_SKILL_DIR}", item.path.parent())]
            {
                folder.into_iter().for_each(|folder| body = body.replace(variable, &folder.to_string_lossy()));
            }
            Ok(Definition { name: item.name.clone(), description, body, path: item.path.clone(), fields })
        };
        read().with_context(|| format!("cannot use {}", files::show(self.workspace, &item.path)))
    }

    /// Also returns what is wrong with the others.
    pub fn all(&self, kind: Kind) -> (Vec<Definition>, Vec<String>) {
        let mut problems = Vec::new();
        let read = |item: &Item| self.read(item).map_err(|error| problems.push(format!("{error:#}"))).ok();
        (self.items(kind).iter().filter_map(read).collect(), problems)
    }

    /// By its file's name, or else by the name that it gives itself.
    pub fn find(&self, kind: Kind, name: &str) -> Result<Option<Definition>> {
        let items = self.items(kind);
        let exact = items.iter().find(|item| item.name.to_lowercase() == name.to_lowercase());
        match exact.or_else(|| items.iter().find(|item| item.answers_to(name))) {
            Some(item) => self.read(item).map(Some),
            None => Ok(items
                .iter()
                .filter_map(|item| self.read(item).ok())
                .find(|it| it.field("name").eq_ignore_ascii_case(name))),
        }
    }

    /// The error names the nearest.
    pub fn get(&self, kind: Kind, name: &str) -> Result<Definition> {
        let Some(found) = self.find(kind, name)? else {
            let names: Vec<_> = self.items(kind).into_iter().map(|item| item.name).collect();
            let nearest = names.iter().min_by_key(|own| strsim::osa_distance(own, clip(name, MAX_NAME_BYTES)));
            let hint = nearest.map_or("none is defined".into(), |nearest| format!("the nearest is {nearest}"));
            bail!("there is no {} {name}; {hint}", kind.noun());
        };
        Ok(found)
    }
}

/// Each is called `plugin:name`, except for a plugin that is just one skill.
pub fn of_plugin(kind: Kind, name: &str, plugin: &Plugin, root: &Path) -> Vec<Item> {
    let (mut items, key) = (Vec::new(), format!("{}s", kind.noun()));
    let mut add = |name, path| items.push(Item { name, path, project: None, is_plugins: true, lent: None });
    let own_file = fs::read_dir(root)
        .into_iter()
        .flatten()
        .flatten()
        .find(|entry| entry.file_name().eq_ignore_ascii_case(SKILL_FILE));
    own_file.filter(|_| kind == Kind::Skill).into_iter().for_each(|file| add(name.into(), file.path()));
    for place in plugin.places(root, &key, &key).into_iter().filter(|place| place != root) {
        let stem = place.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut add = |own: String, path| add(format!("{name}:{own}"), path);
        match kind {
            Kind::Skill if place.join(SKILL_FILE).exists() => add(stem, place.join(SKILL_FILE)),
            Kind::Agent | Kind::Command if place.is_file() => add(stem, place),
            _ => gather(kind, &place, &mut Vec::new(), &mut MAX_ITEMS.clone(), &mut add),
        }
    }
    items
}

/// Those that match, the best first; with no words, all of them.
pub fn search<'a>(definitions: &'a [Definition], words: &str) -> Vec<&'a Definition> {
    let by = |text: fn(&Definition) -> &str| relevance(words, &Vec::from_iter(definitions.iter().map(text)));
    let scores =
        Vec::from_iter(by(|it| &it.name).iter().zip(by(|it| &it.description)).map(|(name, about)| 2.0 * name + about));
    matching(&scores, words.trim().is_empty()).map(|at| &definitions[at]).collect()
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"))
}

/// `left` bounds the entries that are looked at, since links may lead in circles or into a huge folder.
fn gather(kind: Kind, folder: &Path, above: &mut Vec<String>, left: &mut usize, add: &mut dyn FnMut(String, PathBuf)) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(*left);
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    *left -= names.len();
    names.sort_unstable();
    let own_file = names.iter().find(|name| kind == Kind::Skill && name.eq_ignore_ascii_case(SKILL_FILE));
    if let Some((file, name)) = own_file.zip(above.last()) {
        return add(name.clone(), folder.join(file));
    }
    for name in names.into_iter().filter(|name| !name.starts_with('.') && name != "node_modules") {
        let (path, plain) =
            (folder.join(&name), name.replace(|letter: char| letter.is_whitespace() || letter.is_control(), "-"));
        if kind == Kind::Skill && path.join(SKILL_FILE).exists() {
            add(plain, path.join(SKILL_FILE));
        } else if !is_markdown(&path) && above.len() < MAX_DEPTH {
            above.push(plain);
            gather(kind, &path, above, left, add);
            above.pop();
        } else if is_markdown(&path) && kind != Kind::Skill && !name.eq_ignore_ascii_case("readme.md") {
            let start: String = above.iter().filter(|_| kind == Kind::Command).flat_map(|part| [part, ":"]).collect();
            add(start + &plain[..plain.len() - ".md".len()], path);
        }
    }
}

impl Definition {
    /// Empty if it is absent.
    pub fn field(&self, key: &str) -> &str {
        self.given(key).unwrap_or_default()
    }

    pub fn given(&self, key: &str) -> Option<&str> {
        self.fields.get(&front_matter::plain_key(key)).map(String::as_str)
    }

    /// An agent must not run without a limit that its file meant to set.
    pub fn check_limits(&self) -> Result<()> {
        let is_near =
            |key: &str| LIMITS.iter().any(|limit| strsim::osa_distance(limit, clip(key, MAX_NAME_BYTES)) <= 2);
        let is_limit = |line: &str| {
            line.split_once(':').is_some_and(|(key, _)| key == "tools" || is_near(&front_matter::plain_key(key)))
        };
        let problem = match self.fields.keys().find(|key| is_near(key) && !LIMITS.contains(&key.as_str())) {
            Some(key) => format!("there is no field {key}; write disallowedTools or permissionMode"),
            None if self.fields.is_empty() && self.body.lines().any(is_limit) => {
                "its fields must stand at its very start, between two lines of ---".into()
            }
            None if has_word(&self.field("tools").replace(',', ""), "false") => {
                "tools is a list of those that it has; name the others in disallowedTools".into()
            }
            None => return Ok(()),
        };
        bail!("cannot use {}: {problem}", self.path.display())
    }

    /// Such a skill is for the user to call.
    pub fn is_for_model(&self) -> bool {
        !self.field("disable-model-invocation").eq_ignore_ascii_case("true")
    }

    /// The body, with `$ARGUMENTS` and `$1` to `$9` filled in. A value is never looked at again.
    pub fn filled(&self, arguments: &str) -> String {
        let words = arguments_in(arguments);
        let mut pieces = self.body.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let digits = piece.len() - piece.trim_start_matches(|letter: char| letter.is_ascii_digit()).len();
            let word = piece[..digits].parse::<usize>().ok().and_then(|number| words.get(number.checked_sub(1)?));
            text.extend(match (piece.strip_prefix("ARGUMENTS"), word) {
                (Some(rest), _) => [arguments, rest],
                (None, Some(word)) => [word, &piece[digits..]],
                (None, None) => ["$", piece],
            });
        }
        text
    }

    /// A skill as the model gets it.
    pub fn as_skill(&self, workspace: &Path, arguments: &str) -> String {
        let folder = files::show(workspace, self.path.parent().unwrap_or(&self.path));
        format!("Skill {}. The files that it names are in {folder}.\n\n{}", self.name, self.filled(arguments))
    }
}
