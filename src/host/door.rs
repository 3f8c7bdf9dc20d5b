//! The Unix socket through which other processes of this user reach a session.

use std::{
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufRead, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    task::yield_now,
};

use super::{Follower, Host};
use crate::{
    jsonrpc::Framing,
    platform::{self, Task, device, files, spawn},
    protocol::Call,
};

/// Less than a socket's address holds.
const MAX_PATH_BYTES: usize = 100;

/// The session says it first. The number changes with what passes here, since one may run on through an update.
pub const GREETING: &[u8] = b"termigo 1\n";

pub fn folder(home: &Path) -> PathBuf {
    home.join("run")
}

pub fn path(home: &Path, id: &str) -> PathBuf {
    folder(home).join(format!("{id}.sock"))
}

/// The ids of the files with that ending.
pub fn ids(home: &Path, ending: &str) -> Vec<String> {
    let names = fs::read_dir(folder(home)).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| Some(name.to_str()?.strip_suffix(ending)?.to_owned())).collect()
}

/// Gives a name for the socket that fits an address, however deep the home lies.
pub async fn at<T>(path: &Path, act: impl AsyncFnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() > MAX_PATH_BYTES) {
        Some((folder, name)) => {
            let folder = File::open(folder)?;
            act(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)).await
        }
        None => act(path).await,
    }
}

/// The caller holds the lock that makes the name its own.
pub async fn listen(path: &Path) -> io::Result<UnixListener> {
    path.parent().map_or(Ok(()), files::create_private_folder)?;
    let _ = fs::remove_file(path);
    let listener = at(path, async |name| UnixListener::bind(name)).await?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).map(|()| listener)
}

pub struct Door {
    path: PathBuf,
    task: Task,
}

impl Door {
    pub(super) async fn open(host: &Rc<Host>) -> Result<Self> {
        let (path, host) = (path(&host.opener.home, &host.id()), Rc::downgrade(host));
        let listener = listen(&path).await.with_context(|| format!("cannot listen at {}", path.display()))?;
        let task = spawn(async move {
            loop {
                match (listener.accept().await, host.upgrade()) {
                    (Ok((stream, _)), Some(host)) if is_trusted(&stream) => drop(spawn(receive(host, stream))),
                    (Ok(_), _) => {}
                    (Err(_), _) => platform::await_descriptors().await,
                }
            }
        });
        Ok(Self { path, task })
    }

    /// The session has another id now.
    pub fn rename(&mut self, id: &str) {
        let path = self.path.with_file_name(format!("{id}.sock"));
        if fs::rename(&self.path, &path).is_ok() {
            self.path = path;
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        self.task.abort();
    }
}

/// A command in the sandbox must not get out by asking a session.
fn is_trusted(stream: &UnixStream) -> bool {
    let is_free = |pid: i32| device::is_confined("self") || !device::is_confined(&pid.to_string());
    stream.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw() && peer.pid().is_some_and(is_free))
}

pub fn line(value: &impl serde::Serialize) -> Vec<u8> {
    [serde_json::to_vec(value).unwrap_or_default(), b"\n".into()].concat()
}

async fn read<T: DeserializeOwned>(input: &mut (impl AsyncBufRead + Unpin)) -> Option<T> {
    serde_json::from_slice(&Framing::Lines.read(input).await.ok()??).ok()
}

async fn receive(host: Rc<Host>, stream: UnixStream) -> Option<()> {
    let (input, mut output) = stream.into_split();
    let mut input = BufReader::new(input);
    output.write_all(GREETING).await.ok()?;
    let mut follower = match host.closed.run_until_cancelled(read(&mut input)).await?? {
        Call::Query(query) => return output.write_all(&line(&host.answer(query).await)).await.ok(),
        Call::Start(entry) => {
            let started = host.start(entry);
            output.write_all(&line(&started)).await.ok()?;
            Follower::new(host.clone(), Some(started.ok()?), Some(0))
        }
        Call::Watch { after, recap } => Follower::new(host.clone(), after, recap),
    };
    let say = follower.voice();
    let listen = async {
        loop {
            say(read(&mut input).await?);
            // A prompt starts before the next op is read, which may mean to steer it.
            yield_now().await;
        }
    };
    let tell = async {
        loop {
            let lines = follower.next().await?;
            tokio::select! {
                biased;
                written = output.write_all(&lines) => written.ok()?,
                () = host.closed.cancelled() => return None,
            }
        }
    };
    tokio::select! {
        ended = listen => ended,
        ended = tell => ended,
    }
}
