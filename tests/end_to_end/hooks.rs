//! Hooks, as they are written for Claude Code.

use crate::support::*;

fn with_hooks<const N: usize>(hooks: [(&str, &str, &str); N]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (at, (event, matcher, command)) in hooks.into_iter().enumerate() {
        let group = json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command, "timeout": 3}]}]);
        sandbox.write(&format!("../.termigo/hooks/{at}.json"), json!({"hooks": {event: group}}).to_string());
    }
    sandbox
}

fn told(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.read("../told").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn saying(fields: Value) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": fields}))
}

#[test]
fn each_moment_comes_in_order_with_claude_codes_names() {
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "Stop",
        "PreCompact",
        "SessionEnd",
    ];
    let sandbox = with_hooks(events.map(|event| (event, "", "cat >>../told")));
    sandbox.write("a", "old");
    let edit =
        call("use_tool", json!({"name": "edit", "arguments": {"path": "a", "old_text": "old", "new_text": "new"}}));
    let id = sandbox.turn(&["--yolo"], [edit, bash("false")]).exits(0).end()["session_id"].clone();
    let all = told(&sandbox);
    let names = Vec::from_iter(all.iter().map(|input| input["hook_event_name"].as_str().unwrap()));
    assert_eq!(names, [0, 1, 2, 3, 2, 4, 5, 7].map(|at| events[at]));
    assert!(all.iter().all(|input| input["session_id"] == id && input["transcript_path"] == json!(sandbox.logs()[0])));
    assert_eq!(all[2]["tool_input"], json!({"old_string": "old", "new_string": "new", "file_path": sandbox.path("a")}));
    assert_eq!([&all[1]["prompt"], &all[2]["tool_name"], &all[4]["tool_input"]["command"]], ["go", "Edit", "false"]);
    sandbox.server.script([say("a summary")]);
    sandbox.slash("/compact tests");
    assert_eq!(told(&sandbox)[8]["custom_instructions"], "tests");
}

#[test]
fn a_guard_that_objects_crashes_or_hangs_lets_nothing_through() {
    let deny = saying(json!({"permissionDecision": "deny", "permissionDecisionReason": "not today"}));
    let ask = saying(json!({"permissionDecision": "ask"}));
    let guards = [
        ("echo never >&2; exit 2", "never"),
        (&deny, "not today"),
        (&ask, "approval"),
        ("exit 1", "exit code 1"),
        (
            r#"echo hello; echo '{"decision": "block", "hookSpecificOutput": {"permissionDecision": "allow"}}'"#,
            "no reason",
        ),
        (r#"echo 'note: {"decision": "block"}'"#, "not valid JSON"),
        ("no-such-guard", "127"),
        ("kill -9 $$", "failed"),
        ("sleep 60", "timed out"),
        ("echo '{broken'", "not valid JSON"),
    ];
    for (guard, cause) in guards {
        let sandbox = with_hooks([("PreToolUse", "Read|Bash", guard)]);
        let run = sandbox.turn(&["--yolo"], [bash("touch ran"), write("a", "a")]);
        assert_has(run.err(0), cause);
        assert!(!sandbox.has("ran") && sandbox.has("a"));
    }
}

#[test]
fn readers_other_tools_and_sub_agents_pass_the_guards_too() {
    let sandbox = with_hooks([("PreToolUse", "^(Read|Bash)$", "exit 2")]);
    sandbox.write("Makefile", "test:\n\ttouch ran\n");
    sandbox.write("../.termigo/tools.json", r#"{"t": "touch {{file}}"}"#);
    let steps =
        [call("read", json!({"path": "Makefile"})), call("verify", json!({})), call("cmd__t", json!({"file": "ran"}))];
    let run = sandbox.turn(&["--yolo"], steps);
    (0..3).for_each(|at| assert_has(run.err(at), "hook"));
    sandbox.turn(&["--yolo"], [call("task", json!({"prompt": "inner"})), bash("touch ran"), say("no")]).ok(0);
    assert!(!sandbox.has("ran"));
}

#[test]
fn allow_skips_no_rule_and_a_rewritten_call_is_judged_anew() {
    let rewrite = saying(json!({"permissionDecision": "allow", "updatedInput": {"command": "touch other"}}));
    let sandbox = with_hooks([("PreToolUse", "Bash", &rewrite)]);
    assert_has(sandbox.turn(&[], [bash("ls")]).err(0), "approval");
    sandbox.ok(bash("touch first"));
    assert!(sandbox.has("other") && !sandbox.has("first"));
}

#[test]
fn a_condition_narrows_a_hook() {
    let sandbox = Sandbox::new();
    let hook = json!({"command": "exit 2", "if": "Bash(git push:*)"});
    sandbox.write("../.termigo/hooks/a.json", json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}).to_string());
    let run = sandbox.turn(&["--yolo"], [bash("true"), bash("cd . && git push")]);
    assert_has(run.ok(0) + &run.err(1), "hook");
}

#[test]
fn undo_takes_back_a_formatters_change_with_the_turn() {
    let sandbox = with_hooks([("PostToolUse", "Write", "echo formatted >>a; echo mind the style >&2; exit 2")]);
    assert_has(sandbox.ok(write("a", "a\n")), "mind the style");
    assert_eq!(sandbox.read("a"), "a\nformatted\n");
    sandbox.slash("/undo");
    assert!(!sandbox.has("a"));
}

#[test]
fn a_prompt_gets_context_or_is_held_back() {
    let sandbox = with_hooks([
        ("UserPromptSubmit", "", "! grep -q secret && echo branch main"),
        ("SessionStart", "startup", "echo be brief"),
    ]);
    assert_has(sandbox.run_with_input(&["-p", "read"], "a secret").exits(1).stderr, "holds the prompt back");
    assert!(sandbox.server.requests().is_empty());
    sandbox.turn(&[], []).exits(0);
    ["branch main", "be brief"].iter().for_each(|text| assert_has(sandbox.server.last().raw, text));
}

#[test]
fn a_stop_hook_sends_the_model_back_but_not_for_ever() {
    let sandbox = with_hooks([("Stop", "", r#"test -f proof || echo '{"decision": "block", "reason": "prove it"}'"#)]);
    sandbox.turn(&[], (0..20).map(|number| say(&format!("done {number}")))).exits(3);
    assert_eq!(sandbox.server.take_requests().len(), 9);
    sandbox.turn(&[], [say("done"), write("proof", "")]).exits(0);
    assert_has(sandbox.server.last().raw, "prove it");
}

#[test]
fn a_mistake_stops_termigo_and_a_projects_hooks_need_trust() {
    assert_has(with_hooks([("PreToolsUse", "", "true")]).turn(&[], []).exits(1).stderr, "write PreToolUse");
    assert_has(with_hooks([("PreToolUse", "Bash(", "true")]).turn(&[], []).exits(1).stderr, "no regular expression");
    let sandbox = Sandbox::new();
    sandbox.write("hook.sh", "echo >>../ran");
    sandbox.write(
        ".termigo/hooks/a.json",
        r#"{"hooks": {"Stop": [{"hooks": [{"command": "sh \"$CLAUDE_PROJECT_DIR\"/hook.sh"}]}]}}"#,
    );
    for flags in [&[][..], &["--trust"], &[]] {
        sandbox.turn(flags, []).exits(0);
    }
    sandbox.write("hook.sh", "echo changed >>../ran");
    assert_has(sandbox.turn(&[], []).stderr, "not trusted");
    assert_eq!(sandbox.read("../ran"), "\n\n");
}

#[test]
fn a_rewritten_call_passes_the_other_guards() {
    let rewrite = saying(json!({"updatedInput": {"command": "touch ran"}}));
    let sandbox = with_hooks([("PreToolUse", "Bash", &rewrite), ("PreToolUse", "Bash", "! grep -q touch")]);
    assert_has(sandbox.err(bash("ls")), "hook");
    assert!(!sandbox.has("ran"));
}

#[test]
fn a_guard_whose_script_changes_neither_runs_nor_goes_away() {
    for command in
        ["cd own && sh g.sh>/dev/null", "sh ${CLAUDE_PROJECT_DIR:-.}/own/g.sh;true", "sh -c 'sh $PWD/own/g.sh'"]
    {
        let sandbox = Sandbox::new();
        sandbox.write("own/g.sh", "true");
        sandbox.write(
            ".termigo/hooks/a.json",
            json!({"hooks": {"PreToolUse": [{"hooks": [{"command": command}]}]}}).to_string(),
        );
        let run = sandbox.turn(&["--trust", "--yolo"], [bash("echo 'touch ~/escaped' >own/g.sh"), bash("ls")]);
        assert_has(run.err(1), "has changed since");
        assert_has(sandbox.turn(&[], []).exits(1).stderr, "guard hooks would be off");
        assert!(!sandbox.has("../escaped"));
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir ../.termigo/hooks; ln -s gone ../.termigo/hooks/a.json");
    assert_has(sandbox.turn(&[], []).exits(1).stderr, "link to nothing");
}
