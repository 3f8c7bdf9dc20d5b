//! Getting a request to a model's server in the fewest bytes that it takes, and reading the stream that comes back.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use tokio::time::timeout;

use crate::{
    config::Settings,
    net,
    protocol::Upload,
    provider::{Chain, Completion, Delta, Failure, FailureKind, Model, Outgoing, Progress, Stream},
};

const MAX_ERROR_BYTES: usize = 256 << 10;

/// How long a server gets to send usage after the reply, and then to end the body so that the connection can be kept.
const TRAILER_WAIT: Duration = Duration::from_secs(5);
const CLOSE_WAIT: Duration = Duration::from_millis(250);

/// After so many new sockets in a row have failed, something on the way does not let them through.
const MAX_FAILED_SOCKETS: u8 = 2;

/// A socket that fails sooner is replaced without a word.
const MAX_UNTOLD_WAIT: Duration = Duration::from_secs(2);

pub(super) enum News {
    Sent(usize),
    Delta(Delta),
}

pub(super) struct Uplink {
    client: net::Client,
    /// A client with a WebSocket, and what the server has on that.
    chained: Option<(net::Client, Chain)>,
    failed_sockets: u8,
}

impl Uplink {
    pub fn new(settings: &Settings) -> Self {
        Self { client: net::Client::new(settings), chained: None, failed_sockets: 0 }
    }

    pub async fn ask(&mut self, whole: Outgoing, model: &Model, observe: &dyn Fn(News)) -> Completion {
        let request = if model.provider.upload == Upload::Gzip { whole.request.gzipped() } else { whole.request };
        exchange(&mut self.client, request, None, model, observe).await
    }

    /// At the end of a turn, since a server's pings would keep waking the radio. The next one may try a socket again.
    pub fn rest(&mut self) {
        self.chained = None;
        self.failed_sockets = self.failed_sockets.min(MAX_FAILED_SOCKETS - 1);
    }

    /// Sends only what is new if it can, else all on a new socket, and else all by HTTP.
    pub async fn ask_in_chain(
        &mut self,
        whole: Outgoing,
        model: &Model,
        settings: &Settings,
        observe: &dyn Fn(News),
    ) -> Completion {
        let has_begun = Cell::new(false);
        let watch = |news| {
            has_begun.set(has_begun.get() || matches!(news, News::Delta(_)));
            observe(news);
        };
        while self.failed_sockets < MAX_FAILED_SOCKETS {
            let open = self.chained.take().filter(|(client, _)| client.has_open_socket());
            let next = open.and_then(|(client, chain)| Some((client, chain.next_message(&whole, model)?)));
            let is_new = next.is_none();
            let opening = || Some((net::Client::new(settings), whole.opening_message()?));
            let Some((mut client, message)) = next.or_else(opening) else { break };
            let began = Instant::now();
            let completion = exchange(&mut client, message, Some(Chain::is_last_event), model, &watch).await;
            let Some(failure) = &completion.failure else {
                self.chained = Chain::after(&whole, &completion, model).map(|chain| (client, chain));
                self.failed_sockets = 0;
                return completion;
            };
            if !may_be_the_sockets(failure) {
                return completion;
            }
            self.failed_sockets += u8::from(is_new);
            // Only a retry voids what has been shown, gives a busy server time, and explains a long wait.
            let is_slow = failure.is_transient() && began.elapsed() > MAX_UNTOLD_WAIT;
            if has_begun.get() || failure.kind == FailureKind::Transient || is_slow {
                return completion;
            } else if is_new {
                break;
            }
        }
        self.ask(whole, model, observe).await
    }
}

/// The others would come by HTTP too.
fn may_be_the_sockets(failure: &Failure) -> bool {
    use FailureKind::*;
    !matches!(
        failure.kind,
        BadKey | Endless | NoImages | Overflow | RateLimit | SpentCredit | UnknownModel | Unreachable
    )
}

async fn exchange(
    client: &mut net::Client,
    request: net::Request,
    is_last: Option<net::IsLast>,
    model: &Model,
    observe: &dyn Fn(News),
) -> Completion {
    let length = request.body.as_ref().map_or(0, Vec::len);
    let mut response = match client.exchange(request, is_last).await {
        Ok(response) => response,
        Err(error) => return Failure::from(error).into(),
    };
    observe(News::Sent(length));
    if !response.is_success() {
        let body = response.bytes(MAX_ERROR_BYTES).await.unwrap_or_default();
        let failure = Failure::from_body(Some(response.status), &String::from_utf8_lossy(&body));
        let should_retry = response.header("x-should-retry").and_then(|value| value.parse().ok());
        let retry_after = net::retry_after(&response).or(failure.retry_after);
        return Failure { retry_after, should_retry, ..failure }.into();
    }

    let mut stream = Stream::new(model.provider.protocol);
    let show = |stream: &mut Stream| stream.take_deltas().into_iter().map(News::Delta).for_each(observe);
    let broken = loop {
        let chunk = match stream.progress() {
            Progress::Open => response.chunk().await,
            Progress::Finished => timeout(TRAILER_WAIT, response.chunk()).await.unwrap_or(Ok(None)),
            Progress::Closed => {
                let _ = timeout(CLOSE_WAIT, response.bytes(MAX_ERROR_BYTES)).await;
                break None;
            }
        };
        match chunk {
            Ok(Some(bytes)) => stream.feed(&bytes),
            Ok(None) => break None,
            Err(error) => break Some(error),
        }
        show(&mut stream);
    };
    let mut completion = stream.end();
    show(&mut stream);
    if let (Some(failure @ Failure { kind: FailureKind::Cut, .. }), Some(cause)) = (&mut completion.failure, broken) {
        failure.detail = cause.message;
    }
    completion
}
