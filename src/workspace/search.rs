//! Finding files by name and lines by content, past what ignore files exclude.

use std::{
    fmt::Write,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use grep_matcher::{LineMatchKind, LineTerminator, Match, Matcher, NoCaptures, NoError};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkBuilder;
use regex::bytes::{Regex, RegexBuilder};
use tokio_util::sync::CancellationToken;

use super::Workspace;
use crate::{
    platform::{
        files::{self, show},
        in_background,
    },
    protocol::clip,
};

/// A minified file is one line; only the part around the match is shown.
const MAX_LINE_BYTES: usize = 300;

/// The searcher holds one line at a time. A file with a longer one is reported as not searched.
const MAX_BUFFER_BYTES: usize = 8 << 20;

/// Takes the resolved folder being searched and a file in it.
pub type Filter = Arc<dyn Fn(&Path, &Path) -> bool + Send + Sync>;

pub struct Scope {
    pub path: PathBuf,
    /// Matches the path below `path`; without a slash, the file's name at any depth. A leading `!` excludes.
    pub glob: Option<String>,
    pub permits: Filter,
    pub max_bytes: usize,
    pub cancel: CancellationToken,
}

pub struct Query {
    pub pattern: String,
    pub ignore_case: bool,
    pub context_lines: usize,
}

pub struct Found {
    pub text: String,
    /// The text only says that there is nothing.
    pub is_empty: bool,
}

impl Workspace {
    pub async fn glob(&self, scope: Scope) -> Result<Found> {
        self.search(scope, |walk, listing| {
            for file in walk {
                if !listing.add(&file, "") {
                    break;
                }
            }
            Ok("No files match.")
        })
        .await
    }

    /// Paths below the root, one to a line, for as many files as the scope's size and its time allow.
    pub async fn file_names(&self, scope: Scope, time: Duration) -> Result<String> {
        let (max_bytes, deadline) = (scope.max_bytes, Instant::now() + time);
        in_background(move || {
            let (mut walk, mut names) = (Walk::new(scope)?, String::new());
            while let Some(file) = walk.next().filter(|_| names.len() < max_bytes && Instant::now() < deadline) {
                writeln!(names, "{}", show(&walk.root, &file))?;
            }
            Ok(names)
        })
        .await
    }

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
            let pattern = Pattern(regex?);
            let mut searcher = SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(MAX_BUFFER_BYTES))
                .before_context(query.context_lines)
                .after_context(query.context_lines)
                .build();
            let cancel = walk.cancel.clone();
            let (mut unread, mut found_files) = (Vec::new(), false);
            for file in walk {
                found_files = true;
                let sink = Lines { listing, file: &file, regex: &pattern.0 };
                let searched = files::open_regular(&file)
                    .and_then(|opened| searcher.search_reader(&pattern, Interruptible(opened, &cancel), sink));
                unread.extend(searched.is_err().then_some(file));
                if listing.is_full {
                    break;
                }
            }
            if let Some(first) = unread.first() {
                listing.notes.push(format!(
                    "{} file(s) could not be searched, such as {}.",
                    unread.len(),
                    show(&listing.workspace, first)
                ));
            }
            Ok(match &query.pattern {
                _ if !found_files => "There is no file to search; check path and glob.",
                pattern if pattern.contains(r"\|") => r"No matches. For alternatives write a|b, not a\|b.",
                pattern if pattern.contains(r"\n") || pattern.contains('\n') => {
                    "No matches. A match cannot span lines."
                }
                _ => "No matches.",
            })
        })
        .await
    }

    /// `work` fills the listing, and returns what to say if it stays empty.
    async fn search(
        &self,
        scope: Scope,
        work: impl FnOnce(&mut Walk, &mut Listing) -> Result<&'static str> + Send + 'static,
    ) -> Result<Found> {
        let named = scope.path.clone();
        let mut listing = Listing {
            workspace: self.root.clone(),
            text: String::new(),
            max_bytes: scope.max_bytes,
            is_full: false,
            notes: Vec::new(),
        };
        let search = move || {
            let mut walk = Walk::new(scope)?;
            let if_empty = work(&mut walk, &mut listing)?;
            ensure!(!walk.cancel.is_cancelled(), "interrupted");
            let is_empty = listing.text.is_empty();
            if listing.is_full {
                listing.notes.push("There is more; narrow the search.".into());
            } else if is_empty {
                listing.text = format!("{if_empty} Ignored files were skipped; name their folder to search it.\n");
            }
            if walk.withheld > 0 {
                listing.notes.push(format!("{} secret or denied file(s) were skipped.", walk.withheld));
            }
            listing.notes.iter().try_for_each(|note| writeln!(listing.text, "[{note}]"))?;
            Ok(Found { text: listing.text, is_empty })
        };
        in_background(search).await.map_err(|error| self.cannot("search", &named, error))
    }
}

/// The files of a scope, in the order of their names. Links are not followed, so none leads out of it.
struct Walk {
    entries: ignore::Walk,
    root: PathBuf,
    glob: Option<(GlobSet, bool)>,
    permits: Filter,
    cancel: CancellationToken,
    withheld: usize,
}

impl Walk {
    fn new(scope: Scope) -> Result<Self> {
        let root = files::resolve(&scope.path);
        if !root.is_dir() {
            files::open_regular(&root)?;
        }
        let compile = |glob: &str| {
            let (glob, wanted) = glob.strip_prefix('!').map_or((glob, true), |excluded| (excluded, false));
            // `*.ts,*.tsx`
            let alternatives = if glob.contains('{') { vec![glob] } else { glob.split(',').map(str::trim).collect() };
            let mut set = GlobSetBuilder::new();
            for glob in alternatives {
                let anchored =
                    if glob.contains('/') { glob.trim_start_matches("./").to_owned() } else { format!("**/{glob}") };
                let built = GlobBuilder::new(&anchored).literal_separator(true).build();
                set.add(built.map_err(|error| anyhow!("{glob} is not a valid glob: {}", error.kind()))?);
            }
            anyhow::Ok((set.build()?, wanted))
        };
        let glob = scope.glob.as_deref().filter(|_| root.is_dir()).map(compile).transpose()?;
        let entries = WalkBuilder::new(&root)
            .hidden(false)
            // Outside a repository `.gitignore` still counts; inside one, not those of the folders above it.
            .require_git(files::git_root(&root).is_some())
            .filter_entry(|entry| entry.file_name() != ".git")
            .sort_by_file_path(|a, b| a.as_os_str().cmp(b.as_os_str()))
            .build();
        Ok(Self { entries, root, glob, permits: scope.permits, cancel: scope.cancel, withheld: 0 })
    }
}

impl Iterator for Walk {
    type Item = PathBuf;

    fn next(&mut self) -> Option<PathBuf> {
        while !self.cancel.is_cancelled() {
            let Ok(entry) = self.entries.next()? else { continue };
            let is_wanted = |(glob, wanted): &(GlobSet, bool)| {
                glob.is_match(entry.path().strip_prefix(&self.root).unwrap_or(entry.path())) == *wanted
            };
            if entry.file_type().is_some_and(|kind| kind.is_file()) && self.glob.as_ref().is_none_or(is_wanted) {
                if (self.permits)(&self.root, entry.path()) {
                    return Some(entry.into_path());
                }
                self.withheld += 1;
            }
        }
        None
    }
}

struct Listing {
    workspace: PathBuf,
    text: String,
    max_bytes: usize,
    is_full: bool,
    notes: Vec<String>,
}

impl Listing {
    /// False once there is no more room.
    fn add(&mut self, file: &Path, detail: &str) -> bool {
        let line = format!("{}{detail}\n", show(&self.workspace, file));
        self.is_full = self.text.len() + line.len() > self.max_bytes;
        if !self.is_full {
            self.text.push_str(&line);
        }
        !self.is_full
    }
}

struct Lines<'a> {
    listing: &'a mut Listing,
    file: &'a Path,
    regex: &'a Regex,
}

impl Lines<'_> {
    fn add(&mut self, number: Option<u64>, separator: char, line: &[u8]) -> io::Result<bool> {
        let line = line.trim_ascii_end();
        let found = (line.len() > MAX_LINE_BYTES).then(|| self.regex.find(line)).flatten();
        let start = found.map_or(0, |found| found.start().saturating_sub(MAX_LINE_BYTES / 3));
        let end = line.len().min(start + MAX_LINE_BYTES);
        let text = String::from_utf8_lossy(&line[start..end]);
        let text = if end - start < line.len() {
            format!("...{}...", clip(text.trim_matches(char::REPLACEMENT_CHARACTER), MAX_LINE_BYTES))
        } else {
            text.into_owned()
        };
        Ok(self.listing.add(self.file, &format!("{separator}{}{separator}{text}", number.unwrap_or_default())))
    }
}

impl Sink for Lines<'_> {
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

    /// Only a candidate, since the match may run over several lines; the searcher checks its first line alone.
    fn find_candidate_line(&self, haystack: &[u8]) -> Result<Option<LineMatchKind>, NoError> {
        Ok(self.0.find(haystack).map(|found| LineMatchKind::Candidate(found.start())))
    }
}

/// Ends the search of a huge file when the user interrupts.
struct Interruptible<'a, R>(R, &'a CancellationToken);

impl<R: io::Read> io::Read for Interruptible<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}
