//! One request to a model, and its reply or failure.

use std::path::Path;

use anyhow::Result;

use super::{Agent, uplink::News};
use crate::{
    auth,
    protocol::{Event, Reply, Upload, Usage},
    provider::{Completion, Delta, Failure, FailureKind, Finish, Model, Outgoing},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    User,
    Termigo,
}

impl Agent {
    /// The outer error is the log's.
    pub(super) async fn complete(
        &self,
        request: Outgoing,
        model: &Model,
        audience: Audience,
    ) -> Result<Result<(Reply, Finish), Failure>> {
        let began = self.span_start();
        let mut completion = match &model.provider.login {
            None => self.exchange(request, model, audience).await,
            Some(login) => Box::pin(self.exchange_signed_in(login, request, model, audience)).await,
        };
        let usage =
            completion.usage.map(|usage| Usage { cost_usd: usage.cost_usd.or(model.facts.cost(&usage)), ..usage });
        let usage = usage.or(completion.failure.is_none().then(Usage::default));
        if completion.failure.as_ref().is_none_or(|failure| failure.kind != FailureKind::Unreachable) {
            self.main().stopwatch.count(|tally| {
                tally.requests += 1;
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
    async fn exchange_signed_in(
        &self,
        login: &Path,
        mut request: Outgoing,
        model: &Model,
        audience: Audience,
    ) -> Completion {
        let (settings, redactor, mut completion) = (&self.shared.settings, &self.user.redactor, Completion::default());
        for _ in 0..2 {
            match auth::authorize(login, &mut request.request, settings, redactor).await {
                Ok(true) => completion = self.exchange(request.clone(), model, audience).await,
                Ok(false) => break,
                Err(error) => return Failure::of_sign_in(error).into(),
            }
            if completion.failure.as_ref().is_none_or(|failure| failure.kind != FailureKind::BadKey) {
                break;
            }
        }
        completion
    }

    pub(super) fn rest_uplink(&self) {
        self.uplink.try_lock().iter_mut().for_each(|uplink| uplink.rest());
    }

    async fn exchange(&self, request: Outgoing, model: &Model, audience: Audience) -> Completion {
        let _lap = self.stopwatch.lap(|tally| &mut tally.model_ms);
        let observe = |news| match news {
            News::Sent(bytes) => self.main().stopwatch.count(|tally| tally.sent_bytes += bytes as u64),
            News::Delta(_) if audience != Audience::User => {}
            News::Delta(Delta::Text(text)) => self.user.tell(Event::Text { text }),
            News::Delta(Delta::Reasoning(text)) => self.user.tell(Event::Reasoning { text }),
        };
        let mut uplink = self.uplink.lock().await;
        if audience == Audience::User && model.provider.upload == Upload::WebSocket {
            Box::pin(uplink.ask_in_chain(request, model, &self.shared.settings, &observe)).await
        } else {
            uplink.ask(request, model, &observe).await
        }
    }
}
