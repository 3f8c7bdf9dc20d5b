//! The commands that set the model a task of termigo's wording: `/auto`, `/init`, `/review` and `/commit`.

use anyhow::{Result, ensure};

use super::Outcome;
use crate::{
    agent::{Task, Wish, prompt},
    host::Host,
    platform::{self, files},
    protocol::{Mode, Report},
    store::Manner,
};

pub(super) fn auto(host: &Host, task: &str) -> Result<Outcome> {
    let is_on = match task.to_lowercase().as_str() {
        "" => !host.is_auto.get(),
        word @ ("on" | "off") => word == "on",
        _ => {
            host.agent().set_mode(Mode::Build)?;
            return Ok(Outcome::Task(Task::Prompt(Wish {
                text: task.into(),
                manner: Manner::Auto,
                ..Wish::default()
            })));
        }
    };
    ensure!(host.user.is_present, "write the task after it, as in /auto make the tests pass");
    host.is_auto.set(is_on);
    Ok(Outcome::Report(Report::Text(
        if is_on { "Auto is on: each task goes on until the checks pass. /auto turns it off." } else { "Auto is off." }
            .into(),
    )))
}

pub(super) fn init(_: &Host, hint: &str) -> Result<Outcome> {
    Ok(Outcome::briefed("init", hint, prompt::INIT.into(), Manner::Usual))
}

fn need_git(host: &Host) -> Result<()> {
    // There, git's own error says it.
    if host.agent().is_remote() {
        return Ok(());
    }
    ensure!(platform::find_program("git").is_some(), "git is not installed; install it first");
    ensure!(files::git_root(&host.opener.root).is_some(), "this is no git repository; !git init makes one");
    Ok(())
}

pub(super) fn review(host: &Host, what: &str) -> Result<Outcome> {
    what.is_empty().then(|| need_git(host)).transpose()?;
    Ok(Outcome::briefed("review", what, prompt::REVIEW.into(), Manner::ReadOnly))
}

pub(super) fn commit(host: &Host, hint: &str) -> Result<Outcome> {
    need_git(host)?;
    let mode = host.agent().policy().mode;
    ensure!(mode == Mode::Build, "{mode} mode is read-only; /build leaves it");
    Ok(Outcome::briefed("commit", hint, prompt::COMMIT.into(), Manner::Usual))
}
