//! Which paths hold secrets, and which decide what runs later. Letter case is ignored, as shared storage ignores it.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    platform::{self, files},
    protocol::Sandbox,
};

const SECRET_NAMES: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".password-store",
    ".env",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "credentials.json",
    ".credentials.json",
];
const SECRET_ENDINGS: &[&str] = &[".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".kdbx"];
const TEMPLATE_ENDINGS: &[&str] = &[".example", ".sample", ".template", ".dist"];

const POWERFUL_NAMES: &[&str] = &[
    ".git",
    ".gitconfig",
    ".githooks",
    ".husky",
    ".termigo",
    ".mcp.json",
    ".claude",
    ".claude-plugin",
    ".agents",
    ".skills",
    ".termux",
    ".shortcuts",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
];

#[derive(Clone)]
pub struct Places {
    pub workspace: PathBuf,
    pub user_home: Option<PathBuf>,
    termigo_home: PathBuf,
    /// What the paths of this workspace's spill files start with.
    spill_prefix: PathBuf,
    pub skill_folders: Vec<PathBuf>,
    /// Those that the project's hooks and servers run unasked.
    pub scripts: Vec<PathBuf>,
    /// With the folders that it leaves open.
    pub sandbox: Option<(Sandbox, Vec<PathBuf>)>,
}

impl Places {
    /// All paths must be resolved.
    pub fn new(workspace: &Path, termigo_home: &Path, spill_prefix: &Path) -> Self {
        let user_home = platform::user_home().map(|home| files::resolve(&home));
        Self {
            workspace: workspace.into(),
            user_home,
            termigo_home: termigo_home.into(),
            spill_prefix: spill_prefix.into(),
            skill_folders: Vec::new(),
            scripts: Vec::new(),
            sandbox: None,
        }
    }

    pub fn is_inside(&self, path: &Path) -> bool {
        path.starts_with(&self.workspace)
    }

    /// Output that the model was pointed to.
    pub fn is_spill(&self, path: &Path) -> bool {
        path.parent() == self.spill_prefix.parent()
            && path.as_os_str().as_encoded_bytes().starts_with(self.spill_prefix.as_os_str().as_encoded_bytes())
    }

    /// A skill's instructions name the files beside them.
    pub fn is_users_skill(&self, path: &Path) -> bool {
        self.skill_folders.iter().any(|folder| self.is_under(path, folder))
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        let is_secret_name = |name: &str| {
            let is_env = name.starts_with(".env.") && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending));
            // Every Python environment has one.
            let is_public = name == "cacert.pem";
            is_env
                || SECRET_NAMES.contains(&name)
                || (SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !is_public)
        };
        // Tokens hide in all sorts of files in `$HOME`, from `.bashrc` to `.config/gh`.
        let is_in_private_place = self.is_under(path, &self.termigo_home)
            || self.home_entry(path).is_some_and(|name| name.starts_with('.') && name != ".gitignore");
        let is_secret = self.names(path).any(|name| is_secret_name(&name))
            || (is_in_private_place && !self.is_users_skill(path))
            || (is_within(path, Path::new("/proc")) && path.ends_with("environ"));
        is_secret && !self.is_spill(path)
    }

    /// Whether a change there runs code later or grants rights.
    pub fn is_powerful(&self, path: &Path) -> bool {
        self.is_secret(path)
            || self.is_users_skill(path)
            || self.scripts.iter().any(|script| script == path)
            || self.names(path).any(|name| POWERFUL_NAMES.contains(&name.as_str()))
            || self.home_entry(path).is_some_and(|name| name == "bin")
            || (self.is_inside(path) && path.ancestors().take_while(|folder| self.is_inside(folder)).any(is_git_folder))
    }

    /// Below the workspace only, so that working inside such a folder on purpose does not ask at every step.
    fn names<'a>(&self, path: &'a Path) -> impl Iterator<Item = String> + use<'a> {
        below(path, &self.workspace).unwrap_or(path).iter().map(lower)
    }

    fn is_under(&self, path: &Path, folder: &Path) -> bool {
        let is_own_project = || is_within(&self.workspace, folder) && self.workspace != folder && self.is_inside(path);
        is_within(path, folder) && !is_own_project()
    }

    /// The name of the entry of `$HOME` that holds the path, unless the workspace is in there too.
    fn home_entry(&self, path: &Path) -> Option<String> {
        let home = self.user_home.as_ref()?;
        let name = below(path, home)?.iter().next()?;
        (!self.is_inside(path) || !self.workspace.starts_with(home.join(name))).then(|| lower(name))
    }

    pub fn show(&self, path: &Path) -> String {
        files::show(&self.workspace, path)
    }
}

/// git takes any folder of this shape for a repository, and runs the programs that its config names.
pub fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").symlink_metadata().is_ok()
        && (folder.join("refs").exists() || folder.join("commondir").exists())
}

/// `Path::strip_prefix` for tidy paths, and many times quicker, which counts where a search asks about every file.
fn below<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    let folder = folder.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?;
    Some(Path::new(OsStr::from_bytes(if rest.is_empty() { rest } else { rest.strip_prefix(b"/")? })))
}

fn is_within(path: &Path, folder: &Path) -> bool {
    below(path, folder).is_some()
}

fn lower(name: &OsStr) -> String {
    name.to_string_lossy().to_lowercase()
}
