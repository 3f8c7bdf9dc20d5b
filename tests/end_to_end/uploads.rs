//! Fewer bytes to the vendors that document a way.

use nix::sys::signal::Signal;

use crate::support::*;

/// Reaches the vendor through a proxy, with no setting but its key.
fn vendor(model: &str, host: &str, key_variable: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write("../ca.pem", sandbox.server.pose_as(&[host]));
    sandbox.configure(json!({"model": model, "ca_file": "~/ca.pem", "stall_timeout": 5}));
    sandbox.set("HTTPS_PROXY", &sandbox.server.url.clone());
    sandbox.set(key_variable, KEY);
    sandbox
}

fn openai() -> Sandbox {
    vendor("openai/gpt-6.2-sol", "api.openai.com", "OPENAI_API_KEY")
}

/// How each request came, and with how many items.
fn ways(sandbox: &Sandbox) -> Vec<(&'static str, usize)> {
    let way = |body: &Value| match (&body["type"], &body["previous_response_id"]) {
        (Value::Null, _) => "http",
        (_, Value::Null) => "whole",
        _ => "new",
    };
    sandbox.server.requests().iter().map(|it| (way(&it.body), it.body["input"].as_array().unwrap().len())).collect()
}

fn error(status: u16, code: &str) -> Step {
    respond(status, json!({"error": {"code": code, "message": code}}).to_string()).step()
}

#[test]
fn openai_and_xai_get_only_what_is_new_and_store_nothing() {
    for sandbox in [openai(), vendor("xai/grok-4.7", "api.x.ai", "XAI_API_KEY")] {
        let run = sandbox.turn(&[], [say_and_run("Looking.", "echo ONE"), bash("echo TWO")]).exits(0);
        assert_eq!(run.end()["text"], "done");
        assert_eq!(ways(&sandbox), [("whole", 1), ("new", 1), ("new", 1)]);
        let requests = sandbox.server.requests();
        for (before, request) in requests.iter().zip(&requests[1..]) {
            assert_eq!(request.body["previous_response_id"], format!("resp_{}", before.length));
            assert_eq!((&request.body["store"], &request.body["stream"]), (&json!(false), &Value::Null));
            // Neither is carried over from the response before.
            assert!(["instructions", "tools"].iter().all(|field| request.body[field] == before.body[field]));
            assert_eq!((request.connection, request.path.as_str()), (0, "/v1/responses"));
            assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
        }
        assert_has(requests[2].body["input"][0]["output"].as_str().unwrap(), "TWO");
    }
}

#[test]
fn a_chain_that_the_server_has_lost_is_sent_whole_without_a_word() {
    let cut = || sse([]).ending(Ending::Cut).step();
    for loss in [error(400, "previous_response_not_found"), error(400, "websocket_connection_limit_reached"), cut()] {
        let sandbox = openai();
        let run = sandbox.turn(&[], [bash("ls"), loss, bash("ls")]).exits(0);
        assert_eq!(ways(&sandbox), [("whole", 1), ("new", 1), ("whole", 3), ("new", 1)]);
        assert!(run.events("retry").is_empty());
    }
}

#[test]
fn where_sockets_fail_http_takes_over() {
    let sandbox = openai();
    sandbox.server.refuse_sockets();
    sandbox.turn(&[], [bash("ls"), bash("pwd"), bash("ls -a")]).exits(0);
    assert_eq!(ways(&sandbox), [("http", 1), ("http", 3), ("http", 5), ("http", 7)]);
    assert_eq!(sandbox.server.last().connection, 1);

    let sandbox = openai();
    sandbox
        .turn(&[], [error(400, "unknown_parameter"), bash("ls"), error(400, "unknown_parameter"), bash("ls")])
        .exits(0);
    assert_eq!(ways(&sandbox), [("whole", 1), ("http", 1), ("whole", 3), ("http", 3), ("http", 5)]);
}

#[test]
fn an_answer_that_breaks_off_on_a_socket_is_retried_visibly() {
    let sandbox = openai();
    let half = sse([json!({"type": "response.output_text.delta", "delta": "HALF"})]).ending(Ending::Cut);
    let run = sandbox.turn(&[], [half.step()]).exits(0);
    assert_eq!((run.events("retry").len(), &run.end()["text"]), (1, &json!("done")));
}

#[test]
fn a_refusal_that_http_would_give_too_is_not_asked_for_twice() {
    let sandbox = openai();
    let run = sandbox.turn(&[], [error(429, "insufficient_quota")]).exits(1);
    assert_has(run.events("error")[0]["message"].as_str().unwrap(), "credit");
    assert_eq!(ways(&sandbox), [("whole", 1)]);
}

#[test]
fn an_interrupt_hangs_up_the_socket() {
    let sandbox = openai();
    let child = sandbox.start_turn(&[], [sse([]).ending(Ending::Stall).step()]);
    wait_until("the request", || sandbox.server.requests().len() == 1);
    kill(child.id(), Signal::SIGINT);
    Run::of(child).exits(130);
    wait_until("the hang-up", || sandbox.server.hang_ups() == 1);
}

#[test]
fn a_busy_server_and_one_that_only_pings_are_retried_visibly() {
    for (step, reason) in [(error(503, "busy"), "busy"), (sse([]).ending(Ending::Stall).step(), "stalled for 5 s")] {
        let sandbox = openai();
        let run = sandbox.turn(&[], [bash("ls"), step]).exits(0);
        assert_eq!(ways(&sandbox), [("whole", 1), ("new", 1), ("whole", 3)]);
        assert_has(run.events("retry")[0].to_string(), reason);
    }
}

#[test]
fn no_socket_outlasts_its_turn() {
    let sandbox = openai();
    let lingering: Step = Box::new(|request| say("one")(request).ending(Ending::Stall));
    sandbox.server.script([lingering, say("two")]);
    let terminal = Terminal::ready(&sandbox, &[]);
    terminal.enter("first");
    terminal.finished("one");
    wait_until("the hang-up", || sandbox.server.hang_ups() == 1);
    terminal.enter("second");
    terminal.finished("two");
    assert_eq!(ways(&sandbox), [("whole", 1), ("whole", 3)]);
}

#[test]
fn what_has_left_the_conversation_does_not_stay_in_the_chain() {
    let sandbox = openai();
    (0..4).for_each(|number| sandbox.write(&format!("{number}.gif"), gif_of(3_000_000)));
    sandbox.turn(&[], (0..4).map(|number| call("read", json!({"path": format!("{number}.gif")})))).exits(0);
    let ways = Vec::from_iter(ways(&sandbox).into_iter().map(|(way, _)| way));
    assert_eq!(ways, ["whole", "new", "new", "new", "whole"]);
    assert_eq!(sandbox.server.last().raw.matches("data:image/gif").count(), 1);
}

#[test]
fn cerebras_gets_gzip_and_a_setting_overrules_the_vendor() {
    let sandbox = vendor("cerebras/gpt-oss-120b", "api.cerebras.ai", "CEREBRAS_API_KEY");
    sandbox.turn(&[], [bash("seq 3000")]).exits(0);
    let request = sandbox.server.last();
    assert_eq!(request.headers["content-encoding"], "gzip");
    assert!(request.length < request.raw.len() / 2);

    let sandbox = openai();
    sandbox.run(&["config", "set", "providers.openai.upload", "plain"]).exits(0);
    sandbox.turn(&[], []).exits(0);
    assert_eq!(ways(&sandbox), [("http", 1)]);
    sandbox.run(&["config", "set", "providers.chat.upload", "websocket"]).exits(0);
    assert_has(sandbox.run(&["-m", "chat/test", "-p", "go"]).exits(1).stderr, "choose plain or gzip");
}
