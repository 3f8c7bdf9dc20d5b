//! Narrowing a replacement to what differs between old_text and new_text.
//!
//! What the two have in common is only there to mark the place, so the file keeps its own bytes for it: its line
//! ends, its curly quotes, its tabs. Lines that are new get the file's indentation where old_text had it wrong.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

use super::{
    text::Splice,
    tokens::{is_blank, pieces},
};

/// A text as lines, of which the last has no line break and may be empty.
struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
        Self { text, starts: [0].into_iter().chain(breaks).collect() }
    }

    fn start(&self, line: usize) -> usize {
        self.starts.get(line).copied().unwrap_or(self.text.len())
    }

    fn slice(&self, lines: &Range<usize>) -> &'a str {
        &self.text[self.start(lines.start)..self.start(lines.end)]
    }

    fn iter(&self) -> impl Iterator<Item = &'a str> {
        (0..self.starts.len()).map(|line| self.slice(&(line..line + 1)))
    }
}

/// `view[place]` has the same tokens as `old`, and so the same number of lines.
pub fn splices(view: &str, place: Range<usize>, old: &str, new: &str) -> Vec<Splice> {
    let (found, old, new) = (Lines::new(&view[place.clone()]), Lines::new(old), Lines::new(new));
    let starts_line = place.start == 0 || view[..place.start].ends_with('\n');
    let indents = Indents::new(&old, &found, starts_line);

    let mut input = InternedInput::default();
    input.update_before(old.iter());
    input.update_after(new.iter());
    let diff = Diff::compute(Algorithm::Myers, &input);
    let mut splices = Vec::new();
    for hunk in diff.hunks() {
        let [before, after] = [hunk.before, hunk.after].map(|lines| lines.start as usize..lines.end as usize);
        // Line for line where that is possible, which keeps more.
        let pairs = if before.len() == after.len() {
            before.zip(after).map(|(old, new)| (old..old + 1, new..new + 1)).collect()
        } else {
            vec![(before, after)]
        };
        for (before, after) in pairs {
            let hunk = Hunk {
                old: pieces(old.slice(&before)),
                new: pieces(new.slice(&after)),
                starts_line: starts_line || after.start > 0,
            };
            let (range, text) =
                hunk.narrow(&pieces(found.slice(&before)), |indent| indents.translate(indent, before.start));
            let start = place.start + found.start(before.start);
            splices.push(Splice { range: start + range.start..start + range.end, text });
        }
    }
    splices
}

/// Differing lines, as gaps at the even indexes and tokens at the odd ones.
struct Hunk<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    starts_line: bool,
}

impl Hunk<'_> {
    /// The range within `found` to replace, and its replacement.
    fn narrow(&self, found: &[&str], reindent: impl Fn(&str) -> String) -> (Range<usize>, String) {
        let (old, new) = (&self.old, &self.new);
        let mut prefix = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        if prefix % 2 == 1 && !self.keeps_gap(found, prefix - 1, prefix - 1) {
            prefix -= 1;
        }
        let mut suffix =
            old[prefix..].iter().rev().zip(new[prefix..].iter().rev()).take_while(|(old, new)| old == new).count();
        if suffix > 0 && suffix % 2 == 0 && !self.keeps_gap(found, old.len() - suffix, new.len() - suffix) {
            suffix -= 1;
        }
        let offset = |pieces: usize| found.iter().take(pieces).map(|piece| piece.len()).sum();
        let piece = |at: usize| {
            let indents =
                at.is_multiple_of(2) && self.is_line_start(new, at) && (!ends_line(new, at) || !new[at].is_empty());
            if indents { reindent(new[at]) } else { new[at].to_owned() }
        };
        (offset(prefix)..offset(old.len() - suffix), (prefix..new.len() - suffix).map(piece).collect())
    }

    /// The file's blanks stand in for a gap only in the same kind of place, and never join or part two words.
    fn keeps_gap(&self, found: &[&str], in_old: usize, in_new: usize) -> bool {
        let (starts, ends) = (self.is_line_start(&self.old, in_old), ends_line(&self.old, in_old));
        starts == self.is_line_start(&self.new, in_new)
            && ends == ends_line(&self.new, in_new)
            && (starts || ends || found.get(in_old).is_some_and(|gap| gap.is_empty() == self.old[in_old].is_empty()))
    }

    fn is_line_start(&self, pieces: &[&str], gap: usize) -> bool {
        gap.checked_sub(1).map_or(self.starts_line, |token| pieces[token] == "\n")
    }
}

fn ends_line(pieces: &[&str], gap: usize) -> bool {
    matches!(pieces[gap + 1], "\n" | "")
}

/// An indentation in old_text, the one that the file has there, and the numbers of the lines with both.
type Level<'a> = (&'a str, &'a str, Vec<usize>);

/// Of the lines with content. Empty if all agree.
struct Indents<'a>(Vec<Level<'a>>);

impl<'a> Indents<'a> {
    fn new(old: &Lines<'a>, found: &Lines<'a>, starts_line: bool) -> Self {
        let indent = |line: &'a str| &line[..line.len() - line.trim_start_matches(is_blank).len()];
        let lines = old.iter().zip(found.iter()).enumerate().skip(usize::from(!starts_line));
        let mut levels: Vec<Level> = Vec::new();
        for (number, (old, found)) in lines.filter(|(_, (old, _))| !old.trim().is_empty()) {
            let (old, found) = (indent(old), indent(found));
            match levels.iter_mut().find(|level| (level.0, level.1) == (old, found)) {
                Some((.., numbers)) => numbers.push(number),
                None => levels.push((old, found, vec![number])),
            }
        }
        Self(if levels.iter().all(|(old, found, _)| old == found) { Vec::new() } else { levels })
    }

    /// What an indentation in new_text, near line `near` of old_text, is in the file's terms.
    fn translate(&self, indent: &str, near: usize) -> String {
        let closeness = |numbers: &[usize]| {
            let around = numbers.iter().skip(numbers.partition_point(|number| *number < near).saturating_sub(1));
            around.take(2).map(|number| (number.abs_diff(near), *number)).min()
        };
        let nearest =
            self.0.iter().min_by_key(|(old, _, numbers)| (old.len().abs_diff(indent.len()), closeness(numbers)));
        let Some(&(old, found, _)) = nearest else { return indent.to_owned() };
        if old.len() == indent.len() {
            return found.to_owned();
        }
        // How many of the file's blanks go to one of old_text's: from two levels, or from one if tabs stand for spaces.
        let difference = |a: &str, b: &str| a.len() as f64 - b.len() as f64;
        let other = self
            .0
            .iter()
            .filter(|(other_old, other_found, _)| difference(other_old, old) * difference(other_found, found) > 0.0)
            .max_by_key(|(.., numbers)| numbers.last());
        let scale = match (other, old.contains('\t'), found.contains('\t')) {
            (Some((other_old, other_found, _)), ..) => difference(other_found, found) / difference(other_old, old),
            (None, old_tabs, found_tabs) if old_tabs != found_tabs && !old.is_empty() && !found.is_empty() => {
                found.len() as f64 / old.len() as f64
            }
            (None, false, true) if !indent.contains('\t') => 0.25,
            _ => 1.0,
        };
        let blank = self
            .0
            .iter()
            .map(|(_, found, _)| *found)
            .chain([indent])
            .find_map(|indent| indent.chars().next())
            .unwrap_or(' ');
        std::iter::repeat_n(blank, (found.len() as f64 + difference(indent, old) * scale).round() as usize).collect()
    }
}
