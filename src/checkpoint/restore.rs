//! Carrying a plan out.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use super::{
    Store,
    disk::{Found, Kind},
    last::Last,
    plan::{Outcome, Plan, Step},
    tree::{Change, Node, as_path},
};
use crate::platform::files::{self, Staged};

/// Flushing each of thousands would take minutes on an SD card.
const MAX_FLUSHED: usize = 100;

impl Plan {
    /// Those that hold what is to change.
    pub(super) fn folders(&self, store: &Store) -> BTreeSet<PathBuf> {
        self.steps.iter().filter_map(|step| Some(store.locate(&step.change.path).parent()?.to_owned())).collect()
    }

    pub(super) fn carry_out(self, store: &Store) -> Outcome {
        let read_only = |folder: PathBuf| {
            let mode =
                Found::at(&folder).ok().filter(|found| found.kind == Kind::Folder && found.mode & 0o200 == 0)?.mode;
            fs::set_permissions(&folder, Permissions::from_mode(mode | 0o200)).ok().map(|()| (folder, mode))
        };
        let opened: Vec<_> = self.folders(store).into_iter().filter_map(read_only).collect();
        let Self { steps, mut outcome } = self;
        let flushes = steps.len() <= MAX_FLUSHED;
        let mut steps: Vec<_> = steps.iter().map(|step| (step, store.locate(&step.change.path), Ok(()))).collect();
        let mut pass = |is_inside_out, work: &dyn Fn(&Step, &Path) -> io::Result<()>| {
            let run = |(step, path, done): &mut (&Step, PathBuf, io::Result<()>)| {
                if done.is_ok() {
                    *done = work(step, path);
                }
            };
            if is_inside_out { steps.iter_mut().rev().for_each(run) } else { steps.iter_mut().for_each(run) }
        };
        pass(false, &|step, _| {
            step.change.before.content().filter(|_| flushes).map_or(Ok(()), |id| store.objects.sync(id))
        });
        pass(true, &|step, path| step.clear_away(store, path));
        pass(false, &|step, path| step.put_in_place(store, path, flushes));
        for (folder, mode) in opened.iter().filter(|(folder, _)| folder.is_dir() && !folder.is_symlink()) {
            let _ = fs::set_permissions(folder, Permissions::from_mode(*mode));
        }
        pass(true, &|step, path| step.close(path));
        for (Step { change: change @ Change { path, before, after, .. }, .. }, _, done) in steps {
            match done {
                Ok(()) if before.is_folder() && after.is_folder() => outcome.restored.push(path.join("")),
                Ok(()) if change.is_of_folder() => {}
                Ok(()) if *after == Node::Absent => outcome.removed.push(path.clone()),
                Ok(()) => outcome.restored.push(path.clone()),
                // It holds something that is not the agent's.
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && *after == Node::Absent => {}
                Err(error) if matches!(error.kind(), ErrorKind::Other | ErrorKind::InvalidData) => {
                    outcome.failed.push((path.clone(), error.to_string()))
                }
                // The system's own words may name a temporary file.
                Err(error) => outcome.failed.push((path.clone(), error.kind().to_string())),
            }
        }
        // It may vouch for other copies that are damaged.
        if !outcome.failed.is_empty() {
            Last::forget(&store.folder);
        }
        outcome
    }
}

fn set_mode(path: &Path, node: &Node) -> io::Result<()> {
    let (Node::File { mode, .. } | Node::Folder { mode, .. }) = node else { return Ok(()) };
    // Shared storage has no modes to set, and reports the same ones for all.
    let is_right = fs::metadata(path)?.permissions().mode() & 0o7777 == *mode;
    if is_right { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(*mode)) }
}

impl Step {
    fn check(&self, path: &Path) -> io::Result<()> {
        let now = Found::at(path).ok().map(|found| found.stamp);
        // Removing one of a file's hard links alters the stamps of the others.
        let is_same = now.map(|now| (now.size, now.modified)) == self.stamp.map(|then| (then.size, then.modified));
        if is_same { Ok(()) } else { Err(io::Error::other("it changed just now")) }
    }

    /// All but a file or link that a file replaces, which it does in one step.
    fn clear_away(&self, store: &Store, path: &Path) -> io::Result<()> {
        match (&self.change.before, &self.change.after) {
            (_, Node::File { content, .. }) if !store.objects.has(*content) => {
                Err(io::Error::other("neither the checkpoint nor git has its content any more"))
            }
            (Node::Absent, _) | (Node::Folder { .. }, Node::Folder { .. }) => Ok(()),
            (Node::Folder { .. }, _) => fs::remove_dir(path),
            (_, Node::File { .. }) => Ok(()),
            _ => self.check(path).and_then(|()| fs::remove_file(path)),
        }
    }

    fn put_in_place(&self, store: &Store, path: &Path, flushes: bool) -> io::Result<()> {
        let (Change { before, after, .. }, parent) = (&self.change, path.parent().unwrap_or(path));
        if *after == Node::Absent || (before.is_folder() && after.is_folder()) {
            return Ok(());
        }
        if files::resolve(parent) != parent {
            return Err(io::Error::other("its folder is now a link"));
        }
        fs::create_dir_all(parent)?;
        match after {
            Node::File { content, .. } if before.content() == Some(*content) => set_mode(path, after),
            Node::File { content, mode } => {
                let mut staged = Staged::empty(path, 0o600)?;
                store.objects.copy(*content, u64::MAX, staged.file())?;
                fs::symlink_metadata(path).iter().for_each(|replaced| staged.copy_owner_and_mode(replaced));
                let _ = staged.file().set_permissions(Permissions::from_mode(*mode));
                flushes.then(|| staged.file().sync_data()).transpose()?;
                self.check(path).and_then(|()| staged.commit())
            }
            Node::Link(target) => symlink(as_path(target), path),
            _ => fs::create_dir(path),
        }
    }

    fn close(&self, path: &Path) -> io::Result<()> {
        if self.change.after.is_folder() { set_mode(path, &self.change.after) } else { Ok(()) }
    }
}
