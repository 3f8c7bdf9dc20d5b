//! One connection to the far end, and telling when it has died without a word.

use std::{cell::Cell, fmt, rc::Rc, time::Duration};

use anyhow::Result;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::{io::InspectReader, sync::CancellationToken};

use super::{Login, PULSE, Tunnels};
use crate::{
    jsonrpc::{Fault, Framing, Handler, Peer},
    process::Server,
};

/// A Pi may be that long at one large edit.
const MAX_SILENCE: Duration = Duration::from_secs(20);
/// Once the user has interrupted.
const SHORT_SILENCE: Duration = PULSE.saturating_mul(2);
/// A request is silent for as long as it travels.
const SLOWEST_BYTES_PER_SECOND: u64 = 8000;
const PARTING_WAIT: Duration = Duration::from_secs(5);

/// The connection broke, so the request may or may not have been carried out.
#[derive(Debug)]
pub struct Lost(String);

impl fmt::Display for Lost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the connection to {} broke", self.0)
    }
}

impl std::error::Error for Lost {}

pub struct Line {
    /// Counts the connections of one run, from 1.
    pub number: u64,
    pub peer: Rc<Peer>,
    pub(super) tunnels: Rc<Tunnels>,
    host: String,
    process: Server,
    heard: Rc<Cell<Instant>>,
    /// While the far end waits for the user, neither side wakes.
    questions: watch::Sender<u32>,
}

impl Line {
    pub(super) fn new(login: Login, host: &str, number: u64, listener: Handler) -> Self {
        let (heard, tunnels) = (Rc::new(Cell::new(Instant::now())), Rc::<Tunnels>::default());
        let (clock, own) = (heard.clone(), tunnels.clone());
        let output = InspectReader::new(login.output, move |_: &[u8]| clock.set(Instant::now()));
        let handler: Handler = Rc::new(move |method, params| match method {
            "pulse" => Some(Box::pin(async { Ok(Value::Null) })),
            "pour" => Some(own.pour(params)),
            _ => listener(method, params),
        });
        let peer = Peer::start(output, login.input, Framing::Lines, handler);
        peer.is_serving.set(true);
        Self { number, peer, tunnels, host: host.into(), process: login.process, heard, questions: Default::default() }
    }

    pub fn is_up(&self) -> bool {
        !self.peer.gone.is_cancelled()
    }

    /// Cancelling asks the far end to stop, and still waits for what came of it.
    pub async fn ask(&self, method: &str, mut params: Value, cancel: &CancellationToken) -> Result<Value> {
        let ticket = fastrand::u32(..);
        params["ticket"] = ticket.into();
        let travel = Duration::from_secs(params.to_string().len() as u64 / SLOWEST_BYTES_PER_SECOND);
        let silence = async {
            if cancel.run_until_cancelled(self.silence(MAX_SILENCE + travel)).await.is_none() {
                self.tell("cancel", ticket.into()).await;
                self.silence(SHORT_SILENCE).await;
            }
            self.peer.gone.cancel();
        };
        let replied = tokio::select! {
            biased;
            replied = self.peer.request(method, params) => Some(replied),
            () = silence => None,
        };
        replied
            .filter(|replied| replied.as_ref().err().is_none_or(anyhow::Error::is::<Fault>))
            .unwrap_or_else(|| Err(Lost(self.host.clone()).into()))
    }

    /// A line that is too full to take it is as good as dead.
    pub async fn tell(&self, method: &str, params: Value) {
        if timeout(MAX_SILENCE, self.peer.deliver(&crate::jsonrpc::call(None, method, params))).await.is_err() {
            self.peer.gone.cancel();
        }
    }

    async fn silence(&self, limit: Duration) {
        let (began, mut questions) = (Instant::now(), self.questions.subscribe());
        let end = || self.heard.get().max(began) + limit;
        while *self.questions.borrow() > 0 || Instant::now() < end() {
            let _ = questions.wait_for(|open| *open == 0).await;
            tokio::select! {
                () = sleep_until(end()) => {}
                _ = questions.changed() => {}
            }
        }
    }

    /// The far end is silent for as long as this takes.
    pub async fn while_asking<T>(&self, question: impl Future<Output = T>) -> T {
        self.questions.send_modify(|open| *open += 1);
        let answer = question.await;
        self.heard.set(Instant::now());
        self.questions.send_modify(|open| *open -= 1);
        answer
    }

    /// Returns the far end's parting remarks.
    pub(super) async fn close(&self) -> Vec<String> {
        if self.is_up() && self.peer.notify("bye", Value::Null).is_ok() {
            let _ = timeout(PARTING_WAIT, self.process.wait()).await;
        }
        let remark = |line: &str| Some(format!("on {}: {}", self.host, line.strip_prefix("! ")?));
        self.process.errors().lines().filter_map(remark).collect()
    }
}
