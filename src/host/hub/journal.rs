//! A session's events as numbered lines, which each watcher reads at its own pace.
//! The last few are in memory and the rest in a nameless file, so a slow watcher costs no memory and misses nothing.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use crate::{platform, protocol::Event};

const BLOCK_BYTES: usize = 32 << 10;
/// A watcher that is further behind starts again from the session's state.
const MAX_FILE_BYTES: u64 = 32 << 20;

struct Block {
    /// The id before its first line.
    after: u64,
    start: u64,
    length: usize,
}

pub struct Journal {
    folder: PathBuf,
    file: Option<File>,
    blocks: Vec<Block>,
    tail: Vec<u8>,
    /// Where each line of the tail starts.
    starts: Vec<usize>,
    pub last_id: u64,
}

/// `ID JSON`. What is for one watcher alone has no id.
pub fn write_line(lines: &mut Vec<u8>, id: Option<u64>, event: &Event) {
    id.into_iter().for_each(|id| _ = write!(lines, "{id}"));
    lines.push(b' ');
    let _ = serde_json::to_writer(&mut *lines, event);
    lines.push(b'\n');
}

impl Journal {
    pub fn new(folder: PathBuf) -> Self {
        let (file, blocks, tail, starts) = Default::default();
        Self { folder, file, blocks, tail, starts, last_id: platform::fresh_number() }
    }

    pub fn add(&mut self, event: &Event) {
        self.last_id += 1;
        self.starts.push(self.tail.len());
        write_line(&mut self.tail, Some(self.last_id), event);
        if self.tail.len() >= BLOCK_BYTES {
            if self.store().is_err() {
                // On a full disk, those who are behind start again.
                (self.file, self.blocks) = (None, Vec::new());
            }
            (self.tail, self.starts) = Default::default();
        }
    }

    fn tail_after(&self) -> u64 {
        self.last_id - self.starts.len() as u64
    }

    fn store(&mut self) -> io::Result<()> {
        let end = self.blocks.last().map_or(0, |last| last.start + last.length as u64);
        let start = if end < MAX_FILE_BYTES { end } else { 0 };
        // The file is a ring.
        self.blocks.retain(|old| old.start >= start + self.tail.len() as u64 || old.start < start);
        self.blocks.push(Block { after: self.tail_after(), start, length: self.tail.len() });
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.write_all_at(&self.tail, start)
    }

    /// Some of the lines after that id, and the id of the last of them. `None` if it cannot go on from there.
    pub fn read(&self, after: u64) -> Option<(Vec<u8>, u64)> {
        if (self.tail_after()..=self.last_id).contains(&after) {
            let start = self.starts.get((after - self.tail_after()) as usize);
            return Some((start.map_or(Vec::new(), |start| self.tail[*start..].to_vec()), self.last_id));
        }
        let block = self.blocks.iter().rfind(|block| block.after <= after)?;
        let mut lines = vec![0; block.length];
        self.file.as_ref()?.read_exact_at(&mut lines, block.start).ok()?;
        let starts: Vec<_> = [0].into_iter().chain(memchr::memchr_iter(b'\n', &lines).map(|end| end + 1)).collect();
        let last = block.after + starts.len() as u64 - 1;
        (after < last).then(|| (lines.split_off(starts[(after - block.after) as usize]), last))
    }
}
