//! The words in code and prose, and ranking a few texts by them.

/// They say nothing about what is sought.
const STOP_WORDS: &str = "a an and are as at be by can do does for from how i if in into is it its me my of on or so that the their then there this to was we what when where which who why will with you";

/// Words that start alike for so many letters count as one, which serves for a stem in many languages.
const STEM_LETTERS: usize = 5;

/// From here on, scripts put no spaces between words.
const FIRST_UNSPACED: char = '\u{2e80}';

/// Runs of letters, digits and underscores.
pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|letter| !is_identifier(letter));
        let (word, after) = rest.split_at(rest.find(|letter| !is_identifier(letter)).unwrap_or(rest.len()));
        rest = after;
        (!word.is_empty()).then_some(word)
    })
}

#[inline(always)]
pub fn is_identifier(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || (!letter.is_ascii() && letter.is_alphanumeric())
}

/// `parseHTTPRequest_v2` has `parse`, `HTTP`, `Request` and `v2`.
pub fn parts(identifier: &str) -> impl Iterator<Item = &str> {
    let mut rest = identifier;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches('_');
        let (bytes, mut letters) = (rest.as_bytes(), rest.char_indices());
        let is_unspaced = letters.next()?.1 >= FIRST_UNSPACED;
        let starts_part = |(at, letter): &(usize, char)| {
            let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
            let is_hump = letter.is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || is_lower(at + 1));
            is_hump || is_unspaced || *letter == '_' || *letter >= FIRST_UNSPACED
        };
        let (part, after) = rest.split_at(letters.find(starts_part).map_or(rest.len(), |(at, _)| at));
        rest = after;
        Some(part)
    })
}

pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.split(' ').any(|stop| stop.eq_ignore_ascii_case(word))
}

fn stem(word: &str) -> String {
    let mut stem: String = word.chars().flat_map(char::to_lowercase).take(STEM_LETTERS).collect();
    stem.truncate(stem.trim_end_matches(['s', 'e']).len().max(stem.len().min(3)));
    stem
}

/// How well each text answers the query, or 0. A word counts for more the fewer of the texts have it.
pub fn relevance(query: &str, texts: &[&str]) -> Vec<f32> {
    let mut wanted: Vec<_> = identifiers(query).flat_map(parts).filter(|word| !is_stop_word(word)).map(stem).collect();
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
