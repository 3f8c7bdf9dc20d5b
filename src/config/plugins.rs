//! `plugins.json`: which plugins and registries are installed, and where a plugin keeps its parts.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ConfigFile, MAX_CONFIG_BYTES,
    extensions::{self, Kind, Source},
    stored,
};
use crate::protocol::{Lenient, json};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Installed {
    pub plugins: BTreeMap<String, Plugin>,
    pub registries: BTreeMap<String, Origin>,
}

/// Where something is fetched from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// A folder, an archive, an index or a git repository.
    pub place: String,
    pub is_git: bool,
    pub revision: String,
    /// Within it.
    pub path: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plugin {
    pub is_enabled: bool,
    pub origin: Origin,
    /// Empty unless it came from one.
    pub registry: String,
    pub sha256: String,
    /// The user named its digest, so an update needs the next one.
    pub is_pinned: bool,
    /// Its `plugin.json`, over its entry in the registry.
    pub manifest: Value,
}

pub fn folder(home: &Path, name: &str) -> PathBuf {
    home.join("plugins").join(name)
}

pub fn data_folder(home: &Path, name: &str) -> PathBuf {
    home.join("plugin-data").join(name)
}

/// `None` if the name leads out of the folder.
pub fn within(folder: &Path, name: &str) -> Option<PathBuf> {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    Path::new(name).components().all(is_plain).then(|| folder.join(name).components().collect())
}

impl Installed {
    pub fn read(home: &Path) -> Result<Self> {
        let file = ConfigFile::read(&home.join("plugins.json"))?;
        let read = if file.text.is_empty() { Ok(Self::default()) } else { json::parse(&file.text) };
        read.with_context(|| format!("{} is damaged; mend it, or delete it and install again", file.name))
    }

    /// Starts from the file as it is now, since another termigo may have changed it.
    pub fn change(home: &Path, change: impl FnOnce(&mut Self)) -> Result<()> {
        let path = home.join("plugins.json");
        let (_lock, mut installed) = (stored::lock(&path), Self::read(home)?);
        change(&mut installed);
        stored::save(&path, &json::value(&installed)?, MAX_CONFIG_BYTES)
    }

    pub fn enabled(&self) -> impl Iterator<Item = (&String, &Plugin)> {
        self.plugins.iter().filter(|(_, plugin)| plugin.is_enabled)
    }
}

impl Plugin {
    /// The files and folders that the manifest names under `key`, and the `usual` one.
    pub fn places(&self, root: &Path, key: &str, usual: &str) -> Vec<PathBuf> {
        let named = self.manifest.at(key).one_or_many().iter().filter_map(Value::as_str);
        let mut places: Vec<_> = named.filter_map(|name| within(root, name)).collect();
        // A registry may cut several plugins out of one repository of skills.
        let is_cut = *self.manifest.at("strict") == false && !places.is_empty();
        places.extend(Some(root.join(usual)).filter(|usual| !is_cut && !places.contains(usual)));
        places
    }

    pub fn sources(&self, name: &str, root: &Path) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for (kind, key, usual) in
            [(Kind::Servers, "mcpServers", ".mcp.json"), (Kind::Hooks, "hooks", "hooks/hooks.json")]
        {
            sources.extend(extensions::read(
                self.places(root, key, usual).into_iter().map(|path| (kind, path)).collect(),
            )?);
            for inline in self.manifest.at(key).one_or_many().iter().filter(|it| it.is_object()) {
                let file = ConfigFile { name: format!("the plugin {name}"), text: inline.to_string() };
                sources.push(Source { kind, file, plugin: None, is_projects: false });
            }
        }
        Ok(sources.into_iter().map(|source| Source { plugin: Some((name.into(), root.into())), ..source }).collect())
    }

    pub fn dependencies(&self) -> impl Iterator<Item = String> {
        self.manifest.at("dependencies").items().iter().map(|it| match it.at("marketplace").filled() {
            Some(registry) => format!("{}@{registry}", it.at("name").text()),
            None => it.filled().unwrap_or(it.at("name").text()).to_owned(),
        })
    }
}
