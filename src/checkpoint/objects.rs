//! Contents, each kept once under the name that git would give it, so that what git has needs no copy.

use std::{
    fs::{self, File},
    io::{self, BufReader, ErrorKind, Read, Seek, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use flate2::{Compression, bufread::DeflateDecoder, write::DeflateEncoder};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::platform::files::{self, Staged};

/// Anything up to this takes one block of the disk, compressed or not.
pub const BLOCK_BYTES: u64 = 4096;

/// An object's first byte. The content's length follows in eight more.
const PLAIN: u8 = 1;
const DEFLATED: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id(pub [u8; 20]);

impl Id {
    pub fn hex(&self) -> String {
        files::hex(&self.0)
    }

    /// Copies exactly `length` bytes, and names them.
    pub fn of_copy(source: &mut dyn Read, length: u64, sink: &mut dyn Write) -> io::Result<Self> {
        let mut hasher = Sha1::new_with_prefix(format!("blob {length}\0"));
        let (mut buffer, mut left) = ([0; 16 << 10], length);
        while left > 0 {
            let piece = &mut buffer[..left.min(16 << 10) as usize];
            source.read_exact(piece)?;
            hasher.update(&piece);
            sink.write_all(piece)?;
            left -= piece.len() as u64;
        }
        Ok(Self(hasher.finalize().into()))
    }
}

#[derive(Clone)]
pub struct Objects {
    pub folder: PathBuf,
    new_blocks: Arc<AtomicUsize>,
}

impl Objects {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, new_blocks: Arc::default() }
    }

    fn path(&self, id: Id) -> PathBuf {
        self.folder.join(id.hex())
    }

    /// A power cut may leave an empty file.
    pub fn has(&self, id: Id) -> bool {
        fs::metadata(self.path(id)).is_ok_and(|object| object.len() > 0)
    }

    /// The space taken since the last call.
    pub fn take_growth(&self) -> u64 {
        self.new_blocks.swap(0, Ordering::Relaxed) as u64 * BLOCK_BYTES
    }

    pub fn add(&self, source: &mut dyn Read, length: u64) -> io::Result<Id> {
        self.add_as(if length + 9 <= BLOCK_BYTES { PLAIN } else { DEFLATED }, source, length)
    }

    fn add_as(&self, kind: u8, source: &mut dyn Read, length: u64) -> io::Result<Id> {
        let mut staged = Staged::empty(&self.folder.join("new"), 0o600)?;
        let mut start = [&[kind][..], &length.to_le_bytes()].concat();
        let id = if kind == PLAIN {
            let id = Id::of_copy(source, length, &mut start)?;
            staged.file().write_all(&start).map(|()| id)?
        } else {
            staged.file().write_all(&start)?;
            let mut encoder = DeflateEncoder::new(staged.file(), Compression::fast());
            let id = Id::of_copy(source, length, &mut encoder)?;
            encoder.finish().map(|_| id)?
        };
        self.new_blocks.fetch_add(staged.file().stream_position()?.div_ceil(BLOCK_BYTES) as usize, Ordering::Relaxed);
        staged.commit_as(self.path(id)).map(|()| id)
    }

    /// It is mostly ids, which do not compress, and is read at every checkpoint.
    pub fn add_listing(&self, bytes: &[u8]) -> io::Result<Id> {
        let id = Id::of_copy(&mut { bytes }, bytes.len() as u64, &mut io::sink())?;
        if self.has(id) { Ok(id) } else { self.add_as(PLAIN, &mut { bytes }, bytes.len() as u64) }
    }

    pub fn sync(&self, id: Id) -> io::Result<()> {
        File::open(self.path(id))?.sync_data()
    }

    /// Fails, after the sink has had it all, if the content is not what was saved.
    pub fn copy(&self, id: Id, max_bytes: u64, sink: &mut dyn Write) -> io::Result<()> {
        match Self::unpack(File::open(self.path(id))?, max_bytes, sink) {
            Ok(found) if found == id => Ok(()),
            Err(error) if !is_damage(&error) => Err(error),
            _ => {
                // So that it can be saved anew.
                let _ = fs::remove_file(self.path(id));
                Err(io::Error::new(ErrorKind::InvalidData, "its saved copy is damaged"))
            }
        }
    }

    fn unpack(object: File, max_bytes: u64, sink: &mut dyn Write) -> io::Result<Id> {
        let (mut file, mut start) = (BufReader::new(object), [0; 9]);
        file.read_exact(&mut start)?;
        let [kind, length @ ..] = start;
        match u64::from_le_bytes(length) {
            length if length > max_bytes => Err(ErrorKind::FileTooLarge.into()),
            length if kind == DEFLATED => Id::of_copy(&mut DeflateDecoder::new(file), length, sink),
            length => Id::of_copy(&mut file, length, sink),
        }
    }

    pub fn read(&self, id: Id, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(id, max_bytes, &mut bytes).map(|()| bytes)
    }
}

/// Whether the bytes are at fault, and not the disk.
fn is_damage(error: &io::Error) -> bool {
    error.raw_os_error().is_none()
        && matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData)
}
