//! `termigo update`, run on a copy of the binary.

use std::fs;

use crate::support::{release::*, *};

const INSTALLED: &str = "../usr/bin/termigo";
const PREVIOUS: &str = "../usr/bin/.termigo.previous";
const MAN_PAGE: &str = "../usr/share/man/man1/termigo.1";

/// Also gives the binary's target.
fn installed() -> (Sandbox, String) {
    let mut sandbox = Sandbox::new();
    sandbox.set("TERMIGO_RELEASE_BASE_URL", &format!("{}/releases/latest/download", sandbox.server.url));
    sandbox.write(MAN_PAGE, "old");
    // By another process, since a file that this one has open for writing cannot be run.
    sandbox.shell(&format!("mkdir ../usr/bin; cp '{}' {INSTALLED}", Sandbox::program().pop().unwrap()));
    let version = sandbox.run(&["--version"]).stdout;
    (sandbox, version.split(['(', ')']).nth(1).unwrap().to_owned())
}

fn update(sandbox: &Sandbox, options: &[&str]) -> Run {
    let mut program = Sandbox::program();
    *program.last_mut().unwrap() = sandbox.path(INSTALLED).display().to_string();
    Run::of(sandbox.command_for(&program, &[&["update"], options].concat()).spawn().unwrap())
}

fn is_the_original(sandbox: &Sandbox, path: &str) -> bool {
    sandbox.bytes(path) == fs::read(Sandbox::program().pop().unwrap()).unwrap()
}

#[test]
fn it_takes_only_the_expected_entries_of_the_highest_version_and_keeps_the_old_binary() {
    let (sandbox, target) = installed();
    let mut held = entries("9.10.0", &target, &binary("9.10.0", &target));
    let top = format!("termigo-9.10.0-{target}");
    held.insert(0, (format!("{top}/share"), format!("->{}", sandbox.work.display())));
    held.extend(["../../../work/escaped", &format!("{top}/bin/git")].map(|path| (path.into(), "x".into())));
    Release::of("9.9.0", &target).with_archive("9.10.0", &target, archive(&held)).serve(&sandbox);
    sandbox.write("../.termigo/config.json", "{ broken");

    assert_has(update(&sandbox, &["--check"]).exits(0).stdout, "9.10.0 is available");
    assert!(is_the_original(&sandbox, INSTALLED));
    assert_has(update(&sandbox, &[]).exits(0).stdout, "Installed termigo 9.10.0");
    assert_eq!(sandbox.shell(INSTALLED), format!("termigo 9.10.0 ({target})\n"));
    assert!(is_the_original(&sandbox, PREVIOUS));
    assert_eq!(sandbox.read(MAN_PAGE), "of 9.10.0");
    let files = sandbox.shell("cd ..; find usr work .termigo/downloads ! -type d | LC_ALL=C sort");
    assert_eq!(files, "usr/bin/.termigo.previous\nusr/bin/termigo\nusr/share/man/man1/termigo.1\n");
}

#[test]
fn a_spoiled_release_changes_nothing() {
    let (sandbox, target) = installed();
    for (release, refusal) in Release::spoiled(&target) {
        release.serve(&sandbox);
        assert_has(update(&sandbox, &[]).exits(1).stderr, refusal);
        assert_eq!(sandbox.shell("ls -A ../usr/bin") + &sandbox.read(MAN_PAGE), "termigo\nold");
    }
    assert!(is_the_original(&sandbox, INSTALLED));
}

#[test]
fn an_older_version_is_taken_only_by_name_and_a_cut_download_continues() {
    let (sandbox, target) = installed();
    let release = Release::of("0.0.1", &target);
    release.clone().serve(&sandbox);
    assert_has(update(&sandbox, &[]).exits(0).stdout, "up to date");

    let (start, rest) = release.files[&format!("termigo-0.0.1-{target}.tar.gz")].split_at(100);
    let sums = respond(200, release.files["SHA256SUMS"].clone());
    sandbox.server.script([sums, respond(200, start).ending(Ending::Cut), respond(206, rest)].map(Response::step));
    update(&sandbox, &["--version", "v0.0.1"]).exits(0);
    let last = sandbox.server.last();
    assert!(last.path.starts_with("/releases/download/v0.0.1/") && last.headers["range"] == "bytes=100-");
    assert_has(sandbox.shell(INSTALLED), "0.0.1");
}

#[test]
fn a_rollback_swaps_the_two_unless_the_earlier_one_does_not_run() {
    let (sandbox, target) = installed();
    assert_has(update(&sandbox, &["--rollback"]).exits(1).stderr, "no earlier version");
    sandbox.write(PREVIOUS, "#!/bin/sh\nexit 1");
    sandbox.shell(&format!("chmod +x {PREVIOUS}"));
    assert_has(update(&sandbox, &["--rollback"]).exits(1).stderr, "does not run");
    sandbox.write(PREVIOUS, binary("0.0.1", &target));
    assert_has(update(&sandbox, &["--rollback"]).exits(0).stdout, "back to termigo 0.0.1");
    assert_has(sandbox.shell(INSTALLED), "0.0.1");
    assert!(is_the_original(&sandbox, PREVIOUS) && sandbox.server.requests().is_empty());
}

#[test]
fn it_never_runs_unasked() {
    let (sandbox, _) = installed();
    assert_has(update(&sandbox, &["the", "docs"]).exits(2).stderr, r#"termigo "update the docs""#);
    update(&sandbox, &["--version", "soon"]).exits(2);
    update(&sandbox, &["--rollback", "--check"]).exits(2);
    sandbox.turn(&[], []).exits(0);
    assert_eq!(sandbox.server.requests().len(), 1);
}
