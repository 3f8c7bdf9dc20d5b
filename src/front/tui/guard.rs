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
/// In case a receipt is lost.
const MAX_RECEIPT_WAIT: Duration = Duration::from_secs(10);

/// With a draft under way, a `y` or an `a` may start its next word. It answers if no other key follows in this time.
pub const LONE_KEY_WAIT: Duration = Duration::from_millis(700);

#[derive(Default)]
pub struct Guard {
    last_typed: Option<Instant>,
    /// When an unbidden question was sent, or its receipt came.
    shown: Option<Instant>,
    awaited_receipts: u32,
    /// Some terminals give none.
    has_had_receipt: bool,
    is_receipt_wanted: bool,
}

impl Guard {
    pub fn note_typing(&mut self) {
        self.last_typed = Some(Instant::now());
    }

    /// The user has sent the draft, and is not in the middle of anything.
    pub fn note_end_of_typing(&mut self) {
        self.last_typed = None;
    }

    pub fn is_typing(&self) -> bool {
        self.last_typed.is_some_and(|typed| typed.elapsed() < TYPING_PAUSE)
    }

    pub fn note_question(&mut self, is_unbidden: bool) {
        self.shown = is_unbidden.then(Instant::now);
        self.is_receipt_wanted |= is_unbidden;
    }

    /// At the start, and after another program has had the terminal and any receipts.
    pub fn start(&mut self) {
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

    /// `None` if nothing stands in the way.
    pub fn opens_at(&self) -> Option<Instant> {
        let is_on_its_way = self.is_receipt_wanted || (self.has_had_receipt && self.awaited_receipts > 0);
        let seen = self.shown.map(|shown| shown + if is_on_its_way { MAX_RECEIPT_WAIT } else { REACTION });
        seen.max(self.last_typed.map(|typed| typed + TYPING_PAUSE))
    }
}
