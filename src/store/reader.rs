//! Reading a log. It is read from its end, so that a session costs what it holds now, not what it ever held.

use std::{
    fs::File,
    ops::{ControlFlow, Range},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{
    State,
    entry::{Entry, Header, Line, VERSION},
    lines::{self, Backward, Forward},
};
use crate::{platform::files, protocol::json};

pub struct Reader<'a> {
    file: &'a File,
    /// `None` if the first line is damaged.
    pub header: Option<Header>,
    /// The lines after the first.
    pub body: Range<u64>,
    /// Where the lines start that could not be read.
    pub damaged: Vec<u64>,
    pub last_id: u64,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a File) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let mut lines = Forward::new(file, 0)?;
        let text = files::decode(&lines.line()?);
        if let Ok(Versioned { version }) = json::parse(&text) {
            ensure!(version <= VERSION, "a newer termigo wrote it (format {version}); update termigo");
        }
        let header = json::parse(&text).ok();
        // Whatever stands there may be an entry.
        let start = if header.is_some() { lines.end } else { 0 };
        Ok(Self { file, header, body: start..file.metadata()?.len(), damaged: Vec::new(), last_id: 0 })
    }

    /// Leaves out a last line that a kill has torn, and that so was never acted on.
    pub fn drop_torn_line(&mut self) -> Result<()> {
        if let Some((place, bytes)) = Backward::new(self.file, self.body.clone()).previous()?
            && !bytes.ends_with(b"\n")
            && serde_json::from_slice::<Line<IgnoredAny>>(&bytes).is_err()
        {
            self.body.end = place.start;
        }
        Ok(())
    }

    /// Visits the entry `wanted` and its ancestors. A parent always has a lower id, so where one is lost to damage the
    /// line before it stands in.
    fn climb<E: DeserializeOwned>(
        &mut self,
        mut wanted: u64,
        mut visit: impl FnMut(Range<u64>, E) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut lines = Backward::new(self.file, self.body.clone());
        while let Some((place, bytes)) = lines.previous()? {
            let Ok(line) = serde_json::from_slice::<Line<E>>(&bytes) else {
                self.damaged.extend((!bytes.trim_ascii().is_empty()).then_some(place.start));
                continue;
            };
            self.last_id = self.last_id.max(line.id);
            if line.id <= wanted {
                wanted = line.parent;
                if visit(place, line.entry).is_break() || wanted == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    /// As it was after that entry.
    pub fn state(&mut self, at: u64) -> Result<State> {
        let mut entries = Vec::new();
        self.climb(at, |_, entry: Entry| {
            let flow =
                if matches!(entry, Entry::Compacted(_)) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
            entries.push(entry);
            flow
        })?;
        let mut state = State::default();
        entries.into_iter().rev().for_each(|entry| state.apply(entry));
        Ok(state)
    }

    pub fn damage(&self, path: &Path) -> Option<String> {
        let (count, name) = (self.damaged.len(), path.display());
        self.damaged.last().map(|first| format!("skipped {count} damaged line(s) of {name}, the first at byte {first}"))
    }
}

/// Visits all of a session's entries in order, also those from before a compaction, but not those that were undone.
/// Another termigo may have it open. Returns what the user should know of damage.
pub fn recount(path: &Path, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<Option<String>> {
    let cannot_open = || format!("cannot open {}", path.display());
    let file = files::open_regular(path).with_context(cannot_open)?;
    let (mut reader, mut places) = (Reader::new(&file).with_context(cannot_open)?, Vec::new());
    reader.drop_torn_line()?;
    reader.climb(u64::MAX, |place, _: IgnoredAny| {
        places.push(place);
        ControlFlow::Continue(())
    })?;
    for place in places.iter().rev() {
        match serde_json::from_slice::<Line<Entry>>(&lines::read_range(&file, place)?) {
            Ok(line) => visit(line.entry)?,
            Err(_) => reader.damaged.push(place.start),
        }
    }
    reader.damaged.sort_unstable_by(|a, b| b.cmp(a));
    Ok(reader.damage(path))
}
