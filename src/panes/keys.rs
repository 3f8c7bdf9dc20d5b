//! Keys as people write them, in tmux's spelling. tmux would type a name that it does not know as text.

use anyhow::{Result, ensure};

use super::FailureKind::Usage;
use crate::protocol::words::has_word;

const MAX_KEYS: usize = 1000;

/// tmux's name, and the others.
pub const NAMES: [(&str, &str); 18] = [
    ("Enter", "return cr"),
    ("Escape", "esc"),
    ("Tab", ""),
    ("BTab", "backtab"),
    ("Space", ""),
    ("BSpace", "backspace bs"),
    ("DC", "delete del"),
    ("IC", "insert ins"),
    ("Up", "arrowup"),
    ("Down", "arrowdown"),
    ("Left", "arrowleft"),
    ("Right", "arrowright"),
    ("Home", ""),
    ("End", ""),
    ("PPage", "pageup pgup page_up"),
    ("NPage", "pagedown pgdn page_down"),
    (",", "comma"),
    ("+", "plus"),
];

/// Such as `x`, `enter`, `ctrl+c`, `C-c` or `^C`.
pub fn one(given: &str) -> Result<String> {
    let (mut key, mut held) = (given, String::new());
    if let Some(letter) = given.strip_prefix('^').filter(|rest| rest.len() == 1) {
        (key, held) = (letter, "C-".into());
    }
    let unknown =
        || Usage.because(format!("{given:?} is no key; write such as x, enter, esc, up, f5, ctrl+c or alt+left"));
    while let Some((modifier, rest)) =
        key.split_once(['+', '-']).filter(|(start, rest)| !start.is_empty() && !rest.is_empty())
    {
        let modifiers = [("C-", "c ctrl control"), ("M-", "m alt meta option"), ("S-", "s shift")];
        held += modifiers.iter().find(|(_, names)| has_word(names, &modifier.to_lowercase())).ok_or_else(unknown)?.0;
        key = rest;
    }
    let lower = key.to_lowercase();
    let named = NAMES.iter().find(|(own, others)| own.eq_ignore_ascii_case(key) || has_word(others, &lower));
    let is_function = matches!(lower.strip_prefix('f').map(str::parse), Some(Ok(1..=12u8))) && !lower.starts_with("f0");
    let is_letter = key.chars().count() == 1 && !key.contains(char::is_control);
    Ok(match named {
        Some(("Tab", _)) if held == "S-" => "BTab".into(),
        Some((name, _)) => held + name,
        None if is_function => held + &key.to_uppercase(),
        None if is_letter && held.contains("C-") => held + &lower,
        None if is_letter && held.contains("S-") => held.replace("S-", "") + &key.to_uppercase(),
        None if is_letter => held + key,
        None => return Err(unknown().into()),
    })
}

/// With commas or spaces between them. `down*3` is that key three times.
pub fn sequence(given: &str, rounds: usize) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    for word in given.split([',', ' ']).filter(|word| !word.is_empty()) {
        let counted = word.rsplit_once('*').and_then(|(key, count)| Some((key, count.parse().ok()?)));
        let (key, count) = counted.filter(|(key, _)| !key.is_empty()).unwrap_or((word, 1));
        keys.extend(std::iter::repeat_n(one(key)?, count).take(MAX_KEYS + 1));
        ensure!(keys.len().saturating_mul(rounds) <= MAX_KEYS, Usage.because(format!("that is over {MAX_KEYS} keys")));
    }
    ensure!(
        !keys.is_empty() && rounds > 0,
        Usage.because("name a key, such as enter or ctrl+c; the comma's name is comma")
    );
    Ok(std::iter::repeat_n(keys, rounds).flatten().collect())
}

/// The text that they would type.
pub fn as_text(keys: &[String]) -> String {
    let typed = keys.iter().map(|key| match key.as_str() {
        "Enter" | "C-m" | "C-j" => "\n",
        "Space" => " ",
        letter if letter.chars().count() == 1 => letter,
        _ => "",
    });
    typed.collect()
}
