//! The words in code and prose, and ranking a few texts by them.

use super::clip;

/// They say nothing about what is sought.
const STOP_WORDS: &str = "a an and are as at be by can do does for from how i if in into is it its me my of on or so that the their then there this to was we what when where which who why will with you";

/// Words that start alike for so many letters count as one, which serves for a stem in many languages.
const STEM_LETTERS: usize = 5;

/// The rest of a longer task is a paste.
const MAX_QUERY_BYTES: usize = 16 << 10;

/// In UTF-8, the first byte of U+3000. From there on, scripts put no spaces between words.
const FIRST_UNSPACED: u8 = 0xe3;

/// Runs of letters, digits and underscores.
pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let word;
        (word, rest) = first_word(&rest[run_length(rest, false)..]);
        (!word.is_empty()).then_some(word)
    })
}

/// The identifier that a text starts with, which may be empty, and the rest.
pub fn first_word(text: &str) -> (&str, &str) {
    text.split_at(run_length(text, true))
}

/// By bytes where it can, which is several times quicker: an index reads every byte of a project.
fn run_length(text: &str, of_identifier: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 0);
    while at < bytes.len() {
        let letter =
            if bytes[at] < 0x80 { char::from(bytes[at]) } else { text[at..].chars().next().unwrap_or_default() };
        if is_identifier(letter) != of_identifier {
            break;
        }
        at += if bytes[at] < 0x80 { 1 } else { letter.len_utf8() };
    }
    at
}

#[inline(always)]
pub fn is_identifier(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || (!letter.is_ascii() && letter.is_alphanumeric())
}

/// `parseHTTPRequest_v2` has `parse`, `HTTP`, `Request` and `v2`.
pub fn parts(identifier: &str) -> impl Iterator<Item = &str> {
    let mut rest = identifier;
    std::iter::from_fn(move || {
        while let [b'_', ..] = rest.as_bytes() {
            rest = &rest[1..];
        }
        let (bytes, mut at) = (rest.as_bytes(), 1);
        let is_unspaced = *bytes.first()? >= FIRST_UNSPACED;
        while at < bytes.len() {
            let ends_acronym = || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
            let starts_part = match bytes[at] {
                0x80..0xc0 => false,
                b'_' | FIRST_UNSPACED.. => true,
                b'A'..=b'Z' => is_unspaced || !bytes[at - 1].is_ascii_uppercase() || ends_acronym(),
                _ => is_unspaced,
            };
            if starts_part {
                break;
            }
            at += 1;
        }
        let part;
        (part, rest) = rest.split_at(at);
        Some(part)
    })
}

pub fn is_stop_word(word: &str) -> bool {
    has_word(STOP_WORDS, word)
}

/// Whether a list with spaces between its words has this one, in any letter case.
pub fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}

fn stem(word: &str) -> String {
    let mut stem: String = word.chars().flat_map(char::to_lowercase).take(STEM_LETTERS).collect();
    stem.truncate(stem.trim_end_matches(['s', 'e']).len().max(stem.len().min(3)));
    stem
}

/// How well each text answers the query, or 0. A word counts for more the fewer of the texts have it.
pub fn relevance(query: &str, texts: &[&str]) -> Vec<f32> {
    let mut wanted: Vec<_> = identifiers(clip(query, MAX_QUERY_BYTES))
        .flat_map(parts)
        .filter(|word| !is_stop_word(word))
        .map(stem)
        .collect();
    wanted.sort_unstable();
    wanted.dedup();
    let mut holders = vec![0u32; wanted.len()];
    let found = |text: &&str| {
        let words = identifiers(text).flat_map(parts);
        let mut found: Vec<_> = words.filter_map(|word| wanted.binary_search(&stem(word)).ok()).collect();
        found.sort_unstable();
        found.dedup();
        found.iter().for_each(|word| holders[*word] += 1);
        found
    };
    let found: Vec<_> = texts.iter().map(found).collect();
    let rarity = |word: &usize| (1.0 + texts.len() as f32 / holders[*word] as f32).ln();
    found.iter().map(|words| words.iter().map(rarity).fold(0.0, |sum, rarity| sum + rarity)).collect()
}

/// The places of the scores from the highest down. Equal ones keep their order.
pub fn ranking(scores: &[f32]) -> Vec<usize> {
    let mut order: Vec<_> = (0..scores.len()).collect();
    order.sort_unstable_by(|a, b| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b)));
    order
}

/// The same, for those above 0, unless all are wanted.
pub fn matching(scores: &[f32], wants_all: bool) -> impl Iterator<Item = usize> {
    ranking(scores).into_iter().filter(move |at| wants_all || scores[*at] > 0.0)
}

/// The text before the first blank, and that after it.
pub fn split_first(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

/// The item whose number was typed, counting from 1.
pub fn pick<'a, T>(items: &'a [T], typed: &str) -> Option<&'a T> {
    items.get(typed.trim().parse::<usize>().ok()?.checked_sub(1)?)
}

/// The arguments after a slash command. A lone quote, as in "don't", is only a letter.
pub fn arguments_in(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}
