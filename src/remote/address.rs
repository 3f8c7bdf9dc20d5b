//! Where a remote workspace is.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

const SCHEME: &str = "ssh://";

#[derive(Clone, PartialEq)]
pub struct Address {
    /// `[USER@]HOST[:PORT]`
    pub login: String,
    /// Empty for where a login starts.
    pub folder: String,
}

impl Address {
    /// `None` for a folder of this machine.
    pub fn of(workspace: &Path) -> Option<Self> {
        workspace.to_str().filter(|text| text.starts_with(SCHEME))?.parse().ok()
    }

    /// What stands for it wherever a local workspace has its path. The folder must be absolute.
    pub fn workspace(&self) -> PathBuf {
        format!("{SCHEME}{}{}", self.login, self.folder).into()
    }

    pub fn host(&self) -> &str {
        self.login.rsplit('@').next().unwrap_or_default()
    }

    /// ssh takes a port or brackets only in a URL.
    pub(super) fn destination(&self) -> String {
        format!("{}{}", if self.login.contains(':') { SCHEME } else { "" }, self.login)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (login, folder) = match text.strip_prefix(SCHEME) {
            Some(rest) => {
                let (login, folder) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (login, if folder.starts_with("/~") { &folder[1..] } else { folder })
            }
            None => {
                let is_bracketed = text.split(':').next().is_some_and(|start| start.contains('['));
                let from = text.find(']').filter(|_| is_bracketed).unwrap_or(0);
                text[from..].find(':').map_or((text, ""), |at| (&text[..from + at], &text[from + at + 1..]))
            }
        };
        let address = Self { login: login.into(), folder: folder.into() };
        let is_plain = login.chars().all(|letter| letter.is_alphanumeric() || "@.:[]-_%+".contains(letter));
        if !is_plain || address.host().is_empty() || login.starts_with(['-', '@']) || folder.starts_with("//") {
            return Err(format!("{text:?} names no host; write USER@HOST:FOLDER, or ssh://USER@HOST:PORT/~/FOLDER"));
        }
        Ok(address)
    }
}
