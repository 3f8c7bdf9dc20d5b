//! Bringing a folder or an archive into a new folder. Every file goes through `Target`, which makes no link.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::{DeflateDecoder, GzDecoder};
use rawzip::{CompressionMethod, ZipArchive};

use crate::{config::plugins::within, platform::files};

pub const MAX_BYTES: u64 = 128 << 20;
const MAX_FILES: usize = 20_000;
const MAX_DEPTH: usize = 40;
/// What an archive tool, git or Python keeps for itself.
const SKIPPED: [&str; 4] = [".git", "__pycache__", "__MACOSX", ".DS_Store"];

struct Target<'a> {
    folder: &'a Path,
    bytes: u64,
    entries: usize,
}

impl Target<'_> {
    fn count(&mut self) -> Result<()> {
        self.entries += 1;
        ensure!(self.entries <= MAX_FILES, "it has more than {MAX_FILES} files");
        Ok(())
    }

    fn put(&mut self, name: &str, mode: u32, content: &mut dyn Read) -> Result<()> {
        let path =
            within(self.folder, name).with_context(|| format!("its file {name:.100} would lie outside its folder"))?;
        ensure!(name.split('/').count() <= MAX_DEPTH, "its folders are nested too deeply");
        if name.split('/').any(|part| SKIPPED.contains(&part)) {
            return Ok(());
        }
        // Each new folder takes a block of the disk.
        path.ancestors().skip(1).take_while(|folder| !folder.exists()).try_for_each(|_| self.count())?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(if mode & 0o100 == 0 { 0o644 } else { 0o755 })
            .open(path);
        let mut file = file.with_context(|| format!("cannot create {name:.100}"))?;
        self.bytes += io::copy(&mut content.take(MAX_BYTES - self.bytes + 1), &mut file)?;
        ensure!(self.bytes <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
        Ok(())
    }

    /// A link counts as what it leads to, which must lie below `top`.
    fn copy(&mut self, from: &Path, name: &str, top: &Path) -> Result<()> {
        self.count()?;
        let from = files::resolve(from);
        ensure!(from.starts_with(top), "its link {name:.100} leads out of it");
        match from.metadata() {
            Ok(status) if status.is_file() => {
                self.put(name, status.permissions().mode(), &mut files::open_regular(&from)?)
            }
            Ok(status) if status.is_dir() => {
                fs::read_dir(&from)?.try_for_each(|entry| match entry?.file_name().to_str() {
                    Some(own) if SKIPPED.contains(&own) => Ok(()),
                    Some(_) if name.split('/').count() > MAX_DEPTH => bail!("its links lead in a circle"),
                    Some(own) => self.copy(&from.join(own), &format!("{name}/{own}"), top),
                    None => bail!("a name in {name:.100} is not UTF-8"),
                })
            }
            _ => Ok(()),
        }
    }

    fn tar(&mut self, stream: &mut dyn Read) -> Result<()> {
        // Names and skipped entries expand too.
        for entry in tar::Archive::new(stream.take(MAX_BYTES + (32 << 20))).entries()? {
            let mut entry = entry.context("it is damaged, too large, or no archive")?;
            let (name, kind) = (entry.path()?.to_string_lossy().into_owned(), entry.header().entry_type());
            self.count()?;
            ensure!(!kind.is_symlink() && !kind.is_hard_link(), "{name:.100} is a link, which an archive may not hold");
            if kind.is_file() {
                self.put(&name, entry.header().mode()?, &mut entry)?;
            }
        }
        Ok(())
    }

    fn zip(&mut self, file: File) -> Result<()> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipArchive::from_file(file, &mut buffer)?;
        let mut entries = archive.entries(&mut buffer);
        while let Some(header) = entries.next_entry()? {
            let (name, mode) = (String::from_utf8_lossy(header.file_path().as_ref()).replace('\\', "/"), header.mode());
            self.count()?;
            ensure!(!mode.is_symlink(), "{name:.100} is a link, which an archive may not hold");
            let entry = archive.get_entry(header.wayfinder())?;
            let content: Box<dyn Read> = match header.compression_method() {
                _ if name.ends_with('/') => continue,
                CompressionMethod::STORE => Box::new(entry.reader()),
                CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.reader())),
                _ => bail!("{name:.100} is packed in an unusual way; pack it again with zip"),
            };
            self.put(&name, mode.value(), &mut entry.verifying_reader(content))?;
        }
        Ok(())
    }
}

/// `from` lies in `top`.
pub fn copy(from: &Path, top: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    Target { folder: to, bytes: 0, entries: 0 }.copy(from, ".", &files::resolve(top))
}

/// `start` is the file's first block. Returns where its content starts, which is below a lone folder.
pub fn unpack(start: &[u8], mut file: File, to: &Path) -> Result<PathBuf> {
    fs::create_dir_all(to)?;
    let mut target = Target { folder: to, bytes: 0, entries: 0 };
    match start {
        [b'P', b'K', ..] => target.zip(file)?,
        [0x1f, 0x8b, ..] => target.tar(&mut GzDecoder::new(file))?,
        _ if start.get(257..262) == Some(b"ustar") => target.tar(&mut file)?,
        _ => bail!("it is no zip, tar or tar.gz archive"),
    }
    let is_part = |path: &Path| {
        ["skills", "commands", "agents", "hooks", ".claude-plugin"].iter().any(|name| path.ends_with(name))
    };
    Ok(match fs::read_dir(to)?.flatten().map(|entry| entry.path()).collect::<Vec<_>>().as_slice() {
        [lone] if lone.is_dir() && !is_part(lone) => lone.clone(),
        _ => to.into(),
    })
}

/// Of the names, contents and executable bits of its files, however they were packed.
pub fn digest(folder: &Path) -> Result<String> {
    let (mut lines, mut open) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(path) = open.pop() {
        let status = path.symlink_metadata()?;
        if status.is_dir() {
            open.extend(
                fs::read_dir(&path)?
                    .flatten()
                    .map(|entry| entry.path())
                    .filter(|path| !SKIPPED.iter().any(|name| path.ends_with(name))),
            );
        } else {
            let (name, kind) = (
                path.strip_prefix(folder)?.display(),
                if status.permissions().mode() & 0o100 == 0 { '-' } else { 'x' },
            );
            lines.push(format!("{name}\0{kind}{}\n", files::digest(files::open_regular(&path)?)?));
        }
    }
    lines.sort_unstable();
    Ok(files::digest_of(lines.concat().as_bytes()))
}
