//! Telling a pane's new lines from those that it showed at an earlier moment.

use serde::{Deserialize, Serialize};

/// A moment of a pane. It is kept in the pane's options, and so holds none of its text.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mark {
    /// The rows that had scrolled off, and a digest of the last of them.
    pub history: i64,
    pub anchor: u32,
    pub columns: i64,
    pub is_full_screen: bool,
    /// The digest of each line on the screen, down to the last that is not blank.
    pub lines: Vec<u32>,
    /// Of the last line, if the cursor was behind text: its bytes, and the last letter before the cursor.
    pub prompt: Option<(usize, char)>,
    /// The process group that had the terminal, and whether it read key by key.
    pub reader: (i32, bool),
}

/// In a row, such as blank lines.
const MAX_UNSEEN_ECHOES: usize = 8;

pub fn is_prompt_end(letter: char) -> bool {
    "$#%>❯»λ".contains(letter)
}

/// FNV-1a, which stays the same from one termigo to the next.
pub fn digest(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl Mark {
    /// Where its screen starts, by text alone. Of places that fit alike the last is taken, so that nothing old counts as new.
    pub fn locate(&self, lines: &[String]) -> usize {
        let digests = Vec::from_iter(lines.iter().map(|line| digest(line)));
        // A prompt has been typed at since.
        let settled = &self.lines[..self.lines.len().saturating_sub(self.prompt.iter().count())];
        let run = |at: &usize| digests[*at..].iter().zip(settled).take_while(|(now, then)| now == then).count();
        (0..lines.len()).max_by_key(run).filter(|at| run(at) > 0).unwrap_or(0)
    }

    /// `lines` start where its screen did. `typed` is text whose echo is to go.
    pub fn news<'a>(&self, lines: &'a [String], typed: &str) -> Vec<&'a str> {
        let is_new = |(at, line): &(usize, &String)| self.lines.get(*at) != Some(&digest(line));
        let mut news = lines.iter().enumerate().filter(is_new).map(|(at, line)| (at, line.as_str())).peekable();
        // A tab is shown as spaces.
        let solid = |text: &str| String::from_iter(text.split_whitespace());
        let all = Vec::from_iter(typed.lines().map(solid));
        let mut typed = all.iter().peekable();
        let is_echo = |first: &str, (at, line): &(usize, &str)| {
            let (prompt, rest) = line.split_at_checked(self.prompt.map_or(0, |(bytes, _)| bytes)).unwrap_or(("", line));
            let is_at_prompt = self.prompt.is_none() || self.lines.last() == Some(&digest(prompt));
            // It may be only half there.
            is_at_prompt && (first == solid(rest) || (at + 1 == lines.len() && first.starts_with(&solid(rest))))
        };
        if typed.next_if(|first| news.next_if(|line| is_echo(first, line)).is_some()).is_some() {
            let is_next = |line: &str, next: &str| {
                solid(line).ends_with(next) && (!next.is_empty() || !line.contains(char::is_alphanumeric))
            };
            while typed.next_if(|next| news.next_if(|(_, line)| is_next(line, next)).is_some()).is_some() {}
        }
        // A program shows a line when it comes to it, even if the terminal has shown it before.
        let mut typed = if self.reader.1 { Vec::from_iter(typed) } else { Vec::from_iter(&all) };
        let mut is_late_echo = |line: &str| {
            let line = solid(line);
            let is_prompted = |sent: &&String| {
                !sent.is_empty()
                    && line.strip_suffix(*sent).is_some_and(|it| it.ends_with(is_prompt_end) || it == "...")
            };
            typed.iter().take(MAX_UNSEEN_ECHOES).position(is_prompted).map(|at| typed.drain(..=at).count()).is_some()
        };
        news.map(|(_, line)| line).filter(|line| !is_late_echo(line)).collect()
    }

    /// For a full screen, whose lines may have moved.
    pub fn changes<'a>(&self, lines: &'a [String]) -> Vec<&'a str> {
        let mut unmatched = Vec::from_iter(self.lines.iter().copied().map(Some));
        let moved = Vec::from_iter(lines.iter().enumerate().filter(|(at, line)| {
            unmatched.get_mut(*at).and_then(|then| then.take_if(|then| *then == digest(line))).is_none()
        }));
        let mut is_old =
            |line: &str| unmatched.iter_mut().any(|then| then.take_if(|then| *then == digest(line)).is_some());
        moved.into_iter().map(|(_, line)| line.as_str()).filter(|line| !line.is_empty() && !is_old(line)).collect()
    }
}
