//! Running SQL: on a file with the built-in SQLite, and on a server through its own client.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};
use percent_encoding::percent_decode_str;
use rusqlite::{
    Batch, Connection, OpenFlags,
    config::DbConfig,
    fallible_iterator::FallibleIterator,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::ValueRef,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use crate::{
    config::split_login,
    platform::{files, in_background},
    protocol::{clip, counted},
};

const MAX_TIME: Duration = Duration::from_secs(300);
const BUSY_WAIT: Duration = Duration::from_secs(5);
const MAX_ROW_BYTES: i32 = 16 << 20;
const MAX_VALUE_BYTES: usize = 2000;
/// Between two looks at the clock and for an interrupt.
const STEPS_PER_LOOK: i32 = 10_000;

pub enum Database {
    File(PathBuf),
    Postgres(String),
    MySql(String),
}

pub struct Statement {
    pub text: String,
    pub is_read_only: bool,
    pub max_bytes: usize,
}

impl Database {
    pub fn at(address: &str, workspace: &Workspace) -> Result<Self> {
        Ok(match address.split_once("://").unwrap_or(("sqlite", address)) {
            ("sqlite", path) => Self::File(workspace.locate(path)),
            ("postgres" | "postgresql", _) => Self::Postgres(address.into()),
            ("mysql" | "mariadb", _) => Self::MySql(address.into()),
            _ => bail!("the connection's address must be a file, or start with postgres:// or mysql://"),
        })
    }
}

impl Workspace {
    /// Gives rows with tabs between their values, under a row of names.
    pub async fn run_sql(
        &self,
        database: Database,
        statement: Statement,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let max_bytes = statement.max_bytes;
        let (command, input) = match database {
            Database::File(path) => {
                let cancel = cancel.clone();
                return in_background(move || on_file(path, &statement, cancel)).await;
            }
            Database::Postgres(address) => (self.psql(&address, &statement)?, String::new()),
            Database::MySql(address) => {
                let start = if statement.is_read_only { "START TRANSACTION READ ONLY;\n" } else { "" };
                (self.mysql(&address)?, format!("{start}{}\n", statement.text))
            }
        };
        let run = self.shell.run_helper(self.shell.confined(command)?, &input, max_bytes, MAX_TIME);
        let output = cancel.run_until_cancelled(run).await.context("interrupted; the server may still finish it")??;
        Ok(if output.is_empty() { "Done, with no rows.".into() } else { output })
    }

    fn psql(&self, address: &str, statement: &Statement) -> Result<Command> {
        ensure!(
            !statement.text.trim_start().starts_with('\\'),
            "psql's own commands do not run; query information_schema"
        );
        let (address, password) = split_login(address);
        let mut command = self.shell.helper(&["psql"], "postgresql", "postgresql-client")?;
        command.args(["-XAw", "-F\t", "-vON_ERROR_STOP=1", "-Pnull=NULL", "-d", &address]);
        command.args(if statement.is_read_only { &["-qc", "BEGIN READ ONLY"][..] } else { &[] });
        // The environment is private, as the arguments are not.
        command.args(["-c", &statement.text]).envs(password.map(|password| ("PGPASSWORD", decoded(password))));
        command.envs([("PGCONNECT_TIMEOUT", "20"), ("PGCLIENTENCODING", "UTF8")]);
        Ok(command)
    }

    fn mysql(&self, address: &str) -> Result<Command> {
        let (address, password) = split_login(address);
        let uri = fluent_uri::Uri::parse(address.as_str()).ok().context("the connection's address is no valid URL")?;
        let server = uri.authority().context("the connection's address has no host")?;
        let options = [
            ("user", server.userinfo().map_or("", |user| user.as_str())),
            ("host", server.host().trim_matches(['[', ']'])),
            ("port", server.port().map_or("", |port| port.as_str())),
            ("database", uri.path().as_str().trim_start_matches('/')),
        ];
        let mut command = self.shell.helper(&["mariadb", "mysql"], "mariadb", "default-mysql-client")?;
        // Binary mode turns the client's own commands off, `system` among them.
        command.args(["--batch", "--binary-mode", "--quick", "--local-infile=0", "--default-character-set=utf8mb4"]);
        let given = options.into_iter().filter(|(_, value)| !value.is_empty());
        command.args(given.map(|(name, value)| format!("--{name}={}", decoded(value))));
        command.envs(password.map(|password| ("MYSQL_PWD", decoded(password))));
        Ok(command)
    }
}

/// A connection with a write-ahead log holds a lock for as long as it lives.
pub fn is_open_elsewhere(path: &Path) -> bool {
    // SAFETY: it is plain numbers, and zeros stand for the whole file.
    let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..unsafe { std::mem::zeroed() } };
    files::open_regular(path).is_ok_and(|file| fcntl(file, FcntlArg::F_GETLK(&mut lock)).is_ok())
        && lock.l_type != libc::F_UNLCK as libc::c_short
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn on_file(path: PathBuf, statement: &Statement, cancel: CancellationToken) -> Result<String> {
    // Opening a FIFO would never end.
    path.exists().then(|| files::open_regular(&path)).transpose()?;
    let flags = if statement.is_read_only { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::default() };
    let mut database = Connection::open_with_flags(path, flags)?;
    database.busy_timeout(BUSY_WAIT)?;
    database.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_ROW_BYTES)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // rusqlite panics on a name that is not UTF-8.
    let schema = database.query_row("SELECT coalesce(group_concat(sql), '') FROM sqlite_schema", [], |row| {
        Ok(row.get_ref(0)?.as_str().is_ok())
    })?;
    ensure!(schema, "the names in this database are not UTF-8; use the sqlite3 program");
    // Policy has judged this file alone. `VACUUM` attaches one with no name.
    database.authorizer(Some(|call: AuthContext| match call.action {
        AuthAction::Attach { filename: "" } => Authorization::Allow,
        AuthAction::Attach { .. } | AuthAction::Unknown { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }))?;
    let deadline = Instant::now() + MAX_TIME;
    database.progress_handler(STEPS_PER_LOOK, Some(move || cancel.is_cancelled() || Instant::now() > deadline))?;

    let (mut text, mut statements, mut done) = (String::new(), Batch::new(&database, &statement.text), 0);
    let mut run_next = || statements.next()?.map(|next| add_rows(next, &mut text, statement.max_bytes)).transpose();
    loop {
        match run_next() {
            Ok(Some(())) => done += 1,
            Ok(None) => break,
            Err(error) if done == 0 || !database.is_autocommit() => bail!("{error}"),
            Err(error) => bail!("{error}; the {} before it took effect", counted(done, "statement")),
        }
    }
    ensure!(database.is_autocommit(), "the transaction was rolled back, as it must end with COMMIT in the same call");
    if !statement.is_read_only {
        write!(text, "[{} changed]", counted(database.total_changes() as usize, "row"))?;
    }
    Ok(if text.is_empty() { "Done, with no rows.".into() } else { text })
}

fn add_rows(mut statement: rusqlite::Statement, text: &mut String, max_bytes: usize) -> rusqlite::Result<()> {
    let (columns, is_read) = (statement.column_count(), statement.readonly());
    text.extend((columns > 0).then(|| Vec::from_iter(statement.column_names()).join("\t") + "\n"));
    let (mut rows, mut is_full) = (statement.query([])?, false);
    while let Some(row) = rows.next()? {
        let line = (0..columns).map(|at| row.get_ref(at).map(shown)).collect::<Result<Vec<_>, _>>()?.join("\t") + "\n";
        if !is_full {
            is_full = text.len() + line.len() > max_bytes;
            *text +=
                if is_full { "[There are more rows; narrow the query, or use LIMIT and OFFSET.]\n" } else { &line };
        } else if is_read {
            break;
        }
    }
    Ok(())
}

fn shown(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Blob(bytes) => format!("[{} bytes]", bytes.len()),
        ValueRef::Text(bytes) => {
            let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_VALUE_BYTES + 4)]);
            let start = clip(&text, MAX_VALUE_BYTES);
            start.replace('\n', "\\n").replace('\t', "\\t") + if start.len() < text.len() { "[cut]" } else { "" }
        }
    }
}
