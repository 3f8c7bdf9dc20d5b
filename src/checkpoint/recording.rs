//! The record of the turn that is running.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{
    Reach, Store, disk,
    last::{Grounds, Last},
    prune::Tenancy,
    record::{self, Moment, Record},
    scan::Scan,
    tree::Node,
};
use crate::platform::files;

/// Up to here the workspace is looked at around each command, so that the user's own changes during a turn are told
/// from the agent's. A larger one is looked at before the first command and at the turn's end.
const MAX_ENTRIES_OFTEN: usize = 5000;

const MAX_NOTED_LEFT_OUT: usize = 20;

pub struct Recording {
    tenancy: Tenancy,
    file: File,
    /// The workspace as this turn last saw it.
    last: Option<Last>,
    entries: usize,
    is_tree_open: bool,
    open_paths: Vec<PathBuf>,
    /// `None` once a command has been marked as one that may move files.
    began: Option<i64>,
    pub left_out: Vec<PathBuf>,
}

impl Recording {
    pub fn begin(store: &Store, key: &str) -> Result<Self> {
        let tenancy = Tenancy::begin(store)?;
        let path = store.record_path(key);
        let file = if path.exists() { Record::read(path)?.reopen()? } else { files::create_private(&path)? };
        let (last, entries, is_tree_open, open_paths, left_out) = Default::default();
        Ok(Self { tenancy, file, began: Some(disk::now()), last, entries, is_tree_open, open_paths, left_out })
    }

    pub fn append(&mut self, moment: Moment, path: &Path, node: &Node) -> Result<()> {
        record::append(&mut self.file, moment, path, node)
    }

    pub fn look(&mut self, store: &Store, moment: Moment, cancel: CancellationToken) -> Result<()> {
        let mut scan = Scan::new(store);
        let (last, grounds) = (self.last.clone().unwrap_or_else(|| Last::load(&store.folder)), Grounds::now(store));
        (scan.cancel, scan.keeps_coverage, scan.checks_copies) = (cancel, self.last.is_some(), grounds != last.grounds);
        let tree = scan.workspace(&last.tree)?;
        self.append(moment, Path::new(""), &tree)?;
        if self.last.replace(Last { tree, grounds }).is_none() {
            for path in scan.left_out.iter().take(MAX_NOTED_LEFT_OUT) {
                self.append(Moment::LeftOut, store.relative(path), &Node::Absent)?;
            }
            self.left_out = scan.left_out;
        }
        (self.entries, self.is_tree_open) = (scan.entries, moment == Moment::Before);
        Ok(())
    }

    pub fn before(&mut self, store: &Store, reach: &Reach, cancel: CancellationToken) -> Result<()> {
        if let Some(began) = self.began.take_if(|_| reach.may_move) {
            self.append(Moment::MayMove(began), Path::new(""), &Node::Absent)?;
        }
        if reach.is_anywhere && !self.is_tree_open {
            self.look(store, Moment::Before, cancel)?;
        }
        for target in reach.paths.iter().map(|path| files::resolve(path)) {
            let open_tree = self.last.as_ref().filter(|_| self.is_tree_open).zip(target.strip_prefix(&store.root).ok());
            if open_tree.map_or(Ok(false), |(last, path)| last.tree.covers(path, &store.objects))? {
                continue;
            }
            let new_folders = target.ancestors().skip(1).take_while(|folder| !folder.exists());
            for path in new_folders.chain([target.as_path()]).filter(|path| *path != store.root) {
                let (node, _) = Scan::new(store).one(path)?;
                self.append(Moment::Before, store.relative(path), &node)?;
                self.open_paths.push(path.into());
            }
        }
        Ok(())
    }

    /// Whether `after` would do anything.
    pub fn is_due(&self, may_go_on: bool) -> bool {
        !self.open_paths.is_empty() || self.is_tree_due(may_go_on)
    }

    fn is_tree_due(&self, may_go_on: bool) -> bool {
        self.is_tree_open && !may_go_on && self.entries <= MAX_ENTRIES_OFTEN
    }

    /// `may_go_on` is for a command that is still running.
    pub fn after(&mut self, store: &Store, may_go_on: bool) -> Result<()> {
        while let Some(path) = self.open_paths.pop() {
            self.append(Moment::After, store.relative(&path), &Scan::new(store).one(&path)?.0)?;
        }
        if self.is_tree_due(may_go_on) { self.look(store, Moment::After, CancellationToken::new()) } else { Ok(()) }
    }

    pub fn close_steps(&mut self, store: &Store) -> Result<()> {
        self.entries = 0;
        self.after(store, false)
    }

    pub fn end(mut self, store: &Store) -> Result<()> {
        self.close_steps(store)?;
        self.file.sync_data()?;
        self.last.map_or(Ok(()), |last| last.save(&store.folder))?;
        self.tenancy.end(store);
        Ok(())
    }
}
