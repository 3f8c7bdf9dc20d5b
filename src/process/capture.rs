//! Output of any length in bounded memory: its head and tail, with the rest in a spill file.

use std::{fs::File, io::Write, mem, path::PathBuf};

use super::spill::{MAX_FILE_BYTES, Spill};

pub struct Capture {
    /// The most bytes of output in what `take` returns.
    limit: usize,
    spill: Spill,
    /// Everything, until that exceeds the limit.
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
    saved: Option<Saved>,
}

struct Saved {
    /// Gone once the file is full, or the disk.
    file: Option<File>,
    path: PathBuf,
    bytes: u64,
}

impl Saved {
    fn write(&mut self, bytes: &[u8]) {
        let Some(file) = &mut self.file else { return };
        let bytes = &bytes[..bytes.len().min((MAX_FILE_BYTES - self.bytes) as usize)];
        match file.write_all(bytes) {
            Ok(()) if !bytes.is_empty() => self.bytes += bytes.len() as u64,
            _ => self.file = None,
        }
    }
}

impl Spill {
    /// A text that is longer keeps its start and end, and names a file with all of it.
    pub fn abridge(&self, text: &str, max_bytes: usize) -> String {
        let mut capture = Capture::new(max_bytes, self.clone());
        capture.push(text.as_bytes());
        capture.take()
    }
}

impl Capture {
    pub fn new(limit: usize, spill: Spill) -> Self {
        Self { limit, spill, head: Vec::new(), tail: Vec::new(), total: 0, saved: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let was_whole = self.total <= self.limit as u64;
        self.total += bytes.len() as u64;
        if self.total <= self.limit as u64 {
            return self.head.extend_from_slice(bytes);
        }
        if was_whole {
            self.saved = self.spill.create(".txt").ok().map(|(file, path)| Saved { file: Some(file), path, bytes: 0 });
            let earlier = self.head.clone();
            self.head.extend_from_slice(&bytes[..self.limit - earlier.len()]);
            self.overflow(&earlier);
        }
        self.overflow(bytes);
    }

    fn overflow(&mut self, bytes: &[u8]) {
        if let Some(saved) = self.saved.as_mut().filter(|_| !bytes.is_empty()) {
            saved.write(bytes);
        }
        let bytes = &bytes[bytes.len().saturating_sub(self.limit)..];
        self.tail.drain(..(self.tail.len() + bytes.len()).saturating_sub(self.limit));
        self.tail.extend_from_slice(bytes);
    }

    /// What came since the last call.
    pub fn take(&mut self) -> String {
        let Self { limit, head, tail, total, saved, .. } =
            mem::replace(self, Self::new(self.limit, self.spill.clone()));
        let head = String::from_utf8_lossy(&head);
        if total <= limit as u64 {
            return head.into_owned();
        }
        // Errors and summaries come last, so the tail gets more room. Both are cut from a longer text, which drops
        // any character that the buffers split.
        let head = &head[..head.floor_char_boundary(limit / 3)];
        let head = head.rfind('\n').filter(|end| *end > head.len() / 2).map_or(head, |end| &head[..end]);
        let tail = String::from_utf8_lossy(&tail);
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(limit / 3 * 2))..];
        let tail = tail.find('\n').filter(|start| *start < tail.len() / 2).map_or(tail, |start| &tail[start + 1..]);
        let place = match saved {
            Some(saved) if saved.bytes == total => format!("all of it is in {}", saved.path.display()),
            Some(saved) => format!("the first {} are in {}", saved.bytes, saved.path.display()),
            None => "the rest could not be saved".into(),
        };
        format!("{head}\n[... cut from {total} bytes; {place} ...]\n{tail}")
    }
}
