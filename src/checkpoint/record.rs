//! What one turn, or one undo, did to files: an append-only file of the states before and after each of its steps.

use std::{
    collections::BTreeSet,
    fs::{File, OpenOptions},
    io::{ErrorKind, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    Store,
    coverage::is_regenerated,
    disk::Found,
    scan::Scan,
    tree::{self, Change, Node, Stamp, as_path},
};
use crate::platform::files::{self, Staged};

/// Stands at both ends of a frame, so that zeros from a power cut are never read as one.
const FORMAT: u8 = 1;

/// From the last sign of life to the end of the commands, in nanoseconds.
const DYING_TIME: i64 = 100_000_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Moment {
    Before,
    After,
    /// The whole workspace, at `/checkpoint`.
    Named,
    /// A path that the workspace's tree does not cover.
    LeftOut,
    /// A command may have moved files in. Those are older than this, in nanoseconds since 1970.
    MayMove(i64),
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    format: u8,
    moment: Moment,
    /// Empty for the whole workspace.
    path: Vec<u8>,
    pub node: Node,
    end: u8,
}

pub struct Record {
    path: PathBuf,
    pub frames: Vec<Frame>,
    /// Of the whole frames.
    length: u64,
}

pub fn append(file: &mut File, moment: Moment, path: &Path, node: &Node) -> Result<()> {
    let frame =
        Frame { format: FORMAT, moment, path: path.as_os_str().as_bytes().into(), node: node.clone(), end: FORMAT };
    let length = file.metadata()?.len();
    Ok(file.write_all(&postcard::to_vec(&frame)?).inspect_err(|_| _ = file.set_len(length))?)
}

/// The folders that the records have left out. A file that is left out has a stamp, so a change to it is noticed.
pub fn unchecked(store: &Store, records: &[Record]) -> BTreeSet<PathBuf> {
    let frames = records.iter().flat_map(|record| &record.frames).filter(|frame| frame.moment == Moment::LeftOut);
    let paths = frames.map(|frame| if frame.path.is_empty() { Path::new(".") } else { as_path(&frame.path) });
    paths.filter(|path| store.locate(path).is_dir()).map(Path::to_owned).collect()
}

impl Record {
    pub fn read(path: PathBuf) -> Result<Self> {
        let bytes = match files::open_regular(&path).and_then(|file| files::read_limited(file, 256 << 20)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!(
                    "a checkpoint on the way is gone: it made room for newer ones (checkpoint_mb), or is of another folder; `/restore N force` goes back without its files"
                )
            }
            bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
        };
        ensure!(
            bytes.first().is_none_or(|format| *format <= FORMAT),
            "a newer termigo made that checkpoint; update termigo"
        );
        let (mut frames, mut rest) = (Vec::new(), bytes.as_slice());
        while let Ok((frame @ Frame { format: FORMAT, end: FORMAT, .. }, after)) = postcard::take_from_bytes(rest) {
            frames.push(frame);
            rest = after;
        }
        Ok(Self { path, frames, length: (bytes.len() - rest.len()) as u64 })
    }

    /// The steps that have ended, in that order, and the starts of those that have not.
    fn steps(&self) -> (Vec<[&Frame; 2]>, Vec<&Frame>) {
        let (mut ended, mut open) = (Vec::new(), Vec::<&Frame>::new());
        for frame in &self.frames {
            match (frame.moment, open.iter().rposition(|start| start.path == frame.path)) {
                (Moment::Before, _) => open.push(frame),
                (Moment::After, Some(at)) => ended.push([open.remove(at), frame]),
                _ => {}
            }
        }
        (ended, open)
    }

    pub fn snapshot(&self) -> Option<&Node> {
        self.frames.iter().find(|frame| frame.moment == Moment::Named).map(|frame| &frame.node)
    }

    pub fn add_changes(&self, store: &Store, changes: &mut Vec<Change>) -> Result<()> {
        let began = self
            .frames
            .iter()
            .find_map(|frame| if let Moment::MayMove(time) = frame.moment { Some(time) } else { None });
        for [before, after] in self.steps().0 {
            let first = changes.len();
            tree::compare(&store.objects, as_path(&before.path), [&before.node, &after.node], changes)?;
            // As with `gzip big.log`, what the step made may be all that is left of it.
            let has_vanished = |change: &Change| {
                let is_needless = change.path.ends_with(".git") || change.path.iter().any(is_regenerated);
                change.before.is_unsaved() && change.after == Node::Absent && !is_needless
            };
            let is_any_gone = changes[first..].iter().any(has_vanished);
            for change in &mut changes[first..] {
                let is_old = change
                    .modified
                    .zip(began)
                    .is_some_and(|(time, began)| time < began.saturating_sub(Stamp::tick(time)));
                change.may_be_moved_in =
                    change.modified.is_some() && (is_old || (is_any_gone && change.before == Node::Absent));
            }
        }
        Ok(())
    }

    /// To append to, without the half frame that a kill may have left.
    pub fn reopen(&self) -> Result<File> {
        let file = OpenOptions::new().append(true).open(&self.path)?;
        file.set_len(self.length)?;
        Ok(file)
    }

    /// Ends the steps that a kill has left open. The file's time says until when termigo lived, and whatever was
    /// changed later is not known to be its doing.
    pub fn settled(self, store: &Store) -> Result<Self> {
        let open = self.steps().1;
        if open.is_empty() {
            return Ok(self);
        }
        let mut scan = Scan::new(store);
        scan.cutoff = Found::at(&self.path)?.stamp.modified.saturating_add(DYING_TIME);
        let mut ends = Vec::new();
        for Frame { path, node, .. } in open {
            let place = store.locate(as_path(path));
            let now = if path.is_empty() {
                scan.workspace(node)?
            } else {
                place.parent().into_iter().for_each(|folder| Staged::sweep(folder, scan.cutoff / 1_000_000_000));
                scan.one(&place)?.0
            };
            ends.push((as_path(path), now));
        }
        let mut file = self.reopen()?;
        ends.iter().try_for_each(|(path, node)| append(&mut file, Moment::After, path, node))?;
        Self::read(self.path.clone())
    }
}
