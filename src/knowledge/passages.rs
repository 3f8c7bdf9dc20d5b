//! Which lines of somebody's notes belong together. Half a sentence can say the opposite of the whole.

use std::ops::Range;

/// Past this, lines with no full stop are taken for a list with no marks.
const MAX_WRAPPED_BYTES: usize = 600;

pub struct Passage<'a> {
    /// The heading above it.
    pub section: &'a str,
    pub range: Range<usize>,
}

pub fn passages<'a>(lines: &[&'a str]) -> Vec<Passage<'a>> {
    let (mut all, mut section, mut is_fenced, mut bytes) = (Vec::<Passage>::new(), "", false, 0);
    for (at, line) in lines.iter().enumerate() {
        let (content, before) = (line.trim(), at.checked_sub(1).map_or("", |before| lines[before].trim()));
        // termigo's own lines are whole, wherever they stand.
        let is_own = |line: &str| line.ends_with("-->");
        let is_code = !is_own(content) && (is_fenced || content.starts_with("```"));
        is_fenced ^= content.starts_with("```");
        if !is_code && (content.is_empty() || content.starts_with('#') || content.starts_with("<!--")) {
            section = content.strip_prefix('#').map_or(section, |heading| heading.trim_start_matches(['#', ' ']));
            continue;
        }
        let is_marked = |line: &str| line.starts_with("- ") || line.starts_with("* ");
        let is_item = is_marked(content) || (is_marked(before) && !content.starts_with(char::is_lowercase));
        let is_wrapped = !is_item && !before.ends_with(['.', '!', '?', '`']) && bytes < MAX_WRAPPED_BYTES;
        let goes_on = is_code || line.starts_with([' ', '\t']) || is_wrapped;
        match all.last_mut() {
            Some(last) if goes_on && last.range.end == at && !is_own(before) && !is_own(content) => last.range.end += 1,
            _ => {
                bytes = 0;
                all.push(Passage { section, range: at..at + 1 });
            }
        }
        bytes += line.len();
    }
    all
}
