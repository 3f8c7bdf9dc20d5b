//! A client's way to a shared session, which may be in this process or behind a socket.

use std::{collections::VecDeque, fs, io::ErrorKind, path::Path, rc::Rc, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc::unbounded_channel,
    time::timeout,
};

use super::{
    Events, Follower, Handle, Host,
    door::{self, line},
};
use crate::{
    platform::spawn,
    protocol::{
        Call, Entry, Event, Op, Query, Refusal,
        RefusalKind::{Conflict, Unavailable},
        json,
    },
};

/// A termigo that Ctrl+Z has suspended still has its socket.
const GREETING_WAIT: Duration = Duration::from_secs(3);

/// Good for one query, or one watch.
pub struct Link(Way);

enum Way {
    Here(Rc<Host>),
    Socket(BufReader<OwnedReadHalf>, OwnedWriteHalf),
}

fn ended<E>(_: E) -> Refusal {
    Unavailable.because("the termigo that had this session has ended; try again")
}

impl Link {
    pub(super) fn here(host: Rc<Host>) -> Self {
        Self(Way::Here(host))
    }

    /// `None` if no termigo shares that session.
    pub async fn dial(home: &Path, id: &str) -> Result<Option<Self>, Refusal> {
        let path = door::path(home, id);
        let (input, output) = match door::at(&path, async |name| UnixStream::connect(name).await).await {
            Ok(stream) => stream.into_split(),
            Err(error) => {
                // A kill has left it behind.
                let _ = (error.kind() == ErrorKind::ConnectionRefused).then(|| fs::remove_file(&path));
                return Ok(None);
            }
        };
        let (mut input, mut greeting) = (BufReader::new(input), Vec::new());
        match timeout(GREETING_WAIT, input.read_until(b'\n', &mut greeting)).await {
            Err(_) => Err(Conflict.because(format!("the termigo that has session {id} is suspended; wake it with fg"))),
            Ok(_) if greeting == door::GREETING => Ok(Some(Self(Way::Socket(input, output)))),
            Ok(_) if greeting.is_empty() => Ok(None),
            Ok(_) => Err(Conflict.because(format!("another version of termigo has session {id}; let it end first"))),
        }
    }

    pub async fn ask<T: DeserializeOwned>(self, query: Query) -> Result<T, Refusal> {
        json::read(&self.ask_for_json(query).await?).map_err(ended)
    }

    async fn ask_for_json(self, query: Query) -> Result<Value, Refusal> {
        let (mut input, mut output) = match self.0 {
            Way::Here(host) => return host.answer(query).await,
            Way::Socket(input, output) => (input, output),
        };
        let mut answer = Vec::new();
        output.write_all(&line(&Call::Query(query))).await.map_err(ended)?;
        input.read_to_end(&mut answer).await.map_err(ended)?;
        serde_json::from_slice(&answer).map_err(ended)?
    }

    /// The events after that id. Failing that, the session as it stands, with so many messages.
    pub async fn watch(self, after: Option<u64>, recap: Option<usize>) -> Result<Feed, Refusal> {
        let source = match self.0 {
            Way::Here(host) => Source::Here(Follower::new(host, after, recap)),
            Way::Socket(input, mut output) => {
                output.write_all(&line(&Call::Watch { after, recap })).await.map_err(ended)?;
                Source::Socket { input, output: Some(output), unread: Vec::new() }
            }
        };
        Ok(Feed { source, events: VecDeque::new() })
    }

    /// The events from its `Begin` on. Refused while the session is busy.
    pub async fn start(self, entry: Entry) -> Result<Feed, Refusal> {
        let source = match self.0 {
            Way::Here(host) => Source::Here(Follower::new(host.clone(), Some(host.start(entry)?), Some(0))),
            Way::Socket(mut input, mut output) => {
                let mut answer = Vec::new();
                output.write_all(&line(&Call::Start(entry))).await.map_err(ended)?;
                input.read_until(b'\n', &mut answer).await.map_err(ended)?;
                serde_json::from_slice::<Result<u64, Refusal>>(&answer).map_err(ended)??;
                Source::Socket { input, output: Some(output), unread: Vec::new() }
            }
        };
        Ok(Feed { source, events: VecDeque::new() })
    }

    /// For a terminal.
    pub async fn join(self) -> Result<Handle, Refusal> {
        let mut feed = self.watch(None, None).await?;
        let (ops, mut unsent) = unbounded_channel::<Op>();
        let output = if let Source::Socket { output, .. } = &mut feed.source { output.take() } else { None };
        spawn(async move {
            let Some(mut output) = output else { return };
            while let Some(op) = unsent.recv().await
                && output.write_all(&line(&op)).await.is_ok()
            {}
        });
        Ok(Handle { ops, events: Events::Shared(Box::new(feed)) })
    }
}

enum Source {
    Here(Follower),
    Socket { input: BufReader<OwnedReadHalf>, output: Option<OwnedWriteHalf>, unread: Vec<u8> },
}

/// Both ways to read it may be cancelled and called again. They give `None` once the session is closed.
pub struct Feed {
    source: Source,
    pub(super) events: VecDeque<(Option<u64>, Event)>,
}

/// Events as JSON, for a front end that only passes them on.
pub struct Batch(String);

pub struct Frame<'a> {
    /// Empty for those that sum up the past.
    pub id: &'a str,
    pub kind: &'a str,
    pub json: &'a str,
}

impl Batch {
    pub fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        let parts = self.0.lines().filter_map(|line| line.split_once(' '));
        // The tag is written first.
        parts.map(|(id, json)| Frame { id, kind: json.split('"').nth(3).unwrap_or_default(), json })
    }
}

impl Feed {
    pub async fn batch(&mut self) -> Option<Batch> {
        let lines = match &mut self.source {
            Source::Here(follower) => follower.next().await?,
            Source::Socket { input, unread, .. } => {
                input.read_until(b'\n', unread).await.ok().filter(|_| unread.ends_with(b"\n"))?;
                let whole = memchr::memrchr(b'\n', input.buffer()).map_or(0, |end| end + 1);
                unread.extend(&input.buffer()[..whole]);
                input.consume(whole);
                std::mem::take(unread)
            }
        };
        String::from_utf8(lines).ok().map(Batch)
    }

    /// With its id.
    pub async fn event(&mut self) -> Option<(Option<u64>, Event)> {
        while self.events.is_empty() {
            let batch = self.batch().await?;
            let parse = |frame: Frame| Some((frame.id.parse().ok(), json::parse(frame.json).ok()?));
            self.events.extend(batch.frames().filter_map(parse));
        }
        self.events.pop_front()
    }
}
