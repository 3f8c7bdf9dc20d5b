//! The commands on a session as a whole: `/new`, `/resume`, `/fork`, `/rename` and `/compact`.

use std::{path::Path, rc::Rc};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use crate::{
    agent::Agent,
    host::Host,
    platform::in_background,
    protocol::{Choice, Question, Report, age, gist},
    remote::Address,
    store::{self, Entry, Listed, Query, Session},
};

/// The picker narrows them by their titles, and `/resume WORDS` reaches the rest.
const MAX_LISTED: usize = 200;
const MAX_FOUND: usize = 30;
const MAX_NAME_BYTES: usize = 200;

pub(super) fn new(host: &Host) -> Result<Report> {
    let old = host.agent();
    let agent = host.opener.agent(None, old.model.borrow().clone())?;
    let chosen = {
        let state = &old.session.borrow().state.ledger;
        [state.model.clone().map(Entry::Model), state.effort.map(Entry::Effort)]
    };
    chosen.into_iter().flatten().try_for_each(|entry| agent.session.borrow_mut().record(entry))?;
    switch(host, agent);
    Ok(match old.session.borrow().saved_id() {
        "" => Report::Text("This is a new session.".into()),
        id => Report::Text(format!("This is a new session. The last one is {id}; /resume opens it.")),
    })
}

pub(in crate::host) fn copy_session(host: &Host, name: &str) -> Result<Session> {
    let agent = host.agent();
    let old = agent.session.borrow();
    let mut copy = old.fork(&host.opener.home, &host.opener.root)?;
    let subject = old.title().unwrap_or_else(|| old.header.id.clone());
    let title = if name.is_empty() { format!("Fork of {subject}") } else { name.into() };
    copy.record(Entry::Title(gist(&title, MAX_NAME_BYTES)))?;
    copy.record(Entry::Queue(Vec::new())).map(|()| copy)
}

pub(super) fn fork(host: &Host, name: &str) -> Result<Report> {
    let (old, id, copy) = (host.agent(), host.id(), copy_session(host, name)?);
    let own = copy.header.id.clone();
    switch(host, host.opener.agent(Some(copy), old.model.borrow().clone())?);
    Ok(Report::Text(format!("This is now {own}, a copy of {id}. Both work on the same files.")))
}

pub(super) fn rename(host: &Host, name: &str) -> Result<Report> {
    ensure!(!name.is_empty(), "write the name after it, as in /rename parser work");
    let (agent, name) = (host.agent(), gist(name, MAX_NAME_BYTES));
    agent.session.borrow_mut().record(Entry::Title(name.clone()))?;
    Ok(Report::Text(format!("This session is now called {name}")))
}

pub(super) async fn compact(host: &Host, focus: &str) -> Result<Report> {
    let has_shrunk = host.agent().compact(focus).await?;
    Ok(if has_shrunk { Report::Nothing } else { Report::Text("There is nothing to compact yet.".into()) })
}

/// `None` if the user picks none.
async fn pick(host: &Host, words: &str) -> Result<Option<String>> {
    let (home, query) = (host.opener.home.clone(), query(host, words));
    let choices = choices(host, in_background(move || store::list(&home, &query)).await?.0);
    match words {
        _ if !choices.is_empty() => {}
        "" => bail!("this folder has no other session; /resume WORDS searches those of all folders"),
        _ => bail!("no other session has the id or the words {words}"),
    }
    ensure!(host.user.is_present, "/resume needs an id here; `termigo sessions` lists and searches them");
    Ok(host.user.ask_for_text(Question::Pick { title: "Resume".into(), choices, takes_other: false }).await)
}

pub(super) async fn resume(host: &Host, words: &str) -> Result<Report> {
    let path = match store::by_id(&host.opener.home, words) {
        Ok(path) => path,
        Err(_) => match pick(host, words).await? {
            Some(id) => store::by_id(&host.opener.home, &id)?,
            None => return Ok(Report::Nothing),
        },
    };
    let old = host.agent();
    ensure!(path.file_stem() != Some(old.session.borrow().header.id.as_ref()), "that is this session");
    let session = Session::open(&path, &host.opener.root, host.user.redactor.clone())?;
    let login = |workspace: &Path| Address::of(workspace).map(|address| address.login);
    let (there, id) = (session.workspace(), &session.header.id);
    ensure!(
        login(there.as_ref()) == login(&host.opener.root),
        "that session works in {there}; `termigo -r {id}` opens it there"
    );
    let current = old.model.borrow().clone();
    let model = match &session.state.ledger.model {
        Some(name) if *name != current.name() => host.models().named(name).await.unwrap_or_else(|error| {
            host.user.notice(format!("going on with {}, as {error:#}", current.name()));
            current
        }),
        _ => current,
    };
    switch(host, host.opener.agent(Some(session), model)?);
    Ok(Report::Nothing)
}

fn switch(host: &Host, agent: Rc<Agent>) {
    let jobs = host.agent().workspace.shell.background();
    for running in jobs.iter().filter(|background| background.job.is_running()) {
        host.user.notice(format!("the last session's job runs on until termigo exits: {}", running.command));
    }
    agent.inherit_policy(&host.agent());
    host.agent.replace(agent);
    host.door.borrow_mut().iter_mut().for_each(|door| door.rename(&host.id()));
    host.shown.set(None);
    host.announce();
}

fn query(host: &Host, words: &str) -> Query {
    match words {
        "" => Query { workspace: Some(host.opener.root.clone()), words: String::new(), limit: MAX_LISTED },
        words => Query { workspace: None, words: words.into(), limit: MAX_FOUND },
    }
}

pub(super) fn listed(host: &Host) -> Vec<Choice> {
    choices(host, store::list(&host.opener.home, &query(host, "")).unwrap_or_default().0)
}

fn choices(host: &Host, sessions: Vec<Listed>) -> Vec<Choice> {
    let (own, now) = (host.agent().session.borrow().header.id.clone(), Timestamp::now().as_second());
    let choice = |Listed { id, written, workspace, title, .. }| {
        let elsewhere =
            Some(Path::new(&workspace)).filter(|folder| *folder != host.opener.root).and_then(Path::file_name);
        let note = age(written, now) + &elsewhere.map_or(String::new(), |name| format!(" in {}", name.display()));
        Choice::new(&id, note).labelled(if title.is_empty() { id } else { title })
    };
    sessions.into_iter().filter(|session| session.id != own).map(choice).collect()
}
