//! `termigo update`. The installed binary is only ever replaced by one that has just run, and in one step.

mod release;

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use semver::Version;
use tempfile::TempDir;

use super::{
    Usage,
    subcommand::{Given, Subcommand},
};
use crate::{
    config,
    front::{
        EXIT_DONE,
        terminal::{remark, say},
    },
    platform::{self, files},
    process::{Supervisor, describe_exit},
};
use release::{BINARY, EXTRAS, Release};

pub const UPDATE: Subcommand = Subcommand {
    name: "update",
    about: "get a new release",
    words: &[
        ("--check", "only say if there is one"),
        ("--version X", "that one, even if older"),
        ("--rollback", "go back to the one before"),
    ],
    run: |given| Box::pin(run(given)),
};

/// Beside the binary. The installer knows the same names.
const PREVIOUS: &str = ".termigo.previous";
const WORK: &str = ".termigo-update";

const TEST_RUN_TIMEOUT: Duration = Duration::from_secs(20);

async fn run(given: &Given) -> Result<u8> {
    if let [version] = given.operands()[..] {
        ensure!(
            !version.starts_with(|first: char| first.is_ascii_digit()),
            Usage(format!("write --version {version}"))
        );
    }
    given.expect_no_operands()?;
    let wanted = given.value("version").map(|text| {
        Version::parse(text.trim_start_matches(['v', 'V']))
            .map_err(|_| Usage(format!("{text} is no version; one looks like {}", env!("CARGO_PKG_VERSION"))))
    });
    let wanted = wanted.transpose()?;
    let message = if given.has("rollback") {
        ensure!(wanted.is_none() && !given.has("check"), Usage("--rollback goes with no other option".into()));
        roll_back().await
    } else {
        update(wanted, given.has("check")).await
    };
    say(&message.map_err(|error| anyhow!("{error:#}\nThe installed termigo is as it was."))?)?;
    Ok(EXIT_DONE)
}

pub fn has_releases() -> bool {
    release::address(None).is_ok()
}

/// This version for another device, checked against the release's checksums.
pub async fn binary_for(target: &str, settings: &config::Settings, home: &Path) -> Result<Vec<u8>> {
    let release = Release::find(settings, home, target, Some(&Version::parse(env!("CARGO_PKG_VERSION"))?)).await?;
    let folder = tempfile::tempdir_in(home.join("downloads"))?;
    release.unpack(settings, home, folder.path()).await?;
    Ok(fs::read(folder.path().join(BINARY))?)
}

async fn update(wanted: Option<Version>, only_checks: bool) -> Result<String> {
    let home = platform::termigo_home()?;
    // An update may be just what a broken config needs. A project has no say in whom it trusts.
    let settings = config::load_own(&home).unwrap_or_default();
    let current = Version::parse(env!("CARGO_PKG_VERSION"))?;
    let release = Release::find(&settings, &home, &platform::device::target_name(), wanted.as_ref()).await?;
    let version = &release.version;
    if (wanted.is_none() && *version < current) || (*version == current && (wanted.is_none() || only_checks)) {
        return Ok(format!("termigo {current} is up to date."));
    }
    if only_checks {
        return Ok(format!("termigo {version} is available; this is {current}."));
    }
    let place = Place::lock()?;
    release.unpack(&settings, &home, place.work.path()).await?;
    let new = place.work.path().join(BINARY);
    let said = test_run(&new, &home).await.context("the new binary does not run here")?;
    let expected = super::version_line(&version.to_string());
    ensure!(said == expected, "the download should be {expected}, but says that it is {said:.80}");
    place.replace_binary(&new)?;
    if !place.refresh_extras() {
        remark("! the man page and the completions cannot be written, and stay as they were");
    }
    Ok(match *version == current {
        true => format!("Installed termigo {version} again."),
        false => format!("Installed termigo {version} in place of {current}; `termigo update --rollback` undoes that."),
    })
}

async fn roll_back() -> Result<String> {
    let place = Place::lock()?;
    let previous = place.binary.with_file_name(PREVIOUS);
    ensure!(previous.is_file(), "no earlier version is kept here; `termigo update --version X` downloads one");
    let said = test_run(&previous, &platform::termigo_home()?).await.context("the earlier binary does not run")?;
    place.replace_binary(&place.copy_of(&previous, "earlier")?)?;
    Ok(format!("Went back to {said}."))
}

/// Returns what the binary says that it is.
async fn test_run(binary: &Path, home: &Path) -> Result<String> {
    let supervisor = Rc::new(Supervisor::default());
    let mut command = Command::new(binary);
    command.arg("--version");
    let outcome = supervisor.run_briefly(command, home, "", TEST_RUN_TIMEOUT).await;
    supervisor.shut_down().await;
    let (status, output) = outcome?.context("it hangs")?;
    ensure!(status.success(), "{}", describe_exit(status));
    Ok(output.trim().into())
}

/// Where termigo is installed, held against another update.
struct Place {
    binary: PathBuf,
    /// Beside the binary, since a rename does not cross filesystems.
    work: TempDir,
    _lock: File,
}

impl Place {
    fn lock() -> Result<Self> {
        let binary = platform::device::own_path()?;
        let folder = binary.parent().unwrap_or(&binary);
        let cannot_write =
            || format!("cannot write to {}; update as its owner, or install termigo in your home", folder.display());
        let lock = File::open(folder).with_context(cannot_write)?;
        ensure!(files::try_lock(&lock), "another update is under way; wait for it");
        // An update that was killed has left it.
        let _ = fs::remove_dir_all(folder.join(WORK));
        let work = tempfile::Builder::new().prefix(WORK).rand_bytes(0).tempdir_in(folder).ok();
        let work = work.with_context(cannot_write)?;
        Ok(Self { binary, work, _lock: lock })
    }

    /// Android has no hard links.
    fn copy_of(&self, binary: &Path, name: &str) -> Result<PathBuf> {
        let path = self.work.path().join(name);
        write_new(&path, &mut File::open(binary)?, 0o755)?;
        Ok(path)
    }

    fn replace_binary(&self, new: &Path) -> Result<()> {
        let is_same = files::digest(File::open(new)?)? == files::digest(File::open(&self.binary)?)?;
        let old = (!is_same).then(|| self.copy_of(&self.binary, "old")).transpose()?;
        old.map_or(Ok(()), |old| fs::rename(old, self.binary.with_file_name(PREVIOUS)))?;
        Ok(fs::rename(new, &self.binary)?)
    }

    /// Those that the installer put under the same prefix. An outdated manual is no reason to fail.
    fn refresh_extras(&self) -> bool {
        let Some(prefix) = self.binary.ancestors().nth(2).filter(|_| self.binary.ends_with(BINARY)) else {
            return true;
        };
        let pairs = EXTRAS.iter().map(|path| (self.work.path().join(path), prefix.join(path)));
        pairs.filter(|(new, old)| new.is_file() && old.is_file() && fs::rename(new, old).is_err()).count() == 0
    }
}

fn write_new(path: &Path, content: &mut dyn io::Read, mode: u32) -> Result<()> {
    let mut write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        io::copy(content, &mut file)?;
        file.sync_data()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
