//! `termigo attach`.

use std::{
    env,
    io::{self, Write},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    chat,
    flags::Flags,
    launch::Launch,
    subcommand::{Given, Subcommand},
};
use crate::{
    front::{EXIT_DONE, line, terminal, tui},
    host::{self, Bookmark, Link, Resume, Site},
    protocol::{About, Refusal, gist, words::pick},
    remote::Address,
};

/// With the rest, two rows of a phone.
const MAX_TITLE_BYTES: usize = 38;

const IDLE: &str = "is idle";

pub const ATTACH: Subcommand = Subcommand {
    name: "attach",
    about: "rejoin a session",
    words: &[("[ID]", "one that runs, or has ended\nsince it was detached"), ("--list", "only list them")],
    run: |given| Box::pin(run(given)),
};

struct Candidate {
    id: String,
    state: &'static str,
    about: String,
    /// It is at work, or waits, and nobody is looking.
    is_left: bool,
}

impl Candidate {
    fn describe(&self) -> String {
        format!("{} {}\n    {}", self.id, self.state, self.about)
    }
}

fn running((id, about): (String, Result<About, Refusal>)) -> Candidate {
    let About { title, workspace, is_busy, watchers, questions, .. } = match about {
        Ok(about) => about,
        Err(refusal) => return Candidate { id, state: "does not answer", about: refusal.message, is_left: false },
    };
    let state = match (questions.is_empty(), is_busy) {
        (false, _) => "waits for an answer",
        (_, true) => "is working",
        _ => IDLE,
    };
    let about = gist(if title.is_empty() { &workspace } else { &title }, MAX_TITLE_BYTES);
    Candidate { id, state, about, is_left: is_busy && watchers == 0 }
}

/// Those at work, those that have ended since they were left, and the idle ones.
async fn candidates(site: &Site) -> Vec<Candidate> {
    let (idle, busy): (Vec<_>, Vec<_>) =
        host::ask_around(&site.home).await.into_iter().map(running).partition(|it| it.state == IDLE);
    let ended = Bookmark::ids(&site.home).into_iter().filter_map(|id| {
        site.id_of(&Resume::Id(id.clone())).ok()?;
        let about = gist(&Bookmark::read(&site.home, &id)?.title, MAX_TITLE_BYTES);
        Some(Candidate { id, state: "has ended", about, is_left: false })
    });
    busy.into_iter().chain(ended).chain(idle).collect()
}

fn choose(candidates: &[Candidate]) -> Result<String> {
    let left: Vec<_> = candidates.iter().filter(|it| it.is_left).collect();
    match (candidates, left.as_slice()) {
        ([], _) => bail!("no session runs or was detached; `termigo -c` resumes this folder's last one"),
        ([only], _) | (_, &[only]) => return Ok(only.id.clone()),
        _ => {}
    }
    terminal::say(line::numbered(candidates.iter().map(Candidate::describe)).trim_start_matches('\n'))?;
    let _ = write!(io::stderr(), "Which? [1] ");
    let typed = terminal::read_line().context("none was chosen")?;
    let chosen = if typed.trim().is_empty() { candidates.first() } else { pick(candidates, &typed) };
    Ok(chosen.context("that is none of the numbers")?.id.clone())
}

async fn run(given: &Given) -> Result<u8> {
    let site = super::site()?;
    let candidates = candidates(&site).await;
    if given.has("list") {
        candidates.iter().try_for_each(|it| terminal::say(&it.describe()))?;
        candidates.is_empty().then(|| terminal::remark("No session runs or was detached."));
        return Ok(EXIT_DONE);
    }
    ensure!(tui::is_possible(), "attach needs a terminal; over SSH, give ssh -t");
    let id = match given.operands().as_slice() {
        [] => choose(&candidates)?,
        [start] => {
            match Vec::from_iter(candidates.iter().filter(|it| it.id.starts_with(&start.to_lowercase()))).as_slice() {
                [only] => only.id.clone(),
                _ => site.id_of(&Resume::Id((*start).into()))?,
            }
        }
        _ => bail!(given.misuse()),
    };
    if let Some(link) = Link::dial(&site.home, &id).await? {
        return Launch::run(given.flags.clone(), async |launch| chat::join(link, &site, launch).await).await;
    }
    let ended = Bookmark::read(&site.home, &id)
        .with_context(|| format!("session {id} is not running; `termigo -r {id}` resumes it"))?;
    let gone = || format!("its folder {} is gone; run `termigo -r {id}` where it is now", ended.workspace.display());
    if Address::of(&ended.workspace).is_none() {
        env::set_current_dir(&ended.workspace).with_context(gone)?;
    }
    // As it would be, had it still been running.
    let flags = super::flags::parse(ended.flags.into_iter().map(Into::into))?;
    Box::pin(chat::run(Flags { resume: Some(Resume::Id(id)), ..flags })).await
}
