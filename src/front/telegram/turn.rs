//! A turn as a chat sees it: one message of progress, its questions, and its answer.

use std::{collections::VecDeque, mem, time::Duration};

use anyhow::{Context, Result};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{chat::Chat, outbox::keyboard, text::Text};
use crate::{
    host::Feed,
    platform,
    protocol::{Activity, Event, OpenQuestion, Question, Report, StopReason, USERS_COMMAND, gist},
};

/// A quick answer needs no progress, and Telegram counts each edit as a message.
const FIRST_PROGRESS: Duration = Duration::from_millis(1500);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);
const MAX_STEPS: usize = 12;
const MAX_STEP_BYTES: usize = 100;
const MAX_NOTICE_BYTES: usize = 300;
const MAX_LABEL_BYTES: usize = 60;
const MAX_FILES: usize = 5;

struct Step {
    /// Of its call, if it is one.
    id: String,
    mark: &'static str,
    text: String,
}

#[derive(Default)]
struct Progress {
    heading: String,
    activity: Activity,
    steps: VecDeque<Step>,
    earlier_steps: usize,
    message: Option<u64>,
    /// Telegram refuses an edit that changes nothing.
    shown: String,
}

impl Progress {
    fn add(&mut self, id: String, mark: &'static str, text: String) {
        self.earlier_steps += self.steps.drain(..(self.steps.len() + 1).saturating_sub(MAX_STEPS)).count();
        self.steps.push_back(Step { id, mark, text });
    }

    fn text(&self, state: &str) -> String {
        let earlier = (self.earlier_steps > 0).then(|| format!("\n… {} more", self.earlier_steps));
        let steps = self.steps.iter().map(|step| format!("\n{} {}", step.mark, step.text));
        [format!("{}{state}", self.heading)].into_iter().chain(earlier).chain(steps).collect()
    }
}

struct Turn<'a> {
    chat: &'a Chat,
    session: String,
    is_chats_own: bool,
    progress: Progress,
    /// The model's words since its last call.
    said: String,
    /// What the turn's end need not say again.
    sent: String,
    number: u64,
    /// The past of a session that was just opened is going by.
    is_recalling: bool,
    has_more: bool,
}

impl Chat {
    /// Up to the end of the turn, and of those that are queued behind it.
    pub(super) async fn follow(&self, session: &str, mut feed: Feed, is_chats_own: bool) -> Result<()> {
        let number = platform::fresh_number();
        self.following.borrow_mut().push(number);
        let (progress, said, sent, is_recalling, has_more) = Default::default();
        let mut turn = Turn {
            chat: self,
            session: session.into(),
            is_chats_own,
            progress,
            said,
            sent,
            number,
            is_recalling,
            has_more,
        };
        let (mut due, mut has_begun) = (Some(Instant::now() + FIRST_PROGRESS), None);
        let outcome = loop {
            let event = match due {
                Some(time) => timeout_at(time, feed.event()).await.ok(),
                None => Some(feed.event().await),
            };
            let Some(event) = event else {
                turn.show_progress(None).await;
                due = None;
                continue;
            };
            let Some((id, event)) = event else { break None };
            due.get_or_insert(Instant::now() + PROGRESS_INTERVAL);
            // A feed that starts with the session as it stands has a `Begin` by `Ready`, unless no turn runs.
            let has_begun = has_begun.get_or_insert(id.is_some());
            *has_begun |= event == Event::Begin;
            let is_last =
                (matches!(event, Event::End { .. }) && !turn.has_more) || (event == Event::Ready && !*has_begun);
            turn.is_recalling |= matches!(event, Event::Opened { .. }) && id.is_some();
            self.report(turn.show(event).await).await;
            if is_last || !self.is_paired() {
                break Some(());
            }
        };
        self.asking.borrow_mut().retain(|(_, own, _)| *own != turn.session);
        self.following.borrow_mut().retain(|own| *own != number);
        outcome.context("the termigo that had this session has ended; /continue picks the turn up")
    }

    pub(super) async fn send_report(&self, report: Report) -> Result<()> {
        let (text, name) = match report {
            Report::Diff(diff) => (Text::default().styled("pre", &diff), "changes.diff"),
            Report::Verbatim(text) => (Text::default().styled("pre", &text), "output.txt"),
            Report::Rows(rows) => {
                let add = |text: Text, (name, value): &(String, String)| {
                    text.styled("bold", name).and(&format!("  {value}\n"))
                };
                (rows.iter().fold(Text::default(), add), "list.txt")
            }
            other => (Text::of(&other.to_string()), "report.txt"),
        };
        self.outbox.send(&text, name, &[]).await.map(drop)
    }

    pub(super) async fn send_answer(&self, session: &str, markdown: &str) -> Result<()> {
        let text = Text::from_markdown(markdown);
        self.outbox.send(&text, "answer.txt", &[]).await?;
        for name in text.pictures.iter().filter(|name| !name.contains("://")).take(MAX_FILES) {
            self.report(self.send_file(session, name).await).await;
        }
        Ok(())
    }
}

impl Turn<'_> {
    async fn show(&mut self, event: Event) -> Result<()> {
        let (chat, progress) = (self.chat, &mut self.progress);
        match event {
            Event::Opened { session_id, .. } if session_id != self.session => {
                self.session.clone_from(&session_id);
                if self.is_chats_own {
                    chat.change(|record| record.session = Some(session_id))?;
                    chat.say(&format!("Now in session {}.", self.session)).await?;
                }
            }
            Event::Text { .. } | Event::ToolStart { .. } | Event::ToolResult { .. } if self.is_recalling => {}
            Event::Entered { text } if !self.is_chats_own && progress.heading.is_empty() => {
                progress.heading = format!("Scheduled, in session {}: {}\n", self.session, gist(&text, MAX_STEP_BYTES));
            }
            Event::Text { text } => self.said += &text,
            Event::Activity { activity } => progress.activity = activity,
            Event::Waiting(waiting) => self.has_more = !waiting.queued.is_empty() && !waiting.is_held,
            Event::ToolCall { .. } if !self.said.trim().is_empty() => {
                progress.add(String::new(), "›", gist(&mem::take(&mut self.said), MAX_STEP_BYTES))
            }
            Event::ToolStart { id, tool, subject } => {
                progress.add(id, "•", gist(&format!("{tool} {subject}"), MAX_STEP_BYTES))
            }
            Event::ToolResult { id, is_error, output, .. } => {
                let Some(step) = progress.steps.iter_mut().rfind(|step| step.id == id) else { return Ok(()) };
                step.mark = if is_error { "✗" } else { "✓" };
                if step.text.starts_with(USERS_COMMAND) {
                    chat.outbox.send(&Text::default().styled("pre", &output), "output.txt", &[]).await?;
                }
            }
            Event::Retry { reason, .. } => {
                self.said.clear();
                progress.add(String::new(), "!", gist(&reason, MAX_STEP_BYTES));
            }
            Event::Notice { message } => progress.add(String::new(), "!", gist(&message, MAX_NOTICE_BYTES)),
            Event::Error { message } => chat.say(&format!("⚠ {message}")).await?,
            Event::Report { report } => {
                self.sent = report.to_string();
                chat.send_report(report).await?;
            }
            Event::Ask { id, question } => self.put(OpenQuestion { id, question }).await?,
            Event::Settled { id } => {
                let settled = chat.asking.borrow_mut().extract_if(.., |(.., open)| open.id == id).last();
                if let Some((message, ..)) = settled {
                    let _ = chat
                        .outbox
                        .call("editMessageReplyMarkup", json!({"message_id": message, "reply_markup": keyboard(&[])}))
                        .await;
                }
            }
            Event::End { stop_reason, text, .. } => {
                let state = match stop_reason {
                    StopReason::EndTurn => "Done.",
                    StopReason::Interrupted => "Stopped.",
                    _ => "Stopped before the end.",
                };
                let is_worth_it = stop_reason == StopReason::Interrupted || !progress.heading.is_empty();
                if progress.message.is_some() || !progress.steps.is_empty() || is_worth_it {
                    self.show_progress(Some(state)).await;
                }
                (self.progress, self.said, self.is_recalling) = Default::default();
                if text != mem::take(&mut self.sent) {
                    chat.send_answer(&self.session, &text).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A failure here costs only a view of the progress.
    async fn show_progress(&mut self, ending: Option<&str>) {
        let progress = &mut self.progress;
        let state = match progress.activity {
            _ if !self.chat.asking.borrow().is_empty() && progress.message.is_none() && ending.is_none() => return,
            Activity::Working => "Working…",
            Activity::Compacting => "Compacting…",
            Activity::Offline => "Waiting for the network…",
        };
        let text = progress.text(ending.unwrap_or(state));
        let Some(mut fields) = Text::of(&text).messages().into_iter().next().filter(|_| text != progress.shown) else {
            return;
        };
        let stop = ending.is_none().then(|| ("Stop".to_owned(), format!("{} {} stop", self.session, self.number)));
        fields["reply_markup"] = keyboard(stop.as_slice());
        let (field, value, method) = match progress.message {
            Some(id) => ("message_id", json!(id), "editMessageText"),
            None => ("disable_notification", json!(true), "sendMessage"),
        };
        fields[field] = value;
        if let Ok(id) = self.chat.outbox.call(method, fields).await {
            (progress.message, progress.shown) = (progress.message.or(Some(id)), text);
        }
    }

    async fn put(&mut self, open: OpenQuestion) -> Result<()> {
        let (chat, id) = (self.chat, open.id);
        // A plan comes before the question whether to carry it out.
        if !self.said.trim().is_empty() {
            self.sent = mem::take(&mut self.said);
            chat.send_answer(&self.session, &self.sent).await?;
        }
        let text = Text::of(&self.progress.heading);
        let text = match &open.question {
            Question::Approval { tool, subject, reason, diff, rules } => {
                let text = text
                    .styled("bold", &format!("Allow {tool}?"))
                    .and(&format!(" It {reason}.\n"))
                    .styled("pre", subject);
                let text = diff.iter().fold(text, |text, diff| text.and("\n").styled("pre", diff.trim_end()));
                rules.iter().fold(text, |text, rule| text.and("\nAlways saves ").styled("code", rule))
            }
            Question::Line { is_secret: true, .. } => {
                return chat.say("It asks for a key, which should not pass through Telegram. Enter it in `termigo attach`, or /stop.").await;
            }
            Question::Open { text: title, .. } | Question::Pick { title, .. } | Question::Line { title, .. } => {
                text.and(title).and(if title.trim().is_empty() { "?" } else { "" })
            }
        };
        let button = |(place, (label, _)): (usize, (String, _))| {
            (gist(&label, MAX_LABEL_BYTES), format!("{} {id} {place}", self.session))
        };
        let buttons = Vec::from_iter(
            open.question.buttons().into_iter().enumerate().map(button).filter(|(label, _)| !label.is_empty()),
        );
        let message = chat.outbox.send(&text, "question.txt", &buttons).await?;
        chat.asking.borrow_mut().push((message, self.session.clone(), open));
        Ok(())
    }
}
