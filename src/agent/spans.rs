//! What the tracer is told of turns, model calls and tools.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Agent;
use crate::{
    protocol::{Reply, Usage},
    provider::{Failure, Model},
    traces::Span,
};

impl Agent {
    /// `None` without a tracer, so that nothing is gathered for none.
    pub(super) fn span_start(&self) -> Option<Timestamp> {
        self.shared.extras.tracer.as_ref().map(|_| Timestamp::now())
    }

    pub(super) fn span(
        &self,
        began: Timestamp,
        [operation, subject]: [&str; 2],
        has_failed: bool,
        mut attributes: Value,
        content: [&str; 2],
    ) {
        let (Some(tracer), session) = (&self.shared.extras.tracer, &self.main().session.borrow().header.id) else {
            return;
        };
        attributes["gen_ai.agent.id"] = self.parent.as_ref().map(|_| format!("task {}", self.number)).into();
        tracer.add(Span { operation, subject, session, began, has_failed, attributes, content });
    }

    pub(super) fn tool_span(
        &self,
        began: Option<Timestamp>,
        id: &str,
        tool: &str,
        has_failed: bool,
        content: [&str; 2],
    ) {
        let attributes = || json!({"gen_ai.tool.name": tool, "gen_ai.tool.call.id": id});
        began.into_iter().for_each(|began| self.span(began, ["execute_tool", tool], has_failed, attributes(), content));
    }

    pub(super) fn model_span(&self, began: Timestamp, model: &Model, reply: &Reply, failure: Option<&Failure>) {
        let Usage { input_tokens, output_tokens, cached_tokens, cost_usd, .. } = reply.usage;
        let attributes = json!({
            "gen_ai.provider.name": model.provider.name, "gen_ai.request.model": model.id,
            "gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens,
            "gen_ai.usage.cache_read.input_tokens": cached_tokens, "gen_ai.usage.cost": cost_usd,
            "error.type": failure.map(|failure| format!("{:?}", failure.kind)),
        });
        self.span(began, ["chat", &model.id], failure.is_some(), attributes, ["", &reply.text()]);
    }
}
