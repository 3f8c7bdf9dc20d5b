//! Writing to and reading from the user's terminal. Text from models, files and servers is only ever text there.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use nix::sys::termios::{self, FlushArg, LocalFlags, SetArg, Termios};

pub use crate::protocol::visible;

/// Four times the largest context window.
pub const MAX_INPUT_BYTES: u64 = 16 << 20;

/// A line on standard output. Unlike `println!` it does not panic on a closed pipe.
pub fn say(text: &str) -> io::Result<()> {
    io::stdout().write_all(format!("{}\n", visible(text)).as_bytes())
}

/// JSON escapes only the first 32 control characters, and a terminal acts on the others too.
pub fn json_line(value: &impl serde::Serialize) -> String {
    escape_controls(serde_json::to_string(value).unwrap_or_default())
}

fn escape_controls(json: String) -> String {
    if !json.contains(char::is_control) {
        return json;
    }
    json.chars().fold(String::new(), |mut line, letter| {
        if letter.is_control() {
            line += &format!("\\u{:04x}", u32::from(letter))
        } else {
            line.push(letter)
        }
        line
    })
}

/// A line on standard error.
pub fn remark(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", visible(text)).as_bytes());
}

/// Redraws one line of progress, where there is a terminal to see it.
pub fn progress(text: &str) {
    if io::stderr().is_terminal() {
        let _ = io::stderr().write_all(format!("\r{}", visible(text)).as_bytes());
    }
}

/// OSC 52, which also works over SSH.
pub fn clipboard_sequence(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Whether somebody could answer another program at the terminal, whatever termigo's own streams are.
pub fn has_keyboard() -> bool {
    std::fs::File::open("/dev/tty").is_ok_and(|tty| nix::unistd::tcgetpgrp(tty) == Ok(nix::unistd::getpgrp()))
}

/// Drops what was typed ahead, so that it cannot answer a question that the user has not seen.
pub fn discard_input() {
    let _ = termios::tcflush(io::stdin(), FlushArg::TCIFLUSH);
}

/// `None` at the end of input, which a line that is too long is too.
pub fn read_line() -> Option<String> {
    let mut line = Vec::new();
    let length = io::stdin().lock().take(MAX_INPUT_BYTES + 1).read_until(b'\n', &mut line).ok().filter(|it| *it > 0)?;
    if length as u64 > MAX_INPUT_BYTES {
        remark(&format!("! a line is over {} MiB; save it to a file and name that", MAX_INPUT_BYTES >> 20));
        return None;
    }
    Some(crate::platform::files::decode(&line).trim_end_matches(['\n', '\r']).to_owned())
}

/// Asks before a session has started. Only a clear yes is one.
pub fn confirm(question: &str) -> bool {
    discard_input();
    let _ = write!(io::stderr(), "{} [y/N] ", visible(question));
    read_line().is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// What is typed is not shown while this lives.
pub struct Unseen(Termios);

impl Unseen {
    /// `None` where there is no terminal.
    pub fn start() -> Option<Self> {
        let normal = termios::tcgetattr(io::stdin()).ok()?;
        let mut hidden = normal.clone();
        hidden.local_flags.remove(LocalFlags::ECHO);
        hidden.local_flags.insert(LocalFlags::ECHONL);
        // Android denies TCSAFLUSH.
        termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &hidden).ok().map(|()| Self(normal))
    }
}

impl Drop for Unseen {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}

/// Reads a line without showing it.
pub fn read_secret(prompt: &str) -> Option<String> {
    let _unseen = Unseen::start().inspect(|_| _ = write!(io::stderr(), "{prompt}"));
    read_line()
}
