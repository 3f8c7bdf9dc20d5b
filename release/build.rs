//! Packs the web view, and sets the linker options that save memory in release builds.

mod assets;

use std::{env, io::Write, process::Command};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// An older C library would ignore packed relocations, and the program would crash.
fn reads_packed_relocations() -> Option<bool> {
    let is_native = variable("HOST") == variable("TARGET") && variable("CARGO_CFG_TARGET_ENV") == "gnu";
    let report = is_native.then(|| Command::new("getconf").arg("GNU_LIBC_VERSION").output())?.ok()?;
    let minor = String::from_utf8_lossy(&report.stdout).trim().strip_prefix("glibc 2.")?.parse::<u32>().ok()?;
    Some(minor >= 36)
}

fn main() -> std::io::Result<()> {
    let script = format!("{}/release/code-order.ld", variable("CARGO_MANIFEST_DIR"));
    let mut cargo = std::io::stdout();
    writeln!(cargo, "cargo::rerun-if-changed={script}")?;
    assets::pack(&mut cargo, variable("OUT_DIR").as_ref())?;
    // GNU ld and lld take these; a linker that the user has chosen instead may not.
    let has_other_linker =
        ["mold", "gold", "wild"].iter().any(|name| variable("CARGO_ENCODED_RUSTFLAGS").contains(name));
    if variable("PROFILE") != "release" || has_other_linker {
        return Ok(());
    }
    writeln!(cargo, "cargo::rustc-link-arg-bins=-Wl,-T,{script}")?;
    // Unpacked, they are 400 kB that every start reads.
    if reads_packed_relocations() == Some(true) {
        writeln!(cargo, "cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs")?;
    }
    Ok(())
}
