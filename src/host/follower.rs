//! One watcher's place in a session's events.

use std::rc::Rc;

use super::{
    Host,
    hub::{Mailbox, Speaker, write_line},
};
use crate::protocol::{Event, Op};

pub struct Follower {
    host: Rc<Host>,
    /// The id of the last event that it has had.
    after: Option<u64>,
    recap: Option<usize>,
    is_ready: bool,
    mailbox: Rc<Mailbox>,
}

impl Follower {
    pub(super) fn new(host: Rc<Host>, after: Option<u64>, recap: Option<usize>) -> Self {
        host.hub.watchers.update(|count| count + 1);
        host.stirred.notify_waiters();
        Self { host, after, recap, is_ready: false, mailbox: Rc::default() }
    }

    /// Whole lines, or `None` once the session is closed. May be cancelled and called again.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        loop {
            let lines = self.take();
            if !lines.is_empty() {
                return Some(lines);
            }
            self.host.closed.run_until_cancelled(self.host.hub.news.notified()).await?;
        }
    }

    fn take(&mut self) -> Vec<u8> {
        let (read, last_id) = {
            let journal = self.host.hub.journal();
            (self.after.and_then(|after| journal.read(after)), journal.last_id)
        };
        let (mut lines, after) = read.unwrap_or_else(|| {
            let mut lines = Vec::new();
            self.host.snapshot(self.recap).iter().for_each(|event| write_line(&mut lines, None, event));
            self.is_ready = false;
            (lines, last_id)
        });
        self.after = Some(after);
        if after == last_id {
            if !std::mem::replace(&mut self.is_ready, true) {
                write_line(&mut lines, Some(after), &Event::Ready);
            }
            lines.append(&mut self.mailbox.borrow_mut());
        }
        lines
    }

    /// Sends ops in this watcher's name.
    pub(super) fn voice(&self) -> impl Fn(Op) + use<> {
        let (host, speaker) = (self.host.clone(), Speaker::Watcher(Rc::downgrade(&self.mailbox)));
        move |op| host.take(op, speaker.clone())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.host.hub.watchers.update(|count| count - 1);
        self.host.stirred.notify_waiters();
        if self.recap.is_none() {
            self.host.note_shown();
        }
    }
}
