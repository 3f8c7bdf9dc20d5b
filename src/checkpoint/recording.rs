//! The record of the turn that is running.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{
    Reach, Store,
    prune::Tenancy,
    record::{self, Moment},
    scan::Scan,
    tree::Node,
};
use crate::platform::files::{self, Staged};

/// Up to here the workspace is looked at around each command, so that the user's own changes during a turn are told
/// from the agent's. A larger one is looked at before the first command and at the turn's end.
const MAX_ENTRIES_OFTEN: usize = 5000;

pub struct Recording {
    tenancy: Tenancy,
    file: File,
    /// The workspace as this turn last saw it.
    tree: Option<Node>,
    entries: usize,
    is_tree_open: bool,
    open_paths: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
}

/// The workspace as any turn last saw it. Its stamps save reading the files again.
pub fn last_tree(store: &Path) -> Node {
    fs::read(store.join("last")).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
}

impl Recording {
    pub fn begin(store: &Store, key: &str) -> Result<Self> {
        let tenancy = Tenancy::begin(store)?;
        let file = files::create_private(&store.record_path(key))?;
        let (tree, entries, is_tree_open, open_paths, left_out) = Default::default();
        Ok(Self { tenancy, file, tree, entries, is_tree_open, open_paths, left_out })
    }

    pub fn append(&mut self, moment: Moment, path: &Path, node: &Node) -> Result<()> {
        record::append(&mut self.file, moment, path, node)
    }

    pub fn look(&mut self, store: &Store, moment: Moment, cancel: CancellationToken) -> Result<()> {
        let mut scan = Scan::new(store);
        (scan.cancel, scan.keeps_coverage) = (cancel, self.tree.is_some());
        let tree = scan.workspace(&self.tree.clone().unwrap_or_else(|| last_tree(&store.folder)))?;
        self.append(moment, Path::new(""), &tree)?;
        if self.tree.replace(tree).is_none() {
            self.left_out = scan.left_out;
        }
        (self.entries, self.is_tree_open) = (scan.entries, moment == Moment::Before);
        Ok(())
    }

    pub fn before(&mut self, store: &Store, reach: &Reach, cancel: CancellationToken) -> Result<()> {
        if reach.is_anywhere && !self.is_tree_open {
            self.look(store, Moment::Before, cancel)?;
        }
        for target in reach.paths.iter().map(|path| files::resolve(path)) {
            let open_tree = self.tree.as_ref().filter(|_| self.is_tree_open).zip(target.strip_prefix(&store.root).ok());
            if open_tree.map_or(Ok(false), |(tree, path)| tree.covers(path, &store.objects))? {
                continue;
            }
            let new_folders = target.ancestors().skip(1).take_while(|folder| !folder.exists());
            for path in new_folders.chain([target.as_path()]).filter(|path| *path != store.root) {
                let (node, _) = Scan::new(store).one(path)?;
                // The file that replaces it will be flushed.
                if let Node::File { content, .. } = node {
                    store.objects.sync(content)?;
                }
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

    pub fn end(mut self, store: &Store) -> Result<()> {
        self.entries = 0;
        self.after(store, false)?;
        self.file.sync_data()?;
        if let Some(tree) = self.tree.filter(|tree| *tree != last_tree(&store.folder)) {
            let mut last = Staged::empty(&store.folder.join("last"), 0o600)?;
            std::io::Write::write_all(last.file(), &postcard::to_allocvec(&tree)?)?;
            last.commit()?;
        }
        self.tenancy.end(store);
        Ok(())
    }
}
