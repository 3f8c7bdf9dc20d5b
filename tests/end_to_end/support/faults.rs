//! A system that lacks something: the kernel refuses chosen calls, as Android and its shared storage do.

use std::{env, os::unix::process::CommandExt, process::Command};

use nix::{errno::Errno, libc};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

#[cfg(target_arch = "x86_64")]
const OLD_RENAME: &[libc::c_long] = &[libc::SYS_rename];
#[cfg(not(target_arch = "x86_64"))]
const OLD_RENAME: &[libc::c_long] = &[];

#[cfg(target_arch = "x86_64")]
const OLD_LINKS_AND_MODES: &[libc::c_long] = &[libc::SYS_link, libc::SYS_symlink, libc::SYS_chmod];
#[cfg(not(target_arch = "x86_64"))]
const OLD_LINKS_AND_MODES: &[libc::c_long] = &[];

pub fn renames() -> Vec<libc::c_long> {
    [OLD_RENAME, &[libc::SYS_renameat, libc::SYS_renameat2]].concat()
}

pub fn missing_on_shared_storage() -> Vec<libc::c_long> {
    let calls = [
        libc::SYS_flock,
        libc::SYS_linkat,
        libc::SYS_symlinkat,
        libc::SYS_fchmod,
        libc::SYS_fchmodat,
        libc::SYS_fchown,
    ];
    [OLD_LINKS_AND_MODES, &calls].concat()
}

/// For the command and all that it starts.
pub fn refusing(command: Command, calls: &[libc::c_long], error: Errno) -> Command {
    filtered(command, calls, SeccompAction::Errno(error as u32))
}

pub fn dying_of(command: Command, calls: &[libc::c_long]) -> Command {
    filtered(command, calls, SeccompAction::KillProcess)
}

fn filtered(mut command: Command, calls: &[libc::c_long], action: SeccompAction) -> Command {
    #[allow(clippy::useless_conversion, reason = "a long is 32 bits wide on some targets")]
    let rules = calls.iter().map(|call| (i64::from(*call), Vec::new())).collect();
    let processor = env::consts::ARCH.try_into().unwrap();
    let filter =
        BpfProgram::try_from(SeccompFilter::new(rules, SeccompAction::Allow, action, processor).unwrap()).unwrap();
    // SAFETY: applying the filter makes two system calls and does not allocate.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| Errno::EPERM.into())) };
    command
}

/// No file can grow past this size, as on a disk that fills up.
pub fn with_room_for(mut command: Command, bytes: u32) -> Command {
    #[allow(clippy::useless_conversion, reason = "a limit is 32 bits wide on some targets")]
    let limit = libc::rlimit { rlim_cur: bytes.into(), rlim_max: bytes.into() };
    let apply = move || {
        // SAFETY: both are plain system calls, and `limit` outlives its own.
        unsafe { (libc::signal(libc::SIGXFSZ, libc::SIG_IGN), libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit)) };
        Ok(())
    };
    // SAFETY: as above.
    unsafe { command.pre_exec(apply) };
    command
}

/// It cannot allocate more than 64 MiB, unless it is emulated.
pub fn short_of_memory(mut command: Command) -> Command {
    let limit = libc::rlimit { rlim_cur: 64 << 20, rlim_max: 64 << 20 };
    if !super::is_emulated() {
        // SAFETY: a plain system call, and `limit` outlives it.
        unsafe {
            command.pre_exec(move || Ok(Errno::result(libc::setrlimit(libc::RLIMIT_DATA, &raw const limit)).map(drop)?))
        };
    }
    command
}
