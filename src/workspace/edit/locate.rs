//! Finding the one place that old_text means, or saying helpfully why there is none.

use std::{collections::HashMap, fmt::Write, ops::Range};

use anyhow::{Result, bail};
use memchr::memmem;

use super::tokens::{fold, is_blank, tokens};
use crate::protocol::clip;

const MAX_NAMED_LINES: usize = 10;
const MAX_SHOWN_LINES: usize = 20;
const MAX_SHOWN_LINE_BYTES: usize = 300;
/// Each is aligned by itself, and kept in memory.
const MAX_PLACES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Matching {
    Exact,
    /// Exact if possible, else forgiving whitespace and typographic quotes and dashes.
    Forgiving,
}

pub struct Found {
    pub places: Vec<Range<usize>>,
    pub is_loose: bool,
}

pub fn locate(view: &str, old: &str, new: &str, replace_all: bool, matching: Matching) -> Result<Found> {
    // Overlapping matches make an edit ambiguous too.
    let exact = starts(view, old, if replace_all { old.len() } else { 1 }, replace_all);
    let is_loose = exact.is_empty() && matching == Matching::Forgiving;
    let places = if is_loose {
        loose_places(view, old, new, replace_all)
    } else {
        exact.iter().map(|start| *start..start + old.len()).collect()
    };
    if places.is_empty() {
        bail!(explain_miss(view, old, new));
    }
    if places.len() > MAX_PLACES {
        bail!("old_text matches over {MAX_PLACES} places; use a command such as sed for that");
    }
    if places.len() > 1 && !replace_all {
        let lines: Vec<_> = line_numbers(view, &places).iter().take(MAX_NAMED_LINES).map(usize::to_string).collect();
        let count =
            if places.len() > MAX_NAMED_LINES { format!("over {MAX_NAMED_LINES}") } else { places.len().to_string() };
        bail!(
            "old_text matches {count} places (lines {}); add surrounding lines to single one out, or set replace_all",
            lines.join(", ")
        );
    }
    Ok(Found { places, is_loose })
}

fn starts(text: &str, wanted: &str, step: usize, wants_all: bool) -> Vec<usize> {
    let finder = memmem::Finder::new(wanted);
    let next = |from: usize| Some(from + finder.find(text.as_bytes().get(from..)?)?);
    let found = std::iter::successors(next(0), |start| next(start + step.max(1)));
    found.take(1 + if wants_all { MAX_PLACES } else { MAX_NAMED_LINES }).collect()
}

fn loose_places(view: &str, old: &str, new: &str, replace_all: bool) -> Vec<Range<usize>> {
    if old.trim().is_empty() {
        return Vec::new();
    }
    let (mut folded, wanted) = (fold(view), fold(old));
    if old.ends_with('\n') && !view.ends_with('\n') {
        folded.push_str("\n ");
    }
    let length = tokens(old).count();
    let mut places: Vec<Range<usize>> = Vec::new();
    // One pass serves all matches: `ahead` is at the token that follows `position` in the folded text.
    let (mut ahead, mut position) = (tokens(view).peekable(), 0);
    for start in starts(&folded, &wanted, if replace_all { wanted.len() - 1 } else { 1 }, replace_all) {
        let passed = memchr::memchr_iter(b' ', &folded.as_bytes()[position..start]).count();
        ahead.by_ref().take(passed).for_each(drop);
        position = start;
        let Some(first) = ahead.peek().map(|token| token.start) else { break };
        let end = tokens(&view[first..]).nth(length - 1).map_or(view.len(), |token| first + token.end);

        // The blanks around the match belong to it where old_text has some, and so does an indentation that old_text
        // has left out of all its lines.
        let before = view[..first].trim_end_matches(is_blank);
        let starts_line = (before.is_empty() || before.ends_with('\n')) && !old.starts_with('\n');
        let is_outdented = starts_line && is_outdented(&view[before.len()..end], old, new);
        let start = if is_outdented || old.starts_with(is_blank) { before.len() } else { first };
        let end =
            if old.ends_with(is_blank) { view.len() - view[end..].trim_start_matches(is_blank).len() } else { end };
        let earlier_end = places.last().filter(|_| replace_all).map_or(0, |place| place.end);
        places.push(start.max(earlier_end)..end);
    }
    places
}

/// Tells a block that was given without its indentation from one that merely starts at its first word.
fn is_outdented(found: &str, old: &str, new: &str) -> bool {
    let width = |line: &str| {
        line.chars()
            .take_while(|letter| is_blank(*letter))
            .map(|blank| if blank == '\t' { 4 } else { 1 })
            .sum::<usize>()
    };
    let later = |text: &str| text.lines().skip(1).filter(|line| !line.trim().is_empty()).map(width).collect::<Vec<_>>();
    match later(old) {
        widths if widths.is_empty() => later(new).iter().any(|own| *own < width(found)),
        widths => widths != later(found),
    }
}

pub fn line_numbers(view: &str, places: &[Range<usize>]) -> Vec<usize> {
    let (mut line, mut counted) = (1, 0);
    let number = |place: &Range<usize>| {
        line += memchr::memchr_iter(b'\n', &view.as_bytes()[counted..place.start.max(counted)]).count();
        counted = place.start.max(counted);
        line
    };
    places.iter().map(number).collect()
}

fn explain_miss(view: &str, old: &str, new: &str) -> String {
    let mut message = "old_text was not found.".to_owned();
    if new.trim().len() > 8 && view.contains(new) {
        message.push_str(" new_text is already there, so the edit may have been made.");
    }
    let Some(first) = nearest_line(view, old) else { return message + " Read the file and copy the text exactly." };
    let first = first.saturating_sub(1);
    let lines: Vec<_> = view.lines().skip(first).take((old.lines().count() + 2).min(MAX_SHOWN_LINES)).collect();
    let _ = write!(message, " The nearest lines are {}-{}:", first + 1, first + lines.len());
    lines.iter().for_each(|line| message.extend(["\n", clip(line, MAX_SHOWN_LINE_BYTES)]));
    message
}

/// Models copy the numbers from a listing such as `cat -n`.
fn without_number(line: &str) -> &str {
    let numbered = line.trim_start().split_once('\t').filter(|(number, _)| number.parse::<u64>().is_ok());
    numbered.map_or(line, |(_, rest)| rest).trim()
}

/// The index of the line at which old_text most likely was meant to start.
fn nearest_line(view: &str, old: &str) -> Option<usize> {
    let wanted: HashMap<&str, usize> =
        old.lines().map(without_number).zip(0..).filter(|(line, _)| !line.is_empty()).collect();
    // Each line that is right votes for a start, and a longer one counts for more.
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (index, line) in view.lines().map(str::trim).enumerate() {
        if let Some(offset) = wanted.get(line) {
            *votes.entry(index.saturating_sub(*offset)).or_default() += line.len();
        }
    }
    if let Some((start, _)) = votes.into_iter().max_by_key(|(start, weight)| (*weight, usize::MAX - start)) {
        return Some(start);
    }
    let (offset, longest) = old.lines().map(str::trim).enumerate().max_by_key(|(_, line)| line.len())?;
    let mut pairs = vec![false; 1 << 16];
    let pair = |bytes: &[u8; 2]| usize::from(u16::from_be_bytes(*bytes));
    longest.as_bytes().array_windows().for_each(|bytes| pairs[pair(bytes)] = true);
    // The share of neighbouring letters in common, in percent.
    let likeness = |line: &str| {
        let shared = line.as_bytes().array_windows().filter(|bytes| pairs[pair(bytes)]).count().min(longest.len());
        shared as u64 * 200 / (line.len() + longest.len()).max(1) as u64
    };
    let best = view
        .lines()
        .map(|line| likeness(line.trim()))
        .enumerate()
        .max_by_key(|(index, likeness)| (*likeness, usize::MAX - index));
    best.filter(|(_, likeness)| *likeness >= 30).map(|(index, _)| index.saturating_sub(offset))
}
