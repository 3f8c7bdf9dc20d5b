//! What stops a turn, and `/continue`.

use crate::support::*;

fn echo(number: u32) -> Step {
    bash(&format!("echo {number}"))
}

fn go_on(sandbox: &Sandbox, flags: &[&str], command: &str) -> Run {
    sandbox.run(&[flags, &["-c", "--output-format", "stream-json", "-p", command]].concat())
}

#[test]
fn continue_extends_the_step_budget_and_adds_nothing_to_the_conversation() {
    let sandbox = Sandbox::new();
    assert_has(sandbox.run(&["-p", "/continue"]).exits(1).stderr, "nothing to continue");
    let run = sandbox.turn(&["--max-turns", "2"], (0..5).map(echo)).exits(3);
    assert_has(run.stderr, "stopped at the step limit of 2 model calls; `termigo -c -p /continue`");
    assert_eq!(go_on(&sandbox, &[], "/continue 1").exits(3).events("tool_call").len(), 1);
    assert_eq!(go_on(&sandbox, &[], "/continue").exits(0).end()["text"], "done");
    let messages = sandbox.server.last().body["messages"].as_array().unwrap().clone();
    assert_eq!(messages.iter().filter(|message| message["role"] == "user").count(), 1);
    assert_has(go_on(&sandbox, &[], "/continue 0").exits(1).stderr, "/continue N");
}

#[test]
fn the_cost_limit_stops_a_turn_and_says_when_it_cannot() {
    let sandbox = Sandbox::new();
    let priced = |number| -> Step {
        Box::new(move |request| {
            let mut response = echo(number)(request);
            response.pieces.extend(sse([json!({"choices": [], "usage": {"prompt_tokens": 9, "cost": 0.04}})]).pieces);
            response
        })
    };
    let run = sandbox.turn(&["--max-cost", "$0.10"], (0..5).map(priced)).exits(3);
    assert_has(&run.stderr, "stopped at the cost limit of $0.10 (--max-cost), with $0.12 spent");
    assert_eq!(run.end()["stop_reason"], "max_cost");
    go_on(&sandbox, &["--max-cost", "0.1"], "/continue").exits(0);
    sandbox.configure(json!({"max_cost": 1}));
    assert_has(sandbox.turn(&[], [echo(0)]).exits(0).stderr, "price is unknown");
    assert_has(sandbox.run(&["--max-cost", "nan", "-p", "go"]).exits(2).stderr, "dollars above 0");
}

#[test]
fn calls_that_go_round_with_the_same_results_are_warned_of_and_then_stopped() {
    for period in 1..=3 {
        let sandbox = Sandbox::new();
        let run = sandbox.turn(&[], (0..20).map(|step| echo(step % period))).exits(3);
        assert_has(&run.stderr, "stopped a loop");
        assert_eq!(
            (run.end()["stop_reason"].as_str(), run.events("tool_call").len()),
            (Some("repetition"), 5 * period as usize)
        );
        assert_eq!(sandbox.server.last().raw.matches("the same calls three times").count(), 1);
    }
    let sandbox = Sandbox::new();
    sandbox.turn(&["--yolo"], (0..8).map(|_| bash("echo >>log; wc -l log"))).exits(0);
    sandbox.turn(&[], (0..16).map(|step| echo(step % 2 * step))).exits(0);
}

#[test]
fn status_shows_where_the_last_turn_went() {
    let sandbox = Sandbox::new();
    sandbox.turn(&["--yolo"], [bash("sleep 1"), respond(429, "").header("retry-after", "1").step()]).exits(0);
    let sent = sandbox.server.requests().iter().map(|request| request.raw.len()).sum::<usize>() as f64 / 1e3;
    let status = sandbox.slash("/status");
    ["tools 1.", "to retry 1.", "2000 in, 20 out", "40% of the input", &format!("{sent:.1} kB in 3 requests")]
        .iter()
        .for_each(|part| assert_has(&status, part));
}
