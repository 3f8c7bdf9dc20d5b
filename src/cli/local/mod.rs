//! A model on this device, for whoever has no key and no server: llama.cpp, a GGUF file, and the server on them.

mod runtime;
mod server;
mod weights;

use std::{path::Path, rc::Rc};

use anyhow::{Result, ensure};

use crate::{front::terminal, host::Models, process::Supervisor, provider::Model};
use runtime::Runtime;
pub use server::is_own_server;
use weights::Weights;

const USE_A_KEY: &str =
    "set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or store one with `termigo config set-key PROVIDER`";

/// For when there is no other model, and nobody to ask.
pub async fn start_if_set_up(home: &Path, models: &mut Models, supervisor: &Rc<Supervisor>) -> Result<Model> {
    ensure!(
        state(home).is_ok(),
        "found no API key and no local server; {USE_A_KEY}, or pass --local to run a small model here"
    );
    start("", home, models, supervisor).await
}

/// Fails if anything would have to be installed or downloaded.
pub fn state(home: &Path) -> Result<String> {
    let weights = Weights::default_for_this_device(home);
    ensure!(runtime::find(home).is_some(), "llama-server is missing; `termigo --local` installs it");
    ensure!(weights.size_to_download().is_none(), "{} is missing; `termigo --local` downloads it", weights.name());
    Ok(format!("{} on this device", weights.name()))
}

/// `wanted` is a file, a Hugging Face name, or empty for the default.
pub async fn start(wanted: &str, home: &Path, models: &mut Models, supervisor: &Rc<Supervisor>) -> Result<Model> {
    let weights = if wanted.is_empty() {
        Weights::default_for_this_device(home)
    } else {
        Weights::named(wanted, home, &models.settings).await?
    };
    let download =
        weights.size_to_download().map(|size| format!("download {} ({} MB)", weights.name(), size.div_ceil(1_000_000)));
    let program = match runtime::find(home) {
        Some(program) => {
            download.map_or(Ok(()), |download| announce(&[download]))?;
            program
        }
        None => {
            let runtime = Runtime::for_this_device(home)?;
            // `--local` asks for a model, but installing a program needs a yes.
            ensure!(
                terminal::is_interactive(),
                "llama-server is missing; run `termigo --local` in a terminal, or {}",
                runtime.describe()
            );
            announce(&[runtime.describe()].into_iter().chain(download).collect::<Vec<_>>())?;
            runtime.install(home, &models.settings).await?
        }
    };
    let file = weights.fetch(&models.settings).await?;
    server::start(&program, &file, home, models, supervisor).await
}

fn announce(steps: &[String]) -> Result<()> {
    terminal::remark(&format!("To run a model here, termigo will\n- {}", steps.join("\n- ")));
    ensure!(!terminal::is_interactive() || terminal::confirm("Go ahead?"), "nothing was set up; {USE_A_KEY}");
    Ok(())
}
