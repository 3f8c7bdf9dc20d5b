//! Places in a text, each found from another by looking only as far as it must.

use unicode_segmentation::UnicodeSegmentation;

/// Letters of the same class make a word. 0 is what lies between words.
pub type Class = fn(char) -> u8;

pub const ALPHANUMERIC: Class = |letter| u8::from(letter.is_alphanumeric());
pub const NON_BLANK: Class = |letter| u8::from(!letter.is_whitespace());
/// vi's: punctuation makes words of its own.
pub const VI_WORD: Class = |letter| NON_BLANK(letter) + u8::from(letter.is_alphanumeric() || letter == '_');

pub fn left(text: &str, at: usize) -> usize {
    at - text[..at].graphemes(true).next_back().map_or(0, str::len)
}

pub fn right(text: &str, at: usize) -> usize {
    at + text[at..].graphemes(true).next().map_or(0, str::len)
}

pub fn line_start(text: &str, at: usize) -> usize {
    memchr::memrchr(b'\n', &text.as_bytes()[..at]).map_or(0, |end| end + 1)
}

pub fn line_end(text: &str, at: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |length| at + length)
}

pub fn indent_end(text: &str, at: usize) -> usize {
    text.len() - text[line_start(text, at)..].trim_start_matches([' ', '\t']).len()
}

fn class_of(cell: &str, class: Class) -> u8 {
    cell.chars().next().map_or(0, class)
}

/// Past the cells from `at` on that are of the wanted class.
pub fn skip_forward(text: &str, at: usize, class: Class, wanted: u8) -> usize {
    at + text[at..].graphemes(true).take_while(|cell| class_of(cell, class) == wanted).map(str::len).sum::<usize>()
}

pub fn skip_back(text: &str, at: usize, class: Class, wanted: u8) -> usize {
    at - text[..at]
        .graphemes(true)
        .rev()
        .take_while(|cell| class_of(cell, class) == wanted)
        .map(str::len)
        .sum::<usize>()
}

pub fn class_at(text: &str, at: usize, class: Class) -> u8 {
    class_of(&text[at..], class)
}

pub fn word_start(text: &str, at: usize, class: Class) -> usize {
    let end = skip_back(text, at, class, 0);
    skip_back(text, end, class, class_at(text, left(text, end), class))
}

pub fn word_end(text: &str, at: usize, class: Class) -> usize {
    let start = skip_forward(text, at, class, 0);
    skip_forward(text, start, class, class_at(text, start, class))
}

pub fn next_word(text: &str, at: usize, class: Class) -> usize {
    skip_forward(text, skip_forward(text, at, class, class_at(text, at, class)), class, 0)
}
