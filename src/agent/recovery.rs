//! Getting the next reply in spite of what goes wrong: a busy server, no network, a full window, a provider that is out.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use anyhow::{Error, Result, bail, ensure};
use tokio::time::{Instant, timeout};

use super::{Agent, completion::Audience};
use crate::{
    net::{self, Backoff},
    protocol::{Activity, Event, Message, Reply},
    provider::{Failure, FailureKind, Finish, Model},
};

/// A tunnel or a change of network. With a user there to stop it, there is no limit.
const UNATTENDED_OFFLINE_WAIT: Duration = Duration::from_secs(90);
const OFFLINE_WAIT_BEFORE_FALLBACK: Duration = Duration::from_secs(10);

/// Each cuts the conversation by a third at least.
const MAX_OVERFLOWS: u32 = 4;

/// The models that the user has listed to go on with. One stands in for the rest of a turn at most.
pub struct Fallbacks {
    models: Vec<Model>,
    /// How many this turn has come to.
    tried: Cell<usize>,
    current: RefCell<Option<Model>>,
}

impl Fallbacks {
    pub fn new(models: Vec<Model>) -> Self {
        Self { models, tried: Cell::new(0), current: RefCell::default() }
    }

    pub(super) fn standing_in(&self) -> Option<Model> {
        self.current.borrow().clone()
    }

    pub fn dismiss(&self) {
        self.tried.set(0);
        self.current.take();
    }

    fn has_other(&self) -> bool {
        self.tried.get() < self.models.len() || self.current.borrow().is_some()
    }

    /// After the last comes the session's own again, whose failure is the one to report or to wait out.
    /// A subscription never hands over to a key that is paid by use.
    fn advance(&self, own: &Model) -> bool {
        let was_subscription =
            [own].into_iter().chain(&self.models[..self.tried.get()]).any(|model| model.provider.login.is_some());
        let is_fit = |model: &Model| model.name() != own.name() && !(was_subscription && model.provider.has_paid_key());
        let next = self.models.iter().enumerate().skip(self.tried.get()).find(|(_, model)| is_fit(model));
        self.tried.set(next.map_or(self.models.len(), |(at, _)| at + 1));
        self.current.replace(next.map(|(_, model)| model.clone())).is_some() || next.is_some()
    }
}

/// The waiting that one model has had for one reply.
pub(super) struct Patience {
    pub backoff: Backoff,
    offline_since: Option<Instant>,
}

impl Agent {
    pub(super) fn patience(&self) -> Patience {
        Patience { backoff: Backoff::new(&self.shared.settings), offline_since: None }
    }

    pub(super) async fn next_reply(&self) -> Result<(Reply, Finish)> {
        loop {
            let failure = match self.reply_of_active_model().await.map_err(Error::downcast::<Failure>) {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure?,
            };
            let model = self.active_model();
            let sentence = failure.sentence(&model.provider, &model.id, self.user.way_to_continue());
            let is_out = failure.is_transient() || failure.kind == FailureKind::SpentCredit;
            if !((is_out || self.fallbacks.standing_in().is_some()) && self.fallbacks.advance(&self.chosen_model())) {
                bail!(sentence);
            }
            // As a retry, since it voids what has been streamed.
            let reason =
                format!("{} failed ({}), so {} takes over", model.name(), failure.brief(), self.active_model().name());
            self.user.tell(Event::Retry { attempt: 1, delay_ms: 0, reason });
            self.user.show_activity(Activity::Working);
            self.show_status();
        }
    }

    /// The error is a `Failure`, unless it is the log's.
    async fn reply_of_active_model(&self) -> Result<(Reply, Finish)> {
        let (mut patience, mut overflows) = (self.patience(), 0);
        loop {
            self.make_room().await?;
            let asked = self.next_request();
            self.recent.borrow_mut().request = Some(asked.clone());
            let failure = match self.complete(self.encode(&asked), &asked.model, Audience::User).await? {
                Ok(reply) => {
                    self.user.show_activity(Activity::Working);
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let goes_on = match failure.kind {
                _ if self.drops_images(&asked.model, &failure) => true,
                FailureKind::Overflow | FailureKind::TooLarge => {
                    overflows += 1;
                    overflows <= MAX_OVERFLOWS && self.fit_after(&failure).await?
                }
                _ => self.waits_out(&failure, &mut patience).await,
            };
            ensure!(goes_on, failure);
        }
    }

    /// False if it is not worth another attempt.
    pub(super) async fn waits_out(&self, failure: &Failure, patience: &mut Patience) -> bool {
        let _lap = self.stopwatch.lap(|tally| &mut tally.retries_ms);
        let is_offline = failure.kind == FailureKind::Unreachable;
        patience.offline_since = is_offline.then(|| patience.offline_since.unwrap_or_else(Instant::now));
        let outage = patience.offline_since.map(|since| since.elapsed()).zip(self.offline_wait());
        let delay = match outage {
            Some((outage, limit)) => limit.checked_sub(outage).map(|left| net::offline_delay(outage).min(left)),
            None => patience.backoff.next_delay(failure.retry_after).filter(|_| failure.is_worth_retrying()),
        };
        let Some(delay) = delay else { return false };
        let was = self.user.show_activity(if outage.is_some() { Activity::Offline } else { Activity::Working });
        if outage.is_none() || !self.user.is_present {
            let (attempt, delay_ms) = (patience.backoff.attempt.max(1), delay.as_millis() as u64);
            self.user.tell(Event::Retry { attempt, delay_ms, reason: failure.brief() });
        } else if was != Activity::Offline {
            self.user.notice(format!("{}. The turn is paused, and goes on by itself.", failure.brief()));
        }
        // Whoever enters something may well have mended it, or changed the model.
        let _ = timeout(delay, self.user.nudge.notified()).await;
        true
    }

    /// `None` if an outage is to count against `max_retries` like any other failure.
    pub(super) fn offline_wait(&self) -> Option<Duration> {
        let wait = match (self.shared.settings.offline_wait, self.shared.settings.max_retries) {
            (Some(seconds), _) => Duration::from_secs(seconds.into()),
            (None, Some(_)) => return None,
            (None, None) if self.user.is_present => Duration::MAX,
            (None, None) => UNATTENDED_OFFLINE_WAIT,
        };
        Some(if self.fallbacks.has_other() { wait.min(OFFLINE_WAIT_BEFORE_FALLBACK) } else { wait })
    }

    /// Left in, an image or a PDF would fail every later request of the session.
    fn drops_images(&self, model: &Model, failure: &Failure) -> bool {
        let has = |is_pdf: bool| {
            self.session.borrow().state.messages.iter().flat_map(Message::images).any(|image| image.is_pdf() == is_pdf)
        };
        let mut recent = self.recent.borrow_mut();
        let (refusers, what) = match () {
            _ if failure.may_be_about_pdfs() && model.facts.pdfs && has(true) => (&mut recent.refuse_pdfs, "PDFs"),
            _ if failure.may_be_about_images() && model.facts.images != Some(false) && has(false) => {
                (&mut recent.refuse_images, "images")
            }
            _ => return false,
        };
        refusers.push(model.name());
        self.user.notice(format!(
            "{} does not take the {what} ({}); going on without them",
            model.name(),
            failure.brief()
        ));
        true
    }
}
