//! What kind of machine this is, and what that means for its user.

use std::{
    env, fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::ExitStatus,
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::{files, path_variable, termux_prefix, variable};

/// The name of the release that this build is, or would be.
pub fn target_name() -> String {
    let processor = match env::consts::ARCH {
        "arm" => "armv7",
        "aarch64" => "arm64",
        "x86_64" => "x64",
        other => other,
    };
    format!("{}-{processor}", env::consts::OS)
}

/// termigo's own file. The Play Store's Termux starts every program through Android's linker, which the kernel then
/// names as the program.
pub fn own_path() -> Result<PathBuf> {
    let is_linker = |path: &Path| path.ends_with("linker") || path.ends_with("linker64");
    let named = env::current_exe().context("cannot find termigo's own file; mount /proc")?;
    // Otherwise the variable may be left from a parent, and name another program.
    let path = match path_variable("TERMUX_EXEC__PROC_SELF_EXE") {
        Some(given) if is_linker(&named) => files::resolve(&std::path::absolute(given)?),
        _ => named,
    };
    ensure!(!is_linker(&path), "Android's linker hides termigo's own file; run `pkg upgrade termux-exec`");
    Ok(path)
}

/// Whether the user is at another machine, whose screen and clipboard are not this one's.
pub fn is_remote_login() -> bool {
    variable("SSH_CONNECTION").is_some()
}

/// Whether a resolved path is on Android's shared storage, which has no modes, links or locks.
pub fn is_shared_storage(path: &Path) -> bool {
    let mounts = ["/sdcard", "/storage", "/mnt/sdcard", "/mnt/media_rw"].map(PathBuf::from);
    let named = path_variable("EXTERNAL_STORAGE").map(|folder| files::resolve(&folder));
    termux_prefix().is_some() && mounts.into_iter().chain(named).any(|mount| path.starts_with(mount))
}

fn kilobytes_in(report: &str, label: &str) -> Option<u64> {
    let report = fs::read_to_string(report).ok()?;
    let line = report.lines().find_map(|line| line.strip_prefix(label))?;
    line.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}

/// Bytes that can be used without swapping. Android may hide this.
pub fn available_memory() -> Option<u64> {
    kilobytes_in("/proc/meminfo", "MemAvailable:")
}

/// The most bytes that this process has had in memory.
pub fn peak_memory() -> Option<u64> {
    kilobytes_in("/proc/self/status", "VmHWM:")
}

/// The system in a few words, for the model.
pub fn description() -> String {
    let system = if termux_prefix().is_some() { "Android (Termux: no root, use pkg and $TMPDIR)" } else { "Linux" };
    format!("{system}, {}", env::consts::ARCH)
}

pub fn is_linux_build_on_android() -> bool {
    termux_prefix().is_some() && !cfg!(target_os = "android")
}

/// What to try when a host name does not resolve.
pub fn dns_advice() -> &'static str {
    match is_linux_build_on_android() {
        true => "this Linux build cannot use Android's resolver, so install the Android build",
        false => "check the network and the address",
    }
}

/// Before work that would otherwise end termigo where its memory is capped.
pub fn ensure_memory(bytes: u64) -> anyhow::Result<()> {
    let mut probe = Vec::<u8>::new();
    let has_room = usize::try_from(bytes).is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    std::hint::black_box(probe);
    anyhow::ensure!(has_room, "that takes {} MiB of memory, which termigo cannot get", bytes >> 20);
    Ok(())
}

/// The command that installs a package here.
pub fn install_command(package: &str) -> String {
    format!("`{} install {package}`", if termux_prefix().is_some() { "pkg" } else { "sudo apt" })
}

/// The likely cause of a death that termigo did not bring about. A shell passes its child's on as 128 plus the signal.
pub fn explain_kill(status: ExitStatus) -> Option<&'static str> {
    let signal = Signal::try_from(status.signal().or(status.code().map(|code| code - 128))?).ok()?;
    match (signal, termux_prefix().is_some()) {
        (Signal::SIGKILL, true) => Some(
            "probably by Android, which kills processes when memory is short, when they use much CPU, or when there are over 32; run fewer at once, and `termigo doctor` says how to lift the limit",
        ),
        (Signal::SIGKILL, false) => Some("perhaps for lack of memory"),
        (Signal::SIGSYS, true) => Some("Android forbids a system call that it made; use Termux's own build of it"),
        _ => None,
    }
}

/// A Pi has no battery for its clock.
pub const SET_CLOCK: &str = "turn on automatic time, in Android's settings or with `sudo timedatectl set-ntp true`";

/// Whether a process may be in a sandbox, which takes giving up new privileges. One that is gone may have been.
pub fn is_confined(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/status")).map_or(true, |status| status.contains("NoNewPrivs:\t1"))
}
