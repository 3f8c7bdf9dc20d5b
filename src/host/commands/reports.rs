//! `/status`, `/cost` and `/context`.

use anyhow::Result;

use crate::{
    host::Host,
    protocol::{Report, Status, StopReason, Usage, counted, dollars, short_count},
    store::Tally,
};

fn rows<const N: usize>(rows: [(&str, String); N]) -> Vec<(String, String)> {
    rows.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn spent(usage: &Usage) -> String {
    usage.cost_usd.map_or("unknown".into(), dollars)
}

fn filled(status @ Status { context_tokens, window, .. }: &Status) -> String {
    match window {
        Some(window) => format!(
            "{} of {} tokens ({}%)",
            short_count(*context_tokens),
            short_count(*window),
            status.percent_used().unwrap_or_default()
        ),
        None => format!("{} tokens, of an unknown window", short_count(*context_tokens)),
    }
}

pub(super) fn status(host: &Host, _: &str) -> Result<Report> {
    let agent = host.agent();
    let (status, session) = (agent.status(), agent.session.borrow());
    let (ledger, usage) = (&session.state.ledger, session.state.ledger.usage());
    let mut report = rows([
        ("session", [&session.header.id].into_iter().chain(&ledger.title).cloned().collect::<Vec<_>>().join(" ")),
        ("folder", host.opener.root.display().to_string()),
        ("model", status.model.clone()),
        ("effort", agent.effort().map_or("the model's default".into(), |effort| effort.to_string())),
        ("mode", status.mode.to_string()),
        ("approval", status.approval.to_string()),
        ("sandbox", host.opener.settings.sandbox.to_string()),
        ("context", filled(&status)),
        ("tokens", format!("{} in ({} cached), {} out", usage.input_tokens, usage.cached_tokens, usage.output_tokens)),
        ("cost", spent(&usage)),
    ]);
    report.extend(ledger.last_turn.iter().flat_map(last_turn));
    Ok(Report::Rows(report))
}

fn last_turn(tally: &Tally) -> Vec<(String, String)> {
    let time = |ms: u64| match ms {
        ..1000 => format!("{ms} ms"),
        1000..120_000 => format!("{:.1} s", ms as f64 / 1e3),
        _ => format!("{:.1} min", ms as f64 / 6e4),
    };
    let ending = match tally.stop_reason {
        Some(StopReason::MaxTokens) => ", cut off at the output limit",
        Some(StopReason::MaxTurns) => ", stopped at the step limit",
        Some(StopReason::MaxCost) => ", stopped at the cost limit",
        Some(StopReason::Repetition) => ", stopped in a loop",
        Some(StopReason::Unverified) => ", stopped unverified",
        Some(StopReason::Interrupted) => ", interrupted",
        Some(StopReason::Refusal | StopReason::Error) => ", failed",
        Some(StopReason::EndTurn) | None => "",
    };
    let parts = [
        ("model", tally.model_ms),
        ("tools", tally.tools_ms),
        ("checkpoints", tally.checkpoints_ms),
        ("waiting to retry", tally.retries_ms),
        ("approvals", tally.questions_ms),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(_, ms)| *ms > 0).map(|(name, ms)| format!("{name} {}", time(*ms))).collect();
    let usage = &tally.usage;
    let cost = usage.cost_usd.map_or(String::new(), |cost| format!(", {}", dollars(cost)));
    rows([
        ("last turn", format!("{}{ending}", time(tally.total_ms))),
        ("  time", parts.join(", ")),
        (
            "  tokens",
            format!(
                "{} in, {} out ({} reasoning){cost}",
                usage.input_tokens, usage.output_tokens, usage.reasoning_tokens
            ),
        ),
        (
            "  cache",
            format!("{}% of the input hit it", usage.cached_tokens.saturating_mul(100) / usage.input_tokens.max(1)),
        ),
        (
            "  sent",
            format!("{:.1} kB in {}", tally.sent_bytes as f64 / 1e3, counted(tally.requests as usize, "request")),
        ),
    ])
}

pub(super) fn cost(host: &Host, _: &str) -> Result<Report> {
    let agent = host.agent();
    let ledger = &agent.session.borrow().state.ledger;
    let (by_model, usage) = (&ledger.spent, ledger.usage());
    let mut report = rows([
        ("input", format!("{} tokens, {} cached", usage.input_tokens, usage.cached_tokens)),
        ("output", format!("{} tokens, {} reasoning", usage.output_tokens, usage.reasoning_tokens)),
        ("cost", if by_model.is_empty() { dollars(0.0) } else { spent(&usage) }),
    ]);
    if by_model.len() > 1 {
        report.extend(by_model.iter().map(|(name, usage)| (String::new(), format!("{} for {name}", spent(usage)))));
    }
    Ok(Report::Rows(report))
}

/// The server counts only the whole, so that is shared out by size.
pub(super) fn context(host: &Host, _: &str) -> Result<Report> {
    let agent = host.agent();
    let (status, mut parts) = (agent.status(), agent.context_bytes());
    parts.sort_by_key(|(_, bytes)| usize::MAX - bytes);
    let total = parts.iter().map(|(_, bytes)| *bytes as f64).sum::<f64>().max(1.0);
    let row = |(kind, bytes): (&str, usize)| {
        let share = bytes as f64 / total;
        let tokens = short_count((share * status.context_tokens as f64).round() as u64);
        (kind.to_owned(), format!("~{tokens:<4} {}", "█".repeat((share * 20.0).round() as usize)).trim_end().to_owned())
    };
    Ok(Report::Rows([("in use".into(), filled(&status))].into_iter().chain(parts.into_iter().map(row)).collect()))
}
