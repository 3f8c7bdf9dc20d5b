//! When to try again, and how long to wait first.

use std::time::{Duration, SystemTime};

use super::Response;
use crate::config::Settings;

const DEFAULT_RETRIES: u32 = 5;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);
const MAX_OFFLINE_DELAY: Duration = Duration::from_secs(120);

/// A server that asks for a longer wait has a daily limit or an outage, and the user should hear of it now.
const MAX_REQUESTED_DELAY: Duration = Duration::from_secs(300);

pub struct Backoff {
    pub attempt: u32,
    retries: u32,
}

impl Backoff {
    pub fn new(settings: &Settings) -> Self {
        Self { attempt: 0, retries: settings.max_retries.unwrap_or(DEFAULT_RETRIES) }
    }

    pub fn at_most(self, retries: u32) -> Self {
        Self { retries: self.retries.min(retries), ..self }
    }

    /// The wait before the next attempt, or `None` to give up.
    pub fn next_delay(&mut self, requested: Option<Duration>) -> Option<Duration> {
        if self.attempt >= self.retries || requested.is_some_and(|delay| delay > MAX_REQUESTED_DELAY) {
            return None;
        }
        let doubled = FIRST_DELAY.saturating_mul(2u32.saturating_pow(self.attempt)).min(MAX_DELAY);
        self.attempt += 1;
        Some(requested.unwrap_or_else(|| doubled.mul_f64(0.75 + fastrand::f64() / 4.0)))
    }
}

/// The wait before looking for the network again. Each look wakes the radio, so they thin out as the outage lasts.
pub fn offline_delay(outage: Duration) -> Duration {
    (outage / 3).clamp(FIRST_DELAY, MAX_OFFLINE_DELAY)
}

pub fn is_transient_status(status: u16) -> bool {
    matches!(status, 408 | 409 | 429 | 499..)
}

/// The wait that the response's headers ask for.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = |text: &str, scale: f64| Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * scale).ok();
    response.header("retry-after-ms").and_then(|text| seconds(text, 0.001)).or_else(|| {
        let text = response.header("retry-after")?;
        let date = |text| httpdate::parse_http_date(text).ok();
        // Against the server's own clock where it gives one: a Pi has no battery for its clock.
        let now = response.header("date").and_then(date).unwrap_or_else(SystemTime::now);
        seconds(text, 1.0).or_else(|| Some(date(text)?.duration_since(now).unwrap_or_default()))
    })
}
