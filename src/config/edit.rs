//! Changes to the user's config file that keep its comments and layout, and never leave it invalid.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

use super::{ConfigFile, Url, merge, split_login, user_config_path};
use crate::{
    platform::files,
    protocol::{Lenient, json},
};

/// Settings that are lists, which `add` may start.
const LISTS: &[&str] =
    &["permissions.allow", "permissions.ask", "permissions.deny", "pass_env", "checks", "fallback", "sandbox_writable"];

pub struct Editor {
    path: PathBuf,
    file: ConfigFile,
}

impl Editor {
    pub fn open(home: &Path) -> Result<Self> {
        let path = user_config_path(home);
        let file = ConfigFile::read(&path)?;
        file.parse()?;
        Ok(Self { path, file })
    }

    pub fn save_one(home: &Path, key: &str, text: &str) -> Result<()> {
        let mut editor = Self::open(home)?;
        editor.set(key, text).and_then(|()| editor.save())
    }

    /// The settings without secrets, and the keys that were left out for that reason.
    pub fn export(&self) -> Result<(Value, Vec<String>)> {
        let mut settings = self.file.checked()?;
        let mut withheld = Vec::new();
        for (name, provider) in settings.get_mut("providers").and_then(Value::as_object_mut).into_iter().flatten() {
            if provider["base_url"].as_str().is_some_and(|address| Url::secrets(address).next().is_some()) {
                provider.as_object_mut().and_then(|provider| provider.shift_remove("base_url"));
                withheld.push(format!("providers.{name}.base_url"));
            }
            withhold_headers(provider, &format!("providers.{name}"), &mut withheld);
        }
        settings.get_mut("traces").into_iter().for_each(|traces| withhold_headers(traces, "traces", &mut withheld));
        if let Some(databases) = settings.get_mut("databases").and_then(Value::as_object_mut) {
            databases.retain(|name, address| {
                let address = address.as_str().unwrap_or_default();
                let password = split_login(address).1.filter(|password| !is_only_a_variable(password));
                let is_secret = password.is_some() || address.contains("password=");
                withheld.extend(is_secret.then(|| format!("databases.{name}")));
                !is_secret
            });
        }
        Ok((settings, withheld))
    }

    /// Takes `text` as JSON where the setting wants a number, list or object, and as it stands otherwise.
    pub fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let parsed = json::parse::<Value>(text).ok();
        if LISTS.contains(&key) && !parsed.as_ref().is_some_and(Value::is_array) {
            return self.put(key, &vec![text].into());
        }
        match parsed {
            Some(value) => self.put(key, &value).or_else(|error| self.put(key, &text.into()).map_err(|_| error)),
            None => self.put(key, &text.into()),
        }
    }

    pub fn add(&mut self, key: &str, item: &str) -> Result<()> {
        let mut list = self.list(key)?;
        merge(&mut list, vec![item].into());
        self.put(key, &list)
    }

    pub fn remove(&mut self, key: &str, item: &str) -> Result<()> {
        let list = self.list(key)?;
        let items = list.as_array().map_or(&[][..], Vec::as_slice);
        ensure!(items.iter().any(|other| other == item), "{key} does not hold {item}; see `termigo config get {key}`");
        self.put(key, &items.iter().filter(|other| *other != item).cloned().collect())
    }

    fn list(&self, key: &str) -> Result<Value> {
        ensure!(LISTS.contains(&key), "{key} is not a list; the lists are {}", LISTS.join(", "));
        Ok(lookup(&self.file.checked()?, key).cloned().unwrap_or(Value::Array(Vec::new())))
    }

    /// Works on a file with other mistakes in it too, so that they can be removed one by one.
    pub fn unset(&mut self, key: &str) -> Result<()> {
        let root = CstRootNode::parse(&self.file.text, &Default::default())?;
        let (mut object, mut found) = (root.object_value(), None);
        for name in key.split('.') {
            found = object.and_then(|object| property(&object, name));
            object = found.as_ref().and_then(CstObjectProp::object_value);
        }
        found.with_context(|| format!("{key} is not set"))?.remove();
        self.file.text = root.to_string();
        Ok(())
    }

    /// Lays the settings of another file over these.
    pub fn import(&mut self, other: &ConfigFile) -> Result<()> {
        let mut merged = self.file.checked()?;
        merge(&mut merged, other.checked()?);
        let root = CstRootNode::parse(&self.file.text, &Default::default())?;
        update(&root.object_value_or_set(), &merged);
        self.adopt(&root)
    }

    pub fn save(&self) -> Result<()> {
        let is_whole = !self.file.text.contains(char::REPLACEMENT_CHARACTER);
        ensure!(is_whole, "{} has bytes that would be lost, so nothing was changed; save it as UTF-8", self.file.name);
        files::write_private(&self.path, self.file.text.as_bytes())
            .with_context(|| format!("cannot write {}", self.file.name))
    }

    fn put(&mut self, key: &str, value: &Value) -> Result<()> {
        if key.split('.').any(str::is_empty) {
            bail!("{key:?} is not a key; one looks like providers.lab.base_url");
        }
        let nested = key.rsplit('.').fold(value.clone(), |inner, name| Value::from_iter([(name, inner)]));
        let root = CstRootNode::parse(&self.file.text, &Default::default())?;
        update(&root.object_value_or_set(), &nested);
        self.adopt(&root)
    }

    fn adopt(&mut self, root: &CstRootNode) -> Result<()> {
        let changed = ConfigFile { name: self.file.name.clone(), text: root.to_string() };
        changed.checked().context("nothing was changed")?;
        self.file = changed;
        Ok(())
    }
}

/// Any header may carry a token. One that names a variable does not hold it.
fn withhold_headers(owner: &mut Value, key: &str, withheld: &mut Vec<String>) {
    if let Some(headers) = owner.get_mut("headers").and_then(Value::as_object_mut) {
        headers.retain(|header, value| {
            let indirect = value.as_str().is_some_and(is_only_a_variable);
            withheld.extend((!indirect).then(|| format!("{key}.headers.{header}")));
            indirect
        });
    }
}

/// Sets or removes the entry of that name in any JSON file, and keeps the rest as it is written. The entries are an
/// object or a list, under `section` or as the whole file. Returns whether it was there.
pub fn put_entry(file: &mut ConfigFile, section: &str, name: &str, value: Option<&Value>) -> Result<bool> {
    let is_bare =
        file.json()?.fields().any(|(_, entry)| entry.at("command").is_string() || entry.at("url").is_string());
    let root = CstRootNode::parse(&file.text, &Default::default())?;
    let own = root.object_value().and_then(|top| property(&top, section));
    let was_there = if let Some(list) = root.array_value().or(own.as_ref().and_then(CstObjectProp::array_value)) {
        let old =
            list.elements().into_iter().find(|entry| entry.to_serde_value().is_some_and(|it| it.at("name") == name));
        let named = |value: &Value| {
            [("name".into(), name.into())].into_iter().chain(value.as_object().cloned().unwrap_or_default()).collect()
        };
        value.into_iter().for_each(|value| drop(list.append(to_input(&Value::Object(named(value))))));
        old.map(|entry| entry.remove()).is_some()
    } else {
        let top = root.object_value_or_set();
        let entries = own.map_or_else(
            || if is_bare { top.clone() } else { top.object_value_or_set(section) },
            |it| it.object_value_or_set(),
        );
        let was_there = property(&entries, name).map(CstObjectProp::remove).is_some();
        value.into_iter().for_each(|value| drop(entries.append(name, to_input(value))));
        was_there
    };
    file.text = root.to_string();
    Ok(was_there)
}

/// `${NAME}`, alone or after a scheme such as `Bearer`.
fn is_only_a_variable(value: &str) -> bool {
    let (scheme, name) = value.strip_suffix('}').and_then(|start| start.split_once("${")).unwrap_or_default();
    let is_scheme = scheme.len() <= 8 && scheme.trim_end().chars().all(|letter| letter.is_ascii_alphabetic());
    is_scheme && !name.is_empty() && !name.contains('}')
}

pub fn lookup<'a>(settings: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(settings, |value, name| value.get(name.to_lowercase()))
}

fn property(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    let is_named = |property: &CstObjectProp| {
        property.name().and_then(|own| own.decoded_value().ok()).is_some_and(|own| own.eq_ignore_ascii_case(name))
    };
    object.properties().into_iter().find(is_named)
}

/// Touches only the values that differ, so that the comments in the others stay.
fn update(object: &CstObject, changes: &Value) {
    for (name, value) in changes.as_object().into_iter().flatten() {
        match property(object, name) {
            None => drop(object.append(name, to_input(value))),
            Some(property) if value.is_object() => update(&property.object_value_or_set(), value),
            Some(property) if property.to_serde_value().as_ref() == Some(value) => {}
            Some(property) => property.set_value(to_input(value)),
        }
    }
}

fn to_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_input).collect()),
        Value::Object(map) => CstInputValue::Object(map.iter().map(|(k, v)| (k.clone(), to_input(v))).collect()),
    }
}
