//! Installing and updating. Nothing counts until all of it is fetched, checked, shown and agreed to.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{
    Manager, checked_name,
    fetch::{Fetched, INDEX},
    unpack,
};
use crate::{
    config::{
        ConfigFile,
        extensions::Kind,
        plugins::{self, Installed, Origin, Plugin},
    },
    hooks::Hooks,
    knowledge::library,
    platform::files,
    protocol::{Lenient, words::has_word},
};

const MANIFEST_KEYS: &str = "name version description dependencies strict skills commands agents hooks mcpservers";
const MAX_AT_ONCE: usize = 32;

struct Staged {
    name: String,
    plugin: Plugin,
    fetched: Fetched,
}

impl Manager<'_> {
    /// `wanted` is its name in a registry, unless it has an `origin`.
    async fn stage(&self, wanted: &str, origin: Option<Origin>, preferred: &str, pin: Option<&str>) -> Result<Staged> {
        let offer = origin.is_none().then(|| self.offer(wanted, preferred)).transpose()?;
        let origin = offer.as_ref().map_or(Ok(origin.unwrap_or_default()), |offer| self.origin_of(offer))?;
        let fetched = self.fetch(&origin).await?;
        let sha256 = unpack::digest(&fetched.folder)?;
        for expected in pin.into_iter().chain(offer.as_ref().and_then(|offer| offer.sha256())) {
            let fits =
                fetched.archive_digest.iter().chain([&sha256]).any(|own| own.eq_ignore_ascii_case(expected.trim()));
            ensure!(fits, "its SHA-256 is {sha256}, and not {expected}; nothing was installed");
        }
        let own = ConfigFile::read(&fetched.folder.join(".claude-plugin/plugin.json"))?.json()?;
        let is_registry = offer.is_none() && own.is_null() && fetched.folder.join(INDEX).exists();
        ensure!(
            !is_registry,
            "it is a registry; add it with `termigo plugin registry add {wanted}`, then install by name"
        );
        let mut manifest = offer.as_ref().map_or(json!({}), |offer| offer.entry.clone());
        own.fields().for_each(|(key, value)| manifest[key] = value.clone());
        manifest.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| has_word(MANIFEST_KEYS, key)));
        let name = offer.as_ref().map(|offer| offer.name()).or(manifest.at("name").filled()).unwrap_or(&fetched.name);
        let (name, registry) = (checked_name(name)?, offer.map(|offer| offer.registry).unwrap_or_default());
        Ok(Staged {
            name,
            plugin: Plugin { is_enabled: true, origin, registry, sha256, is_pinned: pin.is_some(), manifest },
            fetched,
        })
    }

    /// What it brings, and above all what will be able to run.
    pub(super) fn describe(&self, name: &str, plugin: &Plugin, root: &Path) -> Result<String> {
        let (sources, mut lines) = (plugin.sources(name, root)?, Vec::new());
        for kind in [library::Kind::Skill, library::Kind::Command, library::Kind::Agent] {
            let names = Vec::from_iter(library::of_plugin(kind, name, plugin, root).into_iter().map(|item| item.name));
            lines.extend((!names.is_empty()).then(|| format!("{}s: {}", kind.noun(), names.join(", "))));
        }
        let (hooks, notices) = Hooks::new(&sources, self.workspace)?;
        lines.extend(hooks.0.iter().map(|hook| format!("runs at {}", hook.summary())));
        for source in sources.iter().filter(|source| source.kind == Kind::Servers) {
            lines.extend(
                source.content("mcpServers")?.fields().map(|(name, entry)| format!("MCP server {name}: {entry}")),
            );
        }
        ensure!(
            !lines.is_empty() || plugin.dependencies().next().is_some(),
            "it has no skill, command, agent, hook or MCP server"
        );
        lines.extend(notices.into_iter().map(|notice| notice.replace(&format!("{}/", root.display()), "")));
        let title = format!("{name} {}", plugin.manifest.at("version").text());
        let from = if plugin.registry.is_empty() { &plugin.origin.place } else { &plugin.registry };
        Ok(format!("{}, from {from}\n{}\nSHA-256 {}", title.trim_end(), lines.join("\n"), plugin.sha256))
    }

    pub(super) async fn confirm(&self, summary: &str, question: &str) -> Result<()> {
        self.person.tell(summary);
        if self.agrees {
            return Ok(());
        }
        match self.person.ask(question, &["No".into(), "Yes".into()]).await {
            Some(said) if ["y", "yes"].contains(&said.trim().to_lowercase().as_str()) => Ok(()),
            Some(_) => bail!("nothing was changed"),
            None => bail!("nothing was changed; to agree without a question, add --yes"),
        }
    }

    pub(super) async fn install(&self, wanted: &str) -> Result<String> {
        let origin =
            self.origin(wanted).map(|origin| Origin { path: self.path.map_or(origin.path, str::to_owned), ..origin });
        let first =
            self.stage(wanted, origin, "", self.sha256).await.with_context(|| format!("cannot install {wanted}"))?;
        let is_other = |old: &Plugin| match old.registry.is_empty() {
            true => old.origin.place != first.plugin.origin.place,
            false => old.registry != first.plugin.registry,
        };
        let old = Installed::read(&self.workspace.home)?.plugins.remove(&first.name);
        let is_unpinned = old.as_ref().is_some_and(|old| old.is_pinned) && self.sha256.is_none();
        ensure!(!is_unpinned, "{} is pinned; give its next SHA-256 with --sha256, or remove it first", first.name);
        let is_taken = old.as_ref().is_some_and(is_other);
        ensure!(!is_taken, "{} is installed from another source; remove that one first", first.name);
        self.adopt(first, "Installed").await
    }

    pub(super) async fn update(&self, name: &str, old: &Plugin) -> Result<String> {
        if old.is_pinned && self.sha256.is_none() {
            return Ok(format!("{name} is pinned; give its next SHA-256 with --sha256."));
        }
        let origin = old.registry.is_empty().then(|| old.origin.clone());
        let staged = self.stage(&format!("{name}@{}", old.registry), origin, "", self.sha256).await;
        let mut staged = staged.with_context(|| format!("cannot update {name}"))?;
        if (&staged.plugin.sha256, &staged.plugin.manifest) == (&old.sha256, &old.manifest) {
            return Ok(format!("{name} is up to date."));
        }
        (staged.name, staged.plugin.is_enabled) = (name.into(), old.is_enabled);
        self.adopt(staged, "Updated").await
    }

    /// Before its folder is replaced or removed.
    pub(super) fn keep_edits(&self, name: &str, old: &Plugin) -> Result<()> {
        let folder = plugins::folder(&self.workspace.home, name);
        let digest = unpack::digest(&folder).unwrap_or_default();
        if folder.exists() && digest != old.sha256 {
            let kept = plugins::data_folder(&self.workspace.home, name).join(format!("edited-{}", fastrand::u32(..)));
            kept.parent().map_or(Ok(()), files::create_private_folder).and_then(|()| std::fs::rename(folder, &kept))?;
            self.person.tell(&format!("Its files had been changed here, and are kept in {}", kept.display()));
        }
        Ok(())
    }

    async fn adopt(&self, first: Staged, verb: &str) -> Result<String> {
        let home = &self.workspace.home;
        let (installed, mut all, mut summaries) = (Installed::read(home)?, vec![first], Vec::new());
        while let Some(Staged { name, plugin, fetched }) = all.get(summaries.len()) {
            summaries.push(self.describe(name, plugin, &fetched.folder).with_context(|| format!("cannot use {name}"))?);
            let (name, plugin) = (name.clone(), plugin.clone());
            for wanted in plugin.dependencies() {
                let needed = wanted.split('@').next().unwrap_or_default().to_lowercase();
                match installed.plugins.get(&needed) {
                    _ if all.iter().any(|staged| staged.name == needed) => {}
                    Some(there) => ensure!(there.is_enabled, "{name} needs {needed}; enable that first"),
                    None => all.push(
                        self.stage(&wanted, None, &plugin.registry, None)
                            .await
                            .with_context(|| format!("{name} needs {wanted}"))?,
                    ),
                }
                ensure!(all.len() <= MAX_AT_ONCE, "it needs more than {MAX_AT_ONCE} other plugins");
            }
        }
        self.confirm(&summaries.join("\n\n"), "Hooks and servers run with your rights. Go on?").await?;
        for Staged { name, plugin, fetched } in all.iter().rev() {
            files::create_private_folder(&plugins::data_folder(home, name))?;
            installed.plugins.get(name).map_or(Ok(()), |old| self.keep_edits(name, old))?;
            fetched.move_to(&plugins::folder(home, name))?;
            Installed::change(home, |installed| drop(installed.plugins.insert(name.clone(), plugin.clone())))?;
        }
        Ok(format!("{verb} {}.", Vec::from_iter(all.iter().map(|staged| staged.name.as_str())).join(", ")))
    }
}
