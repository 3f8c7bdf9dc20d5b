//! Everything that differs between Android and other Linux, decided at run time so that tests reach both.
//! It knows nothing of agents, models or settings.

#[cfg(target_env = "musl")]
mod allocator;
pub mod database;
pub mod device;
pub mod files;
pub mod git_index;
mod tasks;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

pub use tasks::{Task, await_descriptors, in_background, in_passing, side_by_side, spawn, spawn_for};

/// An environment variable, unless it is unset or blank.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// `$HOME`, never the password database: bionic's names `/data` for every app.
pub fn user_home() -> Option<PathBuf> {
    path_variable("HOME")
}

pub fn termigo_home() -> Result<PathBuf> {
    let home = path_variable("TERMIGO_HOME").or_else(|| Some(user_home()?.join(".termigo")));
    let home = home.context("neither HOME nor TERMIGO_HOME is set; set one to a folder for termigo's files")?;
    Ok(files::resolve(&std::path::absolute(home)?))
}

/// Replaces a leading `~` as a shell would.
pub fn expand_tilde(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), user_home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    }
}

/// The reverse.
pub fn with_tilde(path: &str) -> String {
    let rest = user_home().and_then(|home| Path::new(path).strip_prefix(home).ok());
    rest.map_or(path.into(), |rest| format!("~/{}", rest.display()))
}

/// Termux's stand-in for `/usr`, if this is Termux.
pub fn termux_prefix() -> Option<PathBuf> {
    let prefix = path_variable("PREFIX")?;
    (variable("TERMUX_VERSION").is_some() || prefix.to_string_lossy().contains("com.termux")).then_some(prefix)
}

/// Searches the absolute folders of `PATH`; a relative one would let a project supply the program.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let system = [termux_prefix().map(|prefix| prefix.join("bin")), Some("/bin".into()), Some("/system/bin".into())];
    env::split_paths(&path)
        .chain(system.into_iter().flatten())
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(|program| is_program(program))
}

pub fn is_program(path: &Path) -> bool {
    access(path, AccessFlags::X_OK).is_ok() && path.is_file()
}

/// The shell for the model's commands. Not `$SHELL`: models write bash, and policy reads it.
pub fn command_shell() -> Result<PathBuf> {
    find_program("bash").map_or_else(small_shell, Ok)
}

pub fn small_shell() -> Result<PathBuf> {
    find_program("sh").context("found no `sh` on PATH; install a shell or mend PATH")
}

/// Where the system keeps the certificate authorities that it trusts, the user's own among them.
pub fn system_ca_bundle() -> Option<PathBuf> {
    let termux = termux_prefix().map(|prefix| prefix.join("etc/tls/cert.pem"));
    let linux = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"].map(PathBuf::from);
    termux.into_iter().chain(linux).find(|bundle| bundle.is_file())
}

/// The user's editor, as a command line.
pub fn editor() -> Option<String> {
    let installed = || ["nano", "vi"].into_iter().find(|name| find_program(name).is_some()).map(str::to_owned);
    variable("VISUAL").or_else(|| variable("EDITOR")).or_else(installed)
}

/// What commands need as `TMPDIR`, where that is not set and `/tmp` will not do.
pub fn missing_temporary_folder() -> Option<PathBuf> {
    termux_prefix().filter(|_| path_variable("TMPDIR").is_none()).map(|prefix| prefix.join("tmp"))
}

/// A start for counting that earlier runs have not reached, and that JavaScript holds exactly.
pub fn fresh_number() -> u64 {
    jiff::Timestamp::now().as_microsecond().unsigned_abs()
}

/// In UTC, as in 2027-01-31.
pub fn today() -> String {
    format!("{:.10}", jiff::Timestamp::now().to_string())
}
