//! The link to a termigo on another machine. It carries requests, comes back after a break, and never sends one twice.
//! It does not know what they mean.

mod address;
mod line;
mod ssh;
mod tunnel;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    net::Ipv4Addr,
    rc::{Rc, Weak},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::{
    net::TcpListener,
    sync::{Mutex, Semaphore},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

pub use address::Address;
pub use line::{Line, Lost};
use ssh::Unreachable;
pub use ssh::{Login, Ssh};
pub use tunnel::Tunnels;

use crate::{jsonrpc::Handler, platform, platform::spawn};

/// Both ends must be the very same. The last number goes up with each change to what they say.
pub const GREETING: &str = concat!("termigo ", env!("CARGO_PKG_VERSION"), " serves workspaces 1");

/// Between the far end's signs of life, while it works.
pub const PULSE: Duration = Duration::from_secs(3);

pub const LOGIN_WAIT: Duration = Duration::from_secs(30);
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(15));
const MAX_TUNNELS: usize = 48;

pub struct Remote {
    ssh: Ssh,
    /// What a new connection says first.
    pub hello: RefCell<Value>,
    /// Gets what the far end says unasked, `lost` when a connection has broken, and `back` with a new one's reply.
    pub listener: RefCell<Option<Handler>>,
    /// From a port there to the one here.
    pub forwards: RefCell<BTreeMap<u16, u16>>,
    line: RefCell<Option<Rc<Line>>>,
    connections: Cell<u64>,
    dialing: Mutex<()>,
    closed: CancellationToken,
}

impl Remote {
    /// termigo must run at the other end of `login`.
    pub fn new(ssh: Ssh, login: Login) -> (Rc<Self>, Rc<Line>) {
        let (hello, listener, forwards, line, connections, dialing, closed) = Default::default();
        let remote = Rc::new(Self { ssh, hello, listener, forwards, line, connections, dialing, closed });
        let line = remote.line_over(login);
        remote.adopt(&line);
        (remote, line)
    }

    pub fn host(&self) -> &str {
        self.ssh.address.host()
    }

    fn line_over(self: &Rc<Self>, login: Login) -> Rc<Line> {
        self.connections.update(|count| count + 1);
        let (remote, number) = (Rc::downgrade(self), self.connections.get());
        let listener: Handler = Rc::new(move |method, params| {
            // What a line still says after it was given up is no longer expected.
            let remote = remote.upgrade().filter(|it| it.current().is_some_and(|line| line.number == number))?;
            remote.pass_on(method, params)
        });
        Rc::new(Line::new(login, self.host(), number, listener))
    }

    fn pass_on(&self, method: &str, params: &Value) -> crate::jsonrpc::Reply {
        let listener = self.listener.borrow().clone()?;
        listener(method, params)
    }

    fn adopt(self: &Rc<Self>, line: &Rc<Line>) {
        self.line.replace(Some(line.clone()));
        let (remote, gone) = (Rc::downgrade(self), line.peer.gone.clone());
        spawn(async move {
            gone.cancelled().await;
            let remote = remote.upgrade().filter(|remote| !remote.closed.is_cancelled())?;
            remote.line.borrow_mut().take_if(|line| !line.is_up());
            remote.pass_on("lost", &Value::Null).map(drop)
        });
    }

    pub fn current(&self) -> Option<Rc<Line>> {
        self.line.borrow().clone().filter(|line| line.is_up())
    }

    /// Connects again if need be, and tries for as long as `patience` lasts. `waiting` hears of each failure.
    pub async fn line(self: &Rc<Self>, patience: Duration, waiting: &dyn Fn(&anyhow::Error)) -> Result<Rc<Line>> {
        let (began, mut pause) = (Instant::now(), PAUSES.0);
        loop {
            match self.redial().await {
                Err(error) if (error.is::<Unreachable>() || error.is::<Lost>()) && began.elapsed() < patience => {
                    waiting(&error)
                }
                outcome => return outcome,
            }
            sleep(pause.min(patience.saturating_sub(began.elapsed()))).await;
            pause = (pause * 2).min(PAUSES.1);
        }
    }

    async fn redial(self: &Rc<Self>) -> Result<Rc<Line>> {
        let _dialing = self.dialing.lock().await;
        if let Some(line) = self.current() {
            return Ok(line);
        }
        ensure!(!self.closed.is_cancelled(), "the session is closed");
        let (mut login, host) = (self.ssh.log_in(false)?, self.host());
        let is_started = login.start_termigo(LOGIN_WAIT).await?;
        ensure!(is_started, "{host} no longer has this version of termigo; start termigo again to install it");
        let (line, hello) = (self.line_over(login), self.hello.borrow().clone());
        let reply = line.ask("hello", hello, &CancellationToken::new()).await?;
        self.adopt(&line);
        self.pass_on("back", &reply);
        Ok(line)
    }

    /// Makes a port of the host's loopback one of this machine's: the same, if that is free.
    pub async fn forward(self: &Rc<Self>, port: u16) -> Result<u16> {
        if let Some(own) = self.forwards.borrow().get(&port) {
            return Ok(*own);
        }
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => listener,
            Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on this machine")?,
        };
        let own = listener.local_addr()?.port();
        self.forwards.borrow_mut().insert(port, own);
        spawn(self.closed.clone().run_until_cancelled_owned(Self::accept(Rc::downgrade(self), listener, port)));
        Ok(own)
    }

    async fn accept(remote: Weak<Self>, listener: TcpListener, port: u16) -> Option<()> {
        let room = std::sync::Arc::new(Semaphore::new(MAX_TUNNELS));
        loop {
            let seat = room.clone().acquire_owned().await;
            let Ok((client, _)) = listener.accept().await else {
                platform::await_descriptors().await;
                continue;
            };
            let remote = remote.upgrade()?;
            spawn(async move {
                if let Ok(line) = remote.redial().await {
                    line.tunnels.carry(client, port, &line.peer).await;
                }
                drop(seat);
            });
        }
    }

    /// Ends what runs there. Returns remarks for the user.
    pub async fn close(&self) -> Vec<String> {
        self.closed.cancel();
        match self.line.take() {
            Some(line) => line.close().await,
            None => Vec::new(),
        }
    }
}
