//! The lines of a log from either end, with one at a time in memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
};

/// Several times the largest context window. A longer line is damage, and must not exhaust the memory.
pub const MAX_LINE_BYTES: u64 = 64 << 20;

const BLOCK_BYTES: usize = 32 << 10;

pub struct Backward<'a> {
    file: &'a File,
    /// What has not been given out yet.
    left: Range<u64>,
    /// The file's bytes from `block_start` on.
    block: Vec<u8>,
    block_start: u64,
}

impl<'a> Backward<'a> {
    pub fn new(file: &'a File, range: Range<u64>) -> Self {
        Self { file, block: Vec::new(), block_start: range.end, left: range }
    }

    /// Where the line lies, and its bytes with the line break. One that is too long comes as a NUL.
    pub fn previous(&mut self) -> io::Result<Option<(Range<u64>, Vec<u8>)>> {
        if self.left.is_empty() {
            return Ok(None);
        }
        let end = self.left.end;
        let start = loop {
            let searched = (end - 1).saturating_sub(self.block_start).min(self.block.len() as u64) as usize;
            match memchr::memrchr(b'\n', &self.block[..searched]) {
                Some(at) => break self.block_start + at as u64 + 1,
                None if self.block_start == self.left.start => break self.block_start,
                None => self.read_earlier_block()?,
            }
        };
        self.left.end = start;
        let bytes = if end <= self.block_start + self.block.len() as u64 {
            self.block[(start - self.block_start) as usize..(end - self.block_start) as usize].to_vec()
        } else if end - start <= MAX_LINE_BYTES {
            read_range(self.file, &(start..end))?
        } else {
            vec![0]
        };
        Ok(Some((start..end, bytes)))
    }

    fn read_earlier_block(&mut self) -> io::Result<()> {
        let length = (self.block_start - self.left.start).min(BLOCK_BYTES as u64);
        self.block_start -= length;
        self.block.resize(length as usize, 0);
        self.file.read_exact_at(&mut self.block, self.block_start)
    }
}

pub fn read_range(file: &File, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}

/// Visits each whole line from `start` on, and returns where they end.
pub fn forward(mut file: &File, start: u64, mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<u64> {
    file.seek(SeekFrom::Start(start))?;
    let (mut reader, mut line, mut end) = (BufReader::with_capacity(BLOCK_BYTES, file), Vec::new(), start);
    loop {
        line.clear();
        let length = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        if !line.ends_with(b"\n") && length < MAX_LINE_BYTES {
            return Ok(end);
        }
        end += length;
        visit(&line)?;
    }
}
