//! SQLite as termigo uses it: for indexes, which can always be deleted and built again.

use std::{fs, path::Path, time::Duration};

use anyhow::{Result, bail};
use rusqlite::{Connection, ErrorCode};

use super::files;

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

pub fn tuned(database: Connection) -> Result<Connection> {
    database.busy_timeout(BUSY_WAIT)?;
    database.execute_batch(PRAGMAS)?;
    Ok(database)
}

/// Gives a new database its tables, and refuses one of another version.
pub fn shaped(database: Connection, schema: &str, version: i64) -> Result<Connection> {
    match database.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? {
        0 => database.execute_batch(&format!("BEGIN IMMEDIATE; {schema} PRAGMA user_version = {version}; COMMIT;"))?,
        found if found != version => bail!("the index has format {found}"),
        _ => {}
    }
    Ok(database)
}

/// Where the work fails, it is done once more on an empty database.
pub fn with_index<T>(path: &Path, mut work: impl FnMut(Connection) -> Result<T>) -> Result<T> {
    open(path).and_then(&mut work).or_else(|error| {
        let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        anyhow::ensure!(code != Some(ErrorCode::DatabaseBusy), error);
        discard(path);
        work(open(path)?)
    })
}

pub fn discard(path: &Path) {
    for file in [path, &path.with_extension("db-journal")] {
        let _ = fs::remove_file(file);
    }
}
