//! The log, and resuming from it.

use std::fs;

use crate::support::*;

fn prompts(sandbox: &Sandbox) -> Vec<Value> {
    let messages = sandbox.server.last().body["messages"].as_array().unwrap().clone();
    messages.into_iter().filter(|message| message["role"] == "user").map(|message| message["content"].clone()).collect()
}

/// Returns the session's id.
fn ask(sandbox: &Sandbox, flags: &[&str], prompt: &str) -> String {
    sandbox.server.script([say("ok")]);
    let run = sandbox.run(&[flags, &["--output-format", "json", "-p", prompt]].concat()).exits(0);
    run.end()["session_id"].as_str().unwrap().into()
}

#[test]
fn continue_takes_this_folders_last_session_and_resume_any() {
    let mut sandbox = Sandbox::new();
    assert_has(sandbox.run(&["-c", "-p", "x"]).exits(1).stderr, "no session to continue");
    let first = ask(&sandbox, &[], "first");
    ask(&sandbox, &[], "second");
    ask(&sandbox, &["-c"], "third");
    assert_eq!(prompts(&sandbox), ["second", "third"]);
    assert_eq!(ask(&sandbox, &["-r", &first[..6].to_uppercase()], "fourth"), first);
    ask(&sandbox, &["--continue"], "fifth");
    assert_eq!(prompts(&sandbox), ["first", "fourth", "fifth"]);

    sandbox.work = sandbox.home.clone();
    sandbox.run(&["-c", "-p", "x"]).exits(1);
    assert_has(sandbox.run(&["-r", "../none", "-p", "x"]).exits(1).stderr, "no session ../none");
    ask(&sandbox, &["-r", &first], "moved");
    assert_has(prompts(&sandbox)[3].to_string(), "The workspace is now");
}

#[test]
fn a_session_keeps_the_mode_model_and_effort_that_were_chosen_for_it() {
    let sandbox = Sandbox::new();
    sandbox.turn(&["--mode", "plan", "-m", "chat/chosen", "--effort", "high"], []);
    assert_has(sandbox.turn(&["-c", "--yolo"], [bash("touch a")]).err(0), "plan mode");
    assert_eq!(
        [&sandbox.server.last().body["model"], &sandbox.server.last().body["reasoning_effort"]],
        ["chosen", "high"]
    );

    assert_eq!(sandbox.run(&["-c", "-p", "/build"]).exits(0).stdout, "mode: build\n");
    sandbox.run(&["-c", "-p", "/model chat/other"]).exits(0);
    sandbox.turn(&["-c", "--yolo"], [bash("touch a")]).ok(0);
    assert_eq!(sandbox.server.last().body["model"], "other");
    assert_has(sandbox.run(&["-c", "-p", "/status"]).stdout, "5000 in (2000 cached), 50 out");
    assert_has(sandbox.run(&["-c", "-p", "/frobnicate"]).exits(1).stderr, "/help");
}

#[test]
fn a_call_cut_short_by_a_kill_gets_a_result_and_is_not_run_again() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.start_turn(&["--yolo"], [bash("echo once >>ran; sleep 60")]);
    sandbox.await_line("ran");
    assert_has(sandbox.run(&["-c", "-p", "x"]).exits(1).stderr, "open in another termigo");
    child.kill().unwrap();
    child.wait().unwrap();
    ask(&sandbox, &["-c"], "go on");
    assert_has(sandbox.server.last().body["messages"][3]["content"].to_string(), "Interrupted");
    assert_eq!(sandbox.read("ran"), "once\n");
}

#[test]
fn the_queue_a_steering_message_and_the_mode_outlive_a_kill_and_wait_for_the_user() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("echo >began; sleep 60")]);
    let terminal = Terminal::open(&sandbox, &["--yolo", "go"]);
    sandbox.await_line("began");
    for (entry, shown) in [("/queue then this", "queued 1"), ("and mind that", "next step"), ("/plan ", "mode: plan")] {
        terminal.enter(entry);
        terminal.expect(shown);
    }
    kill(terminal.pid(), nix::sys::signal::Signal::SIGKILL);
    terminal.expect("exit 137");

    ask(&sandbox, &["-c"], "from a script");
    assert!(sandbox.server.last().raw.contains("Plan mode") && sandbox.server.requests().len() == 2);
    assert_eq!(sandbox.slash("/queue"), "1  and mind that\n2  then this\n");
    sandbox.server.script([say("not yet"), say("one"), say("both done")]);
    let terminal = Terminal::open(&sandbox, &["-c", "--mode", "build", "something else"]);
    assert_has(terminal.finished("not yet"), "held: /queue run");
    terminal.enter("/queue run ");
    terminal.finished("both done");
    assert_lacks(
        fs::read_to_string(&sandbox.logs()[0]).unwrap().rsplit("\"queue\"").next().unwrap().lines().next().unwrap(),
        "then",
    );
}

#[test]
fn a_log_whose_first_line_is_damaged_opens_with_todays_prompt() {
    let sandbox = Sandbox::new();
    ask(&sandbox, &[], "one");
    sandbox.shell("sed -i '1s/system/\\x00/' ../.termigo/sessions/*/*");
    assert_has(sandbox.turn(&["-c"], []).exits(0).stderr, "first line");
    assert!(prompts(&sandbox) == ["one", "go"] && sandbox.server.last().raw.contains("You are termigo"));
}

#[test]
fn a_torn_last_line_is_mended_and_a_damaged_one_reported() {
    let sandbox = Sandbox::new();
    ask(&sandbox, &[], "one");
    ask(&sandbox, &["-c"], "two");
    let log = &sandbox.logs()[0];
    let text = fs::read_to_string(log).unwrap();
    fs::write(log, text.replacen("\"assistant\"", "\"assis\0", 1) + "{\"id\":99,\"par").unwrap();
    sandbox.server.script([say("ok")]);
    assert_has(sandbox.run(&["-c", "-p", "three"]).exits(0).stderr, "1 damaged line(s)");
    assert_eq!(prompts(&sandbox), ["one\n\ntwo", "three"]);
    assert_lacks(fs::read_to_string(log).unwrap(), "\"id\":99");
}

#[test]
fn a_version_1_log_opens_whole_and_a_newer_one_is_left_alone() {
    let sandbox = Sandbox::new();
    let fixture = include_str!("../fixtures/session-v1.jsonl");
    sandbox.write("../.termigo/sessions/old/fixture1.jsonl", fixture);
    let run = sandbox.turn(&["-r", "fixture1"], [call("todo", json!({})), bash("touch a")]).exits(0);
    assert_lacks(&run.stderr, "damaged");
    assert_eq!(run.ok(0), "[>] read it");
    assert_has(run.err(1), "plan mode");
    let request = sandbox.server.last();
    assert_eq!(
        [&request.body["system"][0]["text"], &request.body["output_config"]["effort"]],
        ["You are termigo.", "high"]
    );
    ["What is in a.txt?", "piped text", "aW1hZ2U=", "SIGNATURE", "SEALED", "toolu_1", "hello", "It says hello."]
        .iter()
        .for_each(|part| assert_has(&request.raw, part));

    sandbox.write("../.termigo/sessions/old/newer.jsonl", "{\"version\":2}\nunknown");
    assert_has(sandbox.turn(&["-r", "newer"], []).exits(1).stderr, "update termigo");
    assert!(sandbox.read("../.termigo/sessions/old/newer.jsonl").ends_with("unknown"));
}

#[test]
fn so_does_one_that_was_compacted_and_undone() {
    let sandbox = Sandbox::new();
    sandbox.write("../.termigo/sessions/old/fixture2.jsonl", include_str!("../fixtures/session-v1-undone.jsonl"));
    let reply = |command| sandbox.run(&["-r", "fixture2", "-p", command]).exits(0).stdout;
    ["fixture2 Named", "of 50k", "250 in", "model 1.4 s"].iter().for_each(|part| assert_has(reply("/status"), part));
    assert_eq!(reply("/queue"), "1  Next task\n");
    assert_eq!(sandbox.turn(&["-r", "fixture2"], [call("todo", json!({}))]).ok(0), "[ ] go on");
    assert!(sandbox.server.last().raw.contains("A summary.") && !sandbox.server.last().raw.contains(" later."));
    reply("/restore 3");
    assert_has(
        sandbox.run(&["sessions", "show", "fixture2"]).stdout,
        "Summed up later.\n\n(The context was compacted here.)\n\n> A mistake",
    );
}

#[test]
fn nothing_runs_that_cannot_be_logged() {
    let sandbox = Sandbox::new();
    sandbox.write("../.termigo/sessions", "a file in the way");
    assert_has(sandbox.turn(&[], []).exits(1).stderr, "cannot save the session");
    assert!(sandbox.server.requests().is_empty());
}

#[test]
fn a_version_1_log_with_tasks_and_an_auto_turn_opens_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("../.termigo/sessions/old/fixture3.jsonl", include_str!("../fixtures/session-v1-tasks.jsonl"));
    let reply = |command| sandbox.run(&["-r", "fixture3", "-p", command]).exits(0).stdout;
    assert_has(reply("/tasks 1"), "It is in a.txt.");
    assert_has(reply("/tasks 2"), "listening");
    sandbox.server.script([say("ok")]);
    assert_has(sandbox.run(&["-r", "fixture3", "-p", "/continue"]).stderr, "auto stopped unverified");
}
