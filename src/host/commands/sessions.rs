//! `/new` and `/resume`.

use std::{rc::Rc, time::SystemTime};

use anyhow::{Result, ensure};

use crate::{
    agent::Agent,
    host::Host,
    protocol::{Choice, Question, Report},
    store::{self, Entry, Session},
};

pub(super) fn new(host: &Host) -> Result<Report> {
    let old = host.agent();
    let agent = host.opener.agent(None, old.model.borrow().clone())?;
    let chosen = {
        let state = &old.session.borrow().state;
        [state.model.clone().map(Entry::Model), state.effort.map(Entry::Effort)]
    };
    chosen.into_iter().flatten().try_for_each(|entry| agent.session.borrow_mut().record(entry))?;
    switch(host, agent);
    Ok(match old.session.borrow().saved_id() {
        "" => Report::Text("This is a new session.".into()),
        id => Report::Text(format!("This is a new session. The last one is {id}; /resume opens it.")),
    })
}

pub(super) async fn resume(host: &Host, id: &str) -> Result<Report> {
    let id = match id {
        "" => {
            let choices = listed(host);
            ensure!(!choices.is_empty(), "this folder has no other session; /resume ID opens one from elsewhere");
            ensure!(host.user.is_present, "/resume needs an id here; use termigo -r ID");
            match host.user.ask_for_text(Question::Pick { title: "Resume".into(), choices, takes_other: false }).await {
                Some(id) => id,
                None => return Ok(Report::Nothing),
            }
        }
        id => id.to_owned(),
    };
    let old = host.agent();
    let path = store::by_id(&host.opener.home, &id)?;
    ensure!(path.file_stem() != Some(old.session.borrow().header.id.as_ref()), "that is this session");
    let session = Session::open(&path, host.user.redactor.clone())?;
    let current = old.model.borrow().clone();
    let model = match &session.state.model {
        Some(name) if *name != current.name() => host.models().named(name).await.unwrap_or_else(|error| {
            host.user.notice(format!("going on with {}, as {error:#}", current.name()));
            current
        }),
        _ => current,
    };
    switch(host, host.opener.agent(Some(session), model)?);
    Ok(Report::Nothing)
}

/// The approval level and the saved rules belong to this run, not to a session.
fn switch(host: &Host, agent: Agent) {
    let jobs = host.agent().workspace.shell.background();
    for running in jobs.iter().filter(|background| background.job.is_running()) {
        host.user.notice(format!("the last session's job runs on until termigo exits: {}", running.command));
    }
    let mut policy = host.agent().policy().as_ref().clone();
    policy.mode = agent.policy().mode;
    agent.change_policy(|own| *own = policy);
    host.agent.replace(Rc::new(agent));
    host.announce();
}

pub(super) fn listed(host: &Host) -> Vec<Choice> {
    let own = host.agent().session.borrow().header.id.clone();
    let others = store::list(&host.opener.home, &host.opener.root).into_iter().filter(|session| session.id != own);
    others
        .map(|session| {
            let label = if session.title.is_empty() { session.id.clone() } else { session.title };
            Choice::new(session.id, age(session.written)).labelled(label)
        })
        .collect()
}

fn age(time: SystemTime) -> String {
    match time.elapsed().unwrap_or_default().as_secs() / 60 {
        0 => "now".into(),
        minutes @ 1..60 => format!("{minutes}m ago"),
        minutes @ 60..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}
