//! The text being typed: its cursor, undo, and pastes that are folded away. No work here grows with the text's length,
//! other than moving its bytes.

mod motion;
mod readline;
mod vi;
mod view;

use std::{cell::Cell, ops::Range};

pub use vi::{Vi, ViOutcome};

use crate::protocol::counted;

/// A folded paste is one of Unicode's noncharacters, so that it is moved over, deleted and undone in one piece.
const FOLDS: Range<u32> = 0xfdd0..0xfdf0;
const MAX_UNFOLDED_LINES: usize = 5;
const MAX_UNFOLDED_BYTES: usize = 500;

const MAX_UNDO_STEPS: usize = 200;

#[derive(Default)]
pub struct Editor {
    text: String,
    cursor: usize,
    /// What was last cut.
    cut: String,
    /// The last key cut something, so the next cut adds to it.
    is_cutting: bool,
    undo: Vec<Step>,
    /// Each with its label.
    pastes: Vec<(String, String)>,
    /// The byte that the first visible row starts at.
    top: Cell<usize>,
}

struct Step {
    /// Of the text that came in place of `removed`.
    place: Range<usize>,
    removed: String,
}

fn fold_index(letter: char) -> Option<usize> {
    FOLDS.contains(&letter.into()).then(|| (u32::from(letter) - FOLDS.start) as usize)
}

impl Editor {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    pub fn after_cursor(&self) -> &str {
        &self.text[self.cursor..]
    }

    /// With its pastes unfolded. A space before one that looks like a command makes it none, since it was never seen.
    pub fn content(&self) -> String {
        let mut content = String::with_capacity(self.text.len());
        for letter in self.text.chars() {
            match self.paste_at(letter) {
                Some((_, paste)) if paste.starts_with(['!', '/']) && (content.is_empty() || content.ends_with(' ')) => {
                    content.extend([" ", paste])
                }
                Some((_, paste)) => content.push_str(paste),
                None => content.push(letter),
            }
        }
        content
    }

    /// Also those that undo can bring back.
    pub fn pasted_bytes(&self) -> usize {
        self.pastes.iter().map(|(_, paste)| paste.len()).sum()
    }

    fn paste_at(&self, letter: char) -> Option<&(String, String)> {
        self.pastes.get(fold_index(letter)?)
    }

    /// Empties it, and returns its content.
    pub fn take(&mut self) -> String {
        let content = self.content();
        let cut = self.cut.replace(|letter| fold_index(letter).is_some(), "");
        *self = Self { cut, ..Self::default() };
        content
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    pub fn paste(&mut self, text: &str) {
        let text = text.replace(|letter| fold_index(letter).is_some(), "\u{fffd}");
        let lines = text.lines().count();
        let is_large = lines > MAX_UNFOLDED_LINES || text.len() > MAX_UNFOLDED_BYTES;
        match FOLDS.clone().nth(self.pastes.len()).and_then(char::from_u32).filter(|_| is_large) {
            Some(fold) => {
                let size = if lines > 1 { counted(lines, "line") } else { counted(text.chars().count(), "char") };
                self.pastes.push((format!("[pasted {size}]"), text));
                self.insert(&fold.to_string());
            }
            None => self.insert(&text),
        }
    }

    /// Leaves the cursor after the new text. Letters typed in a row are undone together, a word at a time.
    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        if range.is_empty() && text.is_empty() {
            return;
        }
        let is_letter = range.is_empty() && text.chars().count() == 1 && text != " ";
        let removed = self.text[range.clone()].to_owned();
        self.text.replace_range(range.clone(), text);
        self.cursor = range.start + text.len();
        match self.undo.last_mut().filter(|last| is_letter && last.place.end == range.start) {
            Some(last) => last.place.end = self.cursor,
            None => self.undo.push(Step { place: range.start..self.cursor, removed }),
        }
        self.undo.drain(..self.undo.len().saturating_sub(MAX_UNDO_STEPS));
    }

    fn undo(&mut self) {
        if let Some(Step { place, removed }) = self.undo.pop() {
            self.cursor = place.start + removed.len();
            self.text.replace_range(place, &removed);
        }
    }

    fn span_to(&self, other: usize) -> Range<usize> {
        self.cursor.min(other)..self.cursor.max(other)
    }

    fn delete_to(&mut self, other: usize) {
        self.replace(self.span_to(other), "");
    }

    fn cut_to(&mut self, other: usize, adds_up: bool) {
        let piece = &self.text[self.span_to(other)];
        if !adds_up && !piece.is_empty() {
            self.cut.clear();
        }
        self.cut.insert_str(if other < self.cursor { 0 } else { self.cut.len() }, piece);
        self.is_cutting = adds_up || !piece.is_empty();
        self.delete_to(other);
    }
}
