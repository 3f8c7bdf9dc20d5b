//! The questions that wait for the user, and which keys are theirs.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::{
    dialog::{Answered, Dialog},
    feed::Feed,
    guard::{Guard, LONE_KEY_WAIT},
    keyboard::Key,
};
use crate::protocol::{Answer, Op, Question};

#[derive(Default)]
pub struct Questions {
    pub guard: Guard,
    current: Option<(u64, Dialog)>,
    later: VecDeque<(u64, Question)>,
    /// The current one takes keys.
    is_open: bool,
    /// A shortcut that counts at that time, unless more typing follows it.
    held: Option<(Key, Instant)>,
}

/// How a key came.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// Not among others, as the text of an input method is.
    pub is_alone: bool,
    pub is_draft_empty: bool,
}

pub enum Routed {
    Taken(Option<Op>),
    ForPrompt(Vec<Key>),
}

impl Questions {
    pub fn is_waiting(&self) -> bool {
        self.current.is_some()
    }

    /// The question, once it takes keys.
    pub fn open(&self) -> Option<&Dialog> {
        self.current.as_ref().filter(|_| self.is_open).map(|(_, dialog)| dialog)
    }

    pub fn add(&mut self, id: u64, question: Question, feed: &mut Feed) {
        self.later.push_back((id, question));
        self.advance(feed);
    }

    /// Returns what the user had typed towards an answer.
    pub fn withdraw(&mut self, id: u64, feed: &mut Feed) -> Option<String> {
        self.later.retain(|(other, _)| *other != id);
        let (_, dialog) = self.current.take_if(|(other, _)| *other == id)?;
        self.advance(feed);
        dialog.draft()
    }

    fn advance(&mut self, feed: &mut Feed) {
        let Some((id, question)) = self.current.is_none().then(|| self.later.pop_front()).flatten() else { return };
        if let Question::Approval { diff, .. } = &question {
            feed.known_diff.clone_from(diff);
        }
        let (dialog, lines) = Dialog::open(question, feed.columns);
        feed.add_block(lines);
        self.guard.note_question(dialog.is_unbidden());
        (self.current, self.is_open, self.held) = (Some((id, dialog)), false, None);
        self.tick(feed);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.current.as_ref()?;
        if self.is_open { self.held.as_ref().map(|(_, due)| *due) } else { self.guard.opens_at() }
    }

    pub fn tick(&mut self, feed: &mut Feed) -> Option<Op> {
        let now = Instant::now();
        self.is_open |= self.guard.opens_at().is_none_or(|time| time <= now);
        let (key, _) = self.held.take_if(|(_, due)| *due <= now)?;
        self.press(&key, true, feed)
    }

    pub fn route(&mut self, key: Key, arrival: Arrival, feed: &mut Feed) -> Routed {
        let held = self.held.take().map(|(held, _)| held);
        let Some(dialog) = self.open() else { return Routed::ForPrompt(vec![key]) };
        let is_shortcut = arrival.is_alone && dialog.is_shortcut(&key) && held.is_none();
        match held {
            Some(held) if key == Key::Enter => Routed::Taken(self.press(&held, true, feed)),
            None if is_shortcut && !arrival.is_draft_empty => {
                self.held = Some((key, Instant::now() + LONE_KEY_WAIT));
                Routed::Taken(None)
            }
            None if is_shortcut || !matches!(dialog, Dialog::Approval { .. }) => {
                Routed::Taken(self.press(&key, arrival.is_alone, feed))
            }
            None if key == Key::Enter && arrival.is_draft_empty => Routed::Taken(None),
            held => {
                self.is_open = false;
                Routed::ForPrompt(held.into_iter().chain([key]).collect())
            }
        }
    }

    fn press(&mut self, key: &Key, is_alone: bool, feed: &mut Feed) -> Option<Op> {
        let Answered { answer, echo } = self.current.as_mut()?.1.press(key, is_alone)?;
        let (id, _) = self.current.take()?;
        feed.echo(&echo);
        if answer == Answer::Always {
            feed.remark("  Saved for this folder.");
        }
        self.advance(feed);
        Some(Op::Answer { id, answer })
    }
}
