//! What stood at a path at some moment, and the differences between two such moments.
//! A change to these types is a change of the stored format; see `docs/undo.md`.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::objects::{Id, Objects};

/// Far above a folder of as many entries as a checkpoint takes.
const MAX_LISTING_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Node {
    #[default]
    Absent,
    File {
        content: Id,
        mode: u32,
    },
    Link(Vec<u8>),
    /// With no listing, it stands for the folder alone.
    Folder {
        listing: Option<Id>,
        mode: u32,
    },
    /// Something is there. A file has a stamp, which at least tells that it changed, and `.git` that of its log.
    Unsaved(Option<Stamp>),
}

/// While it stays the same, so does a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub inode: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    /// The most by which its times may lag, in nanoseconds. FAT's clock ticks in two seconds.
    pub fn tick(time: i64) -> i64 {
        if time % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 }
    }
}

/// An entry of a listing, which has them in the order of their names.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub name: Vec<u8>,
    pub node: Node,
    /// Absent if the file was so fresh that another change might not have altered it.
    pub stamp: Option<Stamp>,
    pub is_in_git: bool,
    /// Moving a file leaves this time as it is.
    pub modified: i64,
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn find<'a>(items: &'a [Item], name: &[u8]) -> Option<&'a Item> {
    items.get(items.binary_search_by(|item| item.name.as_slice().cmp(name)).ok()?)
}

pub struct Change {
    /// Relative to the workspace, if it is inside.
    pub path: PathBuf,
    pub before: Node,
    pub after: Node,
    /// Of the file after it, where a listing tells.
    pub(super) modified: Option<i64>,
    /// The file after it may be the only copy of something that came from where no checkpoint reaches.
    pub(super) may_be_moved_in: bool,
}

impl Change {
    pub(super) fn new(path: PathBuf, before: Node, after: Node) -> Self {
        Self { path, before, after, modified: None, may_be_moved_in: false }
    }

    /// Of a folder alone, or of git's own.
    pub fn is_of_folder(&self) -> bool {
        self.path.ends_with(".git")
            || [&self.before, &self.after].iter().all(|node| node.is_folder() || **node == Node::Absent)
    }
}

impl Node {
    pub fn items(&self, objects: &Objects) -> Result<Vec<Item>> {
        let Self::Folder { listing: Some(id), .. } = self else { return Ok(Vec::new()) };
        let read = || anyhow::Ok(postcard::from_bytes(&objects.read(*id, MAX_LISTING_BYTES)?)?);
        read().context("a checkpoint is damaged")
    }

    pub fn content(&self) -> Option<Id> {
        if let Self::File { content, .. } = self { Some(*content) } else { None }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub fn is_unsaved(&self) -> bool {
        matches!(self, Self::Unsaved(_))
    }

    fn alone(&self) -> Self {
        match self {
            Self::Folder { mode, .. } => Self::Folder { listing: None, mode: *mode },
            other => other.clone(),
        }
    }

    /// Whether it knows what stood at a path under it, be that nothing.
    pub fn covers(&self, path: &Path, objects: &Objects) -> Result<bool> {
        let mut node = self.clone();
        for name in path {
            if node.is_folder() {
                node = find(&node.items(objects)?, name.as_bytes()).map_or(Self::Absent, |item| item.node.clone());
            }
        }
        Ok(!node.is_unsaved())
    }
}

/// Adds one change for each file, link and folder that differs.
pub fn compare(objects: &Objects, path: &Path, [before, after]: [&Node; 2], changes: &mut Vec<Change>) -> Result<()> {
    if before == after {
        return Ok(());
    }
    if before.alone() != after.alone() {
        changes.push(Change::new(path.into(), before.alone(), after.alone()));
    }
    if before.is_unsaved() || after.is_unsaved() {
        return Ok(());
    }
    let (old, new) = (before.items(objects)?, after.items(objects)?);
    let kept_or_gone = old.iter().map(|item| (item, [Some(item), find(&new, &item.name)]));
    let added = new.iter().filter(|item| find(&old, &item.name).is_none()).map(|item| (item, [None, Some(item)]));
    kept_or_gone.chain(added).try_for_each(|(Item { name, .. }, sides)| {
        let (nodes, at) = (sides.map(|side| side.map_or(&Node::Absent, |item| &item.node)), changes.len());
        if nodes[0] != nodes[1] {
            compare(objects, &path.join(as_path(name)), nodes, changes)?;
        }
        if let (Some(own), Some(Item { node: Node::File { .. }, modified, .. })) = (changes.get_mut(at), sides[1]) {
            own.modified = Some(*modified);
        }
        Ok(())
    })
}
