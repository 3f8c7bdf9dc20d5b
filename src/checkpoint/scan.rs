//! Saving what stands at a path. Only files whose stamps have changed are read, and the work is bounded.

use std::{
    cell::OnceCell,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::errno::Errno;
use tokio_util::sync::CancellationToken;

use super::{
    Store,
    coverage::{Cover, Coverage},
    disk::{self, Found, Kind, link, list},
    git,
    objects::Id,
    tree::{Item, Node, Stamp, as_path, find},
};
use crate::platform::files;

/// Twice what `edit` changes.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// Larger files have a budget of their own, so that videos do not crowd out the code.
const LARGE_BYTES: u64 = 1 << 20;
const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 64;

/// For taking in what was not covered before. The next turn goes on from there.
const MAX_TIME: Duration = Duration::from_secs(4);
const MAX_TIME_FOR_LARGE: Duration = Duration::from_secs(1);

pub struct Scan<'a> {
    store: &'a Store,
    pub cancel: CancellationToken,
    /// Leaves out what the last scan did, so that the two differ only where the files do.
    pub keeps_coverage: bool,
    /// A file that was changed after this, in nanoseconds since 1970, is not saved.
    pub cutoff: i64,
    /// The copies that the last scan relied on may be gone.
    pub checks_copies: bool,
    pub entries: usize,
    pub left_out: Vec<PathBuf>,
    /// It is in a folder that has grown too large during the turn, where only what was covered stays so.
    is_outgrown: bool,
    began: Instant,
    now: i64,
    /// Of small and of large files.
    bytes: [u64; 2],
    coverage: Coverage,
    in_git: OnceCell<Vec<Id>>,
}

impl<'a> Scan<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            cancel: CancellationToken::new(),
            keeps_coverage: true,
            cutoff: i64::MAX,
            checks_copies: false,
            is_outgrown: false,
            entries: 0,
            left_out: Vec::new(),
            began: Instant::now(),
            now: disk::now(),
            bytes: [0; 2],
            coverage: Coverage::new(),
            in_git: OnceCell::new(),
        }
    }

    /// One path, and nothing under it. A path that leads through a link is no path of its own.
    pub fn one(&self, path: &Path) -> Result<(Node, Option<Stamp>)> {
        let is_direct = path.parent().is_none_or(|parent| files::resolve(parent) == parent);
        let Found { kind, mode, stamp } = match Found::at(path) {
            Ok(found) if is_direct => found,
            Ok(_) | Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => return Ok((Node::Absent, None)),
            Err(_) => return Ok((Node::Unsaved(None), None)),
        };
        let node = match kind {
            Kind::Folder => return Ok((Node::Folder { listing: None, mode }, None)),
            _ if stamp.changed > self.cutoff => Node::Unsaved(None),
            Kind::Other => link(path),
            Kind::File => match self.name(path, stamp.size) {
                Some(content) if self.copy(path, stamp.size, content)? => Node::File { content, mode },
                _ => Node::Unsaved(Some(stamp)),
            },
        };
        Ok((node, Some(stamp)))
    }

    pub fn workspace(&mut self, last: &Node) -> Result<Node> {
        let root = &self.store.root;
        Found::at(root).map_or(Ok(Node::Absent), |found| self.folder(root, found.mode, last, 0))
    }

    fn leave_out(&mut self, path: &Path, stamp: Option<Stamp>) -> Node {
        self.left_out.push(path.into());
        Node::Unsaved(stamp)
    }

    fn folder(&mut self, path: &Path, own_mode: u32, last: &Node, depth: usize) -> Result<Node> {
        let room = match last {
            Node::Unsaved(_) if self.keeps_coverage => return Ok(Node::Unsaved(None)),
            Node::Folder { .. } => 2 * MAX_ENTRIES,
            _ if self.is_outgrown => return Ok(Node::Unsaved(None)),
            _ if depth > MAX_DEPTH || self.began.elapsed() > MAX_TIME => return Ok(self.leave_out(path, None)),
            _ => MAX_ENTRIES,
        };
        let Some(found) = list(path, room.saturating_sub(self.entries)) else { return Ok(self.leave_out(path, None)) };
        self.entries += found.len();
        // It is only a cache.
        let known = last.items(&self.store.objects).unwrap_or_default();
        let (mut items, mut folders, unknown) = (Vec::with_capacity(found.len()), Vec::new(), Item::default());
        for (name, found) in found {
            let last = find(&known, &name).unwrap_or(&unknown);
            let item = match found.kind {
                // Moving a folder leaves the times of what is in it.
                Kind::Folder if found.stamp.changed > self.cutoff && last.node == Node::Absent => {
                    Item { node: Node::Unsaved(None), ..Item::default() }
                }
                Kind::Folder if name == b".git" => {
                    let log = Found::at(&path.join(".git/logs/HEAD")).ok();
                    Item { node: Node::Unsaved(log.map(|log| log.stamp)), ..Item::default() }
                }
                Kind::Folder => {
                    folders.push((items.len(), found.mode, &last.node));
                    Item::default()
                }
                Kind::File => self.file(path, &name, found, last)?,
                Kind::Other if found.stamp.changed > self.cutoff => {
                    Item { node: Node::Unsaved(None), ..Item::default() }
                }
                Kind::Other => Item { node: link(&path.join(as_path(&name))), ..Item::default() },
            };
            items.push(Item { name, ..item });
        }
        if !folders.is_empty()
            && find(&items, b".gitignore").is_some_and(|item| !matches!(item.node, Node::Unsaved(_) | Node::Link(_)))
        {
            self.coverage.heed_ignore_file(path);
        }
        for (at, mode, last) in folders {
            let path = path.join(as_path(&items[at].name));
            let is_foreign = path == self.store.home || !(self.store.may_read)(&path);
            items[at].node = match if is_foreign { Cover::Needless } else { self.coverage.of(&path) } {
                Cover::Whole => self.folder(&path, mode, last, depth + 1)?,
                _ if self.keeps_coverage && last.is_folder() && !is_foreign => {
                    let was_outgrown = std::mem::replace(&mut self.is_outgrown, true);
                    self.folder(&path, mode, last, depth + 1).inspect(|_| self.is_outgrown = was_outgrown)?
                }
                Cover::TooLarge => self.leave_out(&path, None),
                Cover::Needless => Node::Unsaved(None),
            };
        }
        let listing = match last {
            Node::Folder { listing: Some(id), .. } if items == known && !known.is_empty() => *id,
            _ => self.store.objects.add_listing(&postcard::to_vec(&items)?)?,
        };
        Ok(Node::Folder { listing: Some(listing), mode: own_mode })
    }

    /// The item has no name yet.
    fn file(&mut self, folder: &Path, name: &[u8], Found { stamp, mode, .. }: Found, last: &Item) -> Result<Item> {
        let unsaved = |stamp| Ok(Item { node: Node::Unsaved(stamp), ..Item::default() });
        let is_large = stamp.size > LARGE_BYTES;
        let (content, is_in_git) = match last.node {
            Node::File { content, .. } if last.stamp == Some(stamp) && self.has_copy(content, last.is_in_git) => {
                (content, last.is_in_git)
            }
            Node::Absent if self.is_outgrown => return unsaved(Some(stamp)),
            Node::Unsaved(_) if self.keeps_coverage => return unsaved(Some(stamp)),
            _ => {
                ensure!(!self.cancel.is_cancelled(), "the user interrupted");
                let path = folder.join(as_path(name));
                let was_covered = matches!(last.node, Node::File { .. });
                let has_time = self.began.elapsed() < if is_large { MAX_TIME_FOR_LARGE } else { MAX_TIME };
                let room = self.store.max_bytes / if was_covered { 4 } else { 8 };
                let has_room = self.bytes[usize::from(is_large)].saturating_add(stamp.size) <= room;
                let is_late = stamp.changed > self.cutoff;
                let id = (was_covered || has_time).then(|| self.name(&path, stamp.size)).flatten();
                match id {
                    _ if is_late && !id.is_some_and(|content| last.node == Node::File { content, mode }) => {
                        return unsaved(None);
                    }
                    Some(id) if self.is_in_git(id) => (id, true),
                    Some(id) if has_room && self.copy(&path, stamp.size, id)? => (id, false),
                    _ => return Ok(Item { node: self.leave_out(&path, Some(stamp)), ..Item::default() }),
                }
            }
        };
        self.bytes[usize::from(is_large)] += if is_in_git { 0 } else { stamp.size };
        // A file that is changed again within one tick of the clock keeps its stamp.
        let settled = Some(stamp).filter(|stamp| stamp.changed < self.now.saturating_sub(Stamp::tick(stamp.changed)));
        Ok(Item {
            name: Vec::new(),
            node: Node::File { content, mode },
            stamp: settled,
            is_in_git,
            modified: stamp.modified,
        })
    }

    fn has_copy(&self, id: Id, is_in_git: bool) -> bool {
        !self.checks_copies || if is_in_git { self.is_in_git(id) } else { self.store.objects.has(id) }
    }

    fn is_in_git(&self, id: Id) -> bool {
        self.in_git.get_or_init(|| git::contents(&self.store.root)).binary_search(&id).is_ok()
    }

    /// `None` for a file that cannot or may not be read, or is too large.
    fn name(&self, path: &Path, size: u64) -> Option<Id> {
        let mut file =
            (size <= MAX_FILE_BYTES && (self.store.may_read)(path)).then(|| files::open_regular(path).ok())??;
        Id::of_copy(&mut file, size, &mut io::sink()).ok()
    }

    /// False if the file is being changed right now.
    fn copy(&self, path: &Path, size: u64, id: Id) -> Result<bool> {
        if self.store.objects.has(id) {
            return Ok(true);
        }
        match files::open_regular(path).map(|mut file| self.store.objects.add(&mut file, size)) {
            Err(_) => Ok(false),
            Ok(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
            Ok(added) => Ok(added? == id),
        }
    }
}
