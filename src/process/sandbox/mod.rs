//! Having the kernel hold a command to a profile.

#[cfg(not(target_os = "android"))]
mod kernel;

/// Android kills a process for even asking about Landlock, so its builds hold none of that code.
#[cfg(target_os = "android")]
mod kernel {
    pub fn confine(_: &mut std::process::Command, _: &[std::path::PathBuf], _: bool) -> anyhow::Result<()> {
        anyhow::bail!("Android has no Landlock")
    }
}

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{platform, protocol::Sandbox};

pub struct Confinement {
    pub profile: Sandbox,
    /// Resolved.
    pub writable: Vec<PathBuf>,
    /// The usual one may hold the workspace, and other programs' files.
    temporary: TempDir,
}

impl Confinement {
    /// `None` for no sandbox, in which case the kernel is asked nothing.
    pub fn new(profile: Sandbox, mut writable: Vec<PathBuf>) -> Result<Option<Self>> {
        if profile == Sandbox::Off {
            return Ok(None);
        }
        let cannot = format!("the sandbox {profile} cannot be enforced");
        // A Linux build may run there too.
        let is_android = cfg!(target_os = "android")
            || platform::termux_prefix().is_some()
            || platform::variable("ANDROID_ROOT").is_some();
        ensure!(!is_android, "{cannot}, as Android has no Landlock; run with --sandbox off");
        let temporary = tempfile::Builder::new().prefix("termigo-").tempdir().context(cannot.clone())?;
        writable.push(platform::files::resolve(temporary.path()));
        let confinement = Self { profile, writable, temporary };
        let remedy = "it needs Linux 6.2 with Landlock turned on; or run with --sandbox off";
        confinement.apply(&mut Command::new("true")).ok().with_context(|| format!("{cannot}: {remedy}"))?;
        Ok(Some(confinement))
    }

    pub fn apply(&self, command: &mut Command) -> Result<()> {
        kernel::confine(command.env("TMPDIR", self.temporary.path()), &self.writable, self.profile.is_offline())
    }
}
