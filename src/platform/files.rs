//! File operations that also hold on Android: no hard links, and chmod may fail.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    },
    path::{Component, Path, PathBuf},
};

use nix::libc;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// The kernel's own bound, which ends a loop of links.
const MAX_LINKS: u32 = 40;

const STAGED: &str = ".termigo-";

/// Where an absolute path leads once every link is followed. Unlike `canonicalize` it works for a file that does not
/// exist yet and for a dangling link, which is where a write would land.
pub fn resolve(path: &Path) -> PathBuf {
    fn reversed(path: &Path) -> impl Iterator<Item = OsString> {
        path.components().rev().filter(|part| *part != Component::CurDir).map(|part| part.as_os_str().to_owned())
    }
    let mut pending: Vec<_> = reversed(path).collect();
    let mut resolved = PathBuf::new();
    let mut links = 0;
    while let Some(part) = pending.pop() {
        if part == ".." {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        if links < MAX_LINKS
            && let Ok(target) = fs::read_link(&resolved)
        {
            links += 1;
            resolved.pop();
            pending.extend(reversed(&target));
        }
    }
    resolved
}

/// The top of the git work tree that holds a folder.
pub fn git_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// Its patterns are all compiled, at a hundred times its size.
pub fn is_usable_ignore_file(path: &Path) -> bool {
    !path.metadata().is_ok_and(|file| file.len() > 1 << 20)
}

/// A path as the user would write it in `root`.
pub fn show(root: &Path, path: &Path) -> String {
    let shown = path.strip_prefix(root).unwrap_or(path);
    if shown.as_os_str().is_empty() { ".".into() } else { shown.display().to_string() }
}

/// Opens a regular file. A FIFO or a device is refused, since opening or reading one may never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file (a FIFO, socket or device)"));
    }
    open_without_waiting(path)
}

/// For a path that was a regular file a moment ago.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// When its content and when its inode last changed, in nanoseconds since 1970.
#[allow(clippy::useless_conversion, reason = "these are 32 bits wide on some targets")]
pub fn times(file: &libc::stat) -> (i64, i64) {
    let time = |seconds: i64, nanoseconds: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds);
    (time(file.st_mtime.into(), file.st_mtime_nsec.into()), time(file.st_ctime.into(), file.st_ctime_nsec.into()))
}

/// Reads to the end, or fails with `FileTooLarge` past `limit` bytes.
pub fn read_limited(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("larger than the limit of {} KiB", limit >> 10)));
    }
    bytes.shrink_to_fit();
    Ok(bytes)
}

pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The text of a file, or `None` if there is no such file.
pub fn read_text(path: &Path, limit: u64) -> io::Result<Option<String>> {
    match open_regular(path) {
        Ok(file) => Ok(Some(decode(&read_limited(file, limit)?))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

/// SHA-256, in hexadecimal.
pub fn digest(mut source: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 32 << 10];
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hex(&hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

pub fn digest_of(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

/// A file name that stands for a folder: recognizable, and different for every path.
pub fn name_for(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let plain: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(32).collect();
    format!("{plain}-{:.16}", digest_of(folder.as_os_str().as_bytes()))
}

/// For a failure to write in termigo's home.
pub fn unwritable_home(folder: &Path, error: &io::Error) -> anyhow::Error {
    let (folder, cause) = (folder.display(), error.kind());
    anyhow::anyhow!("cannot write to {folder} ({cause}); free some space, or set TERMIGO_HOME to a writable folder")
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates a file for the user's eyes only, with its folders, open for appending. Fails if it exists.
pub fn create_private(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), create_private_folder)?;
    OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(path)
}

/// Atomically writes one of termigo's own files, for the user's eyes only. A link to it stays a link.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = resolve(path);
    path.parent().map_or(Ok(()), create_private_folder)?;
    Staged::new(&path, bytes, 0o600)?.commit()
}

/// Atomically writes a file of the project's, which keeps its owner and mode. A link to it stays a link.
pub fn write_shared(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = resolve(path);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let staged = Staged::new(&path, bytes, 0o666)?;
    path.metadata().into_iter().for_each(|old| staged.copy_owner_and_mode(&old));
    staged.commit()
}

/// New content, safely on disk beside its target, which `commit` replaces in one step.
pub struct Staged {
    file: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    /// The umask applies to `mode`.
    pub fn new(target: &Path, bytes: &[u8], mode: u32) -> io::Result<Self> {
        let mut staged = Self::empty(target, mode)?;
        staged.file().write_all(bytes)?;
        staged.file().sync_data().map(|()| staged)
    }

    /// For the caller to fill, and to flush if the content exists nowhere else.
    pub fn empty(target: &Path, mode: u32) -> io::Result<Self> {
        let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
        let file =
            tempfile::Builder::new().prefix(STAGED).permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
        Ok(Self { file, target: target.to_owned() })
    }

    /// Removes what a killed termigo had staged in a folder, up to a time in seconds since 1970.
    pub fn sweep(folder: &Path, until: i64) {
        let is_staged = |entry: &fs::DirEntry| {
            let is_named_so =
                entry.file_name().as_bytes().strip_prefix(STAGED.as_bytes()).is_some_and(|rest| rest.len() == 6);
            is_named_so && entry.metadata().is_ok_and(|file| file.ctime() <= until)
        };
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_staged)
            .for_each(|it| _ = fs::remove_file(it.path()));
    }

    pub fn file(&mut self) -> &mut File {
        self.file.as_file_mut()
    }

    /// Best effort: shared storage has neither owners nor modes.
    pub fn copy_owner_and_mode(&self, original: &fs::Metadata) {
        let _ = fchown(self.file.as_file(), Some(original.uid()), Some(original.gid()));
        let _ = self.file.as_file().set_permissions(original.permissions());
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.persist(&self.target).map(drop).map_err(|failure| failure.error)
    }

    /// Under another name in the same folder.
    pub fn commit_as(self, target: PathBuf) -> io::Result<()> {
        Self { target, ..self }.commit()
    }
}

/// Locks the file until it is closed. False only if another process holds it: a filesystem without locks passes.
pub fn try_lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
}

/// Joins the holders of a file, which is created if need be, once nobody has it alone. `try_lock` then tells whether
/// any other is left.
pub fn lock_shared(path: &Path) -> io::Result<File> {
    lock(path, File::lock_shared)
}

/// Waits until it has the file alone.
pub fn lock_alone(path: &Path) -> io::Result<File> {
    lock(path, File::lock)
}

fn lock(path: &Path, take: fn(&File) -> io::Result<()>) -> io::Result<File> {
    let file = create_private(path).or_else(|_| File::open(path))?;
    while take(&file).is_err_and(|error| error.kind() == ErrorKind::Interrupted) {}
    Ok(file)
}
