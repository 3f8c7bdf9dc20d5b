//! How many columns text takes, and where it breaks into rows.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthChar;

const EMOJI_STYLE: char = '\u{fe0f}';

/// No row starts with one of these, or ends in one of the others.
const CLOSERS: &str = "、。，．：；！？）」』】》〉ー…,.:;!?)]";
const OPENERS: &str = "（「『【《〈([";

/// Termux and xterm draw a joined emoji as its parts and others as one, so this is the most that any of them takes.
pub fn width(text: &str) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    let mut last = 0;
    let of = |letter: char| {
        last = if letter == EMOJI_STYLE { usize::from(last == 1) } else { letter.width().unwrap_or(0) };
        last
    };
    text.chars().map(of).sum()
}

/// Whether terminals agree on its width.
pub fn is_sure(text: &str) -> bool {
    let is_disputed =
        |letter| matches!(letter, '\u{200d}' | EMOJI_STYLE | '\u{ad}' | '\u{900}'..='\u{1fff}' | '\u{1f000}'..);
    text.is_ascii() || !text.contains(is_disputed)
}

/// The length in bytes of as much of the text as fits.
pub fn fitting(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let first_over = text.grapheme_indices(true).find(|(_, cell)| {
        used += width(cell);
        used > columns
    });
    first_over.map_or(text.len(), |(at, _)| at)
}

/// What becomes of a word that is longer than a row.
#[derive(Clone, Copy, PartialEq)]
pub enum LongWord {
    /// The terminal wraps it, and so copies it in one piece. Spaces at a break are not shown.
    Keep,
    /// No row is too wide, and every character has a place.
    Split,
}

/// Where each row starts. Rows break after spaces, and between the characters of scripts that have none.
pub fn row_starts(text: &str, columns: usize, long_word: LongWord, measure: &dyn Fn(&str) -> usize) -> Vec<usize> {
    let mut starts = vec![0];
    let (mut used, mut has_ink) = (0, false);
    let (mut previous, mut previous_width) = ("", 0);
    // Its byte, and the row's width before it.
    let mut last_break = None;
    for (at, cell) in text.grapheme_indices(true) {
        let (cell_width, is_space) = (measure(cell), cell == " ");
        let is_by_wide =
            (cell_width > 1 || previous_width > 1) && !CLOSERS.contains(cell) && !OPENERS.contains(previous);
        if has_ink && !is_space && (previous == " " || is_by_wide) {
            last_break = Some((at, used));
        }
        if used + cell_width > columns && !(is_space && long_word == LongWord::Keep) {
            if let Some((start, before)) = last_break.take() {
                starts.push(start);
                used -= before;
            }
            if used + cell_width > columns && used > 0 && long_word == LongWord::Split {
                starts.push(at);
                used = 0;
            }
        }
        used += cell_width;
        has_ink |= !is_space;
        (previous, previous_width) = (cell, cell_width);
    }
    starts
}
