//! What the device offers through helper programs: notifications, the clipboard, dictation, a browser, a wake lock.
//! It never knows why they are wanted. Each call has a deadline, since Termux:API hangs for ever without its app.

mod wake_lock;

use std::{
    cell::{Cell, RefCell},
    fs::File,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Error, Result, bail, ensure};

pub use wake_lock::has_wake_lock;

use crate::{
    platform::{self, Task, device, spawn},
    process::{Supervisor, describe_exit},
};

/// The app may have to start first.
const DEADLINE: Duration = Duration::from_secs(6);
const DICTATION_DEADLINE: Duration = Duration::from_secs(120);

const NO_APP: &str =
    "Termux:API does not answer; install that app from where you got Termux, open it once, then run /doctor";

pub struct Services {
    supervisor: Rc<Supervisor>,
    home: PathBuf,
    /// Whether the Termux:API app answered when it was last tried.
    answers: Cell<Option<bool>>,
    /// The last of the calls that nobody waits for. Each waits for the one before.
    errand: RefCell<Option<Task>>,
    /// This termigo's share of the wake lock.
    awake: RefCell<Option<File>>,
    /// The id of a notification that is up.
    posted: RefCell<Option<String>>,
}

/// Whether the user is holding this very phone.
fn is_in_hand() -> bool {
    platform::termux_prefix().is_some() && !device::is_remote_login()
}

impl Services {
    pub fn new(supervisor: Rc<Supervisor>, home: &Path) -> Self {
        let (answers, errand, awake, posted) = Default::default();
        Self { supervisor, home: home.into(), answers, errand, awake, posted }
    }

    /// `None` if it hangs.
    async fn run(&self, words: &[&str], input: &str, deadline: Duration) -> Result<Option<String>> {
        let name = words.first().copied().unwrap_or_default();
        let mut command = Command::new(platform::small_shell()?);
        // Old Android linkers print warnings, which must not end up in the result.
        command.args(["-c", r#"exec "$@" 2>/dev/null"#, "sh"]);
        command
            .arg(platform::find_program(name).with_context(|| format!("found no {name}"))?)
            .args(words.iter().skip(1));
        let Some((status, output)) = self.supervisor.run_briefly(command, &self.home, input, deadline).await? else {
            return Ok(None);
        };
        ensure!(status.success(), "{name} failed with {}; run it in the shell to see why", describe_exit(status));
        Ok(Some(output))
    }

    async fn call_api(&self, words: &[&str], input: &str) -> Result<String> {
        ensure!(self.answers.get() != Some(false), NO_APP);
        ensure!(
            words.first().and_then(|name| platform::find_program(name)).is_some(),
            "notifications, /paste and /voice need Termux:API; run `pkg install termux-api`, and install its app"
        );
        let output = self.run(words, input, DEADLINE).await?;
        self.answers.set(Some(output.is_some()));
        output.context(NO_APP)
    }

    /// Tries again, whatever has happened before.
    pub async fn check_api(&self) -> Result<()> {
        self.answers.set(None);
        self.call_api(&["termux-battery-status"], "").await.map(drop)
    }

    fn offers(&self, program: &str) -> bool {
        is_in_hand() && self.answers.get() != Some(false) && platform::find_program(program).is_some()
    }

    /// One of Android's system properties.
    pub async fn property(&self, name: &str) -> Option<String> {
        Some(self.run(&["getprop", name], "", DEADLINE).await.ok()??.trim().into())
    }

    /// False where the terminal has to do it.
    pub async fn copy(&self, text: &str) -> bool {
        self.offers("termux-clipboard-set") && self.call_api(&["termux-clipboard-set"], text).await.is_ok()
    }

    pub async fn paste(&self) -> Result<String> {
        ensure!(is_in_hand(), "/paste reads a phone's clipboard in Termux; here, paste as your terminal does");
        self.call_api(&["termux-clipboard-get"], "").await
    }

    /// Ends when the speaker does.
    pub async fn listen(&self, on_start: impl FnOnce()) -> Result<String> {
        ensure!(is_in_hand(), "/voice needs Termux on the phone in your hand; here, use your keyboard's dictation");
        // A missing app would look like a long speech.
        if self.answers.get() != Some(true) {
            self.call_api(&["termux-battery-status"], "").await?;
        }
        on_start();
        let heard = self.run(&["termux-speech-to-text"], "", DICTATION_DEADLINE).await?.unwrap_or_default();
        match heard.trim() {
            "" => bail!("heard nothing; check that Termux:API may use the microphone"),
            // The last line of the JSON with which the app asks for a permission.
            "}" => bail!("Termux:API may not use the microphone yet; allow that in Android, then try again"),
            words => Ok(words.into()),
        }
    }

    /// False where the user has no browser on this machine.
    pub async fn open(&self, url: &str) -> Result<bool> {
        let chosen = platform::variable("BROWSER").and_then(|line| shlex::split(&line));
        if chosen.is_none() && is_in_hand() {
            self.run(&["termux-open-url", url], "", DEADLINE).await?.context("termux-open-url hangs; try again")?;
            return Ok(true);
        }
        let has_screen = ["WAYLAND_DISPLAY", "DISPLAY"].into_iter().any(|name| platform::variable(name).is_some());
        let usual = || platform::find_program("xdg-open").filter(|_| has_screen && !device::is_remote_login());
        let Some(program) = chosen.iter().flatten().next().map(PathBuf::from).or_else(usual) else { return Ok(false) };
        let mut command = Command::new(program);
        command.args(chosen.iter().flatten().skip(1));
        command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        self.supervisor.detach(command, "the browser").map(|_| true)
    }

    fn run_errand(self: &Rc<Self>, errand: impl AsyncFnOnce(&Self) + 'static) {
        let (services, earlier) = (self.clone(), self.errand.take());
        self.errand.replace(Some(spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            errand(&services).await;
        })));
    }

    pub fn can_notify(&self) -> bool {
        self.offers("termux-notification")
    }

    /// It replaces the last one with the same id.
    pub fn notify(
        self: &Rc<Self>,
        id: String,
        title: String,
        text: &'static str,
        failed: impl FnOnce(Error) + 'static,
    ) {
        self.posted.replace(Some(id.clone()));
        self.run_errand(async move |services| {
            let words = ["termux-notification", "--id", &id, "--title", &title, "--content", text];
            services.call_api(&words, "").await.map_or_else(failed, drop);
        });
    }

    pub fn withdraw_notification(self: &Rc<Self>) {
        if let Some(id) = self.posted.take() {
            self.run_errand(async move |services| {
                _ = services.call_api(&["termux-notification-remove", &id], "").await
            });
        }
    }

    /// Before termigo exits.
    pub async fn finish(self: &Rc<Self>) {
        self.allow_sleep();
        if let Some(last) = self.errand.take() {
            let _ = last.await;
        }
    }
}
