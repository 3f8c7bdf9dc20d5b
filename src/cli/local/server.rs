//! Running `llama-server` for the length of one session.

use std::{
    net::{Ipv4Addr, TcpListener},
    num::NonZeroU64,
    path::Path,
    process::Command,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};

use crate::{
    auth,
    config::{ProviderSettings, Url},
    front::terminal,
    host::{Models, THIS_DEVICE},
    net::{self, Request},
    process::{Capture, Job, Spill, Supervisor, describe_exit},
    provider::Model,
};

/// Unless `providers.local.context_window` says otherwise. More costs memory that a phone lacks.
const DEFAULT_WINDOW: u64 = 8192;

/// Reading gigabytes from an SD card takes minutes.
const LOAD_TIMEOUT: Duration = Duration::from_secs(600);
const LOAD_POLL: Duration = Duration::from_millis(200);
const MAX_LOG_BYTES: usize = 4000;

/// That it stops with termigo is no news.
pub fn is_own_server(command_line: &str) -> bool {
    command_line.contains("llama-server --model ")
}

pub async fn start(
    program: &Path,
    weights: &Path,
    home: &Path,
    models: &mut Models,
    supervisor: &Rc<Supervisor>,
) -> Result<Model> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| listener.local_addr())
        .context("found no free port")?
        .port();
    // Any Android app can reach loopback.
    let key = auth::secret()?;
    let own = models.settings.providers.get(THIS_DEVICE).cloned().unwrap_or_default();
    let window = own.context_window.map_or(DEFAULT_WINDOW, u64::from);
    let mut command = Command::new(program);
    command.arg("--model").arg(weights).args([
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
        "--ctx-size",
        &window.to_string(),
    ]);
    command.args(["--jinja", "--parallel", "1"]).env("LLAMA_API_KEY", &key);
    for variable in models.registry.key_variables() {
        command.env_remove(variable);
    }
    let name = weights.file_stem().unwrap_or_default().display().to_string();
    terminal::remark(&format!("Loading {name} ..."));
    let server = Job::start(supervisor, command, Capture::new(MAX_LOG_BYTES, Spill::new(home, home)))?;

    let address = format!("http://127.0.0.1:{port}");
    let mut client = net::Client::new(&models.settings);
    let ready = async {
        while !client.send(Request::get(format!("{address}/health"))).await.is_ok_and(|response| response.is_success())
        {
            sleep(LOAD_POLL).await;
        }
    };
    tokio::select! {
        ready = timeout(LOAD_TIMEOUT, ready) => ready.context("llama-server did not load the model in time; try a smaller one")?,
        () = server.wait() => {
            let log = server.take_output();
            let last: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(4)).collect();
            let exit = server.status().map(describe_exit).unwrap_or_default();
            bail!("llama-server ended ({exit}); check that the model is whole and fits in memory. It said:\n{}", last.join("\n"));
        }
    }
    let settings = ProviderSettings {
        base_url: Some(Url(address + "/v1")),
        context_window: NonZeroU64::new(window),
        api_key_env: None,
        ..own
    };
    models.registry.add(THIS_DEVICE, settings);
    models.registry.lend_key(THIS_DEVICE, &key);
    models.named(&format!("{THIS_DEVICE}/{name}")).await
}
