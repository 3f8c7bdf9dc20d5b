use nix::sys::signal::Signal;

use crate::support::*;

/// It runs until the file `go` is there, and its parent is the termigo that has the session.
fn long_step() -> Step {
    bash("echo $PPID >pid; until [ -e go ]; do sleep 0.05; done; echo slept")
}

fn begin<'a>(sandbox: &'a Sandbox, flags: &[&str]) -> (Terminal<'a>, String) {
    let terminal = Terminal::ready(sandbox, flags);
    terminal.enter("do the long job");
    (terminal, sandbox.await_line("pid"))
}

fn answer(terminal: &Terminal, key: &str) {
    terminal.expect("y once");
    terminal.send(key);
}

#[test]
fn a_detached_turn_goes_on_and_attach_shows_what_was_missed_and_what_waits() {
    let sandbox = Sandbox::new();
    sandbox.write("old", "");
    sandbox.server.script([
        long_step(),
        write("a.txt", "news\n"),
        say_and_run("Now the old one.", "rm old"),
        say("All done."),
    ]);
    let (mut terminal, pid) = begin(&sandbox, &["--approval", "all"]);
    terminal.enter("/detach");
    assert_has(terminal.expect("exit 0"), "Rejoin with: termigo attach");
    assert!(terminal.is_restored());
    terminal.hang_up();
    sandbox.write("go", "");
    wait_until("it asks", || {
        sandbox.run(&["attach", "--list"]).stdout.contains("waits for an answer\n    do the long job")
    });
    assert_eq!(sandbox.shell("stat -c %a ../.termigo/run ../.termigo/run/*.sock"), "700\n600\n");

    let (first, second) = (Terminal::open(&sandbox, &["attach"]), Terminal::open(&sandbox, &["-c"]));
    let missed = first.expect("$ rm old");
    ["> do the long job", "+ news", "Now the old one."].iter().for_each(|shown| assert_has(&missed, shown));
    answer(&second, "y");
    [&first, &second].iter().for_each(|terminal| drop(terminal.finished("All done.")));
    assert!(!sandbox.has("old"));

    second.enter("/exit");
    second.expect("exit 0");
    first.enter("/status");
    assert_lacks(first.expect("approval   all"), "exit 0");
    first.send("\x04");
    wait_until("it has nothing to do", || !is_alive(&pid));
    assert_eq!(sandbox.shell("find ../.termigo/run -name '*.sock'"), "");
}

#[test]
fn attach_shows_how_a_turn_ended_after_its_process_has_gone() {
    let sandbox = Sandbox::new();
    sandbox.server.script([
        long_step(),
        say_and_run("Half way.", "true"),
        respond(400, r#"{"error":"out of luck"}"#).step(),
    ]);
    let (terminal, pid) = begin(&sandbox, &["--yolo", "--deny", "Bash(curl:*)"]);
    terminal.enter("/detach");
    terminal.expect("exit 0");
    sandbox.write("go", "");
    wait_until("it has nothing to do", || !is_alive(&pid));

    let mut elsewhere = Terminal::wrapped(&sandbox, &Sandbox::program(), &["attach"]);
    elsewhere.current_dir(&sandbox.home);
    let terminal = Terminal::of(&sandbox, elsewhere, 80, 24);
    let shown = terminal.expect("out of luck");
    ["in ~/work", "Half way."].iter().for_each(|wanted| assert_has(&shown, wanted));
    sandbox.server.script([bash("curl --version"), say("ok")]);
    terminal.enter("/continue");
    terminal.finished("\nok");
    assert_has(sandbox.server.last().raw, "Refused");
    terminal.enter("/exit");
    terminal.expect("exit 0");
    Terminal::sized(&sandbox, &["attach"], 80, 24).expect("no session runs or was detached");
}

#[test]
fn a_turn_begun_over_ssh_survives_the_killed_connection_and_is_finished_from_attach() {
    let sandbox = Sandbox::new();
    let sshd = Sshd::start(&sandbox);
    let log_in = |line: &str| {
        let words = ["ssh", "-t", "-F", &sshd.config, "pi"].map(str::to_owned);
        let line = line.replace("termigo", &Sandbox::program().join(" "));
        Terminal::of(&sandbox, Terminal::wrapped(&sandbox, &words, &[&line]), 44, 20)
    };
    sandbox.write("old", "");
    sandbox.server.script([long_step(), bash("rm old"), say("All done.")]);
    let terminal = log_in("cd ~/work; exec termigo --approval all");
    terminal.expect("keep working");
    terminal.enter("yes");
    terminal.expect("> a task");
    terminal.enter("do the long job");
    let pid = sandbox.await_line("pid");
    kill(terminal.pid(), Signal::SIGKILL);
    wait_until("it has let go of the terminal", || {
        sandbox.shell(&format!("readlink /proc/{}/fd/0", pid.trim())) == "/dev/null\n"
    });
    sandbox.write("go", "");

    let terminal = log_in("termigo attach");
    answer(&terminal, "y");
    assert_lacks(terminal.finished("All done."), "link drops");
    assert!(!sandbox.has("old"));
    kill(terminal.pid(), Signal::SIGKILL);
    wait_until("it has nothing to do", || !is_alive(&pid));
    assert_lacks(log_in("cd ~/work; termigo").expect("> a task"), "link drops");
}

#[test]
fn a_turn_in_a_terminal_is_followed_and_approved_through_the_server() {
    let mut sandbox = Sandbox::new();
    // Too deep for a socket's address.
    let home = sandbox.home.join("deep".repeat(30));
    std::fs::rename(sandbox.home.join(".termigo"), &home).unwrap();
    sandbox.set("TERMIGO_HOME", home.to_str().unwrap());
    sandbox.server.script([bash("touch a"), say("Touched."), say("From afar.")]);
    let (terminal, served) = (Terminal::ready(&sandbox, &[]), Served::start(&sandbox, &[]));
    terminal.enter("touch it");
    terminal.expect("y once");
    let session = format!("sessions/{}", served.get("sessions")["sessions"][0]["id"].as_str().unwrap());
    let mut events = served.events(&session, None);
    served.post(&format!("{session}/questions/{}", events.until("ask").pop().unwrap()["id"]), json!({"answer": "yes"}));
    assert_lacks(terminal.finished("Touched."), "y once");
    assert!(sandbox.has("a"));

    assert_eq!(served.prompt(&session, "and this")["text"], "From afar.");
    served.prompt(&session, "/exit");
    assert_lacks(terminal.finished("is for a terminal"), "exit 0");
    assert_has(served.prompt(&session, "/new")["text"].as_str().unwrap(), "a new session");
    terminal.enter("/exit");
    terminal.expect("exit 0");
    assert_eq!(served.get(&format!("{session}/messages"))["total"], 6);
}

#[test]
fn a_confined_process_cannot_reach_a_session() {
    let sandbox = Sandbox::new();
    let _terminal = Terminal::ready(&sandbox, &[]);
    let list = |start: &str| sandbox.shell(&format!("{start} {} attach --list", Sandbox::program().join(" ")));
    assert_has(list(""), "is idle");
    if !sandbox.shell("cat /proc/self/status").contains("NoNewPrivs:\t1") {
        assert_eq!(list("setpriv --no-new-privs"), "");
    }
}
