//! Reading git's index, in its usual versions 2 and 3, without running git.

use std::{
    ffi::OsStr,
    io::{BufReader, ErrorKind, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use super::files;

/// About 200,000 files.
const MAX_BYTES: u64 = 16 << 20;

/// Visits each tracked path with the SHA-1 of its content. `None` if the index turns out to be of another kind.
pub fn read(root: &Path, mut visit: impl FnMut(&Path, [u8; 20])) -> Option<()> {
    let mut index = match files::open_regular(&root.join(".git/index")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return root.join(".git").is_dir().then_some(()),
        opened => BufReader::new(opened.ok()?.take(MAX_BYTES)),
    };
    let (mut header, mut fixed, mut rest) = ([0; 12], [0; 62], Vec::new());
    index.read_exact(&mut header).ok().filter(|()| matches!(header[7], 2 | 3))?;
    for _ in 0..u32::from_be_bytes(*header.last_chunk()?) {
        index.read_exact(&mut fixed).ok()?;
        let flags = u16::from_be_bytes(*fixed.last_chunk()?);
        let (start, length) = (if flags & 0x4000 == 0 { 0 } else { 2 }, usize::from(flags & 0xFFF));
        rest.resize((fixed.len() + start + length + 1).next_multiple_of(8) - fixed.len(), 0);
        index.read_exact(&mut rest).ok()?;
        let name = rest[start..].split(|byte| *byte == 0).next().filter(|name| length > 0 && name.len() == length)?;
        visit(Path::new(OsStr::from_bytes(name)), *fixed[40..].first_chunk()?);
    }
    Some(())
}
