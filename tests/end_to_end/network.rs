//! Weak networks, proxies and certificates.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::*;

fn half_an_answer() -> Response {
    sse([json!({"choices": [{"delta": {"content": "HALF"}}]})])
}

#[test]
fn one_connection_serves_the_whole_turn() {
    let sandbox = Sandbox::new();
    let busy = respond(503, "busy").header("retry-after", "0");
    sandbox.turn(&[], [bash("ls"), busy.step(), bash("ls")]).exits(0);
    assert_eq!(sandbox.server.requests().iter().map(|request| request.connection).collect::<Vec<_>>(), [0; 4]);
}

#[test]
fn a_stalled_stream_is_retried_visibly_and_is_no_answer() {
    let sandbox = Sandbox::new();
    sandbox.configure(json!({"stall_timeout": 1}));
    sandbox.server.script([half_an_answer().ending(Ending::Stall).step(), say("whole")]);
    let run = sandbox.run(&["-p", "go"]).exits(0);
    assert_eq!(run.stdout, "whole\n");
    assert_has(run.stderr, "stalled for 1 s; retrying");
    assert_eq!(sandbox.server.last().raw, sandbox.server.requests()[0].raw);
}

#[test]
fn a_stream_without_its_end_is_retried_and_its_calls_do_not_run() {
    let call = json!({"index": 0, "id": "a", "function": {"name": "bash", "arguments": r#"{"command":"touch ran"}"#}});
    for ending in [Ending::Cut, Ending::Whole] {
        let sandbox = Sandbox::new();
        let run = sandbox.turn(
            &["--yolo"],
            [sse([json!({"choices": [{"delta": {"content": "HALF", "tool_calls": [call]}}]})]).ending(ending).step()],
        );
        assert_eq!(run.exits(0).end()["text"], "done");
        assert!(!sandbox.has("ran"));
        assert_lacks(std::fs::read_to_string(&sandbox.logs()[0]).unwrap(), "HALF");
    }
}

#[test]
fn a_server_that_holds_the_stream_open_after_its_end_does_not_hang_the_turn() {
    let stream = respond(200, "data: {\"choices\":[{\"delta\":{\"content\":\"all\"}}]}\n\ndata: [DONE]\n\n");
    assert_eq!(Sandbox::new().turn(&[], [stream.ending(Ending::Stall).step()]).exits(0).end()["text"], "all");
}

#[test]
fn the_wait_that_a_server_asks_for_is_kept() {
    let gemini = r#"{"error":{"code":429,"message":"quota","details":[{"retryDelay":"1.5s"}]}}"#;
    let cases = [
        (respond(429, "").header("retry-after", "1"), 1000),
        (respond(529, "").header("retry-after-ms", "1200").header("retry-after", "9"), 1200),
        (
            respond(503, "")
                .header("date", "Sat, 02 Jan 2027 10:00:00 GMT")
                .header("retry-after", "Sat, 02 Jan 2027 10:00:01 GMT"),
            1000,
        ),
        (respond(429, gemini), 1500),
    ];
    for (response, milliseconds) in cases {
        let sandbox = Sandbox::new();
        assert_eq!(sandbox.turn(&[], [response.step()]).exits(0).events("retry")[0]["delay_ms"], milliseconds);
        let requests = sandbox.server.requests();
        assert!(requests[1].at - requests[0].at >= Duration::from_millis(milliseconds));
    }
}

#[test]
fn retrying_ends_and_says_how_to_go_on() {
    let sandbox = Sandbox::new();
    let busy = || respond(500, "<html>oops</html>").header("retry-after", "0").step();
    assert_has(sandbox.turn(&[], (0..9).map(|_| busy())).exits(1).stderr, "(HTTP 500); continue");
    assert_eq!(sandbox.server.requests().len(), 6);

    let for_a_day = respond(429, "slow down").header("retry-after", "86400");
    assert_has(sandbox.turn(&[], [for_a_day.step()]).exits(1).stderr, "in 86400 s");
    sandbox.turn(&[], [respond(500, "").header("x-should-retry", "false").step()]).exits(1);
    assert_has(sandbox.turn(&[], [respond(402, "").step()]).exits(1).stderr, "add credit");
    assert_has(sandbox.turn(&[], [respond(200, "<html>Sign in to this Wi-Fi").step()]).exits(1).stderr, "sign-in");
}

#[test]
fn a_key_does_not_follow_a_redirect() {
    let (sandbox, elsewhere) = (Sandbox::new(), Server::start());
    let run = sandbox.turn(&["-m", "messages/x"], [respond(307, "").header("location", &elsewhere.url).step()]);
    assert_has(run.exits(1).stderr, "check its base_url");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn keepalive_probes_run_during_a_request_and_not_between_requests() {
    /// The kernel's table says which timer a socket has: 2 is keepalive.
    fn is_probing(client_port: u16) -> bool {
        let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        rows.any(|row| row[1].ends_with(&format!(":{client_port:04X}")) && row[3] == "01" && row[5].starts_with("02"))
    }
    if std::fs::read("/proc/net/tcp").is_err() {
        return eprintln!("skipped: this system hides /proc/net");
    }
    let sandbox = Sandbox::new();
    let checked: Step = Box::new(|request| {
        wait_until("probing starts", || is_probing(request.client_port));
        bash("echo >started; until [ -e go ]; do sleep 0.02; done")(request)
    });
    let child = sandbox.start_turn(&["--yolo"], [checked]);
    sandbox.await_line("started");
    wait_until("probing stops", || !is_probing(sandbox.server.last().client_port));
    sandbox.write("go", "");
    assert!(Run::of(child).exits(0).events("retry").is_empty());
}

#[test]
fn an_interrupt_hangs_up_on_the_provider() {
    let sandbox = Sandbox::new();
    let child = sandbox.start_turn(&[], [half_an_answer().ending(Ending::Stall).step()]);
    wait_until("the request comes", || !sandbox.server.requests().is_empty());
    kill(child.id(), Signal::SIGINT);
    let end = Run::of(child).exits(130).end();
    assert_eq!([&end["stop_reason"], &end["text"]], ["interrupted", ""]);
    wait_until("the connection closes", || sandbox.server.hang_ups() == 1);
}

#[test]
fn an_unknown_authority_fails_at_once_until_it_is_named() {
    let mut sandbox = Sandbox::new();
    let proxy = sandbox.server.url.clone();
    sandbox.set("https_proxy", &proxy);
    sandbox.write("../ca.pem", format!("\u{feff}{}", sandbox.server.pose_as(&["models.test"]).replace('\n', "\r\n")));
    let providers = json!({"chat": {"base_url": "https://models.test/v1"}});
    sandbox.configure(json!({"providers": providers}));
    let run = sandbox.turn(&[], []).exits(1);
    assert_has(&run.stderr, "SSL_CERT_FILE");
    assert!(run.events("retry").is_empty());

    sandbox.configure(json!({"providers": providers, "ca_file": "~/ca.pem"}));
    sandbox.turn(&[], []).exits(0);
    sandbox.configure(json!({"providers": providers, "ca_file": "~/none.pem"}));
    assert_has(sandbox.turn(&[], []).exits(1).stderr, "point ca_file at a PEM file");
}

#[test]
fn a_proxy_is_chosen_by_scheme_and_never_used_for_loopback() {
    let (mut sandbox, proxy, other) = (Sandbox::new(), Server::start(), Server::start());
    sandbox.set("HTTP_PROXY", &proxy.url);
    sandbox.set("HTTPS_PROXY", &other.url);
    sandbox.turn(&[], []).exits(0);
    assert!(proxy.requests().is_empty());

    sandbox.configure(json!({"providers": {"chat": {"base_url": "http://models.test/v1"}}}));
    proxy.script([say("through the proxy")]);
    assert_eq!(sandbox.run(&["-p", "go"]).exits(0).stdout, "through the proxy\n");
    assert_eq!(proxy.last().path, "http://models.test/v1/chat/completions");
}

#[test]
fn the_systems_own_authorities_count_and_only_for_the_names_that_they_vouch_for() {
    let mut sandbox = Sandbox::termux();
    sandbox.write("../etc/tls/cert.pem", sandbox.server.pose_as(&["model.test"]));
    sandbox.set("HTTPS_PROXY", &sandbox.server.url.clone());
    let at = |host: &str| json!({"providers": {"chat": {"base_url": format!("https://{host}/v1")}}});
    sandbox.configure(at("model.test"));
    sandbox.turn(&[], []).exits(0);
    sandbox.configure(at("other.test"));
    assert_has(sandbox.turn(&[], []).exits(1).stdout, "not valid for name");
}
