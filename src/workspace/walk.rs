//! Going through a folder's files, past what ignore files exclude.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::WalkBuilder;
use tokio_util::sync::CancellationToken;

use crate::platform::files;

/// Takes the resolved folder being searched and a file in it.
pub type Filter = Arc<dyn Fn(&Path, &Path) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Scope {
    pub path: PathBuf,
    /// Matches the path below `path`; without a slash, the file's name at any depth. A leading `!` excludes.
    pub glob: Option<String>,
    pub permits: Filter,
    pub max_bytes: usize,
    pub cancel: CancellationToken,
}

/// The files of a scope, in the order of their names. Links are not followed, so none leads out of it.
pub(super) struct Walk {
    entries: ignore::Walk,
    pub root: PathBuf,
    glob: Option<(GlobSet, bool)>,
    permits: Filter,
    pub cancel: CancellationToken,
    pub withheld: usize,
}

impl Walk {
    pub fn new(scope: Scope) -> Result<Self> {
        Self::without(scope, &[".git"])
    }

    /// It does not enter folders of these names.
    pub fn without(scope: Scope, skipped: &'static [&str]) -> Result<Self> {
        let root = files::resolve(&scope.path);
        if !root.is_dir() {
            files::open_regular(&root)?;
        }
        let compile = |glob: &str| {
            let (glob, wanted) = glob.strip_prefix('!').map_or((glob, true), |excluded| (excluded, false));
            // `*.ts,*.tsx`
            let alternatives = if glob.contains('{') { vec![glob] } else { glob.split(',').map(str::trim).collect() };
            let mut set = GlobSetBuilder::new();
            for glob in alternatives {
                let anchored =
                    if glob.contains('/') { glob.trim_start_matches("./").to_owned() } else { format!("**/{glob}") };
                let built = GlobBuilder::new(&anchored).literal_separator(true).build();
                set.add(built.map_err(|error| anyhow!("{glob} is not a valid glob: {}", error.kind()))?);
            }
            anyhow::Ok((set.build()?, wanted))
        };
        let glob = scope.glob.as_deref().filter(|_| root.is_dir()).map(compile).transpose()?;
        let top = files::git_root(&root).unwrap_or(&root);
        let folders = root.ancestors().take_while(|folder| folder.starts_with(top));
        for file in
            folders.flat_map(|folder| [".gitignore", ".ignore", ".git/info/exclude"].map(|name| folder.join(name)))
        {
            ensure!(files::is_usable_ignore_file(&file), "{} is over 1 MiB; shorten it", file.display());
        }
        let entries = WalkBuilder::new(&root)
            .hidden(false)
            // Outside a repository `.gitignore` still counts; inside one, not those of the folders above it.
            .require_git(files::git_root(&root).is_some())
            .filter_entry(|entry| skipped.iter().all(|name| entry.file_name() != *name))
            .sort_by_file_path(|a, b| a.as_os_str().cmp(b.as_os_str()))
            .build();
        Ok(Self { entries, root, glob, permits: scope.permits, cancel: scope.cancel, withheld: 0 })
    }
}

impl Iterator for Walk {
    type Item = PathBuf;

    fn next(&mut self) -> Option<PathBuf> {
        while !self.cancel.is_cancelled() {
            let Ok(entry) = self.entries.next()? else { continue };
            let is_wanted = |(glob, wanted): &(GlobSet, bool)| {
                glob.is_match(entry.path().strip_prefix(&self.root).unwrap_or(entry.path())) == *wanted
            };
            if entry.file_type().is_some_and(|kind| kind.is_file()) && self.glob.as_ref().is_none_or(is_wanted) {
                if (self.permits)(&self.root, entry.path()) {
                    return Some(entry.into_path());
                }
                self.withheld += 1;
            }
        }
        None
    }
}
