//! Spans over OTLP.

use crate::support::*;

fn traced(collector: &Server, content: bool) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("AUTH", "cGs6c2stMDEyMzQ1Njc4OQ==");
    let (endpoint, headers) = (format!("{}/api/public/otel", collector.url), json!({"Authorization": "Basic ${AUTH}"}));
    sandbox.configure(json!({"traces": {"endpoint": endpoint, "headers": headers, "content": content}}));
    sandbox
}

#[test]
fn a_turn_holds_its_model_calls_and_tools_and_no_content_unless_asked() {
    for content in [false, true] {
        let collector = Server::start();
        collector.script([respond(200, "{}").step()]);
        assert_lacks(
            traced(&collector, content).turn(&["--yolo"], [bash(&format!("echo private {KEY}"))]).exits(0).stderr,
            "traces",
        );
        let sent = collector.last();
        assert_eq!(
            [&sent.path, &sent.headers["authorization"]],
            ["/api/public/otel/v1/traces", "Basic cGs6c2stMDEyMzQ1Njc4OQ=="]
        );
        let spans = sent.body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
        assert_eq!(
            Vec::from_iter(spans.iter().map(|span| &span["name"])),
            ["chat test", "execute_tool bash", "chat test", "invoke_agent termigo"]
        );
        assert!(
            spans[..3]
                .iter()
                .all(|span| span["parentSpanId"] == spans[3]["spanId"] && span["traceId"] == spans[3]["traceId"])
        );
        assert_has(&sent.raw, r#"{"key":"gen_ai.usage.input_tokens","value":{"intValue":"#);
        assert_eq!((sent.raw.contains("private"), sent.raw.contains(KEY)), (content, false));
    }
}

#[test]
fn an_endpoint_that_refuses_or_hangs_costs_only_a_remark() {
    for (answer, cause) in [(respond(401, ""), "HTTP 401"), (respond(200, "").ending(Ending::Stall), "too slow")] {
        let collector = Server::start();
        collector.script([answer.step()]);
        assert_has(traced(&collector, false).turn(&[], []).exits(0).stderr, cause);
    }
}
