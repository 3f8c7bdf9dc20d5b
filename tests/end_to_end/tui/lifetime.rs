use std::{env, fs};

use nix::sys::signal::Signal;

use super::sent;
use crate::support::*;

#[test]
fn ctrl_c_stops_the_turn_and_a_second_one_leaves_with_the_way_to_resume() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("echo $$ >pid; exec sleep 600")]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    let pid = sandbox.await_line("pid");
    terminal.send(CTRL_C);
    terminal.finished("Stopped.");
    wait_until("the command ends", || !is_alive(&pid));
    terminal.send(CTRL_C);
    let text = terminal.expect("exit 130");
    assert!(terminal.is_restored() && !text.contains("chat/test"), "{text}");
    let id = text.split_once("Resume with: termigo -r ").unwrap().1.lines().next().unwrap();
    sandbox.run(&["-r", id, "-p", "/status"]).exits(0);
}

#[test]
fn a_hang_up_saves_stops_the_command_and_exits() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("echo $$ >pid; exec sleep 600")]);
    let mut terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    let pids = [sandbox.await_line("pid"), terminal.pid()];
    terminal.send("half a thought");
    terminal.expect("half a thought");
    terminal.hang_up();
    wait_until("both end", || !pids.iter().any(|pid| is_alive(pid)));
    assert_has(fs::read_to_string(&sandbox.logs()[0]).unwrap(), "stopped by the user");
    assert_has(sandbox.read("../.termigo/history.jsonl"), "half a thought");
}

#[test]
fn a_terminal_that_stops_reading_holds_up_neither_the_turn_nor_ctrl_c() {
    let sandbox = Sandbox::new();
    let (flood, release) = held(say_and_run(&"a long answer\n\n".repeat(30_000), "echo $$ >pid; exec sleep 600"));
    sandbox.server.script([flood]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    terminal.expect("type to steer");
    let _unread = terminal.stop_reading();
    release();
    let pid = sandbox.await_line("pid");
    terminal.send(CTRL_C);
    wait_until("the command ends", || !is_alive(&pid));
}

#[test]
fn it_exits_when_the_terminal_is_gone_even_if_no_signal_says_so() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.isolated("sh");
    command.args(["-c", r#"trap '' HUP; echo $$ >"$HOME/termigo.pid"; exec "$@""#, "sh"]).args(Sandbox::program());
    let mut terminal = Terminal::of(&sandbox, command, 44, 20);
    terminal.expect("> a task");
    terminal.send("\x1b[200~a paste that never ends");
    let pid = terminal.pid();
    terminal.hang_up();
    wait_until("it ends", || !is_alive(&pid));
}

#[test]
fn the_terminal_is_restored_after_a_signal() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGABRT] {
        let sandbox = Sandbox::new();
        let terminal = Terminal::ready(&sandbox, &[]);
        assert!(!terminal.is_restored());
        kill(terminal.pid(), signal);
        terminal.expect(&format!("exit {}", 128 + signal as i32));
        assert!(terminal.is_restored(), "{signal}");
    }
}

/// A panic in a release build ends in one of these.
#[test]
fn a_trap_restores_the_terminal_and_says_how_to_go_on() {
    for signal in [Signal::SIGILL, Signal::SIGTRAP, Signal::SIGSEGV] {
        let sandbox = Sandbox::new();
        let terminal = Terminal::ready(&sandbox, &[]);
        // In the process that does the work, not the one that the shell waits for.
        kill(sandbox.shell(&format!("cat /proc/{0}/task/{0}/children", terminal.pid().trim())).trim(), signal);
        assert_has(terminal.expect(&format!("exit {}", 128 + signal as i32)), "ran out of memory");
        assert!(terminal.is_restored(), "{signal}");
    }
}

/// No input makes termigo panic, so this test's own executable takes the terminal as termigo does, and panics.
#[test]
fn the_terminal_is_restored_before_a_panic_is_reported() {
    if env::var_os("TERMIGO_TEST_PANIC").is_some() {
        termigo::front::prepare_for_crash();
        // As in a release build, no destructor runs.
        std::mem::forget(termigo::front::tui::Raw::enter().unwrap());
        panic!("first line\nsecond line");
    }
    let mut sandbox = Sandbox::new();
    sandbox.set("TERMIGO_TEST_PANIC", "1");
    let program = [env::current_exe().unwrap().display().to_string()];
    let command = Terminal::wrapped(&sandbox, &program, &["before_a_panic_is_reported", "--nocapture"]);
    let terminal = Terminal::of(&sandbox, command, 80, 24);
    assert_has(terminal.expect("exit 101"), "first line\nsecond line");
    assert!(terminal.is_restored());
}

#[test]
fn ctrl_z_gives_the_terminal_to_the_shell_and_fg_brings_the_draft_back() {
    let sandbox = Sandbox::new();
    let mut shell = sandbox.isolated("bash");
    shell.args(["--norc", "--noediting", "-i"]).env("PS1", "$ ");
    let terminal = Terminal::of(&sandbox, shell, 44, 20);
    terminal.enter(&Sandbox::program().join(" "));
    terminal.expect("> a task");
    terminal.send("my draft\x1a");
    terminal.expect("Stopped");
    assert!(terminal.is_restored());
    terminal.enter("fg");
    terminal.until("the draft", |text| text.ends_with("> my draft"));
    assert_eq!(sent(&sandbox, &terminal, " again"), "my draft again");
}
