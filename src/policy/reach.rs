//! Which of the files under a folder a recursive program opens. In doubt, more rather than fewer.

use std::path::{Path, PathBuf};

use ignore::{
    WalkBuilder,
    overrides::{Override, OverrideBuilder},
};

use super::readers::{has_option, takes_value};
use crate::platform::{files, git_index};

/// Globs are as in ripgrep: a leading `!` excludes.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    /// As grep does.
    All { files: Vec<String>, folders: Vec<String> },
    /// As ripgrep does.
    Unignored { hidden: bool, globs: Vec<String> },
    /// As git does.
    Tracked,
}

impl Reach {
    pub const EVERYTHING: Self = Self::All { files: Vec::new(), folders: Vec::new() };

    pub fn of_grep(arguments: &[&str]) -> Self {
        let Some(filters) = option_values(arguments, &["--include", "--exclude", "--exclude-dir"], "--inc") else {
            return Self::EVERYTHING;
        };
        let (folders, files): (Vec<_>, Vec<_>) = filters.into_iter().partition(|(name, _)| *name == "--exclude-dir");
        // These mean something else to grep, and after an exclusion an inclusion narrows nothing.
        let is_alike = |(_, glob): &(_, &str)| !glob.is_empty() && !glob.contains(['/', '\\', '{', '[', '!', '#', ' ']);
        let is_narrowing = files.first().is_some_and(|(name, _)| *name == "--include")
            || files.iter().all(|(name, _)| *name == "--exclude");
        let spell = |(name, glob): &(&str, &str)| format!("{}{glob}", if *name == "--include" { "" } else { "!" });
        Self::All {
            files: if is_narrowing && files.iter().all(is_alike) {
                files.iter().map(spell).collect()
            } else {
                Vec::new()
            },
            folders: folders.iter().filter(|filter| is_alike(filter)).map(spell).collect(),
        }
    }

    pub fn of_ripgrep(arguments: &[&str], options: &[&str]) -> Self {
        let unignores = options
            .iter()
            .any(|option| option.starts_with("--no-") || (option.contains("ignore-") && *option != "--ignore-case"));
        let is_wide = unignores
            || has_option(options, "-u --unrestricted --iglob")
            || options.contains(&"--glob-case-insensitive");
        let globs = option_values(arguments, &["-g", "--glob"], "-g")
            .filter(|globs| !is_wide && globs.iter().all(|(_, glob)| !glob.contains('/')));
        globs.map_or(Self::EVERYTHING, |globs| Self::Unignored {
            // A file type may name hidden files.
            hidden: has_option(options, "-. -t --hidden --type"),
            globs: globs.into_iter().map(|(_, glob)| glob.to_owned()).collect(),
        })
    }

    /// One item for each entry that is visited, so that the caller can bound the work; files are `Some`.
    pub fn entries(&self, folder: &Path) -> Box<dyn Iterator<Item = Option<PathBuf>>> {
        let compile = |globs: &[String]| {
            let mut builder = OverrideBuilder::new(folder);
            globs
                .iter()
                .try_for_each(|glob| builder.add(glob).map(drop))
                .and_then(|()| builder.build())
                .unwrap_or_else(|_| Override::empty())
        };
        let mut walk = WalkBuilder::new(folder);
        match self {
            Self::Tracked => {
                let Some(tracked) = tracked_files(folder) else { return Self::EVERYTHING.entries(folder) };
                return Box::new(tracked.into_iter().map(Some));
            }
            Self::Unignored { hidden, globs } => {
                walk.hidden(!hidden).overrides(compile(globs)).filter_entry(|entry| entry.file_name() != ".git")
            }
            Self::All { files, folders } => {
                let (files, folders) = (compile(files), compile(folders));
                walk.standard_filters(false).filter_entry(move |entry| {
                    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
                    entry.file_name() != ".git"
                        && !if is_folder { &folders } else { &files }.matched(entry.path(), is_folder).is_ignore()
                })
            }
        };
        Box::new(
            walk.build()
                .flatten()
                .map(|entry| entry.file_type().is_some_and(|kind| kind.is_file()).then(|| entry.into_path())),
        )
    }
}

/// The values of the named options, in order. `None` if a word that looks like `widening` is not clearly one of them.
fn option_values<'a>(arguments: &[&'a str], names: &[&str], widening: &str) -> Option<Vec<(&'a str, &'a str)>> {
    let mut values = Vec::new();
    for (at, word) in arguments.iter().enumerate() {
        let (name, value) =
            word.split_once('=').map_or((*word, arguments.get(at + 1).copied()), |(name, value)| (name, Some(value)));
        if names.contains(&name) {
            let may_be_operand =
                arguments[..at].contains(&"--") || arguments[..at].last().is_some_and(|previous| takes_value(previous));
            values.push((name, value.filter(|_| !may_be_operand)?));
        } else if word.starts_with(widening) || has_option(&[word], widening) {
            return None;
        }
    }
    Some(values)
}

/// Running git to ask would run what its config names.
fn tracked_files(folder: &Path) -> Option<Vec<PathBuf>> {
    let (root, mut tracked) = (files::git_root(folder)?, Vec::new());
    let below = folder.strip_prefix(root).ok()?;
    git_index::read(root, |name, _| tracked.extend(Path::new(name).starts_with(below).then(|| root.join(name))))?;
    Some(tracked)
}
