use crate::support::*;

/// A sandbox with a tmux server of its own.
struct Desk(Sandbox);

impl Drop for Desk {
    fn drop(&mut self) {
        let _ = self.0.isolated("tmux").arg("kill-server").output();
    }
}

impl Desk {
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        sandbox.set("TMUX_TMPDIR", &sandbox.home.display().to_string());
        sandbox.set("LANG", "C.UTF-8");
        sandbox.write("../.tmux.conf", "set -g default-command \"exec env PS1='$ ' bash --norc\"\n");
        Self(sandbox)
    }

    #[track_caller]
    fn exits(&self, code: i32, words: &[&str]) -> Value {
        let reply: Value = serde_json::from_str(&self.0.run(&[&["term"], words].concat()).exits(code).stdout).unwrap();
        assert_eq!(reply["ok"], code == 0);
        reply
    }

    #[track_caller]
    fn open(&self, words: &[&str]) -> String {
        self.exits(0, &[&["open"], words].concat())["target"]["id"].as_str().unwrap().into()
    }

    fn shell(&self) -> String {
        self.open(&["--await", r"^\$ $"])
    }

    #[track_caller]
    fn output(&self, action: &str, pane: &str, words: &[&str]) -> String {
        self.exits(0, &[&[action, "--session", pane], words].concat())["output"].as_str().unwrap().into()
    }

    #[track_caller]
    fn run(&self, pane: &str, line: &str) -> String {
        self.output("send", pane, &["--text", line, "--until-end"])
    }
}

fn term(arguments: Value) -> Step {
    call("term", arguments)
}

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn a_python_repl_gives_only_its_new_output() {
    let desk = Desk::new();
    let pane = desk.open(&["--command", "python3 -q", "--await", ">>> $"]);
    assert_eq!(desk.output("send", &pane, &["--text", "6 * 7"]), "42\n>>>");
    assert_eq!(desk.run(&pane, "6 * 7"), "42\n>>>");
    // The echo holds the pattern too, and the output is late.
    let late = "import time; time.sleep(1); print('ready')";
    assert_has(desk.output("send", &pane, &["--text", late, "--await", "ready"]).lines().next().unwrap(), "ready");
    assert_lacks(desk.output("capture", &pane, &["--new", "--until-end"]), "ready");
    assert_eq!(desk.run(&pane, "time.sleep(0.6); print('over')"), "over\n>>>");

    let hang =
        ["send", "--session", &pane, "--text", "print('on'); time.sleep(99)", "--await", "never", "--timeout", "1"];
    let error = &desk.exits(1, &hang)["error"];
    assert_eq!((&error["code"], &error["details"]["output"]), (&json!("NOT_SEEN"), &json!("on")));
    assert_has(desk.output("press", &pane, &["--combo", "ctrl+c", "--await", ">>> $"]), "KeyboardInterrupt");
    let last = desk.exits(0, &["send", "--session", &pane, "--text", "print('bye'); exit(3)", "--until-end"]);
    assert_eq!([&last["output"], &last["endedBy"], &last["exitCode"]], [&json!("bye"), &json!("exit"), &json!(3)]);
    assert_has(desk.exits(1, &["send", "--session", &pane, "--text", "x"])["error"].to_string(), "has exited");
}

#[test]
fn a_full_screen_editor_is_driven_and_only_changed_lines_come_back() {
    let desk = Desk::new();
    desk.0.write("notes", String::from_iter((1..=200).map(|number| format!("line {number}\n"))));
    let pane = desk.shell();
    let opened =
        desk.exits(0, &["send", "--session", &pane, "--text", "vim -u NONE -N -n notes", "--await", "line 29"]);
    assert_eq!(opened["isFullScreen"], true);
    let scrolled = desk.output("press", &pane, &["--sequence", "ctrl+e*2", "--await", "line 31"]);
    assert_eq!(scrolled, "line 30\nline 31");
    desk.output("press", &pane, &["--key", "A", "--quiet", "100"]);
    assert_eq!(desk.output("send", &pane, &["--text", "; é#{x}", "--no-enter", "--await", "x}"]), "line 3; é#{x}");
    assert_has(desk.output("capture", &pane, &[]), "line 3; é#{x}\nline 4\n");
    desk.output("press", &pane, &["--sequence", "esc : w q enter", "--until-end"]);
    assert_has(desk.0.read("notes"), "line 2\nline 3; é#{x}\nline 4\n");
}

#[test]
fn the_delta_is_right_after_scrolling_a_full_history_redraws_and_a_resize() {
    let desk = Desk::new();
    // The user's own pane, whose history is short.
    desk.0.shell("tmux start \\; set -g history-limit 500 \\; new -d -s mine -x 80 -y 24");
    let pane = "mine:0.0";
    desk.output("capture", pane, &["--await", r"^\$ $"]);
    for _ in 0..8 {
        assert_eq!(desk.run(pane, "seq 130"), numbers(130) + "$");
    }
    assert_eq!(desk.run(pane, "printf '%0200d\\n' 7"), format!("{:0200}\n$", 7));
    let flood = desk.exits(0, &["send", "--session", pane, "--text", "seq 5000", "--until-end"]);
    assert!(flood["isTruncated"] == true && flood["output"].as_str().unwrap().ends_with("4999\n5000\n$"), "{flood}");
    for _ in 0..2 {
        assert_eq!(desk.run(pane, "printf '\\e[H\\e[2J\\e[3J'; seq 3"), "1\n2\n3\n$");
    }

    for _ in 0..2 {
        assert_eq!(desk.run(pane, "printf '\\e[H\\e[2J\\e[3J'; seq 100"), numbers(100) + "$");
    }
    desk.output("capture", pane, &["--new"]);
    desk.output("send", pane, &["--text", "sleep 0.2; echo la''te; echo >over", "--timeout", "0"]);
    desk.0.await_line("over");
    desk.output("send", pane, &["--text", "echo next", "--await", "^next"]);
    assert_has(desk.output("capture", pane, &["--new", "--until-end"]), "late\n");

    let redraw = "printf 'a 0\\nb 0\\nc 0\\n'; read -s; printf '\\e[2Ab 9\\n\\n'; read -s";
    assert_eq!(desk.output("send", pane, &["--text", redraw, "--await", "c 0"]), "a 0\nb 0\nc 0");
    assert_eq!(desk.output("press", pane, &["--key", "enter", "--await", "9"]), "b 9");
    desk.output("press", pane, &["--key", "enter", "--until-end"]);

    desk.run(pane, "seq 60; printf '%0150d\\n' 1");
    desk.output("send", pane, &["--text", "sleep 0.3; echo after", "--timeout", "0"]);
    desk.0.shell("tmux resize-window -t mine -x 50");
    assert_eq!(
        desk.output("capture", pane, &["--since-last-send", "--until-end"]),
        "$ sleep 0.3; echo after\nafter\n$"
    );
}

#[test]
fn text_arrives_as_it_is() {
    let desk = Desk::new();
    let pane = desk.open(&["--command", "stty raw -echo; echo up; cat >got", "--await", "up"]);
    let long = "é".repeat(40_000);
    let texts =
        ["Enter", "-l", "a;", ";", "C-c", "#{pane_id} $HOME `x` \\", "tab\tline\nbreak\r", "\x1b[201~\x03", &long];
    for text in texts {
        desk.output("send", &pane, &["--text", text, "--no-enter", "--timeout", "0"]);
    }
    desk.output("press", &pane, &["--sequence", "; ' comma shift+a alt+;", "--repeat", "2", "--timeout", "0"]);
    wait_until("all is there", || desk.0.bytes("got") == (texts.concat() + ";',A\x1b;;',A\x1b;").as_bytes());

    let lines = desk.open(&["--command", "echo up; cat >cut", "--await", "up"]);
    assert_has(desk.exits(1, &["send", "--session", &lines, "--text", &long])["error"].to_string(), "nothing was sent");
    assert_eq!(desk.run(&desk.shell(), "echo 'a\tb' | tr '\t' -\necho second"), "a-b\nsecond\n$");
}

#[test]
fn selectors_errors_and_dry_runs_change_nothing() {
    let mut desk = Desk::new();
    assert_eq!(desk.exits(0, &["list"])["count"], 0);
    assert_eq!(desk.exits(0, &["open", "--dry-run", "--title", "x"])["plan"]["title"], "x");
    desk.0.shell("mkdir 'a #{b};'");
    let first = desk.open(&["--title", "build #{one};", "--cwd", "a #{b};", "--until-end"]);
    let second = desk.open(&["--title", "Build two", "--until-end"]);
    let listed = desk.exits(0, &["list"]);
    let pane = &listed["panes"][0];
    assert_eq!((&listed["count"], &pane["title"]), (&json!(2), &json!("build #{one};")));
    assert!(pane["cwd"].as_str().unwrap().ends_with("/a #{b};"), "{pane}");
    let text = |key: &str| pane[key].as_str().unwrap();
    for selector in [["--session", text("handle")], ["--tty", text("tty")], ["--title", text("title")]] {
        assert_eq!(desk.exits(0, &[&["resolve"], &selector[..]].concat())["matches"], json!([pane]));
    }

    for words in [&["close"][..], &["send", "--text", "exit"], &["press", "--combo", "ctrl+d"]] {
        let error = &desk.exits(4, &[words, &["--title-contains", "build"]].concat())["error"];
        assert_eq!(error["details"]["matches"].as_array().unwrap().len(), 2);
        assert_eq!(desk.exits(0, &[words, &["--session", &first, "--dry-run"]].concat())["target"]["id"], *first);
        desk.exits(3, &[words, &["--session", "%99"]].concat());
        desk.exits(2, words);
    }
    for wrong in
        [&["--sequence", "a,bogus"][..], &["--key", "a", "--await", "("], &["--key", "a", "--text", "b"], &["--what"]]
    {
        assert_eq!(desk.exits(2, &[&["press", "--session", &first], wrong].concat())["error"]["code"], "USAGE_ERROR");
    }
    assert_eq!(desk.output("capture", &first, &[]), "$");

    desk.exits(0, &["focus", "--session", &second]);
    assert_eq!(desk.0.shell("tmux display -p -t termigo: '#{pane_id}'").trim(), second);
    desk.0.set("TMUX_PANE", &second);
    assert_eq!(desk.exits(0, &["spec"])["currentSession"]["id"], *second);
    desk.exits(0, &["close", "--current"]);
    assert_eq!(desk.exits(0, &["list"])["panes"], json!([pane]));
    desk.0.program_named("tmux", "echo 'protocol version mismatch' >&2; exit 1");
    assert_has(desk.exits(5, &["list"])["error"].to_string(), "mismatch");
    desk.0.shell("rm ../bin/tmux");
}

#[test]
fn the_model_needs_approval_and_its_panes_outlive_it() {
    let desk = Desk::new();
    let open = || term(json!({"action": "open", "name": "work", "await": r"\$ $"}));
    let send = |pane: &str, text: &str| term(json!({"action": "send", "pane": pane, "text": text}));
    assert_has(desk.0.turn(&[], [open()]).err(0), "needs the user's approval");
    // QEMU has no Landlock.
    if !is_emulated() {
        assert_has(desk.0.turn(&["--yolo", "--sandbox", "workspace"], [open()]).err(0), "forbids panes");
    }
    let run = desk.0.turn(&["--approval", "all"], [open(), send("work", "echo \"<$TEST_API_KEY$PAGER>\"")]);
    assert_eq!(run.ok(0), "$\n[pane %1 has printed the pattern]");
    assert_eq!((run.ok(1).as_str(), run.stderr.as_str()), ("<>\n$\n[pane %1 is at its prompt]", ""));

    assert_has(desk.0.turn(&[], [send("work", "touch made")]).err(0), "types into a running command");
    assert_has(desk.0.turn(&["--yolo", "--deny", "Bash(touch:*)"], [send("work", "touch made")]).err(0), "denies it");
    assert_has(desk.0.turn(&["--yolo", "--mode", "plan"], [send("work", "touch made")]).err(0), "read-only");
    assert!(!desk.0.has("made"));
    assert_has(desk.0.turn(&[], [term(json!({"action": "close", "pane": "work"}))]).err(0), "ends the pane's program");
    desk.0.ok(send("work", "touch made"));
    assert_has(desk.0.slash("/undo"), "Removed made");

    desk.0.shell("tmux new -d -s mine");
    let screen = || term(json!({"action": "screen", "pane": "mine:0.0"}));
    assert_has(desk.0.turn(&[], [screen()]).err(0), "reads a pane of your own");
    let run = desk.0.turn(&["--approval", "all"], [screen(), send("mine:0.0", "ls"), term(json!({"action": "list"}))]);
    assert_has(run.ok(0), "is open");
    assert_has(run.err(1), "acts on a pane of your own");
    assert_has(run.ok(2), "(the user's)");
}

#[test]
fn another_agent_gets_a_task_and_a_follow_up() {
    let (mut desk, other) = (Desk::new(), Sandbox::new());
    other.server.script([say("Fixed the parser."), say("Added the test.")]);
    let program = Sandbox::program().join(" ");
    desk.0.program_named("colleague", &format!("HOME={} TEST_API_KEY=key exec {program} \"$@\"", other.home.display()));
    desk.0.configure(json!({"cli_agents": {"colleague": "colleague {{task}}"}}));
    let task = "--fix the parser's `bug`; now";
    let run = desk.0.turn(
        &["--approval", "all"],
        [
            term(json!({"action": "open", "agent": "colleague", "text": task, "await": "Fixed the parser"})),
            term(json!({"action": "send", "pane": "colleague", "text": "now add\na test"})),
            term(json!({"action": "open", "agent": "nobody"})),
        ],
    );
    assert_has(run.ok(0), "Fixed the parser.");
    assert_has(run.ok(1), "Added the test.");
    assert_lacks(run.ok(1), "Fixed the parser.");
    assert_has(run.err(2), "codex, colleague, gemini");
    [task, "now add\\na test"].iter().for_each(|sent| assert_has(other.server.last().raw, sent));
}

#[test]
fn no_echo_is_awaited_and_no_question_is_taken_for_the_end() {
    let desk = Desk::new();
    let pane = desk.shell();
    desk.output("send", &pane, &["--text", "echo busy; sleep 0.5", "--await", "busy"]);
    let output = desk.output("send", &pane, &["--text", "sleep 0.3; echo BUILT", "--await", "BUILT"]);
    assert_eq!(output.trim_end_matches("\n$"), "BUILT");
    desk.output("capture", &pane, &["--until-end"]);
    let asking = "printf 'Sure? [y/N] '; read -n1";
    desk.exits(1, &["send", "--session", &pane, "--text", asking, "--until-end", "--timeout", "0.5"]);

    let chatty =
        desk.open(&["--command", "yes tick | head -n 12000; while echo tick; do sleep 0.001; done", "--await", "tick"]);
    wait_until("its history is full", || {
        desk.exits(0, &["capture", "--session", &chatty, "--lines", "9100"])["output"].as_str().unwrap().len() > 45_000
    });
    assert_has(desk.output("capture", &chatty, &["--new", "--await", "tick", "--timeout", "20"]), "tick");
    desk.exits(0, &["close", "--session", &chatty]);

    let python = desk.open(&["--command", "PYTHON_BASIC_REPL=1 python3 -q", "--await", ">>> $"]);
    let output =
        desk.output("send", &python, &["--text", "import time\ntime.sleep(0.4)\nprint('OK')", "--await", "OK"]);
    assert_eq!(output.trim_end_matches("\n>>>").trim(), "OK");
}
