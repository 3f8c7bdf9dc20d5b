//! Changing a file: planned first, so that it can be shown, then put in place in one step.

use std::{
    fs::{self, File, Metadata},
    io::{ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{AccessFlags, access};

use super::{
    MAX_CHANGED_BYTES, Workspace,
    edit::{self, Edit, Matching, Text},
};
use crate::{
    config::REDACTED,
    platform::{
        device,
        files::{self, Staged},
    },
    protocol::{clip, counted},
};

const MAX_REPORTED_DIFF_BYTES: usize = 1500;
/// Each builds the file anew.
const MAX_EDITS: usize = 500;
/// Its bytes and its view, before and after, and room to grow.
const COPIES: u64 = 6;

const STALE: &str = "it has changed since you read it";

pub struct Change {
    named: PathBuf,
    target: PathBuf,
    before: Option<Original>,
    after: Text,
    /// What the model is told once it is done.
    report: String,
    /// It replaces a file that the model never read.
    is_blind: bool,
}

struct Original {
    text: Text,
    digest: String,
    /// `None` if the model has not read it.
    is_as_seen: Option<bool>,
}

impl Change {
    pub fn diff(&self) -> String {
        let (before, after) = self.texts();
        edit::diff(before, after)
    }

    pub(super) fn path(&self) -> &Path {
        &self.target
    }

    /// Before and after.
    pub(super) fn texts(&self) -> (&str, &str) {
        let before = self.before.as_ref().map(|original| &original.text).filter(|text| !text.is_binary());
        (before.map_or("", |text| &text.view), &self.after.view)
    }
}

impl Workspace {
    pub fn plan_write(&self, path: &Path, content: &str) -> Result<Change> {
        let plan = || {
            ensure!(
                !path.as_os_str().as_encoded_bytes().ends_with(b"/"),
                "the path ends in /; name a file, and its folders are created"
            );
            let target = files::resolve(path);
            let before = self.original(&target)?;
            let (bytes, verb) = match &before {
                Some(Original { is_as_seen: Some(false), .. }) => bail!("{STALE}; read it again first"),
                Some(original) => (edit::rewrite(&original.text, content)?, "Replaced"),
                None => (content.into(), "Created"),
            };
            let is_blind = before.as_ref().is_some_and(|original| {
                original.is_as_seen.is_none() && !original.text.bytes().is_empty() && original.text.bytes() != bytes
            });
            let mut report = format!("{verb} {} ({}).", self.show(path), counted(content.lines().count(), "line"));
            if before.as_ref().is_some_and(|original| original.text.has_crlf()) {
                report += " It keeps its CRLF line ends; to change those, use a command.";
            }
            checked(Change { named: path.into(), target, before, after: Text::new(bytes), report, is_blind })
        };
        plan().map_err(|error| self.cannot("write", path, error))
    }

    /// Each edit works on the result of the one before it.
    pub fn plan_edits(&self, path: &Path, edits: &[Edit]) -> Result<Change> {
        let plan = || {
            let target = files::resolve(path);
            let before = self.original(&target)?;
            ensure!(edits.len() <= MAX_EDITS, "there are over {MAX_EDITS} changes; send them in several calls");
            let creates = edits.first().is_some_and(|edit| edit.old.is_empty());
            ensure!(before.is_some() || creates, std::io::Error::from(ErrorKind::NotFound));
            let empty = Text::new(Vec::new());
            let original = before.as_ref().map_or(&empty, |original| &original.text);
            ensure!(!original.is_binary(), "it is a binary file");
            // Someone else's change survives an edit only if the edit is exact and in one place.
            let is_stale = before.as_ref().is_some_and(|original| original.is_as_seen == Some(false));
            ensure!(!is_stale || edits.iter().all(|edit| !edit.replace_all), "{STALE}; read it again first");
            let matching = if is_stale { Matching::Exact } else { Matching::Forgiving };

            let (mut after, mut lines, mut was_loose) = (None, Vec::new(), false);
            for (index, edit) in edits.iter().enumerate() {
                let edited = edit::apply(after.as_ref().unwrap_or(original), edit, matching).map_err(|error| {
                    let error = if edits.len() > 1 {
                        error.context(format!("no change was made, as change {} of {} fails", index + 1, edits.len()))
                    } else {
                        error
                    };
                    if is_stale { error.context(STALE) } else { error }
                })?;
                lines.extend(edited.lines);
                was_loose |= edited.was_loose;
                after = Some(Text::new(edited.bytes));
            }
            let mut report = match lines.as_slice() {
                [line] => format!("Edited {} at line {line}.", self.show(path)),
                lines => format!("Edited {} in {} places.", self.show(path), lines.len()),
            };
            let after = after.context("no change was given")?;
            report += if is_stale { " It has other changes since you read it, which were kept." } else { "" };
            if was_loose {
                let diff = edit::diff(&original.view, &after.view);
                report += &format!(
                    " old_text matched only with whitespace or quotes forgiven, so check the result:\n{}",
                    clip(&diff, MAX_REPORTED_DIFF_BYTES)
                );
            }
            checked(Change { named: path.into(), target, before, after, report, is_blind: false })
        };
        plan().map_err(|error| self.cannot("edit", path, error))
    }

    fn original(&self, target: &Path) -> Result<Option<Original>> {
        let Some((file, metadata)) = open(target)? else { return Ok(None) };
        device::ensure_memory(metadata.len() * COPIES).context("change it with a command such as sed")?;
        let bytes = files::read_limited(file, MAX_CHANGED_BYTES)?;
        let digest = files::digest_of(&bytes);
        let is_as_seen = self.seen.borrow().get(target).map(|seen| *seen == digest);
        Ok(Some(Original { text: Text::new(bytes), digest, is_as_seen }))
    }

    /// Carries the change out, unless the file has changed since it was planned. Returns the report.
    pub fn commit(&self, change: &Change) -> Result<String> {
        let commit = || {
            let mut report = change.report.clone();
            if let Some(original) = change.before.as_ref().filter(|_| change.is_blind) {
                let (mut copy, path) = self.spill.create(".old").context("cannot keep a copy of it")?;
                copy.write_all(original.text.bytes()).context("cannot keep a copy of it")?;
                report += &format!(" You had not read the file that was there; a copy of it is in {}", path.display());
            }
            change.target.parent().map_or(Ok(()), fs::create_dir_all)?;
            let staged =
                Staged::new(&change.target, change.after.bytes(), if change.before.is_some() { 0o600 } else { 0o666 })?;
            // Checked last, after the slow flush, to leave another writer the least time.
            let now = open(&change.target)?;
            let digest = now.as_ref().map(|(file, _)| files::digest(file)).transpose()?;
            let is_same = digest.as_ref() == change.before.as_ref().map(|before| &before.digest);
            ensure!(
                is_same && files::resolve(&change.named) == change.target,
                "it changed while this call was waiting; read it again first"
            );
            if let Some((_, metadata)) = &now {
                staged.copy_owner_and_mode(metadata);
                report += if metadata.nlink() > 1 { " Its other hard links keep the old content." } else { "" };
            }
            staged.commit()?;
            // A file with changes that the model has not seen stays so, and `write` will still refuse it.
            if change.before.as_ref().is_none_or(|before| before.is_as_seen != Some(false)) {
                self.mark_seen(&change.target, files::digest_of(change.after.bytes()));
            }
            Ok(report)
        };
        commit().map_err(|error| self.cannot("write", &change.named, error))
    }
}

/// A file that may be changed, or `None` if there is none yet.
fn open(target: &Path) -> Result<Option<(File, Metadata)>> {
    let file = match files::open_regular(target) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let metadata = file.metadata()?;
    ensure!(
        metadata.len() <= MAX_CHANGED_BYTES,
        "it is larger than {} MiB; change it with a command such as sed",
        MAX_CHANGED_BYTES >> 20
    );
    // Renaming over it would get round that.
    access(target, AccessFlags::W_OK).map_err(|_| anyhow!("it is read-only"))?;
    Ok(Some((file, metadata)))
}

/// The model sees a mark in place of a key. Written back, it would destroy the key.
fn checked(change: Change) -> Result<Change> {
    let had_mark = change.before.as_ref().is_some_and(|before| before.text.view.contains(REDACTED));
    ensure!(
        had_mark || !change.after.view.contains(REDACTED),
        "{REDACTED} stands for a key that you cannot see; use edit, and leave that line alone"
    );
    Ok(change)
}
