//! The two service managers: systemd's user units, and the runit of termux-services.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::{
    platform::{self, files},
    policy::shell::quote,
    process::Supervisor,
};

const NAME: &str = "termigo";
const DEADLINE: Duration = Duration::from_secs(30);
/// runit looks for new services every five seconds.
const PICK_UP_ATTEMPTS: u32 = 16;
/// Also time for a server that cannot listen to have ended.
const SETTLE_TIME: Duration = Duration::from_millis(500);

pub struct Manager {
    /// Termux's, where it is runit.
    prefix: Option<PathBuf>,
    /// The unit's file, or the service's folder.
    place: PathBuf,
    supervisor: Rc<Supervisor>,
    home: PathBuf,
}

/// As one word of a unit's command line.
fn unit_word(text: &str) -> String {
    let escaped =
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%").replace('$', "$$");
    format!("\"{escaped}\"")
}

fn write_program(path: &Path, body: &str) -> Result<()> {
    let text = format!("#!{}\n{body}\n", platform::small_shell()?.display());
    let written = files::write_shared(path, text.as_bytes())
        .and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(0o700)));
    written.with_context(|| format!("cannot write {}", path.display()))
}

impl Manager {
    pub fn find(supervisor: Rc<Supervisor>, home: &Path) -> Result<Self> {
        let prefix = platform::termux_prefix();
        let place = match &prefix {
            Some(prefix) => {
                ensure!(
                    platform::find_program("sv").is_some(),
                    "run `pkg install termux-services`, and open Termux anew"
                );
                prefix.join("var/service").join(NAME)
            }
            None => {
                ensure!(
                    platform::find_program("systemctl").is_some(),
                    "this system has no systemd; have its own manager run `termigo serve`"
                );
                let config =
                    platform::variable("XDG_CONFIG_HOME").map_or(platform::expand_tilde("~/.config"), PathBuf::from);
                config.join(format!("systemd/user/{NAME}.service"))
            }
        };
        Ok(Self { prefix, place, supervisor, home: home.into() })
    }

    async fn run(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(platform::find_program(program).with_context(|| format!("found no {program}"))?);
        command.args(arguments);
        let ended = self.supervisor.run_briefly(command, &self.home, "", DEADLINE).await?;
        let (status, output) = ended.with_context(|| format!("{program} hangs"))?;
        ensure!(status.success(), "`{program} {}` failed: {}", arguments.join(" "), output.trim());
        Ok(output)
    }

    async fn systemctl(&self, action: &[&str]) -> Result<String> {
        self.run("systemctl", &[&["--user"], action].concat()).await
    }

    async fn sv(&self, action: &str) -> Result<String> {
        self.run("sv", &[action, &self.place.to_string_lossy()]).await
    }

    pub fn is_installed(&self) -> bool {
        self.place.exists()
    }

    pub async fn is_running(&self) -> bool {
        match self.prefix {
            Some(_) => self.sv("status").await.is_ok_and(|status| status.starts_with("run:")),
            None => self.systemctl(&["is-active", NAME]).await.is_ok(),
        }
    }

    fn log_folder(prefix: &Path) -> PathBuf {
        prefix.join("var/log/sv").join(NAME)
    }

    pub fn log_command(&self) -> String {
        let tail = |prefix: &PathBuf| format!("tail {}/current", Self::log_folder(prefix).display());
        self.prefix.as_ref().map_or(format!("journalctl --user-unit {NAME}"), tail)
    }

    /// Starts it, or starts it again. Returns what is left for the user to do.
    pub async fn install(&self, script: &str) -> Result<Option<String>> {
        let shell = platform::small_shell()?.display().to_string();
        let advice = match &self.prefix {
            Some(prefix) => {
                let log = quote(&Self::log_folder(prefix).to_string_lossy()).to_string();
                write_program(&self.place.join("log/run"), &format!("mkdir -p {log}\nexec svlogd -tt {log}"))?;
                write_program(&self.place.join("run"), &format!("exec {} {} 2>&1", quote(&shell), quote(script)))?;
                let _ = fs::remove_file(self.place.join("down"));
                for _ in 0..PICK_UP_ATTEMPTS {
                    if self.sv("status").await.is_ok() {
                        break;
                    }
                    sleep(SETTLE_TIME).await;
                }
                // `restart` returns before the new one is up.
                let _ = self.sv("stop").await;
                self.sv("start").await.context("the service is installed, and starts once you open Termux anew")?;
                Some("Android may pause it while the screen is off; `termux-wake-lock` prevents that".into())
            }
            None => {
                let unit = format!(
                    "[Unit]\nDescription=termigo serve\n\n[Service]\nExecStart={} {}\nRestart=on-failure\nRestartSec=5\nSuccessExitStatus=143\n\
                     # termigo stops its own commands, and a command that runs out of memory is not its end.\nKillMode=mixed\nOOMPolicy=continue\n\n[Install]\nWantedBy=default.target\n",
                    unit_word(&shell),
                    unit_word(script)
                );
                files::write_shared(&self.place, unit.as_bytes())
                    .with_context(|| format!("cannot write {}", self.place.display()))?;
                for action in [&["daemon-reload"][..], &["enable", NAME], &["restart", NAME]] {
                    self.systemctl(action)
                        .await
                        .context("systemd has no session for you; log in as this user, not through su or sudo")?;
                }
                let lingers = self.run("loginctl", &["--no-ask-password", "enable-linger"]).await.is_ok();
                (!lingers).then(|| "it stops when you log out, until you run: sudo loginctl enable-linger $USER".into())
            }
        };
        sleep(SETTLE_TIME).await;
        Ok(advice)
    }

    pub async fn remove(&self) -> Result<()> {
        let cannot = || format!("cannot remove {}", self.place.display());
        match self.prefix {
            _ if !self.is_installed() => Ok(()),
            Some(_) => {
                // It is not running if Termux has not been opened since.
                let _ = self.sv("force-stop").await;
                fs::remove_dir_all(&self.place).with_context(cannot)
            }
            None => {
                let stopped = self.systemctl(&["disable", "--now", NAME]).await;
                ensure!(
                    stopped.is_ok() || !self.is_running().await,
                    "cannot stop it; try `systemctl --user stop {NAME}`"
                );
                fs::remove_file(&self.place).with_context(cannot)?;
                let _ = self.systemctl(&["daemon-reload"]).await;
                Ok(())
            }
        }
    }
}
