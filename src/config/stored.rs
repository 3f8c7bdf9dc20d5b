//! The JSON files that termigo keeps for itself, which several termigos may share.

use std::{fs::File, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::platform::files;

/// To hold from reading a file until its change is saved. A filesystem without locks gives none.
pub fn lock(path: &Path) -> Option<File> {
    files::lock_alone(&path.with_extension("lock")).ok()
}

/// `max_bytes` is the limit that it is read with: a larger file could not even be made smaller again.
pub fn save(path: &Path, content: &Value, max_bytes: u64) -> Result<()> {
    let (name, text) = (path.display(), format!("{content:#}"));
    ensure!(text.len() as u64 <= max_bytes, "{name} would be over {} KiB; remove something first", max_bytes >> 10);
    files::write_private(path, text.as_bytes()).with_context(|| format!("cannot write {name}"))
}
