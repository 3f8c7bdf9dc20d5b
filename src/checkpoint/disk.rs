//! What the disk says of a path, without reading it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use nix::{
    dir::Dir,
    errno::Errno,
    fcntl::{AtFlags, OFlag},
    sys::stat::{FileStat, Mode, fstatat, lstat},
};

use super::tree::{Node, Stamp};
use crate::platform::files;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Other,
}

#[derive(Clone, Copy)]
pub struct Found {
    pub kind: Kind,
    pub mode: u32,
    pub stamp: Stamp,
}

impl Found {
    fn of(stat: FileStat) -> Self {
        let (modified, changed) = files::times(&stat);
        let stamp = Stamp { size: stat.st_size.cast_unsigned(), inode: stat.st_ino, modified, changed };
        let kind = match stat.st_mode & 0o170_000 {
            0o100_000 => Kind::File,
            0o040_000 => Kind::Folder,
            _ => Kind::Other,
        };
        Self { kind, mode: stat.st_mode & 0o7777, stamp }
    }

    pub fn at(path: &Path) -> nix::Result<Self> {
        lstat(path).map(Self::of)
    }
}

/// By name. `None` if the folder cannot be read, or has more entries than there is room for.
pub fn list(path: &Path, room: usize) -> Option<Vec<(Vec<u8>, Found)>> {
    let mut folder = Dir::open(path, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
    let names = folder.iter().map(|entry| Some(entry.ok()?.file_name().to_bytes().to_vec()));
    let mut names: Vec<_> = names.take(room + 3).collect::<Option<_>>()?;
    names.retain(|name| name != b"." && name != b"..");
    names.sort_unstable();
    let mut found = Vec::with_capacity(Some(names.len()).filter(|count| *count <= room)?);
    for name in names {
        // Relative to the open folder, which std does not do on musl.
        match fstatat(&folder, name.as_slice(), AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => {}
            stat => found.push((name, Found::of(stat.ok()?))),
        }
    }
    Some(found)
}

/// A FIFO, a socket or a device is no link, and is not saved.
pub fn link(path: &Path) -> Node {
    fs::read_link(path).map_or(Node::Unsaved(None), |target| Node::Link(target.into_os_string().into_vec()))
}

/// Of paths that differ only in letter case, those that the disk does not spell so. Shared storage opens them all the
/// same, and after `mv a A` would show both as there.
pub fn misspelled(paths: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let (mut alike, mut listings) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    paths.for_each(|path| alike.entry(path.to_string_lossy().to_lowercase()).or_default().push(path));
    let mut is_missing = |path: &Path| {
        let names = |folder: &PathBuf| {
            Some(BTreeSet::from_iter(fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path())))
        };
        let listing = path.parent().and_then(|folder| listings.entry(folder.into()).or_insert_with_key(names).as_ref());
        listing.is_some_and(|names| !names.contains(path))
    };
    alike
        .into_values()
        .filter(|twins| twins.len() > 1)
        .flatten()
        .filter(|path| path.ancestors().any(&mut is_missing))
        .collect()
}

/// In nanoseconds since 1970, like the times of a stamp.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond().try_into().unwrap_or(i64::MAX)
}
