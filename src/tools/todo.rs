//! `todo`: the model's plan for a task of many steps.

use anyhow::Result;

use super::{
    Action, Context, Output, Tool,
    arguments::{Arguments, Kind, Parameter},
};
use crate::{
    protocol::{Todo, TodoStatus, ToolList},
    store::Entry,
};

const STATUSES: &[&str] =
    &["pending todo open not_started", "in_progress active doing", "done completed complete finished"];

const ITEM: &[Parameter] = &[
    Parameter::required("text", Kind::Text).or("content step task title"),
    Parameter::optional("status", Kind::Choice(STATUSES)).or("state"),
];

pub const TODO: Tool = Tool {
    name: "todo",
    aliases: "todos todo_write todo_read todo_list write_todos update_plan",
    description: "Keep a todo list for a task of three or more steps; the user sees it. Send the whole list each time, with one item in_progress. Without items, shows the list.",
    parameters: &[Parameter::optional("items", Kind::List(ITEM)).or("todos tasks plan list")],
    list: Some(ToolList::Full),
    prepare,
};

fn prepare(arguments: Arguments, context: Context) -> Result<Action> {
    let to_todo = |item: &Arguments| {
        let status = match item.text("status") {
            "done" => TodoStatus::Done,
            "in_progress" => TodoStatus::InProgress,
            _ => TodoStatus::Pending,
        };
        Todo { text: item.text("text").to_owned(), status }
    };
    let todos = if arguments.has("items") {
        arguments.list("items").iter().map(to_todo).collect()
    } else {
        context.session.borrow().state.todos.clone()
    };
    let done = todos.iter().filter(|todo| todo.status == TodoStatus::Done).count();
    Ok(Action::new(&TODO, format!("{done} of {} done", todos.len()), Vec::new(), async move {
        let text = if todos.is_empty() { "The list is empty.".into() } else { Todo::list(&todos) };
        Ok(Output { entry: arguments.has("items").then_some(Entry::Todos(todos)), ..Output::text(text) })
    }))
}
