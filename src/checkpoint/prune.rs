//! Keeping all the stores within their size. The oldest records go first, and the contents that only they needed.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;

use super::{
    Store,
    last::Last,
    objects::{BLOCK_BYTES, Objects},
    record::Record,
    tree::Node,
};
use crate::platform::files;

/// Holds the store's bytes, and is absent while a termigo adds to them, so that a kill leads to a new count.
const SIZE: &str = "size";
const LOCK: &str = "lock";

/// While one is held, no termigo prunes the store.
pub struct Tenancy {
    lock: File,
    size: Option<u64>,
}

impl Tenancy {
    pub fn begin(store: &Store) -> Result<Self> {
        let lock = files::lock_shared(&store.folder.join(LOCK))?;
        files::create_private_folder(&store.objects.folder)?;
        let size = noted_size(&store.folder).filter(|_| fs::remove_file(store.folder.join(SIZE)).is_ok());
        Ok(Self { lock, size })
    }

    /// Whatever fails here is tried again after the next turn.
    pub fn end(self, store: &Store) {
        let growth = store.objects.take_growth() + BLOCK_BYTES;
        // Another termigo is adding to it, and will count when it is done.
        if !files::try_lock(&self.lock) {
            return;
        }
        let is_shared = store.folder.join(SIZE).exists();
        let mut size = self.size.filter(|_| !is_shared).map_or_else(|| count(&store.folder), |size| size + growth);
        // Half, so that one workspace cannot push out all the others.
        if size > store.max_bytes / 2 {
            let _ = prune(store, store.max_bytes / 8 * 3);
            size = count(&store.folder);
        }
        let _ = fs::write(store.folder.join(SIZE), size.to_string());
        drop_other_stores(store, size);
    }
}

fn noted_size(store: &Path) -> Option<u64> {
    fs::read_to_string(store.join(SIZE)).ok()?.parse().ok()
}

/// With their times and the space that they take, the newest first.
fn entries(folder: &Path) -> Vec<(SystemTime, PathBuf, u64)> {
    let dated = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, entry.path(), metadata.len().next_multiple_of(BLOCK_BYTES)))
    });
    let mut entries: Vec<_> = dated.collect();
    entries.sort_unstable_by(|a, b| b.cmp(a));
    entries
}

fn count(store: &Path) -> u64 {
    let entries = ["objects", "records"].into_iter().flat_map(|part| fs::read_dir(store.join(part))).flatten();
    entries.filter_map(|entry| entry.ok()?.metadata().ok()).map(|file| file.len().next_multiple_of(BLOCK_BYTES)).sum()
}

/// The newest record stays, whatever its size. No content goes unless all that stays could be read.
fn prune(store: &Store, room: u64) -> Result<()> {
    let named = |(_, path, bytes): (_, PathBuf, u64)| Some((path.file_name()?.to_owned(), bytes));
    let mut unneeded: BTreeMap<_, _> = entries(&store.objects.folder).into_iter().filter_map(named).collect();
    let mut kept = claim(&Last::load(&store.folder).tree, &store.objects, &mut unneeded, &mut Vec::new())?;
    for (age, (_, path, bytes)) in entries(&store.folder.join("records")).into_iter().enumerate() {
        let mut claimed = Vec::new();
        if age == 0 || kept <= room {
            kept += bytes;
            for frame in Record::read(path.clone())?.frames {
                kept += claim(&frame.node, &store.objects, &mut unneeded, &mut claimed)?;
            }
        }
        if age > 0 && kept > room && fs::remove_file(path).is_ok() {
            unneeded.extend(claimed);
        }
    }
    unneeded.keys().for_each(|name| _ = fs::remove_file(store.objects.folder.join(name)));
    Ok(())
}

/// Moves what a node needs from `unneeded` to `claimed`, and returns its size.
fn claim(
    node: &Node,
    objects: &Objects,
    unneeded: &mut BTreeMap<OsString, u64>,
    claimed: &mut Vec<(OsString, u64)>,
) -> Result<u64> {
    let (Node::File { content: id, .. } | Node::Folder { listing: Some(id), .. }) = node else { return Ok(0) };
    let Some((name, bytes)) = unneeded.remove_entry(&OsString::from(id.hex())) else { return Ok(0) };
    claimed.push((name, bytes));
    // A damaged listing is gone once it has been read.
    let items = node.items(objects).or_else(|error| if objects.has(*id) { Err(error) } else { Ok(Vec::new()) })?;
    items.iter().try_fold(bytes, |sum, item| Ok(sum + claim(&item.node, objects, unneeded, claimed)?))
}

/// Those that have not been used for the longest go whole.
fn drop_other_stores(own: &Store, mut total: u64) {
    for (_, store, _) in own.folder.parent().map(entries).into_iter().flatten().filter(|(_, it, _)| *it != own.folder) {
        total += noted_size(&store).unwrap_or_else(|| count(&store));
        if total > own.max_bytes
            && let Ok(lock) = File::open(store.join(LOCK))
            && files::try_lock(&lock)
        {
            let _ = fs::remove_dir_all(store);
        }
    }
}
