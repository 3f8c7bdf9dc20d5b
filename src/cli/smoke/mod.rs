//! `termigo smoke`: does this build work on this device? Each check goes through the code that a session uses.

mod local;
mod loopback;
mod turn;

use std::{
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use futures_util::future::LocalBoxFuture;
use serde_json::json;
use tokio::time::timeout;

use super::{
    doctor, findings,
    subcommand::{Given, Subcommand},
};
use crate::{
    front::terminal::{progress, say},
    net,
    platform::{self, device, files},
    process::Supervisor,
    protocol::{Finding, counted},
};

pub const SMOKE: Subcommand = Subcommand {
    name: "smoke",
    about: "test this device",
    words: &[("--online", "also DNS, and a handshake\nwith your provider"), ("--json", "print one object")],
    run: |given| Box::pin(run(given)),
};

/// Ample for an emulated phone.
const CHECK_TIMEOUT: Duration = Duration::from_secs(20);

/// What the checks work with.
struct Bench<'a> {
    /// Empty, and removed afterwards.
    folder: &'a Path,
    supervisor: Rc<Supervisor>,
}

/// Gives a few words on what held.
type Check = for<'a> fn(&'a Bench) -> LocalBoxFuture<'a, Result<String>>;

const CHECKS: &[(&str, Check)] = &[
    ("shell", |bench| Box::pin(local::shell(bench))),
    ("kill", |bench| Box::pin(local::group_kill(bench))),
    ("output", |bench| Box::pin(local::bounded_output(bench))),
    ("locks", |bench| Box::pin(async { local::locks(bench) })),
    ("writes", |bench| Box::pin(async { local::atomic_write(bench) })),
    ("sqlite", |bench| Box::pin(async { local::sqlite(bench) })),
    ("tls", |bench| Box::pin(loopback::tls(bench))),
    ("terminal", |_| Box::pin(async { local::terminal() })),
    ("self", |_| Box::pin(async { local::own_file() })),
];

struct Run {
    found: Vec<Finding>,
    is_json: bool,
}

impl Run {
    async fn check(&mut self, name: &'static str, check: impl Future<Output = Result<String>>) -> Result<()> {
        // If Android kills the process, this is left to say where.
        if !self.is_json {
            progress(&format!("...  {name}"));
        }
        let outcome = timeout(CHECK_TIMEOUT, check).await.unwrap_or_else(|_| Err(anyhow!("it hangs")));
        let finding = Finding::of(name, outcome);
        if !self.is_json {
            progress("");
            findings::print(&finding)?;
        }
        self.found.push(finding);
        Ok(())
    }
}

async fn run(given: &Given) -> Result<u8> {
    let began = Instant::now();
    given.expect_no_operands()?;
    let mut run = Run { found: Vec::new(), is_json: given.has("json") };
    if !run.is_json {
        say(&super::version_line(env!("CARGO_PKG_VERSION")))?;
    }
    let (mut first_request, mut peak) = (None, None);
    match scratch_folder() {
        Err(problem) => run.check("home", async { Err(problem) }).await?,
        Ok(folder) => {
            let bench = Bench { folder: folder.path(), supervisor: Rc::default() };
            // First, so that the figures are those of a session.
            run.check("turn", turn::check(&bench, &mut first_request)).await?;
            peak = device::peak_memory();
            for (name, check) in CHECKS {
                run.check(name, check(&bench)).await?;
            }
            bench.supervisor.shut_down().await;
        }
    }
    if given.has("online") {
        check_online(&mut run).await?;
    }

    let start_ms = first_request.map(|at| (at.duration_since(began).as_secs_f64() * 1e4).round() / 10.0);
    if run.is_json {
        findings::print_json(&run.found, json!({"start_ms": start_ms, "peak_memory_bytes": peak}))?;
    } else {
        start_ms.map_or(Ok(()), |time| say(&format!("start to first request: {time} ms")))?;
        peak.map_or(Ok(()), |bytes| say(&format!("peak memory in the turn: {:.1} MB", bytes as f64 / 1e6)))?;
        say(&match run.found.iter().filter(|finding| !finding.ok).count() {
            0 => format!("All {} passed.", counted(run.found.len(), "check")),
            failed => format!("{} failed; `termigo doctor` may say why.", counted(failed, "check")),
        })?;
    }
    Ok(findings::exit_code(&run.found))
}

/// In the home, since that is where sessions need locks and atomic writes.
fn scratch_folder() -> Result<tempfile::TempDir> {
    let home = platform::termigo_home()?;
    files::create_private_folder(&home)
        .and_then(|()| tempfile::Builder::new().prefix("smoke-").tempdir_in(&home))
        .map_err(|error| files::unwritable_home(&home, &error))
}

/// No key is sent.
async fn check_online(run: &mut Run) -> Result<()> {
    let configured = async {
        let (models, named) = doctor::configured(None)?;
        let provider = match named.as_deref().map(|name| models.split(name)) {
            Some(Ok((provider, _))) => provider,
            _ => {
                doctor::model_to_check(&models, named.as_deref())
                    .await?
                    .context("the model runs on this device, so there is no provider to reach")?
                    .provider
            }
        };
        Ok((models.settings, provider))
    };
    let (settings, provider) = match configured.await {
        Ok(found) => found,
        Err(problem) => return run.check("provider", async { Err(problem) }).await,
    };
    let url = &provider.base_url;
    run.check("dns", async { Ok(net::resolve(url).await?) }).await?;
    let how = if url.starts_with("https") { "over TLS" } else { "with no TLS" };
    run.check("provider", async {
        Ok(net::greet(&settings, url).await.map(|_| format!("{} answers {how}", provider.name))?)
    })
    .await
}
