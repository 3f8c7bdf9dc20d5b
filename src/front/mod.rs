//! Front ends. Each only sends `Op` and shows `Event`, and has no agent logic of its own.

pub mod acp;
mod crash;
pub mod headless;
mod input;
pub mod line;
mod output;
pub mod qr;
pub mod server;
mod signals;
pub mod telegram;
pub mod terminal;
mod transcript;
pub mod tui;
mod watch;

pub use crash::prepare_for_crash;
pub use signals::Signals;

use crate::protocol::StopReason;

pub const EXIT_DONE: u8 = 0;
pub const EXIT_FAILED: u8 = 1;
pub const EXIT_USAGE: u8 = 2;
pub const EXIT_LIMIT: u8 = 3;

fn exit_code(reason: StopReason) -> u8 {
    match reason {
        StopReason::EndTurn => EXIT_DONE,
        StopReason::MaxTokens
        | StopReason::MaxTurns
        | StopReason::MaxCost
        | StopReason::Repetition
        | StopReason::Unverified => EXIT_LIMIT,
        StopReason::Refusal | StopReason::Error | StopReason::Interrupted => EXIT_FAILED,
    }
}

pub fn exit_code_for(signal: nix::sys::signal::Signal) -> u8 {
    128 + signal as u8
}
