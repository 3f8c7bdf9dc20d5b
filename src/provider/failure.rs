//! Why a model call failed, whether to try again, and one sentence that tells the user what to do.

use std::time::Duration;

use serde_json::Value;

use super::{Lenient, Provider};
use crate::{net, protocol::json};

const MAX_DETAIL_CHARS: usize = 300;

/// The word "quota" is no sign of spent credit: Gemini and Cerebras use it for limits per minute.
const SPENT_CREDIT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "enforced_spend_limit_reached",
    "subscription_sharing_usage_limit_exceeded",
    "credit balance is too low",
    "used all available credits",
];
const BAD_KEY: &[&str] = &["api_key_invalid", "invalid_api_key", "incorrect api key", "authentication_error"];
const UNKNOWN_MODEL: &[&str] =
    &["model_not_found", "invalid_model", "not a valid model", "model not exist", "model_decommissioned"];
const RATE_LIMIT: &[&str] = &["rate_limit", "rate limit", "ratelimit"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "prompt is too long",
    "prompt too long",
    "exceeds the maximum number of tokens",
    "maximum context length",
    "maximum prompt length",
    "reduce the length",
    "exceed_context_size_error",
    "greater than the context length",
    "context size has been exceeded",
    "exceed context limit",
    "exceeds the available context size",
    "exceeds the context window",
];
const BEFORE_WINDOW: &[&str] =
    &["length is", "length of", "tokens allowed", "context size", "context length", "window of", "limit of", " > "];
const NO_IMAGES: &[&str] =
    &["image input", "support image", "support vision", "multimodal", "mmproj", "`image_url`", "image_url is only"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    BadKey,
    UnknownModel,
    SpentCredit,
    Overflow,
    /// In bytes, for the server or a proxy. That says nothing of the window.
    TooLarge,
    /// The request had images, and the model takes none.
    NoImages,
    /// The server could not parse the model's own tool call.
    MalformedCall,
    NeedsJinja,
    RateLimit,
    Transient,
    Cut,
    /// termigo has given up on the reply.
    Endless,
    NotAStream,
    WrongAddress,
    Rejected,
    /// For these two, the detail is a whole sentence from `net`.
    Unreachable,
    Network {
        transient: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    /// The server's own words.
    pub detail: String,
    pub retry_after: Option<Duration>,
    /// The server has said whether to try again.
    pub should_retry: Option<bool>,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.brief())
    }
}

impl From<net::Error> for Failure {
    fn from(error: net::Error) -> Self {
        let kind = if error.is_unreachable {
            FailureKind::Unreachable
        } else {
            FailureKind::Network { transient: error.transient }
        };
        Self::new(kind, error.message)
    }
}

impl Failure {
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), retry_after: None, should_retry: None }
    }

    pub fn of_sign_in(error: anyhow::Error) -> Self {
        error
            .downcast::<net::Error>()
            .map_or_else(|error| Self::new(FailureKind::BadKey, error.to_string()), Self::from)
    }

    /// From an error response, or with no status from an error inside a stream.
    pub fn from_body(status: Option<u16>, body: &str) -> Self {
        let parsed: Value = json::parse(body).unwrap_or_default();
        // Gemini's compatible endpoint wraps the object in a list.
        let root = parsed.get(0).unwrap_or(&parsed);
        let error = &root["error"];
        let places = [&error["metadata"]["raw"], &error["message"], error, &root["detail"], &root["message"]];
        let detail = places.into_iter().find_map(Value::as_str).unwrap_or(body).trim();
        let own_status = [&error["status_code"], &error["code"], &root["status"]]
            .into_iter()
            .find_map(|code| u16::try_from(code.as_u64()?).ok());
        let retry_after = error["details"].items().iter().find_map(|item| {
            Duration::try_from_secs_f64(item["retryDelay"].text().strip_suffix('s')?.parse().ok()?).ok()
        });
        // Not the whole body: Groq quotes the model's output in it.
        let signs =
            [detail, error["type"].text(), error["code"].text(), root["type"].text(), root["code"].text()].join(" ");
        let signs = format!("{signs} {}", error["details"]).to_lowercase();
        let kind = classify(status.or(own_status.filter(|code| (400..600).contains(code))), &signs);
        let detail = match status {
            Some(status) if detail.is_empty() || detail.starts_with('<') => format!("HTTP {status}"),
            _ => detail.to_owned(),
        };
        Self { retry_after, ..Self::new(kind, detail) }
    }

    pub fn is_transient(&self) -> bool {
        use FailureKind::{Cut, MalformedCall, Network, RateLimit, Transient, Unreachable};
        matches!(self.kind, RateLimit | Transient | Cut | MalformedCall | Unreachable | Network { transient: true })
    }

    pub fn is_worth_retrying(&self) -> bool {
        match self.should_retry {
            Some(true) => self.is_transient() || self.kind == FailureKind::Rejected,
            Some(false) => false,
            None => self.is_transient(),
        }
    }

    /// The model's window in tokens, where an overflow names it.
    pub fn window(&self) -> Option<u64> {
        let detail = self.detail.to_lowercase().replace(',', "");
        let number = |lead: &&str| {
            let rest = detail.split_once(lead)?.1.trim_start_matches([' ', '(']);
            rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok().filter(|tokens| *tokens >= 256)
        };
        BEFORE_WINDOW.iter().find_map(number)
    }

    pub fn may_be_about_images(&self) -> bool {
        matches!(self.kind, FailureKind::NoImages | FailureKind::TooLarge)
            || (self.kind == FailureKind::Rejected && self.detail.to_lowercase().contains("image"))
    }

    /// Servers refuse one for its pages, its encryption or its kind, each in their own words.
    pub fn may_be_about_pdfs(&self) -> bool {
        matches!(
            self.kind,
            FailureKind::NoImages | FailureKind::TooLarge | FailureKind::Rejected | FailureKind::Overflow
        )
    }

    /// The server's words on one line of bounded length.
    pub fn brief(&self) -> String {
        let line = self.detail.split_whitespace().collect::<Vec<_>>().join(" ");
        let kept: String = line.chars().take(MAX_DETAIL_CHARS).collect();
        if kept.len() < line.len() { kept + "..." } else { kept.trim_end_matches('.').to_owned() }
    }

    pub fn listing_sentence(&self, provider: &Provider, status: u16) -> String {
        let remedy = match status {
            _ if self.kind == FailureKind::BadKey => return provider.key_problem(),
            403 => "check what the key may do, and whether your region is served",
            402 | 429 => "check your credit and rate limit there",
            500.. => "it seems to be down, so try again later",
            _ => "check its base_url, unless it just has no list; a model that you name needs none",
        };
        let said = Some(self.brief()).filter(|said| !said.starts_with("HTTP ")).map(|said| format!(": {said}"));
        format!("{} does not list its models (HTTP {status}{}); {remedy}", provider.name, said.unwrap_or_default())
    }

    /// `resuming` is what picks the turn up again.
    pub fn sentence(&self, provider: &Provider, model: &str, resuming: &str) -> String {
        let (name, detail) = (&provider.name, self.brief());
        let wait = self.retry_after.map_or("later".into(), |delay| format!("in {} s", delay.as_secs().max(1)));
        match self.kind {
            // A server that speaks of the key may quote it.
            FailureKind::BadKey
                if detail.starts_with("HTTP ")
                    || ["key", "token", "authentication"].iter().any(|word| detail.to_lowercase().contains(word)) =>
            {
                provider.key_problem()
            }
            FailureKind::BadKey => format!("{} (it says: {detail})", provider.key_problem()),
            FailureKind::UnknownModel => {
                format!("{name} has no model {model}; pick one from `termigo models {name}` and pass it with -m")
            }
            FailureKind::SpentCredit if provider.login.is_some() => format!(
                "your {name} plan is used up for now, and no paid key is used in its place; wait or change the model, then continue with {resuming}"
            ),
            FailureKind::SpentCredit => format!(
                "your {name} credit or spending limit is used up; add credit there or change the model, then continue with {resuming}"
            ),
            FailureKind::Overflow => format!(
                "the request does not fit the context window of {model} ({detail}), and cannot be made shorter; use a larger model, or shorten the instruction files"
            ),
            FailureKind::TooLarge => {
                format!("{name} takes no request of this size ({detail}); raise that limit, or use another provider")
            }
            FailureKind::NoImages => format!("{model} takes no images ({detail}); use another model with -m"),
            FailureKind::MalformedCall => {
                format!("{model} keeps making malformed tool calls ({detail}); try again, or use another model with -m")
            }
            FailureKind::NeedsJinja => {
                format!("{name} cannot call tools as it was started; restart llama-server with --jinja")
            }
            FailureKind::RateLimit => {
                format!("{name} is limiting your rate ({detail}); continue {wait} with {resuming}")
            }
            FailureKind::Transient | FailureKind::Cut => {
                format!("{name} failed to answer ({detail}); continue {wait} with {resuming}")
            }
            FailureKind::Endless => {
                format!("gave up on the reply of {model} ({detail}); ask for less, or use another model with -m")
            }
            FailureKind::NotAStream => format!(
                "{name} answered with something other than a stream ({detail}); check its base_url and protocol, and that this network needs no sign-in"
            ),
            FailureKind::WrongAddress => format!(
                "{name} has no {} API at its address ({detail}); check its base_url, which usually ends in /v1",
                provider.protocol
            ),
            FailureKind::Rejected => {
                format!("{name} refused the request ({detail}); correct that, or use another model with -m")
            }
            FailureKind::Network { transient: false } => detail,
            FailureKind::Unreachable | FailureKind::Network { .. } => {
                format!("{detail}; continue later with {resuming}")
            }
        }
    }
}

fn classify(status: Option<u16>, signs: &str) -> FailureKind {
    let has = |phrases: &[&str]| phrases.iter().any(|phrase| signs.contains(phrase));
    match status {
        _ if status == Some(402) || has(SPENT_CREDIT) => FailureKind::SpentCredit,
        _ if status == Some(401) || has(BAD_KEY) => FailureKind::BadKey,
        _ if has(&["tool_use_failed", "failed to parse tool call"]) => FailureKind::MalformedCall,
        // One request that is larger than the limit per minute never goes through.
        Some(413) if has(RATE_LIMIT) => FailureKind::Rejected,
        _ if status == Some(429) || has(RATE_LIMIT) => FailureKind::RateLimit,
        _ if has(OVERFLOW) => FailureKind::Overflow,
        Some(413) if has(&["token"]) => FailureKind::Overflow,
        Some(413) => FailureKind::TooLarge,
        _ if has(&["--jinja"]) => FailureKind::NeedsJinja,
        _ if has(UNKNOWN_MODEL) => FailureKind::UnknownModel,
        _ if has(NO_IMAGES) => FailureKind::NoImages,
        Some(404) if has(&["model"]) => FailureKind::UnknownModel,
        Some(300..400 | 404 | 405) => FailureKind::WrongAddress,
        Some(status) if net::is_transient_status(status) => FailureKind::Transient,
        None if !has(&["invalid"]) => FailureKind::Transient,
        _ => FailureKind::Rejected,
    }
}
