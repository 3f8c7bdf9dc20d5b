//! Where the shell may be as a line goes on, and so which files a word names.

use std::path::{Path, PathBuf};

use super::{
    paths::tidy,
    shell::{Command, Word},
};

/// These bound the work on a word; past them its meaning counts as unknown.
const MAX_FOLDERS: usize = 8;
const MAX_GLOB_MATCHES: usize = 5000;
const MAX_GLOB_LEVELS: usize = 3;

pub struct Folders {
    /// The likeliest last.
    pub possible: Vec<PathBuf>,
    /// It may also be somewhere else.
    pub is_lost: bool,
}

impl Folders {
    pub fn new(start: &Path) -> Self {
        Self { possible: vec![start.into()], is_lost: false }
    }

    /// Every path that a name may stand for.
    pub fn locate(&self, name: &str) -> Vec<PathBuf> {
        self.possible.iter().map(|folder| folder.join(name)).collect()
    }

    /// The words that the shell makes of this one, if they can be known. A file named `-o` becomes an option.
    pub fn expand(&self, word: &Word) -> Option<Vec<String>> {
        let Some(pattern) = word.glob.as_ref().filter(|_| !word.is_dynamic) else {
            return (!word.is_dynamic).then(|| vec![word.text.clone()]);
        };
        if pattern.split('/').filter(|part| part.contains(['*', '?'])).count() > MAX_GLOB_LEVELS {
            return None;
        }
        let is_hidden = |path: &str| path.starts_with('.') || path.contains("/.");
        let mut found = Vec::new();
        for folder in &self.possible {
            let start = if pattern.starts_with('/') {
                String::new()
            } else {
                format!("{}/", folder.to_str()?.trim_end_matches('/'))
            };
            let matches = |pattern: &str| glob::glob(&format!("{}{pattern}", glob::Pattern::escape(&start))).ok();
            // The folders on the way count too, or a pattern that matches nothing could walk the whole disk.
            for way in pattern.match_indices('/').map(|(at, _)| &pattern[..at]).filter(|way| way.contains(['*', '?'])) {
                if matches(way)?.nth(MAX_GLOB_MATCHES).is_some() {
                    return None;
                }
            }
            for path in matches(pattern)?.flatten() {
                let text = path.to_str()?;
                let text = text.strip_prefix(&start).unwrap_or(text);
                found.extend((is_hidden(pattern) || !is_hidden(text)).then(|| text.to_owned()));
                if found.len() > MAX_GLOB_MATCHES {
                    return None;
                }
            }
        }
        Some(if found.is_empty() { vec![word.text.clone()] } else { found })
    }

    pub fn expand_all(&self, words: &[Word]) -> Option<Vec<String>> {
        Some(words.iter().map(|word| self.expand(word)).collect::<Option<Vec<_>>>()?.concat())
    }

    /// Takes account of a `cd`. `is_nested` if the command is in a script within the line.
    pub fn follow(&mut self, command: &Command, is_nested: bool) {
        let target = match command.words.as_slice() {
            [cd, target] if cd.text == "cd" && target.is_literal() && !target.text.starts_with('-') => &target.text,
            [program, ..] if changes_folder(&program.text) => return self.is_lost = true,
            _ => return,
        };
        let named = self.locate(target);
        let succeeds =
            command.reads.is_empty() && command.writes.is_empty() && named.iter().all(|path| path.join(".").is_dir());
        if command.is_certain && !is_nested && succeeds {
            self.possible.clear();
        }
        // bash takes `..` by the letters first, and by the links if that leads nowhere.
        let reached: Vec<_> =
            named.into_iter().map(|path| Some(tidy(&path)).filter(|tidied| tidied.is_dir()).unwrap_or(path)).collect();
        self.possible.retain(|folder| !reached.contains(folder));
        self.possible.extend(reached);
        if self.possible.len() > MAX_FOLDERS {
            self.possible.drain(..self.possible.len() - MAX_FOLDERS);
            self.is_lost = true;
        }
    }
}

pub fn changes_folder(program: &str) -> bool {
    matches!(program, "cd" | "pushd" | "popd")
}
