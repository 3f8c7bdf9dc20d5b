//! Managing plugins, written once for `termigo plugin`, `termigo skill` and `/plugins`.

mod fetch;
mod install;
mod registries;
mod unpack;

use std::fs;

use anyhow::{Context, Result, bail, ensure};

use crate::{
    auth::Person,
    config::{
        Settings,
        plugins::{self, Installed, Plugin},
    },
    knowledge::library,
    protocol::{Lenient, Report, gist},
    workspace::Workspace,
};

const MAX_ABOUT_BYTES: usize = 160;
const MAX_FOUND: usize = 30;

pub struct Manager<'a> {
    pub workspace: &'a Workspace,
    pub settings: &'a Settings,
    pub person: &'a dyn Person,
    /// `--yes`
    pub agrees: bool,
    pub sha256: Option<&'a str>,
    /// A folder within the source.
    pub path: Option<&'a str>,
}

/// It becomes a folder's name.
fn checked_name(name: &str) -> Result<String> {
    let name = name.trim().to_lowercase().replace(' ', "-");
    ensure!(
        library::is_valid_name(&name) && !name.contains(':'),
        "its name {name:.70} may hold only letters, digits, - _ and ."
    );
    Ok(name)
}

fn rows(rows: Vec<(String, String)>, when_empty: &str) -> Report {
    if rows.is_empty() { Report::Text(when_empty.into()) } else { Report::Rows(rows) }
}

impl Manager<'_> {
    /// `None` if the words are no action.
    pub async fn run(&self, words: &[&str]) -> Result<Option<Report>> {
        let home = &self.workspace.home;
        let installed = Installed::read(home)?;
        let find = |name: &str| {
            let found = installed.plugins.get_key_value(&name.split('@').next().unwrap_or(name).to_lowercase());
            found.with_context(|| format!("{name} is not installed; `termigo plugin` lists what is"))
        };
        let text = match words {
            [] | ["list" | "ls"] => {
                let row = |(name, plugin): (&String, &Plugin)| {
                    let state = [(!plugin.is_enabled, "(disabled)"), (plugin.is_pinned, "(pinned)")];
                    let state = state.map(|(holds, word)| if holds { word } else { "" }).join(" ");
                    let [version, about] = ["version", "description"].map(|key| plugin.manifest.at(key).text());
                    (name.clone(), gist(&format!("{state} {version} {about}"), MAX_ABOUT_BYTES))
                };
                return Ok(Some(rows(
                    installed.plugins.iter().map(row).collect(),
                    "No plugin is installed. `termigo plugin help` shows how.",
                )));
            }
            ["search", words @ ..] => {
                ensure!(
                    !installed.registries.is_empty(),
                    "there is no registry to search; `termigo plugin registry add SOURCE` adds one"
                );
                return Ok(Some(rows(self.found(&words.join(" "))?, "No plugin matches.")));
            }
            ["show" | "info", name] => {
                find(name).and_then(|(name, plugin)| self.describe(name, plugin, &plugins::folder(home, name)))?
            }
            ["install" | "add", wanted] => self.install(wanted).await?,
            ["update", names @ ..] => {
                let chosen = names.iter().map(|name| find(name)).collect::<Result<Vec<_>>>()?;
                self.update_all(&installed, if names.is_empty() { installed.plugins.iter().collect() } else { chosen })
                    .await?
            }
            ["enable", name] => {
                let (name, plugin) = find(name)?;
                for needed in plugin.dependencies() {
                    ensure!(find(&needed)?.1.is_enabled, "{name} needs {needed}; enable that first");
                }
                self.confirm(&self.describe(name, plugin, &plugins::folder(home, name))?, "Enable it?").await?;
                self.switch(name, true).map(|()| format!("Enabled {name}."))?
            }
            [verb @ ("disable" | "remove" | "rm" | "uninstall"), name] => {
                let name = find(name)?.0;
                let needs =
                    |plugin: &Plugin| plugin.dependencies().any(|own| find(&own).is_ok_and(|(own, _)| own == name));
                // Two that need each other could otherwise never go.
                let is_mutual = |other: &String| {
                    installed.plugins[name].dependencies().any(|own| find(&own).is_ok_and(|(own, _)| own == other))
                };
                if let Some((other, _)) = installed.enabled().find(|(other, plugin)| needs(plugin) && !is_mutual(other))
                {
                    bail!("{other} needs {name}; disable or remove that first");
                } else if *verb == "disable" {
                    self.switch(name, false).map(|()| format!("Disabled {name}."))?
                } else {
                    Installed::change(home, |installed| drop(installed.plugins.remove(name)))?;
                    self.keep_edits(name, &installed.plugins[name])?;
                    // What it has saved stays.
                    let _ = (
                        fs::remove_dir_all(plugins::folder(home, name)),
                        fs::remove_dir(plugins::data_folder(home, name)),
                    );
                    format!("Removed {name}.")
                }
            }
            ["registry" | "marketplace", rest @ ..] => match rest {
                [] | ["list" | "ls"] => {
                    let all = installed.registries.into_iter().map(|(name, origin)| (name, origin.place));
                    return Ok(Some(rows(all.collect(), "There is no registry yet.")));
                }
                ["add", source] => {
                    let origin = self
                        .origin(source)
                        .with_context(|| format!("{source} is no file, address or OWNER/REPOSITORY"))?;
                    format!("Added the registry {}.", self.fetch_registry(origin, None).await?)
                }
                ["update"] => {
                    for (name, origin) in installed.registries {
                        self.fetch_registry(origin, Some(&name)).await?;
                    }
                    "The registries are up to date.".into()
                }
                ["remove" | "rm", name] => {
                    self.remove_registry(name).map(|()| format!("Removed the registry {name}."))?
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Report::Text(text)))
    }

    pub fn found(&self, words: &str) -> Result<Vec<(String, String)>> {
        let row = |offer: &registries::Offer| {
            (
                format!("{}@{}", offer.name(), offer.registry),
                gist(offer.entry.at("description").text(), MAX_ABOUT_BYTES),
            )
        };
        Ok(self.search(words)?.iter().take(if words.is_empty() { usize::MAX } else { MAX_FOUND }).map(row).collect())
    }

    fn switch(&self, name: &str, is_enabled: bool) -> Result<()> {
        Installed::change(&self.workspace.home, |installed| {
            installed.plugins.get_mut(name).into_iter().for_each(|it| it.is_enabled = is_enabled)
        })
    }

    /// One that fails does not hold up the others.
    async fn update_all(&self, installed: &Installed, chosen: Vec<(&String, &Plugin)>) -> Result<String> {
        let mut outcomes = Vec::new();
        for (name, origin) in
            installed.registries.iter().filter(|(name, _)| chosen.iter().any(|(_, it)| it.registry == **name))
        {
            outcomes.extend(self.fetch_registry(origin.clone(), Some(name)).await.err().map(Err));
        }
        for (name, plugin) in chosen {
            outcomes.push(self.update(name, plugin).await);
        }
        let has_failed = outcomes.iter().any(Result::is_err);
        let text =
            Vec::from_iter(outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(|error| format!("{error:#}"))))
                .join("\n");
        ensure!(!has_failed, text);
        Ok(if text.is_empty() { "No plugin is installed.".into() } else { text })
    }
}
