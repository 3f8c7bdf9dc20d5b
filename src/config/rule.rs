//! How a permission rule is written. What it matches is `policy`'s business.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Rule {
    /// `Bash(cargo test:*)`
    Command(String),
    /// `Read(secrets/**)`
    Read(String),
    /// `Edit(src/**)`, also written `Write(src/**)`
    Edit(String),
    /// `WebFetch(domain:example.com)`, in lower case.
    Host(String),
    /// `Sql(shop)`
    Database(String),
    /// A bare tool name, in lower case. `mcp__SERVER` and a `*` at the end stand for several.
    Tool(String),
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || {
            format!(
                "{text:?} is not a rule; write Bash(cargo test:*), Read(GLOB), Edit(GLOB), WebFetch(domain:HOST), Sql(NAME) or a tool's name"
            )
        };
        let (name, rest) = text.split_once('(').map_or((text, None), |(name, rest)| (name, Some(rest)));
        let name = name.trim().to_ascii_lowercase();
        let Some(rest) = rest else {
            return match name.as_str() {
                "bash" => Ok(Self::Command("*".into())),
                "read" => Ok(Self::Read("/**".into())),
                "edit" | "write" => Ok(Self::Edit("/**".into())),
                "webfetch" => Ok(Self::Tool("web_fetch".into())),
                "websearch" => Ok(Self::Tool("web_search".into())),
                _ if name.starts_with("mcp__") && name.ends_with('*') => Ok(Self::Tool(name)),
                _ if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) => {
                    Ok(Self::Tool(name))
                }
                _ => Err(malformed()),
            };
        };
        let pattern = rest.trim_end().strip_suffix(')').map(str::trim).filter(|pattern| !pattern.is_empty());
        let pattern = pattern.ok_or_else(malformed)?.to_owned();
        let glob = |pattern: String| match globset::Glob::new(&pattern) {
            Ok(_) => Ok(pattern),
            Err(error) => Err(format!("{text:?} has a faulty pattern: {}", error.kind())),
        };
        match name.as_str() {
            "bash" => Ok(Self::Command(pattern)),
            "read" => glob(pattern).map(Self::Read),
            "edit" | "write" => glob(pattern).map(Self::Edit),
            "webfetch" | "web_fetch" => {
                let host = pattern.to_ascii_lowercase();
                let host = host.trim_start_matches("domain:").trim_matches([' ', '[', ']']).trim_end_matches('.');
                let name = host.strip_prefix("*.").unwrap_or(host);
                let is_name = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
                let is_host = host == "*" || (is_name && !name.is_empty()) || host.parse::<std::net::IpAddr>().is_ok();
                is_host.then(|| Self::Host(host.into())).ok_or(format!(
                    "{text:?} names no host; write WebFetch(domain:example.com), with no scheme, port or path"
                ))
            }
            "mcptool" => Ok(Self::Tool(format!("mcp__{}", pattern.to_ascii_lowercase()))),
            "sql" | "run_sql" => Ok(Self::Database(pattern)),
            _ => Err(malformed()),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Command(pattern) => write!(formatter, "Bash({pattern})"),
            Self::Read(pattern) => write!(formatter, "Read({pattern})"),
            Self::Edit(pattern) => write!(formatter, "Edit({pattern})"),
            Self::Host(host) => write!(formatter, "WebFetch(domain:{host})"),
            Self::Database(name) => write!(formatter, "Sql({name})"),
            Self::Tool(name) => formatter.write_str(name),
        }
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}
