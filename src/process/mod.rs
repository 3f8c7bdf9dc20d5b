//! Owns every child process: starts it, reaps it, and sees to it that none outlives termigo.
//! It never knows what a command is for, or whether it was allowed.

mod brief;
mod capture;
mod job;
mod sandbox;
mod server;
mod spill;
pub mod stand_in;
mod table;
mod watchdog;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitStatus},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{
    libc,
    sys::{
        signal::{Signal, kill, killpg},
        wait::waitpid,
    },
    unistd::{Pid, setsid},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{Instant, sleep},
};

pub use capture::Capture;
pub use job::{Job, describe_exit, plain};
pub use sandbox::Confinement;
pub use server::Server;
pub use spill::Spill;
pub use table::{Process, is_alive};
use watchdog::Watchdog;

use crate::platform::spawn;

/// Between TERM and KILL: time to remove a lock file, not to finish a build.
const GRACE: Duration = Duration::from_secs(1);
const GRACE_POLL: Duration = Duration::from_millis(5);

/// A process that forks faster than it is killed must not keep termigo from exiting.
const MAX_KILL_ROUNDS: u32 = 50;

/// There is one for the whole process. It costs nothing until the first child is started.
#[derive(Default)]
pub struct Supervisor {
    /// Children from before termigo's first, left by a shell that `exec`ed it. They are the user's.
    inherited: OnceCell<Vec<Pid>>,
    waiting: RefCell<HashMap<Pid, watch::Sender<Option<ExitStatus>>>>,
    /// Groups that may still have members. Each is also a session.
    groups: RefCell<Vec<Pid>>,
    /// Those of them that are termigo's own business, and whose end is no news.
    servers: RefCell<Vec<Pid>>,
    watchdog: RefCell<Option<Watchdog>>,
    detached: RefCell<Vec<(Pid, String)>>,
}

pub struct Child {
    /// Also its group and session, unless it runs in the foreground.
    pub pid: Pid,
    exit: watch::Receiver<Option<ExitStatus>>,
}

impl Child {
    pub fn status(&self) -> Option<ExitStatus> {
        *self.exit.borrow()
    }

    pub async fn wait(&self) {
        let _ = self.exit.clone().wait_for(Option::is_some).await;
    }
}

impl Supervisor {
    /// Starts the command in a session of its own, where it has no terminal to fight termigo for.
    pub fn spawn(self: &Rc<Self>, mut command: Command) -> Result<Child> {
        self.start_reaping()?;
        let mut watchdog = self.watchdog.borrow_mut();
        let watchdog = match &mut *watchdog {
            Some(running) => running,
            empty => empty.insert(Watchdog::start()?),
        };
        let enrol = watchdog.enrolment(&self.groups.borrow());
        let before_exec = move || {
            enrol(setsid()?);
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
        let spawned = unsafe { command.pre_exec(before_exec) }.spawn();
        let pid = pid_of(
            &spawned.inspect_err(|_| watchdog.watch(&self.groups.borrow())).with_context(|| cannot_start(&command))?,
        );

        self.groups.borrow_mut().push(pid);
        Ok(self.await_exit(pid))
    }

    /// Runs a program that the user works in, such as an editor, on termigo's own terminal.
    pub async fn run_in_foreground(self: Rc<Self>, mut command: Command) -> Result<Option<ExitStatus>> {
        self.start_reaping()?;
        let child = self.await_exit(pid_of(&command.spawn().with_context(|| cannot_start(&command))?));
        child.wait().await;
        Ok(child.status())
    }

    /// Starts a program that may ask at termigo's terminal, and that neither its keys nor its hangup end.
    fn spawn_at_terminal(self: &Rc<Self>, mut command: Command) -> Result<Child> {
        self.start_reaping()?;
        let before_exec = || {
            // SAFETY: neither call touches memory.
            unsafe {
                for number in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                    libc::signal(number, libc::SIG_IGN);
                }
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
            }
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
        let spawned = unsafe { command.pre_exec(before_exec) }.spawn();
        Ok(self.await_exit(pid_of(&spawned.with_context(|| cannot_start(&command))?)))
    }

    fn await_exit(&self, pid: Pid) -> Child {
        let (sender, exit) = watch::channel(None);
        self.waiting.borrow_mut().insert(pid, sender);
        Child { pid, exit }
    }

    /// Starts a command that is meant to outlive termigo, and returns its group. It is handed to init, so that
    /// neither it nor a daemon that it forks counts as termigo's descendant.
    pub fn detach(&self, mut command: Command, label: &str) -> Result<Pid> {
        let before_exec = || {
            setsid()?;
            // SAFETY: this process has one thread, and the parent's side leaves without running any destructor.
            match unsafe { libc::fork() } {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                // SAFETY: as above.
                _ => unsafe { libc::_exit(0) },
            }
        };
        adopt_orphans(false);
        // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
        let launcher = unsafe { command.pre_exec(before_exec) }.spawn().map(|launcher| pid_of(&launcher));
        let _ = launcher.as_ref().map(|pid| waitpid(*pid, None));
        adopt_orphans(self.inherited.get().is_some());
        let group = launcher.with_context(|| cannot_start(&command))?;
        self.detached.borrow_mut().push((group, label.to_owned()));
        Ok(group)
    }

    /// The group and label of each detached command that still runs.
    pub fn detached(&self) -> Vec<(Pid, String)> {
        self.detached.borrow().iter().filter(|(group, _)| session_exists(*group)).cloned().collect()
    }

    pub fn is_running(&self, group: Pid) -> bool {
        self.groups.borrow().contains(&group)
    }

    /// Sends TERM to a command and all that it started, and KILL to what is left after the grace period.
    pub async fn stop(&self, group: Pid) {
        // Once a group is empty its number may go to a stranger.
        if !self.is_running(group) {
            return;
        }
        // Programs such as `timeout` move to another group, but stay in the session.
        let members = || table::scan().into_iter().filter(|process| process.session == group && !process.is_dead);
        let _ = killpg(group, Signal::SIGTERM);
        let first: Vec<_> = members().collect();
        for process in &first {
            let _ = (process.group != group).then(|| kill(process.pid, Signal::SIGTERM));
            let _ = kill(process.pid, Signal::SIGCONT);
        }
        wait_until_gone(|| killpg(group, None).is_ok() || first.iter().any(|process| kill(process.pid, None).is_ok()))
            .await;
        let _ = killpg(group, Signal::SIGKILL);
        for process in members() {
            let _ = kill(process.pid, Signal::SIGKILL);
        }
    }

    /// Ends all that termigo started, and returns the command lines of what was still running.
    pub async fn shut_down(&self) -> Vec<String> {
        let Some(inherited) = self.inherited.get() else { return Vec::new() };
        self.reap();
        if self.groups.borrow().is_empty() {
            self.watchdog.take().into_iter().for_each(Watchdog::dismiss);
            if !has_children() {
                return Vec::new();
            }
        }
        let spared: Vec<_> =
            inherited.iter().copied().chain(self.watchdog.borrow().as_ref().map(Watchdog::pid)).collect();
        let leftovers = || table::started_by_us(&self.groups.borrow(), &spared);
        let first = leftovers();
        let is_root = |process: &&table::Process| first.iter().all(|other| other.pid != process.parent);
        let is_news = |process: &&table::Process| {
            !self.servers.borrow().iter().any(|own| [process.session, process.pid].contains(own))
        };
        let stopped = first.iter().filter(is_root).filter(is_news).map(table::Process::command_line).collect();
        for signal in [Signal::SIGTERM, Signal::SIGCONT] {
            first.iter().for_each(|process| _ = kill(process.pid, signal));
        }
        wait_until_gone(|| first.iter().any(|process| kill(process.pid, None).is_ok())).await;
        for _ in 0..MAX_KILL_ROUNDS {
            // By group as well, for a system that hides `/proc`.
            self.groups.borrow().iter().for_each(|group| _ = killpg(*group, Signal::SIGKILL));
            if leftovers().iter().filter(|process| kill(process.pid, Signal::SIGKILL).is_ok()).count() == 0 {
                break;
            }
            sleep(GRACE_POLL).await;
        }
        self.watchdog.take().into_iter().for_each(Watchdog::dismiss);
        stopped
    }

    /// By SIGCHLD and waitpid: the pidfd calls that tokio would use are fatal on older Android.
    fn start_reaping(self: &Rc<Self>) -> Result<()> {
        if self.inherited.get().is_some() {
            return Ok(());
        }
        let mut exits = signal(SignalKind::child()).context("cannot watch for ending commands")?;
        self.inherited.get_or_init(|| if has_children() { table::own_children() } else { Vec::new() });
        adopt_orphans(true);
        let supervisor = self.clone();
        spawn(async move {
            while exits.recv().await.is_some() {
                supervisor.reap();
            }
        });
        Ok(())
    }

    fn reap(&self) {
        let mut watchdog = self.watchdog.borrow_mut();
        let mut status = 0;
        // SAFETY: `status` outlives the call. nix's wrapper loses the exit of a child killed by a real-time signal.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            let pid = Pid::from_raw(pid);
            if let Some(waiter) = self.waiting.borrow_mut().remove(&pid) {
                waiter.send_replace(Some(ExitStatus::from_raw(status)));
            }
            // Android may kill the watchdog too; the next command starts another.
            watchdog.take_if(|watchdog| watchdog.pid() == pid);
        }
        let mut groups = self.groups.borrow_mut();
        let before = groups.len();
        // Programs such as `timeout` move to another group, and keep the session alive.
        let known: Vec<_> = self.waiting.borrow().keys().copied().chain(watchdog.as_ref().map(Watchdog::pid)).collect();
        groups.retain(|group| {
            killpg(*group, None).is_ok() || (table::may_have_children_besides(&known) && session_exists(*group))
        });
        self.servers.borrow_mut().retain(|server| groups.contains(server) || known.contains(server));
        if let Some(watchdog) = watchdog.as_ref().filter(|_| groups.len() < before) {
            watchdog.watch(&groups);
        }
    }
}

pub fn session_exists(group: Pid) -> bool {
    table::scan().iter().any(|process| process.session == group && !process.is_dead)
}

fn pid_of(child: &std::process::Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// Makes orphans termigo's children instead of init's, so that even one that called `setsid` can be found at exit.
fn adopt_orphans(adopt: bool) {
    // SAFETY: this prctl takes a flag and touches no memory.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(adopt)) };
}

fn has_children() -> bool {
    use nix::sys::wait::{Id, WaitPidFlag, waitid};
    waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
        != Err(nix::errno::Errno::ECHILD)
}

async fn wait_until_gone(is_left: impl Fn() -> bool) {
    let deadline = Instant::now() + GRACE;
    while is_left() && Instant::now() < deadline {
        sleep(GRACE_POLL).await;
    }
}
