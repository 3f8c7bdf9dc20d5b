//! The model's todo list. Session logs store it as it serializes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Todo {
    pub text: String,
    pub status: TodoStatus,
}

impl Todo {
    pub fn list(todos: &[Self]) -> String {
        let line = |todo: &Self| match todo.status {
            TodoStatus::Pending => format!("[ ] {}", todo.text),
            TodoStatus::InProgress => format!("[>] {}", todo.text),
            TodoStatus::Done => format!("[x] {}", todo.text),
        };
        todos.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Done,
}
