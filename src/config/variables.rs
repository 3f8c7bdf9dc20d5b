//! `${VARIABLE}` in a setting.

use std::env;

use anyhow::{Context, Result, ensure};

pub const SEARCH_KEY_VARIABLE: &str = "TAVILY_API_KEY";
pub const SERVER_TOKEN_VARIABLE: &str = "TERMIGO_SERVER_TOKEN";
pub const BOT_TOKEN_VARIABLE: &str = "TELEGRAM_BOT_TOKEN";

pub fn variables_in(value: &str) -> impl Iterator<Item = &str> {
    value.split("${").skip(1).filter_map(|rest| rest.split_once('}')?.0.split(":-").next())
}

pub fn carries_secret(name: &str) -> bool {
    ["auth", "key", "token", "secret", "cookie", "password"].iter().any(|word| name.to_lowercase().contains(word))
}

pub fn expand(value: &str) -> Result<String> {
    expand_with(value, &[])
}

/// `${NAME:-DEFAULT}` is for one that may be unset. `own` come before the environment's.
pub fn expand_with(value: &str, own: &[(&str, String)]) -> Result<String> {
    let mut pieces = value.split("${");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((inner, rest)) = piece.split_once('}') else {
            text.extend(["${", piece]);
            continue;
        };
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        ensure!(!name.is_empty() && !name.contains(['=', '\0']), "${{{name}}} names no variable");
        let found = own.iter().find(|(own, _)| *own == name).map(|(_, value)| value.clone()).or(env::var(name).ok());
        let found = found.as_deref().filter(|found| !found.is_empty() || default.is_none()).or(default);
        text += found.with_context(|| format!("{name} is not set; export it, or change the setting"))?.trim();
        text += rest;
    }
    Ok(text)
}
