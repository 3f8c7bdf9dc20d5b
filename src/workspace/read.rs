//! Reading a file, folder or image of any size, with an answer of bounded size.

use std::{
    fmt::Write,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio_util::sync::CancellationToken;

use super::{MAX_CHANGED_BYTES, Workspace, image, pdf};
use crate::{
    platform::{files, in_background},
    protocol::{Image, clip},
};

const BUFFER_BYTES: usize = 32 << 10;
const SNIFFED_BYTES: u64 = 8 << 10;
const MAX_LISTED_ENTRIES: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Page {
    /// Counted from 1.
    pub first_line: u64,
    pub max_lines: u64,
    pub max_bytes: usize,
    /// A PDF may be given as it is.
    pub takes_pdf: bool,
}

pub struct Content {
    pub text: String,
    pub image: Option<Image>,
}

impl Workspace {
    pub async fn read(&self, path: &Path, page: Page, cancel: &CancellationToken) -> Result<Content> {
        let resolved = files::resolve(path);
        let read = |target: PathBuf| {
            let cancel = cancel.clone();
            in_background(move || read(&target, page, &cancel))
        };
        let with_pdfs = async {
            match read(resolved.clone()).await? {
                Found::Content(content, digest) => Ok((content, digest)),
                Found::Pdf => {
                    let text = cancel.run_until_cancelled(self.pdf_text(&resolved)).await.context("interrupted")??;
                    let Found::Content(content, _) = read(text).await? else { bail!("its text is a PDF again") };
                    Ok((content, None))
                }
            }
        };
        let (content, digest) = with_pdfs.await.map_err(|error| self.cannot("read", path, error))?;
        if let Some(digest) = digest {
            self.mark_seen(&resolved, digest);
        }
        Ok(content)
    }

    /// Words a failure for the model, with a likely name where the file is missing.
    pub(super) fn cannot(&self, verb: &str, path: &Path, error: anyhow::Error) -> anyhow::Error {
        let shown = self.show(path);
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::NotFound) {
            return error.context(format!("cannot {verb} {shown}"));
        }
        if path.is_symlink() {
            return anyhow!("{shown} is a link to {}, which does not exist.", self.show(&files::resolve(path)));
        }
        let wanted = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let siblings = path
            .parent()
            .and_then(|folder| fs::read_dir(folder).ok())
            .into_iter()
            .flatten()
            .flatten()
            .take(MAX_LISTED_ENTRIES);
        let likeness = |entry: &fs::DirEntry| {
            (strsim::jaro_winkler(&wanted, &entry.file_name().to_string_lossy().to_lowercase()) * 100.0) as u8
        };
        match siblings.map(|entry| (likeness(&entry), entry.path())).max().filter(|(likeness, _)| *likeness >= 85) {
            Some((_, similar)) => anyhow!("{shown} does not exist. Did you mean {}?", self.show(&similar)),
            None => {
                anyhow!("{shown} does not exist. Paths start from {}; glob finds files by name.", self.root.display())
            }
        }
    }
}

enum Found {
    /// With the file's digest, if it is one that could be changed.
    Content(Content, Option<String>),
    /// It must be turned into text first.
    Pdf,
}

fn read(path: &Path, page: Page, cancel: &CancellationToken) -> Result<Found> {
    if path.is_dir() {
        let listing = list(path)?;
        return Ok(Found::Content(
            Content { text: paginate(listing.as_bytes(), page, None, cancel)?, image: None },
            None,
        ));
    }
    let mut file = files::open_regular(path)?;
    let size = file.metadata()?.len();
    // The digest comes first: should the file change in between, it then counts as changed since it was read.
    let digest = (size <= MAX_CHANGED_BYTES).then(|| files::digest((&file).take(MAX_CHANGED_BYTES))).transpose()?;
    let start = start_of(&mut file)?;
    if pdf::is_pdf(&start) {
        let whole = if page.takes_pdf { pdf::whole(&file, size)? } else { None };
        return Ok(whole.map_or(Found::Pdf, |content| Found::Content(content, None)));
    }
    if let Some(format) = image::format(&start) {
        let (image, text) = image::prepare(file, format)?;
        return Ok(Found::Content(Content { text, image: Some(image) }, digest));
    }
    if files::decode(&start).contains('\0') {
        let text = format!("(a binary file of {size} bytes; inspect it with a command such as file or xxd)");
        return Ok(Found::Content(Content { text, image: None }, None));
    }
    let text = BufReader::with_capacity(
        BUFFER_BYTES,
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file),
    );
    let huge = (size > MAX_CHANGED_BYTES).then_some(size);
    Ok(Found::Content(Content { text: paginate(text, page, huge, cancel)?, image: None }, digest))
}

fn start_of(file: &mut File) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(SNIFFED_BYTES).read_to_end(&mut start)?;
    file.rewind()?;
    Ok(start)
}

fn list(folder: &Path) -> Result<String> {
    let name = |entry: fs::DirEntry| {
        format!("{}{}\n", entry.file_name().display(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<_> = fs::read_dir(folder)?.flatten().take(MAX_LISTED_ENTRIES + 1).map(name).collect();
    ensure!(
        names.len() <= MAX_LISTED_ENTRIES,
        "it has over {MAX_LISTED_ENTRIES} entries; use glob with a narrow pattern"
    );
    names.sort_unstable();
    Ok(names.concat())
}

/// `huge` is the size of a file whose lines are too many to count.
fn paginate(mut source: impl BufRead, page: Page, huge: Option<u64>, cancel: &CancellationToken) -> Result<String> {
    let skipped = skip_lines(&mut source, page.first_line - 1, cancel)?;
    let (mut text, mut line) = (String::new(), Vec::new());
    let mut last = skipped;
    let mut remark = "";
    // Lines taken from the source that are not shown.
    let mut held_back = 0;
    while last - skipped < page.max_lines {
        line.clear();
        if (&mut source).take(page.max_bytes as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let decoded = String::from_utf8_lossy(&line).replace("\r\n", "\n");
        if text.len() + decoded.len() <= page.max_bytes {
            text.push_str(&decoded);
            last += 1;
            continue;
        }
        if text.is_empty() {
            text.push_str(clip(&decoded, page.max_bytes));
            last += 1;
            remark = " The last line is cut; get the rest with cut -c or grep -o.";
        } else {
            held_back = 1;
        }
        if !line.ends_with(b"\n") && huge.is_none() {
            skip_lines(&mut source, 1, cancel)?;
        }
        break;
    }
    let (whole, has_more) = match huge {
        Some(size) => (format!("a file of {size} bytes"), held_back > 0 || !source.fill_buf()?.is_empty()),
        None => {
            let total = last + held_back + skip_lines(&mut source, u64::MAX, cancel)?;
            (total.to_string(), total > last)
        }
    };
    if text.is_empty() {
        ensure!(page.first_line == 1, "offset {} is past its end, at line {skipped}", page.first_line);
        return Ok("(empty)".into());
    }
    if has_more || skipped > 0 || !remark.is_empty() {
        let next = if has_more { format!(" Continue with offset={}.", last + 1) } else { String::new() };
        write!(text, "\n[Lines {}-{last} of {whole}.{remark}{next}]", skipped + 1)?;
    }
    Ok(text)
}

/// Returns how many lines there were to skip.
fn skip_lines(source: &mut impl BufRead, wanted: u64, cancel: &CancellationToken) -> Result<u64> {
    let (mut skipped, mut is_in_line) = (0, false);
    while skipped < wanted {
        (!cancel.is_cancelled()).then_some(()).context("interrupted")?;
        let buffer = source.fill_buf()?;
        if buffer.is_empty() {
            return Ok(skipped + u64::from(is_in_line));
        }
        let ends = memchr::memchr_iter(b'\n', buffer).count() as u64;
        let used = match wanted - skipped {
            left if left > ends => buffer.len(),
            left => memchr::memchr_iter(b'\n', buffer).nth(left as usize - 1).map_or(buffer.len(), |end| end + 1),
        };
        skipped = wanted.min(skipped + ends);
        is_in_line = buffer[used - 1] != b'\n';
        source.consume(used);
    }
    Ok(skipped)
}
