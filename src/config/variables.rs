//! `${VARIABLE}` in a setting.

use std::env;

use anyhow::{Context, Result, ensure};

pub const SEARCH_KEY_VARIABLE: &str = "TAVILY_API_KEY";

pub fn variables_in(value: &str) -> impl Iterator<Item = &str> {
    value.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

pub fn expand(value: &str) -> Result<String> {
    variables_in(value).try_fold(value.to_owned(), |text, name| {
        ensure!(!name.is_empty() && !name.contains(['=', '\0']), "${{{name}}} names no variable");
        let found =
            env::var(name).ok().with_context(|| format!("{name} is not set; export it, or change the setting"))?;
        Ok(text.replace(&format!("${{{name}}}"), found.trim()))
    })
}
