//! The life of an open session: sharing it, keeping it while it is needed, and closing it.

use std::{
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{task::JoinHandle, time::timeout};

use super::{Host, door, door::Door};
use crate::{
    platform::files,
    protocol::{Event, json},
};

/// For an interrupted turn to put its end in the log.
const STOP_WAIT: Duration = Duration::from_secs(3);
const MAX_BOOKMARKS: usize = 20;
const MAX_BOOKMARK_BYTES: u64 = 4 << 20;
const MAX_REMARK_BYTES: usize = 200_000;

/// Left by a session that ended out of sight, for whoever opens it next.
#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    pub workspace: PathBuf,
    pub title: String,
    /// The flags that it ran with.
    pub flags: Vec<String>,
    pub(super) shown: Option<usize>,
    pub(super) remarks: Vec<Event>,
}

impl Bookmark {
    fn path(home: &Path, id: &str) -> PathBuf {
        door::folder(home).join(format!("{id}.left"))
    }

    pub fn read(home: &Path, id: &str) -> Option<Self> {
        json::parse(&files::read_text(&Self::path(home, id), MAX_BOOKMARK_BYTES).ok()??).ok()
    }

    pub(super) fn take(home: &Path, id: &str) -> Option<Self> {
        Self::read(home, id).inspect(|_| _ = fs::remove_file(Self::path(home, id)))
    }

    /// The newest first.
    pub fn ids(home: &Path) -> Vec<String> {
        let written = |id: &String| Self::path(home, id).metadata().and_then(|file| file.modified()).ok();
        let mut ids = door::ids(home, ".left");
        ids.sort_unstable_by_key(|id| std::cmp::Reverse(written(id)));
        ids
    }
}

pub struct Live {
    pub(super) host: Rc<Host>,
    pub(super) serving: JoinHandle<()>,
}

impl Live {
    /// Lets `attach` and the other front ends join it.
    pub async fn share(&self) {
        match Door::open(&self.host).await {
            Ok(door) => drop(self.host.door.replace(Some(door))),
            Err(error) => self.host.user.notice(format!("`termigo attach` cannot join this session: {error:#}")),
        }
    }

    /// The terminal that opened it has left it running.
    pub fn note_detached(&self) {
        self.host.note_shown();
    }

    /// Until nobody watches it, and neither a turn nor a job runs.
    pub async fn until_idle(&self) {
        let host = &self.host;
        loop {
            let job = host.agent().workspace.shell.background().into_iter().find(|it| it.job.is_running());
            match job {
                _ if host.is_busy() || host.hub.watchers.get() > 0 => host.stirred.notified().await,
                Some(running) => running.job.wait().await,
                None if host.agent().outlast_far_jobs().await.is_some() => {}
                None => return,
            }
        }
    }

    /// Stops the turn, if one runs. Returns remarks for the user.
    pub async fn close(mut self) -> Vec<String> {
        let host = self.host.clone();
        let is_cut_off = host.is_running.get()
            && host.hub.owner.is_closed()
            && (host.opener.is_ownerless || host.shown.get().is_some());
        host.door.take();
        host.interrupt();
        host.queue.change(|waiting| waiting.is_held = true);
        let stopped = async {
            while host.is_running.get() {
                host.stirred.notified().await;
            }
        };
        let _ = timeout(STOP_WAIT, stopped).await;
        is_cut_off.then(|| host.user.error("termigo was stopped during this turn; /continue picks it up"));
        host.leave_bookmark();
        host.closed.cancel();
        let _ = (&mut self.serving).await;
        let (extras, services) = (host.opener.extras.clone(), host.opener.services.clone());
        // The log is free again before the hooks have run.
        drop((host, self));
        services.finish().await;
        extras.finish().await
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.host.door.take();
        self.host.closed.cancel();
    }
}

impl Host {
    fn leave_bookmark(&self) {
        let (home, remarks) = (&self.opener.home, Vec::from(self.hub.standing.borrow().remarks.clone()));
        let has_failed = remarks.iter().any(|remark| matches!(remark, Event::Error { .. }));
        let is_unseen = self.shown.get().is_some() || (has_failed && self.opener.is_ownerless);
        if is_unseen && !self.agent().session.borrow().saved_id().is_empty() {
            let (agent, mut flags) = (self.agent(), self.opener.flags.clone());
            // The log has these, and they may have changed since.
            flags.retain(|flag| !["--model=", "--mode=", "--effort="].iter().any(|name| flag.starts_with(name)));
            flags.push(format!("--approval={}", agent.policy().approval));
            let title = agent.session.borrow().title().unwrap_or_default();
            // A larger one would not be read again.
            let is_short = |remark: &Event| serde_json::to_vec(remark).is_ok_and(|json| json.len() <= MAX_REMARK_BYTES);
            let remarks = remarks.into_iter().filter(is_short).collect();
            let bookmark =
                Bookmark { workspace: self.opener.root.clone(), title, flags, shown: self.shown.get(), remarks };
            let _ = serde_json::to_vec(&bookmark)
                .map(|json| files::write_private(&Bookmark::path(home, &self.id()), &json));
            Bookmark::ids(home).iter().skip(MAX_BOOKMARKS).for_each(|id| _ = fs::remove_file(Bookmark::path(home, id)));
        }
    }
}
