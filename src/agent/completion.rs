//! One request to a model, and its reply or failure.

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::Agent;
use crate::{
    net,
    protocol::{Event, Reply, Usage},
    provider::{Completion, Delta, Failure, FailureKind, Finish, Model, Progress, Stream},
};

const MAX_ERROR_BYTES: usize = 256 << 10;

/// How long a server gets to send usage after the reply, and then to end the body so that the connection can be kept.
const TRAILER_WAIT: Duration = Duration::from_secs(5);
const CLOSE_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    User,
    Termigo,
}

impl Agent {
    /// The outer error is the log's.
    pub(super) async fn complete(
        &self,
        request: net::Request,
        model: &Model,
        audience: Audience,
    ) -> Result<Result<(Reply, Finish), Failure>> {
        let sent_bytes = request.body.as_ref().map_or(0, Vec::len) as u64;
        let began = self.span_start();
        let mut completion = match model.provider.login {
            None => self.exchange(request, model, audience).await,
            Some(_) => Box::pin(self.exchange_signed_in(request, model, audience)).await,
        };
        let usage =
            completion.usage.map(|usage| Usage { cost_usd: usage.cost_usd.or(model.facts.cost(&usage)), ..usage });
        let usage = usage.or(completion.failure.is_none().then(Usage::default));
        if completion.failure.as_ref().is_none_or(|failure| failure.kind != FailureKind::Unreachable) {
            self.main().stopwatch.count(|tally| {
                (tally.requests, tally.sent_bytes) = (tally.requests + 1, tally.sent_bytes + sent_bytes);
                tally.usage += usage.unwrap_or_default();
            });
        }
        let is_out_of_room = |usage: Usage| {
            let used = usage.input_tokens.saturating_add(usage.output_tokens);
            usage.input_tokens > used / 2 && model.facts.window.is_some_and(|window| used >= window - window / 50)
        };
        if audience == Audience::User && completion.finish() == Finish::Length && usage.is_some_and(is_out_of_room) {
            let detail = format!("the reply ran into the window of {} tokens", model.facts.window.unwrap_or_default());
            completion.failure.get_or_insert(Failure::new(FailureKind::Overflow, detail));
        }
        if let Some(usage) = usage {
            self.user.tell(Event::Usage(usage));
            // A reply in the main conversation carries its own usage, but all others are billed too.
            let is_lost = completion.failure.is_some() || completion.finish() == Finish::Refusal;
            if is_lost || audience == Audience::Termigo || self.parent.is_some() {
                self.record_spending(model.name(), usage)?;
            }
        }
        let finish = completion.finish();
        let reply = Reply { origin: model.origin(), blocks: completion.blocks, usage: usage.unwrap_or_default() };
        began.into_iter().for_each(|began| self.model_span(began, model, &reply, completion.failure.as_ref()));
        Ok(completion.failure.map_or(Ok((reply, finish)), Err))
    }

    /// A token may be rejected before its time, and then gets one refresh.
    async fn exchange_signed_in(&self, mut request: net::Request, model: &Model, audience: Audience) -> Completion {
        let (settings, redactor, mut completion) = (&self.shared.settings, &self.user.redactor, Completion::default());
        for _ in 0..2 {
            match model.provider.authorize(&mut request, settings, redactor).await {
                Ok(true) => completion = self.exchange(request.clone(), model, audience).await,
                Ok(false) => break,
                Err(failure) => return Completion { failure: Some(failure), ..Completion::default() },
            }
            if completion.failure.as_ref().is_none_or(|failure| failure.kind != FailureKind::BadKey) {
                break;
            }
        }
        completion
    }

    async fn exchange(&self, request: net::Request, model: &Model, audience: Audience) -> Completion {
        let _lap = self.stopwatch.lap(|tally| &mut tally.model_ms);
        let failed = |failure| Completion { failure: Some(failure), ..Completion::default() };
        let mut client = self.client.lock().await;
        let mut response = match client.send(request).await {
            Ok(response) => response,
            Err(error) => return failed(error.into()),
        };
        if !response.is_success() {
            let body = response.bytes(MAX_ERROR_BYTES).await.unwrap_or_default();
            let failure = Failure::from_body(Some(response.status), &String::from_utf8_lossy(&body));
            let should_retry = response.header("x-should-retry").and_then(|value| value.parse().ok());
            return failed(Failure {
                retry_after: net::retry_after(&response).or(failure.retry_after),
                should_retry,
                ..failure
            });
        }

        let mut stream = Stream::new(model.provider.protocol);
        let show = |stream: &mut Stream| {
            stream.take_deltas().into_iter().filter(|_| audience == Audience::User).for_each(|delta| match delta {
                Delta::Text(text) => self.user.tell(Event::Text { text }),
                Delta::Reasoning(text) => self.user.tell(Event::Reasoning { text }),
            });
        };
        let broken = loop {
            let chunk = match stream.progress() {
                Progress::Open => response.chunk().await,
                Progress::Finished => timeout(TRAILER_WAIT, response.chunk()).await.unwrap_or(Ok(None)),
                Progress::Closed => {
                    let _ = timeout(CLOSE_WAIT, response.bytes(MAX_ERROR_BYTES)).await;
                    break None;
                }
            };
            match chunk {
                Ok(Some(bytes)) => stream.feed(&bytes),
                Ok(None) => break None,
                Err(error) => break Some(error),
            }
            show(&mut stream);
        };
        let mut completion = stream.end();
        show(&mut stream);
        if let (Some(failure @ Failure { kind: FailureKind::Cut, .. }), Some(cause)) = (&mut completion.failure, broken)
        {
            failure.detail = cause.message;
        }
        completion
    }
}
