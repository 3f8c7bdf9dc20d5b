//! Landlock for what a command writes, and seccomp for its sockets.

use std::{
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use nix::{errno::Errno, libc};

/// The first that covers truncating a file.
const NEEDED: ABI = ABI::V3;
const DEVICES: [&str; 7] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

/// The kernel's name for x86-64, ARM64 and ARMv7, each with its number for `socket`. One kernel may run two of them.
const SOCKET_CALLS: [(u32, u32); 3] = [(0xc000_003e, 41), (0xc000_00b7, 198), (0x4000_0028, 281)];
/// It opens sockets without that call.
const IO_URING_SETUP: u32 = 425;
/// From here on, x86-64 has a second set of numbers.
const FIRST_X32_CALL: u32 = 0x4000_0000;

fn rules(writable: &[PathBuf]) -> Result<OwnedFd> {
    let writes = AccessFs::from_write(NEEDED);
    let places = writable.iter().cloned().chain(DEVICES.map(PathBuf::from));
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(writes)?;
    // A file takes only some of the rights, and older kernels cannot limit abstract sockets.
    let rules = rules.set_compatibility(CompatLevel::BestEffort).scope(Scope::AbstractUnixSocket)?.create()?;
    Option::from(rules.add_rules(path_beneath_rules(places, writes))?).context("no Landlock")
}

pub fn confine(command: &mut Command, writable: &[PathBuf], is_offline: bool) -> Result<()> {
    let (rules, mut filter) = (rules(writable)?, is_offline.then(socket_filter));
    let before_exec = move || -> io::Result<()> {
        // SAFETY: plain system calls, whose arguments live until they return.
        unsafe {
            Errno::result(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
            Errno::result(libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0))?;
            if let Some(filter) = &mut filter {
                let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
                Errno::result(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program))?;
            }
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
    unsafe { command.pre_exec(before_exec) };
    Ok(())
}

/// Local sockets go too, since a daemon such as Docker's would act for the command. `socketpair` stays.
fn socket_filter() -> Vec<libc::sock_filter> {
    const LOAD: u16 = 0x20;
    const IF_EQUAL: u16 = 0x15;
    const IF_AT_LEAST: u16 = 0x35;
    const RETURN: u16 = 0x06;
    let step = |code, k, jt, jf| libc::sock_filter { code, jt, jf, k };
    let refuse = step(RETURN, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0, 0);
    let for_one = |(architecture, socket)| {
        [
            step(IF_EQUAL, architecture, 0, 6),
            step(LOAD, 0, 0, 0),
            step(IF_EQUAL, socket, 3, 0),
            step(IF_EQUAL, IO_URING_SETUP, 2, 0),
            step(IF_AT_LEAST, FIRST_X32_CALL, 1, 0),
            step(RETURN, libc::SECCOMP_RET_ALLOW, 0, 0),
            refuse,
        ]
    };
    [step(LOAD, 4, 0, 0)].into_iter().chain(SOCKET_CALLS.into_iter().flat_map(for_one)).chain([refuse]).collect()
}
