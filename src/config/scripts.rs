//! The workspace's programs that a hook or a server names. They run unasked, so they are part of what is trusted.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    platform::{self, files},
    protocol::Lenient,
};

const MAX_BYTES: u64 = 64 << 20;
const MAX_FOLDERS: usize = 8;
const ENDINGS: [&str; 11] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "lua"];

/// Each with its digest.
#[derive(Clone, Default)]
pub struct Scripts(pub BTreeMap<PathBuf, String>);

fn digest(path: &Path) -> Option<String> {
    let file = files::open_regular(path).ok()?;
    // No write to the rest of a larger file leaves its time of change as it was.
    let rest = file.metadata().ok().filter(|file| file.len() > MAX_BYTES);
    let stamp = rest.map(|file| format!(" {} {}.{}", file.len(), file.ctime(), file.ctime_nsec()));
    Some(files::digest(file.take(MAX_BYTES)).ok()? + &stamp.unwrap_or_default())
}

/// Every piece that could be a path. One too many only costs a look.
fn gather(value: &Value, names: &mut BTreeSet<String>) {
    let pieces = value.text().split(|letter: char| letter.is_whitespace() || "\"'`;&|(){}<>=".contains(letter));
    let words = shlex::split(value.text()).unwrap_or_default();
    for word in pieces.chain(words.iter().map(String::as_str)).chain([value.text()]).filter(|word| !word.is_empty()) {
        // What a variable or a substitution stands for is mostly the project's folder.
        let below = word.split_once('/').filter(|(start, _)| start.is_empty() || start.starts_with('$'));
        names.extend([word].into_iter().chain(below.map(|(_, rest)| rest)).map(str::to_owned));
    }
    value.items().iter().chain(value.fields().map(|(_, inner)| inner)).for_each(|inner| gather(inner, names));
}

impl Scripts {
    pub fn named_in(value: &Value, workspace: &Path) -> Self {
        let mut names = BTreeSet::new();
        gather(value, &mut names);
        let folders = names.iter().map(|name| workspace.join(name)).filter(|folder| folder.is_dir()).take(MAX_FOLDERS);
        let mut found = BTreeMap::new();
        for folder in folders.chain([workspace.into()]) {
            // As `python -m` and `node` take them.
            let spellings = |name: &String| [name.clone(), name.replace('.', "/") + ".py", format!("{name}.js")];
            for path in names.iter().flat_map(spellings).map(|name| folder.join(platform::expand_tilde(&name))) {
                let has_ending = path.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own == *ending));
                if path.is_file() && (has_ending || platform::is_program(&path)) {
                    // A link may be turned to another file.
                    let is_own = path.starts_with(workspace) || files::resolve(&path).starts_with(workspace);
                    found.extend(
                        is_own.then(|| digest(&path)).flatten().map(|digest| (path.components().collect(), digest)),
                    );
                }
            }
        }
        Self(found)
    }

    /// A command can change them, also one that a sandbox holds.
    pub fn ensure_unchanged(&self) -> Result<()> {
        match self.0.iter().find(|(path, known)| digest(path).as_ref() != Some(known)) {
            Some((path, _)) => {
                bail!("{} has changed since termigo started; read it, then start termigo again", path.display())
            }
            None => Ok(()),
        }
    }
}
