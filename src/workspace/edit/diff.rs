//! A unified diff of two views, at the cost of the stretch in which they differ.

use std::fmt;

use imara_diff::{Algorithm, BasicLineDiffPrinter, Diff, InternedInput, Token, UnifiedDiffConfig, UnifiedDiffPrinter};
use memchr::{memchr_iter, memrchr_iter};

const CONTEXT_LINES: u32 = 2;

/// Equal lines that stay at either end, for the context and for a hunk to slide into.
const MARGIN_LINES: usize = 20;

/// Each takes some hundred bytes while it is compared.
const MAX_LINES: usize = 200_000;

pub fn diff(before: &str, after: &str) -> String {
    let (skipped, before, after) = differing(before, after);
    let [old, new] = [before, after].map(|text| memchr_iter(b'\n', text.as_bytes()).count());
    if old.max(new) > MAX_LINES {
        return format!("[too many lines to compare: {old} become {new}, from line {}]\n", skipped + 1);
    }
    // Histogram gives nicer hunks, but takes quadratic time where every other line differs.
    let input = InternedInput::new(before, after);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let mut config = UnifiedDiffConfig::default();
    config.context_len(CONTEXT_LINES);
    diff.unified_diff(&Shifted(BasicLineDiffPrinter(&input.interner), skipped), config, &input).to_string()
}

/// The number of lines before the stretch, and the stretch in each.
fn differing<'a>(before: &'a str, after: &'a str) -> (u32, &'a str, &'a str) {
    let equal = |(old, new): &(&[u8], &[u8])| old == new;
    let (old, new) = (before.as_bytes(), after.as_bytes());
    let head = &old[..old.chunks(64).zip(new.chunks(64)).take_while(equal).map(|(block, _)| block.len()).sum()];
    let start = memrchr_iter(b'\n', head).nth(MARGIN_LINES).map_or(0, |at| at + 1);
    let (old, new) = (&old[head.len()..], &new[head.len()..]);
    let length: usize = old.rchunks(64).zip(new.rchunks(64)).take_while(equal).map(|(block, _)| block.len()).sum();
    let tail = memchr_iter(b'\n', &old[old.len() - length..]).nth(MARGIN_LINES).map_or(0, |at| length - at - 1);
    let skipped = memchr_iter(b'\n', &head[..start]).count() as u32;
    (skipped, &before[start..before.len() - tail], &after[start..after.len() - tail])
}

/// Counts so many lines on.
struct Shifted<'a>(BasicLineDiffPrinter<'a, str>, u32);

impl UnifiedDiffPrinter for Shifted<'_> {
    fn display_header(&self, out: impl fmt::Write, old: u32, new: u32, old_count: u32, new_count: u32) -> fmt::Result {
        // The library shows a hunk this near the top from the first line on, but names a later one.
        let (old, new) = if old <= CONTEXT_LINES { (0, 0) } else { (old, new) };
        self.0.display_header(out, old + self.1, new + self.1, old_count, new_count)
    }

    fn display_context_token(&self, out: impl fmt::Write, token: Token) -> fmt::Result {
        self.0.display_context_token(out, token)
    }

    fn display_hunk(&self, out: impl fmt::Write, before: &[Token], after: &[Token]) -> fmt::Result {
        self.0.display_hunk(out, before, after)
    }
}
