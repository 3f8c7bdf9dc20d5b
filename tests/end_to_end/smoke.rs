//! `termigo smoke`, on a system that works and on ones that are broken for real.

use nix::{errno::Errno, libc};

use crate::support::{faults::*, *};

/// The names of the checks that failed.
#[track_caller]
fn failures(mut command: std::process::Command) -> Vec<String> {
    let run = Run::of(command.spawn().unwrap());
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:#?}"));
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    let failed: Vec<_> = checks.map(|check| check["name"].as_str().unwrap().to_owned()).collect();
    assert_eq!((report["ok"].as_bool(), run.code), (Some(failed.is_empty()), Some((!failed.is_empty()).into())));
    failed
}

fn smoke(sandbox: &Sandbox) -> std::process::Command {
    sandbox.command(&["smoke", "--json"])
}

#[test]
fn it_passes_with_no_key_whatever_the_config_and_leaves_nothing() {
    let mut sandbox = Sandbox::new();
    sandbox.set("ALL_PROXY", &sandbox.server.url.clone());
    sandbox.write("../.termigo/config.json", "{ broken");
    let report: Value = serde_json::from_str(&sandbox.run(&["smoke", "--json"]).exits(0).stdout).unwrap();
    assert!(report["start_ms"].as_f64() > Some(0.0) && report["peak_memory_bytes"].as_u64() > Some(1 << 20));
    assert_has(sandbox.run(&["--version"]).stdout, report["target"].as_str().unwrap());
    assert_has(sandbox.run(&["smoke"]).exits(0).stdout, "All 10 checks passed.");
    assert_eq!(sandbox.shell("ls -A . ../.termigo"), ".:\n\n../.termigo:\nconfig.json\n");
    assert!(sandbox.server.requests().is_empty());
}

#[test]
fn a_system_call_that_is_refused_fails_its_check() {
    for (calls, wanted) in [
        (vec![libc::SYS_flock], &["locks"][..]),
        (renames(), &["turn", "writes", "tls"]),
        (vec![libc::SYS_fsync], &["sqlite"]),
        (vec![libc::SYS_listen], &["turn", "tls"]),
        (vec![libc::SYS_ioctl], &["terminal"]),
        (vec![libc::SYS_setsid], &["turn", "shell", "kill", "output"]),
    ] {
        let failed = failures(refusing(smoke(&Sandbox::new()), &calls, Errno::EPERM));
        assert!(wanted.iter().all(|name| failed.contains(&name.to_string())), "{calls:?}: {failed:?}");
    }
}

#[test]
fn a_program_that_misbehaves_fails_its_check() {
    for (name, script, wanted) in [
        ("cat", "echo other", &["turn", "shell"][..]),
        ("head", "echo short", &["output"]),
        ("sleep", r#"exec setsid "$(PATH=${PATH#*:} command -v sleep)" 5"#, &["kill"]),
    ] {
        let mut sandbox = Sandbox::new();
        sandbox.program_named(name, script);
        assert_eq!(failures(smoke(&sandbox)), wanted);
    }
    let mut sandbox = Sandbox::new();
    sandbox.set("TERMIGO_HOME", "/dev/null/home");
    assert_eq!(failures(smoke(&sandbox)), ["home"]);
}

/// A copy named like the linker stands in for being started through it.
#[test]
fn under_androids_linker_it_finds_its_own_file_by_termuxs_variable() {
    let mut sandbox = Sandbox::new();
    let mut program = Sandbox::program();
    let binary = std::mem::replace(program.last_mut().unwrap(), sandbox.path("linker64").display().to_string());
    sandbox.shell(&format!("cp '{binary}' linker64"));
    assert_eq!(failures(sandbox.command_for(&program, &["smoke", "--json"])), ["self"]);
    sandbox.set("TERMUX_EXEC__PROC_SELF_EXE", &binary);
    assert!(failures(sandbox.command_for(&program, &["smoke", "--json"])).is_empty());
}

#[test]
fn online_it_shakes_hands_with_the_provider_and_sends_no_key() {
    let mut sandbox = Sandbox::new();
    sandbox.write("ca.pem", sandbox.server.pose_as(&["api.groq.com"]));
    sandbox.configure(json!({"model": "groq"}));
    sandbox.set("GROQ_API_KEY", KEY);
    sandbox.set("HTTPS_PROXY", &sandbox.server.url.clone());
    let online = |sandbox: &Sandbox| sandbox.command(&["smoke", "--online", "--json"]);
    assert_eq!(failures(online(&sandbox)), ["provider"]);
    sandbox.set("SSL_CERT_FILE", "ca.pem");
    assert!(failures(online(&sandbox)).is_empty());
    assert!(!sandbox.server.last().headers.contains_key("authorization"));

    // With no sockets at all, no question leaves the machine.
    sandbox.set("HTTPS_PROXY", "http://proxy.invalid:1");
    assert!(failures(refusing(online(&sandbox), &[libc::SYS_socket], Errno::EPERM)).contains(&"dns".into()));
}
