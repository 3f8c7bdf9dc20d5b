//! SQLite as termigo uses it: for indexes, which can always be deleted and built again.

use std::{path::Path, time::Duration};

use anyhow::Result;
use rusqlite::Connection;

use crate::platform::files;

/// Another termigo may be updating the same index.
const BUSY_WAIT: Duration = Duration::from_secs(10);

/// A negative size is in KiB. The kernel caches the file as well. Android has no folder for SQLite's temporary files.
const PRAGMAS: &str = "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY; PRAGMA synchronous = NORMAL;";

pub fn open(path: &Path) -> Result<Connection> {
    // SQLite would let everybody read it.
    let _ = files::create_private(path);
    tuned(Connection::open(path)?)
}

pub fn open_in_memory() -> Result<Connection> {
    tuned(Connection::open_in_memory()?)
}

fn tuned(database: Connection) -> Result<Connection> {
    database.busy_timeout(BUSY_WAIT)?;
    database.execute_batch(PRAGMAS)?;
    Ok(database)
}
