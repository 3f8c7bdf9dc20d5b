//! `termigo models`.

use std::{fs, io::BufReader};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::subcommand::{Given, Subcommand};
use crate::{
    front::{
        EXIT_DONE,
        terminal::{remark, say},
    },
    host::{Models, Site},
    net::{self, Download},
    platform::files,
    provider::{
        Model,
        catalog::{self, Catalog},
    },
};

/// Ten times its size in 2026.
const MAX_CATALOG_BYTES: u64 = 64 << 20;

pub const MODELS: Subcommand = Subcommand {
    name: "models",
    about: "models and prices",
    words: &[
        ("PROVIDER", "ask it what it has"),
        ("WORD", "filter the catalog and the\nmodels of your own servers"),
        ("--refresh", "update windows and prices\nfrom models.dev"),
        ("--json", "one object a line"),
    ],
    run: |given| Box::pin(async { run(given).await.map(|()| EXIT_DONE) }),
};

async fn run(given: &Given) -> Result<()> {
    let filters = given.operands();
    ensure!(filters.len() <= 1, given.misuse());
    let site = super::site()?;
    let mut models = site.models()?;
    if given.has("refresh") {
        refresh(&site, &models).await.context("cannot refresh the catalog, which stays as it was")?;
        models.catalog = Catalog::load(&site.home);
    }
    let filter = filters.first().map_or(String::new(), |word| word.to_lowercase());
    let found = gather(&models, &filter).await?;
    if found.is_empty() {
        bail!("no model matches {filter}; `termigo models --refresh` adds more");
    }
    let text = if given.has("json") { found.iter().map(as_json).collect::<Vec<_>>().join("\n") } else { table(&found) };
    Ok(say(&text)?)
}

async fn gather(models: &Models, filter: &str) -> Result<Vec<Model>> {
    let names = models.registry.reachable_names();
    let is_provider = names.contains(&filter);
    let mut found = Vec::new();
    for name in names.into_iter().filter(|name| !is_provider || *name == filter) {
        let provider = models.registry.provider(name)?;
        let known = models.known_of(&provider);
        let is_own =
            provider.vendor.is_none() || (provider.is_local_preset() && models.settings.providers.contains_key(name));
        if !provider.is_usable() || !(is_provider || is_own) {
            found.extend(known);
            continue;
        }
        match models.list(provider).await {
            Ok(listed) => found.extend(listed),
            Err(error) if is_provider && known.is_empty() => return Err(error),
            Err(error) => {
                remark(&format!("! {error:#}"));
                found.extend(known);
            }
        }
    }
    found.retain(|model| is_provider || model.name().to_lowercase().contains(filter));
    Ok(found)
}

async fn refresh(site: &Site, models: &Models) -> Result<()> {
    let url = models.settings.catalog_url.as_ref().map_or(catalog::SOURCE_URL, |url| &url.0);
    let target = site.home.join("catalog-download.json");
    net::download(
        &models.settings,
        &Download { url, target: &target, max_bytes: MAX_CATALOG_BYTES, sha256: None },
        &mut |_, _| {},
    )
    .await?;
    let table = catalog::convert(BufReader::new(fs::File::open(&target)?));
    fs::remove_file(&target)?;
    let table = table.context("the download is not a catalog")?;
    files::write_private(&Catalog::path(&site.home), table.as_bytes())?;
    remark(&format!("Refreshed {} models.", table.lines().count()));
    Ok(())
}

fn as_json(model: &Model) -> String {
    let (facts, price) = (&model.facts, model.facts.price);
    let object = json!({
        "model": model.name(),
        "context_window": facts.window,
        "max_output_tokens": facts.max_output,
        "input_price": price.map(|price| price.input),
        "output_price": price.map(|price| price.output),
        "usable": model.provider.is_usable(),
    });
    object.to_string()
}

/// Grouped by provider, which keeps the rows narrow enough for a phone.
fn table(models: &[Model]) -> String {
    let mut rows = vec![format!("{:<26} {:>6} $/M in,out", "model", "window")];
    for group in models.chunk_by(|a, b| a.provider.name == b.provider.name) {
        let provider = &group[0].provider;
        rows.push(format!("{}/{}", provider.name, if provider.is_usable() { "" } else { " (no key)" }));
        rows.extend(group.iter().map(|Model { id, facts, .. }| {
            let window = facts.window.map_or("?".into(), |window| format!("{}k", window / 1000));
            let price = facts.price.map_or("?".into(), |price| format!("{},{}", price.input, price.output));
            format!(" {id:<25} {window:>6} {price}")
        }));
    }
    rows.join("\n")
}
