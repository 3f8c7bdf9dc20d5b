//! `bash` and `job`, and what is left running afterwards.

use nix::sys::signal::Signal;

use crate::support::*;

fn background(command: &str) -> Step {
    call("bash", json!({"command": command, "background": true}))
}

fn job(action: &str) -> Step {
    call("job", json!({"action": action, "id": 1}))
}

#[test]
fn both_streams_come_in_order_with_the_exit_status() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.err(bash("echo out; echo err >&2; echo more; exit 3")), "out\nerr\nmore\n[exit code 3]");
    assert_eq!(sandbox.err(bash("kill -9 $$")), "[killed by SIGKILL: perhaps for lack of memory]");
    assert_eq!(sandbox.ok(bash(r"printf '\033[31mred\033[0m\n10%%\r100%%\ncaf\351\r\n'")), "red\n100%\ncaf\u{fffd}");
}

#[test]
fn a_command_has_its_own_session_and_no_terminal_even_when_termigo_has_one() {
    let sandbox = Sandbox::new();
    let probe = "read -r pid _ _ _ group session terminal _ </proc/$$/stat; cat; \
                 (: </dev/tty) 2>/dev/null || echo $((group - pid)) $((session - pid)) $terminal no-tty >probe";
    sandbox.server.script([bash(probe), say("done")]);
    Terminal::open(&sandbox, &["--yolo", "-p", "go"]).expect("exit 0");
    assert_eq!(sandbox.read("probe"), "0 0 0 no-tty\n");
}

#[test]
fn pagers_and_editors_cannot_hang_a_command() {
    let mut sandbox = Sandbox::new();
    ["PAGER", "GIT_PAGER", "EDITOR", "GIT_EDITOR"].iter().for_each(|name| sandbox.set(name, "sleep 600 #"));
    sandbox.shell("git init -q; git config user.name t; git config user.email t@example.com; git commit -q --allow-empty -m first");
    let output = sandbox.err(bash("git --paginate log --format=%s; echo $PAGER; git commit --allow-empty"));
    assert!(output.starts_with("first\ncat\n") && output.contains("empty commit message"), "{output}");
}

#[test]
fn provider_keys_reach_a_command_only_if_config_passes_them() {
    let mut sandbox = Sandbox::new();
    sandbox.set("GROQ_API_KEY", "groq-0123456789abc");
    sandbox.set("OTHER", "kept");
    let probe = || bash("echo ${#TEST_API_KEY} ${#GROQ_API_KEY} $OTHER");
    assert_eq!(sandbox.ok(probe()), "0 0 kept");
    sandbox.configure(json!({"pass_env": ["GROQ_API_KEY"]}));
    assert_eq!(sandbox.ok(probe()), "0 18 kept");
}

#[test]
fn output_shows_while_the_command_runs() {
    use std::io::{BufRead, BufReader};
    let sandbox = Sandbox::new();
    let mut child = sandbox.start_turn(&["--yolo"], [bash("echo early; until [ -e go ]; do sleep 0.02; done")]);
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    assert_has(lines.find(|line| line.contains("tool_output")).unwrap(), r"early\n");
    sandbox.write("go", "");
    assert!(child.wait().unwrap().success());
}

#[test]
fn long_output_keeps_its_head_and_tail_and_the_rest_can_be_read() {
    let sandbox = Sandbox::new();
    let output = sandbox.ok(bash("echo first; for i in $(seq 20000); do printf '語'; done; echo; echo last"));
    assert!(output.starts_with("first\n語") && output.ends_with("語\nlast") && output.len() < 25_000);
    assert_lacks(&output, "\u{fffd}");
    let spill = output.split("all of it is in ").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(std::fs::metadata(spill).unwrap().len(), 60_012);
    assert_has(sandbox.turn(&["--approval", "ask"], [call("read", json!({"path": spill, "offset": 3}))]).ok(0), "last");
}

#[test]
fn a_flood_neither_grows_memory_nor_kills_the_command() {
    let sandbox = Sandbox::new();
    let peak = || bash("grep VmHWM /proc/$PPID/status | tr -dc 0-9");
    let run =
        sandbox.turn(&["--yolo"], [peak(), bash("yes 'a line of output' | head -c 200000000; echo finished"), peak()]);
    assert!(run.ok(1).ends_with("finished") && run.ok(1).contains("the first 16777216 are in"));
    let [before, after] = [0, 2].map(|index| run.ok(index).parse::<u64>().unwrap());
    // An emulator's own memory grows with the code that it has run.
    assert!(after - before < if is_emulated() { 20_000 } else { 4000 }, "{before} kB, then {after} kB");
    assert!(run.stdout.len() < 2_000_000);
}

#[test]
fn a_timeout_sends_term_then_kill_to_all_that_the_command_started() {
    let sandbox = Sandbox::new();
    let command = "(trap 'echo TERM >got; exit' TERM; sleep 600 & wait) & \
                   (trap '' TERM; exec sleep 600) & echo $! >stubborn; \
                   timeout 600 sleep 600 & echo $! >regrouped; echo so far; wait";
    let check = bash(
        "for pid in $(cat stubborn regrouped); do grep -qs '^State:.[^Z]' /proc/$pid/status && echo $pid lives; done; cat got",
    );
    let run = sandbox.turn(&["--yolo"], [call("bash", json!({"command": command, "timeout": 1})), check]);
    assert!(run.err(0).starts_with("so far\n") && run.err(0).contains("timeout of 1 s"));
    assert_eq!(run.ok(1), "TERM");
}

#[test]
fn a_child_that_holds_the_pipe_neither_hangs_the_call_nor_dies_of_it() {
    let sandbox = Sandbox::new();
    let server = "(until [ -e go ]; do sleep 0.02; done; echo later; touch survived) & setsid sleep 5 & echo started";
    let run = sandbox
        .turn(&["--yolo"], [bash(server), bash("touch go; until [ -e survived ]; do sleep 0.02; done"), job("read")]);
    assert!(run.ok(0).starts_with("started\n") && run.ok(0).contains("job 1"));
    assert!(run.ok(2).starts_with("later\n"));
}

#[test]
fn background_commands_are_listed_written_to_read_awaited_and_stopped() {
    let sandbox = Sandbox::new();
    let steps = [
        background("echo ready; while read -r line; do echo \"got $line\"; done; exit 4"),
        background("echo $$ >pid; exec sleep 600"),
        call("job", json!({"action": "list"})),
        call("job", json!({"action": "write", "id": 1, "text": "one\n"})),
        job("close"),
        job("wait"),
        call("job", json!({"action": "stop", "id": 2})),
        call("job", json!({"action": "read", "id": 7})),
    ];
    let run = sandbox.turn(&["--yolo"], steps);
    assert_has(run.ok(2), "Job 2 is running: echo $$");
    let seen = [0, 3, 4, 5].map(|index| run.ok(index)).concat();
    assert_eq!([seen.matches("ready\n").count(), seen.matches("got one\n").count()], [1, 1]);
    assert_has(run.ok(5), "job 1 is over, with exit code 4");
    assert_has(run.ok(6), "killed by SIGTERM");
    assert_has(run.err(7), "no job 7");
    assert_lacks(run.stderr, "still running");
}

#[test]
fn nothing_is_left_at_exit_and_the_user_is_told() {
    let sandbox = Sandbox::new();
    let mut steps = vec![
        bash("sleep 601 >/dev/null 2>&1 & echo $! >>pids"),
        background("trap '' TERM; echo $$ >>pids; exec sleep 602"),
    ];
    // QEMU does not pass on the request to adopt orphans.
    steps.extend((!is_emulated()).then(|| bash("env -i setsid sleep 603 >/dev/null 2>&1 & echo $! >>pids; sleep 0.1")));
    let started = steps.len();
    let run = sandbox.turn(&["--yolo"], steps).exits(0);
    assert_eq!(sandbox.read("pids").lines().filter(|pid| !is_alive(pid)).count(), started);
    (1..=started).for_each(|number| assert_has(&run.stderr, &format!("sleep 60{number}")));
}

#[test]
fn a_signal_stops_the_command_and_the_rest_of_the_step() {
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143), (Signal::SIGHUP, 129)] {
        let sandbox = Sandbox::new();
        let step = calls([
            ("bash", json!({"command": "echo so far; sleep 600 & echo $! >pid; wait"})),
            ("write", json!({"path": "next", "content": ""})),
        ]);
        let child = sandbox.start_turn(&["--yolo"], [step]);
        let pid = sandbox.await_line("pid");
        kill(child.id(), signal);
        let run = Run::of(child).exits(code);
        assert_eq!(run.err(0), "so far\n[stopped by the user]");
        assert_has(run.err(1), "Not run");
        assert!(!is_alive(&pid) && !sandbox.has("next"));
    }
}

#[test]
fn commands_end_even_if_termigo_is_killed() {
    let sandbox = Sandbox::new();
    let steps = [
        background("trap '' TERM; echo $$ >first; exec sleep 600"),
        bash("timeout 600 sleep 600 & echo $! >second; sleep 600 & echo $! >third; wait"),
    ];
    let mut child = sandbox.start_turn(&["--yolo"], steps);
    let pids = ["first", "second", "third"].map(|name| sandbox.await_line(name));
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("the commands end", || !pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn a_kept_service_and_its_daemon_outlive_termigo() {
    let sandbox = Sandbox::new();
    let service = "(setsid sleep 60 & echo $! >daemon); echo $$ >service; echo listening; until [ -e go ]; do sleep 0.02; done; echo still; echo >printed";
    let run =
        sandbox.turn(&["--yolo"], [bash("true"), call("bash", json!({"command": service, "keep": true}))]).exits(0);
    assert_has(run.ok(1), "stays running");
    assert_has(run.stderr, "left running");
    let daemon = sandbox.await_line("daemon");
    assert!(is_alive(&daemon) && is_alive(&sandbox.await_line("service")));
    sandbox.write("go", "");
    sandbox.await_line("printed");
    kill(daemon, Signal::SIGKILL);
}

#[test]
fn a_tmux_server_and_the_users_own_processes_are_never_touched() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("tmux -S socket new-session -d 'echo $$ >pane; exec sleep 60'"), say("done")]);
    // `exec` makes these termigo's children.
    let script = "sleep 60 >/dev/null 2>&1 & echo $! >plain; setsid sleep 60 >/dev/null 2>&1 & echo $! >apart; exec \"$@\" --yolo -p go </dev/null";
    assert!(
        sandbox.isolated("sh").args(["-c", script, "sh"]).args(Sandbox::program()).output().unwrap().status.success()
    );
    for name in ["pane", "plain", "apart"] {
        let pid = sandbox.await_line(name);
        assert!(is_alive(&pid), "{name}");
        kill(pid, Signal::SIGKILL);
    }
}

#[test]
fn a_child_in_a_group_of_its_own_is_still_a_job() {
    // QEMU does not pass on the request to adopt orphans.
    if is_emulated() {
        return;
    }
    let steps = [
        bash("timeout 600 sleep 600 >/dev/null 2>&1 & echo $! >pid; sleep 0.1"),
        job("stop"),
        bash("kill -0 $(cat pid)"),
    ];
    let run = Sandbox::new().turn(&["--yolo"], steps);
    assert_has(run.ok(0), "job 1");
    assert_has(run.err(2), "No such process");
}

#[test]
fn live_output_keeps_its_start_and_marks_a_gap() {
    let live = Sandbox::new().turn(&["--yolo"], [bash("seq 200000")]).joined("tool_output");
    assert!(live.starts_with("1\n2\n3\n") && live.contains("\n[...]\n"));
}

#[test]
fn a_reader_who_stops_reading_holds_up_neither_a_timeout_nor_a_signal() {
    let sandbox = Sandbox::new();
    let steps = [call("bash", json!({"command": "yes", "timeout": 2})), bash("echo $$ >pid; exec sleep 600")];
    let mut child = sandbox.start_turn(&["--yolo"], steps);
    let pid = sandbox.await_line("pid");
    kill(child.id(), Signal::SIGTERM);
    wait_until("termigo exits", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert!(!is_alive(&pid));
}
