//! What a session's entries add up to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Entry, MarkKind, Tally, TaskRecord, Timeline, tasks};
use crate::protocol::{Effort, Message, Mode, Todo, Usage};

/// The conversation, which undo takes back, and the ledger, which it does not.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub messages: Vec<Message>,
    pub todos: Vec<Todo>,
    /// The digest of each file as the model last saw it.
    pub seen: BTreeMap<String, String>,
    /// Where it last ran, if that is not where it began.
    pub workspace: Option<String>,
    pub ledger: Ledger,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Only if the user chose one for this session; otherwise it follows the settings.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub mode: Mode,
    pub title: Option<String>,
    pub queue: Vec<String>,
    /// These two are by model.
    pub spent: BTreeMap<String, Usage>,
    pub windows: BTreeMap<String, u64>,
    pub timeline: Timeline,
    pub last_turn: Option<Tally>,
    /// In a session that was just opened, this means that termigo was killed.
    pub is_mid_turn: bool,
    /// The key of the record that the files are yet to follow, after a rewind.
    pub restoring: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskRecord>,
}

impl Ledger {
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        self.spent.values().for_each(|usage| total += *usage);
        total
    }

    pub fn task(&self, number: u64) -> Option<&TaskRecord> {
        self.tasks.iter().find(|task| task.number == number)
    }

    fn spend(&mut self, model: &str, usage: Usage) {
        *self.spent.entry(model.to_owned()).or_default() += usage;
    }
}

impl State {
    /// What the user last asked.
    pub fn task(&self) -> &str {
        let mut prompts = self.messages.iter().rev();
        prompts
            .find_map(|message| if let Message::User(prompt) = message { Some(prompt.subject()) } else { None })
            .unwrap_or_default()
    }

    pub(super) fn apply(&mut self, entry: Entry) {
        let ledger = &mut self.ledger;
        match entry {
            Entry::Message(message) => {
                if let Message::Assistant(reply) = &message {
                    ledger.spend(reply.origin.split_once(':').map_or("", |(_, name)| name), reply.usage);
                }
                self.messages.push(message);
            }
            Entry::Workspace(path) => self.workspace = Some(path),
            Entry::Todos(todos) => self.todos = todos,
            Entry::Seen { path, digest } => drop(self.seen.insert(path, digest)),
            Entry::Model(model) => {
                // Its server may have been started anew, with a larger one.
                ledger.windows.remove(&model);
                ledger.model = Some(model);
            }
            Entry::Effort(effort) => ledger.effort = Some(effort),
            Entry::Mode(mode) => ledger.mode = mode,
            Entry::Title(title) => ledger.title = Some(title),
            Entry::Queue(queue) => ledger.queue = queue,
            Entry::Window { model, tokens } => drop(ledger.windows.insert(model, tokens)),
            Entry::Spent { model, usage } => ledger.spend(&model, usage),
            Entry::Mark(mark) => {
                ledger.is_mid_turn |= mark.kind == MarkKind::Turn;
                ledger.timeline.add(mark);
            }
            Entry::Files(key) => ledger.timeline.attach(key),
            Entry::TurnEnd(tally) => (ledger.last_turn, ledger.is_mid_turn) = (Some(tally), false),
            Entry::Compacted(state) => *self = *state,
            Entry::Rewound(kept) => *ledger = *kept,
            Entry::Restored {} => ledger.restoring = None,
            Entry::Task(task) => tasks::update(&mut ledger.tasks, *task),
        }
    }
}
