//! The points that a session can go back to. Going back adds one too, which is why it can be undone.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::gist;

/// Each compaction and each undo writes them all.
const MAX_MARKS: usize = 200;
const MAX_LABEL_BYTES: usize = 80;

/// The moment before something happened.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark {
    pub number: u32,
    pub kind: MarkKind,
    pub label: String,
    pub time: i64,
    /// The conversation's last entry at that moment.
    pub at: u64,
    /// The key of what then happened to files, in the checkpoint store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<String>,
    /// Of a turn, and so also of `/continue` after it.
    #[serde(default, skip_serializing_if = "Manner::is_usual")]
    pub manner: Manner,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Manner {
    #[default]
    Usual,
    Auto,
    ReadOnly,
}

impl Manner {
    fn is_usual(&self) -> bool {
        *self == Self::Usual
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MarkKind {
    Turn,
    Named,
    Undo,
    Redo,
    Restore,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// The oldest first.
    pub marks: Vec<Mark>,
    undoable: Vec<u32>,
    redoable: Vec<u32>,
}

impl Timeline {
    pub(super) fn next(&self, kind: MarkKind, label: &str, at: u64) -> Mark {
        let number = self.marks.last().map_or(1, |last| last.number.saturating_add(1));
        Mark {
            number,
            kind,
            label: gist(label, MAX_LABEL_BYTES),
            time: Timestamp::now().as_second(),
            at,
            files: None,
            manner: Manner::Usual,
        }
    }

    pub(super) fn add(&mut self, mark: Mark) {
        match mark.kind {
            MarkKind::Turn | MarkKind::Restore => {
                self.redoable.clear();
                self.undoable.push(mark.number);
            }
            MarkKind::Undo => {
                self.undoable.pop();
                self.redoable.push(mark.number);
            }
            MarkKind::Redo => {
                self.redoable.pop();
                self.undoable.push(mark.number);
            }
            MarkKind::Named => {}
        }
        self.marks.push(mark);
        if self.marks.len() > MAX_MARKS {
            let dropped = self.marks.remove(0).number;
            [&mut self.undoable, &mut self.redoable].into_iter().for_each(|stack| stack.retain(|own| *own > dropped));
        }
    }

    pub(super) fn attach(&mut self, key: String) {
        if let Some(last) = self.marks.last_mut() {
            last.files = Some(key);
        }
    }

    pub fn find(&self, number: u32) -> Option<&Mark> {
        self.marks.iter().find(|mark| mark.number == number)
    }

    /// What `/undo` takes back.
    pub fn undoable(&self) -> Option<&Mark> {
        self.find(*self.undoable.last()?)
    }

    /// The undo that `/redo` takes back.
    pub fn redoable(&self) -> Option<&Mark> {
        self.find(*self.redoable.last()?)
    }

    /// The keys of the changes to files from a mark on, in order.
    pub fn changes_since(&self, number: u32) -> Vec<String> {
        let changing = self.marks.iter().filter(|mark| mark.number >= number && mark.kind != MarkKind::Named);
        changing.filter_map(|mark| mark.files.clone()).collect()
    }
}
