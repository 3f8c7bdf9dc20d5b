//! The sandbox, on this machine's kernel.

use crate::support::*;

const LANDLOCK_CREATE_RULESET: nix::libc::c_long = 444;

/// Emulators and older kernels lack it, and must then refuse.
fn is_enforced(sandbox: &Sandbox) -> bool {
    // SAFETY: with these arguments it only returns a version.
    let has_it = !is_emulated() && unsafe { nix::libc::syscall(LANDLOCK_CREATE_RULESET, 0, 0, 1) } >= 3;
    let run = sandbox.turn(&["--sandbox", "workspace"], []);
    assert_eq!(run.stderr.contains("cannot be enforced"), !has_it, "{run:?}");
    has_it
}

#[test]
fn each_profile_holds_commands_and_termigos_own_tools() {
    let sandbox = Sandbox::new();
    if !is_enforced(&sandbox) {
        return;
    }
    sandbox.configure(json!({"sandbox_writable": ["~/cache"]}));
    sandbox.write("../cache/a", "");
    sandbox.write("../outside", "mine");
    sandbox.shell("ln -s ../outside link");
    let site = Server::start();
    let connect = format!("echo >/dev/tcp/{}", site.url.trim_start_matches("http://").replace(':', "/"));
    for (profile, may_write, may_connect) in
        [("workspace", true, true), ("no-network", true, false), ("read-only", false, false)]
    {
        site.script([respond(200, "page").step()]);
        let steps = [
            (bash("echo a >made && mkdir d && mv made d/ && rm -r d"), may_write),
            (write("written", "a"), may_write),
            (bash("echo a >$TMPDIR/a && echo a >../cache/a && cat ../outside >/dev/null"), true),
            (bash("echo a >link || truncate -s0 ../outside || rm ../outside"), false),
            (write("link", "a"), false),
            (call("bash", json!({"command": "touch ../other", "background": true})), false),
            (bash(&connect), may_connect),
            (bash("python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM)'"), may_connect),
            (call("web_fetch", json!({"url": site.url})), may_connect),
        ];
        let (steps, expected): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        let run = sandbox.turn(&["--yolo", "--sandbox", profile], steps);
        let worked = Vec::from_iter(run.events("tool_result").iter().map(|result| result["is_error"] == false));
        assert_eq!(worked, expected, "{profile}: {run:#?}");
        assert_eq!((sandbox.read("../outside").as_str(), sandbox.has("../other")), ("mine", false));
    }
}

#[test]
fn a_profile_that_cannot_be_enforced_is_an_error() {
    let sandbox = Sandbox::termux();
    assert_has(sandbox.turn(&["--sandbox", "workspace"], []).exits(1).stderr, "Android has no Landlock");
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"sandbox": "read-only"}));
    let mut command =
        faults::refusing(sandbox.command(&["-p", "go"]), &[LANDLOCK_CREATE_RULESET], nix::errno::Errno::ENOSYS);
    assert_has(Run::of(command.spawn().unwrap()).exits(1).stderr, "needs Linux 6.2");
    assert!(sandbox.server.requests().is_empty());
    sandbox.turn(&["--sandbox", "off"], []).exits(0);
}
