//! `release/install.sh`, piped to a shell as users do. `scripts/test-release` runs it on real archives.

use std::{fs, io::Write, process::Stdio};

use crate::support::{release::*, *};

const SCRIPT: &str = include_str!("../../release/install.sh");
const INSTALLED: &str = "../.local/bin/termigo";

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("TERMIGO_RELEASE_BASE_URL", &format!("{}/releases/latest/download/", sandbox.server.url));
    sandbox.program_named("uname", r#"case $1 in -s) echo Linux ;; -m) echo "${MACHINE:-x86_64}" ;; esac"#);
    sandbox
}

fn pipe(sandbox: &Sandbox, script: &str, arguments: &[&str]) -> Run {
    let mut command = sandbox.isolated("sh");
    command.args(["-s", "--"]).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    Run::of(child)
}

fn install(sandbox: &Sandbox, arguments: &[&str]) -> Run {
    pipe(sandbox, SCRIPT, arguments)
}

fn installed_files(sandbox: &Sandbox) -> String {
    sandbox.shell("cd ../.local; find . -type f | cut -c3- | LC_ALL=C sort")
}

#[test]
fn it_installs_the_highest_version_keeps_the_old_one_and_uninstalls_all_but_the_data() {
    let sandbox = sandbox();
    let release = Release::of("1.10.0", "linux-x64")
        .and("1.10.0-rc.1", "linux-x64")
        .and("1.9.0", "linux-x64")
        .and("2.0.0", "linux-arm64");
    let as_saved_on_windows = |sums: &mut Vec<u8>| {
        *sums = format!("\u{feff}{}", String::from_utf8_lossy(sums).replace('\n', "\r\n").replace("  ", " *")).into()
    };
    release.altered("SUMS", as_saved_on_windows).serve(&sandbox);
    let hint = format!("export PATH=\"{}/.local/bin:$PATH\"", sandbox.home.display());
    assert_has(install(&sandbox, &["--version", "v1.9.0"]).exits(0).stdout, &hint);
    assert_eq!(sandbox.server.last().path, "/releases/download/v1.9.0/termigo-1.9.0-linux-x64.tar.gz");
    install(&sandbox, &[]).exits(0);
    install(&sandbox, &[]).exits(0);
    assert_eq!(sandbox.shell(INSTALLED), "termigo 1.10.0 (linux-x64)\n");
    assert_eq!(sandbox.shell("../.local/bin/.termigo.previous"), "termigo 1.9.0 (linux-x64)\n");
    assert_eq!(installed_files(&sandbox), format!("bin/.termigo.previous\nbin/termigo\n{}\n", EXTRAS.join("\n")));

    assert_has(install(&sandbox, &["--uninstall", "--dry-run"]).exits(0).stdout, "Would remove");
    assert!(sandbox.has(INSTALLED));
    install(&sandbox, &["--uninstall"]).exits(0);
    assert_eq!(installed_files(&sandbox), "");
    assert!(sandbox.has("../.termigo/config.json"));
    assert_has(install(&sandbox, &["--uninstall"]).exits(1).stderr, "not installed");
}

#[test]
fn a_spoiled_release_leaves_the_old_install_as_it_was() {
    let sandbox = sandbox();
    Release::of("1.0.0", "linux-x64").serve(&sandbox);
    install(&sandbox, &[]).exits(0);
    let state = || sandbox.shell("cd ../.local; find . | sort; cat bin/termigo share/man/man1/*");
    let before = state();
    for (release, refusal) in Release::spoiled("linux-x64") {
        release.serve(&sandbox);
        assert_has(install(&sandbox, &[]).exits(1).stderr, refusal);
        assert_eq!(state(), before);
    }
}

#[test]
fn another_program_of_that_name_is_left_alone() {
    let sandbox = sandbox();
    Release::of("1.0.0", "linux-x64").serve(&sandbox);
    sandbox.shell(&format!("mkdir -p ../.local/bin; echo 'echo other >&2' >{INSTALLED}; chmod +x {INSTALLED}"));
    for arguments in [&[][..], &["--uninstall"]] {
        assert_has(install(&sandbox, arguments).exits(1).stderr, "another program");
    }
    assert_eq!(sandbox.read(INSTALLED), "echo other >&2\n");
}

#[test]
fn the_target_follows_the_userland() {
    for (machine, packages, bits, is_termux, wanted) in [
        ("x86_64", "amd64", "64", false, "for linux-x64"),
        ("aarch64", "arm64", "64", false, "for linux-arm64"),
        ("aarch64", "armhf", "", false, "for linux-armv7"),
        ("aarch64", "", "32", false, "for linux-armv7"),
        ("armv7l", "armhf", "32", false, "for linux-armv7"),
        ("aarch64", "aarch64", "", true, "for android-arm64"),
        ("aarch64", "arm", "", true, "for android-armv7"),
        ("armv8l", "", "", true, "for android-armv7"),
        ("armv6l", "armhf", "32", false, "needs ARMv7 or newer"),
        ("x86_64", "x86_64", "64", true, "--from-source"),
        ("riscv64", "riscv64", "64", false, "--from-source"),
    ] {
        let mut sandbox = sandbox();
        sandbox.set("MACHINE", machine);
        sandbox.set("TERMUX_VERSION", if is_termux { "0.118" } else { "" });
        sandbox.program_named("dpkg", &format!("echo {packages}"));
        sandbox.program_named("getconf", &format!("echo {bits}"));
        let run = install(&sandbox, &["--dry-run"]).exits(i32::from(!wanted.starts_with("for ")));
        assert_has(run.stdout + &run.stderr, wanted);
        assert!(sandbox.server.requests().is_empty() && !sandbox.has("../.local"));
    }
}

#[test]
fn a_script_that_is_cut_off_does_nothing() {
    let sandbox = sandbox();
    Release::of("1.0.0", "linux-x64").serve(&sandbox);
    let whole = SCRIPT.trim_end().len();
    for end in (0..whole).step_by(97).chain(whole - 40..whole) {
        pipe(&sandbox, &SCRIPT[..end], &[]);
    }
    assert!(sandbox.server.requests().is_empty() && !sandbox.has("../.local"));
}

#[test]
fn any_prefix_will_do_and_wget_serves_where_curl_is_missing() {
    let mut sandbox = sandbox();
    let tools = "sh wget grep tar gzip sha256sum sed tr sort awk tail mkdir mktemp rm mv cp cmp chmod";
    sandbox.shell(&format!("for name in {tools}; do ln -s \"$(command -v $name)\" ../bin; done"));
    let prefix = sandbox.path("my $prefix's [1]").display().to_string();
    sandbox.set("PREFIX", &prefix);
    sandbox.set("PATH", &format!("{}/bin:{prefix}/bin", sandbox.home.display()));
    Release::of("1.0.0", "linux-x64").serve(&sandbox);
    assert_lacks(install(&sandbox, &[]).exits(0).stdout, "PATH");
    assert_has(&sandbox.server.last().headers["user-agent"], "Wget");
    assert_eq!(sandbox.shell("termigo"), "termigo 1.0.0 (linux-x64)\n");
}

#[test]
fn it_builds_from_source_only_when_told_to() {
    let mut sandbox = sandbox();
    sandbox.set("TERMIGO_RELEASE_BASE_URL", "");
    sandbox.write("built", binary("3.0.0", "linux-riscv64"));
    let copy =
        r#"for last; do :; done; mkdir -p "$last/bin"; cp built "$last/bin/termigo"; chmod +x "$last/bin/termigo""#;
    sandbox.program_named("cargo", copy);
    fs::create_dir(sandbox.path("scripts")).unwrap();
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/write-manuals"), sandbox.path("scripts/write-manuals"))
        .unwrap();
    sandbox.shell("git init -q; git add .; git -c user.name=test -c user.email=test@example.org commit -qm source");
    assert_has(install(&sandbox, &[]).exits(1).stderr, "has no address");
    assert_has(install(&sandbox, &["--from-source"]).exits(2).stderr, "needs the folder or git address");
    install(&sandbox, &["--from-source", &format!("file://{}", sandbox.work.display())]).exits(0);
    assert_eq!(sandbox.shell(INSTALLED), "termigo 3.0.0 (linux-riscv64)\n");
    assert!(sandbox.has("../.local/share/man/man1/termigo.1"));
}
