//! Making a conversation fit its window again: first by trimming old results, then by a summary of the old steps.
//! The log keeps all that is taken out.

mod cut;
pub(super) mod digest;
mod prompts;
mod summary;

use anyhow::{Result, anyhow};

use super::{ASSUMED_WINDOW, Agent, attach::MAX_MEDIA_BYTES, inspect::size};
use crate::{
    protocol::{Event, Message, Todo, clip, short_count},
    provider::{Failure, FailureKind},
    store::{Entry, State},
};

/// Less would leave nothing of the task.
const MIN_ROOM_BYTES: usize = 1500;
/// Every later request carries what is kept, however large the window.
const MAX_TAIL_BYTES: usize = 60_000;
const MAX_SUMMARY_BYTES: usize = 8000;

/// The least that is guessed for a window; no server has less by default.
const MIN_GUESSED_WINDOW: u64 = 4096;
/// With less beside the instructions, every step would be followed by a summary.
const MIN_USABLE_TOKENS: u64 = 1500;

const STANDING_LEAD: &str = "The context was shortened here. Read a file again before you edit it.";

fn is_standing_note(message: &Message) -> bool {
    matches!(message, Message::Note(note) if note.starts_with(STANDING_LEAD))
}

/// The next request.
struct Fill {
    tokens: u64,
    bytes_per_token: f64,
    /// The rest is the instructions and the tool list, which cannot be cut.
    message_bytes: usize,
    fixed_tokens: u64,
}

impl Fill {
    /// It leaves no room for the reply.
    fn is_over(&self, window: u64) -> bool {
        let usable = window.saturating_sub(self.fixed_tokens);
        usable >= MIN_USABLE_TOKENS && self.tokens > window - (usable / 4).min(32_000).max(usable / 10)
    }

    /// The bytes that the messages may have after a compaction.
    fn room(&self, window: u64) -> usize {
        ((window.saturating_sub(self.fixed_tokens) as f64 * 0.4 * self.bytes_per_token) as usize).max(MIN_ROOM_BYTES)
    }
}

impl Agent {
    fn fill(&self) -> Fill {
        let bytes = self.context_bytes().iter().map(|(_, bytes)| bytes).sum::<usize>();
        let message_bytes = size(&self.session.borrow().state.messages);
        // Some servers count only what they have not cached, or have not silently dropped.
        let at_least = bytes as f64 / self.recent.borrow().bytes_per_token.unwrap_or(5.0);
        let tokens = self.context_tokens().max(at_least as u64).max(1);
        let bytes_per_token = (bytes as f64 / tokens as f64).min(4.0);
        // Instructions are prose, however dense the rest is.
        Fill { tokens, bytes_per_token, message_bytes, fixed_tokens: (bytes - message_bytes) as u64 / 4 }
    }

    pub(super) fn bytes_per_token(&self) -> f64 {
        self.fill().bytes_per_token
    }

    /// Before each request.
    pub(super) async fn make_room(&self) -> Result<()> {
        self.drop_old_media()?;
        let Some(window) = self.active_model().facts.window else { return Ok(()) };
        let fill = self.fill();
        if fill.is_over(window) && fill.message_bytes > fill.room(window) {
            self.announce_compaction(None).await;
            self.shrink(fill.room(window), None).await?;
        }
        Ok(())
    }

    /// False if nothing more can be cut.
    pub(super) async fn fit_after(&self, refusal: &Failure) -> Result<bool> {
        let Fill { tokens, message_bytes, fixed_tokens, .. } = self.fill();
        let (mut room, mut reason) =
            ((message_bytes / 3 * 2).max(MIN_ROOM_BYTES), "the request is too large for the server".to_owned());
        if refusal.kind == FailureKind::Overflow {
            let window = refusal.window().unwrap_or((tokens / 4 * 3).max(MIN_GUESSED_WINDOW));
            let model = self.active_model().name();
            self.main().session.borrow_mut().record(Entry::Window { model, tokens: window })?;
            let bytes = fixed_tokens as f64 * 4.0 + message_bytes as f64;
            self.recent.borrow_mut().bytes_per_token = Some((bytes / window as f64).clamp(2.0, 5.0));
            room = room.min(self.fill().room(window));
            reason = format!("the request does not fit the model's window of {} tokens", short_count(window));
        }
        if message_bytes > room || self.session.borrow().state.messages.iter().any(Message::is_reply) {
            // As a retry, since it voids what has been streamed.
            self.user.tell(Event::Retry { attempt: 1, delay_ms: 0, reason });
        }
        self.announce_compaction(None).await;
        self.shrink(room, (message_bytes <= room).then_some("")).await
    }

    /// `/compact`. False if there is nothing to sum up.
    pub async fn compact(&self, focus: &str) -> Result<bool> {
        if focus.is_empty()
            && self
                .session
                .borrow()
                .state
                .messages
                .iter()
                .rev()
                .take_while(|it| matches!(it, Message::Note(_)))
                .any(is_standing_note)
        {
            return Ok(false);
        }
        let (model, fill) = (self.active_model(), self.fill());
        let room = fill
            .room(model.facts.window.unwrap_or(ASSUMED_WINDOW))
            .min((fill.message_bytes / 4).max(4 * MIN_ROOM_BYTES));
        self.announce_compaction(Some(focus)).await;
        let has_shrunk = self.shrink(room, Some(focus)).await.map_err(|error| match error.downcast::<Failure>() {
            Ok(failure) => anyhow!(failure.sentence(&model.provider, &model.id, "/compact")),
            Err(error) => error,
        })?;
        self.session.borrow_mut().sync().map(|()| has_shrunk)
    }

    /// With a `focus`, which may be empty, a summary is made even if less would do.
    async fn shrink(&self, room: usize, focus: Option<&str>) -> Result<bool> {
        let before = self.fill().tokens;
        let Some((messages, how)) = self.shortened(room, focus).await? else { return Ok(false) };
        self.replace_messages(messages)?;
        self.note_mode()?;
        let task = self.session.borrow().state.task().to_owned();
        self.recall(self.shelves(&Default::default()).await?, &task, room / 8)?;
        if self.parent.is_none() {
            self.start_hooks("compact", &Default::default()).await?;
        }
        let (before, after) = (short_count(before), short_count(self.fill().tokens));
        self.user.notice(format!("compacted the context from {before} to about {after} tokens: {how}"));
        self.show_status();
        Ok(true)
    }

    fn replace_messages(&self, messages: Vec<Message>) -> Result<()> {
        let mut session = self.session.borrow_mut();
        let State { todos, seen, workspace, ledger, .. } = &session.state;
        let (todos, seen, workspace, ledger) = (todos.clone(), seen.clone(), workspace.clone(), ledger.clone());
        self.recent.borrow_mut().request = None;
        session.record(Entry::Compacted(Box::new(State { messages, todos, seen, workspace, ledger })))
    }

    fn drop_old_media(&self) -> Result<()> {
        let lighter = Some(&self.session.borrow().state.messages)
            .filter(|messages| messages.iter().map(cut::media_bytes).sum::<usize>() > MAX_MEDIA_BYTES)
            .and_then(|messages| cut::with_less_media(messages, MAX_MEDIA_BYTES / 2));
        let Some(messages) = lighter else { return Ok(()) };
        self.user.notice("dropped the oldest images and PDFs from the conversation, as each request carries them all");
        self.replace_messages(messages)
    }

    /// The new messages, and how they came about.
    async fn shortened(&self, room: usize, focus: Option<&str>) -> Result<Option<(Vec<Message>, &'static str)>> {
        let mut old = self.session.borrow().state.messages.clone();
        old.retain(|message| !is_standing_note(message));
        let tail_room = (room / 2).min(MAX_TAIL_BYTES);
        let trimmed = focus.is_none().then(|| cut::trimmed(&old, tail_room));
        let (mut messages, how) = match trimmed.filter(|trimmed| size(trimmed) <= room) {
            Some(trimmed) => (trimmed, "trimmed old tool output"),
            None => {
                let (head, tail) = cut::split(&old, tail_room);
                let mut messages = prompts::kept(head, room.saturating_sub(size(&tail)), &self.workspace.spill);
                if !head.iter().any(Message::is_reply) {
                    messages.extend(head.iter().filter(|message| matches!(message, Message::Note(_))).cloned());
                    let how = "cut the prompt to its start and end, with the whole in a file that the model can read";
                    return Ok((size(&messages) < size(head)).then_some((messages, how)));
                }
                let (summary, how) = self.summarize(head, (room / 4).clamp(800, MAX_SUMMARY_BYTES), focus).await?;
                messages.extend([digest::summary_note(&summary)].into_iter().chain(tail));
                (messages, how)
            }
        };
        // Last, since vendors want the signatures of all the calls since the user's side last spoke.
        messages.push(self.standing_note(room / 8).await);
        Ok(Some((messages, how)))
    }

    /// What termigo knows for itself, and so need not trust a summary with.
    async fn standing_note(&self, max_bytes: usize) -> Message {
        let (keys, todos, is_mid_turn) = {
            let State { todos, ledger, .. } = &self.session.borrow().state;
            (ledger.timeline.changes_since(0), Todo::list(todos), ledger.is_mid_turn)
        };
        let files = self.changed_files(keys, (max_bytes / 30).clamp(15, 100)).await.unwrap_or_default();
        let parts = [
            Some(STANDING_LEAD.to_owned()),
            (!todos.is_empty()).then(|| format!("Your todo list:\n{}", clip(&todos, max_bytes.max(2000)))),
            (!files.is_empty()).then(|| format!("Files that you have changed: {files}.")),
            (is_mid_turn || self.parent.is_some())
                .then(|| "Go on with the user's last request, with its next step. Do not repeat finished ones.".into()),
        ];
        Message::Note(parts.into_iter().flatten().collect::<Vec<_>>().join("\n"))
    }
}
