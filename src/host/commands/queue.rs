//! `/queue`.

use anyhow::{Result, ensure};

use crate::{
    agent::Queue,
    host::Host,
    protocol::{Choice, Event, Report, Waiting, words::split_first},
};

pub(super) fn actions(host: &Host) -> Vec<Choice> {
    let actions = [
        ("edit", "N: take it back to edit"),
        ("move", "N TO: reorder"),
        ("rm", "N: drop it"),
        ("clear", "drop all"),
        ("run", "go on after a stop"),
    ];
    let has_any = !host.queue.get().queued.is_empty();
    actions.into_iter().filter(|_| has_any).map(|(word, note)| Choice::new(word, note)).collect()
}

pub(super) fn run(host: &Host, argument: &str) -> Result<Report> {
    ensure!(
        host.user.is_present || ["", "list", "clear"].contains(&argument.trim()),
        "in a script, /queue only lists and clears; run termigo -c -p once for each task"
    );
    host.queue.change(|waiting| change(host, waiting, argument))
}

/// Text is an action only if it has exactly that shape: `clear the cache` is a task.
fn change(host: &Host, waiting: &mut Waiting, argument: &str) -> Result<Report> {
    let room = Queue::ensure_room(waiting, argument);
    let Waiting { steering, queued, is_held } = waiting;
    let (first, rest) = split_first(argument);
    let numbers = rest.split_whitespace().map(str::parse).collect::<Result<Vec<usize>, _>>().ok();
    let count = queued.len();
    let index = |number: &usize| {
        ensure!((1..=count).contains(number), "there is no prompt {number} in the queue, which holds {count}");
        Ok(number - 1)
    };
    match (first.to_lowercase().as_str(), numbers.as_deref()) {
        ("" | "list", Some([])) if count == 0 => {
            return Ok(Report::Text("The queue is empty. /queue TASK adds a prompt for after this turn.".into()));
        }
        ("" | "list", Some([])) => {
            return Ok(Report::Rows((1..).map(|number: usize| number.to_string()).zip(queued.clone()).collect()));
        }
        ("clear", Some([])) => [steering, queued].into_iter().for_each(Vec::clear),
        ("run", Some([])) => *is_held = false,
        ("rm" | "remove", Some([number])) => drop(queued.remove(index(number)?)),
        // It leaves the queue meanwhile, so that it cannot run half-edited.
        ("edit", Some([number])) => {
            host.user.show(Event::Returned { text: format!("/queue #{number} {}", queued.remove(index(number)?)) });
        }
        ("move", Some([from, to])) => {
            let (from, to) = (index(from)?, index(to)?);
            let moved = queued.remove(from);
            queued.insert(to, moved);
        }
        ("rm" | "remove" | "edit" | "move", Some(_)) => {
            anyhow::bail!("write /queue edit N, /queue rm N or /queue move N TO")
        }
        _ => {
            room?;
            let place = first.strip_prefix('#').and_then(|number| number.parse::<usize>().ok());
            match place.filter(|_| !rest.trim().is_empty()) {
                Some(place) => queued.insert(place.saturating_sub(1).min(count), rest.into()),
                None => queued.push(argument.into()),
            }
        }
    }
    Ok(Report::Nothing)
}
