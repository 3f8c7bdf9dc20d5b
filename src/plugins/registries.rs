//! Registries, which Claude Code calls marketplaces: an index of plugins, kept as it was last fetched.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Manager, checked_name, fetch::INDEX};
use crate::{
    config::{
        ConfigFile,
        plugins::{Installed, Origin, within},
    },
    net::url,
    protocol::{
        Lenient,
        words::{matching, relevance},
    },
};

const MAX_INDEX_ENTRIES: usize = 20_000;

/// A plugin as a registry lists it.
pub struct Offer {
    pub registry: String,
    pub entry: Value,
    /// What its relative sources start from.
    root: String,
}

fn index_in(folder: &Path) -> Result<Value> {
    let index = ConfigFile::read(&folder.join(INDEX))?.json()?;
    ensure!(index.at("plugins").is_array(), "it is no registry, as it lacks a list of plugins in {INDEX}");
    Ok(index)
}

impl Offer {
    pub fn name(&self) -> &str {
        self.entry.at("name").text()
    }

    pub(super) fn sha256(&self) -> Option<&str> {
        self.entry.at("sha256").filled().or(self.entry.at("source").at("sha256").filled())
    }
}

impl Manager<'_> {
    fn registry_folder(&self, name: &str) -> PathBuf {
        self.workspace.home.join("registries").join(name)
    }

    /// Adds or updates one, and returns its name.
    pub(super) async fn fetch_registry(&self, origin: Origin, known_as: Option<&str>) -> Result<String> {
        let (fetched, home) = (self.fetch(&origin).await?, &self.workspace.home);
        let index = index_in(&fetched.folder).with_context(|| format!("cannot use {}", origin.place))?;
        let name = checked_name(known_as.or(index.at("name").filled()).unwrap_or(&fetched.name))?;
        let is_taken = Installed::read(home)?.registries.get(&name).is_some_and(|other| other.place != origin.place);
        ensure!(!is_taken, "another registry is called {name}; remove that one first");
        fetched.move_to(&self.registry_folder(&name))?;
        Installed::change(home, |installed| drop(installed.registries.insert(name.clone(), origin))).map(|()| name)
    }

    pub(super) fn remove_registry(&self, name: &str) -> Result<()> {
        let home = &self.workspace.home;
        ensure!(Installed::read(home)?.registries.contains_key(name), "there is no registry {name}");
        Installed::change(home, |installed| drop(installed.registries.remove(name)))?;
        Ok(fs::remove_dir_all(self.registry_folder(name))?)
    }

    /// Those that match, the best first; with no words, all of them.
    pub fn search(&self, words: &str) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for registry in Installed::read(&self.workspace.home)?.registries.into_keys() {
            let index = index_in(&self.registry_folder(&registry))
                .with_context(|| format!("update the registry {registry}"))?;
            let root = index.at("metadata").at("pluginRoot").text();
            let offer =
                |entry: &Value| Some(Offer { registry: registry.clone(), entry: entry.clone(), root: root.into() });
            offers.extend(index.at("plugins").items().iter().take(MAX_INDEX_ENTRIES).map(offer));
        }
        let keys = ["name", "name", "description", "keywords", "tags", "category", "skills"];
        let texts = Vec::from_iter(
            offers.iter().flatten().map(|offer| keys.map(|key| offer.entry.at(key).spelled()).join(" ")),
        );
        let scores = relevance(words, &Vec::from_iter(texts.iter().map(String::as_str)));
        Ok(matching(&scores, words.is_empty()).filter_map(|at| offers[at].take()).collect())
    }

    /// Takes `NAME` or `NAME@REGISTRY`. Of several, the one in the `preferred` registry counts.
    pub(super) fn offer(&self, wanted: &str, preferred: &str) -> Result<Offer> {
        let (name, registry) = wanted.split_once('@').unwrap_or((wanted, ""));
        let mut offers = self.search("")?;
        offers.retain(|offer| {
            offer.name().eq_ignore_ascii_case(name)
                && (registry.is_empty() || offer.registry.eq_ignore_ascii_case(registry))
        });
        match offers.iter().position(|offer| offer.registry == preferred) {
            Some(at) => Ok(offers.swap_remove(at)),
            None if offers.len() > 1 => bail!("several registries have {name}; write {name}@{}", offers[0].registry),
            None => offers.pop().with_context(|| {
                format!("{wanted} is no file, and no registry has it; `termigo plugin registry add SOURCE` adds one")
            }),
        }
    }

    pub(super) fn origin_of(&self, offer: &Offer) -> Result<Origin> {
        let (source, installed) = (offer.entry.at("source"), Installed::read(&self.workspace.home)?);
        let own = installed.registries.get(&offer.registry).cloned().unwrap_or_default();
        let address = match source.filled() {
            Some(path) if !path.contains("://") => {
                let path = if path.starts_with("./") { path.into() } else { format!("./{}/{path}", offer.root) };
                let folder = self.registry_folder(&offer.registry);
                match within(&folder, &path).context("its source leads out of its registry")? {
                    found if found.is_file() => {
                        return Ok(Origin { place: found.display().to_string(), ..Origin::default() });
                    }
                    found if found.is_dir() => {
                        return Ok(Origin { place: folder.display().to_string(), path, ..Origin::default() });
                    }
                    // The index came alone.
                    _ if Path::new(&own.place).is_file() => {
                        let base = own.place.strip_suffix(INDEX).map(Path::new).or(Path::new(&own.place).parent());
                        let place = base.and_then(|base| within(base, &path)).unwrap_or_default();
                        return Ok(Origin { place: place.display().to_string(), ..Origin::default() });
                    }
                    _ => {
                        url::join(&own.place, &path).filter(|_| !own.is_git).context("its registry lacks its files")?
                    }
                }
            }
            given => given
                .or(source.at("repo").filled())
                .or(source.at("url").filled())
                .with_context(|| {
                    format!("its source is of the kind {}, which termigo cannot fetch", source.at("source"))
                })?
                .into(),
        };
        // Only a registry on this device may name its files.
        let is_remote = |origin: &Origin| !origin.place.starts_with('/') && !origin.place.starts_with("file:");
        let origin = self.origin(&address).filter(|origin| is_remote(origin) || !is_remote(&own));
        let origin = origin.with_context(|| format!("its source {address} cannot be used"))?;
        let revision = source.at("sha").filled().or(source.at("ref").filled()).map_or(origin.revision, str::to_owned);
        let path = source.at("path").filled().map_or(origin.path, str::to_owned);
        Ok(Origin { revision, path, is_git: origin.is_git && source.at("source") != "archive", place: origin.place })
    }
}
