//! One paired chat: what its messages and button presses mean.

use std::{cell::RefCell, path::Path, rc::Rc};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{
    api::{Account, MAX_DOWNLOAD_BYTES},
    ledger::{Ledger, Record, Task},
    outbox::Outbox,
    text::Text,
};
use crate::{
    front::terminal,
    host::Sessions,
    platform::{files, spawn},
    protocol::{
        About, Lenient, Op, OpenQuestion, Query, Refusal,
        RefusalKind::{Invalid, Missing},
        words::split_first,
    },
};

const MAX_TASKS: usize = 100;
/// What a bot may send.
const MAX_FILE_BYTES: u64 = 50_000_000;

pub struct Chat {
    pub ended: CancellationToken,
    pub(super) outbox: Outbox,
    pub(super) sessions: Rc<Sessions>,
    pub(super) record: RefCell<Record>,
    pub(super) has_task: Notify,
    /// The open questions that were put here, each with its message and its session.
    pub(super) asking: RefCell<Vec<(u64, String, OpenQuestion)>>,
    /// The numbers of the turns that are being followed, which their Stop buttons bear.
    pub(super) following: RefCell<Vec<u64>>,
    id: i64,
    ledger: Ledger,
}

impl Chat {
    pub fn start(id: i64, account: &Rc<Account>, ledger: Ledger, sessions: Rc<Sessions>) -> Result<Rc<Self>> {
        let (outbox, record, (ended, has_task, asking, following)) =
            (Outbox::new(id, account), RefCell::new(ledger.read(id)?), Default::default());
        let chat = Rc::new(Self { ended, outbox, sessions, record, has_task, asking, following, id, ledger });
        chat.soon(async |chat| chat.work().await);
        Ok(chat)
    }

    /// Beside the poll, which must not wait. The chat hears of a failure.
    pub(super) fn soon(self: &Rc<Self>, errand: impl AsyncFnOnce(&Rc<Self>) -> Result<()> + 'static) {
        let chat = self.clone();
        spawn(async move {
            let run = async { chat.report(errand(&chat).await).await };
            chat.ended.run_until_cancelled(Box::pin(run)).await
        });
    }

    pub(super) async fn report(&self, outcome: Result<()>) {
        if let Err(error) = outcome
            && let Err(unsent) = self.say(&format!("⚠ {error:#}")).await
        {
            terminal::remark(&format!("! {error:#}; chat {} has not heard, as {unsent:#}", self.id));
        }
    }

    pub(super) async fn say(&self, text: &str) -> Result<()> {
        self.outbox.send(&Text::of(text), "message.txt", &[]).await.map(drop)
    }

    pub fn tell_soon(self: &Rc<Self>, text: String) {
        self.soon(async move |chat| chat.say(&text).await);
    }

    pub fn greeting(&self) -> String {
        let folder = self.sessions.workspace.display();
        format!(
            "This chat works in {folder}. Send a task, a photo or a file. /stop stops a turn, /file PATH sends you a file, and /help lists the rest."
        )
    }

    pub(super) fn is_paired(&self) -> bool {
        self.ledger.is_paired(self.id)
    }

    /// It counts only once it is on disk.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Record) -> T) -> Result<T> {
        ensure!(self.is_paired(), "this chat is no longer paired");
        let mut record = self.record.borrow().clone();
        let result = change(&mut record);
        self.ledger.write(self.id, &record)?;
        self.record.replace(record);
        Ok(result)
    }

    /// Its session, which is made if there is none.
    pub(super) async fn about(&self) -> Result<About> {
        let known = self.record.borrow().session.clone().unwrap_or_default();
        match self.sessions.ask(&known, Query::About).await {
            Err(Refusal { kind: Missing, .. }) => {
                let id = self.sessions.create(Path::new(""), Value::Null, true).await?;
                self.change(|record| record.session = Some(id.clone()))?;
                Ok(self.sessions.ask(&id, Query::About).await?)
            }
            about => Ok(about?),
        }
    }

    /// Words answer the question that they reply to, or the only one that had been put when they were written.
    fn answer_in(&self, message: &Value, text: &str) -> Option<Result<(String, Op)>> {
        let (asking, replied) = (self.asking.borrow(), message["reply_to_message"]["message_id"].as_u64());
        let is_meant = |(own, ..): &&(u64, _, _)| replied.map_or(*own < message["message_id"].count(), |id| id == *own);
        let answers = |(_, session, open): &(_, String, OpenQuestion)| {
            Some((session.clone(), Op::Answer { id: open.id, answer: open.question.read(text)? }))
        };
        match Vec::from_iter(asking.iter().filter(is_meant)).as_slice() {
            [only] => answers(only).map(Ok),
            _ if asking.iter().filter_map(answers).next().is_none() => None,
            _ => Some(Err(anyhow!("it is not clear which question that is for; use its buttons, or reply to it"))),
        }
    }

    pub fn hear(self: &Rc<Self>, message: &Value) -> Result<()> {
        let number = message["message_id"].count();
        if number <= self.record.borrow().last_message {
            return Ok(());
        }
        let (task, waiting) = (task_in(message), self.record.borrow().tasks.len());
        let text =
            task.as_ref().ok().filter(|task| task.files.is_empty()).map_or(String::new(), |task| task.text.clone());
        let (word, rest) = split_first(&text);
        let (word, rest) = (word.to_lowercase(), rest.trim().to_owned());
        let answer = (!text.is_empty() && !text.starts_with('/')).then(|| self.answer_in(message, &text)).flatten();
        let is_for_now = answer.is_some()
            || ["/start", "/stop", "/file"].contains(&word.as_str())
            || (waiting > 0 && word.starts_with('/'));
        let kept = task.as_ref().ok().filter(|_| !is_for_now && waiting < MAX_TASKS).cloned();
        let is_alone = self.change(|record| {
            record.last_message = number;
            kept.is_some_and(|task| add(record, task))
        })?;
        self.has_task.notify_one();
        self.soon(async move |chat| match (word.as_str(), answer.transpose()?, task?) {
            (_, Some((session, answer)), _) => Ok(chat.sessions.ask(&session, Query::Send(answer)).await?),
            ("/start", ..) => chat.say(&chat.greeting()).await,
            ("/stop", ..) => chat.stop().await,
            ("/file", ..) => chat.send_file(&chat.about().await?.id, &rest).await,
            _ if waiting >= MAX_TASKS => {
                chat.say(&format!("{MAX_TASKS} tasks wait already, so this one is left out.")).await
            }
            (word, _, task) if is_for_now => chat.run_beside_turn(word, task).await,
            _ if waiting > 0 && is_alone => chat.confirm_queued().await,
            _ => Ok(()),
        });
        Ok(())
    }

    async fn confirm_queued(&self) -> Result<()> {
        let reminder = if self.asking.borrow().is_empty() { "" } else { " The question above still waits." };
        self.say(&format!("Queued, for after this turn. /stop drops it too.{reminder}")).await
    }

    /// One that needs a turn of its own becomes a task.
    async fn run_beside_turn(&self, word: &str, task: Task) -> Result<()> {
        let session = self.about().await?.id;
        match self.sessions.ask(&session, Query::Command(task.text.clone())).await {
            Err(Refusal { kind: Invalid, .. }) => {}
            report => return self.send_report(report?).await,
        }
        // Whoever wants a turn taken back does not want it to go on.
        let goes_back = ["/undo", "/redo", "/restore"].contains(&word);
        self.change(|record| {
            record.tasks.front_mut().into_iter().for_each(|running| running.is_stopped |= goes_back);
            record.tasks.insert(record.tasks.len().min(if goes_back { 1 } else { usize::MAX }), task);
        })?;
        self.has_task.notify_one();
        if goes_back {
            Ok(self.sessions.ask(&session, Query::Send(Op::Interrupt)).await?)
        } else {
            self.confirm_queued().await
        }
    }

    async fn stop(&self) -> Result<()> {
        let dropped = self.change(|record| {
            record.tasks.iter_mut().for_each(|task| task.is_stopped = true);
            record.tasks.split_off(record.tasks.len().min(1))
        })?;
        let About { id, is_busy, .. } = self.about().await?;
        self.sessions.ask::<()>(&id, Query::Send(Op::Interrupt)).await?;
        match String::from_iter(dropped.iter().map(|task| format!("\n• {}", task.text))) {
            texts if !texts.is_empty() => self.say(&format!("Not run:{texts}")).await,
            _ if !is_busy => self.say("No turn is running.").await,
            _ => Ok(()),
        }
    }

    pub(super) async fn send_file(&self, session: &str, name: &str) -> Result<()> {
        ensure!(!name.is_empty(), "write a path after it, as in /file README.md");
        let path: std::path::PathBuf = self.sessions.ask(session, Query::File(name.into())).await?;
        ensure!(path.metadata()?.len() <= MAX_FILE_BYTES, "{name} is over the 50 MB that a bot may send");
        let bytes = files::open_regular(&path).and_then(|file| files::read_limited(file, MAX_FILE_BYTES));
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        ensure!(!bytes.is_empty(), "{name} is empty");
        self.outbox.send_file(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes).await.map(drop)
    }

    /// A button names its session, its question and its place, so it works after a restart or not at all.
    pub async fn press(self: Rc<Self>, press: Value) {
        let act = async {
            let mut words = press["data"].text().split(' ');
            let (session, number, place) = (words.next()?, words.next()?.parse::<u64>().ok()?, words.next()?);
            let about: About = self.sessions.ask(session, Query::About).await.ok()?;
            let (label, op) = match place.parse::<usize>() {
                Ok(place) => {
                    let open = about.questions.iter().find(|open| open.id == number)?;
                    let (label, answer) = open.question.buttons().into_iter().nth(place)?;
                    (label, Op::Answer { id: number, answer })
                }
                Err(_) => self.following.borrow().contains(&number).then(|| ("Stopping".into(), Op::Interrupt))?,
            };
            if op == Op::Interrupt && self.record.borrow().session.as_deref() == Some(session) {
                return self.stop().await.ok().map(|()| label);
            }
            self.sessions.ask::<()>(session, Query::Send(op)).await.ok().map(|()| label)
        };
        let text = crate::protocol::gist(&act.await.unwrap_or("That is over already.".into()), 150);
        let _ = self
            .outbox
            .line()
            .await
            .0
            .call("answerCallbackQuery", &json!({"callback_query_id": press["id"], "text": text}))
            .await;
    }
}

/// False if it has joined the task of its album.
fn add(record: &mut Record, task: Task) -> bool {
    let is_its_album =
        |last: &&mut Task| last.album.is_some() && last.album == task.album && last.handed_after.is_none();
    match record.tasks.back_mut().filter(is_its_album) {
        Some(last) => {
            last.files.extend(task.files);
            last.text += &task.text;
            false
        }
        None => {
            record.tasks.push_back(task);
            true
        }
    }
}

fn task_in(message: &Value) -> Result<Task> {
    let words = |message: &Value| message["text"].filled().or(message["caption"].filled()).map(str::to_owned);
    // A photo comes in several sizes, the largest last.
    let file = message["photo"].items().last().or(message.get("document"));
    let size = file.map_or(0, |file| file["file_size"].count());
    ensure!(size <= MAX_DOWNLOAD_BYTES as u64, "that file is over the 20 MB that a bot may fetch");
    let files = Vec::from_iter(
        file.map(|file| (file["file_id"].spelled(), file["file_name"].filled().unwrap_or("photo.jpg").into())),
    );
    ensure!(words(message).is_some() || !files.is_empty(), "termigo takes text, photos and files");
    // A stranger's words must not pass for a command, an answer or an `@path`.
    let (text, quoted) = match message.get("forward_origin").or(message.get("via_bot")) {
        Some(_) => (None, words(message)),
        None => (words(message), words(&message["reply_to_message"])),
    };
    Ok(Task {
        text: text.unwrap_or_default(),
        quoted,
        files,
        album: message["media_group_id"].filled().map(str::to_owned),
        ..Task::default()
    })
}
