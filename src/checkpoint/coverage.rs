//! Which folders a checkpoint takes in only while they are small.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use ignore::gitignore::Gitignore;

use crate::platform::{self, files};

/// What a tool makes again, whether or not anybody has ignored it.
const REGENERATED: &[&str] = &["node_modules", "__pycache__", ".venv", "venv", ".cache", ".gradle", ".tox", ".next"];

/// Entries and bytes. A few ignored notes or keys are covered, and a build's output is not.
const IGNORED: (usize, u64) = (200, 4 << 20);
/// A project in the home folder is covered, and a photo album is not.
const IN_HOME: (usize, u64) = (2000, 16 << 20);

#[derive(PartialEq)]
pub enum Cover {
    Whole,
    /// The user should hear of it.
    TooLarge,
    /// Nobody expects it to be covered.
    Needless,
}

pub struct Coverage {
    /// Of the folders that the walk is in, the innermost last.
    ignores: Vec<(PathBuf, Gitignore)>,
    home: PathBuf,
}

pub fn is_regenerated(name: &OsStr) -> bool {
    REGENERATED.iter().any(|known| name == *known)
}

impl Coverage {
    pub fn new() -> Self {
        Self { ignores: Vec::new(), home: platform::user_home().map(|home| files::resolve(&home)).unwrap_or_default() }
    }

    /// Call before asking about what is in a folder that has a `.gitignore`.
    pub fn heed_ignore_file(&mut self, folder: &Path) {
        let file = Some(folder.join(".gitignore")).filter(|file| files::is_usable_ignore_file(file));
        self.ignores.extend(file.map(|file| (folder.into(), Gitignore::new(file).0)));
    }

    pub fn of(&mut self, folder: &Path) -> Cover {
        while self.ignores.pop_if(|(owner, _)| !folder.starts_with(owner)).is_some() {}
        let (name, parent) = (folder.file_name().unwrap_or_default(), folder.parent().unwrap_or(folder));
        let verdict = self.ignores.iter().rev().map(|(_, rules)| rules.matched(folder, true)).find(|it| !it.is_none());
        let is_by_home = self.home.starts_with(parent) && !self.home.starts_with(folder);
        let limits = match () {
            () if is_regenerated(name) || verdict.is_some_and(|verdict| verdict.is_ignore()) => IGNORED,
            () if is_by_home && name.as_encoded_bytes().starts_with(b".") => IGNORED,
            () if is_by_home => IN_HOME,
            () => return Cover::Whole,
        };
        match take_stock(folder, &mut { limits }) {
            Some(()) => Cover::Whole,
            None if is_regenerated(name) || folder.join("CACHEDIR.TAG").exists() => Cover::Needless,
            None => Cover::TooLarge,
        }
    }
}

/// `None` as soon as the allowance is used up.
fn take_stock(folder: &Path, left: &mut (usize, u64)) -> Option<()> {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (name, Ok(metadata)) = (entry.file_name(), entry.metadata()) else { continue };
            *left = (left.0.checked_sub(1)?, left.1.checked_sub(if metadata.is_file() { metadata.len() } else { 0 })?);
            // Those are judged by themselves.
            let is_apart = name == ".git" || is_regenerated(&name);
            folders.extend((metadata.is_dir() && !is_apart).then(|| entry.path()));
        }
    }
    Some(())
}
