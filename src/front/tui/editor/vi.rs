//! vi's normal mode: counts, motions, the operators `d`, `c` and `y`, word objects, and `.`.

use std::{mem, ops::Range};

use super::{
    Editor,
    motion::{self, NON_BLANK, VI_WORD, indent_end, left, line_end, line_start, right},
};
use crate::front::tui::keyboard::Key;

/// `99999999p` must not fill the memory.
const MAX_COUNT: usize = 999;
const MAX_REPEATED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Vi {
    pub is_normal: bool,
    /// A command that is not whole yet.
    typed: String,
    /// For `;` and `,`: `f`, `F`, `t` or `T`, and its letter.
    last_search: Option<(char, char)>,
    /// For `.`: the command, and the keys of the insertion that it began.
    last_change: (String, Vec<Key>),
    is_recording: bool,
    /// Whether what was last cut is whole lines.
    has_lines: bool,
}

/// What a key leaves for the composer to do.
pub enum ViOutcome {
    Done,
    /// What this key does without vi.
    Key(Key),
}

/// Why a command was not carried out.
enum Halt {
    Unfinished,
    Invalid,
}

impl Vi {
    pub fn is_mid_command(&self) -> bool {
        !self.typed.is_empty()
    }

    pub fn start_inserting(&mut self) {
        (self.is_normal, self.is_recording) = (false, false);
        self.typed.clear();
    }

    pub fn press(&mut self, editor: &mut Editor, key: Key) -> ViOutcome {
        match key {
            // Esc and the next key, typed or delivered together.
            Key::Alt(letter) => {
                self.press(editor, Key::Esc);
                return self.press(editor, Key::Char(letter));
            }
            Key::Esc if !self.is_normal => {
                (self.is_normal, self.is_recording) = (true, false);
                editor.cursor = left(&editor.text, editor.cursor).max(line_start(&editor.text, editor.cursor));
            }
            _ if !self.is_normal => {
                self.last_change.1.extend(self.is_recording.then(|| key.clone()));
                return ViOutcome::Key(key);
            }
            Key::Char(letter @ ('j' | 'k' | '/' | 'v')) if self.typed.is_empty() => {
                return ViOutcome::Key(match letter {
                    'j' => Key::Down,
                    'k' => Key::Up,
                    '/' => Key::Ctrl('r'),
                    _ => Key::Ctrl('g'),
                });
            }
            Key::Char(letter) => self.type_command(editor, letter),
            Key::Backspace => self.type_command(editor, 'h'),
            key => {
                self.typed.clear();
                return ViOutcome::Key(key);
            }
        }
        ViOutcome::Done
    }

    /// In normal mode the cursor stands on a character, not after the last.
    pub fn settle(&self, editor: &mut Editor) {
        let (text, at) = (&editor.text, editor.cursor);
        if self.is_normal && text[at..].chars().next().is_none_or(|next| next == '\n') && !text[..at].ends_with('\n') {
            editor.cursor = left(text, at);
        }
    }

    fn type_command(&mut self, editor: &mut Editor, letter: char) {
        self.typed.push(letter);
        let command = mem::take(&mut self.typed);
        match self.run(editor, &command) {
            Err(Halt::Unfinished) => self.typed = command,
            Ok(()) if split_count(&command).1.starts_with(|verb| "dcxXDCsSrpP~JiaIAoO".contains(verb)) => {
                (self.last_change, self.is_recording) = ((command, Vec::new()), !self.is_normal);
            }
            _ => {}
        }
        self.settle(editor);
    }

    fn run(&mut self, editor: &mut Editor, command: &str) -> Result<(), Halt> {
        let (count, command) = split_count(command);
        let mut letters = command.chars();
        let (text, at) = (&editor.text, editor.cursor);
        match letters.next().ok_or(Halt::Unfinished)? {
            operator @ ('d' | 'c' | 'y') => return self.operate(editor, operator, count, letters.as_str()),
            short @ ('x' | 'X' | 'D' | 'C' | 's' | 'S' | 'Y') => {
                let spelled =
                    ["xdl", "Xdh", "Dd$", "Cc$", "scl", "Scc", "Yyy"].iter().find_map(|pair| pair.strip_prefix(short));
                return self.run(editor, &format!("{count}{}", spelled.unwrap_or_default()));
            }
            verb @ ('i' | 'a' | 'I' | 'A' | 'o' | 'O') => {
                editor.cursor = match verb {
                    'i' => at,
                    'a' => right(text, at).min(line_end(text, at)),
                    'I' => indent_end(text, at),
                    'O' => line_start(text, at),
                    _ => line_end(text, at),
                };
                editor.insert(if matches!(verb, 'o' | 'O') { "\n" } else { "" });
                editor.cursor -= usize::from(verb == 'O');
                self.is_normal = false;
            }
            verb @ ('r' | '~') => {
                let end = self.target(editor, count, "l")?.0;
                let flip = |letter: char| {
                    if letter.is_lowercase() {
                        letter.to_uppercase().to_string()
                    } else {
                        letter.to_lowercase().to_string()
                    }
                };
                let new: String = match verb {
                    'r' => letters
                        .next()
                        .ok_or(Halt::Unfinished)?
                        .to_string()
                        .repeat(text[at..end].chars().count().min(count)),
                    _ => text[at..end].chars().map(flip).collect(),
                };
                editor.replace(at..end, &new);
                editor.cursor = if verb == 'r' { left(&editor.text, editor.cursor).max(at) } else { editor.cursor };
            }
            verb @ ('p' | 'P') => self.put(editor, verb == 'p', count),
            'J' if line_end(text, at) < text.len() => {
                let end = line_end(text, at);
                editor.replace(end..indent_end(text, end + 1), " ");
                editor.cursor = end;
            }
            'u' => (0..count).for_each(|_| editor.undo()),
            '.' => {
                let (command, keys) = self.last_change.clone();
                self.run(editor, &command).map_err(|_| Halt::Invalid)?;
                keys.iter().for_each(|key| editor.press(key));
                if !self.is_normal {
                    self.press(editor, Key::Esc);
                }
            }
            _ => editor.cursor = self.target(editor, count, command)?.0,
        }
        Ok(())
    }

    fn operate(&mut self, editor: &mut Editor, operator: char, count: usize, object: &str) -> Result<(), Halt> {
        let (more, object) = split_count(object);
        let count = (count * more).min(MAX_COUNT);
        let (text, at) = (&editor.text, editor.cursor);
        let is_on_word = motion::class_at(text, at, NON_BLANK) != 0;
        let is_lines = object.starts_with(operator) || matches!(object, "j" | "k" | "G" | "gg");
        let range = match object {
            "i" | "a" => return Err(Halt::Unfinished),
            "iw" | "aw" | "iW" | "aW" => word_object(text, at, object),
            "w" | "W" if operator == 'c' && is_on_word => {
                at..(0..count).fold(at, |at, _| motion::word_end(text, at, class(object)))
            }
            _ if is_lines => {
                let other = if object.starts_with(operator) {
                    self.target(editor, count - 1, "j")?
                } else {
                    self.target(editor, count, object)?
                };
                line_start(text, at.min(other.0))..line_end(text, at.max(other.0))
            }
            _ => match self.target(editor, count, object)? {
                (end, true) => at..right(text, end).max(at),
                (end, false) if matches!(object, "w" | "W") => at..end.min(line_end(text, at)),
                (end, false) => editor.span_to(end),
            },
        };
        if !range.is_empty() || is_lines {
            (editor.cut, self.has_lines) = (editor.text[range.clone()].to_owned(), is_lines);
        }
        match operator {
            'y' => editor.cursor = if is_lines { at } else { range.start },
            // Whole lines go with one of their line breaks.
            'd' if is_lines => {
                let is_last = range.end == editor.text.len();
                editor.replace(range.start.saturating_sub(usize::from(is_last))..range.end + usize::from(!is_last), "");
                editor.cursor = indent_end(&editor.text, editor.cursor);
            }
            _ => editor.replace(range, ""),
        }
        self.is_normal = operator != 'c';
        Ok(())
    }

    fn put(&self, editor: &mut Editor, is_after: bool, count: usize) {
        let (text, at, cut) = (&editor.text, editor.cursor, &editor.cut);
        let (place, piece) = match (self.has_lines, is_after) {
            (true, true) => (line_end(text, at), format!("\n{cut}")),
            (true, false) => (line_start(text, at), format!("{cut}\n")),
            (false, true) => (right(text, at).min(line_end(text, at)), cut.clone()),
            (false, false) => (at, cut.clone()),
        };
        editor.replace(place..place, &piece.repeat(count.min(MAX_REPEATED_BYTES / piece.len().max(1)).max(1)));
        editor.cursor = if self.has_lines { place + usize::from(is_after) } else { left(&editor.text, editor.cursor) };
    }

    /// Where a motion leads, and whether an operator takes the character there too.
    fn target(&mut self, editor: &Editor, count: usize, command: &str) -> Result<(usize, bool), Halt> {
        let (text, at) = (editor.text.as_str(), editor.cursor);
        let repeat = |step: &dyn Fn(usize) -> usize| (0..count).fold(at, |at, _| step(at));
        let mut letters = command.chars();
        let place = match letters.next().ok_or(Halt::Unfinished)? {
            'h' => repeat(&|at| left(text, at)).max(line_start(text, at)),
            'l' | ' ' => repeat(&|at| right(text, at)).min(line_end(text, at)),
            'j' => repeat(&|at| Some(line_end(text, at) + 1).filter(|next| *next <= text.len()).unwrap_or(at)),
            'k' => repeat(&|at| line_start(text, line_start(text, at).saturating_sub(1))),
            '0' => line_start(text, at),
            '^' => indent_end(text, at),
            '$' => line_end(text, at),
            'w' | 'W' => repeat(&|at| motion::next_word(text, at, class(command))),
            'b' | 'B' => repeat(&|at| motion::word_start(text, at, class(command))),
            'e' | 'E' => {
                return Ok((repeat(&|at| left(text, motion::word_end(text, right(text, at), class(command)))), true));
            }
            'G' => indent_end(text, text.len()),
            'g' if letters.clone().next().ok_or(Halt::Unfinished)? == 'g' => 0,
            kind @ ('f' | 'F' | 't' | 'T') => {
                let search = *self.last_search.insert((kind, letters.next().ok_or(Halt::Unfinished)?));
                return find(text, at, count, search);
            }
            ';' => return find(text, at, count, self.last_search.ok_or(Halt::Invalid)?),
            ',' => {
                let (kind, letter) = self.last_search.ok_or(Halt::Invalid)?;
                let reversed = if kind.is_lowercase() { kind.to_ascii_uppercase() } else { kind.to_ascii_lowercase() };
                return find(text, at, count, (reversed, letter));
            }
            _ => return Err(Halt::Invalid),
        };
        Ok((place, false))
    }
}

/// A leading 0 is a motion.
fn split_count(command: &str) -> (usize, &str) {
    let rest = if command.starts_with('0') {
        command
    } else {
        command.trim_start_matches(|digit: char| digit.is_ascii_digit())
    };
    let digits = &command[..command.len() - rest.len()];
    (if digits.is_empty() { 1 } else { digits.parse().unwrap_or(MAX_COUNT).min(MAX_COUNT) }, rest)
}

fn class(command: &str) -> motion::Class {
    if command.ends_with(char::is_uppercase) { NON_BLANK } else { VI_WORD }
}

fn word_object(text: &str, at: usize, object: &str) -> Range<usize> {
    let (class, own) = (class(object), motion::class_at(text, at, class(object)));
    let (start, end) = (motion::skip_back(text, at, class, own), motion::skip_forward(text, at, class, own));
    match motion::skip_forward(text, end, class, 0).min(line_end(text, end)) {
        _ if object.starts_with('i') => start..end,
        after if after > end => start..after,
        _ => motion::skip_back(text, start, class, 0).max(line_start(text, start))..end,
    }
}

/// Within the line.
fn find(text: &str, at: usize, count: usize, (kind, letter): (char, char)) -> Result<(usize, bool), Halt> {
    let (start, end) = (line_start(text, at), line_end(text, at));
    let next = right(text, at).min(end);
    let found = match kind {
        'f' | 't' => text[next..end].match_indices(letter).nth(count - 1).map(|(offset, _)| next + offset),
        _ => text[start..at].rmatch_indices(letter).nth(count - 1).map(|(offset, _)| start + offset),
    };
    let found = found.ok_or(Halt::Invalid)?;
    Ok(match kind {
        'f' => (found, true),
        't' => (left(text, found), true),
        'F' => (found, false),
        _ => (right(text, found), false),
    })
}
