//! `/schedule`.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::{
    host::{
        Host,
        schedule::{self, Job, when},
    },
    protocol::{
        Choice, Report, gist,
        words::{first_word, has_word, split_first},
    },
};

const MAX_JOBS: usize = 100;
/// With that many, the file stays below the size that is read.
const MAX_PROMPT_BYTES: usize = 16 << 10;
const MAX_SHOWN_BYTES: usize = 120;

const NO_RUNNER: &str = "Nothing runs it yet: `termigo service install` does, as does `termigo serve`.";

pub(super) fn forms(_: &Host) -> Vec<Choice> {
    let forms = [
        ("in", "90m TASK"),
        ("at", "18:30 TASK"),
        ("every", "2h TASK"),
        ("daily", "7:00 TASK"),
        ("weekdays", "7:00 TASK"),
        ("rm", "N: drop it"),
    ];
    forms.map(|(word, note)| Choice::new(word, note)).into()
}

fn moment(time: i64) -> String {
    when::local(time).map_or(String::new(), |it| format!("{} {:02}:{:02}", it.date(), it.hour(), it.minute()))
}

fn row(job: &Job) -> (String, String) {
    let (folder, prompt) =
        (job.workspace.file_name().unwrap_or_default().display(), gist(&job.prompt, MAX_SHOWN_BYTES));
    let mut text = format!("{}, in {folder}: {prompt}", job.when);
    text.extend(job.due.map(|due| format!("\nnext {}", moment(due))));
    text.extend(job.last_session.iter().map(|id| format!("\nlast in session {id}")));
    text.extend(job.last_failure.iter().map(|failure| format!("\ndid not run: {failure}")));
    (job.number.to_string(), text)
}

fn split(text: &str) -> (&str, &str) {
    let (word, rest) = split_first(text);
    (word, rest.trim_start())
}

pub(super) fn run(host: &Host, argument: &str) -> Result<Report> {
    let (home, (kind, rest)) = (&host.opener.home, split(argument));
    let report = match (kind.to_lowercase().as_str(), split(rest)) {
        ("" | "list", ("", _)) => match schedule::read(home)? {
            jobs if jobs.is_empty() => {
                return Ok(Report::Text(format!("Nothing is scheduled. To add to it, {}.", when::FORMS)));
            }
            jobs => Report::Rows(jobs.iter().map(row).collect()),
        },
        ("rm" | "remove", (number, "")) => {
            let remove = |jobs: &mut Vec<Job>| {
                let at = jobs.iter().position(|job| job.number.to_string() == number);
                at.map(|at| jobs.remove(at)).context("write /schedule rm N, with a number that /schedule lists")
            };
            return Ok(Report::Text(format!(
                "Dropped: {}",
                gist(&schedule::change(home, remove)?.prompt, MAX_SHOWN_BYTES)
            )));
        }
        (_, (_, "")) => bail!(when::FORMS),
        (_, (value, prompt)) => add(host, kind, value, prompt)?,
    };
    if !schedule::has_runner(home) {
        host.user.notice(NO_RUNNER);
    }
    Ok(report)
}

fn add(host: &Host, kind: &str, value: &str, prompt: &str) -> Result<Report> {
    let words = [value.trim_start_matches(|letter: char| !letter.is_alphabetic()), first_word(prompt).0];
    ensure!(!words.iter().any(|word| has_word("am pm", word)), "write the time by the 24-hour clock, as in 19:30");
    let (repeat, due) = when::parse(kind, value, Timestamp::now().as_second())?;
    ensure!(
        prompt.len() <= MAX_PROMPT_BYTES,
        "that is over {} KiB; put it in a file, and name that with @path",
        MAX_PROMPT_BYTES >> 10
    );
    let (when, workspace) = (format!("{kind} {value}"), host.opener.root.clone());
    let prompt = host.user.redactor.redact(prompt.into());
    let number = schedule::change(&host.opener.home, |jobs| {
        ensure!(jobs.len() < MAX_JOBS, "{MAX_JOBS} prompts are scheduled; drop one with /schedule rm N");
        let number = jobs.iter().map(|job| job.number).max().unwrap_or(0).saturating_add(1);
        jobs.push(Job {
            number,
            when,
            repeat,
            due: Some(due),
            prompt,
            workspace,
            last_session: None,
            last_failure: None,
        });
        Ok(number)
    })?;
    Ok(Report::Text(format!("Scheduled as {number}, first for {}.", moment(due))))
}
