//! The system's processes, as far as `/proc` shows them.

use std::{collections::HashMap, fs};

use nix::{
    sys::signal::kill,
    unistd::{Pid, getpid, getsid},
};

const MAX_COMMAND_LINE_CHARS: usize = 60;

pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    /// The group in the foreground of its terminal.
    pub foreground: Pid,
    pub is_dead: bool,
    name: String,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name may hold spaces and brackets.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut fields = rest.split_whitespace();
        let is_dead = matches!(fields.next()?, "Z" | "X");
        let mut next_pid = || fields.next()?.parse().ok().map(Pid::from_raw);
        let (parent, group, session, _terminal) = (next_pid()?, next_pid()?, next_pid()?, next_pid()?);
        Some(Self { pid, parent, group, session, foreground: next_pid()?, is_dead, name: name.into() })
    }

    pub fn command_line(&self) -> String {
        let words = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        let line = String::from_utf8_lossy(&words).replace(['\0', '\n'], " ");
        let line = if line.trim().is_empty() { &self.name } else { line.trim() };
        // The program's folder would take most of the room.
        let folder = line.split(' ').next().and_then(|program| program.rfind('/')).map_or(0, |slash| slash + 1);
        line[folder..].chars().take(MAX_COMMAND_LINE_CHARS).collect()
    }
}

/// A process that has ended but not been reaped is not.
pub fn is_alive(pid: Pid) -> bool {
    Process::read(pid).map_or_else(|| kill(pid, None).is_ok(), |process| !process.is_dead)
}

pub fn scan() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::read(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))).collect()
}

/// Far cheaper than a scan, where the kernel keeps this list.
pub fn may_have_children_besides(known: &[Pid]) -> bool {
    let listed = fs::read_to_string(format!("/proc/self/task/{}/children", getpid()));
    !listed.is_ok_and(|pids| {
        pids.split_whitespace().all(|pid| pid.parse().is_ok_and(|pid| known.contains(&Pid::from_raw(pid))))
    })
}

pub fn own_children() -> Vec<Pid> {
    scan().into_iter().filter(|process| process.parent == getpid()).map(|process| process.pid).collect()
}

/// The living descendants of termigo and members of its commands' sessions, without the `spared`, tmux servers, and
/// all that is under those. A tmux server holds the user's panes, whoever happened to start it.
pub fn started_by_us(sessions: &[Pid], spared: &[Pid]) -> Vec<Process> {
    let (own_pid, own_session) = (getpid(), getsid(None).ok());
    let mut children: HashMap<Pid, Vec<Process>> = HashMap::new();
    for process in scan() {
        // No command shares termigo's session, so whatever does came from the user's shell.
        if Some(process.session) != own_session && !spared.contains(&process.pid) && process.name != "tmux: server" {
            let parent = if process.parent.as_raw() == 1 && sessions.contains(&process.session) {
                own_pid
            } else {
                process.parent
            };
            children.entry(parent).or_default().push(process);
        }
    }
    let (mut found, mut pending) = (Vec::new(), vec![own_pid]);
    while let Some(parent) = pending.pop() {
        for process in children.remove(&parent).unwrap_or_default() {
            pending.push(process.pid);
            found.extend((!process.is_dead).then_some(process));
        }
    }
    found
}
