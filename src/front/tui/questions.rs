//! The questions that wait for the user, and which keys are theirs.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::{
    dialog::{Answered, Dialog},
    feed::Feed,
    guard::{Guard, lone_key_wait},
    keyboard::Key,
};
use crate::protocol::{Answer, Op, Question};

#[derive(Default)]
pub struct Questions {
    pub guard: Guard,
    /// A command has had an answer, and has not ended yet.
    pub may_have_more: bool,
    current: Option<(u64, Dialog)>,
    later: VecDeque<(u64, Question)>,
    /// The current one takes keys.
    is_open: bool,
    /// A shortcut that counts at that time, unless more typing follows it.
    held: Option<(Key, Instant)>,
    /// The draft was begun in sight of the open approval, and so may be an answer in words.
    is_spelling: bool,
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

    pub fn has_another(&self) -> bool {
        !self.later.is_empty()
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
        feed.was_approval_shown |= matches!(question, Question::Approval { .. });
        let (dialog, lines) = Dialog::open(question, feed.columns);
        feed.add_block(lines);
        self.guard.note_question(dialog.is_unbidden());
        (self.current, self.is_open, self.is_spelling) = (Some((id, dialog)), false, false);
        self.held = None;
        self.tick(feed);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.current.as_ref()?;
        if self.is_open { self.held.as_ref().map(|(_, due)| *due) } else { self.guard.opens_at() }
    }

    pub fn tick(&mut self, feed: &mut Feed) -> Option<Op> {
        self.is_open |= self.guard.opens_at().is_some_and(|time| time <= Instant::now());
        let (key, _) = self.held.take_if(|(_, due)| *due <= Instant::now())?;
        self.press(&key, true, feed)
    }

    pub fn route(&mut self, key: Key, arrival: Arrival, feed: &mut Feed) -> Routed {
        let held = self.held.take().map(|(held, _)| held);
        let Some(dialog) = self.open() else { return Routed::ForPrompt(vec![key]) };
        let is_approval = matches!(dialog, Dialog::Approval { .. });
        let is_risky = is_approval && (!arrival.is_draft_empty || matches!(key, Key::Char('a' | 'A')));
        // A rule outlasts the moment, so no letter that may belong to the draft saves one.
        let is_barred = !arrival.is_draft_empty && matches!(key, Key::Char('a' | 'A'));
        if held.is_none() && arrival.is_alone && dialog.is_shortcut(&key) && !is_barred {
            self.held = Some((key, Instant::now() + lone_key_wait(is_risky)));
            return Routed::Taken(None);
        }
        let keys = held.into_iter().chain([key]);
        if !is_approval {
            return Routed::Taken(keys.fold(None, |op, key| op.or(self.press(&key, false, feed))));
        }
        let keys: Vec<_> = keys.collect();
        if arrival.is_draft_empty && keys == [Key::Enter] {
            return Routed::Taken(None);
        }
        self.is_spelling |= arrival.is_draft_empty && matches!(keys[0], Key::Char(_));
        self.is_open = false;
        Routed::ForPrompt(keys)
    }

    /// Takes a draft that was sent, if it answers the approval.
    pub fn take_spelled(&mut self, text: &str, feed: &mut Feed) -> Option<Op> {
        let Some((_, Dialog::Approval { has_rules })) = &self.current else { return None };
        let answer = std::mem::take(&mut self.is_spelling).then(|| Answer::spelled(text, *has_rules))??;
        self.conclude(Answered { answer, echo: text.into() }, feed)
    }

    fn press(&mut self, key: &Key, is_alone: bool, feed: &mut Feed) -> Option<Op> {
        let answered = self.current.as_mut()?.1.press(key, is_alone)?;
        self.conclude(answered, feed)
    }

    fn conclude(&mut self, Answered { answer, echo }: Answered, feed: &mut Feed) -> Option<Op> {
        let (id, dialog) = self.current.take()?;
        self.may_have_more = !dialog.is_unbidden();
        feed.echo(&echo);
        if answer == Answer::Always {
            feed.remark("Saved for this folder. To undo: termigo config grants clear");
        }
        self.advance(feed);
        Some(Op::Answer { id, answer })
    }
}
