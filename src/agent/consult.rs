//! A question to a model beside the conversation, such as for a summary.

use anyhow::{Result, bail};

use super::{ASSUMED_WINDOW, Agent, completion::Audience};
use crate::{
    protocol::{Activity, Effort, Message, Prompt},
    provider::{FailureKind, Finish, Model, Request},
};

const MAX_QUESTION_BYTES: usize = 300_000;
/// Up to here a model may ramble until the window is full, and has no long reasoning that a limit would cut.
const SMALL_WINDOW: u64 = 32_768;
const RETRIES: u32 = 2;

/// The turn's next request would fail too, so nothing is gained by doing without the answer.
const OUTAGES: &[FailureKind] =
    &[FailureKind::SpentCredit, FailureKind::RateLimit, FailureKind::BadKey, FailureKind::Unreachable];

/// The text and how it ended, or why there is none.
type Answer = Result<(String, Finish), String>;

impl Agent {
    /// `question` gets the bytes that it may have. The outer error is an outage, or the log's.
    pub(super) async fn consult(
        &self,
        system: &str,
        question: &dyn Fn(usize) -> String,
        activity: Activity,
    ) -> Result<Answer> {
        let own = self.active_model();
        if let Some(routed) = self.shared.routes.summary.clone().filter(|routed| routed.name() != own.name()) {
            let (name, is_subscription) = (routed.name(), routed.provider.login.is_some());
            match self.ask_model(routed, system, question, activity, false).await? {
                Err(why) if is_subscription && own.provider.has_paid_key() => return Ok(Err(why)),
                Err(why) => self.user.notice(format!("{name} failed ({why}), so {} is asked", own.name())),
                answer => return Ok(answer),
            }
        }
        self.ask_model(own, system, question, activity, true).await
    }

    async fn ask_model(
        &self,
        mut model: Model,
        system: &str,
        question: &dyn Fn(usize) -> String,
        activity: Activity,
        is_last_hope: bool,
    ) -> Result<Answer> {
        let window = model.facts.window.unwrap_or(ASSUMED_WINDOW);
        if window <= SMALL_WINDOW {
            model.provider.max_output_tokens.get_or_insert(window / 8);
        }
        let room = (window as f64 * 0.6 * self.bytes_per_token().clamp(1.5, 3.0)) as usize;
        let messages = [Message::User(Prompt { text: question(room.min(MAX_QUESTION_BYTES)), ..Prompt::default() })];
        let (effort, cache_key) =
            (self.effort().map(|effort| effort.min(Effort::Low)), self.session.borrow().header.id.clone());
        let request = Request { model: &model, system, tools: &[], messages: &messages, effort, cache_key: &cache_key };
        let mut patience = self.patience();
        patience.backoff = patience.backoff.at_most(RETRIES);
        let answer = loop {
            if *self.user.activity.borrow() != Activity::Offline {
                self.user.show_activity(activity);
            }
            match self.complete(request.encode(), &model, Audience::Termigo).await? {
                Ok((reply, finish)) if finish == Finish::Refusal || reply.text().trim().is_empty() => {
                    break Err("it gave no answer".into());
                }
                Ok((reply, finish)) => break Ok((reply.text(), finish)),
                Err(failure) if is_last_hope && self.waits_out(&failure, &mut patience).await => {}
                Err(failure) if is_last_hope && OUTAGES.contains(&failure.kind) => bail!(failure),
                Err(failure) => break Err(failure.brief()),
            }
        };
        self.user.show_activity(Activity::Working);
        Ok(answer)
    }
}
