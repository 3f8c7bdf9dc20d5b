//! Running the model's commands in the workspace, and keeping those that go on in the background.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    process::{Command, Stdio},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use tokio::net::unix::pipe;

use crate::{
    platform,
    platform::device,
    process::{Capture, Confinement, Job, Server, Spill, Supervisor, describe_exit},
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

#[derive(Clone)]
pub struct Shell {
    root: PathBuf,
    supervisor: Rc<Supervisor>,
    spill: Spill,
    hidden_variables: Vec<String>,
    /// For the model's commands.
    pub confinement: Option<Rc<Confinement>>,
    /// These two are shared by all the agents of a session.
    background: Rc<RefCell<Vec<Background>>>,
    last_number: Rc<Cell<u64>>,
    /// The jobs that this agent has started, and how many of them `take_new_jobs` has given out.
    own: RefCell<Vec<u64>>,
    taken: Cell<usize>,
}

impl Shell {
    pub(super) fn new(root: PathBuf, supervisor: Rc<Supervisor>, spill: Spill, hidden_variables: Vec<String>) -> Self {
        let (background, last_number, own, taken) = Default::default();
        Self { root, supervisor, spill, hidden_variables, confinement: None, background, last_number, own, taken }
    }

    /// For another agent of the same session.
    pub(super) fn sibling(&self, root: PathBuf) -> Self {
        Self { root, own: RefCell::default(), taken: Cell::new(0), ..self.clone() }
    }

    /// Jobs and sub-agents are counted together.
    pub fn next_number(&self) -> u64 {
        self.last_number.update(|last| last.saturating_add(1));
        self.last_number.get()
    }

    pub fn last_number(&self) -> u64 {
        self.last_number.get()
    }

    /// It never counts back.
    pub fn count_on_from(&self, last: u64) {
        self.last_number.update(|own| own.max(last));
    }

    fn command(&self, line: &str) -> Result<Command> {
        self.confined(self.own_command(line)?)
    }

    pub(super) fn confined(&self, mut command: Command) -> Result<Command> {
        self.confinement.iter().try_for_each(|confinement| confinement.apply(&mut command))?;
        Ok(command)
    }

    /// For a line from the user's settings, which no sandbox holds.
    pub fn own_command(&self, line: &str) -> Result<Command> {
        ensure!(line.len() <= MAX_COMMAND_BYTES, "the command is longer than 128 KiB; write it to a file and run that");
        let mut command = self.program(platform::command_shell()?);
        command.args(["-c", "--", line]);
        Ok(command)
    }

    /// The first of these programs that is installed. The error names its package in Termux or in Debian.
    pub fn helper(&self, names: &[&str], termux: &str, debian: &str) -> Result<Command> {
        let install = device::install_command(if platform::termux_prefix().is_some() { termux } else { debian });
        let found = names.iter().find_map(|name| platform::find_program(name));
        Ok(self.program(found.with_context(|| format!("{} is not installed; {install} adds it", names[0]))?))
    }

    /// Gives what it printed, which is also the error if it fails.
    pub async fn run_helper(&self, command: Command, input: &str, max_output: usize, time: Duration) -> Result<String> {
        let ran = self.supervisor.run_into(Capture::new(max_output, self.spill.clone()), command, input, time).await?;
        let (status, output) = ran.with_context(|| format!("it was stopped after {} s", time.as_secs()))?;
        ensure!(status.success(), "{} [{}]", output.trim(), describe_exit(status));
        Ok(output.trim_end().into())
    }

    pub fn start_server(&self, command: Command) -> Result<(Server, pipe::Receiver, pipe::Sender)> {
        Server::start(&self.supervisor, command)
    }

    pub fn program(&self, path: PathBuf) -> Command {
        let mut command = self.attended(path);
        command.envs(UNATTENDED.iter().copied());
        command
    }

    /// For what a person may come to work in.
    pub fn attended(&self, path: PathBuf) -> Command {
        let mut command = Command::new(path);
        command
            .current_dir(&self.root)
            .env("PWD", &self.root)
            .envs(platform::missing_temporary_folder().map(|folder| ("TMPDIR", folder)));
        // CDPATH would take `cd` somewhere that policy did not expect.
        for name in self.hidden_variables.iter().map(String::as_str).chain(["CDPATH"]) {
            command.env_remove(name);
        }
        command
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
        let background = Background { id: self.next_number(), command: line.to_owned(), job };
        self.own.borrow_mut().push(background.id);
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

    fn own_jobs(&self, from: usize) -> Vec<Background> {
        self.background().into_iter().filter(|background| self.own.borrow()[from..].contains(&background.id)).collect()
    }

    pub fn take_new_jobs(&self) -> Vec<Background> {
        self.own_jobs(self.taken.replace(self.own.borrow().len()))
    }

    pub async fn stop_own_jobs(&self) {
        for background in self.own_jobs(0).iter().filter(|background| background.job.is_running()) {
            background.job.stop().await;
        }
    }

    /// Starts a command that outlives termigo. It writes to a file, since a pipe would close under it.
    pub fn start_service(&self, line: &str) -> Result<(Pid, PathBuf)> {
        let (log, path) = self.spill.create(".log").context("cannot create a log file")?;
        let mut command = self.command(line)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok((self.detach(command, line)?, path))
    }

    pub fn detach(&self, command: Command, label: &str) -> Result<Pid> {
        self.supervisor.detach(command, label)
    }
}
