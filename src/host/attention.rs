//! Calling back a user who has turned away, and keeping the phone awake meanwhile.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::Host;
use crate::{
    platform::files,
    protocol::{Activity, Event, Request, StopReason, Waiting},
};

/// Since the last thing that the user sent. Sooner than this, they are still watching.
const DEFAULT_AWAY_SECONDS: u32 = 20;

const MAX_AWAKE_OFFLINE: Duration = Duration::from_secs(600);

const QUESTION: &str = "Waiting for your answer";

impl Host {
    pub(super) fn note_presence(&self) {
        self.last_heard.set(Instant::now());
        self.opener.services.withdraw_notification();
    }

    fn away_from(&self) -> Instant {
        let seconds = self.opener.settings.notify_after.unwrap_or(DEFAULT_AWAY_SECONDS);
        self.last_heard.get() + Duration::from_secs(seconds.min(u16::MAX.into()).into())
    }

    /// The text says nothing of the work, since a locked screen shows it.
    fn alert(&self, text: &'static str) {
        let (root, services) = (&self.opener.root, &self.opener.services);
        if self.opener.settings.notify == Some(false) || Instant::now() < self.away_from() {
            return;
        }
        let (user, ring) = (self.user.clone(), Event::Request { request: Request::Alert(text.into()) });
        if !services.can_notify() {
            return user.show(ring);
        }
        let title = format!("termigo: {}", root.file_name().unwrap_or_default().display());
        services.notify(format!("termigo-{}", files::name_for(root)), title, text, move |error| {
            user.notice(format!("no notification went out: {error:#}"));
            user.show(ring);
        });
    }

    pub(super) async fn attend(
        &self,
        turn: impl Future<Output = anyhow::Result<StopReason>>,
    ) -> anyhow::Result<StopReason> {
        self.keep_awake();
        let stopped = tokio::select! {
            stopped = turn => stopped,
            never = self.attend_questions() => never,
            never = self.attend_outages() => never,
        };
        let Waiting { queued, is_held, .. } = self.queue.get();
        match stopped {
            Ok(StopReason::Interrupted) => {}
            Ok(StopReason::EndTurn) if !queued.is_empty() && !is_held => {}
            Ok(StopReason::EndTurn) => self.alert("Finished"),
            _ => self.alert("Stopped before the end"),
        }
        stopped
    }

    fn keep_awake(&self) {
        if self.opener.settings.wake_lock == Some(true) {
            self.opener.services.keep_awake();
        }
    }

    /// A phone that is kept awake through a night with no signal is flat by the morning.
    async fn attend_outages<Never>(&self) -> Never {
        let mut activity = self.user.activity.subscribe();
        loop {
            let _ = activity.wait_for(|now| *now == Activity::Offline).await;
            if timeout(MAX_AWAKE_OFFLINE, activity.wait_for(|now| *now != Activity::Offline)).await.is_err() {
                self.alert("Waiting for the network");
                self.opener.services.allow_sleep();
                let _ = activity.wait_for(|now| *now != Activity::Offline).await;
                self.keep_awake();
            }
        }
    }

    async fn attend_questions<Never>(&self) -> Never {
        let (mut blocking, services) = (self.user.blocking.subscribe(), &self.opener.services);
        loop {
            // One question may follow another with no moment between them.
            let open = blocking.wait_for(Option::is_some).await.map_or(None, |open| *open);
            // A bell is output, and so cannot come later. A notification can, if the question is still open then.
            let can_wait = services.can_notify();
            if !can_wait {
                self.alert(QUESTION);
            }
            if (can_wait || services.is_keeping_awake())
                && timeout_at(self.away_from(), blocking.wait_for(|now| *now != open)).await.is_err()
            {
                if can_wait {
                    self.alert(QUESTION);
                }
                services.allow_sleep();
            }
            let _ = blocking.wait_for(|now| *now != open).await;
            self.keep_awake();
        }
    }
}
