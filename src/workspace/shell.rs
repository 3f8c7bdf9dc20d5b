//! Running the model's commands in the workspace, and keeping those that go on in the background.

use std::{
    cell::RefCell,
    path::PathBuf,
    process::{Command, Stdio},
    rc::Rc,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use crate::{
    platform,
    process::{Capture, Job, Spill, Supervisor},
};

/// Android kills an app's children beyond 32, counted over all apps.
const MAX_BACKGROUND: usize = 16;

/// Ended jobs are kept for their last output, until there are this many in all.
const MAX_REMEMBERED: usize = 32;

/// The kernel's bound on one argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;

/// Nobody is there to turn a page, close an editor or type a password.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Takes git's own message for a merge or a rebase, and still fails a commit that has none.
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Makes `git status` as read-only as policy takes it to be.
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PYTHONUNBUFFERED", "1"),
];

#[derive(Clone)]
pub struct Background {
    pub id: u64,
    pub command: String,
    pub job: Rc<Job>,
}

pub struct Shell {
    root: PathBuf,
    supervisor: Rc<Supervisor>,
    spill: Spill,
    hidden_variables: Vec<String>,
    background: RefCell<Vec<Background>>,
}

impl Shell {
    pub(super) fn new(root: PathBuf, supervisor: Rc<Supervisor>, spill: Spill, hidden_variables: Vec<String>) -> Self {
        Self { root, supervisor, spill, hidden_variables, background: RefCell::default() }
    }

    fn command(&self, line: &str) -> Result<Command> {
        ensure!(line.len() <= MAX_COMMAND_BYTES, "the command is longer than 128 KiB; write it to a file and run that");
        let mut command = Command::new(platform::command_shell()?);
        command
            .args(["-c", "--", line])
            .current_dir(&self.root)
            .env("PWD", &self.root)
            .envs(UNATTENDED.iter().copied())
            .envs(platform::missing_temporary_folder().map(|folder| ("TMPDIR", folder)));
        // CDPATH would take `cd` somewhere that policy did not expect.
        for name in self.hidden_variables.iter().map(String::as_str).chain(["CDPATH"]) {
            command.env_remove(name);
        }
        Ok(command)
    }

    pub fn run(&self, line: &str, max_output: usize) -> Result<Rc<Job>> {
        Job::start(&self.supervisor, self.command(line)?, Capture::new(max_output, self.spill.clone()))
    }

    pub fn run_in_background(&self, line: &str, max_output: usize) -> Result<Background> {
        let running = self.background.borrow().iter().filter(|background| background.job.is_running()).count();
        ensure!(running < MAX_BACKGROUND, "{running} background jobs are running; stop one first");
        let job =
            Job::start_with_input(&self.supervisor, self.command(line)?, Capture::new(max_output, self.spill.clone()))?;
        Ok(self.remember(line, job))
    }

    /// Gives a running job a number by which it can be found again.
    pub fn remember(&self, line: &str, job: Rc<Job>) -> Background {
        let mut all = self.background.borrow_mut();
        let background = Background { id: all.last().map_or(1, |last| last.id + 1), command: line.to_owned(), job };
        if let Some(ended) =
            all.iter().position(|other| !other.job.is_running()).filter(|_| all.len() >= MAX_REMEMBERED)
        {
            all.remove(ended);
        }
        all.push(background.clone());
        background
    }

    pub fn background(&self) -> Vec<Background> {
        self.background.borrow().clone()
    }

    /// Starts a command that outlives termigo. It writes to a file, since a pipe would close under it.
    pub fn start_service(&self, line: &str) -> Result<(Pid, PathBuf)> {
        let (log, path) = self.spill.create(".log").context("cannot create a log file")?;
        let mut command = self.command(line)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok((self.supervisor.detach(command, line)?, path))
    }
}
