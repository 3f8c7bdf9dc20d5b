//! `task`: handing work to sub-agents.

use anyhow::{Context as _, Result, ensure};

use super::{
    Action, Context, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::protocol::{Effect, ToolList, counted, gist};

/// More is a runaway, and each costs a model's time.
const MAX_ORDERS: usize = 16;
const MAX_SUBJECT_BYTES: usize = 200;

const PROMPT: &str = "task message instructions";
const AGENT: &str = "subagent_type agent_type type";
const FOLLOW_UP: &str = "resume task_id continue";

const ORDER: &[Parameter] = &[
    Parameter::required("prompt", Kind::Text).about("All that it needs to know").or(PROMPT),
    Parameter::optional("name", Kind::Text).or("id"),
    Parameter::optional("agent", Kind::Text).about("explore only reads").or(AGENT),
    Parameter::optional("depends_on", Kind::Texts).about("Names of tasks whose answers it waits for").or("after"),
    Parameter::optional("worktree", Kind::Flag).about("Work on a git branch of its own"),
    Parameter::optional("follow_up", Kind::Text).about("An earlier task, which gets the prompt").or(FOLLOW_UP),
];

pub const TASK: Tool = Tool {
    name: "task",
    aliases: "agent subagent subagents spawn_agent run_subagent delegate",
    description: "Have sub-agents do self-contained work in parallel, and get their answers. Each has your tools but sees only its prompt. Use it for wide searches and for independent parts of a large job.",
    parameters: &[
        Parameter::optional("tasks", Kind::List(ORDER)),
        ORDER[0].unlisted_too(),
        ORDER[1].unlisted_too(),
        ORDER[2].unlisted_too(),
        ORDER[3].unlisted_too(),
        ORDER[4].unlisted_too(),
        ORDER[5].unlisted_too(),
    ],
    list: Some(ToolList::Full),
    prepare,
};

/// What one sub-agent is to do. The texts that were not given are empty.
pub struct Order {
    pub prompt: String,
    pub name: String,
    pub agent: String,
    pub depends_on: Vec<String>,
    pub wants_worktree: bool,
    pub follow_up: String,
}

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let to_order = |item: &Arguments| {
        let [prompt, name, agent, follow_up] =
            ["prompt", "name", "agent", "follow_up"].map(|key| item.text(key).trim().into());
        Order {
            prompt,
            name,
            agent,
            follow_up,
            depends_on: item.texts("depends_on"),
            wants_worktree: item.flag("worktree"),
        }
    };
    let own = arguments.filled_text("prompt").map(|_| &arguments);
    let orders: Vec<_> = own.into_iter().chain(&arguments.list("tasks")).map(to_order).collect();
    if orders.is_empty() || orders.iter().any(|order| order.prompt.is_empty()) {
        return Err(TASK.misuse("tasks needs at least one item, each with a prompt"));
    }
    ensure!(orders.len() <= MAX_ORDERS, "One call takes at most {MAX_ORDERS} tasks.");
    let orders = in_order(orders)?;
    let subject = match orders.as_slice() {
        [order] => gist(&order.prompt, MAX_SUBJECT_BYTES),
        orders => counted(orders.len(), "sub-agent"),
    };
    Ok(Action::new(&TASK, subject, vec![Effect::Delegate], async move {
        context.caller()?.delegate(orders, context.call_id, context.cancel).await
    }))
}

/// Each after those that it depends on. A task only ever waits for earlier ones, so none can wait for ever.
fn in_order(mut left: Vec<Order>) -> Result<Vec<Order>> {
    let mut ordered = Vec::<Order>::new();
    while !left.is_empty() {
        let is_free =
            |order: &Order| left.iter().all(|other| other.name.is_empty() || !order.depends_on.contains(&other.name));
        let next = left.remove(left.iter().position(is_free).context("The tasks depend on each other in a circle.")?);
        ensure!(
            next.name.is_empty() || ordered.iter().all(|other| other.name != next.name),
            "Two tasks are called {}.",
            next.name
        );
        ordered.push(next);
    }
    Ok(ordered)
}
