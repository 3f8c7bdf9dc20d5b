//! Taking the terminal over, and giving it back however termigo ends.

use std::{
    io::{self, IsTerminal},
    os::fd::AsFd,
};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode, is_raw_mode_enabled, window_size};
use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::termios::{LocalFlags, tcgetattr},
    unistd::write,
};

use super::screen::Size;
use crate::platform;

pub const BRACKET_PASTES: &str = "\x1b[?2004h";
const UNBRACKET_PASTES: &[u8] = b"\x1b[?2004l";

/// A terminal that has stopped reading must not keep termigo from exiting.
const LAST_WRITE_WAIT_MS: u8 = 100;

/// Whether there is a terminal that can move its cursor.
pub fn is_possible() -> bool {
    let is_dumb = platform::variable("TERM").is_some_and(|name| ["dumb", "unknown"].contains(&name.as_str()));
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

/// A serial console reports 0x0.
pub fn size() -> Size {
    let (columns, rows) = window_size().map_or((0, 0), |size| (size.columns, size.rows));
    let known = |reported: u16, variable, usual| {
        let given = || platform::variable(variable)?.parse::<u16>().ok().filter(|count| *count > 0);
        usize::from(Some(reported).filter(|count| *count > 0).or_else(given).unwrap_or(usual))
    };
    Size { columns: known(columns, "COLUMNS", 80).max(4), rows: known(rows, "LINES", 24) }
}

/// The terminal is raw while this lives.
pub struct Raw(());

impl Raw {
    pub fn enter() -> io::Result<Self> {
        enable_raw_mode().map(Self)
    }

    /// A shell resets the terminal when something other than Ctrl+Z stops termigo.
    pub fn was_reset(&self) -> bool {
        tcgetattr(io::stdin()).is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ICANON))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        restore_terminal();
    }
}

pub fn restore_terminal() {
    if is_raw_mode_enabled().is_ok_and(|is_raw| is_raw) {
        let stdout = io::stdout();
        if poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::POLLOUT)], LAST_WRITE_WAIT_MS) == Ok(1) {
            let _ = write(&stdout, UNBRACKET_PASTES);
        }
        let _ = disable_raw_mode();
    }
}
