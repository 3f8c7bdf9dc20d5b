pub mod bot_api;
mod daemon;
pub mod faults;
mod host;
pub mod release;
mod replies;
mod sandbox;
mod server;
mod sshd;
mod terminal;
mod validity;

use std::time::{Duration, Instant};

pub use daemon::{Daemon, Served, TOKEN};
pub use host::{Host, is_remote};
pub use replies::{bash, by_prompt, call, calls, held, say, say_and_run, say_slowly, sse, write};
pub use sandbox::{KEY, Run, Sandbox, is_emulated};
pub use serde_json::{Value, json};
pub use server::{Ending, Request, Response, Server, Step, respond};
pub use sshd::Sshd;
pub use terminal::{CTRL_C, DOWN, ESC, LEFT, Terminal, UP};
pub use validity::assert_valid;

pub const PROTOCOLS: [&str; 4] = ["chat", "responses", "messages", "gemini"];

/// Generous, for emulation on a busy machine. A passing test never waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn kill(pid: impl ToString, signal: nix::sys::signal::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.to_string().trim().parse().unwrap()), signal).unwrap();
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, wanted: &str) {
    assert!(text.as_ref().contains(wanted), "{wanted:?} is not in:\n{}", text.as_ref());
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, unwanted: &str) {
    assert!(!text.as_ref().contains(unwanted), "{unwanted:?} is in:\n{}", text.as_ref());
}

/// GIFs are sent as they are.
pub fn gif_of(bytes: usize) -> Vec<u8> {
    [b"GIF89a\x01\0\x01\0".as_slice(), &vec![0; bytes]].concat()
}
