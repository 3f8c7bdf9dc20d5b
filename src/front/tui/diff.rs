//! Unified diffs: whole for an approval or `/diff`, and compact under a tool call.

use super::{line::Line, measure::LongWord, theme::Role};
use crate::protocol::counted;

const MAX_COMPACT_LINES: usize = 8;

fn role(line: &str) -> Role {
    match line.as_bytes().first() {
        Some(b'+') => Role::Good,
        Some(b'-') => Role::Bad,
        _ => Role::Dim,
    }
}

fn changes(diff: &str) -> impl Iterator<Item = &str> {
    diff.split('\n').filter(|line| line.starts_with(['+', '-']))
}

/// `+3 -1`.
pub fn totals(diff: &str) -> Line {
    let counts = ["+", "-"].map(|sign| (sign, changes(diff).filter(|line| line.starts_with(sign)).count()));
    counts.into_iter().filter(|(_, count)| *count > 0).fold(Line::default(), |line, (sign, count)| {
        let gap = if line.text().is_empty() { "" } else { " " };
        line.and(&format!("{gap}{sign}{count}"), role(sign))
    })
}

/// The first changed lines, one row each, without the indent that they share.
pub fn compact(diff: &str, columns: usize) -> Vec<Line> {
    let shown: Vec<_> = changes(diff).take(MAX_COMPACT_LINES).map(|line| line.split_at(1)).collect();
    let indents = shown.iter().filter(|(_, text)| !text.trim().is_empty());
    let indent = indents.map(|(_, text)| text.len() - text.trim_start_matches([' ', '\t']).len()).min().unwrap_or(0);
    let row = |(sign, text): &(&str, &str)| {
        Line::of(&format!("  {sign} {}", text.get(indent..).unwrap_or_default()), role(sign)).cut(columns)
    };
    let hidden = changes(diff).count() - shown.len();
    let more = (hidden > 0)
        .then(|| Line::of(&format!("  … {}, in /show", counted(hidden, "more line")), Role::Dim).cut(columns));
    shown.iter().map(row).chain(more).collect()
}

/// The hunks of one file, with every character of every line.
pub fn whole(diff: &str, columns: usize) -> Vec<Line> {
    diff.split_terminator('\n').flat_map(|line| hunk_line(line, columns)).collect()
}

fn hunk_line(line: &str, columns: usize) -> Vec<Line> {
    if let Some([_, (first, _)]) = hunk_ranges(line) {
        return vec![Line::of(&format!("@ line {}", first.max(1)), Role::Accent)];
    }
    let (sign, text) = if line.starts_with(['+', '-', ' ']) { line.split_at(1) } else { (" ", line) };
    // Without its mark, the rest of a changed line would look like an unchanged one.
    let (first, others) = (Line::of(&format!("{sign} "), role(sign)), Line::of("↳ ", Role::Dim));
    Line::of(text, role(sign)).rows(columns, LongWord::Split, &first, &others).into_iter().map(|(_, row)| row).collect()
}

/// The first line and the count of lines, before and after, from `@@ -3,2 +3,4 @@`.
fn hunk_ranges(line: &str) -> Option<[(usize, usize); 2]> {
    let (before, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let range = |text: &str| {
        let (first, count) = text.split_once(',').unwrap_or((text, "1"));
        Some((first.parse().ok()?, count.parse().ok()?))
    };
    Some([range(before)?, range(rest.split_once(" @@")?.0)?])
}

/// Several files, each under its name. Only the counts tell a removed `-- comment` from a file's header.
pub fn of_files(diff: &str, columns: usize) -> Vec<Line> {
    let (mut rows, mut left, mut is_git) = (Vec::new(), [0usize; 2], false);
    for line in diff.split_terminator('\n') {
        let git_name =
            line.strip_prefix("diff --git ").map(|names| names.rsplit_once(" b/").map_or(names, |(_, name)| name));
        let is_in_hunk = left != [0, 0] && git_name.is_none();
        is_git |= git_name.is_some();
        if is_in_hunk {
            let [before, after] = ['+', '-'].map(|other| usize::from(!line.starts_with([other, '\\'])));
            left = [left[0].saturating_sub(before), left[1].saturating_sub(after)];
        } else if let Some(name) = git_name.or(line.strip_prefix("+++ ").filter(|_| !is_git)) {
            rows.extend((!rows.is_empty()).then(Line::default));
            rows.push(Line::of(name, Role::Plain.bold()));
            left = [0, 0];
            continue;
        } else if ["--- ", "+++ ", "index "].iter().any(|header| line.starts_with(header)) {
            continue;
        }
        left = hunk_ranges(line).map_or(left, |ranges| ranges.map(|(_, count)| count));
        rows.extend(hunk_line(line, columns));
    }
    rows
}
