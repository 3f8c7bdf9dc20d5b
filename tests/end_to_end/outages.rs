//! No network, no credit, and the models that stand in.

use std::{net::SocketAddr, thread::sleep, time::Duration};

use socket2::{Domain, Socket, Type};

use crate::support::*;

/// Makes `down` the provider. Its port refuses connections until the function is called.
fn with_provider_down(sandbox: &Sandbox, mut settings: Value) -> impl FnOnce() -> Server + use<> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap().as_socket().unwrap());
    settings["model"] = "down/test".into();
    settings["providers"] =
        json!({"down": {"base_url": url}, "up": {"base_url": format!("{}/v1", sandbox.server.url)}});
    sandbox.configure(settings);
    move || {
        socket.listen(8).unwrap();
        Server::playing(socket.into(), [say("back again")])
    }
}

#[test]
fn offline_a_turn_pauses_in_silence_and_goes_on_by_itself() {
    let sandbox = Sandbox::new();
    let come_back = with_provider_down(&sandbox, json!({}));
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("● offline");
    terminal.expect("is paused");
    assert_eq!(terminal.written_during(|| sleep(Duration::from_secs(4))), "");
    let _server = come_back();
    terminal.finished("back again");
}

#[test]
fn another_model_can_be_chosen_while_offline() {
    let sandbox = Sandbox::new();
    let _down = with_provider_down(&sandbox, json!({}));
    sandbox.server.script([say("from the other")]);
    let terminal = Terminal::open(&sandbox, &["go"]);
    terminal.expect("● offline");
    terminal.enter("/model up/test");
    terminal.finished("from the other");
}

#[test]
fn a_script_waits_only_so_long_and_its_turn_is_kept() {
    let sandbox = Sandbox::new();
    let come_back = with_provider_down(&sandbox, json!({"offline_wait": 2}));
    assert_has(sandbox.run(&["-p", "the task"]).exits(1).stderr, "continue later with `termigo -c -p /continue`");
    assert!(sandbox.server.requests().is_empty());
    let server = come_back();
    assert_eq!(sandbox.slash("/continue"), "back again\n");
    assert_eq!(server.last().body["messages"][1]["content"], "the task");

    let _down = with_provider_down(&sandbox, json!({"max_retries": 1}));
    assert_eq!(sandbox.turn(&[], []).exits(1).events("retry").len(), 1);
}

#[test]
fn spent_credit_keeps_the_turn_and_no_provider_stands_in_unless_it_is_listed() {
    let sandbox = Sandbox::new();
    let run = sandbox.turn(&["--yolo"], [bash("echo once >>ran"), respond(402, "").step()]).exits(1);
    assert_has(run.stderr, "then continue with `termigo -c -p /continue`");
    assert_eq!((sandbox.slash("/continue").as_str(), sandbox.read("ran").as_str()), ("done\n", "once\n"));
    let requests = sandbox.server.requests();
    assert!(requests.len() == 3 && requests[1].raw == requests[2].raw);
}

#[test]
fn listed_models_stand_in_one_after_another_for_that_turn_only() {
    let sandbox = Sandbox::new();
    let models =
        || sandbox.server.take_requests().iter().map(|request| request.body["model"].clone()).collect::<Vec<_>>();
    sandbox.configure(json!({"fallback": ["messages/second", "responses/third"], "max_retries": 0}));
    let run = sandbox.turn(&[], [bash("ls"), respond(402, "").step(), respond(529, "").step(), bash("pwd")]).exits(0);
    assert_has(run.stderr, "so messages/second takes over");
    assert_valid(&sandbox.server.last());
    sandbox.turn(&["-c"], []).exits(0);
    assert_eq!(models(), ["test", "test", "second", "third", "third", "test"]);

    assert_has(sandbox.turn(&[], (0..4).map(|_| respond(402, "").step())).exits(1).stderr, "your chat credit");
    sandbox.turn(&[], [respond(401, "").step()]).exits(1);
    assert_eq!(models(), ["test", "second", "third", "test", "test"]);
    sandbox.configure(json!({"fallback": ["nobody/model"]}));
    assert_has(sandbox.turn(&[], []).exits(1).stderr, "in the setting `fallback`");

    let _down = with_provider_down(&sandbox, json!({"fallback": ["up/local"], "offline_wait": 1}));
    sandbox.turn(&[], []).exits(0);
}
