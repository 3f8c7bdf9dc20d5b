//! `run_sql`. A query that looks like a read runs where the database itself refuses a write.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    config,
    platform::files,
    protocol::{
        Effect, SqlAccess,
        words::{has_word, identifiers},
    },
    workspace::sql::{Database, Statement, is_open_elsewhere},
};

const READING: &str = "select with values table show describe desc explain";
/// These take a name in brackets. With any other pragma, that would be a value to set.
const READING_PRAGMAS: &str = "integrity_check quick_check foreign_key_check table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list";
const DELETING: &str = "delete drop truncate";
const KEY_ACTIONS: &str = "cascade set restrict no";

pub const RUN_SQL: Tool = Tool {
    name: "run_sql",
    aliases: "sql query database sqlite postgres mysql execute_sql",
    description: "Run SQL on a SQLite file, or on a named PostgreSQL or MySQL connection. One SELECT runs unasked; anything else counts as a write.",
    parameters: &[
        Parameter::required("query", Kind::Text).or("sql statement"),
        Parameter::optional("database", Kind::Text)
            .about("A connection's name, or a file")
            .or("connection db path file"),
        Parameter::optional("write", Kind::Flag).about("For a SELECT that changes something"),
    ],
    list: None,
    prepare,
};

/// By words alone, in strings too: each database quotes in its own way, and a doubt only costs a question.
fn access(query: &str, is_write: bool) -> SqlAccess {
    let code = query.trim().trim_end_matches([';', ' ']);
    let after_comments = code.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with("-- "));
    let mut words = identifiers(after_comments.filter(|line| !line.starts_with(['/', '#', '-'])).unwrap_or_default());
    let looks_like_read = match words.next().unwrap_or_default() {
        first if has_word("pragma", first) => words.next().is_some_and(|name| has_word(READING_PRAGMAS, name)),
        first => has_word(READING, first),
    };
    // A second statement could end the read-only transaction, and `INTO OUTFILE` is not held by it.
    let has_more = code.contains([';', '\\']) || identifiers(code).any(|word| has_word("into", word));
    let all: Vec<_> = identifiers(code).collect();
    let is_in_foreign_key = |at: usize| match all.get(at.saturating_sub(1)..at + 2) {
        Some([on, delete, then]) => has_word("on", on) && has_word("delete", delete) && has_word(KEY_ACTIONS, then),
        _ => false,
    };
    let deletes = |at: usize| has_word(DELETING, all[at]) && !is_in_foreign_key(at);
    match looks_like_read && !has_more && !is_write {
        true => SqlAccess::Read,
        false if (0..all.len()).any(deletes) => SqlAccess::Delete,
        false => SqlAccess::Write,
    }
}

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let (connections, workspace) = (&context.settings.databases, &context.workspace);
    let known = || match Vec::from_iter(connections.keys().cloned()).join(", ") {
        names if names.is_empty() => "The user can name connections in the setting `databases`.".into(),
        names => format!("The connections are: {names}."),
    };
    let only = connections.keys().next().filter(|_| connections.len() == 1).map(String::as_str);
    let given =
        arguments.filled_text("database").or(only).with_context(|| format!("database is missing. {}", known()))?;
    let text = arguments.filled_text("query").ok_or_else(|| RUN_SQL.misuse("query is empty"))?.to_owned();
    let access = access(&text, arguments.flag("write"));
    let named = connections.get(&given.to_lowercase());
    let address = named.map(|address| config::expand(address).context(format!("databases.{given}"))).transpose()?;
    ensure!(named.is_some() || !given.contains("://"), "A server is reached only by a connection's name. {}", known());
    let database = Database::at(address.as_deref().unwrap_or(given), workspace)?;

    let (mut name, mut effects, mut is_shared) = (given.to_lowercase(), Vec::new(), false);
    if let Database::File(path) = &database {
        let may_create = access != SqlAccess::Read && (named.is_some() || path.extension().is_some());
        ensure!(path.exists() || may_create, "There is no database {}. {}", workspace.show(path), known());
        // A file is under the rules for its connection, by whichever name it is reached.
        let is_it = |address: &str| {
            let address = config::expand(address).unwrap_or_default();
            files::resolve(&workspace.locate(address.trim_start_matches("sqlite://"))) == files::resolve(path)
        };
        let connection = connections.iter().find(|(_, address)| named.is_none() && is_it(address));
        name = connection
            .map_or(if named.is_some() { name } else { workspace.show(&files::resolve(path)) }, |(name, _)| {
                name.clone()
            });
        // A connection is the user's approval of its file, but a deny or ask rule still holds.
        let is_approved = named.is_some() && context.policy.is_unrestricted(&files::resolve(path));
        effects.extend((!is_approved).then(|| Effect::Read(path.clone())));
        is_shared = access != SqlAccess::Read && is_open_elsewhere(path);
        // Committed rows may be in the log beside it, so undo needs that too.
        let logs =
            ["-wal", "-journal"].map(|ending| PathBuf::from(format!("{}{ending}", files::resolve(path).display())));
        let parts = [path.clone()].into_iter().chain(logs.into_iter().filter(|log| log.exists() && !is_shared));
        effects.extend(parts.filter(|_| access != SqlAccess::Read).map(Effect::Write));
    }
    effects.push(Effect::Database { name: name.clone(), access });
    Ok(Action::new(&RUN_SQL, format!("{name}: {text}"), effects, async move {
        if is_shared {
            context.user.notice(format!("/undo cannot take this back, as another program has {name} open"));
        }
        let statement = Statement { text, is_read_only: access == SqlAccess::Read, max_bytes: context.max_output };
        let rows = context.workspace.run_sql(database, statement, &context.cancel).await.map_err(|error| {
            let is_refused_write = access == SqlAccess::Read
                && ["readonly", "read-only", "READ ONLY"].iter().any(|words| error.to_string().contains(words));
            if is_refused_write { error.context("it ran as a read; to change data, set write=true") } else { error }
        })?;
        Ok(Output::text(rows).counted("line"))
    }))
}
