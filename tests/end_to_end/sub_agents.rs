//! Sub-agents, and `/tasks`.

use std::sync::{Arc, Barrier};

use nix::sys::signal::Signal;

use crate::support::*;

fn tasks(tasks: Value) -> Step {
    call("task", json!({"tasks": tasks}))
}

fn start<const N: usize>(
    sandbox: &Sandbox,
    flags: &[&str],
    scripts: [(&'static str, Vec<Step>); N],
) -> std::process::Child {
    sandbox.start_turn(flags, by_prompt(scripts))
}

fn run<const N: usize>(sandbox: &Sandbox, flags: &[&str], scripts: [(&'static str, Vec<Step>); N]) -> Run {
    Run::of(start(sandbox, flags, scripts))
}

fn last_for(sandbox: &Sandbox, prompt: &str) -> Request {
    sandbox.server.requests().into_iter().rfind(|request| request.is_for(prompt)).unwrap()
}

#[test]
fn four_work_at_once_with_fresh_context_and_their_cost_and_changes_belong_to_the_turn() {
    let sandbox = Sandbox::new();
    sandbox.write("old", "old");
    let (before, barrier) = (sandbox.tree(), Arc::new(Barrier::new(4)));
    let together = |step: Step| -> Step {
        let barrier = barrier.clone();
        Box::new(move |request| (barrier.wait(), step(request)).1)
    };
    let single = |prompt| ("Task", json!({"prompt": prompt, "description": "x", "subagent_type": "general-purpose"}));
    let run = run(
        &sandbox,
        &["--yolo"],
        [
            (
                "go",
                vec![calls([
                    single("one"),
                    single("two"),
                    ("task", json!({"tasks": [{"prompt": "three"}, {"prompt": "four"}]})),
                ])],
            ),
            ("one", vec![together(bash("while [ ! -e c ]; do sleep 0.02; done; sleep 0.2; echo a >a; rm old"))]),
            ("two", vec![together(bash("echo b >b"))]),
            ("three", vec![together(write("c", "c")), write("sub/e", "e")]),
            ("four", vec![together(write("d", "d"))]),
        ],
    )
    .exits(0);
    assert_eq!(run.ok(2), "Task 3: done\nthree is over\n\nTask 4: done\nfour is over");
    assert_eq!(run.joined("text"), "go is over");
    assert_eq!(run.end()["usage"]["input_tokens"], 11_000);
    assert_has(sandbox.slash("/cost"), "11000 tokens");
    assert_lacks(last_for(&sandbox, "one").raw, "four");
    assert_eq!(sandbox.shell("cat a b c d sub/e"), "a\nb\ncde");
    sandbox.slash("/undo");
    assert_eq!(sandbox.tree(), before);
    assert_eq!(sandbox.run(&["sessions", "list"]).stdout.matches("go").count(), 1);
}

#[test]
fn a_task_waits_for_those_that_it_depends_on_and_gets_their_answers() {
    let sandbox = Sandbox::new();
    let orders = json!([
        {"prompt": "second", "depends_on": "a"}, {"prompt": "first", "name": "a"},
        {"prompt": "broken", "name": "b"}, {"prompt": "never", "depends_on": ["a", "b"]},
    ]);
    let circle =
        json!([{"prompt": "x", "name": "x", "depends_on": ["y"]}, {"prompt": "y", "name": "y", "depends_on": ["x"]}]);
    let run = run(
        &sandbox,
        &[],
        [
            ("go", vec![tasks(orders), tasks(circle), tasks(json!([{"prompt": "x", "depends_on": ["nobody"]}]))]),
            ("first", vec![say("the answer is 42")]),
            ("second", vec![]),
            ("broken", vec![respond(400, r#"{"error":"no"}"#).step()]),
        ],
    )
    .exits(0);
    assert_has(last_for(&sandbox, "second").raw, "the answer is 42");
    assert_has(run.ok(0), "Task 3 (b): failed");
    assert_has(run.ok(0), "Task 4: failed\nNot started, as task 3 is not done.");
    assert_has(run.err(1), "circle");
    assert_has(run.err(2), "no earlier task nobody");
}

#[test]
fn with_one_seat_they_take_turns_and_nesting_ends_at_the_cap_without_a_deadlock() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"max_parallel_tasks": 1}));
    let alone = || bash("mkdir lock && sleep 0.1 && rmdir lock");
    let one = |prompt| ("task", json!({"prompt": prompt}));
    run(
        &sandbox,
        &["--yolo"],
        [
            ("go", vec![calls([one("child"), one("other")])]),
            ("child", vec![calls([one("left"), one("right")]), alone()]),
            ("other", vec![alone()]),
            ("left", vec![alone(), tasks(json!([{"prompt": "too deep"}]))]),
            ("right", vec![alone()]),
        ],
    )
    .exits(0);
    assert_has(last_for(&sandbox, "left").raw, "There is no tool task");
    assert_has(last_for(&sandbox, "child").raw, "right is over");
    sandbox.server.requests().iter().for_each(|request| assert_lacks(&request.raw, "File exists"));
}

#[test]
fn they_pass_the_same_gate_and_a_prompt_attaches_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "TOKEN=private");
    let scripts = || {
        [
            ("go", vec![tasks(json!([{"prompt": "see @.env and run"}, {"prompt": "look", "agent": "Explore"}]))]),
            ("run", vec![bash("touch a"), write("b", "b")]),
            ("look", vec![write("c", "c")]),
        ]
    };
    assert_has(run(&sandbox, &[], scripts()).exits(0).stderr, "task 1: refused bash, as it runs touch; allow it with");
    assert_eq!(sandbox.shell("ls; rm b"), "b\n");
    run(&sandbox, &["--yolo", "--mode", "plan"], scripts()).exits(0);
    assert_eq!(sandbox.shell("ls"), "");
    sandbox.server.requests().iter().for_each(|request| assert_lacks(&request.raw, "private"));
}

#[test]
fn questions_come_one_at_a_time_and_always_settles_the_next() {
    let sandbox = Sandbox::new();
    sandbox.server.script(by_prompt([
        ("go", vec![tasks(json!([{"prompt": "one"}, {"prompt": "two"}]))]),
        ("one", vec![bash("mkdir a")]),
        ("two", vec![bash("mkdir b")]),
    ]));
    let screen = sandbox.run_with_input(&[], "go\na\n").exits(0).stdout;
    assert_eq!(screen.matches(", for task ").count(), 1, "{screen}");
    assert_eq!(sandbox.shell("ls"), "a\nb\n");
}

#[test]
fn an_agents_file_sets_its_prompt_tools_and_model() {
    let sandbox = Sandbox::new();
    let file = "---\nname: auditor\ndescription: Audits\ntools:\n  - Read\n  - Bash(git diff:*)\nmodel: chat/careful\n---\nYou audit.";
    sandbox.write(".claude/agents/audit.md", file);
    sandbox.write("../.termigo/agents/quick.md", "---\nmodel: haiku\n---\nBe quick.");
    let orders = json!([{"prompt": "one", "agent": "auditor"}, {"prompt": "two", "agent": "quick"}]);
    let run = run(
        &sandbox,
        &["--yolo"],
        [
            ("go", vec![tasks(orders), tasks(json!([{"prompt": "x", "agent": "quik"}]))]),
            ("one", vec![call("use_tool", json!({"name": "write", "arguments": {"path": "a", "content": ""}}))]),
            ("two", vec![]),
        ],
    )
    .exits(0);
    let request = last_for(&sandbox, "one");
    assert!(request.system().ends_with("You audit.") && request.body["model"] == "careful" && !sandbox.has("a"));
    assert_has(&request.raw, "There is no tool write. The tools are: read, bash, find_tools, use_tool.");
    assert_eq!(last_for(&sandbox, "two").body["model"], "test");
    assert_has(run.err(1), "the nearest is quick");
}

#[test]
fn results_and_context_survive_a_restart_and_go_with_their_session() {
    let sandbox = Sandbox::new();
    let background = |command| call("bash", json!({"command": command, "background": true}));
    let first = run(
        &sandbox,
        &["--yolo"],
        [
            (
                "go",
                vec![
                    tasks(json!([{"prompt": "count", "name": "a"}])),
                    background("echo built; exit 2"),
                    background("echo up; sleep 600"),
                ],
            ),
            ("count", vec![say("seven")]),
        ],
    )
    .exits(0);
    assert_has(first.ok(2), "job 3 is running");
    assert_eq!(
        sandbox.slash("/tasks"),
        "1 done     a: count\n2 failed   $ echo built; exit 2\n3 stopped  $ echo up; sleep 600\n"
    );
    assert_has(
        sandbox.slash("/tasks 1") + &sandbox.slash("/tasks 2") + &sandbox.slash("/tasks 3"),
        "seven\nTask 2 is failed: echo built; exit 2\n\nbuilt\n[exit code 2]\nTask 3 is stopped: echo up; sleep 600\n\nup",
    );

    let again = tasks(json!([{"prompt": "and double it", "follow_up": "a"}]));
    let second =
        run(&sandbox, &["-c", "--yolo"], [("go", vec![again, background("true")]), ("count", vec![say("fourteen")])]);
    assert_eq!(second.ok(0), "Task 1 (a): done\nfourteen");
    assert_has(second.ok(1), "job 4 ");
    assert_eq!(last_for(&sandbox, "count").body["messages"][2]["content"], "seven");
    sandbox.run(&["sessions", "rm", first.end()["session_id"].as_str().unwrap()]).exits(0);
    assert_eq!(sandbox.shell("find ../.termigo/sessions -type f"), "");
}

#[test]
fn they_stop_with_their_parent_and_a_kill_leaves_their_changes_undoable() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let sandbox = Sandbox::new();
        let child = start(
            &sandbox,
            &["--yolo"],
            [
                ("go", vec![tasks(json!([{"prompt": "one"}]))]),
                ("one", vec![write("a", "a"), bash("echo $$ >../pid; exec sleep 600")]),
            ],
        );
        let pid = sandbox.await_line("../pid");
        kill(child.id(), signal);
        Run::of(child);
        wait_until("its command ends", || !is_alive(&pid));
        assert_eq!(sandbox.slash("/tasks"), "1 stopped  one\n");
        sandbox.slash("/undo");
        assert!(!sandbox.has("a"));
    }
}

#[test]
fn the_user_messages_and_stops_one_while_the_others_go_on() {
    let sandbox = Sandbox::new();
    sandbox.server.script(by_prompt([
        ("go", vec![tasks(json!([{"prompt": "slow"}, {"prompt": "steered"}]))]),
        ("slow", vec![bash("echo $$ >../pid; exec sleep 600")]),
        ("steered", vec![bash("echo >../began; while [ ! -e ../on ]; do sleep 0.02; done"), write("a", "line\n")]),
    ]));
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    let (pid, _) = (sandbox.await_line("../pid"), sandbox.await_line("../began"));
    terminal.enter("/tasks");
    terminal.expect("2 running");
    terminal.enter("/tasks tell 2 use tabs");
    terminal.expect("next step");
    terminal.enter("/tasks stop 1");
    wait_until("its command ends", || !is_alive(&pid));
    sandbox.write("../on", "");
    let screen = terminal.expect("go is over");
    assert_has(&screen, "+ line");
    assert_has(&screen, "1 of 2 done");
    assert_has(last_for(&sandbox, "steered").raw, "use tabs");
}

#[test]
fn a_worktree_starts_from_the_uncommitted_state_and_ends_as_a_branch() {
    let sandbox = Sandbox::new();
    sandbox.write("tracked", "old\n");
    sandbox.write("vault/a", "denied\n");
    sandbox.commit_all();
    sandbox.shell("echo staged >tracked; git add tracked; echo new >tracked; echo u >untracked; echo T=1 >.env");
    sandbox.shell("printf '#!/bin/sh\\ntouch \"$HOME/hooked\"' >.git/hooks/post-checkout; chmod +x .git/hooks/*");
    let state = || {
        sandbox.tree() + &sandbox.shell("git status --short; git diff --cached; git rev-parse HEAD; git worktree list")
    };
    let before = state();
    let flags = ["--deny", "Read(vault/**)"];
    let first = run(
        &sandbox,
        &flags,
        [
            ("go", vec![tasks(json!([{"prompt": "change", "worktree": true}, {"prompt": "idle", "worktree": true}]))]),
            (
                "change",
                vec![
                    bash("cat tracked untracked; ls -A"),
                    call("read", json!({"path": "vault/a"})),
                    write("tracked", "theirs\n"),
                ],
            ),
            ("idle", vec![]),
        ],
    )
    .exits(0);
    let seen = last_for(&sandbox, "change").raw;
    assert_has(&seen, r"new\nu\n.git\ntracked\nuntracked\nvault");
    assert_has(&seen, "the rule Read(vault/**) denies");
    assert_has(first.ok(0), "It changed no file");
    assert_eq!((state(), sandbox.has("../hooked")), (before, false));
    assert_eq!(sandbox.shell("git branch | wc -l"), "2\n");

    let more = tasks(json!([{"prompt": "more", "follow_up": 1}]));
    let second = run(&sandbox, &["-c"], [("go", vec![more]), ("change", vec![write("added", "added\n")])]).ok(0);
    sandbox.shell(second.split('`').nth(1).unwrap());
    assert_eq!(sandbox.shell("cat tracked added"), "theirs\nadded\n");
}

#[test]
fn a_worktree_obeys_absolute_rules_and_keeps_ignored_files_that_were_written() {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", "out/\n");
    sandbox.write("vault/a", "denied\n");
    sandbox.commit_all();
    let rule = format!("Read({}/**)", sandbox.path("vault").display());
    let steps = vec![call("read", json!({"path": "vault/a"})), write("out/report.md", "found\n")];
    let scripts = [("go", vec![tasks(json!([{"prompt": "work", "worktree": true}]))]), ("work", steps)];
    let answer = run(&sandbox, &["--deny", &rule], scripts).ok(0);
    assert_has(last_for(&sandbox, "work").raw, "denies it");
    sandbox.shell(answer.split('`').nth(1).unwrap());
    assert_eq!(sandbox.read("out/report.md"), "found\n");
}

#[test]
fn a_worktree_is_refused_rather_than_fill_the_repository_with_untracked_files() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "a");
    sandbox.commit_all();
    sandbox.shell("for number in $(seq 9); do truncate -s 30M video$number; done");
    run(&sandbox, &[], [("go", vec![tasks(json!([{"prompt": "work", "worktree": true}]))])]).exits(0);
    assert_has(last_for(&sandbox, "go").raw, "too much is untracked");
    assert_lacks(sandbox.shell("git branch; git worktree list"), "termigo/");
}

#[test]
fn an_empty_list_of_tools_gives_none() {
    let sandbox = Sandbox::new();
    sandbox.write(".claude/agents/talker.md", "---\ndescription: talks\ntools: []\n---\nTalk.");
    let scripts =
        [("go", vec![tasks(json!([{"prompt": "work", "agent": "talker"}]))]), ("work", vec![write("a", "a")])];
    run(&sandbox, &[], scripts).ok(0);
    assert_has(last_for(&sandbox, "work").raw, "There is no tool write");
}

#[test]
fn an_agents_limit_holds_however_it_is_spelled_or_else_the_agent_does_not_run() {
    let fenced = |field: &str| format!("---\ndescription: x\n{field}\n---\nBody");
    let held = [
        "permissionMode: Plan",
        "permission-mode: plan",
        "permissionMode: plan\npermission_mode: plan",
        "disallowed_tools: Write; Bash",
        "disallowedTools:Bash",
        "tools: Read\n_tools: Bash",
        "allowed-tools: Read",
        "tool: Read",
    ];
    let held = held.map(fenced).into_iter().chain([fenced("tools: Read").replace('\n', "\r")]);
    let refused = [
        fenced("disallowedTool: Bash"),
        fenced("tools:\n  bash: false"),
        format!("<!-- -->\n{}", fenced("tools: Read")),
    ];
    for (text, does_run) in held.map(|text| (text, true)).chain(refused.map(|text| (text, false))) {
        let sandbox = Sandbox::new();
        sandbox.write(".termigo/agents/careful.md", &text);
        let order = call("task", json!({"agent": "careful", "prompt": "work"}));
        let inner = does_run.then(|| [bash("touch hit"), say("over")]).into_iter().flatten();
        let run = sandbox.turn(&["--yolo"], [order].into_iter().chain(inner)).exits(0);
        assert_eq!((sandbox.has("hit"), run.stdout.contains("cannot use")), (false, !does_run), "{text}");
    }
}
