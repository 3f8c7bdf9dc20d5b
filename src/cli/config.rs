//! `termigo config`, so that nobody has to edit JSON on a phone.

use std::{io, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{
    Usage,
    subcommand::{Given, Subcommand},
};
use crate::{
    config::{
        self, ConfigFile, Keys,
        edit::{Editor, lookup},
    },
    front::{
        EXIT_DONE,
        terminal::{self, remark, say},
    },
    platform::{self, files},
};

pub const CONFIG: Subcommand = Subcommand {
    name: "config",
    about: "settings and keys",
    words: &[
        ("get [KEY]", "show settings"),
        ("set KEY VALUE", "as in: set approval ask"),
        ("unset KEY", "back to the default"),
        ("add KEY ITEM", "add to a list"),
        ("remove KEY ITEM", "take from a list"),
        ("export", "print, without secrets"),
        ("import FILE", "merge in; - is stdin"),
        ("set-key PROVIDER", "store one, typed unseen"),
        ("unset-key PROVIDER", "forget it"),
        ("grants [clear]", "rules saved here"),
        ("path", "where the file is"),
    ],
    run: |given| Box::pin(async { run(given).map(|()| EXIT_DONE) }),
};

fn run(given: &Given) -> Result<()> {
    let home = platform::termigo_home()?;
    let change = |change: &dyn Fn(&mut Editor) -> Result<()>| {
        let mut editor = Editor::open(&home)?;
        change(&mut editor)?;
        editor.save()
    };
    match given.operands().as_slice() {
        [] => Ok(say(&CONFIG.help())?),
        ["get" | "export" | "list"] => show(&home, None),
        ["get", key] => show(&home, Some(key)),
        ["set", key, value] => change(&|editor| editor.set(key, value)),
        ["unset", key] => change(&|editor| editor.unset(key)),
        ["add", key, item] => change(&|editor| editor.add(key, item)),
        ["remove", key, item] => change(&|editor| editor.remove(key, item)),
        ["import", source] => change(&|editor| editor.import(&read_import(source)?)),
        ["set-key", provider] => set_key(provider),
        ["set-key", ..] => {
            bail!(Usage("give only the provider; the key is asked for, to keep it out of your shell's history".into()))
        }
        ["unset-key", provider] => {
            let (keys, provider) = (Keys::load(&home)?, provider.to_lowercase());
            ensure!(keys.get(&provider).is_some(), "no key is stored for {provider}");
            Keys::store(&home, &provider, None)
        }
        ["grants"] => super::site()?.project.saved_rules().iter().try_for_each(|rule| Ok(say(&rule.to_string())?)),
        ["grants", "clear"] => super::site()?.project.forget_rules(),
        ["path"] => Ok(say(&config::user_config_path(&home).display().to_string())?),
        _ => bail!(given.misuse()),
    }
}

fn show(home: &Path, key: Option<&str>) -> Result<()> {
    let (settings, withheld) = Editor::open(home)?.export()?;
    let withheld: Vec<_> =
        withheld.iter().filter(|name| name.starts_with(&key.unwrap_or_default().to_lowercase())).collect();
    withheld.iter().for_each(|name| remark(&format!("! left out {name}, which may hold a secret")));
    let text = match key.map_or(Some(&settings), |key| lookup(&settings, key)) {
        Some(Value::String(text)) => text.clone(),
        Some(value) => serde_json::to_string_pretty(value)?,
        None if withheld.is_empty() => bail!("{} is not set", key.unwrap_or_default()),
        None => return Ok(()),
    };
    Ok(say(&text)?)
}

fn read_import(source: &str) -> Result<ConfigFile> {
    if source == "-" {
        let bytes = files::read_limited(io::stdin(), config::MAX_CONFIG_BYTES).context("cannot read standard input")?;
        return Ok(ConfigFile { name: "stdin".into(), text: files::decode(&bytes) });
    }
    ensure!(Path::new(source).exists(), "there is no file {source}");
    ConfigFile::read(Path::new(source))
}

fn set_key(provider: &str) -> Result<()> {
    let site = super::site()?;
    let name = site.models()?.registry.provider(provider)?.name;
    let typed = terminal::read_secret(&format!("Key for {name}: ")).unwrap_or_default();
    Keys::store(&site.home, &name, Some(Keys::clean(&typed)?))?;
    remark(&format!("Stored the key for {name}."));
    Ok(())
}
