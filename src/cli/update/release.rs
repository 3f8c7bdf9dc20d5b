//! Finding a release, and taking the expected files out of its archive.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::read::GzDecoder;
use semver::Version;

use crate::{
    cli::progress,
    config::{Settings, Url},
    net::{self, Download},
    platform::{self, files},
};

pub const BINARY: &str = "bin/termigo";
pub const EXTRAS: &[&str] = &[
    "share/bash-completion/completions/termigo",
    "share/doc/termigo/LICENSE",
    "share/doc/termigo/THIRD-PARTY-LICENSES",
    "share/fish/vendor_completions.d/termigo.fish",
    "share/man/man1/termigo.1",
    "share/zsh/site-functions/_termigo",
];

/// Many times a real release. A small archive may expand to fill the disk.
const MAX_ARCHIVE_BYTES: u64 = 128 << 20;
const MAX_SUMS_BYTES: u64 = 1 << 20;

pub struct Release {
    pub version: Version,
    target: String,
    base: String,
    sha256: String,
}

impl Release {
    /// The wanted version for that target, else the highest.
    pub async fn find(settings: &Settings, home: &Path, target: &str, wanted: Option<&Version>) -> Result<Self> {
        let base = address(wanted)?;
        let (url, list) = (format!("{base}/SHA256SUMS"), home.join("downloads/SHA256SUMS"));
        let download = Download { url: &url, target: &list, max_bytes: MAX_SUMS_BYTES, sha256: None };
        net::download(settings, &download, &mut |_, _| {}).await.with_context(|| format!("cannot download {url}"))?;
        let sums = files::read_text(&list, MAX_SUMS_BYTES)?.unwrap_or_default();
        fs::remove_file(list)?;

        ensure!(
            sums.contains("termigo-"),
            "{url} is no list of checksums; check the address, and that this network needs no sign-in"
        );
        let read = |line: &str| {
            let (sha256, name) = line.trim().split_once(' ').filter(|(sha256, _)| sha256.len() == 64)?;
            let name = name.trim_start_matches([' ', '*']).strip_prefix("termigo-")?;
            let version = name.strip_suffix(&format!("-{target}.tar.gz"))?.parse::<Version>().ok()?;
            wanted.is_none_or(|wanted| *wanted == version).then(|| (version, sha256.to_owned()))
        };
        let (version, sha256) = sums.lines().filter_map(read).max().with_context(|| {
            let version = wanted.map_or(String::new(), |version| format!(" {version}"));
            format!("{url} has no checksum of termigo{version} for {target}; see there what is released")
        })?;
        Ok(Self { version, target: target.into(), base, sha256 })
    }

    /// Downloads and checks it, and writes `BINARY` and the `EXTRAS` under `folder`.
    pub async fn unpack(&self, settings: &Settings, home: &Path, folder: &Path) -> Result<()> {
        let name = format!("termigo-{}-{}", self.version, self.target);
        // In the home, where a later run can continue it.
        let (url, archive) = (format!("{}/{name}.tar.gz", self.base), home.join(format!("downloads/{name}.tar.gz")));
        let download =
            Download { url: &url, target: &archive, max_bytes: MAX_ARCHIVE_BYTES, sha256: Some(&self.sha256) };
        let downloaded = progress::download(settings, &download).await;
        downloaded.map_err(|error| anyhow!("cannot download {url}: {error:#}\nThe next update goes on from there."))?;
        let file = File::open(&archive)?;
        fs::remove_file(archive)?;
        extract(file, &name, folder).with_context(|| format!("cannot unpack {name}.tar.gz"))
    }
}

pub fn address(wanted: Option<&Version>) -> Result<String> {
    let stamped = option_env!("TERMIGO_RELEASE_BASE_URL").filter(|address| !address.is_empty()).map(str::to_owned);
    let base = platform::variable("TERMIGO_RELEASE_BASE_URL").or(stamped).context(
        "this build has no release address; update it the way that you installed it, or set TERMIGO_RELEASE_BASE_URL",
    )?;
    let Url(base) =
        Url::try_from(base).map_err(|_| anyhow!("TERMIGO_RELEASE_BASE_URL must be a plain https:// address"))?;
    let base = base.trim_end_matches('/');
    // A forge keeps each version in a folder of its own.
    Ok(match (base.strip_suffix("/latest/download"), wanted) {
        (Some(releases), Some(version)) => format!("{releases}/download/v{version}"),
        _ => base.into(),
    })
}

/// An entry's name only selects it. Where it goes is decided here, and links are never followed or made.
fn extract(archive: File, top: &str, folder: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive).take(MAX_ARCHIVE_BYTES));
    // Raw, since a long-name entry would be read into memory whatever its size.
    for entry in archive.entries()?.raw(true) {
        let mut entry = entry?;
        let is_it = |path: &&&str| *entry.path_bytes() == *format!("{top}/{path}").as_bytes();
        let expected = EXTRAS.iter().chain([&BINARY]).find(is_it).filter(|_| entry.header().entry_type().is_file());
        if let Some(path) = expected {
            super::write_new(&folder.join(path), &mut entry, if *path == BINARY { 0o755 } else { 0o644 })?;
        }
    }
    ensure!(folder.join(BINARY).is_file(), "it lacks {top}/{BINARY}, so it is no release for this device");
    Ok(())
}
