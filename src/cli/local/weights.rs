//! Choosing a GGUF file, and fetching it from Hugging Face.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{
    config::Settings,
    net::{self, Download, Request},
    platform,
};

/// Repository and size, the better first. Both are Apache-2.0, and trained to call tools.
const DEFAULTS: [(&str, u64); 2] =
    [("unsloth/Qwen3.5-2B-GGUF", 1_280_835_840), ("unsloth/Qwen3.5-0.8B-GGUF", 532_517_120)];

/// The usual balance of size and quality.
const DEFAULT_QUANTIZATION: &str = "q4_k_m";

const MAX_LISTING_BYTES: usize = 4 << 20;

pub enum Weights {
    File(PathBuf),
    Remote { repository: String, quantization: Option<String>, size: u64, folder: PathBuf },
}

#[derive(Deserialize)]
struct Listed {
    path: String,
    #[serde(default)]
    size: u64,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    /// The file's SHA-256.
    oid: String,
}

impl Weights {
    /// One that is here already, else the best that leaves as much memory free as it takes.
    pub fn default_for_this_device(home: &Path) -> Self {
        let fits = |(_, size): &&(_, u64)| platform::device::available_memory().is_some_and(|free| free >= size * 2);
        let (repository, size) = DEFAULTS.iter().find(fits).unwrap_or(&DEFAULTS[1]);
        let cached = DEFAULTS.iter().find_map(|(repository, _)| cached(&folder(home, repository), None));
        cached.map_or_else(
            || Self::Remote {
                repository: (*repository).into(),
                quantization: None,
                size: *size,
                folder: folder(home, repository),
            },
            Self::File,
        )
    }

    /// Takes a path, `OWNER/REPOSITORY` or `OWNER/REPOSITORY:QUANTIZATION`.
    pub async fn named(name: &str, home: &Path, settings: &Settings) -> Result<Self> {
        if name.to_lowercase().ends_with(".gguf") {
            let path = std::path::absolute(platform::expand_tilde(name))?;
            ensure!(
                path.is_file(),
                "there is no file {name}; give a GGUF file, or a Hugging Face name such as {}",
                DEFAULTS[1].0
            );
            return Ok(Self::File(path));
        }
        let (repository, quantization) =
            name.split_once(':').map_or((name, None), |(repository, wanted)| (repository, Some(wanted.to_lowercase())));
        ensure!(
            repository.split_once('/').is_some_and(|(owner, rest)| is_plain(owner) && is_plain(rest)),
            "{name} is neither a GGUF file nor a Hugging Face name such as {}",
            DEFAULTS[1].0
        );
        let folder = folder(home, repository);
        if let Some(path) = cached(&folder, quantization.as_deref()) {
            return Ok(Self::File(path));
        }
        let size = look_up(repository, quantization.as_deref(), settings).await?.size;
        Ok(Self::Remote { repository: repository.into(), quantization, size, folder })
    }

    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.file_stem().unwrap_or_default().display().to_string(),
            Self::Remote { repository, .. } => repository.clone(),
        }
    }

    pub fn size_to_download(&self) -> Option<u64> {
        if let Self::Remote { size, .. } = self { Some(*size) } else { None }
    }

    pub async fn fetch(self, settings: &Settings) -> Result<PathBuf> {
        let (repository, quantization, folder) = match self {
            Self::File(path) => return Ok(path),
            Self::Remote { repository, quantization, folder, .. } => (repository, quantization, folder),
        };
        let file = look_up(&repository, quantization.as_deref(), settings).await?;
        let (url, target) =
            (format!("{}/{repository}/resolve/main/{}", endpoint(), file.path), folder.join(&file.path));
        let wanted = Download {
            url: &url,
            target: &target,
            max_bytes: file.size,
            sha256: file.lfs.as_ref().map(|lfs| lfs.oid.as_str()),
        };
        crate::cli::progress::download(settings, &wanted)
            .await
            .with_context(|| format!("cannot download {repository}; running termigo again continues the download"))?;
        Ok(target)
    }
}

/// The variable is Hugging Face's own, for mirrors.
fn endpoint() -> String {
    platform::variable("HF_ENDPOINT")
        .map_or("https://huggingface.co".into(), |address| address.trim_end_matches('/').into())
}

fn folder(home: &Path, repository: &str) -> PathBuf {
    home.join("models").join(repository.replace('/', "--"))
}

/// Safe as one part of a path or a URL.
fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

/// A whole model in one file, and not the vision part that many repositories keep beside it.
fn is_model(name: &str, quantization: Option<&str>) -> bool {
    let name = name.to_lowercase();
    is_plain(&name)
        && name.ends_with(".gguf")
        && !name.contains("mmproj")
        && !name.contains("-of-0")
        && name.contains(quantization.unwrap_or_default())
}

fn cached(folder: &Path, quantization: Option<&str>) -> Option<PathBuf> {
    let files = fs::read_dir(folder).ok()?.flatten();
    files.filter(|file| is_model(&file.file_name().to_string_lossy(), quantization)).map(|file| file.path()).min()
}

async fn look_up(repository: &str, quantization: Option<&str>, settings: &Settings) -> Result<Listed> {
    let mut client = net::Client::new(settings);
    let mut response = client.send(Request::get(format!("{}/api/models/{repository}/tree/main", endpoint()))).await?;
    ensure!(
        response.is_success(),
        "Hugging Face does not give out {repository} (HTTP {}); check the name, or pass --local a GGUF file",
        response.status
    );
    let listed: Vec<Listed> = serde_json::from_slice(&response.bytes(MAX_LISTING_BYTES).await?)
        .context("Hugging Face sent no list of files")?;
    let models = listed.into_iter().filter(|file| is_model(&file.path, quantization));
    let best = models.min_by_key(|file| (!is_model(&file.path, Some(DEFAULT_QUANTIZATION)), file.size));
    best.with_context(|| format!("{repository} has no such GGUF file; name a repository that ends in -GGUF"))
}
