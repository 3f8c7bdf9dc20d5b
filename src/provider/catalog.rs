//! Windows, prices and abilities of models: a small built-in table, under one refreshed from models.dev.
//! Both are lines of text in one format (see `catalog.txt`), so that a look-up parses only the line that it needs.

use std::{
    fmt::Write,
    io::Read,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Result, ensure};
use memchr::memmem;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::{Lenient, Model, Provider, presets::PRESETS};
use crate::{
    platform::files,
    protocol::{Effort, Protocol, Usage},
};

pub const SOURCE_URL: &str = "https://models.dev/api.json";
const BUILT_IN: &str = include_str!("catalog.txt");
const MAX_REFRESHED_BYTES: u64 = 2 << 20;

/// What is known of a model. `None` is unknown, which is not the same as no.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub images: Option<bool>,
    pub pdfs: bool,
    pub reasons: Option<bool>,
    /// Empty where unknown.
    pub efforts: Vec<Effort>,
    pub price: Option<Price>,
    /// The price of a request with more than so many input tokens.
    pub long_price: Option<(u64, Price)>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Price {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('/').map(|part| part.parse::<f64>().ok());
        let (input, output) = (parts.next()??, parts.next()??);
        let mut or_input = || parts.next().flatten().unwrap_or(input);
        Some(Self { input, output, cache_read: or_input(), cache_write: or_input() })
    }
}

impl Facts {
    fn parse(line: &str) -> Self {
        let mut fields = line.split_whitespace().skip(1);
        let mut next = || fields.next().unwrap_or("-");
        let (window, max_output, input, reasoning) = (next().parse().ok(), next().parse().ok(), next(), next());
        Self {
            window,
            max_output,
            images: Some(input != "text"),
            pdfs: input == "pdfs",
            reasons: Some(reasoning != "-"),
            efforts: reasoning.split(',').filter_map(|word| word.parse().ok()).collect(),
            price: Price::parse(next()),
            long_price: next()
                .split_once(':')
                .and_then(|(above, price)| Some((above.parse().ok()?, Price::parse(price)?))),
        }
    }

    pub(super) fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        let above = self.efforts.iter().filter(|effort| **effort >= wanted).min();
        (self.reasons != Some(false)).then(|| above.or(self.efforts.iter().max()).copied().unwrap_or(wanted))
    }

    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let long = self.long_price.filter(|(above, _)| usage.input_tokens > *above);
        let price = long.map(|(_, price)| price).or(self.price)?;
        let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, price.input),
            (usage.cached_tokens, price.cache_read),
            (usage.cache_write_tokens, price.cache_write),
            (usage.output_tokens, price.output),
        ];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6)
    }
}

#[derive(Clone)]
pub struct Catalog {
    /// Each line follows a line break.
    refreshed: Rc<str>,
}

impl Catalog {
    pub fn path(home: &Path) -> PathBuf {
        home.join("catalog.txt")
    }

    /// The refreshed table is only a cache, so one that cannot be read counts as empty.
    pub fn load(home: &Path) -> Self {
        let table = files::read_text(&Self::path(home), MAX_REFRESHED_BYTES).ok().flatten().unwrap_or_default();
        Self { refreshed: ["\n", &table].concat().into() }
    }

    /// Pairs of id and line; an id may come twice, the newer line first.
    fn lines(&self, provider: &Provider) -> impl Iterator<Item = (&str, &str)> {
        let vendor = provider.vendor;
        self.refreshed.lines().chain(BUILT_IN.lines()).filter_map(move |line| {
            Some((line.strip_prefix(vendor?)?.strip_prefix('/')?.split_whitespace().next()?, line))
        })
    }

    pub fn ids(&self, provider: &Provider) -> Vec<&str> {
        let mut ids: Vec<_> = self.lines(provider).map(|(id, _)| id).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// A dated id, such as `claude-haiku-4-5-20251001`, also finds the line without the date.
    pub fn facts(&self, provider: &Provider, id: &str) -> Option<Facts> {
        let undated =
            id.rfind("-20").filter(|at| id[*at..].chars().all(|c| c.is_ascii_digit() || c == '-')).map(|at| &id[..at]);
        let line_of = |id: &str| {
            let start = format!("\n{}/{id} ", provider.vendor?);
            let at = |table: &str| memmem::find(table.as_bytes(), start.as_bytes());
            [&self.refreshed, BUILT_IN].into_iter().find_map(|table| table[at(table)? + 1..].lines().next())
        };
        line_of(id).or_else(|| line_of(undated?)).map(Facts::parse)
    }

    pub fn model(&self, provider: Provider, id: &str) -> Model {
        let mut facts = self.facts(&provider, id).unwrap_or_default();
        facts.window = provider.context_window.or(facts.window);
        // Servers of the chat protocol each take documents in their own way, if at all.
        facts.pdfs = provider.pdfs.unwrap_or(facts.pdfs && provider.protocol != Protocol::Chat);
        Model { provider, id: id.to_owned(), facts }
    }
}

/// Turns models.dev's document into the table, for the presets' models that can call tools.
pub fn convert(document: impl Read) -> Result<String> {
    let table = Converter.deserialize(&mut serde_json::Deserializer::from_reader(document))?;
    ensure!(!table.is_empty(), "it lists no model of any known provider");
    Ok(table)
}

/// Takes the megabytes of the document one provider at a time.
struct Converter;

impl<'de> DeserializeSeed<'de> for Converter {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Converter {
    type Value = String;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object of providers")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut providers: A) -> Result<String, A::Error> {
        let mut table = String::new();
        while let Some(name) = providers.next_key::<String>()? {
            let name = if name == "google" { "gemini" } else { &name };
            if !PRESETS.iter().any(|preset| preset.name == name && !preset.key_variable.is_empty()) {
                providers.next_value::<IgnoredAny>()?;
                continue;
            }
            let provider: Value = providers.next_value()?;
            for (id, model) in provider["models"].as_object().into_iter().flatten() {
                if model["tool_call"] != false && id.chars().all(|c| c.is_ascii_graphic()) {
                    let _ = writeln!(table, "{name}/{id} {}", line(model));
                }
            }
        }
        Ok(table)
    }
}

fn line(model: &Value) -> String {
    let number = |value: &Value| if value.is_number() { value.to_string() } else { "-".into() };
    let limit = |name| number(Some(&model["limit"][name]).filter(|limit| limit.count() > 0).unwrap_or_default());
    let price =
        |cost: &Value| ["input", "output", "cache_read", "cache_write"].map(|name| number(&cost[name])).join("/");
    let takes = |wanted: &str| model["modalities"]["input"].items().iter().any(|kind| kind == wanted);
    let input = match (takes("image"), takes("pdf")) {
        (true, true) => "pdfs",
        (true, false) => "images",
        (false, _) => "text",
    };
    let levels = model["reasoning_options"].items().iter().flat_map(|option| option["values"].items());
    let levels: Vec<_> = levels.filter_map(|level| Some(level.text().parse::<Effort>().ok()?.word())).collect();
    let reasoning = match model["reasoning"].as_bool() {
        Some(true) if levels.is_empty() => "yes".into(),
        Some(true) => levels.join(","),
        _ => "-".into(),
    };
    let tier = model["cost"]["tiers"].items().iter().find(|tier| tier["tier"]["type"] == "context");
    let long = tier.map_or("-".into(), |tier| format!("{}:{}", number(&tier["tier"]["size"]), price(tier)));
    format!("{} {} {input} {reasoning} {} {long}", limit("context"), limit("output"), price(&model["cost"]))
}
