//! What may be wrong with the user's set-up, each problem with its remedy. It changes nothing.

use std::{
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::statvfs::statvfs;

use super::{
    Models, Site,
    models::{Down, KeyRejected},
    open::check_tool_rules,
};
use crate::{
    net,
    platform::{
        self,
        device::{self, SET_CLOCK},
        files,
    },
    protocol::Finding,
    provider::{KeySource, Model, Provider},
    system::Services,
};

/// A session with a photo, a checkpoint and an update need about this much.
const LOW_DISK_BYTES: u64 = 100_000_000;

const MAX_CLOCK_ERROR: Duration = Duration::from_secs(300);

/// Android 12.
const FIRST_KILLING_API: u32 = 31;

pub async fn examine_site(home: &Path, workspace: &Path, services: &Services) -> Vec<Finding> {
    let mut found = vec![
        Finding::of("build", build()),
        config(workspace),
        disk(home, workspace),
        Finding::of("keys", key_file(home)),
        Finding::of("shell", platform::command_shell().map(|shell| shell.display().to_string())),
        Finding::advisory("programs", programs()),
    ];
    if platform::termux_prefix().is_some() {
        found.extend([
            storage(home, workspace),
            Finding::advisory("killer", process_killer(services).await),
            Finding::advisory("Termux:API", services.check_api().await.map(|()| "answers".into())),
        ]);
    }
    found
}

pub async fn examine_model(models: &Models, model: &Model) -> Vec<Finding> {
    let provider = &model.provider;
    let reached = net::greet(&models.settings, &provider.base_url).await;
    let servers_time = match reached {
        Ok(time) => time,
        Err(problem) => return vec![Finding::of("provider", Err(problem.into()))],
    };
    let clock = match servers_time {
        Some(time) => Finding::of("clock", clock(time)),
        None => Finding::of("clock", Ok("unchecked, as the provider tells no time".into())),
    };
    match models.list_with_key_checked(provider.clone()).await {
        Ok(listed) => vec![clock, Finding::of("provider", Ok(key_source(provider))), listing(model, &listed)],
        Err(problem) if problem.is::<KeyRejected>() || problem.is::<Down>() => {
            vec![clock, Finding::of("provider", Err(problem))]
        }
        // A server need not list its models.
        Err(problem) => vec![clock, Finding::advisory("provider", Err(problem.context("the key is unchecked")))],
    }
}

fn key_source(provider: &Provider) -> String {
    let key = match (provider.key_source(), &provider.key_variable) {
        (Some(KeySource::Variable), Some(variable)) => format!("takes {variable}"),
        (Some(KeySource::Dotenv), _) => "takes the key in .env".into(),
        (Some(_), _) => "takes the stored key".into(),
        (None, _) => "answers, with no key".into(),
    };
    format!("{} {key}", provider.name)
}

fn listing(model: &Model, listed: &[Model]) -> Finding {
    let (name, id) = (&model.provider.name, &model.id);
    let outcome = listed.iter().any(|other| other.id == *id).then(|| model.name()).with_context(|| {
        format!("{name} does not list {id}; unless that is an alias, choose from `termigo models {name}`")
    });
    Finding::advisory("model", outcome)
}

fn build() -> Result<String> {
    let target = device::target_name();
    ensure!(
        !device::is_linux_build_on_android(),
        "{target} cannot look up host names on Android; run the installer in Termux, which takes the Android build"
    );
    Ok(format!("{} for {target}", env!("CARGO_PKG_VERSION")))
}

fn config(workspace: &Path) -> Finding {
    let load = || {
        let site = Site::open(workspace)?;
        let models = site.models()?;
        check_tool_rules(&models.settings)?;
        models.registry.reachable_names().into_iter().try_for_each(|name| models.registry.provider(name).map(drop))?;
        Ok(site.project)
    };
    let project = match load() {
        Ok(project) => project,
        Err(problem) => return Finding::of("config", Err(problem)),
    };
    let heeded = || match (&project.problem, project.untrusted_config()) {
        (Some(problem), _) => bail!("this project's settings are ignored: {problem}"),
        (_, Some(file)) => bail!("{} is ignored until you trust it; read it, then run `termigo --trust`", file.name),
        _ if project.untrusted_extensions().is_some() => {
            bail!("this project's servers, hooks and tools are ignored until you trust them; run `termigo --trust`")
        }
        _ => Ok("loads".into()),
    };
    Finding::advisory("config", heeded())
}

fn key_file(home: &Path) -> Result<String> {
    let path = home.join("keys.json");
    let Ok(metadata) = path.metadata() else { return Ok("none stored".into()) };
    let path = path.display();
    ensure!(metadata.permissions().mode() & 0o077 == 0, "others may read your keys; run `chmod 600 {path}`");
    Ok("for your eyes only".into())
}

fn disk(home: &Path, workspace: &Path) -> Finding {
    let probe = home.ancestors().find(|folder| folder.exists()).unwrap_or(home).join(".termigo-doctor");
    if let Err(error) = files::Staged::new(&probe, b"test", 0o600) {
        return Finding::of("disk", Err(files::unwritable_home(home, &error)));
    }
    #[allow(clippy::useless_conversion, reason = "these are 32 bits wide on some targets")]
    let free = |folder: &Path| {
        let disk = folder.ancestors().find_map(|folder| statvfs(folder).ok())?;
        Some(u64::from(disk.blocks_available()).saturating_mul(disk.fragment_size().into()))
    };
    let room = || {
        let fullest = [home, workspace].into_iter().filter_map(|folder| Some((free(folder)?, folder))).min();
        let (bytes, folder) = fullest.context("cannot tell how much space is free; see `df -h`")?;
        let (megabytes, folder) = (bytes / 1_000_000, folder.display());
        ensure!(bytes >= LOW_DISK_BYTES, "only {megabytes} MB are free for {folder}; free some space");
        Ok(format!("{:.1} GB free", bytes as f64 / 1e9))
    };
    Finding::advisory("disk", room())
}

fn programs() -> Result<String> {
    let has_editor = platform::editor().is_some();
    let wanted = [
        ("bash", "for the commands that models write", platform::find_program("bash").is_some()),
        ("git", "for work in repositories", platform::find_program("git").is_some()),
        ("nano", "or another editor, for Ctrl+G", has_editor),
    ];
    let (packages, uses): (Vec<_>, Vec<_>) = wanted
        .into_iter()
        .filter(|(.., is_there)| !is_there)
        .map(|(name, why, _)| (name, format!("{name} ({why})")))
        .unzip();
    ensure!(packages.is_empty(), "found no {}; run {}", uses.join(", "), device::install_command(&packages.join(" ")));
    Ok("bash, git and an editor".into())
}

fn storage(home: &Path, workspace: &Path) -> Finding {
    if device::is_shared_storage(home) {
        let problem = "termigo's home is on shared storage, where other apps can read your keys; move it to ~/.termigo, and unset TERMIGO_HOME";
        return Finding::of("storage", Err(anyhow::anyhow!(problem)));
    }
    let outcome = (!device::is_shared_storage(workspace)).then(|| "Termux's own".into()).context(
        "this project is on shared storage. termigo works there, but nothing there can be run or linked, which breaks npm, venv and most builds; move it under ~",
    );
    Finding::advisory("storage", outcome)
}

async fn process_killer(services: &Services) -> Result<String> {
    let api = services.property("ro.build.version.sdk").await.and_then(|level| level.parse::<u32>().ok());
    let switch = services.property("persist.sys.fflag.override.settings_enable_monitor_phantom_procs").await;
    let remedy = match api {
        Some(..FIRST_KILLING_API) => return Ok("none before Android 12".into()),
        _ if switch.as_deref() == Some("false") => return Ok("turned off".into()),
        Some(FIRST_KILLING_API) => {
            "run `device_config set_sync_disabled_for_tests persistent`, then `device_config put activity_manager max_phantom_processes 2147483647`, in `adb shell` (termigo cannot see whether you have)"
        }
        Some(32 | 33) => {
            "run `adb shell settings put global settings_enable_monitor_phantom_procs false` (termigo cannot see whether you have)"
        }
        Some(_) => "turn on \"Disable child process restrictions\" in the developer options",
        None => "look for \"Disable child process restrictions\" in the developer options",
    };
    bail!(
        "Android 12 and newer kill child processes beyond 32, and busy ones, with signal 9; if commands die, {remedy}"
    )
}

fn clock(servers: SystemTime) -> Result<String> {
    let (error, way) = SystemTime::now()
        .duration_since(servers)
        .map_or_else(|lag| (lag.duration(), "behind"), |lead| (lead, "ahead of"));
    let amount = match error.as_secs() / 60 {
        minutes @ ..2880 => format!("{minutes} minutes"),
        minutes => format!("{} days", (minutes + 720) / 1440),
    };
    ensure!(error <= MAX_CLOCK_ERROR, "it is {amount} {way} the provider's; {SET_CLOCK}");
    Ok("agrees with the provider's".into())
}
