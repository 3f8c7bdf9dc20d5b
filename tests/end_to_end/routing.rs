//! Which model gets which request.

use crate::support::*;

fn routed() -> Sandbox {
    let sandbox = Sandbox::new();
    let routing = json!({"plan": "messages/planner", "build": "chat/builder", "summary": "responses/brief", "subagent": "chat/helper"});
    sandbox.configure(json!({"routing": routing, "checks": ["true"]}));
    sandbox
}

fn models(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.server.take_requests().iter().map(|request| request.body["model"].clone()).collect()
}

#[test]
fn planning_building_summaries_and_sub_agents_each_have_their_model() {
    let sandbox = routed();
    let steps = [bash("ls"), call("todo", json!({"items": []})), call("task", json!({"prompt": "x"})), say("found")];
    sandbox.turn(&["--auto", "--yolo"], steps).exits(0);
    assert_eq!(models(&sandbox), ["planner", "planner", "builder", "helper", "builder"]);
    sandbox.server.script([say("summary")]);
    sandbox.slash("/compact");
    sandbox.turn(&["-c", "--mode", "plan"], []).exits(0);
    sandbox.turn(&["--mode", "plan", "-m", "chat/mine"], []).exits(0);
    assert_eq!(models(&sandbox), ["brief", "planner", "mine"]);
}

#[test]
fn the_sessions_model_stands_in_for_a_summary_model_that_fails_and_a_wrong_name_is_an_error() {
    let sandbox = routed();
    sandbox.turn(&[], [bash("ls")]).exits(0);
    sandbox.server.script([respond(401, "{}").step(), say("summary")]);
    assert_has(sandbox.run(&["-c", "-p", "/compact"]).exits(0).stderr, "so chat/builder is asked");
    assert_eq!(models(&sandbox)[2..], ["brief", "builder"]);
    sandbox.configure(json!({"routing": {"plan": "nobody"}}));
    assert_has(sandbox.turn(&[], []).exits(1).stderr, "routing.plan");
}
