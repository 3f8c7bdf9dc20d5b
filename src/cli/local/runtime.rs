//! Finding llama.cpp's server, and installing it the way that suits this device.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{config::Settings, net::Download, platform, policy::shell};

const PROGRAM: &str = "llama-server";

/// Of llama.cpp's own builds, for a system that has no package of it.
const RELEASE: &str = "b12110";
const MAX_RELEASE_BYTES: u64 = 300 << 20;

fn folder(home: &Path) -> PathBuf {
    home.join("llama.cpp")
}

pub fn find(home: &Path) -> Option<PathBuf> {
    let own = [folder(home).join("bin").join(PROGRAM), folder(home).join(PROGRAM)];
    platform::find_program(PROGRAM).or_else(|| own.into_iter().find(|program| program.is_file()))
}

pub enum Runtime {
    Package { command: Vec<String>, size: &'static str },
    Release { url: String },
}

impl Runtime {
    pub fn for_this_device(home: &Path) -> Result<Self> {
        let package = |words: &[&str], size| {
            Ok(Self::Package { command: words.iter().map(|word| (*word).to_owned()).collect(), size })
        };
        let architecture = match env::consts::ARCH {
            "x86_64" => "x64",
            "aarch64" => "arm64",
            _ => bail!(
                "llama.cpp has no build for a 32-bit system; use an API key, or a server elsewhere through OPENAI_BASE_URL"
            ),
        };
        if platform::termux_prefix().is_some() {
            return package(&["pkg", "install", "-y", "llama-cpp"], "tens of MB");
        }
        if platform::find_program("brew").is_some() {
            return package(&["brew", "install", "llama.cpp"], "tens of MB");
        }
        if let Some(conda) =
            ["micromamba", "mamba", "conda"].into_iter().find(|name| platform::find_program(name).is_some())
        {
            return package(
                &[conda, "create", "-y", "-p", &folder(home).to_string_lossy(), "-c", "conda-forge", "llama.cpp"],
                "about 200 MB",
            );
        }
        let url = format!(
            "https://github.com/ggml-org/llama.cpp/releases/download/{RELEASE}/llama-{RELEASE}-bin-ubuntu-{architecture}.tar.gz"
        );
        Ok(Self::Release { url })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Package { command, size } => {
                format!(
                    "install llama.cpp ({size}) with: {}",
                    command.iter().map(|word| shell::quote(word)).collect::<Vec<_>>().join(" ")
                )
            }
            Self::Release { url } => format!("install llama.cpp (tens of MB) from {url}"),
        }
    }

    pub async fn install(&self, home: &Path, settings: &Settings) -> Result<PathBuf> {
        match self {
            Self::Package { command, .. } => run(Command::new(&command[0]).args(&command[1..]))?,
            Self::Release { url } => {
                let target = home.join("llama.cpp.tar.gz");
                let wanted = Download { url, target: &target, max_bytes: MAX_RELEASE_BYTES, sha256: None };
                crate::cli::progress::download(settings, &wanted).await.context("cannot download llama.cpp")?;
                fs::create_dir_all(folder(home))?;
                run(Command::new("tar")
                    .arg("-xzf")
                    .arg(&target)
                    .arg("--strip-components=1")
                    .arg("-C")
                    .arg(folder(home)))?;
                fs::remove_file(target)?;
            }
        }
        find(home).with_context(|| {
            format!("the installation left no {PROGRAM}; install llama.cpp yourself and put it on PATH")
        })
    }
}

/// On the user's terminal, where an installer shows its own progress and Ctrl+C reaches it.
fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let status = command.stdout(std::io::stderr()).status().with_context(|| format!("cannot run {name}"))?;
    ensure!(status.success(), "{name} failed; mend what it reports above and try again");
    Ok(())
}
