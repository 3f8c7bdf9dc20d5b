//! A PDF, as it is for a model that takes it, and else as text.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Content, Workspace};
use crate::{platform::files, protocol::Image};

/// Every later request uploads it again.
const MAX_SENT_BYTES: u64 = 2 << 20;
const MAX_TIME: Duration = Duration::from_secs(120);
const MAX_COMPLAINT_BYTES: usize = 1000;
const MAX_FILE_BYTES: u64 = 256 << 20;

pub fn is_pdf(start: &[u8]) -> bool {
    start.starts_with(b"%PDF-")
}

/// `None` if it is too large.
pub fn whole(file: &fs::File, size: u64) -> Result<Option<Content>> {
    let Some(bytes) = (size <= MAX_SENT_BYTES).then(|| files::read_limited(file, MAX_SENT_BYTES)).transpose()? else {
        return Ok(None);
    };
    let image = Image { media_type: Image::PDF.into(), base64: BASE64_STANDARD.encode(bytes) };
    Ok(Some(Content {
        text: format!("(a PDF of {size} bytes; read it with an offset for its text alone)"),
        image: Some(image),
    }))
}

impl Workspace {
    /// A file with its text. It is kept, since a long one is read a page at a time.
    pub(super) async fn pdf_text(&self, path: &Path) -> Result<PathBuf> {
        let status = fs::metadata(path)?;
        ensure!(
            status.len() <= MAX_FILE_BYTES,
            "it is over {} MiB; take out the pages that matter",
            MAX_FILE_BYTES >> 20
        );
        let stamp = files::digest_of(
            format!("{path:?} {} {}.{}", status.len(), status.mtime(), status.mtime_nsec()).as_bytes(),
        );
        let text = PathBuf::from(format!("{}{stamp:.16}.txt", self.spill.prefix().display()));
        if !text.exists() {
            let mut command = self.shell.helper(&["pdftotext"], "poppler", "poppler-utils")?;
            let (_, partial) = self.spill.create(".txt")?;
            command.args(["-layout", "-nopgbrk", "-enc", "UTF-8"]).args([path, &partial]);
            self.shell.run_helper(command, "", MAX_COMPLAINT_BYTES, MAX_TIME).await?;
            fs::rename(partial, &text)?;
        }
        ensure!(
            fs::metadata(&text)?.len() > 0,
            "it has no text, and may be a scan; pdftoppm turns its pages into images"
        );
        Ok(text)
    }
}
