//! `/tasks`.

use anyhow::{Context, Result, bail};

use crate::{
    agent::Queue,
    host::Host,
    protocol::{Choice, Report, gist},
    store::TaskRecord,
};

const MAX_TITLE_BYTES: usize = 70;
const USAGE: &str = "write /tasks N for a result, /tasks stop N, or /tasks tell N TEXT";

fn title(task: &TaskRecord) -> String {
    let start = match (task.is_command, task.name.as_str()) {
        (true, _) => "$ ".into(),
        (false, "") => String::new(),
        (false, name) => format!("{name}: "),
    };
    gist(&(start + &task.title), MAX_TITLE_BYTES)
}

pub(super) fn choices(host: &Host) -> Vec<Choice> {
    let actions =
        [("stop", "N: cancel it"), ("tell", "N TEXT: message a sub-agent")].map(|(word, note)| Choice::new(word, note));
    let choice = |task: &TaskRecord| {
        Choice::new(task.number.to_string(), task.state.word()).labelled(format!("{} {}", task.number, title(task)))
    };
    actions.into_iter().chain(host.agent().tasks().iter().rev().map(choice)).collect()
}

pub(super) async fn run(host: &Host, argument: &str) -> Result<Report> {
    let (agent, mut words) = (host.agent(), argument.splitn(3, char::is_whitespace));
    agent.refresh_jobs().await?;
    let tasks = agent.tasks();
    let find = |number: Option<&str>| {
        let number: u64 = number.and_then(|number| number.parse().ok()).context(USAGE)?;
        tasks
            .iter()
            .find(|task| task.number == number)
            .with_context(|| format!("there is no task {number}; /tasks lists them"))
    };
    Ok(match words.next().unwrap_or_default().to_lowercase().as_str() {
        "" | "list" if tasks.is_empty() => {
            Report::Text("This session has had no sub-agent and no background command.".into())
        }
        "" | "list" => Report::Rows(
            tasks.iter().map(|task| (format!("{} {}", task.number, task.state.word()), title(task))).collect(),
        ),
        "stop" | "cancel" | "kill" => {
            let TaskRecord { number, state, .. } = find(words.next())?;
            match agent.shared.crew.member(*number) {
                Some(member) => member.cancel.cancel(),
                None if state.is_over() => bail!("task {number} is over already"),
                None => agent.stop_job(*number).await?,
            }
            Report::Text(format!("Stopped task {number}."))
        }
        "tell" | "send" => {
            let (number, text) = (find(words.next())?.number, words.next().context(USAGE)?);
            let member = agent.shared.crew.member(number);
            let member = member
                .with_context(|| format!("task {number} is no sub-agent at work; ask the agent to follow it up"))?;
            Queue::ensure_room(&member.queue.get(), text)?;
            member.queue.change(|waiting| waiting.steering.push(text.into()));
            Report::Text(format!("Task {number} gets it at its next step."))
        }
        number => {
            let task = find(Some(number))?;
            let text = format!("Task {} is {}: {}\n\n{}", task.number, task.state.word(), task.title, task.result);
            Report::Text(text.trim_end().into())
        }
    })
}
