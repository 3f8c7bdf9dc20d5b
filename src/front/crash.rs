//! termigo's last words. A release build runs no destructors after a panic, and has no text for one: it only traps.

use std::{io, panic};

use nix::{
    libc::c_int,
    sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction},
    unistd::write,
};

use super::tui::restore_terminal;

/// In lines that fit a phone.
const NOTICE: &[u8] = b"
error: termigo ran out of memory, or met
a fault of its own. A session's finished
steps are saved; `termigo -c` goes on.
";

pub fn prepare_for_crash() {
    extern "C" fn on_trap(number: c_int) {
        restore_terminal();
        let _ = write(io::stderr(), NOTICE);
        let _ = Signal::try_from(number).and_then(raise);
    }
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |details| {
        restore_terminal();
        report(details);
    }));
    // On std's spare stack, as the thread's own may be what has run out.
    let action =
        SigAction::new(SigHandler::Handler(on_trap), SaFlags::SA_RESETHAND | SaFlags::SA_ONSTACK, SigSet::empty());
    for signal in [Signal::SIGABRT, Signal::SIGBUS, Signal::SIGILL, Signal::SIGSEGV, Signal::SIGTRAP] {
        // SAFETY: the handler allocates nothing. Its one lock is only ever held across a `tcsetattr`, which cannot trap.
        let _ = unsafe { sigaction(signal, &action) };
    }
}
