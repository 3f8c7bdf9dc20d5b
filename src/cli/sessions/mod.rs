//! `termigo sessions`.

mod transcript;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::{
    Usage,
    subcommand::{Given, Subcommand},
};
use crate::{
    front::{
        EXIT_DONE,
        terminal::{json_line, remark, say},
    },
    platform::{self},
    protocol::{age, clip},
    store::{self, Listed, Query},
};

/// A phone's screen and a little more.
const USUAL_LIMIT: usize = 20;
/// Two rows of that screen.
const MAX_TITLE_BYTES: usize = 80;

pub const SESSIONS: Subcommand = Subcommand {
    name: "sessions",
    about: "saved conversations",
    words: &[
        ("list", "the last written first"),
        ("search WORDS", "in prompts and answers"),
        ("show [ID]", "what was said and done"),
        ("export [ID]", "all of it, as Markdown"),
        ("rm ID...", "delete for good"),
        ("--here", "only this folder's"),
        ("--limit N", "list at most N"),
        ("--json", "one object a line"),
    ],
    run: |given| Box::pin(async { run(given).map(|()| EXIT_DONE) }),
};

fn run(given: &Given) -> Result<()> {
    let home = platform::termigo_home()?;
    match given.operands().as_slice() {
        [] | ["list" | "ls"] => list(&home, given, String::new()),
        ["search", words @ ..] if !words.concat().trim().is_empty() => list(&home, given, words.join(" ")),
        ["show", id @ ..] if id.len() <= 1 => transcript::show(&find(&home, id)?),
        ["export", id @ ..] if id.len() <= 1 => transcript::export(&find(&home, id)?),
        ["rm" | "remove", ids @ ..] if !ids.is_empty() => remove(&home, ids),
        _ => bail!(given.misuse()),
    }
}

fn find(home: &Path, id: &[&str]) -> Result<PathBuf> {
    match id {
        [id] => store::by_id(home, id),
        _ => store::latest(home, &super::current_folder()?)
            .context("this folder has no session; name one from `termigo sessions`"),
    }
}

/// All are found first, so that a slip removes none.
fn remove(home: &Path, ids: &[&str]) -> Result<()> {
    let find = |id: &&str| {
        let path = store::by_id(home, id)?;
        let whole = store::id_of(&path);
        ensure!(whole.eq_ignore_ascii_case(id.trim()), "this cannot be undone, so give the whole id: {whole}");
        Ok(path)
    };
    let mut paths = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
    paths.dedup();
    paths.iter().try_for_each(|path| {
        store::remove(home, path)?;
        Ok(say(&format!("Removed {}.", store::id_of(path)))?)
    })
}

fn list(home: &Path, given: &Given, words: String) -> Result<()> {
    let is_search = !words.is_empty();
    let limit = match given.value("limit") {
        Some(limit) => limit.parse().map_err(|_| Usage(format!("--limit: {limit:?} is not a whole number")))?,
        None if is_search || io::stdout().is_terminal() => USUAL_LIMIT,
        None => usize::MAX,
    };
    let query = Query { workspace: given.has("here").then(super::current_folder).transpose()?, words, limit };
    let (listed, more) = store::list(home, &query)?;
    let (now, _user_home) = (Timestamp::now().as_second(), platform::user_home());
    let as_json = |Listed { id, written, workspace, title, excerpt }: &Listed| {
        let mut object = json!({"id": id, "time": written, "workspace": workspace, "title": title});
        is_search.then(|| object["excerpt"] = excerpt.as_str().into());
        json_line(&object)
    };
    let as_text = |Listed { id, written, workspace, title, excerpt }: &Listed| {
        let folder = platform::with_tilde(workspace);
        let excerpt = if excerpt.is_empty() || excerpt == title { String::new() } else { format!("\n  > {excerpt}") };
        let (start, rest) = (clip(title, MAX_TITLE_BYTES), if title.len() > MAX_TITLE_BYTES { "…" } else { "" });
        format!("{id}  {:7}  {folder}\n  {start}{rest}{excerpt}", age(*written, now))
    };
    let rows: Vec<_> =
        listed.iter().map(|session| if given.has("json") { as_json(session) } else { as_text(session) }).collect();
    if !rows.is_empty() {
        say(&rows.join("\n"))?;
    }
    match more {
        0 if listed.is_empty() => {
            remark(if is_search { "No session has all of those words." } else { "There is no session yet." })
        }
        0 => {}
        more => remark(&format!("{more} more; --limit {} shows them.", listed.len() + more)),
    }
    Ok(())
}
