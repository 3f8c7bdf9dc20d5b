//! What the index keeps of one file.

use std::{collections::HashMap, path::Path};

use foldhash::fast::FixedState;

use super::outline::{self, Definition};
use crate::{
    platform::files,
    protocol::words::{has_word, identifiers, parts},
};

/// A larger file is generated, or data.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// On average. Longer ones are minified.
const MAX_LINE_BYTES: usize = 300;
/// A longer one is a hash or the like.
const MAX_WORD_BYTES: usize = 64;

const DATA_ENDINGS: &str = "csv tsv po pot svg map snap lock sum log jsonl ipynb png jpg jpeg gif webp ico pdf zip gz jar so a o class pyc mo woff woff2 ttf db";

pub struct Source {
    pub text: String,
    language: Option<(u32, &'static outline::Language)>,
}

/// One row. The two texts are terms for FTS5.
#[derive(Default)]
pub struct Digest {
    pub names: String,
    pub body: String,
    /// Lists of `Source::symbol`s.
    pub defines: Vec<u8>,
    pub mentions: Vec<u8>,
}

impl Source {
    /// `None` for what nobody searches by its meaning.
    pub fn read(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
        if has_word(DATA_ENDINGS, ending) || name.contains("-lock.") || name.contains(".min.") {
            return None;
        }
        let text = files::read_text(path, MAX_FILE_BYTES).ok()??;
        let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count() + 10;
        let is_written = text.len() / lines <= MAX_LINE_BYTES && memchr::memchr(0, text.as_bytes()).is_none();
        is_written.then(|| Self { language: outline::language(path, &text), text })
    }

    pub fn definitions(&self) -> Vec<Definition<'_>> {
        self.language.map_or(Vec::new(), |(_, language)| language.definitions(&self.text))
    }

    /// A name as a number. The lowest bit says that it is a plain word such as `get`, which may well mean another's.
    pub fn symbol(&self, name: &str) -> u32 {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase()) || name.len() < 4 || name.starts_with("__");
        let language = self.language.map_or(0, |(number, _)| number);
        crc32fast::hash(name.as_bytes()).wrapping_add(language << 1) & !1 | u32::from(is_plain)
    }

    pub fn digest(&self, path: &Path) -> Digest {
        let (definitions, counts) = (self.definitions(), counted(&self.text));
        let mut digest = Digest { body: terms_of(&counts), ..Digest::default() };
        // First comes the name that others import it by.
        let names = [module_name(path)].into_iter().chain(definitions.iter().map(|definition| definition.name));
        if self.language.is_some() {
            digest.defines.extend(names.flat_map(|name| self.symbol(name).to_le_bytes()));
            digest.mentions.extend(counts.keys().flat_map(|word| self.symbol(word).to_le_bytes()));
        }
        definitions.iter().for_each(|definition| add_name(&mut digest.names, definition.name));
        digest
    }
}

pub fn symbols(list: &[u8]) -> impl Iterator<Item = u32> {
    list.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes))
}

fn module_name(path: &Path) -> &str {
    let stem = path.file_stem().unwrap_or_default();
    let is_folders =
        ["mod", "index", "__init__"].iter().any(|name| stem == *name) || path.extension() == Some("go".as_ref());
    if is_folders { path.parent().and_then(Path::file_name).unwrap_or(stem) } else { stem }.to_str().unwrap_or_default()
}

type Counts<'a> = HashMap<&'a str, u32, FixedState>;

fn counted(text: &str) -> Counts<'_> {
    let mut counts = Counts::with_capacity_and_hasher(text.len() / 40, FixedState::default());
    let is_word = |word: &&str| (2..=MAX_WORD_BYTES).contains(&word.len()) && !word.as_bytes()[0].is_ascii_digit();
    identifiers(text).filter(is_word).for_each(|word| *counts.entry(word).or_default() += 1);
    counts
}

pub fn terms(text: &str) -> String {
    terms_of(&counted(text))
}

/// A term is given once more each time that its count trebles. BM25 hardly tells more apart, and the index is a
/// fraction of the size.
fn terms_of(words: &Counts) -> String {
    let (mut terms, mut counts) = (String::new(), Counts::with_capacity_and_hasher(words.len(), FixedState::default()));
    for (word, count) in words {
        let mut pieces = 0;
        for part in parts(word) {
            *counts.entry(part).or_default() += count;
            pieces += 1;
        }
        // People also write `WebSocket` as one word.
        if pieces == 2 && !word.contains('_') {
            *counts.entry(word).or_default() += count;
        }
    }
    for (term, count) in counts {
        (0..=count.ilog(3)).for_each(|_| add_term(&mut terms, term));
    }
    terms
}

/// FTS5 folds the case of ASCII only.
fn add_term(terms: &mut String, term: &str) {
    if term.is_ascii() {
        terms.push_str(term)
    } else {
        terms.push_str(&term.to_lowercase())
    }
    terms.push(' ');
}

/// Its parts, and where it has several, also all of them as one term.
pub fn add_name(terms: &mut String, name: &str) {
    if parts(name).inspect(|part| add_term(terms, part)).count() > 1 && name.is_ascii() {
        terms.extend(parts(name).chain([" "]));
    }
}
