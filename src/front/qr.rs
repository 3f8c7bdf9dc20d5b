//! A link as a QR code, for a phone's camera.

use std::io::{self, IsTerminal, Write};

use qrcodegen::{QrCode, QrCodeEcc};

/// Half of what the standard asks, so that it fits 44 columns.
const MARGIN: i32 = 2;

/// The link, and where a terminal shows it, its code.
pub fn print(link: &str) -> io::Result<()> {
    if let Some(code) = io::stdout().is_terminal().then(|| QrCode::encode_text(link, QrCodeEcc::Low).ok()).flatten() {
        let span = -MARGIN..code.size() + MARGIN;
        let cell = |x, y| {
            [' ', '▀', '▄', '█'][usize::from(code.get_module(x, y)) + 2 * usize::from(code.get_module(x, y + 1))]
        };
        // Black on white, whatever the terminal's own colours.
        let row = |y| format!("\x1b[38;5;16;48;5;231m{}\x1b[m\n", String::from_iter(span.clone().map(|x| cell(x, y))));
        io::stdout().write_all(String::from_iter(span.clone().step_by(2).map(row)).as_bytes())?;
    }
    super::terminal::say(link)
}
