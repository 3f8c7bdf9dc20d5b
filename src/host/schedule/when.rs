//! When a scheduled prompt runs.

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, ZonedDateTime, civil::Time, tz::TimeZone};
use serde::{Deserialize, Serialize};

pub const FORMS: &str = "write /schedule WHEN TASK, where WHEN is like in 90m, at 18:30, every 2h, daily 7:00, weekdays 7:00 or mon,thu 7:00";

/// Each run costs money.
const MIN_INTERVAL: i64 = 60;
const MAX_INTERVAL: i64 = 366 * 86_400;
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const ALL_DAYS: u8 = 0x7f;
const WORKING_DAYS: u8 = 0x1f;

/// Times of day are by the clock of the machine, wherever that is then.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeat {
    Never,
    Seconds(i64),
    /// Monday is the lowest bit.
    Days {
        days: u8,
        hour: i8,
        minute: i8,
    },
}

fn seconds(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    let units = [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400), ("weeks", 604_800)];
    let (_, size) = units.into_iter().find(|(name, _)| name.starts_with(unit))?;
    number.parse::<i64>().ok()?.checked_mul(size).filter(|seconds| (1..=MAX_INTERVAL).contains(seconds))
}

fn on_days(days: &str, time: &str) -> Option<Repeat> {
    let bit = |name: &str| DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name)).map(|at| 1 << at);
    let days = match days {
        "daily" | "at" => ALL_DAYS,
        "weekdays" => WORKING_DAYS,
        names => names.split(',').map(bit).try_fold(0, |all, bit| Some(all | bit?))?,
    };
    let (hour, minute) = time.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    Some(Repeat::Days { days, hour: hour.parse().ok()?, minute: minute.parse().ok()? })
}

/// From its two words: how it repeats, and when it first runs. Times are in seconds since 1970.
pub fn parse(kind: &str, value: &str, now: i64) -> Result<(Repeat, i64)> {
    let (kind, value) = (kind.to_lowercase(), value.to_lowercase());
    let repeat = match kind.as_str() {
        "in" | "every" => seconds(&value).map(Repeat::Seconds),
        days => on_days(days, &value),
    };
    let (repeat, first) = repeat.and_then(|repeat| Some((repeat, repeat.next(now, now)?))).context(FORMS)?;
    ensure!(kind != "every" || first - now >= MIN_INTERVAL, "a prompt can run once a minute at most");
    Ok((if kind == "in" || kind == "at" { Repeat::Never } else { repeat }, first))
}

pub fn local(time: i64) -> Option<ZonedDateTime> {
    Some(Timestamp::from_second(time).ok()?.to_zoned_datetime(TimeZone::system()))
}

impl Repeat {
    /// The first time after now, for one that was last due then. Those that were missed are not made up one by one.
    pub fn next(self, due: i64, now: i64) -> Option<i64> {
        match self {
            Self::Never => None,
            Self::Seconds(interval) => now
                .checked_add(interval.checked_sub(now.checked_sub(due)?.checked_rem(interval)?)?)
                .filter(|next| *next > now),
            Self::Days { days, hour, minute } => {
                let (today, time) = (local(now)?, Time::new(hour, minute, 0, 0).ok()?);
                let dates = std::iter::successors(Some(today.date()), |date| date.tomorrow().ok()).take(8);
                dates
                    .filter(|date| days >> date.weekday().to_monday_zero_offset() & 1 == 1)
                    .filter_map(|date| today.time_zone().to_timestamp(date.to_datetime(time)).ok())
                    .map(Timestamp::as_second)
                    .find(|next| *next > now)
            }
        }
    }
}
