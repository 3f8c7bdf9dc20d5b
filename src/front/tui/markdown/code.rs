//! Light colouring of code, a line at a time: comments, strings, numbers and the keywords that languages share.

use crate::front::tui::{line::Line, theme::Role};

const KEYWORDS: &str = "and as async await break case catch class const continue def defer do done elif else enum esac \
    except export extends false False fi finally fn for from fun func function if impl import in interface lambda let \
    local loop match mod mut new nil None not null or package private pub public raise return static struct switch \
    then throw trait true True try type use val var void where while with yield";

const SLASHES: &str = "rust rs c h cpp c++ cc java kotlin kt go js jsx javascript ts tsx typescript swift cs csharp php \
    zig dart scala json jsonc";
const HASH: &str = "python py sh bash zsh shell ruby rb perl toml yaml yml make makefile dockerfile ini r nix";
const DASHES: &str = "sql lua haskell";

#[derive(Clone, Copy)]
pub enum Language {
    Unknown,
    Diff,
    Code { comment: &'static str, quotes: &'static str },
}

impl Language {
    /// Takes what follows the opening fence.
    pub fn named(info: &str) -> Self {
        let name = info.split([' ', ',', ':']).next().unwrap_or_default().to_lowercase();
        // In Rust a single quote also starts a lifetime.
        let quotes = if matches!(name.as_str(), "rust" | "rs") { "\"" } else { "\"'`" };
        match [(SLASHES, "//"), (HASH, "#"), (DASHES, "--")].into_iter().find(|(names, _)| has(names, &name)) {
            Some((_, comment)) => Self::Code { comment, quotes },
            None if has("diff patch", &name) => Self::Diff,
            None => Self::Unknown,
        }
    }

    pub fn colour(self, text: &str) -> Line {
        let (comment, quotes) = match self {
            Self::Code { comment, quotes } => (comment, quotes),
            Self::Diff if text.starts_with('+') => return Line::of(text, Role::Good),
            Self::Diff if text.starts_with('-') => return Line::of(text, Role::Bad),
            Self::Diff | Self::Unknown => return Line::of(text, Role::Plain),
        };
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let (mut line, mut rest) = (Line::default(), text);
        while let Some(first) = rest.chars().next() {
            let before = line.text().chars().next_back().unwrap_or(' ');
            let (length, role) = match first {
                _ if rest.starts_with(comment) && before == ' ' => (rest.len(), Role::Dim),
                _ if quotes.contains(first) => (quoted_length(rest, first), Role::Literal),
                _ if is_in_word(first) => {
                    let word = rest.split(|letter| !is_in_word(letter)).next().unwrap_or(rest);
                    let is_keyword = !".-/".contains(before) && has(KEYWORDS, word);
                    let role = if first.is_ascii_digit() {
                        Role::Literal
                    } else if is_keyword {
                        Role::Keyword
                    } else {
                        Role::Plain
                    };
                    (word.len(), role)
                }
                _ => (first.len_utf8(), Role::Plain),
            };
            line.push(&rest[..length], role);
            rest = &rest[length..];
        }
        line
    }
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut is_escaped = true;
    let closing = text.find(|letter| {
        let closes = letter == quote && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        closes
    });
    closing.map_or(text.len(), |at| at + 1)
}
