//! The one door to a project's files and commands. It does what it is told: policy has been asked before.

mod change;
pub mod checks;
pub mod code;
mod diagnostics;
pub mod edit;
mod grep;
mod image;
pub mod pdf;
mod read;
mod search;
mod shell;
pub mod sql;
mod walk;
mod worktree;

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    rc::Rc,
};

pub use change::Change;
pub use grep::Query;
pub use read::{Content, Page};
pub use search::Found;
pub use shell::{Background, Shell};
pub use walk::Scope;
pub use worktree::Worktree;

use crate::{
    platform,
    process::{Spill, Supervisor},
};

/// The largest file that `edit` and `write` change. They hold it in memory, before and after.
pub const MAX_CHANGED_BYTES: u64 = 16 << 20;

/// No path below this exists or can be made, so nothing that is meant for another machine can happen on this one.
const NOWHERE: &str = "/dev/null";

/// The root here of a workspace that is in that folder of another machine.
pub fn stand_in_for(folder: &Path) -> PathBuf {
    Path::new(NOWHERE).join(folder.strip_prefix("/").unwrap_or(folder))
}

pub struct Workspace {
    /// Resolved.
    pub root: PathBuf,
    /// termigo's.
    pub home: PathBuf,
    pub shell: Shell,
    pub spill: Spill,
    language_servers: Rc<diagnostics::Servers>,
    /// By resolved path, the digest of each file as the model last saw it.
    seen: RefCell<HashMap<PathBuf, String>>,
    /// The part of `seen` that the session has yet to record.
    newly_seen: RefCell<Vec<(PathBuf, String)>>,
}

impl Workspace {
    /// Commands do not get the `hidden_variables`.
    pub fn new(root: PathBuf, home: PathBuf, supervisor: Rc<Supervisor>, hidden_variables: Vec<String>) -> Self {
        let spill = Spill::new(&home, &root);
        let shell = Shell::new(root.clone(), supervisor, spill.clone(), hidden_variables);
        let (language_servers, seen, newly_seen) = Default::default();
        Self { root, home, shell, spill, language_servers, seen, newly_seen }
    }

    /// For another agent of the same session, which has seen no file yet.
    pub fn sibling(&self, root: PathBuf) -> Self {
        let language_servers = if root == self.root { self.language_servers.clone() } else { Rc::default() };
        let (shell, (seen, newly_seen)) = (self.shell.sibling(root.clone()), Default::default());
        Self { root, home: self.home.clone(), shell, spill: self.spill.clone(), language_servers, seen, newly_seen }
    }

    /// The root, on whichever machine it is.
    pub fn place(&self) -> &Path {
        self.root.to_str().and_then(|root| root.strip_prefix(NOWHERE)).map_or(&self.root, Path::new)
    }

    /// The absolute path that a name stands for, with its links not yet followed.
    pub fn locate(&self, name: &str) -> PathBuf {
        self.root.join(platform::expand_tilde(name))
    }

    pub fn show(&self, path: &Path) -> String {
        platform::files::show(&self.root, path)
    }

    pub fn restore_seen(&self, seen: &BTreeMap<String, String>) {
        self.seen.replace(seen.iter().map(|(path, digest)| (path.into(), digest.clone())).collect());
    }

    pub fn take_newly_seen(&self) -> Vec<(PathBuf, String)> {
        self.newly_seen.take()
    }

    pub fn mark_seen(&self, path: &Path, digest: String) {
        if self.seen.borrow_mut().insert(path.into(), digest.clone()).as_ref() != Some(&digest) {
            self.newly_seen.borrow_mut().push((path.into(), digest));
        }
    }
}
