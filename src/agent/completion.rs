//! One model call, tried until it gives a whole reply or cannot.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{sleep, timeout};

use super::Agent;
use crate::{
    net::{self, Backoff},
    protocol::{Event, Message, Reply, Usage},
    provider::{Completion, Delta, Failure, FailureKind, Finish, Model, Progress, Stream},
};

const MAX_ERROR_BYTES: usize = 256 << 10;

/// How long a server gets to send usage after the reply, and then to end the body so that the connection can be kept.
const TRAILER_WAIT: Duration = Duration::from_secs(5);
const CLOSE_WAIT: Duration = Duration::from_millis(250);

impl Agent {
    /// Adds to `spent` for every attempt, since a failed one is billed too.
    pub(super) async fn complete(&self, spent: &mut Usage) -> Result<(Reply, Finish)> {
        let mut backoff = Backoff::new(&self.settings);
        loop {
            let asked = self.next_request();
            let model = &asked.model;
            self.recent.borrow_mut().request = Some(asked.clone());
            let (mut completion, may_retry) = self.attempt(self.encode(&asked), model).await;
            let usage =
                completion.usage.map(|usage| Usage { cost_usd: usage.cost_usd.or(model.facts.cost(&usage)), ..usage });
            if let Some(usage) = usage.or(completion.failure.is_none().then(Usage::default)) {
                *spent += usage;
                self.user.tell(Event::Usage(usage));
            }
            let Some(failure) = completion.failure.take() else {
                let finish = completion.finish();
                return Ok((
                    Reply { origin: model.origin(), blocks: completion.blocks, usage: usage.unwrap_or_default() },
                    finish,
                ));
            };
            // Left in, an image would fail every later request of the session.
            if failure.may_be_about_images() && model.facts.images != Some(false) && self.has_images() {
                let mut current = self.model.borrow_mut();
                if current.name() == model.name() {
                    current.facts.images = Some(false);
                }
                self.user.notice(format!(
                    "{} does not take the images ({}); going on without them",
                    model.name(),
                    failure.brief()
                ));
                continue;
            }
            let may_retry = failure.is_transient() && may_retry != Some(false)
                || failure.kind == FailureKind::Rejected && may_retry == Some(true);
            let Some(delay) = backoff.next_delay(failure.retry_after).filter(|_| may_retry) else {
                bail!(failure.sentence(&model.provider, &model.id));
            };
            self.user.tell(Event::Retry {
                attempt: backoff.attempt,
                delay_ms: delay.as_millis() as u64,
                reason: failure.brief(),
            });
            sleep(delay).await;
        }
    }

    /// Also returns whether the server said to retry or not to.
    async fn attempt(&self, request: net::Request, model: &Model) -> (Completion, Option<bool>) {
        let failed = |failure| Completion { failure: Some(failure), ..Completion::default() };
        let mut client = self.client.lock().await;
        let mut response = match client.send(request).await {
            Ok(response) => response,
            Err(error) => return (failed(error.into()), None),
        };
        if !response.is_success() {
            let body = response.bytes(MAX_ERROR_BYTES).await.unwrap_or_default();
            let failure = Failure::from_body(Some(response.status), &String::from_utf8_lossy(&body));
            let failure = Failure { retry_after: net::retry_after(&response).or(failure.retry_after), ..failure };
            return (failed(failure), response.header("x-should-retry").and_then(|value| value.parse().ok()));
        }

        let mut stream = Stream::new(model.provider.protocol);
        let show = |stream: &mut Stream| {
            stream.take_deltas().into_iter().for_each(|delta| match delta {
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
        (completion, None)
    }

    fn has_images(&self) -> bool {
        self.session.borrow().state.messages.iter().any(|message| match message {
            Message::User(prompt) => !prompt.images.is_empty(),
            Message::Tool(result) => !result.images.is_empty(),
            Message::Note(_) | Message::Assistant(_) => false,
        })
    }
}
