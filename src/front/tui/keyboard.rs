//! Bytes from the terminal, as keys. crossterm's own reader spins once the terminal is gone, so this reads, and
//! terminput, which is crossterm's parser without the I/O, decodes.

use std::{
    io::{self, Stdin},
    mem,
    os::fd::AsFd,
    time::Duration,
};

use memchr::memmem;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::read,
};
use terminput::{Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::{
    io::{Interest, unix::AsyncFd},
    time::{Instant, timeout_at},
};

/// Esc also starts other keys, whose bytes a link may deliver apart.
const ESCAPE_WAIT: Duration = Duration::from_millis(25);
/// Alt+[ looks like the start of a sequence that never ends.
const SEQUENCE_WAIT: Duration = Duration::from_millis(500);
const MAX_SEQUENCE_BYTES: usize = 32;

/// The largest context window.
pub const MAX_PASTE_BYTES: usize = 4 << 20;

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

/// Asks the terminal to answer with `Key::Receipt` when it has drawn all that came before.
pub const RECEIPT_REQUEST: &str = "\x1b[5n";
const RECEIPT: &[u8] = b"\x1b[0n";

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Ctrl(char),
    Alt(char),
    Enter,
    Newline,
    Tab,
    BackTab,
    Esc,
    Backspace,
    AltBackspace,
    Delete,
    Left,
    Right,
    Up,
    Down,
    WordLeft,
    WordRight,
    Home,
    End,
    PageUp,
    PageDown,
    Paste(String),
    OversizedPaste,
    Receipt,
}

pub struct Keyboard {
    input: AsyncFd<Stdin>,
    last_read: Instant,
    decoder: KeyDecoder,
}

#[derive(Default)]
pub struct KeyDecoder {
    /// The start of a key, or of the end of a paste.
    unread: Vec<u8>,
    paste: Option<Vec<u8>>,
}

impl Keyboard {
    pub fn new() -> io::Result<Self> {
        // SAFETY: standard input stays open for as long as the process runs.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        Ok(Self { input, last_read: Instant::now(), decoder: KeyDecoder::default() })
    }

    /// The keys that came together, or `None` once the terminal is gone. May be cancelled and called again.
    pub async fn next(&mut self) -> Option<Vec<Key>> {
        let wait = match self.decoder.unread.as_slice() {
            [b'\x1b'] => Some(ESCAPE_WAIT),
            [b'\x1b', ..] => Some(SEQUENCE_WAIT),
            _ => None,
        };
        let length = match wait.filter(|_| self.decoder.paste.is_none()) {
            None => self.fill().await?,
            Some(wait) => match timeout_at(self.last_read + wait, self.fill()).await {
                Ok(length) => length?,
                Err(_) => {
                    return Some(
                        (mem::take(&mut self.decoder.unread).len() == 1).then_some(Key::Esc).into_iter().collect(),
                    );
                }
            },
        };
        // The way out of a paste whose end was lost.
        if self.decoder.paste.is_some() && length == 1 && self.decoder.unread.pop_if(|byte| *byte == 3).is_some() {
            self.decoder.unread.extend(PASTE_END);
        }
        Some(self.decoder.push(&[]))
    }

    /// The descriptor stays blocking, since the user's shell shares it.
    async fn fill(&mut self) -> Option<usize> {
        loop {
            let mut ready = self.input.readable().await.ok()?;
            let stdin = self.input.get_ref();
            if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0) {
                ready.clear_ready();
                continue;
            }
            let mut bytes = [0; 4096];
            match read(stdin, &mut bytes) {
                Ok(length @ 1..) => {
                    self.decoder.unread.extend(&bytes[..length]);
                    self.last_read = Instant::now();
                    return Some(length);
                }
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                _ => return None,
            }
        }
    }
}

impl KeyDecoder {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Key> {
        self.unread.extend(bytes);
        let (mut keys, mut rest) = (Vec::new(), self.unread.as_slice());
        loop {
            if let Some(paste) = &mut self.paste {
                let end = memmem::find(rest, PASTE_END);
                let (text, after) = rest.split_at(end.unwrap_or(rest.len().saturating_sub(PASTE_END.len() - 1)));
                paste.extend(if paste.len() <= MAX_PASTE_BYTES { text } else { &[] });
                rest = after.strip_prefix(PASTE_END).unwrap_or(after);
                if end.is_none() {
                    break;
                }
                keys.extend(self.paste.take().map(|paste| pasted(&paste)));
            } else if let Some(after) = rest.strip_prefix(PASTE_START) {
                (self.paste, rest) = (Some(Vec::new()), after);
            } else if let Some((key, length)) = first_key(rest) {
                keys.extend(key);
                rest = &rest[length..];
            } else {
                break;
            }
        }
        self.unread = rest.to_vec();
        keys
    }
}

/// A terminal sends a pasted line break as CR.
fn pasted(bytes: &[u8]) -> Key {
    if bytes.len() > MAX_PASTE_BYTES {
        return Key::OversizedPaste;
    }
    Key::Paste(crate::platform::files::decode(bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// The key, if it is one that means something, and its length. `None` if it is not whole yet.
fn first_key(bytes: &[u8]) -> Option<(Option<Key>, usize)> {
    match bytes {
        [b'\x1b'] => return None,
        [b'\x1b', b'\x1b', ..] => return Some((Some(Key::Esc), 1)),
        _ => {}
    }
    for length in 1 + usize::from(bytes.first() == Some(&b'\x1b'))..=MAX_SEQUENCE_BYTES {
        match bytes.get(..length)? {
            RECEIPT => return Some((Some(Key::Receipt), length)),
            // The mouse, which another program left switched on.
            [b'\x1b', b'[', .., b'M' | b'm'] => return Some((None, length)),
            start => match Event::parse_from(start) {
                Ok(None) => {}
                Ok(Some(Event::Key(event))) => return Some((named(event), length)),
                // A broken character must not take the next one with it.
                Err(_) if start[0] != b'\x1b' => return Some((None, 1)),
                _ => return Some((None, length)),
            },
        }
    }
    Some((None, MAX_SEQUENCE_BYTES))
}

fn named(KeyEvent { code, modifiers, .. }: KeyEvent) -> Option<Key> {
    let [ctrl, alt, shift] =
        [KeyModifiers::CTRL, KeyModifiers::ALT, KeyModifiers::SHIFT].map(|key| modifiers.contains(key));
    Some(match code {
        KeyCode::Char('j') if ctrl => Key::Newline,
        KeyCode::Char('h') if ctrl => Key::Backspace,
        KeyCode::Char(letter) if ctrl => Key::Ctrl(letter),
        KeyCode::Char(letter) if alt => Key::Alt(letter),
        KeyCode::Char(letter) => Key::Char(letter),
        KeyCode::Enter if alt || shift => Key::Newline,
        KeyCode::Enter => Key::Enter,
        KeyCode::Tab if shift => Key::BackTab,
        KeyCode::Tab => Key::Tab,
        KeyCode::Esc => Key::Esc,
        KeyCode::Backspace if alt => Key::AltBackspace,
        KeyCode::Backspace => Key::Backspace,
        KeyCode::Delete => Key::Delete,
        KeyCode::Left if ctrl || alt => Key::WordLeft,
        KeyCode::Right if ctrl || alt => Key::WordRight,
        KeyCode::Left => Key::Left,
        KeyCode::Right => Key::Right,
        KeyCode::Up => Key::Up,
        KeyCode::Down => Key::Down,
        KeyCode::Home => Key::Home,
        KeyCode::End => Key::End,
        KeyCode::PageUp => Key::PageUp,
        KeyCode::PageDown => Key::PageDown,
        _ => return None,
    })
}
