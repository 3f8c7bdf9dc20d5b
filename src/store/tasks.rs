//! A session's sub-agents and background commands, as the log remembers them.

use serde::{Deserialize, Serialize};

/// Each compaction and each undo writes them all.
const MAX_TASKS: usize = 64;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskRecord {
    pub number: u64,
    pub is_command: bool,
    /// The command, or the start of the prompt.
    pub title: String,
    pub state: TaskState,
    /// A sub-agent's answer, or the end of a command's output.
    pub result: String,
    /// The number of the sub-agent that started it, or 0.
    pub parent: u64,
    /// What its parent calls it.
    pub name: String,
    /// The definition that it follows.
    pub agent: String,
    /// If it has a worktree, the commit that its branch starts from.
    pub base: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    /// For other tasks, or for its turn.
    #[default]
    Waiting,
    Running,
    Done,
    Failed,
    Stopped,
}

impl TaskState {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
        }
    }
}

/// Adds or replaces it. The oldest that is over makes room.
pub(super) fn update(tasks: &mut Vec<TaskRecord>, task: TaskRecord) {
    match tasks.iter_mut().find(|known| known.number == task.number) {
        Some(known) => *known = task,
        None => {
            if tasks.len() >= MAX_TASKS {
                tasks.remove(tasks.iter().position(|old| old.state.is_over()).unwrap_or(0));
            }
            tasks.push(task);
        }
    }
}
