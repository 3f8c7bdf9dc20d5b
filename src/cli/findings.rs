//! Printing what `smoke` and `doctor` find.

use std::io;

use serde_json::{Value, json};

use crate::{
    front::{
        EXIT_DONE, EXIT_FAILED,
        terminal::{json_line, say},
        tui,
    },
    platform::device,
    protocol::Finding,
};

pub fn print(finding: &Finding) -> io::Result<()> {
    // A problem is a whole sentence, which needs the screen's width.
    match (finding.heading(), &finding.detail) {
        (heading, detail) if detail.len() > 28 => say(&format!("{heading}\n{}", tui::indented(detail, 5))),
        (heading, detail) => say(&format!("{heading:15} {detail}")),
    }
}

/// `extra` is an object of more fields.
pub fn print_json(findings: &[Finding], extra: Value) -> io::Result<()> {
    let (version, target) = (env!("CARGO_PKG_VERSION"), device::target_name());
    let mut report = json!({"ok": exit_code(findings) == EXIT_DONE, "version": version, "target": target});
    extra.as_object().into_iter().flatten().for_each(|(name, value)| report[name] = value.clone());
    report["checks"] = json!(findings);
    say(&json_line(&report))
}

pub fn exit_code(findings: &[Finding]) -> u8 {
    if findings.iter().all(|finding| finding.ok) { EXIT_DONE } else { EXIT_FAILED }
}
