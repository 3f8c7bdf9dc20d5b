//! A headless turn: its steps, its output formats and its exit codes.

use crate::support::*;

#[test]
fn a_task_is_read_edited_and_checked_over_every_protocol() {
    for protocol in ["chat", "responses", "messages", "gemini"] {
        let sandbox = Sandbox::new();
        sandbox.write("add.sh", "echo $(($1 - $2))\n");
        sandbox.write("test.sh", "[ \"$(sh add.sh 2 3)\" = 5 ] && echo passed\n");
        let edit = json!({"path": "add.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"});
        let steps =
            [bash("sh test.sh"), call("read", json!({"path": "add.sh"})), call("edit", edit), bash("sh test.sh")];
        let run = sandbox.turn(&["-m", &format!("{protocol}/test"), "--allow", "Bash(sh test.sh)"], steps).exits(0);

        assert_eq!(run.err(0), "[exit code 1]");
        assert_eq!(run.ok(1), "echo $(($1 - $2))\n");
        assert_eq!(run.ok(3), "passed");
        assert_eq!(run.end()["text"], "done");
        assert_eq!(run.end()["usage"]["input_tokens"], 5000);
        assert_eq!(run.end()["usage"]["cached_tokens"], 2000);
        assert_has(sandbox.server.last().raw, "passed");
    }
}

#[test]
fn stdout_holds_only_the_answer_and_stderr_the_progress() {
    let sandbox = Sandbox::new();
    let call = json!({"index": 0, "id": "a", "function": {"name": "bash", "arguments": r#"{"command":"echo live"}"#}});
    let first = sse([
        json!({"choices": [{"delta": {"content": "Let me look.", "tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
    ]);
    sandbox.server.script([first.step(), say("The answer.")]);
    let run = sandbox.run(&["-p", "go"]).exits(0);
    assert_eq!(run.stdout, "The answer.\n");
    assert_eq!(run.stderr, "Let me look.\n* bash echo live\n  live\n");
}

#[test]
fn json_is_the_end_object_alone() {
    let sandbox = Sandbox::new();
    sandbox.server.script([bash("ls"), say("fine")]);
    let run = sandbox.run(&["-p", "go", "--output-format", "json"]).exits(0);
    let end: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!((&end["type"], &end["stop_reason"], &end["text"]), (&json!("end"), &json!("end_turn"), &json!("fine")));
    assert_eq!(sandbox.logs()[0].file_stem().unwrap().to_str(), end["session_id"].as_str());
}

#[test]
fn a_failure_before_the_session_still_ends_the_json_stream() {
    let run = Sandbox::new().turn(&["-m", "nobody/x"], []).exits(1);
    assert_has(run.events("error")[0].to_string(), "PROVIDER/MODEL");
    assert_eq!(run.end()["stop_reason"], "error");
}

#[test]
fn mistakes_on_the_command_line_exit_with_2() {
    let sandbox = Sandbox::new();
    let cases: [(&[&str], &str); 7] = [
        (&["--nope"], "--nope"),
        (&["-p"], "needs a task"),
        (&["--mode", "fast", "-p", "x"], "build, plan, explore"),
        (&["--max-turns", "0", "-p", "x"], "above 0"),
        (&["--allow", "Bash(", "-p", "x"], "not a rule"),
        (&["--output-format", "json"], "needs -p"),
        (&["config", "frob"], "set KEY VALUE"),
    ];
    for (arguments, message) in cases {
        assert_has(sandbox.run(arguments).exits(2).stderr, message);
    }
    assert!(sandbox.server.requests().is_empty());
}

#[test]
fn a_prompt_may_start_with_a_dash_or_a_path() {
    let sandbox = Sandbox::new();
    for prompt in ["- first item", "--help is broken", "/etc/hosts is wrong"] {
        sandbox.server.script([say("ok")]);
        sandbox.run(&["-p", prompt]).exits(0);
        assert_eq!(sandbox.server.last().body["messages"][1]["content"], prompt);
    }
}

#[test]
fn a_mistyped_subcommand_is_not_sent_to_the_model() {
    let sandbox = Sandbox::new();
    for arguments in [&["docter"][..], &["-m", "chat/x", "doctor"]] {
        assert_has(sandbox.run(arguments).exits(2).stderr, "`termigo doctor`");
    }
    assert_has(sandbox.run(&["help", "update"]).exits(0).stdout, "--rollback");
    assert!(sandbox.server.requests().is_empty());
}

#[test]
fn help_fits_a_phone() {
    let sandbox = Sandbox::new();
    let subcommands =
        ["sessions", "models", "doctor", "smoke", "update", "completions"].map(|name| vec![name, "--help"]);
    for arguments in [vec!["--help"], vec!["config"], vec!["-p", "/help"]].into_iter().chain(subcommands) {
        let help = sandbox.run(&arguments).exits(0).stdout;
        assert!(help.lines().count() > 3 && help.lines().all(|line| line.len() <= 44), "{help}");
    }
}

#[test]
fn limits_exit_with_3() {
    let sandbox = Sandbox::new();
    let run = sandbox.turn(&["--max-turns", "2"], [bash("ls"), bash("ls"), bash("ls")]).exits(3);
    assert_eq!(run.end()["stop_reason"], "max_turns");
    assert_eq!(sandbox.server.requests().len(), 2);

    let cut = sse([json!({"choices": [{"delta": {"content": "half"}, "finish_reason": "length"}]})]);
    assert_eq!(sandbox.turn(&[], [cut.step()]).exits(3).end()["stop_reason"], "max_tokens");
}

#[test]
fn a_call_with_cut_off_arguments_never_runs() {
    let sandbox = Sandbox::new();
    let call = json!({"index": 0, "id": "a", "function": {"name": "bash", "arguments": r#"{"command":"touch ran"#}});
    let cut = sse([json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "length"}]})]);
    assert_has(sandbox.err(cut.step()), "cut off");
    assert!(!sandbox.has("ran"));
    assert_eq!(sandbox.server.last().body["messages"][2]["tool_calls"][0]["function"]["arguments"], "{}");
}

#[test]
fn other_agents_names_are_repaired_but_reported_as_sent() {
    let sandbox = Sandbox::new();
    let steps = [
        call("functions.write_file", json!({"filePath": "a.txt", "contents": "one\ntwo\nthree\n"})),
        call("Edit", json!({"file_path": "a.txt", "old_string": "two", "new_string": 2, "replace_all": "False"})),
        call("Read", json!({"file_path": "a.txt", "offset": "2", "limit": 1.0})),
        call("shell", json!({"cmd": ["bash", "-lc", "pwd"], "workdir": "..", "description": "where", "timeout": null})),
    ];
    let run = sandbox.turn(&["--yolo"], steps);
    assert!(run.ok(2).starts_with("2\n"));
    assert_eq!(run.ok(3), sandbox.home.to_str().unwrap());
    assert_eq!(run.events("tool_call")[0]["name"], "functions.write_file");
    assert_eq!(run.events("tool_call")[0]["arguments"]["filePath"], "a.txt");
}

#[test]
fn what_cannot_be_repaired_gets_the_schema_back() {
    let steps = [
        call("teleport", json!({})),
        call("write", json!({"path": "a"})),
        call("bash", json!({"command": "touch a", "as_user": "x"})),
        call("edit", json!({"path": "a", "old_text": "x"})),
    ];
    let sandbox = Sandbox::new();
    let run = sandbox.turn(&["--yolo"], steps).exits(0);
    assert_has(run.err(0), "read, write, edit, bash");
    assert_has(run.err(1), r#"content is missing. The arguments of write are: {"type":"object""#);
    assert_has(run.err(2), "no argument as_user");
    assert_has(run.err(3), "new_text");
    assert!(!sandbox.has("a"));
}

#[test]
fn reading_calls_run_together_and_a_change_keeps_its_place() {
    let sandbox = Sandbox::new();
    // The first reader can only end once the test has seen the second one's output.
    sandbox.shell("mkfifo first second");
    let work = sandbox.work.clone();
    let feeder =
        std::thread::spawn(move || ["second", "first"].map(|name| std::fs::write(work.join(name), name).unwrap()));
    let read = || ("read", json!({"path": "new"}));
    let step = calls([
        ("bash", json!({"command": "cat first", "timeout": 20})),
        ("bash", json!({"command": "cat second"})),
        read(),
        ("write", json!({"path": "new", "content": "x"})),
        read(),
    ]);
    let run = sandbox.turn(&[], [step]);
    assert_eq!([run.ok(0), run.ok(1), run.ok(4)], ["first", "second", "x"]);
    assert_has(run.err(2), "does not exist");
    feeder.join().unwrap();
}

#[test]
fn further_tools_are_found_and_used_without_changing_the_prompt() {
    let sandbox = Sandbox::new();
    let items = json!({"items": [{"text": "one", "status": "completed"}, {"text": "two", "status": "in_progress"}]});
    let steps = [
        call("find_tools", json!({"query": "todo list"})),
        call("use_tool", json!({"name": "todo", "arguments": items.to_string()})),
        call("ask_user", json!({"question": "Which?"})),
    ];
    let run = sandbox.turn(&[], steps);
    assert!(run.ok(0).starts_with("todo: ") && run.ok(0).contains("in_progress"));
    assert_eq!(run.ok(1), "[x] one\n[>] two");
    assert_has(run.err(2), "Nobody is there");
    assert_eq!(sandbox.turn(&["-c"], [call("todo", json!({}))]).ok(0), "[x] one\n[>] two");
}

#[test]
fn the_fixed_prompt_stays_within_its_budgets() {
    let sandbox = Sandbox::new();
    let names = || -> Vec<Value> {
        sandbox.server.last().body["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["function"]["name"].clone())
            .collect()
    };
    sandbox.turn(&[], []);
    assert_eq!(names(), ["read", "write", "edit", "bash", "grep", "glob", "find_tools", "use_tool"]);
    assert!(sandbox.server.last().raw.len() <= 4500, "{}", sandbox.server.last().raw.len());

    sandbox.configure(json!({"tools": "full"}));
    sandbox.turn(&[], []);
    assert!(names().contains(&json!("todo")));
    assert!(sandbox.server.last().raw.len() <= 9000);
}

#[test]
fn control_sequences_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let hostile = "a\u{1b}]52;c;eA==\u{7}b\u{9b}2Jc\rd";
    sandbox.write("f", hostile);
    for format in ["text", "stream-json"] {
        sandbox.server.script([bash("cat f"), call("read", json!({"path": hostile})), say(hostile)]);
        let run = sandbox.run(&["-p", "go", "--output-format", format]).exits(0);
        assert!(!(run.stdout + &run.stderr).contains(|letter: char| letter.is_control() && letter != '\n'));
    }
}

#[test]
fn a_closed_stdout_ends_the_turn_without_a_panic() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.start_turn(&["--yolo"], [bash("while :; do echo more; sleep 0.05; done")]);
    drop(child.stdout.take());
    assert_lacks(Run::of(child).exits(141).stderr, "panic");
}
