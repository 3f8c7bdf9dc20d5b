//! The editing keys that shells have.

use super::{
    Editor, fold_index,
    motion::{ALPHANUMERIC, NON_BLANK, left, line_end, line_start, right, word_end, word_start},
};
use crate::front::tui::keyboard::Key;

impl Editor {
    pub fn press(&mut self, key: &Key) {
        let was_cutting = std::mem::take(&mut self.is_cutting);
        let (text, at) = (self.text.as_str(), self.cursor);
        match key {
            Key::Char(letter) if fold_index(*letter).is_none() => self.insert(&letter.to_string()),
            Key::Newline => self.insert("\n"),
            Key::Paste(pasted) => self.paste(pasted),
            Key::Left | Key::Ctrl('b') => self.cursor = left(text, at),
            Key::Right | Key::Ctrl('f') => self.cursor = right(text, at),
            Key::WordLeft | Key::Alt('b') => self.cursor = word_start(text, at, ALPHANUMERIC),
            Key::WordRight | Key::Alt('f') => self.cursor = word_end(text, at, ALPHANUMERIC),
            Key::Home | Key::Ctrl('a') => self.cursor = line_start(text, at),
            Key::End | Key::Ctrl('e') => self.cursor = line_end(text, at),
            Key::PageUp | Key::Alt('<') => self.cursor = 0,
            Key::PageDown | Key::Alt('>') => self.cursor = text.len(),
            Key::Backspace => self.delete_to(left(text, at)),
            Key::Delete | Key::Ctrl('d') => self.delete_to(right(text, at)),
            Key::Ctrl('w') => self.cut_to(word_start(text, at, NON_BLANK), was_cutting),
            Key::AltBackspace => self.cut_to(word_start(text, at, ALPHANUMERIC), was_cutting),
            Key::Alt('d') => self.cut_to(word_end(text, at, ALPHANUMERIC), was_cutting),
            // At the line's edge, these two take the line break.
            Key::Ctrl('u') => self.cut_to(line_start(text, at).min(left(text, at)), was_cutting),
            Key::Ctrl('k') => self.cut_to(line_end(text, at).max(right(text, at)), was_cutting),
            Key::Ctrl('y') => self.insert(&self.cut.clone()),
            Key::Ctrl('t') => self.transpose(),
            // What terminals send for Ctrl+_ and Ctrl+/.
            Key::Ctrl('7') => self.undo(),
            _ => {}
        }
    }

    fn transpose(&mut self) {
        let text = &self.text;
        let middle = if self.cursor == line_end(text, self.cursor) { left(text, self.cursor) } else { self.cursor };
        let (start, end) = (left(text, middle), right(text, middle));
        self.replace(start..end, &format!("{}{}", &text[middle..end], &text[start..middle]));
    }
}
