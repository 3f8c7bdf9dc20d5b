//! Words as the index sees them. SQLite would take a whole Chinese or Japanese sentence for one.

use unicode_segmentation::UnicodeSegmentation;

/// A separator to SQLite, and nothing to the eye.
const BREAK: char = '\u{200b}';

/// More only narrows a search that is already narrow.
const MAX_PHRASES: usize = 16;

pub fn separated(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    let mut separated = String::new();
    for word in text.split_word_bounds() {
        separated.extend(separated.ends_with(|last: char| !last.is_whitespace()).then_some(BREAK));
        separated.push_str(word);
    }
    separated
}

/// On one line.
pub fn joined(text: &str) -> String {
    crate::protocol::gist(&text.replace(BREAK, ""), 200)
}

/// Each word in quotes, so that none is taken for FTS5's own syntax.
pub fn phrases(words: &str) -> Vec<String> {
    let words = words.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).take(MAX_PHRASES);
    words.map(|word| format!("\"{}\"*", separated(word).replace(['"', '\0'], " "))).collect()
}
