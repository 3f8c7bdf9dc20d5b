//! Copying through the terminal (OSC 52), which also works over SSH.

use crate::{
    front::terminal::{clipboard_sequence, visible},
    protocol::{clip, counted},
};

/// Termux takes 8192 characters of a sequence and prints the rest. Over SSH nothing tells which terminal it is.
const MAX_BYTES: usize = 6000;

#[derive(Default)]
pub struct Clipboard {
    /// A text that takes several copies, and how much of it has gone.
    unfinished: Option<(String, usize)>,
}

impl Clipboard {
    /// Returns the sequence to send, and what to tell the user.
    pub fn copy(&mut self, text: &str) -> (String, String) {
        let text = visible(text).into_owned();
        let start = self.unfinished.take().filter(|(earlier, _)| *earlier == text).map_or(0, |(_, sent)| sent);
        let part = clip(&text[start..], MAX_BYTES);
        let (sequence, end) = (clipboard_sequence(part), start + part.len());
        let remark = match (start, end == text.len()) {
            (0, true) => format!("Sent {} to the terminal's clipboard.", counted(text.lines().count(), "line")),
            (_, true) => "Sent the last part to the terminal's clipboard.".into(),
            _ => format!(
                "Sent {end} of {} bytes, as a clipboard may take no more. Paste them, then repeat the command.",
                text.len()
            ),
        };
        self.unfinished = (end < text.len()).then_some((text, end));
        (sequence, remark)
    }
}
