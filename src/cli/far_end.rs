//! `termigo --serve-workspace`, which `--ssh` runs on the host.

use std::{
    cell::RefCell,
    fs::{self, File},
    path::{Path, PathBuf},
    process,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    launch::Launch,
    trust::{self, Consent},
};
use crate::{
    config::Rule,
    front::{EXIT_DONE, Signals, terminal},
    host::{self, Setup, Site},
    platform::{self, files},
    protocol::{Lenient, json},
    remote::GREETING,
};

const TAKEOVER_WAIT: Duration = Duration::from_secs(15);

/// Marks this process as the one that serves a near end.
struct Claim(PathBuf, #[expect(dead_code, reason = "it is held for its lock")] File);

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Claim {
    /// One that still serves a broken connection ends first, with its commands.
    async fn take(home: &Path, near: u64) -> Result<Self> {
        let (folder, start) = (home.join("remote/links"), format!("{near}-"));
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if File::open(&path).is_ok_and(|file| !files::try_lock(&file)) {
                let Some(pid @ 2..) = name.strip_prefix(&start).and_then(|pid| pid.parse().ok()) else { continue };
                let (_, held) = (kill(Pid::from_raw(pid), Signal::SIGTERM), path.clone());
                let ended =
                    timeout(TAKEOVER_WAIT, platform::in_background(move || Ok(files::lock_alone(&held)?))).await;
                ended.with_context(|| format!("the last connection's process {pid} does not end; kill it"))??;
            }
            let _ = fs::remove_file(path);
        }
        let path = folder.join(format!("{start}{}", process::id()));
        let lock = files::lock_alone(&path).map_err(|error| files::unwritable_home(home, &error))?;
        Ok(Self(path, lock))
    }
}

pub async fn run() -> Result<u8> {
    let (claim, mut signals) = (Rc::new(RefCell::new(None)), Signals::default());
    terminal::say(GREETING)?;
    let serve = async |launch: &Rc<Launch>| {
        let (launch, claim) = (launch.clone(), claim.clone());
        let greeter: host::Greeter = Box::new(move |hello| {
            let (launch, claim) = (launch.clone(), claim.clone());
            Box::pin(async move {
                claim.take();
                let taken = Claim::take(&platform::termigo_home()?, hello["near"].count()).await?;
                claim.replace(Some(taken));
                set_up(&hello, &launch)
            })
        });
        signals.catch()?;
        host::serve_workspace(tokio::io::stdin(), tokio::io::stdout(), greeter, signals.next()).await;
        Ok(EXIT_DONE)
    };
    let outcome = Launch::run(Rc::default(), serve).await;
    claim.take();
    outcome
}

/// The host's own settings count, under the near end's rules. The inner `Err` is a question about trust.
fn set_up(hello: &Value, launch: &Launch) -> Result<Result<Setup, String>> {
    let name = hello["folder"].text();
    let folder = super::current_folder()?.join(platform::expand_tilde(name));
    let hint = if name.parse::<u16>().is_ok() { "; for a port, write ssh://HOST:PORT" } else { "; make it first" };
    ensure!(!folder.is_file(), "{} is a file; name its folder", folder.display());
    ensure!(folder.is_dir(), "there is no folder {}{hint}", folder.display());

    let (mut site, notices, question) = (Site::open(&folder)?, RefCell::new(Vec::new()), RefCell::new(None));
    let confirm = |text: &str| {
        question.replace(hello["agreed"].is_null().then(|| text.to_owned()));
        hello["agreed"] == text
    };
    let (is_trusted, may_ask) = (hello["trust"] == true, hello["may_ask"] == true);
    let warn = |notice| notices.borrow_mut().push(notice);
    trust::settle_for_sessions(&mut site, Consent { is_trusted, may_ask, warn: &warn, confirm: &confirm })?;
    if let Some(question) = question.take() {
        return Ok(Err(question));
    }

    let mut models = site.models()?;
    let settings = &mut models.settings;
    (settings.routing, settings.fallback, settings.traces) = Default::default();
    settings.sandbox = settings.sandbox.max(json::read(&hello["sandbox"])?);
    let own = &mut settings.permissions;
    for (rules, kind) in [(&mut own.allow, "allow"), (&mut own.ask, "ask"), (&mut own.deny, "deny")] {
        rules.extend(json::read::<Vec<Rule>>(&hello[kind])?);
    }
    // It is never asked anything, and only stands for the near end's window.
    let model = models.unasked("ollama/none")?;
    Ok(Ok(Setup { notices: notices.take(), ..launch.setup(site, models, model) }))
}
