//! A unified diff of two views, at the cost of the stretch in which they differ.

use std::fmt;

use imara_diff::{Algorithm, BasicLineDiffPrinter, Diff, InternedInput, Token, UnifiedDiffConfig, UnifiedDiffPrinter};
use memchr::{memchr_iter, memrchr_iter};

const CONTEXT_LINES: u32 = 2;

/// Equal lines that stay at either end, for the context and for a hunk to slide into.
const MARGIN_LINES: usize = 20;

/// Each takes some hundred bytes while it is compared.
const MAX_LINES: u32 = 200_000;

pub fn diff(before: &str, after: &str) -> String {
    let remark = || format!("[too many lines to compare: {} become {}]\n", count_lines(before), count_lines(after));
    hunks(before, after, [0, 0]).unwrap_or_else(remark)
}

fn count_lines(text: &str) -> u32 {
    memchr_iter(b'\n', text.as_bytes()).count() as u32
}

/// So many lines have come before each.
fn hunks(before: &str, after: &str, above: [u32; 2]) -> Option<String> {
    let (skipped, before, after) = differing(before, after);
    let above = above.map(|lines| lines + skipped);
    if count_lines(before).max(count_lines(after)) > MAX_LINES {
        let [(old, old_rest), (new, new_rest)] = halves(before, after)?;
        let below = [above[0] + count_lines(old), above[1] + count_lines(new)];
        return Some(hunks(old, new, above)? + &hunks(old_rest, new_rest, below)?);
    }
    // Histogram gives nicer hunks, but takes quadratic time where every other line differs.
    let input = InternedInput::new(before, after);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let mut config = UnifiedDiffConfig::default();
    config.context_len(CONTEXT_LINES);
    Some(diff.unified_diff(&Shifted(BasicLineDiffPrinter(&input.interner), above), config, &input).to_string())
}

/// Both texts, parted within the middle lines of the first, if the second has those too.
fn halves<'a>(before: &'a str, after: &'a str) -> Option<[(&'a str, &'a str); 2]> {
    let middle = before.len() / 2;
    let mut ends = memchr_iter(b'\n', &before.as_bytes()[middle..]).map(|at| middle + at);
    let (start, cut, end) = (ends.next()?, ends.nth(MARGIN_LINES)? + 1, ends.nth(MARGIN_LINES)?);
    let from = after.floor_char_boundary(start.saturating_sub(before.len().abs_diff(after.len())));
    let found = from + after[from..].find(&before[start..=end])?;
    Some([before.split_at(cut), after.split_at(found + cut - start)])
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
    let skipped = count_lines(&before[..start]);
    (skipped, &before[start..before.len() - tail], &after[start..after.len() - tail])
}

/// Counts so many lines on.
struct Shifted<'a>(BasicLineDiffPrinter<'a, str>, [u32; 2]);

impl UnifiedDiffPrinter for Shifted<'_> {
    fn display_header(&self, out: impl fmt::Write, old: u32, new: u32, old_count: u32, new_count: u32) -> fmt::Result {
        // The library shows a hunk this near the top from the first line on, but names a later one.
        let (old, new) = if old <= CONTEXT_LINES { (0, 0) } else { (old, new) };
        self.0.display_header(out, old + self.1[0], new + self.1[1], old_count, new_count)
    }

    fn display_context_token(&self, out: impl fmt::Write, token: Token) -> fmt::Result {
        self.0.display_context_token(out, token)
    }

    fn display_hunk(&self, out: impl fmt::Write, before: &[Token], after: &[Token]) -> fmt::Result {
        self.0.display_hunk(out, before, after)
    }
}
