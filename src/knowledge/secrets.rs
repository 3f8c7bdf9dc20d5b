//! Keeping credentials out of files that are read to a model in every later session, and may well be committed.

use anyhow::{Result, ensure};
use regex::bytes::RegexBuilder;

use crate::config::{REDACTED, Redactor};

/// Vendors' prefixes, private keys, web tokens, a password in a URL, and a value with a digit after a telling word.
const SHAPES: &str = r#"(?x)
    \b(sk|pk|rk|gsk|tvly|xai|hf|npm|glpat|gh[pousr]|github_pat|xox[a-z])[-_][\w-]*[0-9][\w-]{12,}
  | \b(AKIA|ASIA)[0-9A-Z]{16} | \bAIza[\w-]{30} | \beyJ[\w-]{10,}\.[\w-]{10,}\. | PRIVATE\ KEY-----
  | ://[^\s/:@]+:[^\s@$<*{][^\s@]*@
  | (?i:pass(word|wd|phrase)|secret|token|(api|access|private)[\ _-]?key|bearer)\w*["']?\s*(?i:[:=]|\sis\s|\s)\s*["']?
    ([^\s$<{./~(\[`][^\s/]*[A-Za-z][^\s/]*[0-9][^\s/]{3,} | [^\s$<{./~(\[`][^\s/]{4,}[A-Za-z][0-9])
  | (?i:pass(word|wd|phrase))\w*["']?(=|\s*:\s*["']|\s*=\s*["']|\sis\s["'])[^\s$<{*]{4,}"#;

pub fn refuse_secrets(text: &str, redactor: &Redactor) -> Result<()> {
    let is_known = redactor.redact(text.into()).contains(REDACTED);
    let shapes = RegexBuilder::new(SHAPES).unicode(false).build()?;
    ensure!(
        !is_known && !shapes.is_match(text.as_bytes()),
        "not saved, as it seems to hold a key or a password; say where the secret is kept, and not what it is"
    );
    Ok(())
}
