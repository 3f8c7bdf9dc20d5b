//! The lines of a log from either end, with one at a time in memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
};

/// Several times the largest context window. A longer line is damage, and must not exhaust the memory.
pub const MAX_LINE_BYTES: u64 = 64 << 20;

const SHORT_LINE_BYTES: u64 = 1 << 20;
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

    /// Where the line lies, and its bytes with the line break.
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
        } else {
            read_line(self.file, &(start..end))?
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
    let (mut bytes, length) = (Vec::new(), (range.end - range.start) as usize);
    bytes.try_reserve_exact(length)?;
    bytes.resize(length, 0);
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}

/// A long one that cannot be an entry is not read, and comes as a NUL.
fn read_line(file: &File, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let length = range.end - range.start;
    if length <= SHORT_LINE_BYTES {
        return read_range(file, range);
    }
    let (start, end) =
        (read_range(file, &(range.start..range.start + 16))?, read_range(file, &(range.end - 16..range.end))?);
    let may_be_entry = length <= MAX_LINE_BYTES && start.contains(&b'{') && end.trim_ascii_end().ends_with(b"}");
    if may_be_entry { read_range(file, range) } else { Ok(if end.ends_with(b"\n") { b"\0\n".into() } else { vec![0] }) }
}

pub struct Forward<'a> {
    reader: BufReader<&'a File>,
    /// Of what has been given out.
    pub end: u64,
}

impl<'a> Forward<'a> {
    pub fn new(mut file: &'a File, start: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(start))?;
        Ok(Self { reader: BufReader::with_capacity(BLOCK_BYTES, file), end: start })
    }

    /// With its line break, which only the last may lack. Empty after that.
    pub fn line(&mut self) -> io::Result<Vec<u8>> {
        let (mut line, start) = (Vec::new(), self.end);
        self.end += self.reader.by_ref().take(SHORT_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        if line.ends_with(b"\n") || self.end - start < SHORT_LINE_BYTES {
            return Ok(line);
        }
        self.end += self.reader.skip_until(b'\n')? as u64;
        read_line(self.reader.get_ref(), &(start..self.end))
    }
}

/// Visits each whole line from `start` on, and returns where they end.
pub fn forward(file: &File, start: u64, mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<u64> {
    let mut lines = Forward::new(file, start)?;
    loop {
        let (end, line) = (lines.end, lines.line()?);
        if !line.ends_with(b"\n") {
            return Ok(end);
        }
        visit(&line)?;
    }
}
