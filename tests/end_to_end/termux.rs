//! At home in Termux. Scripts stand in for its helper programs.

use nix::errno::Errno;

use crate::support::*;

const HANG: &str = r#"sleep 600 & echo $! >>"$HOME/hung"; wait"#;

/// Its helpers note how they were called.
fn phone(settings: Value) -> Sandbox {
    let mut sandbox = Sandbox::termux();
    sandbox.configure(settings);
    sandbox.write("../called", "");
    for name in ["notification", "notification-remove", "wake-lock", "wake-unlock", "open-url", "battery-status"] {
        sandbox.program_named(&format!("termux-{name}"), &format!(r#"echo {name} "$@" >>"$HOME/called""#));
    }
    sandbox
}

fn called(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("../called").lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

#[track_caller]
fn await_calls(sandbox: &Sandbox, wanted: &[&str]) {
    wait_until(&wanted.join(", "), || called(sandbox) == wanted);
}

#[test]
fn a_project_without_locks_modes_or_links_is_written_edited_and_resumed() {
    let sandbox = Sandbox::termux();
    let edit = call("edit", json!({"path": "src/a", "old_text": "one", "new_text": "two"}));
    sandbox.server.script([call("write", json!({"path": "src/a", "content": "one"})), edit, say("done"), say("again")]);
    for arguments in [&["-p", "go"][..], &["-c", "-p", "go"]] {
        let mut command =
            faults::refusing(sandbox.command(arguments), &faults::missing_on_shared_storage(), Errno::ENOSYS);
        Run::of(command.spawn().unwrap()).exits(0);
    }
    assert_eq!(sandbox.shell("ls -A src; cat src/a"), "a\ntwo");
}

#[test]
fn commands_get_a_temporary_folder_and_their_death_is_explained() {
    let mut sandbox = Sandbox::termux();
    sandbox.set("TMPDIR", "");
    assert_eq!(sandbox.ok(bash("echo $TMPDIR")), format!("{}/tmp", sandbox.home.display()));
    assert_has(sandbox.err(bash("kill -9 $$")), "[killed by SIGKILL: probably by Android");
    assert_has(sandbox.err(bash("sh -c 'kill -9 $$'; exit")), "[exit code 137: probably by Android");
    assert_has(sandbox.err(bash("exit 159")), "forbids a system call");
    let stubborn = call("bash", json!({"command": "trap '' TERM; sleep 60", "background": true}));
    let stop = call("job", json!({"action": "stop", "id": 1}));
    assert_lacks(sandbox.turn(&["--yolo"], [stubborn, stop]).ok(1), "Android");
}

#[test]
fn only_a_long_turn_notifies_and_the_wake_lock_is_held_only_if_wanted() {
    let sandbox = phone(json!({}));
    sandbox.turn(&[], []).exits(0);
    assert!(called(&sandbox).is_empty());
    sandbox.configure(json!({"notify_after": 1, "wake_lock": true}));
    assert_eq!(sandbox.turn(&["--yolo"], [bash("sleep 1")]).exits(0).stderr, "");
    assert_eq!(called(&sandbox), ["wake-lock", "notification", "wake-unlock"]);
    assert_has(sandbox.read("../called"), "--title termigo: work --content Finished");
}

#[test]
fn the_wake_lock_stays_until_the_last_termigo_is_done() {
    let sandbox = phone(json!({"wake_lock": true}));
    let first = sandbox.start_turn(&["--yolo"], [bash("echo >began; until [ -e end ]; do sleep 0.1; done")]);
    sandbox.await_line("began");
    sandbox.turn(&[], []).exits(0);
    await_calls(&sandbox, &["wake-lock", "wake-lock"]);
    sandbox.server.script([say("done")]);
    sandbox.write("end", "");
    Run::of(first).exits(0);
    assert_eq!(called(&sandbox), ["wake-lock", "wake-lock", "wake-unlock"]);
}

#[test]
fn the_wake_lock_is_offered_once_and_an_unanswered_question_notifies_and_lets_go_of_it() {
    let sandbox = phone(json!({"notify_after": 2}));
    let terminal = Terminal::open(&sandbox, &[]);
    terminal.expect("Wake lock");
    terminal.enter("yes");
    terminal.expect("> a task");
    drop(terminal);

    sandbox.server.script([bash("touch made"), say("all done")]);
    let terminal = Terminal::ready(&sandbox, &["--approval", "ask"]);
    terminal.enter("go");
    await_calls(&sandbox, &["wake-lock", "notification", "wake-unlock"]);
    assert_has(sandbox.read("../called"), "Waiting for your answer");
    assert_lacks(terminal.written(), "\x07");
    terminal.send("y");
    terminal.finished("all done");
    wait_until("the turn lets go", || called(&sandbox).len() >= 6 && called(&sandbox).pop().unwrap() == "wake-unlock");
    assert_eq!(called(&sandbox)[3..5], ["notification-remove", "wake-lock"]);
}

#[test]
fn each_question_notifies_and_the_bell_stands_in_for_a_notification_that_fails() {
    let mut sandbox = phone(json!({"notify_after": 0, "wake_lock": false}));
    sandbox.program_named("termux-notification", r#"echo notification >>"$HOME/called"; exit 1"#);
    sandbox.server.script([calls(["touch one", "touch two"].map(|command| ("bash", json!({"command": command}))))]);
    let terminal = Terminal::open(&sandbox, &["--approval", "ask", "go"]);
    terminal.expect("no notification went out");
    wait_until("the bell rings", || terminal.written().contains('\x07'));
    terminal.expect("c comment");
    terminal.send("n");
    await_calls(&sandbox, &["notification", "notification-remove", "notification"]);
}

#[test]
fn over_ssh_the_terminal_is_told_instead() {
    for (terminal_name, wanted) in [("xterm-256color", "\x07"), ("xterm-kitty", "\x1b]9;termigo: Finished\x07")] {
        let mut sandbox = phone(json!({"notify_after": 0, "wake_lock": false, "detach_on_hangup": false}));
        sandbox.set("SSH_CONNECTION", "::1 1 ::1 8022");
        sandbox.set("TERM", terminal_name);
        sandbox.server.script([say("see http://[::]:5173/")]);
        let terminal = Terminal::open(&sandbox, &["go"]);
        terminal.finished("5173");
        assert_has(terminal.written(), wanted);
        terminal.enter("/open");
        terminal.expect("5173:localhost:5173");
        assert!(called(&sandbox).is_empty());
    }
}

#[test]
fn dictation_and_the_clipboard_go_into_the_draft_and_a_copy_goes_whole() {
    let mut sandbox = phone(json!({"wake_lock": false}));
    let listen = "echo 'WARNING: linker' >&2; if mkdir ~/asked; then echo }; else echo fix the test; fi";
    sandbox.program_named("termux-speech-to-text", listen);
    sandbox.program_named("termux-clipboard-get", r"printf '!touch ran\r\nsecond'");
    sandbox.program_named("termux-clipboard-set", r#"cat >"$HOME/clipboard""#);
    let answer = "a long answer\n\n".repeat(600) + "the end";
    sandbox.server.script([say(&answer)]);
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.enter("/voice");
    terminal.finished("may not use the microphone");
    terminal.enter("/voice");
    terminal.expect_cursor_after("> fix the test");
    terminal.enter("");
    terminal.finished("the end");
    terminal.enter("/copy");
    terminal.finished("Copied");
    assert_eq!(sandbox.read("../clipboard"), answer);
    terminal.enter("/paste");
    terminal.expect("> !touch ran\n  second");
    assert!(!sandbox.has("ran"));
}

#[test]
fn a_missing_app_costs_one_wait_and_leaves_nothing_running() {
    let mut sandbox = phone(json!({"wake_lock": false}));
    sandbox.program_named("termux-clipboard-set", HANG);
    sandbox.program_named("termux-clipboard-get", HANG);
    sandbox.server.script([say("an answer")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.finished("an answer");
    terminal.enter("/paste");
    let first = sandbox.await_line("../hung");
    terminal.send(ESC);
    terminal.finished("Stopped.");
    wait_until("Esc ends the helper", || !is_alive(&first));
    terminal.enter("/copy");
    wait_until("the terminal copies it instead", || terminal.clipboard() == "an answer");
    terminal.enter("/paste");
    terminal.expect("Termux:API does not answer");
    assert_eq!(sandbox.read("../hung").lines().count(), 2);
    wait_until("the deadline ends the helper", || !sandbox.read("../hung").lines().any(is_alive));
}

#[test]
fn open_takes_a_jobs_server_at_once_and_shows_any_other_link_first() {
    let sandbox = phone(json!({"wake_lock": false}));
    let server = r"printf 'Local: \033[36mhttp://0.0.0.0:\033[1m5173\033[0m/.\n'; sleep 600";
    sandbox.server.script([call("bash", json!({"command": server, "background": true})), say("it is up")]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    terminal.finished("it is up");
    terminal.enter("/open ");
    terminal.finished("Opened http://localhost:5173/");
    sandbox.server.script([say("read https://example.org/a?b=$(id);c first")]);
    terminal.enter("more");
    terminal.finished("first");
    terminal.enter("/open ");
    terminal.until("the list opens", |text| text.matches("job 1").count() == 2);
    terminal.enter("example");
    terminal.finished("Opened https");
    terminal.enter("/open intent://x");
    terminal.expect("starts with");
    assert_eq!(
        sandbox.read("../called"),
        "open-url http://localhost:5173/\nopen-url https://example.org/a?b=$(id);c\n"
    );
}

#[test]
fn a_turn_makes_none_of_the_calls_that_are_fatal_on_older_android() {
    use nix::libc::{SYS_close_range, SYS_openat2, SYS_pidfd_open, SYS_pidfd_send_signal};
    let sandbox = Sandbox::termux();
    sandbox.server.script([
        write("a", "a"),
        bash("sleep 9 & cat a"),
        call("grep", json!({"pattern": "a"})),
        say("done"),
    ]);
    let fatal = [SYS_pidfd_open, SYS_pidfd_send_signal, SYS_openat2, SYS_close_range];
    let mut command = faults::dying_of(sandbox.command(&["--yolo", "-p", "go"]), &fatal);
    assert_eq!(Run::of(command.spawn().unwrap()).exits(0).stdout, "done\n");
}
