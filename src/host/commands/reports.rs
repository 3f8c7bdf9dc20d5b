//! `/status`, `/cost` and `/context`.

use anyhow::Result;

use crate::{
    host::Host,
    protocol::{Message, Report, Status, Usage, dollars, short_count},
};

fn rows<const N: usize>(rows: [(&str, String); N]) -> Vec<(String, String)> {
    rows.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn spent(usage: &Usage) -> String {
    usage.cost_usd.map_or("unknown".into(), dollars)
}

fn filled(Status { context_tokens, window, .. }: &Status) -> String {
    match window {
        Some(window) => format!(
            "{} of {} tokens ({}%)",
            short_count(*context_tokens),
            short_count(*window),
            context_tokens.saturating_mul(100) / window.max(&1)
        ),
        None => format!("{} tokens, of an unknown window", short_count(*context_tokens)),
    }
}

pub(super) fn status(host: &Host, _: &str) -> Result<Report> {
    let agent = host.agent();
    let (status, session) = (agent.status(), agent.session.borrow());
    let usage = session.state.usage;
    Ok(Report::Rows(rows([
        ("session", session.header.id.clone()),
        ("folder", agent.workspace.root.display().to_string()),
        ("model", status.model.clone()),
        ("effort", agent.effort().map_or("the model's default".into(), |effort| effort.to_string())),
        ("mode", status.mode.to_string()),
        ("approval", status.approval.to_string()),
        ("context", filled(&status)),
        ("tokens", format!("{} in ({} cached), {} out", usage.input_tokens, usage.cached_tokens, usage.output_tokens)),
        ("cost", spent(&usage)),
    ])))
}

pub(super) fn cost(host: &Host, _: &str) -> Result<Report> {
    let agent = host.agent();
    let state = &agent.session.borrow().state;
    let mut by_model: Vec<(&str, Usage)> = Vec::new();
    for message in &state.messages {
        let Message::Assistant(reply) = message else { continue };
        let name = reply.origin.split_once(':').map_or("", |(_, name)| name);
        match by_model.iter_mut().find(|(known, _)| *known == name) {
            Some((_, usage)) => *usage += reply.usage,
            None => by_model.push((name, reply.usage)),
        }
    }
    let usage = state.usage;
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
