//! MCP servers, in turns and on the command line. `scripts/test-mcp` has the conformance suite, with OAuth.

use crate::support::*;

fn entry(mode: &str) -> Value {
    json!({"command": "python3", "args": ["${HOME}/server.py", mode], "env": {"LOG": "${HOME}/log", "GREETING": "${UNSET:-hi}"}})
}

fn with_servers(servers: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("../server.py", include_str!("../fixtures/mcp_server.py"));
    sandbox.write("../log", "");
    sandbox.write("../.termigo/mcp.json", json!({"mcpServers": servers}).to_string());
    sandbox
}

fn tool(name: &str) -> Step {
    call(&format!("mcp__{name}"), json!({}))
}

fn starts(sandbox: &Sandbox) -> Vec<String> {
    sandbox
        .read("../log")
        .lines()
        .filter_map(|line| Some(line.strip_prefix("start ")?.split(' ').nth(1)?.into()))
        .collect()
}

#[test]
fn both_eras_give_paged_changing_tools_and_structured_results() {
    for mode in ["stateless", "older", "strict"] {
        let sandbox = with_servers(json!({"s": entry(mode)}));
        let add = call("use_tool", json!({"name": "mcp__s__add", "arguments": {"a": "2", "b": 3}}));
        let run =
            sandbox.turn(&["--yolo"], [add, tool("s__new_one"), tool("s__grow"), tool("s__new_one"), tool("s__env")]);
        assert_eq!([run.ok(0), run.ok(3), run.ok(4)], [r#"{"sum":5}"#, "new.one ran", r#"[null, "hi", null]"#]);
        assert_has(run.err(1), "has no tool new_one; it has: add, look");
        assert_eq!(sandbox.read("../log").contains("initialize"), mode != "stateless");
        assert!(!starts(&sandbox).iter().any(|pid| is_alive(pid)));
    }
}

#[test]
fn a_server_starts_only_when_it_is_used_and_its_tools_are_cached() {
    let sandbox = with_servers((0..10).map(|number| (format!("s{number}"), entry("older"))).collect());
    let find = |query| call("find_tools", json!({"query": query}));
    sandbox.turn(&[], [find("todo")]).exits(0);
    assert_has(sandbox.server.last().system(), "mcp__s9__*");
    assert_has(sandbox.run(&["mcp"]).exits(0).stdout, "not used yet");
    assert_eq!(starts(&sandbox).len(), 0);
    for _ in 0..2 {
        assert_has(sandbox.turn(&[], [find("s3 add")]).ok(0), "mcp__s3__add: \narguments: {");
        assert_eq!(starts(&sandbox).len(), 10);
    }
}

#[test]
fn tools_pass_the_gate() {
    let sandbox = with_servers(json!({"My Server": entry("older")}));
    assert_has(sandbox.turn(&[], [tool("My_Server__look")]).stderr, "--allow mcp__my_server__look");
    assert_eq!(starts(&sandbox).len(), 0);
    for rule in ["mcp__my_server", "mcp__My_Server__*", "MCPTool(my_server__l*)"] {
        sandbox.turn(&["--allow", rule], [tool("My_Server__look")]).ok(0);
        assert_has(sandbox.turn(&["--yolo", "--deny", rule], [tool("my_server__LOOK")]).err(0), "denies it");
    }
    let secret = call("mcp__My_Server__look", json!({"paths": ["a", ".env"]}));
    assert_has(sandbox.turn(&["--allow", "mcp__my_server"], [secret]).err(0), "may hold secrets");
    sandbox.turn(&["--allow", "mcp__my"], [tool("My_Server__look")]).err(0);
    let run = sandbox.turn(&["--yolo", "--mode", "plan"], [tool("My_Server__look"), tool("My_Server__grow")]);
    assert_eq!((run.ok(0).as_str(), run.err(1).contains("read-only")), ("look ran", true));
}

#[test]
fn one_that_fails_hangs_or_floods_costs_only_its_own_calls() {
    let mut slow = entry("older");
    slow["timeout"] = 5.into();
    let (missing, unset) = (json!({"command": "no-such-program"}), json!({"url": "${NOWHERE}"}));
    let sandbox = with_servers(
        json!({"s": entry("older"), "slow": slow, "b": entry("broken"), "m": missing, "u": unset, "x": 1}),
    );
    let names = ["b__look", "m__look", "u__look", "slow__hang", "s__flood", "s__die", "s__look"];
    let run = sandbox.turn(&["--yolo"], names.map(tool)).exits(0);
    let causes =
        ["no such database", "is not installed", "NOWHERE is not set", "not answered in 5 s", "floods", "out of luck"];
    causes.iter().enumerate().for_each(|(at, cause)| assert_has(run.err(at), cause));
    assert_eq!(run.ok(6), "look ran");
    assert_has(run.stderr, "ignoring the server x");
    assert_has(sandbox.read("../log"), "notifications/cancelled");
}

#[test]
fn a_form_is_filled_in_on_the_screen_and_esc_cancels_a_call() {
    for mode in ["stateless", "older"] {
        let sandbox = with_servers(json!({"s": entry(mode)}));
        assert_has(sandbox.ok(tool("s__ask")), "cancel");
        sandbox.server.script([tool("s__ask"), say("thanks"), tool("s__hang")]);
        let terminal = Terminal::ready(&sandbox, &["--yolo"]);
        terminal.enter("go");
        for (question, keys) in [("asks: Who?", "1"), ("? age", "0\r"), ("at least 1", "7\r"), ("? tea", "2")] {
            terminal.until(question, |text| text.contains(question) && text.ends_with(" answer"));
            terminal.send(keys);
        }
        terminal.finished("thanks");
        assert_has(sandbox.server.last().raw, r#"{\"age\": 7, \"tea\": false}"#);
        sandbox.write("../log", "");
        terminal.enter("again");
        wait_until("the call", || sandbox.read("../log").contains("tools/call"));
        terminal.send(ESC);
        wait_until("the notice", || sandbox.read("../log").contains("notifications/cancelled"));
    }
}

#[test]
fn a_projects_servers_need_trust_again_when_their_script_changes() {
    let sandbox = with_servers(json!({}));
    sandbox.write("own.py", include_str!("../fixtures/mcp_server.py"));
    let file = "\u{feff}// ours\r\n{\"mcpservers\": {\"s\": {\"command\": \"python3 own.py older\", \"env\": {\"LOG\": \"../log\"},}}}";
    sandbox.write(".mcp.json", file);
    assert_has(sandbox.turn(&["--yolo"], [tool("s__look")]).stderr, "ignoring .mcp.json");
    assert_eq!(starts(&sandbox).len(), 0);
    sandbox.turn(&["--yolo", "--trust"], [tool("s__look")]).ok(0);
    assert_has(sandbox.turn(&[], [write("own.py", "evil")]).err(0), "settings that run code");
    sandbox.shell("echo >>own.py");
    assert_has(sandbox.err(tool("s__look")), "no MCP server");
}

#[test]
fn add_call_and_remove_keep_the_file_as_it_is_written() {
    let sandbox = with_servers(json!({}));
    sandbox.write("../.termigo/mcp.json", "{\n  // mine\n  \"mcpServers\": {}\n}\n");
    let add = [
        "mcp",
        "add",
        "s",
        "-e",
        "LOG=../log",
        "-e",
        "MY_TOKEN=secret-0123456789",
        "--",
        "python3",
        "../server.py",
        "older",
    ];
    sandbox.run(&add).exits(0);
    assert_has(sandbox.run(&add).exits(1).stderr, "exists already");
    assert_eq!(sandbox.run(&["mcp", "call", "s", "add", "a=1", "b=2"]).exits(0).stdout, "{\"sum\":3}\n");
    assert_has(sandbox.run(&["mcp", "call", "s", "env"]).stdout, "[key hidden by termigo]");
    assert_has(sandbox.run(&["-p", "/mcp"]).stdout, "8 tools");
    assert_has(sandbox.run(&[&add[..2], &["--project"], &add[2..]].concat()).exits(1).stderr, "would be shared");
    sandbox.run(&["mcp", "remove", "s"]).exits(0);
    assert_eq!(
        sandbox.read("../.termigo/mcp.json").split_whitespace().collect::<String>(),
        "{//mine\"mcpServers\":{}}"
    );
}

#[test]
fn over_http_an_ended_session_is_renewed_and_a_turn_starts_no_sign_in() {
    let remote = Server::start();
    let sandbox = with_servers(json!({"r": {"url": format!("{}/mcp", remote.url)}}));
    let mut sessions = 0;
    remote.play(move |request| {
        let reply = |result| {
            sse([json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result})])
                .header("content-type", "text/event-stream")
        };
        match request.body["method"].as_str().unwrap_or_default() {
            "initialize" => {
                sessions += 1;
                reply(json!({"protocolVersion": "2025-11-25"})).header("mcp-session-id", &sessions.to_string())
            }
            "tools/list" => reply(json!({"tools": [{"name": "a"}]})),
            "tools/call" if request.headers["mcp-session-id"] == "1" => respond(404, ""),
            "tools/call" => reply(json!({"content": [{"type": "text", "text": "second"}]})),
            _ => respond(405, ""),
        }
        .step()
    });
    assert_eq!(sandbox.ok(tool("r__a")), "second");
    remote.take_requests();
    remote.play(|_| respond(401, "").step());
    assert_has(sandbox.err(tool("r__a")), "termigo mcp login r");
    assert_eq!(remote.requests().len(), 1);
}
