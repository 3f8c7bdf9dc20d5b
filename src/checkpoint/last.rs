//! The workspace as it was last seen. Its stamps save reading the files again.

use std::{fs, io::Write, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Store,
    disk::Found,
    tree::{Node, Stamp},
};
use crate::platform::files::{self, Staged};

const NAME: &str = "last";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Last {
    pub tree: Node,
    pub grounds: Grounds,
}

/// While these stay the same, the copies of unchanged files are still there: no power cut has lost them, and git's
/// index still holds those that it did.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Grounds {
    boot: String,
    git_index: Option<Stamp>,
}

impl Grounds {
    pub fn now(store: &Store) -> Self {
        let index = files::git_root(&store.root).and_then(|root| Found::at(&root.join(".git/index")).ok());
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self { boot, git_index: index.map(|index| index.stamp) }
    }
}

impl Last {
    pub fn load(store: &Path) -> Self {
        fs::read(store.join(NAME)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }

    pub fn save(&self, store: &Path) -> Result<()> {
        if *self != Self::load(store) {
            let mut staged = Staged::empty(&store.join(NAME), 0o600)?;
            staged.file().write_all(&postcard::to_vec(self)?)?;
            staged.commit()?;
        }
        Ok(())
    }

    pub fn forget(store: &Path) {
        let _ = fs::remove_file(store.join(NAME));
    }
}
