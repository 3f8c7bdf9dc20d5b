//! Getting a plugin or a registry from where it is into a scratch folder.

use std::{
    fs,
    fs::File,
    io::{Read, Seek},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Manager, unpack};
use crate::{
    config::{
        MAX_CONFIG_BYTES,
        plugins::{Origin, within},
    },
    knowledge::library::SKILL_FILE,
    net::{self, Download},
    platform::files,
};

const MAX_GIT_TIME: Duration = Duration::from_secs(900);
const MAX_GIT_OUTPUT: usize = 1000;
const FILE_ENDINGS: [&str; 6] = [".zip", ".tar.gz", ".tgz", ".tar", ".json", ".skill"];

/// A hook of the user's own, or a transport that runs a command, has no business here.
const CLONE: &str = r#"set -e; git() { command git -c core.hooksPath=/dev/null -c protocol.ext.allow=never "$@"; }
git init -q "$1"; cd "$1"
git fetch -q --depth 1 -- "$2" "${3:-HEAD}"
git checkout -q FETCH_HEAD"#;

pub const INDEX: &str = ".claude-plugin/marketplace.json";

pub struct Fetched {
    /// Holds `folder`.
    pub scratch: TempDir,
    pub folder: PathBuf,
    /// What it would be called, for lack of a manifest.
    pub name: String,
    pub archive_digest: Option<String>,
}

impl Manager<'_> {
    /// From a path, an address, or GitHub's `OWNER/REPOSITORY`, with `#REVISION` after a repository.
    pub(super) fn origin(&self, typed: &str) -> Option<Origin> {
        let mut path = self.workspace.locate(typed);
        path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE)).then(|| path.pop());
        let is_bare_name =
            !typed.contains(['/', '.']) && !path.join(".claude-plugin").exists() && !path.join(SKILL_FILE).exists();
        if path.exists() && !is_bare_name {
            let is_git = path.join("HEAD").is_file() && path.join("objects").is_dir();
            return Some(Origin { place: files::resolve(&path).display().to_string(), is_git, ..Origin::default() });
        }
        let (place, revision) = typed.split_once('#').unwrap_or((typed, ""));
        let is_url = place.contains("://") || place.starts_with("git@");
        let is_short = place.split('/').count() == 2 && place.starts_with(char::is_alphanumeric) && !is_file(place);
        let place = if is_url { place.into() } else { is_short.then(|| format!("https://github.com/{place}"))? };
        // As a browser shows a folder on GitHub.
        let (place, rest) = place.split_once("/tree/").unwrap_or((&place, revision));
        let (revision, path) = rest.split_once('/').filter(|_| revision.is_empty()).unwrap_or((rest, ""));
        Some(Origin { place: place.into(), is_git: !is_file(place), revision: revision.into(), path: path.into() })
    }

    pub(super) async fn fetch(&self, origin: &Origin) -> Result<Fetched> {
        self.bring(origin).await.with_context(|| format!("cannot get {}", origin.place))
    }

    async fn bring(&self, origin: &Origin) -> Result<Fetched> {
        let (home, place) = (&self.workspace.home, origin.place.as_str());
        let scratch = files::create_private_folder(home)
            .and_then(|()| tempfile::Builder::new().prefix("fetching-").tempdir_in(home));
        let scratch = scratch.map_err(|error| files::unwritable_home(home, &error))?;
        let (raw, folder, mut archive_digest) = (scratch.path().join("raw"), scratch.path().join("ready"), None);
        let is_open = ["http://", "git://", "ftp://"].iter().any(|scheme| place.to_lowercase().starts_with(scheme));
        ensure!(
            !is_open || net::is_loopback(place),
            "anybody on the way could change it; use an https address, or download it yourself"
        );
        let top = if origin.is_git {
            self.workspace.shell.helper(&["git"], "git", "git")?;
            let mut command = self.workspace.shell.helper(&["sh"], "dash", "dash")?;
            command.args(["-c", CLONE, "sh"]).arg(&raw).args([place, &origin.revision]);
            self.workspace.shell.run_helper(command, "", MAX_GIT_OUTPUT, MAX_GIT_TIME).await?;
            raw
        } else if Path::new(place).is_dir() {
            ensure!(!home.starts_with(Path::new(place).join(&origin.path)), "it holds termigo's own home");
            place.into()
        } else {
            let (mut file, mut start) = (self.file(place, &scratch.path().join("download")).await?, Vec::new());
            archive_digest = Some(files::digest(&file)?);
            file.rewind().and_then(|()| (&file).take(512).read_to_end(&mut start)).and_then(|_| file.rewind())?;
            if files::decode(&start).trim_start().starts_with('{') {
                files::write_private(&raw.join(INDEX), &files::read_limited(file, MAX_CONFIG_BYTES)?).map(|()| raw)?
            } else {
                unpack::unpack(&start, file, &raw)?
            }
        };
        let part = within(&top, &origin.path).filter(|part| part.is_dir());
        let part = part.with_context(|| format!("it has no folder {}", origin.path))?;
        unpack::copy(&part, &top, &folder)?;
        let named = if part.ends_with("raw") { Path::new(place.split('?').next().unwrap_or(place)) } else { &part };
        let name = named.file_name().unwrap_or_default().to_string_lossy();
        let name =
            FILE_ENDINGS.iter().chain([&".git"]).find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name).into();
        Ok(Fetched { scratch, folder, name, archive_digest })
    }

    async fn file(&self, place: &str, target: &Path) -> Result<File> {
        let mut path = Path::new(place);
        if place.contains("://") {
            let wanted = Download { url: place, target, max_bytes: unpack::MAX_BYTES, sha256: None };
            net::download(self.settings, &wanted, &mut |_, _| ()).await?;
            path = target;
        }
        let file = files::open_regular(path)?;
        ensure!(file.metadata()?.len() <= unpack::MAX_BYTES, "it is larger than {} MiB", unpack::MAX_BYTES >> 20);
        Ok(file)
    }
}

fn is_file(place: &str) -> bool {
    FILE_ENDINGS.iter().any(|ending| place.split('?').next().is_some_and(|path| path.to_lowercase().ends_with(ending)))
}

impl Fetched {
    /// What stood there goes with the scratch folder.
    pub fn move_to(&self, target: &Path) -> Result<()> {
        let old = self.scratch.path().join("old");
        target.parent().map_or(Ok(()), files::create_private_folder)?;
        let _ = fs::rename(target, &old);
        Ok(fs::rename(&self.folder, target).inspect_err(|_| _ = fs::rename(&old, target))?)
    }
}
