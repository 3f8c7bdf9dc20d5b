//! `termigo doctor`.

use crate::support::*;

fn provider(date: std::time::SystemTime, listing: Response) -> [Step; 2] {
    [respond(404, "").header("date", &httpdate::fmt_http_date(date)).step(), listing.step()]
}

fn healthy() -> [Step; 2] {
    provider(std::time::SystemTime::now(), respond(200, r#"{"data": [{"id": "test"}]}"#))
}

/// The level and detail of one finding.
#[track_caller]
fn finding(sandbox: &Sandbox, steps: [Step; 2], name: &str) -> String {
    sandbox.server.script(steps);
    let run = sandbox.run(&["doctor", "--json"]);
    assert_lacks(&run.stdout, KEY);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(run.code, Some((report["ok"] == false).into()));
    let found = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    found.map(|check| format!("{}: {}", check["level"], check["detail"]).replace('"', "")).expect(&run.stdout)
}

#[test]
fn a_sound_set_up_passes_from_the_shell_and_in_a_session() {
    let sandbox = Sandbox::new();
    for arguments in [&["doctor"][..], &["-p", "/doctor"]] {
        sandbox.server.script(healthy());
        let report = sandbox.run(arguments).exits(0).stdout;
        assert!(report.contains("chat takes TEST_API_KEY") && !report.contains("FAIL"), "{report}");
    }
}

#[test]
fn each_problem_with_the_provider_comes_with_its_remedy() {
    let (sandbox, now) = (Sandbox::new(), std::time::SystemTime::now());
    let rejected = provider(now, respond(401, format!("bad key {KEY}")));
    assert_has(finding(&sandbox, rejected, "provider"), "failure: chat rejected the key in TEST_API_KEY");
    let other = || respond(200, r#"{"data": [{"id": "other"}]}"#);
    assert_has(finding(&sandbox, provider(now, other()), "model"), "warning: chat does not list test");
    let later = provider(now + std::time::Duration::from_secs(7230), other());
    assert_has(finding(&sandbox, later, "clock"), "failure: it is 120 minutes behind the provider's; turn on");
    assert_has(finding(&sandbox, provider(now, respond(404, "")), "provider"), "warning: the key is unchecked");
    assert_has(
        finding(&sandbox, provider(now, respond(503, "")), "provider"),
        "failure: chat does not list its models (HTTP 503)",
    );
    sandbox.configure(json!({"model": "groq/some"}));
    assert_has(finding(&sandbox, healthy(), "model"), "failure: groq needs a key; set GROQ_API_KEY");
    sandbox.unconfigure();
    sandbox.server.script([]);
    assert_has(sandbox.run(&["doctor"]).exits(1).stdout, "no model is set up; start termigo");
}

#[test]
fn each_problem_with_the_files_comes_with_its_remedy() {
    let mut sandbox = Sandbox::new();
    sandbox.write(".termigo/config.json", "{}");
    assert_has(finding(&sandbox, healthy(), "config"), "until you trust it");
    sandbox.shell("echo {} >../.termigo/keys.json; chmod 644 ../.termigo/keys.json");
    assert_has(finding(&sandbox, healthy(), "keys"), "failure: others may read your keys; run `chmod 600");
    sandbox.write("../.termigo/config.json", "{\n\"modle\": 1}");
    assert_has(finding(&sandbox, healthy(), "config"), "config.json:2: modle: unknown setting");
    let full = faults::refusing(sandbox.command(&["doctor"]), &[nix::libc::SYS_fdatasync], nix::errno::Errno::ENOSPC);
    assert_has(Run::of({ full }.spawn().unwrap()).exits(1).stdout, "(no storage space); free some space");
    sandbox.set("TERMIGO_HOME", "../keys/inside");
    sandbox.write("../keys", "");
    assert_has(finding(&sandbox, healthy(), "disk"), "failure: cannot write to");
}

#[test]
fn in_termux_it_knows_the_process_killer_shared_storage_and_the_api() {
    let mut sandbox = Sandbox::termux();
    assert_has(finding(&sandbox, healthy(), "build"), "takes the Android build");
    assert_has(finding(&sandbox, healthy(), "Termux:API"), "pkg install termux-api");
    sandbox.program_named("termux-battery-status", "echo {}");
    assert_eq!(finding(&sandbox, healthy(), "Termux:API"), "ok: answers");
    for (level, switch, wanted) in [
        (30, "", "ok: none before"),
        (31, "", "max_phantom_processes"),
        (33, "", "settings_enable_monitor_phantom_procs false"),
        (35, "true", "Disable child process restrictions"),
        (35, "false", "ok: turned off"),
    ] {
        sandbox.program_named("getprop", &format!("case $1 in *.sdk) echo {level} ;; *) echo {switch} ;; esac"));
        assert_has(finding(&sandbox, healthy(), "killer"), wanted);
    }
    assert_has(finding(&sandbox, healthy(), "storage"), "ok");
    sandbox.set("EXTERNAL_STORAGE", &sandbox.work.display().to_string());
    assert_has(finding(&sandbox, healthy(), "storage"), "warning: this project is on shared storage");
    sandbox.set("EXTERNAL_STORAGE", &sandbox.home.display().to_string());
    assert_has(finding(&sandbox, healthy(), "storage"), "failure: termigo's home is on shared storage");
}
