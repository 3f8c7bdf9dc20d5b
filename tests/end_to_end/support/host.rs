//! A sandbox's workspace as that of another machine, behind a real sshd.

use std::{env, fs, path::PathBuf, process::Command};

use super::{Sandbox, Sshd};

/// With this set, every session of every test works through `--ssh`.
pub fn is_remote() -> bool {
    env::var_os("TERMIGO_TEST_SSH").is_some()
}

pub struct Host {
    pub sshd: Sshd,
    /// Where the near end runs. Nothing may happen there.
    pub phone: PathBuf,
    /// What the far end is started with.
    variables: PathBuf,
}

impl Host {
    /// It has termigo, which may be another build than the near end's.
    pub fn start(sandbox: &Sandbox) -> Self {
        let host = Self::bare(sandbox);
        let program = env::var("TERMIGO_TEST_FAR_END").unwrap_or(Sandbox::program().join(" "));
        let script = format!(
            "#!/bin/sh\n. {}\necho $$ >\"$HOME/sshd/far.pid\"\nexec {program} \"$@\"\n",
            host.variables.display()
        );
        fs::write(sandbox.home.join("sshd/termigo"), script).unwrap();
        // By another process, since a file that this one has open for writing cannot be run.
        sandbox.shell("mkdir -p ~/.local/bin; install ~/sshd/termigo ~/.local/bin");
        host
    }

    pub fn bare(sandbox: &Sandbox) -> Self {
        let (sshd, phone) = (Sshd::start(sandbox), sandbox.home.join("sshd/phone"));
        fs::create_dir(&phone).unwrap();
        Self { sshd, phone, variables: sandbox.home.join("sshd/variables") }
    }

    /// Moves a termigo that is about to start to the phone. The host does not get the key.
    pub fn reach(&self, sandbox: &Sandbox, command: &mut Command) {
        let own = sandbox.isolated("sh");
        let variables = own.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)));
        let export = |(name, value)| format!("export {name}={}\n", shlex::try_quote(value).unwrap());
        let kept = variables.filter(|(name, _)| *name != "TEST_API_KEY");
        let new = self.variables.with_extension(fastrand::u32(..).to_string());
        fs::write(&new, format!("unset TEST_API_KEY\n{}", String::from_iter(kept.map(export)))).unwrap();
        fs::rename(new, &self.variables).unwrap();
        command.current_dir(&self.phone).env("TERMIGO_SSH", format!("ssh -F {}", self.sshd.config));
    }
}
