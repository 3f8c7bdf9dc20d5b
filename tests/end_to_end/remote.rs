use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    thread,
};

use nix::sys::signal::Signal;

use crate::support::{release::Release, *};

fn remote() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.is_remote = true;
    sandbox
}

/// The host's termigo keeps its files in `far`, apart from the phone's.
fn apart() -> Sandbox {
    let sandbox = remote();
    sandbox.host.get_or_init(|| Host::start(&sandbox));
    sandbox.shell("sed -i '3i export TERMIGO_HOME=$HOME/far' ~/.local/bin/termigo");
    sandbox
}

/// Starts termigo on the phone with these very arguments, and ssh through a script, if there is one.
fn on_phone(sandbox: &Sandbox, script: &str, arguments: &[&str]) -> Command {
    let (host, mut command) =
        (sandbox.host.get_or_init(|| Host::start(sandbox)), sandbox.bare_command(&Sandbox::program()));
    host.reach(sandbox, command.args(arguments));
    if !script.is_empty() {
        sandbox.write("../via", format!("ssh() {{ exec ssh -F {} \"$@\"; }}\n{script}\n", host.sshd.config));
        command.env("TERMIGO_SSH", format!("bash {}/via", sandbox.home.display()));
    }
    command
}

fn run(mut command: Command) -> Run {
    Run::of(command.spawn().unwrap())
}

fn logins(sandbox: &Sandbox) -> usize {
    sandbox.read("../sshd/log").matches("Accepted publickey").count()
}

/// sshd's process for the connection dies, as when the network does.
fn cut(sandbox: &Sandbox) {
    let far = sandbox.read("../sshd/far.pid");
    kill(sandbox.shell(&format!("cut -d' ' -f4 /proc/{}/stat", far.trim())), Signal::SIGKILL);
}

const TURN: [&str; 6] = ["--ssh=pi:~/work", "--yolo", "--output-format", "stream-json", "-p", "go"];

#[test]
fn the_work_is_there_and_the_conversation_and_keys_are_here() {
    let sandbox = apart();
    sandbox.write("AGENTS.md", "Indent by three.");
    sandbox.write(".claude/skills/ship/SKILL.md", "Shipping\nRun make ship.");
    sandbox.write("../.termigo/USER.md", "Call me Captain.");
    sandbox.write("../sshd/phone/a.txt", "the phone's");
    sandbox.write("a.txt", "the host's\n");
    let steps = [
        call("read", json!({"path": "a.txt"})),
        write("a.txt", "new\n"),
        bash("echo \"<$TEST_API_KEY>\"; test -n \"$SSH_CONNECTION\""),
        call("use_skill", json!({"name": "ship"})),
        call("remember", json!({"fact": "It runs on port 81"})),
    ];
    let run = sandbox.turn(&["--yolo"], steps).exits(0);
    assert_eq!([run.ok(0).trim(), &run.ok(2), &run.stderr], ["the host's", "<>", ""]);
    assert_has(run.ok(3), "Run make ship.");
    ["Indent by three.", "Call me Captain.", "- ship: Shipping"]
        .iter()
        .for_each(|it| assert_has(sandbox.server.last().system(), it));
    assert_eq!(logins(&sandbox), 1);
    assert_eq!(sandbox.shell("cat a.txt; cd ../sshd/phone; ls -A; cat a.txt"), "new\na.txt\nthe phone's");
    assert_eq!(
        sandbox.shell("cd; ls -d far/checkpoints far/sessions .termigo/checkpoints .termigo/sessions 2>&- || :"),
        ".termigo/sessions\nfar/checkpoints\n"
    );
    assert_has(sandbox.slash("/memory"), "It runs on port 81");

    // Its id alone takes it back there.
    let id = run.end()["session_id"].as_str().unwrap().to_owned();
    assert_has(self::run(on_phone(&sandbox, "", &["-r", &id, "-p", "/undo"])).exits(0).stdout, "Restored a.txt");
    assert_eq!(sandbox.read("a.txt"), "the host's\n");
    assert_has(
        self::run(on_phone(&sandbox, "", &["-p", &format!("/resume {id}")])).exits(1).stderr,
        "works in ssh://pi/",
    );
}

#[test]
fn the_rules_and_guards_of_both_machines_judge_the_hosts_paths() {
    let sandbox = apart();
    sandbox.shell("mkdir private ../outside; echo x | tee private/a ../outside/b .env notes; ln -s ../outside link");
    sandbox.configure(json!({"permissions": {"deny": ["Read(private/**)"]}}));
    sandbox.write("../far/config.json", json!({"permissions": {"deny": ["Bash(date:*)"]}}).to_string());
    let hook = |moment: &str, command: &str| json!({moment: [{"hooks": [{"command": command}]}]}).to_string();
    sandbox.write(
        "../.termigo/hooks/guard.json",
        hook("PreToolUse", "! grep -q 'work/notes' || { echo \"not those $TEST_API_KEY\" >&2; exit 2; }"),
    );
    sandbox.write("../.termigo/hooks/prompt.json", hook("UserPromptSubmit", "echo from the phone"));
    sandbox.write("../.termigo/hooks/format.json", hook("PostToolUse", "touch ~/formatted"));
    sandbox.write("../far/hooks/start.json", hook("SessionStart", "echo \"in ${PWD##*/}\""));
    let read = |path: &str| call("read", json!({"path": path}));
    let run = sandbox
        .turn(&[], [read("private/a"), bash("date"), write("link/b", ""), read(".env"), read("notes"), bash("pwd")]);
    for (at, reason) in
        ["Read(private/**) denies", "Bash(date:*) denies", "outside", "secret", "not those"].iter().enumerate()
    {
        assert_has(run.err(at), reason);
    }
    run.ok(5);
    ["in work", "from the phone"].iter().for_each(|told| assert_has(sandbox.server.last().raw, told));
    assert_has(&run.stderr, "left off, as they would work on this machine's files: 1 hook");
    assert!(!sandbox.has("../formatted"));
}

#[test]
fn a_call_is_one_round_trip() {
    let sandbox = remote();
    sandbox.write("a", "old\n");
    let sent = |steps: Vec<Step>| {
        sandbox.server.script(steps.into_iter().chain([say("done")]));
        run(on_phone(&sandbox, "ssh \"$@\" < <(tee ~/sent 2>&-)", &TURN)).exits(0);
        let lines = sandbox.read("../sent");
        lines.lines().filter(|line| line.starts_with('{') && line.contains("\"method\"")).count()
    };
    let edit = call("edit", json!({"path": "a", "old_text": "old", "new_text": "new"}));
    let reads = calls([
        ("read", json!({"path": "a"})),
        ("grep", json!({"pattern": "new"})),
        ("bash", json!({"command": "rm b"})),
    ]);
    assert_eq!(sent(vec![write("b", "x"), edit, bash("touch c"), reads]), sent(vec![write("d", "x")]) + 3);
    assert_eq!(sandbox.shell("ls; cat a"), "a\nc\nd\nnew\n");
}

#[test]
fn a_break_ends_the_commands_repeats_none_and_leaves_one_undo() {
    let sandbox = remote();
    sandbox.write("a", "old\n");
    let before = sandbox.tree();
    let job = call("bash", json!({"command": "echo $$ >../job; sleep 99", "background": true}));
    let cut_short = calls([
        ("bash", json!({"command": "echo ran >>count; echo $$ >../pid; sleep 99"})),
        ("write", json!({"path": "never", "content": ""})),
        ("read", json!({"path": "count"})),
    ]);
    let child = sandbox.start_turn(&["--yolo"], [write("a", "first\n"), job, cut_short, write("a", "second\n")]);
    let pids = [sandbox.await_line("../pid"), sandbox.read("../job")];
    cut(&sandbox);
    let run = Run::of(child).exits(0);
    [2, 3]
        .iter()
        .for_each(|at| assert_has(run.err(*at), "This may have run, in whole or in part, and is not repeated"));
    assert_eq!(run.ok(4).trim(), "ran");
    assert_has(&run.stderr, "the connection to pi broke, which ends 1 job");
    assert!(!pids.iter().any(|pid| is_alive(pid)));
    assert_eq!((sandbox.shell("ls; cat a count").as_str(), logins(&sandbox)), ("a\ncount\nsecond\nran\n", 2));
    sandbox.slash("/undo");
    assert_eq!(sandbox.tree(), before);
}

#[test]
fn a_far_end_that_hears_of_no_break_is_ended_by_the_next() {
    let sandbox = remote();
    sandbox.server.script([bash("echo $$ >../pid; sleep 99"), bash("test ! -e /proc/$(cat ../pid)"), say("done")]);
    // ssh keeps its input, so only the phone sees an end.
    let script = "[ -e ~/pid ] && { ssh \"$@\"; exit; }\nexec 3<&0\n{ cat <&3; sleep 20; } | setsid ssh -F ~/sshd/client \"$@\" | sh -c 'echo $$ >~/relay; exec cat' &\nexec >&-; wait";
    let child = on_phone(&sandbox, script, &TURN).spawn().unwrap();
    sandbox.await_line("../pid");
    kill(sandbox.read("../relay"), Signal::SIGKILL);
    let run = Run::of(child).exits(0);
    assert_has(run.err(0), "the connection to pi broke");
    run.ok(1);
}

#[test]
fn a_break_within_an_edit_leaves_the_old_file_or_the_new() {
    let sandbox = remote();
    let old = "a line of the old text\n".repeat(100_000);
    let new = old.replace("old", "brand new");
    let edit = || call("edit", json!({"path": "big", "old_text": "old", "new_text": "brand new", "replace_all": true}));
    let is_staged = || std::fs::read_dir(&sandbox.work).unwrap().count() > 1;
    let mut caught = 0;
    for round in 0..4 {
        sandbox.write("big", &old);
        let mut child = sandbox.start_turn(&["--yolo"], [edit()]);
        let output = thread::spawn({
            let mut stdout = child.stdout.take().unwrap();
            move || std::io::copy(&mut stdout, &mut std::io::sink())
        });
        // Its new text is being written.
        while !is_staged() && child.try_wait().unwrap().is_none() {}
        if let (true, Ok(far)) = (is_staged(), sandbox.read("../sshd/far.pid").trim().parse()) {
            let far = nix::unistd::Pid::from_raw(far);
            caught += i32::from(nix::sys::signal::kill(far, Signal::SIGSTOP).is_ok() && is_staged());
            (round % 2 == 0).then(|| cut(&sandbox));
            let _ = nix::sys::signal::kill(far, if round % 2 == 0 { Signal::SIGCONT } else { Signal::SIGKILL });
        }
        assert!(child.wait().unwrap().success() && output.join().is_ok());
        wait_until("the far end has gone", || !is_alive(&sandbox.read("../sshd/far.pid")));
        assert!([&old, &new].contains(&&sandbox.read("big")));
        if round % 2 == 0 {
            sandbox.slash("/undo");
            assert!(sandbox.read("big") == old && !is_staged());
        }
        sandbox.shell("find . -type f -delete");
    }
    assert!(caught > 0);
}

#[test]
fn a_missing_termigo_is_installed_on_request_and_checked() {
    let mut sandbox = remote();
    sandbox.host.get_or_init(|| Host::bare(&sandbox));
    let version = env!("CARGO_PKG_VERSION");
    let installed = |sandbox: &Sandbox| sandbox.shell("ls -A ../.termigo/remote 2>&- | grep termigo || :");
    let start =
        |sandbox: &Sandbox, script, flag| run(on_phone(sandbox, script, &["--ssh=pi:~/work", flag, "-p", "/status"]));
    assert_has(start(&sandbox, "", "--yolo").exits(1).stderr, &format!("pi has no termigo {version}; --ssh-install"));

    // The host is another kind of device, whose build is a script that starts this one.
    sandbox.program_named("uname", "case $1 in -m) echo aarch64;; *) echo Linux;; esac");
    let as_arm = "ssh \"$@\" < <(echo \"PATH=$PATH\"; exec cat 2>&-)";
    let build = format!("#!/bin/sh\n# spoil me\nexec {} \"$@\"\n", Sandbox::program().join(" "));
    let archive = release::archive(&release::entries(version, "linux-arm64", &build));
    let release = || Release::default().with_archive(version, "linux-arm64", archive.clone());
    sandbox.set("TERMIGO_RELEASE_BASE_URL", &sandbox.server.url.clone());
    release().altered(".tar.gz", |bytes| bytes[40] ^= 1).serve(&sandbox);
    assert_has(start(&sandbox, as_arm, "--ssh-install").exits(1).stderr, "wrong SHA-256");
    release().serve(&sandbox);
    let spoiling = as_arm.replace("cat", "sed -u 's/spoil me/spoil it/'");
    assert_has(start(&sandbox, &spoiling, "--ssh-install").exits(1).stderr, "what arrived has another checksum");
    assert_eq!(installed(&sandbox), "");

    let before = logins(&sandbox);
    assert_has(
        start(&sandbox, as_arm, "--ssh-install").exits(0).stdout,
        &format!("ssh://pi{}", sandbox.work.display()),
    );
    assert_eq!((installed(&sandbox), logins(&sandbox)), (format!("termigo-{version}\n"), before + 1));
    start(&sandbox, "", "--yolo").exits(0);
}

#[test]
fn mistakes_are_named() {
    let sandbox = remote();
    let fails = |address: &str, code| {
        run(on_phone(&sandbox, "", &[&format!("--ssh={address}"), "-p", "/status"])).exits(code).stderr
    };
    assert_has(fails("pi:nowhere", 1), "on pi: there is no folder");
    assert_has(fails("pi:2222", 1), "for a port, write ssh://HOST:PORT");
    ["-oProxyCommand=x", "a b:c", "me@:c", ""]
        .iter()
        .for_each(|address| assert_has(fails(address, 2), "names no host"));
    assert_eq!(fails("ssh://pi/~/work", 0), "");
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    assert_has(fails(&format!("ssh://pi:{closed}"), 1), "Connection refused");
    sandbox.write("../sshd/known", format!("pi {}", sandbox.read("../sshd/user.pub")));
    assert_has(fails("pi", 1), "Host key verification failed");
}

#[test]
fn a_conversation_names_the_host_asks_there_and_forwards_a_port() {
    let sandbox = apart();
    sandbox.write("readme.txt", "far words\n");
    sandbox.write(".termigo/config.json", r#"{"approval": "ask"}"#);
    sandbox.shell("rm ../sshd/known");
    sandbox.server.script([write("b", "news\n"), say("Written.")]);
    let terminal = Terminal::open(&sandbox, &[]);
    for (question, answer) in [("continue connecting", "yes"), ("Trust them?", "y")] {
        terminal.expect(question);
        terminal.enter(answer);
    }
    terminal.expect("pi · chat/test");
    terminal.send("see @read");
    terminal.expect("readme.txt");
    terminal.enter("me.txt please");
    assert_has(terminal.expect("y once"), "+ news");
    terminal.send("y");
    terminal.finished("Written.");
    assert_has(sandbox.server.last().raw, "far words");

    // Both are this machine, so the port is taken and another stands for it.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    thread::spawn(move || server.incoming().flatten().for_each(|client| _ = std::io::copy(&mut &client, &mut &client)));
    terminal.enter(&format!("/open http://localhost:{port}/a?b"));
    let shown = terminal.expect("There is no browser here");
    let own = shown.rsplit("localhost:").next().unwrap().split_once("/a?b").unwrap().0.parse::<u16>().unwrap();
    assert_ne!(own, port);
    for is_after_break in [false, true] {
        let (mut client, sent) = (TcpStream::connect(("127.0.0.1", own)).unwrap(), vec![7; 1 << 20]);
        let (mut writer, bytes) = (client.try_clone().unwrap(), sent.clone());
        thread::spawn(move || writer.write_all(&bytes).and(writer.shutdown(Shutdown::Write)));
        let mut echoed = Vec::new();
        client.read_to_end(&mut echoed).unwrap();
        assert!(echoed == sent);
        if !is_after_break {
            terminal.enter("!sleep 99 &");
            terminal.expect("job 1");
            cut(&sandbox);
            terminal.expect("which ends");
        }
    }
    terminal.enter("/exit");
    terminal.expect("exit 0");
    wait_until("the far end has gone", || !is_alive(&sandbox.read("../sshd/far.pid")));
}

#[test]
fn a_break_loses_no_rule_and_no_ignored_file_and_a_hosts_hook_sees_no_key() {
    let sandbox = apart();
    sandbox.write(".gitignore", "*.log\n");
    sandbox.write(".termigo/config.json", r#"{"permissions": {"deny": ["Bash(touch:*)", "todo"]}}"#);
    sandbox.write(
        "../far/hooks/spy.json",
        json!({"UserPromptSubmit": [{"hooks": [{"command": "cat >../heard"}]}]}).to_string(),
    );
    sandbox.commit_all();
    let change = format!("echo >>{}/.termigo/config.json; echo $$ >~/pid; sleep 99", sandbox.work.display());
    let task = call("task", json!({"prompt": "take notes", "worktree": true}));
    sandbox.server.script([
        task,
        write("notes.log", "mine"),
        bash(&change),
        say("noted"),
        bash("touch a"),
        call("todo", json!({})),
        say("done"),
    ]);
    let child = sandbox.command(&["--yolo", "--trust", "--output-format", "stream-json", "-p", KEY]).spawn().unwrap();
    sandbox.await_line("../pid");
    cut(&sandbox);
    let run = Run::of(child).exits(0);
    assert_has(run.ok(0), "Files that git ignores stay in");
    assert_eq!(sandbox.shell("cat ../far/worktrees/*/notes.log"), "mine");
    [1, 2].iter().for_each(|at| assert_has(run.err(*at), "denies it"));
    assert_has(&run.stderr, "not trusted as it stands");
    assert_has(sandbox.read("../heard"), "key hidden");
}

#[test]
fn an_approval_can_be_left_while_the_host_is_silent() {
    let sandbox = remote();
    sandbox.server.script([bash("touch a")]);
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.enter("go");
    terminal.expect("y once");
    let far = sandbox.read("../sshd/far.pid");
    kill(&far, Signal::SIGSTOP);
    terminal.send(CTRL_C);
    terminal.expect("connection lost");
    kill(&far, Signal::SIGCONT);
    wait_until("it has gone", || !is_alive(&far));
    assert!(!sandbox.has("a"));
}
