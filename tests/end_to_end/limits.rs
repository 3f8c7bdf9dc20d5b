//! Past its limit, an input gets a clear refusal, on a device with 64 MiB to spare.

use std::fs::File;

use crate::support::{faults::short_of_memory, *};

fn run(sandbox: &Sandbox, arguments: &[&str]) -> Run {
    Run::of(short_of_memory(sandbox.command(arguments)).spawn().unwrap())
}

fn turn(sandbox: &Sandbox, flags: &[&str], steps: impl IntoIterator<Item = Step>) -> Run {
    sandbox.server.script(steps.into_iter().chain([say("done")]));
    run(sandbox, &[flags, &["--output-format", "stream-json", "-p", "go"]].concat())
}

/// A gigabyte that starts so, and takes no room on the disk.
fn make_huge(sandbox: &Sandbox, name: &str, start: &str) {
    sandbox.write(name, start);
    File::options().write(true).open(sandbox.path(name)).unwrap().set_len(1 << 30).unwrap();
}

#[test]
fn a_gigabyte_in_the_place_of_a_settings_file_is_named() {
    for name in ["config.json", "keys.json", "mcp.json", "tools.json", "hooks/a.json", "plugins.json", "memory.md"] {
        let sandbox = Sandbox::new();
        make_huge(&sandbox, &format!("../.termigo/{name}"), "{");
        let run = turn(&sandbox, &[], []);
        std::assert_matches!(run.code, Some(0 | 1), "{run:?}");
        [name, "larger than the limit"].iter().for_each(|words| assert_has(format!("{run:?}"), words));
    }
}

#[test]
fn endless_input_is_refused() {
    for arguments in [&["-p", "go"][..], &[], &["config", "set-key", "openai"]] {
        let sandbox = Sandbox::new();
        let mut command = short_of_memory(sandbox.command(arguments));
        let run = Run::of(command.stdin(File::open("/dev/zero").unwrap()).spawn().unwrap());
        assert!(run.code.is_some() && sandbox.server.requests().is_empty(), "{run:?}");
        assert_has(run.stderr, "save it to a file");
    }
}

#[test]
fn a_gigabyte_is_neither_edited_nor_unpacked() {
    let sandbox = Sandbox::new();
    make_huge(&sandbox, "big.zip", "PK");
    let edit = call("edit", json!({"path": "big.zip", "old_text": "PK", "new_text": "x"}));
    assert_has(turn(&sandbox, &[], [edit]).err(0), "16 MiB");
    assert_has(run(&sandbox, &["plugin", "install", "./big.zip"]).exits(1).stderr, "larger than 128 MiB");
}

#[test]
fn a_reply_that_never_ends_is_given_up() {
    let chat = |delta: Value| json!({"choices": [{"delta": delta}]});
    let text = chat(
        json!({"reasoning_content": "", "tool_calls": [{"index": 0, "function": {"arguments": "x".repeat(1 << 20)}}]}),
    );
    let calls = (0..5000).map(|index| chat(json!({"tool_calls": [{"index": index, "function": {"name": "read"}}]})));
    let values = chat(json!({"content": vec![0; 2_000_000]}));
    for (events, cause) in
        [(vec![text; 80], "4 MiB"), (calls.collect(), "1000 parts"), (vec![values], "too many values")]
    {
        let run = turn(&Sandbox::new(), &[], [sse(events).step()]).exits(1);
        assert_has(run.events("error")[0]["message"].as_str().unwrap(), cause);
    }
}

#[test]
fn too_many_changes_in_one_edit_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "a ".repeat(3_000_000));
    let change = |number: u32| json!({"old_text": "a", "new_text": number.to_string()});
    let everywhere = call("edit", json!({"path": "a", "old_text": "a", "new_text": "b", "replace_all": true}));
    let many = call("edit", json!({"path": "a", "edits": Vec::from_iter((0..501).map(change))}));
    let run = turn(&sandbox, &[], [everywhere, many]);
    assert_has(run.err(0), "over 100000 places");
    assert_has(run.err(1), "over 500 changes");
}

#[test]
fn a_command_with_thousands_of_doubtful_operands_is_still_judged() {
    let paths: String = (0..5000).map(|number| format!("/nowhere/{number} ")).collect();
    assert_has(turn(&Sandbox::new(), &[], [bash(&format!("mv {paths}"))]).exits(0).err(0), "outside the workspace");
}

#[test]
fn a_pattern_that_would_walk_too_many_folders_counts_as_unknown() {
    let sandbox = Sandbox::new();
    (0..5002).for_each(|number| std::fs::create_dir(sandbox.path(&number.to_string())).unwrap());
    let run = turn(&sandbox, &[], [bash("cat */none"), bash("cat 1*/none")]);
    let refused = Vec::from_iter(run.events("tool_result").iter().map(|result| result["is_refused"] == true));
    assert_eq!(refused, [true, false]);
}

#[test]
fn a_long_heading_in_a_cloned_memory_is_not_repeated_for_each_fact() {
    let sandbox = Sandbox::new();
    sandbox.write(".termigo/memory.md", format!("# {}\n{}", "h".repeat(120_000), "- a\n".repeat(3000)));
    turn(&sandbox, &[], []).exits(0);
    assert!(sandbox.server.last().raw.len() < 300_000);
}

#[test]
fn a_search_whose_pattern_may_span_lines_finds_each_line() {
    let sandbox = Sandbox::new();
    sandbox.write("a", format!("{}two TODO\nthree\n# TODO\nTODO", "one\n".repeat(50_000)));
    let found = sandbox.ok(call("grep", json!({"pattern": "[^#]+TODO"})));
    ["50001:two TODO", "50003:# TODO"].iter().for_each(|line| assert_has(&found, line));
    assert_lacks(found, "50004");
}

#[test]
fn images_past_their_total_are_refused_before_anything_is_sent() {
    let sandbox = Sandbox::new();
    (0..4).for_each(|number| sandbox.write(&format!("{number}.gif"), gif_of(3_000_000)));
    assert_has(run(&sandbox, &["-p", "@0.gif @1.gif @2.gif @3.gif"]).exits(1).stderr, "attach fewer");
    assert!(sandbox.server.requests().is_empty());
}

#[test]
fn many_hooks_do_not_all_run_at_once() {
    let sandbox = Sandbox::new();
    let hook =
        |number| json!({"command": format!("touch on{number}; sleep 0.2; ls on* | wc -l >>counts; rm on{number}")});
    let hooks = json!({"hooks": {"UserPromptSubmit": [{"hooks": Vec::from_iter((0..20).map(hook))}]}});
    sandbox.write("../.termigo/hooks/many.json", hooks.to_string());
    sandbox.turn(&[], []).exits(0);
    let counts = Vec::from_iter(sandbox.read("counts").lines().map(|count| count.parse::<u32>().unwrap()));
    assert!(counts.len() == 20 && counts.iter().all(|count| *count <= 8), "{counts:?}");
}

#[test]
fn what_the_queue_has_no_room_for_comes_back() {
    let sandbox = Sandbox::new();
    let (answer, _release) = held(say("late"));
    sandbox.server.script([answer]);
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.enter("go");
    wait_until("the request", || sandbox.server.requests().len() == 1);
    for _ in 0..2 {
        terminal.paste(&"a line\n".repeat(200_000));
        terminal.expect("pasted");
        terminal.enter("");
    }
    terminal.expect("the queue is full");
}

#[test]
fn an_edit_of_a_file_with_a_million_lines_shows_its_own_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("a", format!("{0}middle\n{0}", "1\n".repeat(500_000)));
    let run = turn(&sandbox, &[], [call("edit", json!({"path": "a", "old_text": "middle", "new_text": "é"}))]);
    assert_eq!(run.events("tool_result")[0]["diff"], "@@ -499999,5 +499999,5 @@\n 1\n 1\n-middle\n+é\n 1\n 1\n");
}

#[test]
fn a_diff_that_is_cut_is_still_counted_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("a", (0..9000).map(|line| format!("old {line}\nkept {line}\n")).collect::<String>());
    let edit = call("edit", json!({"path": "a", "old_text": "old", "new_text": "new", "replace_all": true}));
    let result = &turn(&sandbox, &[], [edit]).events("tool_result")[0];
    assert_eq!(result["summary"], "+9000 -9000");
    assert!(result["diff"].as_str().unwrap().ends_with("\n\\ cut here\n"));
}

#[test]
fn changes_at_both_ends_of_a_long_file_are_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("a", String::from_iter((1..=500_000).map(|number| format!("<{number}>\n"))));
    let edits = json!([{"old_text": "<1>", "new_text": "one\nmore"}, {"old_text": "<500000>", "new_text": "end"}]);
    let run = turn(&sandbox, &[], [call("edit", json!({"path": "a", "edits": edits}))]);
    let hunks = [
        "@@ -1,3 +1,4 @@\n-<1>\n+one\n+more\n <2>\n <3>\n",
        "@@ -499998,3 +499999,3 @@\n <499998>\n <499999>\n-<500000>\n+end\n",
    ];
    assert_eq!(run.events("tool_result")[0]["diff"], hunks.concat());
}

#[test]
fn the_oldest_images_leave_a_conversation_that_has_too_many() {
    let sandbox = Sandbox::new();
    (0..10).for_each(|number| sandbox.write(&format!("{number}.gif"), gif_of(1_000_000)));
    let prompt = String::from_iter((0..8).map(|number| format!("@{number}.gif ")));
    let reads = [8, 9].map(|number| call("read", json!({"path": format!("{number}.gif")})));
    sandbox.server.script([bash("ls")].into_iter().chain(reads).chain([say("done")]));
    run(&sandbox, &["-p", &prompt]).exits(0);
    let images = Vec::from_iter(sandbox.server.requests().iter().map(|it| it.raw.matches("data:image/gif").count()));
    assert_eq!(images, [8, 8, 9, 4]);
    assert_has(sandbox.server.last().raw, "The first 6 of the images and PDFs here were dropped");
}

#[test]
fn a_prompt_of_megabytes_is_taken() {
    let sandbox = Sandbox::new();
    sandbox.server.script([say("done")]);
    sandbox.write("lines", (0..250_000).map(|number| format!("word{number} é ")).collect::<String>());
    let mut command = short_of_memory(sandbox.command(&[]));
    assert_has(
        Run::of(command.stdin(File::open(sandbox.path("lines")).unwrap()).spawn().unwrap()).exits(0).stdout,
        "done",
    );
}

#[test]
fn a_huge_damaged_line_costs_a_log_only_that_line() {
    for damage in ["truncate -s +60M $log; echo >>$log", "truncate -s +200M $log"] {
        let sandbox = Sandbox::new();
        let id = sandbox.turn(&[], []).end()["session_id"].as_str().unwrap().to_owned();
        sandbox.shell(&format!("log={}; {damage}", sandbox.logs()[0].display()));
        assert_has(run(&sandbox, &["sessions", "search", "done"]).exits(0).stdout, &id);
        assert_has(run(&sandbox, &["sessions", "show", &id]).exits(0).stdout, "done");
        turn(&sandbox, &["-c"], []).exits(0);
    }
}

#[test]
fn a_gigabyte_is_no_ignore_file_image_or_pdf() {
    let sandbox = Sandbox::new();
    [(".gitignore", "a"), ("a.pdf", "%PDF-1.4")].iter().for_each(|(name, start)| make_huge(&sandbox, name, start));
    sandbox.shell(r"printf '\377\330\377' >a.jpg; truncate -s 1G a.jpg");
    let read = |path| call("read", json!({"path": path}));
    let run = turn(&sandbox, &[], [call("grep", json!({"pattern": "a"})), read("a.jpg"), read("a.pdf")]);
    ["over 1 MiB", "over 128 MiB", "over 256 MiB"]
        .iter()
        .enumerate()
        .for_each(|(at, cause)| assert_has(run.err(at), cause));
}

#[test]
fn a_hook_that_floods_its_output_is_named_for_that() {
    let sandbox = Sandbox::new();
    sandbox.write("../.termigo/hooks/a.json", json!({"PreToolUse": [{"command": "yes"}]}).to_string());
    assert_has(turn(&sandbox, &[], [bash("ls")]).err(0), "printed over 8 MiB");
}
