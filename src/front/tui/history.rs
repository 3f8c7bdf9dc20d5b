//! What the user has entered before, in all sessions. The file is read only when it is first asked for.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    path::{Path, PathBuf},
    rc::Rc,
};

use crate::{platform::files, protocol::json};

/// Past this the older half is dropped.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A larger entry is kept for this run only, as it would push all the others out.
const MAX_ENTRY_BYTES: usize = 256 << 10;

pub struct History {
    path: PathBuf,
    redact: Rc<dyn Fn(String) -> String>,
    /// The oldest first.
    entries: Vec<String>,
    is_loaded: bool,
}

impl History {
    pub fn new(home: &Path, redact: Rc<dyn Fn(String) -> String>) -> Self {
        Self { path: home.join("history.jsonl"), redact, entries: Vec::new(), is_loaded: false }
    }

    /// This run's entries come last, whatever other sessions have added meanwhile. None comes twice.
    pub fn entries(&mut self) -> &[String] {
        if !std::mem::replace(&mut self.is_loaded, true) {
            let stored = self.read();
            let all = stored.lines().filter_map(|line| json::parse(line).ok()).chain(self.entries.drain(..));
            let mut seen = std::collections::HashSet::new();
            let mut entries: Vec<_> =
                all.rev().filter(|entry: &String| seen.insert(files::digest_of(entry.as_bytes()))).collect();
            entries.reverse();
            self.entries = entries;
        }
        &self.entries
    }

    pub fn add(&mut self, entry: &str) {
        if entry.trim().is_empty() {
            return;
        }
        self.entries.retain(|earlier| earlier != entry);
        self.entries.push(entry.to_owned());
        // A full disk is reported by the session's log, which matters more.
        let _ = (entry.len() <= MAX_ENTRY_BYTES).then(|| self.store(entry));
    }

    fn read(&self) -> String {
        files::read_text(&self.path, MAX_FILE_BYTES * 4).ok().flatten().unwrap_or_default()
    }

    /// The line break comes first, so that a torn line spoils no other.
    fn store(&self, entry: &str) -> io::Result<()> {
        let mut file =
            files::create_private(&self.path).or_else(|_| OpenOptions::new().append(true).open(&self.path))?;
        file.write_all(format!("\n{}", serde_json::to_string(&(self.redact)(entry.to_owned()))?).as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            let stored = self.read();
            let newer = &stored[stored.ceil_char_boundary(stored.len() / 2)..];
            files::write_private(&self.path, &newer.as_bytes()[newer.find('\n').unwrap_or(0)..])?;
        }
        Ok(())
    }
}
