//! The providers' keys in a project's `.env`. Nothing else is taken from it, least of all an address.

use std::{collections::BTreeMap, path::Path};

use super::file::MAX_CONFIG_BYTES;
use crate::platform::files;

/// Values by variable.
#[derive(Clone, Default)]
pub struct Dotenv(pub BTreeMap<String, String>);

impl Dotenv {
    /// The file is the project's own business, so what cannot be read is no error.
    pub fn read(workspace: &Path, variables: &[String]) -> Self {
        let text = files::read_text(&workspace.join(".env"), MAX_CONFIG_BYTES).ok().flatten().unwrap_or_default();
        // Line by line, so that a mistake elsewhere in the file costs no key.
        let lines = text.split(['\n', '\r']).filter(|line| variables.iter().any(|name| line.contains(name.as_str())));
        // `KEY=$OTHER` would let a project send off any of the user's variables.
        let pairs = lines
            .filter(|line| !line.contains('$'))
            .filter_map(|line| dotenvy::from_read_iter(line.trim().as_bytes()).next()?.ok());
        Self(pairs.filter(|(name, value)| variables.contains(name) && !value.trim().is_empty()).collect())
    }

    pub(super) fn digest(&self) -> String {
        files::digest_of(format!("{:?}", self.0).as_bytes())
    }
}
