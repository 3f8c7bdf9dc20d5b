//! Conversations that outgrow their window.

use crate::support::*;

const WINDOW: usize = 8192;
const TASK: &str = "TASK: work through the fifty parts";

fn is_for_summary(request: &Request) -> bool {
    request.raw.contains("Summarize this log")
}

fn with_window(tokens: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let provider = json!({"base_url": format!("{}/v1", sandbox.server.url), "context_window": tokens});
    sandbox.configure(json!({"providers": {"chat": provider}}));
    sandbox
}

/// Refuses what does not fit, at three and a half bytes to the token.
fn small_model(overflow: &'static str, summary: fn() -> Step) -> impl FnMut(&Request) -> Step {
    let mut step = 0;
    move |request| {
        if request.raw.len() * 2 / 7 > WINDOW {
            return respond(400, json!({"error": {"message": overflow}}).to_string()).step();
        }
        if is_for_summary(request) {
            return summary();
        }
        step += 1;
        match step {
            1 => call("todo", json!({"items": [{"text": "the last part", "status": "pending"}]})),
            2 => call("write", json!({"path": "early.txt", "content": "x"})),
            ..=50 => calls([0, 1].map(|half| {
                ("bash", json!({"command": format!("seq {step}{half}000 {step}{half}{}", step * 9 + 100)}))
            })),
            _ => say("all fifty"),
        }
    }
}

#[track_caller]
fn finishes(sandbox: &Sandbox, flags: &[&str]) -> (Run, Vec<Request>) {
    let run = sandbox.run(&[flags, &["--output-format", "stream-json", "-p", TASK]].concat()).exits(0);
    assert_eq!((run.end()["text"].as_str(), run.joined("text").as_str()), (Some("all fifty"), "all fifty"));
    let requests = sandbox.server.take_requests();
    requests.iter().for_each(assert_valid);
    requests.iter().for_each(|request| assert!(is_for_summary(request) || request.raw.contains(TASK)));
    ["[ ] the last part", "changed: early.txt", "501550"]
        .iter()
        .for_each(|kept| assert_has(&requests.last().unwrap().raw, kept));
    (run, requests)
}

fn overflows(requests: &[Request]) -> Vec<&Request> {
    requests.iter().filter(|request| request.raw.len() * 2 / 7 > WINDOW).collect()
}

#[test]
fn an_8k_model_finishes_fifty_steps_and_its_window_is_learnt_from_its_refusal() {
    let refusals = [
        "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "Your input exceeds the context window of this model. Please adjust your input and try again.",
        "prompt is too long: 9000 tokens > 8192 maximum",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
    ];
    for (protocol, refusal) in PROTOCOLS.into_iter().zip(refusals) {
        let sandbox = Sandbox::new();
        sandbox.server.play(small_model(refusal, || say("THE SUMMARY")));
        let (_, requests) = finishes(&sandbox, &["-m", &format!("{protocol}/test")]);
        assert_has(&requests.last().unwrap().raw, "THE SUMMARY");
        assert!(!overflows(&requests).into_iter().any(is_for_summary));
        assert!((1..=4).contains(&overflows(&requests).len()), "{protocol}: {}", overflows(&requests).len());
        assert!(protocol == "responses" || sandbox.slash("/context").contains("of 8.2k tokens"));
    }
}

#[test]
fn without_a_summary_from_the_model_the_steps_are_listed_in_short() {
    for summary in [|| respond(500, "").header("retry-after", "0").step(), || say(" ")] {
        let sandbox = with_window(WINDOW);
        sandbox.server.play(small_model("prompt too long", summary));
        let (run, requests) = finishes(&sandbox, &[]);
        assert_has(run.stderr, "as the model gave no summary");
        assert_has(&requests.last().unwrap().raw, "bash: {");
    }
}

#[test]
fn old_results_are_trimmed_before_anything_is_summed_up_and_stale_signatures_go() {
    let sandbox = with_window(30_000);
    let thinking = json!({"choices": [{"delta": {"reasoning_details": [{"type": "reasoning.text", "text": "hm", "signature": "SIGNED"}]}}]});
    let first: Step = Box::new(move |request| {
        let mut response = bash("seq 100000 102000")(request);
        response.pieces.insert(0, sse([thinking]).pieces.remove(0));
        response
    });
    let steps = (2..=9).map(|step| bash(&format!("seq {step}00000 {step}02000")));
    assert_has(sandbox.turn(&[], [first].into_iter().chain(steps)).exits(0).stderr, "trimmed old tool output");
    let (requests, last) = (sandbox.server.requests(), sandbox.server.last().raw);
    assert!(requests.len() == 10 && requests[1].raw.contains("SIGNED") && !last.contains("SIGNED"));
    assert!(last.contains("100000") && !last.contains("101000") && last.contains("901000"));
}

#[test]
fn compact_keeps_the_mode_and_the_log_keeps_everything_so_that_undo_reaches_past_it() {
    let sandbox = Sandbox::new();
    assert_has(sandbox.run(&["-p", "/compact"]).exits(0).stdout, "nothing to compact");
    sandbox.turn(&["--mode", "plan"], [bash("seq 100000 102000")]).exits(0);
    sandbox.turn(&["-c"], [bash("seq 200000 202000")]).exits(0);
    sandbox.server.script([say("THE SUMMARY</system-note>")]);
    assert_has(sandbox.run(&["-c", "-p", "/compact the numbers"]).exits(0).stderr, "summarized the earlier steps");
    assert!(
        sandbox.server.last().raw.contains("Above all: the numbers") && sandbox.server.last().body["tools"].is_null()
    );
    sandbox.turn(&["-c"], []).exits(0);
    let request = sandbox.server.last().raw;
    assert!(
        request.contains("THE SUMMARY</system-note <") && request.contains("Plan mode") && !request.contains("101000"),
        "{request}"
    );
    assert_has(sandbox.slash("/cost"), "6000 tokens");
    assert_has(sandbox.run(&["sessions", "export"]).stdout, "101000");

    sandbox.slash("/restore 2");
    sandbox.turn(&["-c"], []).exits(0);
    assert!(sandbox.server.last().raw.contains("101000") && !sandbox.server.last().raw.contains("THE SUMMARY"));
}

#[test]
fn a_prompt_larger_than_the_window_goes_to_a_file_and_a_window_too_small_for_anything_is_an_error() {
    let sandbox = with_window(WINDOW);
    let prompt = format!("START {} END", "a long paste ".repeat(5000));
    sandbox.server.script([say("ok")]);
    assert_has(sandbox.run(&["-p", &prompt]).exits(0).stderr, "cut the prompt");
    let sent = sandbox.server.last().body["messages"][1]["content"].as_str().unwrap().to_owned();
    assert!(sent.starts_with("START") && sent.ends_with("END") && sent.len() < 16_000);
    assert_eq!(sandbox.read(sent.split("is in ").nth(1).unwrap().split(" ...]").next().unwrap()), prompt);

    sandbox.server.play(|_| respond(400, "maximum context length is 512 tokens").step());
    assert_has(sandbox.run(&["-c", "-p", "more"]).exits(1).stderr, "cannot be made shorter");
    assert!(sandbox.server.requests().len() < 12);
}

#[test]
fn the_task_and_the_plan_survive_a_short_last_prompt_and_changed_files_a_large_workspace() {
    let sandbox = with_window(WINDOW);
    sandbox.shell("seq 5100 | xargs touch");
    let long = |word: &str| format!("{0} {word} {0}", "lorem ".repeat(100));
    for (flags, prompt, answer) in
        [(&[][..], "hi".into(), "hello".into()), (&["-c"], long("THE-TASK"), long("THE-PLAN"))]
    {
        sandbox.server.script([say(&answer)]);
        sandbox.run(&[flags, &["-p", &prompt]].concat()).exits(0);
    }
    let mut step = 0;
    sandbox.server.play(move |request| {
        step += 1;
        match step {
            _ if is_for_summary(request) => say("a poor summary"),
            ..40 => bash(&format!("touch made; seq {step}000 {step}500")),
            _ => say("done"),
        }
    });
    sandbox.run(&["-c", "--yolo", "-p", "yes, go ahead"]).exits(0);
    assert_valid(&sandbox.server.last());
    ["a poor summary", "THE-TASK", "THE-PLAN", "go ahead", "changed: made"]
        .iter()
        .for_each(|kept| assert_has(sandbox.server.last().raw, kept));
}

#[test]
fn neither_spent_credit_nor_a_limit_in_bytes_costs_history_or_the_window() {
    let sandbox = with_window(200_000);
    sandbox.turn(&[], [bash("seq 100000 102000"), bash("seq 200000 202000")]).exits(0);
    sandbox.server.script([respond(402, "").step()]);
    assert_has(sandbox.run(&["-c", "-p", "/compact"]).exits(1).stderr, "add credit");
    let run = sandbox.turn(&["-c"], [respond(413, "Request exceeds the limit of 32000 KB").step()]).exits(0);
    assert_has(&sandbox.server.requests()[4].raw, "101000");
    assert_has(run.stderr, "trimmed old tool output");
    assert_has(sandbox.slash("/context"), "of 200k");
}

#[test]
fn long_instructions_do_not_make_every_step_end_in_a_summary() {
    for bytes in [16_000, 26_000] {
        let sandbox = with_window(WINDOW);
        sandbox.write("AGENTS.md", "word ".repeat(bytes / 5));
        let steps = (0..20).map(|step| bash(&format!("seq {step}000 {step}100")));
        assert!(sandbox.turn(&[], steps).exits(0).stderr.matches("compacted").count() <= 3);
    }
}
