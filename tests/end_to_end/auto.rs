//! `verify`, and `--auto` around it.

use crate::support::*;

const ALLOWED: [&str; 3] = ["--auto", "--allow", "Bash(make test)"];

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("Makefile", "test:\n\t@echo >>../runs; echo 0 failed in 0.$$$$s; cat value; grep -q right value\n");
    sandbox
}

fn todo(status: &str) -> Step {
    call("todo", json!({"items": [{"text": "fix it", "status": status}]}))
}

#[test]
fn it_repairs_until_the_checks_exit_0_and_the_todo_list_is_done() {
    let sandbox = project();
    let steps = [
        todo("pending"),
        write("value", "wrong"),
        say("all good"),
        write("value", "right"),
        say("fixed"),
        todo("done"),
    ];
    let run = sandbox.turn(&ALLOWED, steps).exits(0);
    assert_eq!(run.end()["text"], "done");
    let sent = sandbox.server.last().raw;
    assert_has(&sent, "The checks fail. Find the cause and fix it.\\nFAILED: make test\\n0 failed");
    assert_has(&sent, "are open. Do them, and mark them done:\\n- fix it");
    assert_eq!(sandbox.read("../runs"), "\n\n\n");
    sandbox.slash("/undo");
    assert!(!sandbox.has("value"));
}

#[test]
fn it_stops_without_progress_says_why_and_continues_as_auto() {
    let sandbox = project();
    let run = sandbox.turn(&ALLOWED, [write("value", "wrong"), say("done"), say("really")]).exits(3);
    assert_eq!(run.end()["stop_reason"], "unverified");
    assert_has(run.stderr, "`make test` still fails after 3 rounds, the last without progress");

    sandbox.server.script([say("no"), write("value", "right"), say("yes")]);
    assert_eq!(sandbox.run(&["-c", "--allow", "Bash(make test)", "-p", "/continue"]).exits(0).stdout, "yes\n");
}

#[test]
fn a_plan_alone_a_removed_check_and_no_check_are_not_success() {
    let sandbox = project();
    sandbox.write("value", "right");
    sandbox.turn(&ALLOWED, [say("1. I would write a"), write("a", "a")]).exits(0);
    assert!(sandbox.has("a"));
    sandbox.turn(&["--auto", "--yolo"], [bash("rm Makefile"), say("done"), say("done")]).exits(3);
    assert_has(sandbox.turn(&["--auto"], [write("b", "b")]).exits(3).stderr, "no build, lint or test command");
}

#[test]
fn the_checks_are_approved_once_before_any_work() {
    let sandbox = project();
    assert_has(sandbox.turn(&["--auto"], []).exits(3).stderr, "--allow 'Bash(make test");
    assert!(sandbox.server.requests().is_empty());

    sandbox.server.script([
        write("value", "wrong"),
        say("a"),
        write("value", "right"),
        call("verify", json!({})),
        say("fixed"),
    ]);
    let screen = sandbox.run_with_input(&[], "/auto fix it\ny\n").exits(0).stdout;
    assert_has(&screen, "fixed");
    assert_eq!((screen.matches("It runs make").count(), sandbox.read("../runs").len()), (1, 3), "{screen}");
    sandbox.turn(&["-c"], [call("verify", json!({}))]).err(0);
}

#[test]
fn verify_finds_each_kind_of_projects_commands() {
    let package = r#"{"scripts": {"lint": "x", "test": "y", "start": "z"}}"#;
    let projects: [(&[(&str, &str)], &str); 8] = [
        (&[("Cargo.toml", "[workspace]")], "cargo build --workspace\ncargo test --workspace"),
        (&[("package.json", package)], "npm run lint\nCI=1 npm test"),
        (&[("package.json", package), ("pnpm-lock.yaml", "")], "pnpm run lint\nCI=1 pnpm run test"),
        (
            &[("go.mod", ""), ("Makefile", "X := 1\r\n.PHONY: lint\r\ncheck: all\r\n")],
            "go build ./...\ngo vet ./...\nmake check",
        ),
        (&[("pytest.ini", ""), (".venv/bin/python", "")], ".venv/bin/python3 -m pytest -q"),
        (&[("build.gradle.kts", ""), ("gradlew", "")], "./gradlew check"),
        (&[("CMakeLists.txt", "")], "cmake -B build && cmake --build build"),
        (&[("Makefile", "app: app.c\n")], "make"),
    ];
    for (files, commands) in projects {
        let sandbox = Sandbox::new();
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        assert_eq!(sandbox.turn(&[], [call("verify", json!({}))]).events("tool_start")[0]["subject"], commands);
    }
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"checks": ["echo FAILED", "exit 4", "touch never"]}));
    assert_eq!(
        sandbox.err(call("verify", json!({}))),
        "passed: echo FAILED\nFAILED: exit 4\nnot run: touch never\n[exit code 4]"
    );
}

#[test]
fn checks_that_pass_are_not_success_if_the_only_change_was_refused() {
    let sandbox = project();
    sandbox.write("value", "right");
    let run = sandbox.turn(&ALLOWED, [todo("done"), write(".agents/skills/a/SKILL.md", "a")]).exits(3);
    assert_has(run.stderr, "nothing has changed, and a call was refused");
}
