//! Turning "replace this text by that" into new bytes, with every byte that was not named left as it was.
//!
//! The model works on a view of the file, with LF line ends and no encoding. `locate` finds its text in the view,
//! `align` narrows the replacement to what really differs, and `text` carries that over to the bytes. No I/O.

mod align;
mod diff;
mod locate;
mod text;
mod tokens;

use anyhow::{Result, bail, ensure};

pub use diff::diff;
pub use locate::Matching;
pub use text::Text;

pub struct Edit {
    pub old: String,
    pub new: String,
    pub replace_all: bool,
}

pub struct Edited {
    pub bytes: Vec<u8>,
    /// The line of each replacement.
    pub lines: Vec<usize>,
    /// Whether whitespace or quotes had to be forgiven.
    pub was_loose: bool,
}

pub fn apply(file: &Text, edit: &Edit, matching: Matching) -> Result<Edited> {
    let (old, new) = (as_view(&edit.old), as_view(&edit.new));
    ensure!(old != new, "old_text and new_text are the same (line ends aside, which edit keeps as they are)");
    if old.is_empty() && !file.view.is_empty() {
        bail!("old_text is empty; to add text, give the line next to it in both old_text and new_text");
    }
    let found = locate::locate(&file.view, &old, &new, edit.replace_all, matching)?;
    let mut splices = Vec::new();
    for place in &found.places {
        // The file lacks the final line break that old_text has, and stays without it.
        let is_short = old.ends_with('\n') && !file.view[place.clone()].ends_with('\n');
        let [old, new] = [&old, &new].map(|text| text.strip_suffix('\n').filter(|_| is_short).unwrap_or(text));
        splices.extend(align::splices(&file.view, place.clone(), old, new));
    }
    let bytes = file.splice(&splices)?;
    ensure!(
        bytes != file.bytes(),
        "the file already reads like new_text, apart from whitespace or quotes; copy old_text from it exactly"
    );
    Ok(Edited { bytes, lines: locate::line_numbers(&file.view, &found.places), was_loose: found.is_loose })
}

/// The bytes for a whole new content, in the file's own encoding and line ends.
pub fn rewrite(file: &Text, content: &str) -> Result<Vec<u8>> {
    if file.is_plain() || file.is_binary() {
        return Ok(content.into());
    }
    file.splice(&align::splices(&file.view, 0..file.view.len(), &file.view, &as_view(content)))
}

fn as_view(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
