//! Getting the user's attention through the terminal, which also works over SSH.

use crate::platform;

/// A terminal may print a sequence that it does not know, so only those that name themselves get one.
pub fn sequence(text: &str) -> String {
    let names = ["TERM", "TERM_PROGRAM", "LC_TERMINAL"].map(|name| platform::variable(name).unwrap_or_default());
    let names = names.join(" ").to_lowercase();
    let is = |known: &[&str]| known.iter().any(|name| names.contains(name));
    let text = text.replace(char::is_control, " ");
    if is(&["tmux", "screen"]) || !is(&["iterm", "wezterm", "ghostty", "kitty", "foot"]) {
        "\x07".into()
    } else {
        format!("\x1b]9;termigo: {text}\x07")
    }
}
