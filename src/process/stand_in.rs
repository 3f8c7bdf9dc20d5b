//! What lets termigo leave its terminal in the middle of a turn.
//!
//! A shell gives no prompt until the process that it started has ended, and a process with threads and children cannot
//! hand them on. So termigo forks before it has either. The parent only passes signals on and ends as the child does,
//! or when the child lets it go.

use std::{
    fs::OpenOptions,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use nix::{
    libc,
    sys::{
        signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, raise, signal},
        signalfd::{SfdFlags, SignalFd},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork, getppid, setsid},
};

const LET_GO: Signal = Signal::SIGUSR1;

static HAS_STAND_IN: AtomicBool = AtomicBool::new(false);

fn die_with_parent(by: libc::c_int) {
    // SAFETY: this prctl takes a number and touches no memory.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, by as libc::c_ulong) };
}

/// Returns only in the child, or where there can be none.
///
/// # Safety
/// The process must have one thread.
pub unsafe fn start() {
    let mut heard = SigSet::all();
    // These stop the parent too, which is what the shell looks for.
    [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU].into_iter().for_each(|stop| heard.remove(stop));
    let Ok(signals) = SignalFd::with_flags(&heard, SfdFlags::SFD_CLOEXEC) else { return };
    let Ok(before) = heard.thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return };
    // SAFETY: the default action installs no code, and the caller vouches for the threads.
    match unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl).and_then(|_| fork()) } {
        Ok(ForkResult::Parent { child }) => stand_in(child, &signals),
        Ok(ForkResult::Child) => {
            die_with_parent(libc::SIGKILL);
            HAS_STAND_IN.store(true, Relaxed);
        }
        Err(_) => {}
    }
    let _ = before.thread_set_mask();
}

fn stand_in(child: Pid, signals: &SignalFd) -> ! {
    let code = loop {
        let Ok(Some(details)) = signals.read_signal() else { continue };
        let (number, origin, sender) =
            (details.ssi_signo.cast_signed(), details.ssi_code, details.ssi_pid.cast_signed());
        match Signal::try_from(number) {
            Ok(LET_GO) if sender == child.as_raw() => break 0,
            Ok(Signal::SIGCHLD) => match waitpid(child, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(_, code)) => break code,
                Ok(WaitStatus::Signaled(_, fatal, _)) => {
                    // SAFETY: the default action installs no code.
                    let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
                    let _ = SigSet::from(fatal).thread_unblock().and_then(|()| raise(fatal));
                    break 128 + fatal as i32;
                }
                Ok(_) => {}
                Err(_) => break 1,
            },
            // What the terminal sends, the child has had too; but a hang-up may be for the session's leader alone.
            Ok(other) if origin <= 0 || other == Signal::SIGHUP => _ = kill(child, other),
            _ => {}
        }
    };
    // SAFETY: this process holds nothing that needs to be put away.
    unsafe { libc::_exit(code) }
}

/// Gives the terminal back to the shell, and goes on without one.
pub fn leave_terminal() {
    let has_stand_in = HAS_STAND_IN.swap(false, Relaxed);
    die_with_parent(0);
    let _ = setsid();
    if let Ok(nothing) = OpenOptions::new().read(true).write(true).open("/dev/null") {
        let _ = (dup2_stdin(&nothing), dup2_stdout(&nothing), dup2_stderr(&nothing));
    }
    let _ = has_stand_in.then(|| kill(getppid(), LET_GO));
}
