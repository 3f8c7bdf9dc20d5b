//! Keeps keys that were meant for the prompt from answering a question.
//!
//! A question takes keys only once the user can have seen it: the terminal has confirmed that it is drawn, which on a
//! slow link comes after all that was typed before; a moment has passed; and typing has paused.

use std::time::Duration;

use tokio::time::Instant;

/// The least that it takes to notice something.
const REACTION: Duration = Duration::from_millis(250);
/// Longer than the gaps in typing with one thumb.
const TYPING_PAUSE: Duration = Duration::from_millis(1200);
/// After this a receipt may be lost, and a key makes termigo ask for another.
const RECEIPT_PATIENCE: Duration = Duration::from_secs(3);

/// A shortcut may also be the first letter of a word, so it counts only if no other key follows in this time.
const LONE_KEY_WAIT: Duration = Duration::from_millis(400);

/// Longer where a mistake is likelier, with a draft under way, or costlier.
pub fn lone_key_wait(is_risky: bool) -> Duration {
    if is_risky { TYPING_PAUSE } else { LONE_KEY_WAIT }
}

#[derive(Default)]
pub struct Guard {
    last_typed: Option<Instant>,
    /// The last key sent the draft. A question that this asked for need not wait, but one from a turn must.
    has_sent: bool,
    /// When an unbidden question was sent, or its receipt came.
    shown: Option<Instant>,
    awaited_receipts: u32,
    /// Some terminals give none.
    has_had_receipt: bool,
    is_receipt_wanted: bool,
}

impl Guard {
    pub fn note_typing(&mut self) {
        (self.last_typed, self.has_sent) = (Some(Instant::now()), false);
        if self.awaited_receipts > 0 && self.shown.is_some_and(|shown| shown.elapsed() > RECEIPT_PATIENCE) {
            self.ask_afresh();
        }
    }

    /// Whoever starts a turn waits for it. Whoever steers one may well go on typing.
    pub fn note_sending(&mut self, starts_turn: bool) {
        (self.last_typed, self.has_sent) = (self.last_typed.filter(|_| !starts_turn), true);
    }

    pub fn is_typing(&self) -> bool {
        self.last_typed.is_some_and(|typed| typed.elapsed() < TYPING_PAUSE)
    }

    pub fn note_question(&mut self, is_unbidden: bool) {
        self.shown = is_unbidden.then(Instant::now);
        self.is_receipt_wanted |= is_unbidden;
    }

    /// Also at the start, and after another program has had the terminal and any receipts.
    pub fn ask_afresh(&mut self) {
        (self.awaited_receipts, self.is_receipt_wanted) = (0, true);
    }

    /// Whether the frame that is being sent must ask for a receipt.
    pub fn take_receipt_request(&mut self) -> bool {
        self.awaited_receipts += u32::from(self.is_receipt_wanted);
        std::mem::take(&mut self.is_receipt_wanted)
    }

    pub fn note_receipt(&mut self) {
        (self.awaited_receipts, self.has_had_receipt) = (self.awaited_receipts.saturating_sub(1), true);
        self.shown = self.shown.map(|_| Instant::now());
    }

    /// `None` for as long as the question is on its way.
    pub fn opens_at(&self) -> Option<Instant> {
        let paused = self.last_typed.map(|typed| typed + TYPING_PAUSE);
        match self.shown {
            None => Some(paused.filter(|_| !self.has_sent).unwrap_or_else(Instant::now)),
            Some(_) if self.is_receipt_wanted || (self.has_had_receipt && self.awaited_receipts > 0) => None,
            Some(shown) => paused.max(Some(shown + REACTION)),
        }
    }
}
