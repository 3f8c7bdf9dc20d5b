//! The rows between the conversation and the prompt.

use std::time::Duration;

use super::{line::Line, theme::Role};
use crate::protocol::{Activity, Approval, Mode, Status, Waiting, clip, dollars, short_count};

const MAX_WAITING_ROWS: usize = 3;
const NEARLY_FULL_PERCENT: u64 = 80;

/// A remote host, model, mode, context used, cost. The model's name gives way first, then whole parts do.
pub fn row(status: &Status, columns: usize) -> Line {
    let percent = status.percent_used();
    let alert = |is_unusual| if is_unusual { Role::Warning } else { Role::Dim };
    let parts = [
        Some((status.mode.to_string(), alert(status.mode != Mode::Build))),
        (status.approval >= Approval::All).then(|| (status.approval.to_string(), Role::Warning)),
        Some(match percent {
            Some(percent) => (format!("{percent}%"), alert(percent >= NEARLY_FULL_PERCENT)),
            None => (format!("{} tok", short_count(status.context_tokens)), Role::Dim),
        }),
        status.cost_usd.map(|cost| (dollars(cost), Role::Dim)),
    ];
    let separator = if columns < 40 { " " } else { " · " };
    let fitting = |line: Line, (text, role): (String, Role)| match line.width() + 1 + text.len()
        < columns - (columns / 4).min(6)
    {
        true => line.and(separator, Role::Dim).and(&text, role),
        false => line,
    };
    let rest = parts.into_iter().flatten().fold(Line::default(), fitting);
    let host = status.host.as_ref().map(|host| Line::of(host, Role::Accent).cut(columns / 3).and(separator, Role::Dim));
    let host = host.unwrap_or_default();
    let room = columns.saturating_sub(host.width() + rest.width() + 1);
    let short = status.model.rsplit('/').next().unwrap_or_default();
    let model = Line::of(if status.model.len() <= room { &status.model } else { short }, Role::Dim).cut(room);
    host.then(&model).then(&rest).cut(columns)
}

/// The last of the times that the activity row names, and the next. Each change throws a Termux user who is reading
/// back to the bottom, so there is no spinner and no ticking clock.
pub fn milestones(elapsed: Duration) -> (Duration, Duration) {
    let (last, next) = match elapsed.as_secs() {
        0..15 => (0, 15),
        15..60 => (15, 60),
        seconds => (seconds / 60 * 60, seconds / 60 * 60 + 60),
    };
    (Duration::from_secs(last), Duration::from_secs(next))
}

pub fn activity(activity: Activity, is_thinking: bool, elapsed: Duration, columns: usize) -> Line {
    let time = match milestones(elapsed).0.as_secs() {
        0 => String::new(),
        seconds @ ..60 => format!(" {seconds}s+"),
        seconds => format!(" {}m+", seconds / 60),
    };
    let (doing, role) = match activity {
        Activity::Offline => ("● offline", Role::Warning),
        Activity::Compacting => ("● compacting", Role::Accent),
        Activity::Working => (if is_thinking { "● thinking" } else { "● working" }, Role::Accent),
    };
    Line::of(doing, role).and(&format!("{time}{}", if columns < 28 { "" } else { " · Esc stops" }), Role::Dim)
}

pub fn waiting(waiting: &Waiting, columns: usize) -> Vec<Line> {
    let steering = waiting.steering.iter().map(|text| ("next step: ".to_owned(), text));
    let queued = (1u32..).zip(&waiting.queued).map(|(number, text)| (format!("queued {number}: "), text));
    let row = |(label, text): (String, &String)| {
        Line::of(&label, Role::Dim).and(clip(text, columns * 4), Role::Plain).cut(columns)
    };
    let mut rows: Vec<_> = steering.chain(queued).take(MAX_WAITING_ROWS).map(row).collect();
    let hidden = waiting.steering.len() + waiting.queued.len() - rows.len();
    rows.extend((hidden > 0).then(|| Line::of(&format!("and {hidden} more, in /queue"), Role::Dim)));
    rows.extend(waiting.is_held.then(|| Line::of("held: /queue run, or /queue clear", Role::Warning)));
    rows
}
