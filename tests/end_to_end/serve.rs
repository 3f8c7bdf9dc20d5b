use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use nix::sys::signal::Signal;

use crate::support::*;

fn joined(events: &[Value]) -> String {
    events.iter().filter(|event| event["type"] == "text").map(|event| event["text"].as_str().unwrap()).collect()
}

fn kinds(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["type"].as_str().unwrap()).collect()
}

#[test]
fn only_health_and_the_page_are_open_and_foreign_pages_get_nothing() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &["--allow-host", "pi.example"]);
    let bearer = format!("Bearer {}", served.token);
    let status = |path, headers: &[(&str, &str)]| served.send("GET", path, headers, b"").status();
    let signed = |header: (&str, &str)| status("/api/v1/info", &[("authorization", &bearer), header]);
    assert_eq!([status("/health", &[]), status("/", &[])], [200; 2]);
    for path in ["/api/v1/sessions", "/acp", "/nowhere"] {
        assert_eq!([status(path, &[]), status(path, &[("authorization", "Bearer wrong")])], [401; 2]);
    }
    for origin in ["http://other.example", "null", "http://127.0.0.1:1"] {
        assert_eq!([signed(("origin", origin)), status("/health", &[("origin", origin)])], [403; 2]);
    }
    assert_eq!(signed(("origin", &format!("http://{}", served.address))), 200);
    assert_eq!(["other.example", "localhost.other.example", "10.0.0.1"].map(|host| signed(("host", host))), [403; 3]);
    assert_eq!(["localhost:8000", "[::1]:1", "PI.example"].map(|host| signed(("host", host))), [200; 3]);
    assert_ne!(served.token, Served::start(&sandbox, &[]).token);
}

#[test]
fn the_description_has_every_route_and_the_page_is_small() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &[]);
    let text = |path| served.send("GET", path, &[], b"").body_mut().read_to_string().unwrap();
    let description: Value = serde_json::from_str(&text("/openapi.json")).unwrap();
    let paths = description["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/health");
    let described: Vec<_> = paths
        .flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(move |it| format!("{} {path}", it.to_uppercase()))
        })
        .collect();
    assert_eq!(served.get("info")["routes"], json!(described));

    let (mut stream, mut packed) = (TcpStream::connect(&served.address).unwrap(), Vec::new());
    stream.write_all(b"GET / HTTP/1.0\r\nhost: localhost\r\naccept-encoding: gzip\r\n\r\n").unwrap();
    assert!((5000..40_000).contains(&stream.read_to_end(&mut packed).unwrap()));
    assert_has(String::from_utf8_lossy(&packed), "default-src 'none'");
    assert_has(text("/client.js"), "export class Termigo");
}

#[test]
fn a_session_is_prompted_compared_undone_forked_and_found_after_a_restart() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &[]);
    let (session, empty) = (served.session(), served.session());
    let post = |route: &str| served.post(&format!("{session}/{route}"), json!({}));
    sandbox.server.script([write("a.txt", "one\n"), say("Wrote it.")]);
    let end = served.prompt(&session, "write a note");
    assert_eq!([&end["text"], &end["stop_reason"]], ["Wrote it.", "end_turn"]);
    assert_has(served.get(&format!("{session}/diff"))["diff"].as_str().unwrap(), "+one");
    let messages = served.get(&format!("{session}/messages?after=1"));
    assert_eq!(
        (&messages["total"], &messages["messages"][0]["calls"][0]["arguments"]["path"]),
        (&json!(4), &json!("a.txt"))
    );

    post("undo");
    assert!(!sandbox.has("a.txt"));
    assert_eq!(
        served.call("POST", &format!("{session}/undo"), ""),
        (409, json!({"error": "there is nothing to undo in this session"}))
    );
    post("redo");
    let copy = format!("sessions/{}", post("fork")["id"].as_str().unwrap());
    assert_eq!(served.get(&copy)["title"], "Fork of write a note");
    let branch = format!("sessions/{}", post("checkpoints/1/branch")["id"].as_str().unwrap());
    assert_eq!([&branch, &session].map(|it| served.get(&format!("{it}/messages"))["total"].clone()), [0, 4]);
    assert_eq!(served.get(&format!("{session}/checkpoints"))["checkpoints"][1]["kind"], "undo");

    served.daemon.stop(Signal::SIGKILL);
    let served = Served::start(&sandbox, &[]);
    assert_eq!(served.get("sessions?search=note&limit=9")["sessions"].as_array().unwrap().len(), 3);
    sandbox.server.script([say("Still here."), say("New.")]);
    assert_eq!([&session, &empty].map(|it| served.prompt(it, "and now?")["text"].clone()), ["Still here.", "New."]);
}

#[test]
fn an_approval_waits_for_any_client_and_is_answered_once() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &[]);
    let session = served.session();
    sandbox.server.script([say_and_run("First this.", "touch a"), bash("touch b"), say("done")]);
    let asked = served.stream(&session, "go").until("ask").pop().unwrap();
    assert_eq!(served.call("POST", &format!("{session}/prompt"), r#"{"prompt": "more"}"#).0, 409);
    assert_eq!(served.get("sessions")["sessions"][0]["has_question"], true);

    let mut late = served.events(&session, None);
    let past = late.until("ready");
    assert_eq!((joined(&past).as_str(), &past[past.len() - 2]["question"]), ("First this.", &asked["question"]));
    let answer = |id: &Value, words| {
        served.call("POST", &format!("{session}/questions/{id}"), json!({"answer": words}).to_string()).0
    };
    assert_eq!(["perhaps", "yes", "yes"].map(|words| answer(&asked["id"], words)), [400, 200, 404]);
    assert_eq!(answer(&late.until("ask").pop().unwrap()["id"], "no, leave b"), 200);
    late.until("end");
    assert!(sandbox.has("a") && !sandbox.has("b"));
    assert_has(sandbox.server.last().raw, "says: leave b");
}

#[test]
fn a_client_that_does_not_read_stalls_nothing_and_later_misses_nothing() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &[]);
    let (session, answer) = (served.session(), String::from_iter((0..80_000).map(|number| format!("{number} "))));
    let mut slow = served.events(&session, None);
    let start = slow.until("ready").pop().unwrap()["_id"].as_u64().unwrap();
    sandbox.server.script([say_slowly(&answer, 50, Duration::ZERO)]);
    assert_eq!(served.prompt(&session, "count")["text"], answer);

    let events = slow.until("end");
    assert_eq!(joined(&events), answer);
    assert!(events.iter().zip(start + 1..).all(|(event, id)| event["_id"] == id));
    let resumed = served.events(&session, events[7]["_id"].as_u64()).until("end");
    assert!(resumed == events[8..]);
    let page = served.get(&format!("{session}/events?after={start}"));
    let count = page["events"].as_array().unwrap().len();
    assert_eq!(page["last_id"], events[count - 1]["_id"]);
    for unknown in [1, u64::MAX] {
        let afresh = served.events(&session, Some(unknown)).until("ready");
        assert!(kinds(&afresh).contains(&"opened") && joined(&afresh) == answer);
    }
}

#[test]
fn a_watcher_that_joins_within_a_reply_gets_all_of_it_once() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &[]);
    let (session, answer) = (served.session(), "one two three four five six seven eight nine ten");
    sandbox.server.script([say_slowly(answer, 2, Duration::from_millis(40))]);
    served.stream(&session, "count").until("text");
    let events = served.events(&session, None).until("end");
    assert_eq!(joined(&events), answer);
    assert_eq!(kinds(&events).iter().filter(|kind| **kind == "entered").count(), 1);
}

#[test]
fn prompts_queue_and_a_turn_and_its_jobs_are_stopped() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &["--yolo"]);
    let session = served.session();
    let post = |route: &str, body| served.post(&format!("{session}/{route}"), body);
    let job = call("bash", json!({"command": "sleep 300", "background": true}));
    sandbox.server.script([job, bash("echo $$ >pid; exec sleep 300"), say("second")]);
    let mut events = served.stream(&session, "go");
    let pid = sandbox.await_line("pid");
    ["clear", "dropped"].iter().for_each(|prompt| drop(post("queue", json!({"prompt": prompt}))));
    assert_eq!(post("queue/2/remove", json!({}))["queued"], json!(["clear"]));

    let task = format!("tasks/{}", served.get("tasks")["tasks"][0]["id"].as_str().unwrap());
    served.post(&format!("{task}/cancel"), json!({}));
    assert_eq!(served.get(&task)["state"], "stopped");
    post("steer", json!({"prompt": format!("use {KEY}")}));
    post("interrupt", json!({}));
    let last = json!(events.until("end")).to_string();
    [r#""returned","text":"use [key hidden"#, "interrupted"].iter().for_each(|wanted| assert_has(&last, wanted));
    assert!(!is_alive(&pid) && served.get(&format!("{session}/queue"))["is_held"] == true);
    post("queue/run", json!({}));
    served.await_state(&session, |state| state["stop_reason"] == "end_turn");
    assert_has(sandbox.server.last().raw, r#"clear"}]"#);
}

#[test]
fn a_prompt_is_no_shell_command_and_no_command_sees_the_token() {
    let mut sandbox = Sandbox::new();
    sandbox.set("TERMIGO_SERVER_TOKEN", TOKEN);
    let served = Served::start(&sandbox, &["--yolo"]);
    let session = served.session();
    sandbox.server.script([bash("env >seen"), say("a plan"), say("queued")]);
    served.prompt(&session, "!touch a");
    served.post(&format!("{session}/queue"), json!({"prompt": "!touch a"}));
    served.await_state(&session, |state| state["last_turn"] == 2 && state["is_busy"] == false);
    assert!(!sandbox.has("a"));
    assert_lacks(sandbox.read("seen"), TOKEN);
    served.post(&format!("{session}/steer"), json!({"prompt": "!echo >a"}));
    sandbox.await_line("a");
    served.await_state(&session, |state| state["is_busy"] == false);
    // Nobody is asked whether to carry it out.
    sandbox.server.script([say("a plan")]);
    assert_eq!(
        served.post(&format!("{session}/prompt"), json!({"prompt": "x", "stream": false, "mode": "plan"}))["text"],
        "a plan"
    );
}

#[test]
fn an_upload_is_attached_and_bad_requests_are_named() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &[]);
    let session = served.session();
    let (_, upload) = served.call("POST", &format!("{session}/files?name=..%2Fmy%20notes.txt"), "the answer is 42");
    sandbox.server.script([say("ok")]);
    served.prompt(&session, &format!("read {}", upload["mention"].as_str().unwrap()));
    assert_has(sandbox.server.last().raw, "the answer is 42");

    let refusal = |method, route: &str, body: &[u8]| {
        let (status, reply) = served.call(method, &route.replace("SESSION", &session), body);
        format!("{status} {}", reply["error"].as_str().unwrap())
    };
    assert_has(refusal("POST", "SESSION/prompt", b"{"), "400 the body must be a JSON object");
    assert_has(refusal("POST", "SESSION/prompt", br#"{"prompt": 1}"#), "400 prompt: invalid type");
    assert_has(refusal("POST", "SESSION/prompt", &vec![b' '; 5 << 20]), "413 the body is over 4 MiB");
    assert_has(refusal("POST", "SESSION/files", &vec![0; 17 << 20]), "413 the body is over 16 MiB");
    assert_has(refusal("POST", "SESSION/prompt", br#"{"prompt": " "}"#), "400 the prompt is empty");
    assert_has(refusal("GET", "SESSION/prompt", b""), "405 this path takes only POST");
    assert_has(refusal("GET", "sessions/..%2F..", b""), "404 there is no such session");
    assert_has(refusal("POST", "sessions", br#"{"workspace": "gone"}"#), "404 there is no folder");
    assert_has(served.prompt(&session, "the script has ended")["error"].as_str().unwrap(), "the script has ended");
}

#[test]
fn it_lists_what_a_session_would_have_and_keeps_strict_approval_when_crowded() {
    let sandbox = Sandbox::new();
    sandbox.write(".termigo/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Fill forms\n---\nDo it.");
    let served = Served::start(&sandbox, &["--mode", "build"]);
    assert_eq!(served.get("skills")["skills"], json!([{"name": "pdf", "description": "Fill forms"}]));
    assert_eq!(
        [&served.get("models")["models"][0]["name"], &served.get("tools")["tools"][0]["name"]],
        ["chat/test", "read"]
    );
    assert!(sandbox.logs().is_empty());

    let session = served.session();
    served.prompt(&session, "/approval ask");
    served.prompt(&session, "/plan");
    // A picker that is left open must not keep the log locked.
    let (step, release) = held(say("ok"));
    sandbox.server.script([step]);
    let mut events = served.stream(&session, "go");
    served.post(&format!("{session}/steer"), json!({"prompt": "/effort"}));
    events.until("ask");
    release();
    events.until("end");
    (0..20).for_each(|_| drop(served.session()));
    wait_until("it is closed", || !sandbox.has(&format!("../.termigo/run/{}.sock", &session[9..])));
    let status = served.get(&session)["status"].take();
    assert_eq!([&status["approval"], &status["mode"]], ["ask", "plan"]);
}

#[test]
fn connections_are_limited_and_an_idle_server_never_wakes() {
    let sandbox = Sandbox::new();
    let served = Served::start(&sandbox, &[]);
    let switches = || sandbox.shell(&format!("cat /proc/{}/task/*/status | grep ctxt", served.daemon.child.id()));
    wait_until("it is silent for a second", || {
        let before = switches();
        std::thread::sleep(Duration::from_secs(1));
        switches() == before
    });
    let held: Vec<_> = (0..500).map(|_| TcpStream::connect(&served.address).unwrap()).collect();
    let mut refusal = String::new();
    TcpStream::connect(&served.address).unwrap().read_to_string(&mut refusal).unwrap();
    assert_has(refusal, "503");
    drop(held);
    wait_until("it serves again", || {
        sandbox.shell(&format!("curl -s http://{}/health || true", served.address)).contains("ok")
    });
}
