//! The command line: flags, subcommands and exit codes. It wires the layers together and decides nothing else.

mod attach;
mod chat;
mod config;
mod doctor;
mod errand;
mod far_end;
mod findings;
mod flags;
mod init;
mod launch;
mod local;
mod login;
mod manual;
mod mcp;
mod models;
mod plugin;
mod progress;
mod remote;
mod serve;
mod service;
mod sessions;
mod skill;
mod smoke;
mod subcommand;
mod telegram;
mod term;
mod trust;
mod update;

use std::{env, fmt, io, path::PathBuf, time::Duration};

use anyhow::{Context, Result};

use crate::{
    front::{EXIT_DONE, EXIT_FAILED, EXIT_USAGE, headless, prepare_for_crash, terminal, tui},
    host::Site,
    platform::{device, files},
    process::stand_in,
};

/// A mistake on the command line.
#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Returns the exit code.
pub fn main() -> u8 {
    let flags = match flags::parse(env::args_os().skip(1)) {
        Ok(flags) => flags,
        Err(Usage(message)) if env::args_os().nth(1).is_some_and(|first| first == term::TERM.name) => {
            return term::answer(Err(crate::panes::FailureKind::Usage.because(message).into())).unwrap_or(EXIT_USAGE);
        }
        Err(Usage(message)) => {
            terminal::remark(&format!("error: {message}"));
            return EXIT_USAGE;
        }
    };
    if flags.is_conversation() && tui::is_possible() {
        // SAFETY: no thread has been started yet.
        unsafe { stand_in::start() };
    }
    prepare_for_crash();
    // A worker thread that lingered would wake up later, while termigo should be idle.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_millis(50)).build();
    let Ok(runtime) = runtime.inspect_err(|error| terminal::remark(&format!("error: cannot start: {error}"))) else {
        return EXIT_FAILED;
    };
    let code = tokio::task::LocalSet::new().block_on(&runtime, run(flags));
    // A read on a dead network drive must not keep termigo from exiting.
    runtime.shutdown_background();
    code
}

async fn run(flags: flags::Flags) -> u8 {
    let format = flags.format;
    match dispatch(flags).await {
        Ok(code) => code,
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            EXIT_DONE
        }
        Err(error) => {
            headless::fail(format!("{error:#}"), format).await;
            if error.is::<Usage>() { EXIT_USAGE } else { EXIT_FAILED }
        }
    }
}

async fn dispatch(flags: flags::Flags) -> Result<u8> {
    match &flags.task {
        flags::Task::Chat => return chat::run(flags).await,
        flags::Task::FarEnd => return Box::pin(far_end::run()).await,
        flags::Task::Help => terminal::say(&flags::help())?,
        flags::Task::Version => terminal::say(&version_line(env!("CARGO_PKG_VERSION")))?,
        flags::Task::Subcommand(given) if given.wants_help => terminal::say(&given.subcommand.help())?,
        flags::Task::Subcommand(given) => return (given.subcommand.run)(given).await,
    }
    Ok(EXIT_DONE)
}

/// The installer and `update` hold a new binary to this.
fn version_line(version: &str) -> String {
    format!("termigo {version} ({})", device::target_name())
}

fn current_folder() -> Result<PathBuf> {
    Ok(files::resolve(&env::current_dir().context("the current folder is gone; change to another")?))
}

fn site() -> Result<Site> {
    Site::open(&current_folder()?)
}
