//! A folder for what is too long for the model, kept within a fixed size.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use crate::platform::files;

/// A phone's storage is small and wears out.
pub const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_FOLDER_BYTES: u64 = 128 << 20;
const MAX_FILES: usize = 200;

#[derive(Clone)]
pub struct Spill {
    folder: PathBuf,
    /// Starts the names of one workspace's files, which no other may read unasked.
    owner: String,
}

impl Spill {
    pub fn new(home: &Path, workspace: &Path) -> Self {
        let owner = format!("{:.6}-", files::digest_of(workspace.as_os_str().as_encoded_bytes()));
        Self { folder: files::resolve(&home.join("spill")), owner }
    }

    /// What the path of each of its files starts with.
    pub fn prefix(&self) -> PathBuf {
        self.folder.join(&self.owner)
    }

    /// Whether it is one of its files.
    pub fn holds(&self, path: &Path) -> bool {
        let is_own = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(self.owner.as_bytes());
        path.parent() == Some(&self.folder) && path.file_name().is_some_and(is_own)
    }

    /// The file of this workspace that a cut output names.
    pub fn named_in(&self, output: &str) -> Option<PathBuf> {
        let (_, rest) = output.split_once(self.prefix().to_str()?)?;
        let name = rest.split_once(".txt").filter(|(name, _)| name.chars().all(|digit| digit.is_ascii_hexdigit()))?.0;
        Some(self.folder.join(format!("{}{name}.txt", self.owner)))
    }

    /// A new file whose name ends in `suffix`. The oldest files make room for it.
    pub fn create(&self, suffix: &str) -> io::Result<(File, PathBuf)> {
        self.prune();
        let path = self.folder.join(format!("{}{:08x}{suffix}", self.owner, fastrand::u32(..)));
        Ok((files::create_private(&path)?, path))
    }

    fn prune(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut found: Vec<_> = entries
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        found.sort_unstable();
        let mut total = MAX_FILE_BYTES;
        for (index, (_, size, path)) in found.iter().rev().enumerate() {
            // A service writes its log itself, so this is the only hold on it.
            if *size > MAX_FILE_BYTES && path.extension().is_some_and(|ending| ending == "log") {
                let _ = File::create(path);
            }
            total += size.min(&MAX_FILE_BYTES);
            if total > MAX_FOLDER_BYTES || index >= MAX_FILES {
                let _ = fs::remove_file(path);
            }
        }
    }
}
