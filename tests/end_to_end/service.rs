use std::{net::TcpListener, os::unix::process::CommandExt};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

use crate::support::*;

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

#[test]
fn under_runit_it_serves_comes_back_after_a_kill_and_is_removed() {
    // The kernel cannot start the binary by itself there.
    if is_emulated() {
        return;
    }
    let (sandbox, port) = (Sandbox::termux(), free_port());
    sandbox.shell("mkdir -p ../var/service");
    let mut runit =
        sandbox.isolated("runsvdir").arg("../var/service").env_remove("TEST_API_KEY").process_group(0).spawn().unwrap();
    let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let installed = sandbox.run(&["service", "install", "--port", &port, "--approval", "ask"]).exits(0).stdout;
        let token = installed.trim().rsplit_once("#token=").unwrap().1;
        let curl = |route: &str, body: &str| {
            sandbox.shell(&format!(
                "curl -s -H 'authorization: Bearer {token}' -d '{body}' http://127.0.0.1:{port}/api/v1/{route} || true"
            ))
        };
        let pid = sandbox.read("../var/service/termigo/supervise/pid");
        kill(&pid, Signal::SIGKILL);
        wait_until("it is back", || !is_alive(&pid) && curl("info", "").contains("only GET"));
        let id = serde_json::from_str::<Value>(&curl("sessions", "")).unwrap()["id"].as_str().unwrap().to_owned();
        sandbox.server.script([say("Served.")]);
        assert_has(curl(&format!("sessions/{id}/prompt"), r#"{"prompt":"hi"}"#), r#""approval":"ask""#);
        assert_has(&sandbox.server.last().headers["authorization"], KEY);
        assert_lacks(sandbox.read("../var/log/sv/termigo/current"), token);
        assert_has(sandbox.run(&["service", "status"]).exits(0).stdout, token);

        sandbox.run(&["service", "remove"]).exits(0);
        assert_eq!(curl("info", ""), "");
        assert!(!sandbox.has("../.termigo/service.sh"));
        assert_has(sandbox.run(&["service", "status"]).exits(1).stdout, "not installed");
    }));
    killpg(Pid::from_raw(runit.id() as i32), Signal::SIGKILL).unwrap();
    runit.wait().unwrap();
    checked.unwrap();
}

#[test]
fn the_systemd_unit_is_valid_and_holds_no_secret() {
    let mut sandbox = Sandbox::new();
    let home = sandbox.home.join("it's 100% $odd");
    sandbox.set("TERMIGO_HOME", home.to_str().unwrap());
    sandbox.set("OPENAI_API_KEY", KEY);
    sandbox.program_named("systemctl", r#"echo "$*" >>"$HOME/calls""#);
    sandbox.program_named("loginctl", "exit 1");
    let run = sandbox.run(&["service", "install", "--trust", "--deny", "Bash(rm -rf:*)"]).exits(0);
    assert_has(run.stderr, "loginctl enable-linger");
    assert_has(sandbox.read("../calls"), "--user daemon-reload\n--user enable termigo\n--user restart termigo\n");
    let unit = "../.config/systemd/user/termigo.service";
    assert_has(sandbox.read(unit), r#"it's 100%% $$odd/service.sh""#);
    assert_lacks(sandbox.read(unit), KEY);
    assert_eq!(sandbox.shell(&format!("systemd-analyze verify {unit} 2>&1")), "");
    assert_eq!(sandbox.shell(r#"stat -c %a "$TERMIGO_HOME/service.sh""#), "600\n");
    assert_has(sandbox.shell(r#"cat "$TERMIGO_HOME/service.sh""#), " serve '--deny=Bash(rm -rf:*)'\n");

    let link = run.stdout.lines().last().unwrap();
    sandbox.shell(r#"echo export MINE=1 >>"$TERMIGO_HOME/service.sh""#);
    sandbox.set("OPENAI_API_KEY", "");
    assert_has(sandbox.run(&["service", "install"]).exits(0).stdout, link);
    [KEY, "export MINE=1\n"]
        .iter()
        .for_each(|kept| assert_has(sandbox.shell(r#"cat "$TERMIGO_HOME/service.sh""#), kept));
    sandbox.run(&["service", "remove"]).exits(0);
    assert_has(sandbox.read("../calls"), "--user disable --now termigo");
    assert!(!sandbox.has(unit));
}
