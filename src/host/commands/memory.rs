//! `/remember`, `/memory`, `/flush` and `/dream`.

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{Revision, Shelf},
    host::Host,
    knowledge::memory::Fact,
    protocol::{
        Choice, Report, counted,
        words::{relevance, split_first},
    },
};

pub(super) async fn remember(host: &Host, argument: &str) -> Result<Report> {
    let (is_global, text) = match split_first(argument) {
        ("-g" | "--global" | "global:", text) => (true, text),
        _ => (false, argument),
    };
    let agent = host.agent();
    let fact = Fact::new(text, false, agent.session.borrow().saved_id(), &host.user.redactor)?.unsigned();
    Ok(Report::Text(match agent.revise(is_global, false, Revision::Add(vec![fact])).await? {
        added if added.new == 0 => "That is known already.".into(),
        added => format!("Saved in {}.{}", added.file, added.remark),
    }))
}

pub(super) fn actions(_: &Host) -> Vec<Choice> {
    vec![Choice::new("forget", "N, or words of one fact")]
}

pub(super) async fn browse(host: &Host, argument: &str) -> Result<Report> {
    let memories = host.agent().shelves(&CancellationToken::new()).await?;
    let mut all = Vec::new();
    for memory in &memories {
        all.extend(memory.facts.clone().map_err(anyhow::Error::msg)?.into_iter().map(|fact| (memory, fact)));
    }
    if let ("forget" | "rm", which) = split_first(argument) {
        let (memory, fact) = chosen(&all, which.trim())?;
        host.agent().revise(memory.is_global, memory.is_far, Revision::Forget(fact.clone())).await?;
        return Ok(Report::Text(format!("Forgotten: {}", fact.text)));
    }
    let scores = relevance(argument, &Vec::from_iter(all.iter().map(|(_, fact)| fact.text.as_str())));
    let row = |(at, (memory, fact)): (usize, &(&Shelf, Fact))| {
        let text = format!("{}{}", if memory.is_global { "global: " } else { "" }, fact.told());
        (argument.is_empty() || scores[at] > 0.0).then(|| ((at + 1).to_string(), text))
    };
    Ok(match Vec::from_iter(all.iter().enumerate().filter_map(row)) {
        _ if all.is_empty() => Report::Text("The memory is empty. /remember FACT adds to it.".into()),
        rows if rows.is_empty() => Report::Text("No fact has these words; /memory alone lists all.".into()),
        rows => Report::Rows(rows),
    })
}

fn chosen<'a, T>(all: &'a [(T, Fact)], which: &str) -> Result<&'a (T, Fact)> {
    if let Ok(number) = which.parse::<usize>() {
        let found = number.checked_sub(1).and_then(|at| all.get(at));
        return found.with_context(|| format!("there is no fact {number}; /memory lists them"));
    }
    let has_words = |(_, fact): &&(T, Fact)| fact.text.to_lowercase().contains(&which.to_lowercase());
    match Vec::from_iter(all.iter().filter(has_words)).as_slice() {
        _ if which.is_empty() => bail!("write /memory forget N, with a number from /memory"),
        [one] => Ok(one),
        [] => bail!("no fact has these words; /memory lists them"),
        several => bail!("{} facts have these words; give a number from /memory {which}", several.len()),
    }
}

pub(super) async fn flush(host: &Host) -> Result<Report> {
    let agent = host.agent();
    let facts = agent.lessons().await?;
    let added = agent.revise(false, false, Revision::Add(facts.clone())).await?;
    if added.new == 0 {
        return Ok(Report::Text("The model finds nothing new to remember.".into()));
    }
    let list: String = facts.iter().map(|fact| format!("\n- {}", fact.text)).collect();
    Ok(Report::Text(format!("Saved in {}:{list}{}", added.file, added.remark)))
}

pub(super) async fn dream(host: &Host) -> Result<Report> {
    let (agent, mut lines) = (host.agent(), Vec::new());
    for shelf in agent.shelves(&CancellationToken::new()).await? {
        if let Some((before, now)) = agent.consolidate(shelf).await? {
            let before = counted(before, "fact");
            lines.push(format!(
                "{}: the model's {before} are now {}. The old version is {}",
                now.file, now.new, now.remark
            ));
        }
    }
    let nothing = "There is nothing to merge. Your own lines are never rewritten.";
    Ok(Report::Text(if lines.is_empty() { nothing.into() } else { lines.join("\n") }))
}
