//! `/remember`, `/memory`, `/flush` and `/dream`.

use anyhow::{Context, Result, bail};

use crate::{
    host::Host,
    knowledge::memory::{Added, Fact, Memory},
    protocol::{Choice, Report, counted, words::relevance},
};

fn project(host: &Host) -> Memory {
    Memory::of_project(&host.opener.home, &host.opener.root)
}

pub(super) fn remember(host: &Host, argument: &str) -> Result<Report> {
    let (memory, text) = match argument.split_once(char::is_whitespace).unwrap_or((argument, "")) {
        ("-g" | "--global" | "global:", text) => (Memory::global(&host.opener.home), text),
        _ => (project(host), argument),
    };
    let agent = host.agent();
    let fact = Fact::new(text, false, agent.session.borrow().saved_id(), &host.user.redactor)?.unsigned();
    Ok(Report::Text(match memory.add(&[fact])? {
        Added { new: 0, .. } => "That is known already.".into(),
        added => format!("Saved in {}.{}", agent.workspace.show(&memory.path), added.made_room()),
    }))
}

pub(super) fn actions(_: &Host) -> Vec<Choice> {
    vec![Choice::new("forget", "N, or words of one fact")]
}

pub(super) fn browse(host: &Host, argument: &str) -> Result<Report> {
    let memories = host.agent().memories();
    let mut all = Vec::new();
    for memory in &memories {
        all.extend(memory.facts()?.into_iter().map(|fact| (memory, fact)));
    }
    if let ("forget" | "rm", which) = argument.split_once(char::is_whitespace).unwrap_or((argument, "")) {
        let (memory, fact) = chosen(&all, which.trim())?;
        memory.forget(fact)?;
        return Ok(Report::Text(format!("Forgotten: {}", fact.text)));
    }
    let scores = relevance(argument, &Vec::from_iter(all.iter().map(|(_, fact)| fact.text.as_str())));
    let row = |(at, (memory, fact)): (usize, &(&Memory, Fact))| {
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
    let (agent, memory) = (host.agent(), project(host));
    let facts = agent.lessons().await?;
    let added = memory.add(&facts)?;
    if added.new == 0 {
        return Ok(Report::Text("The model finds nothing new to remember.".into()));
    }
    let list: String = facts.iter().map(|fact| format!("\n- {}", fact.text)).collect();
    Ok(Report::Text(format!("Saved in {}:{list}{}", agent.workspace.show(&memory.path), added.made_room())))
}

pub(super) async fn dream(host: &Host) -> Result<Report> {
    let (agent, mut lines) = (host.agent(), Vec::new());
    for memory in agent.memories() {
        if let Some((before, after, copy)) = agent.consolidate(&memory).await? {
            let (name, before) = (agent.workspace.show(&memory.path), counted(before, "fact"));
            lines.push(format!("{name}: the model's {before} are now {after}. The old version is {}", copy.display()));
        }
    }
    let nothing = "There is nothing to merge. Your own lines are never rewritten.";
    Ok(Report::Text(if lines.is_empty() { nothing.into() } else { lines.join("\n") }))
}
