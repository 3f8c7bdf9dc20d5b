//! Finding lines by their content, on several cores, in the order of the files' names.

use std::{
    collections::BTreeMap,
    fmt::Write,
    io,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::Result;
use grep_matcher::{LineMatchKind, LineTerminator, Match, Matcher, NoCaptures, NoError};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use regex::bytes::{Regex, RegexBuilder};
use tokio_util::sync::CancellationToken;

use super::{
    Found, Workspace,
    walk::{Scope, Walk},
};
use crate::{
    platform::files::{self, show},
    protocol::clip,
};

/// A minified file is one line; only the part around the match is shown.
const MAX_LINE_BYTES: usize = 300;

/// A searcher holds one line at a time. A file with a longer one is reported as not searched.
const MAX_BUFFER_BYTES: usize = 8 << 20;

/// The files that a thread takes at once. A search of no more starts no thread.
const BATCH_FILES: usize = 64;
/// A phone's other cores are slow ones.
const MAX_THREADS: usize = 4;

pub struct Query {
    pub pattern: String,
    pub ignore_case: bool,
    pub context_lines: usize,
}

impl Workspace {
    pub async fn grep(&self, scope: Scope, query: Query) -> Result<Found> {
        self.search(scope, move |walk, listing| {
            let compile = |pattern: &str| {
                RegexBuilder::new(pattern).multi_line(true).crlf(true).case_insensitive(query.ignore_case).build()
            };
            // Models often search for code such as `main(` without escaping it.
            let regex = compile(&query.pattern).or_else(|_| {
                listing.notes.push(
                    "The pattern is not a valid regular expression, so it was searched for as plain text.".into(),
                );
                compile(&regex::escape(&query.pattern))
            });
            let hunt = Hunt {
                regex: regex?,
                context_lines: query.context_lines,
                workspace: &listing.workspace,
                max_bytes: listing.max_bytes,
                cancel: walk.cancel.clone(),
                shared: Mutex::new(Shared { walk, batches: 0, found: BTreeMap::new(), bytes: 0, unread: Vec::new() }),
            };
            let Shared { batches, found, unread, .. } = hunt.run();
            found.values().flat_map(|text| text.split_inclusive('\n')).all(|line| listing.add(line));
            if let Some(first) = unread.iter().min() {
                listing.notes.push(format!(
                    "{} file(s) could not be searched, such as {}: unreadable, or with a line over 8 MiB.",
                    unread.len(),
                    show(&listing.workspace, first)
                ));
            }
            Ok(match &query.pattern {
                _ if batches == 0 => "There is no file to search; check path and glob.",
                pattern if pattern.contains(r"\|") => r"No matches. For alternatives write a|b, not a\|b.",
                pattern if pattern.contains(r"\n") || pattern.contains('\n') => {
                    "No matches. A match cannot span lines."
                }
                _ => "No matches.",
            })
        })
        .await
    }
}

struct Hunt<'a, 'w> {
    regex: Regex,
    context_lines: usize,
    workspace: &'a Path,
    max_bytes: usize,
    cancel: CancellationToken,
    shared: Mutex<Shared<'w>>,
}

struct Shared<'w> {
    walk: &'w mut Walk,
    batches: usize,
    /// By batch. Every batch that is taken is finished, so the start of this does not depend on the threads' pace.
    found: BTreeMap<usize, String>,
    bytes: usize,
    unread: Vec<PathBuf>,
}

type Batch = (usize, Vec<PathBuf>);

impl<'w> Hunt<'_, 'w> {
    fn run(self) -> Shared<'w> {
        // Calls run together, but each search has threads with buffers of their own.
        static SEARCHING: Mutex<()> = Mutex::new(());
        let _alone = SEARCHING.lock();
        let first = self.next_batch();
        let has_more = first.as_ref().is_some_and(|(_, files)| files.len() == BATCH_FILES);
        let cores = has_more.then(thread::available_parallelism).and_then(Result::ok).map_or(1, usize::from);
        thread::scope(|threads| {
            for _ in 1..cores.min(MAX_THREADS) {
                // Without it, the search is only slower.
                let _ = thread::Builder::new().spawn_scoped(threads, || self.work(self.next_batch()));
            }
            self.work(first);
        });
        self.shared.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn shared(&self) -> MutexGuard<'_, Shared<'w>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_batch(&self) -> Option<Batch> {
        let mut shared = Some(self.shared()).filter(|shared| shared.bytes <= self.max_bytes)?;
        let files = Some(Vec::from_iter(shared.walk.take(BATCH_FILES))).filter(|files| !files.is_empty())?;
        shared.batches += 1;
        Some((shared.batches, files))
    }

    fn work(&self, mut batch: Option<Batch>) {
        let pattern = Pattern(self.regex.clone());
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_BUFFER_BYTES))
            .before_context(self.context_lines)
            .after_context(self.context_lines)
            .build();
        while let Some((number, files)) = batch {
            let (mut text, mut unread) = (String::new(), Vec::new());
            for file in files {
                if text.len() > self.max_bytes {
                    break;
                }
                let sink = Lines { hunt: self, text: &mut text, file: &file };
                let searched = files::open_without_waiting(&file)
                    .and_then(|opened| searcher.search_reader(&pattern, Interruptible(opened, &self.cancel), sink));
                unread.extend(searched.is_err().then_some(file));
            }
            if !(text.is_empty() && unread.is_empty()) {
                let mut shared = self.shared();
                shared.bytes += text.len();
                shared.found.insert(number, text);
                shared.unread.extend(unread);
            }
            batch = self.next_batch();
        }
    }
}

struct Lines<'a, 'h, 'w> {
    hunt: &'a Hunt<'h, 'w>,
    text: &'a mut String,
    file: &'a Path,
}

impl Lines<'_, '_, '_> {
    fn add(&mut self, number: Option<u64>, separator: char, line: &[u8]) -> io::Result<bool> {
        let line = line.trim_ascii_end();
        let found = (line.len() > MAX_LINE_BYTES).then(|| self.hunt.regex.find(line)).flatten();
        let start = found.map_or(0, |found| found.start().saturating_sub(MAX_LINE_BYTES / 3));
        let end = line.len().min(start + MAX_LINE_BYTES);
        let text = String::from_utf8_lossy(&line[start..end]);
        let text = if end - start < line.len() {
            format!("...{}...", clip(text.trim_matches(char::REPLACEMENT_CHARACTER), MAX_LINE_BYTES))
        } else {
            text.into_owned()
        };
        let (file, number) = (show(self.hunt.workspace, self.file), number.unwrap_or_default());
        let _ = writeln!(self.text, "{file}{separator}{number}{separator}{text}");
        Ok(self.text.len() <= self.hunt.max_bytes)
    }
}

impl Sink for Lines<'_, '_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.add(found.line_number(), ':', found.bytes())
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        self.add(near.line_number(), '-', near.bytes())
    }
}

/// Lets the searcher run the regex over whole buffers. grep-regex does the same, with all of Unicode's tables.
struct Pattern(Regex);

impl Matcher for Pattern {
    type Captures = NoCaptures;
    type Error = NoError;

    fn find_at(&self, haystack: &[u8], at: usize) -> Result<Option<Match>, NoError> {
        Ok(self.0.find_at(haystack, at).map(|found| Match::new(found.start(), found.end())))
    }

    fn new_captures(&self) -> Result<NoCaptures, NoError> {
        Ok(NoCaptures::new())
    }

    fn line_terminator(&self) -> Option<LineTerminator> {
        Some(LineTerminator::byte(b'\n'))
    }

    /// A match may run over several lines. Those are then tried one by one, and not each with all that follows it.
    fn find_candidate_line(&self, haystack: &[u8]) -> Result<Option<LineMatchKind>, NoError> {
        let Some(found) = self.0.find(haystack) else { return Ok(None) };
        let mut start = memchr::memrchr(b'\n', &haystack[..found.start()]).map_or(0, |end| end + 1);
        let inner = &haystack[found.start()..found.start() + found.len().saturating_sub(1)];
        for end in memchr::memchr_iter(b'\n', inner).map(|at| found.start() + at) {
            if self.0.is_match(&haystack[start..end]) {
                break;
            }
            start = end + 1;
        }
        Ok(Some(LineMatchKind::Candidate(start)))
    }
}

/// Ends the search of a huge file when the user interrupts.
struct Interruptible<'a, R>(R, &'a CancellationToken);

impl<R: io::Read> io::Read for Interruptible<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}
