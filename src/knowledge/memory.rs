//! `memory.md`: a list of facts. termigo signs the lines that the model writes, and only ever drops or rewrites
//! those. A line that somebody has written or edited has no valid signature, and so is theirs.

use std::{
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{
    passages::{Passage, passages},
    refuse_secrets,
};
use crate::{
    config::Redactor,
    platform::{files, today},
    protocol::{
        clip, gist,
        words::{matching, relevance},
    },
};

const MAX_FACT_BYTES: usize = 500;
/// Of the model's lines. The oldest make room.
const MAX_SIGNED: usize = 100;
const MAX_LESSONS: usize = 20;
/// With people's own lines.
const MAX_FILE_BYTES: usize = 256 << 10;
/// Each fact under a heading repeats it.
const MAX_SECTION_BYTES: usize = 100;

/// Of facts that are recalled with one prompt. A memory within this is recalled whole.
const RECALL_BYTES: usize = 2000;

pub const HEADING: &str = "# Memory\n\n";
const LESSON: &str = "Lesson: ";

pub struct Memory {
    pub path: PathBuf,
    pub is_global: bool,
    home: PathBuf,
}

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Fact {
    /// As it stands in the file.
    line: String,
    /// The heading that a person has put it under.
    section: String,
    /// Empty if it has none, as is the session.
    pub date: String,
    pub text: String,
    pub session: String,
    pub is_signed: bool,
}

impl Added {
    pub fn made_room(&self) -> String {
        self.dropped.iter().map(|old| format!("\nThis older one made room: {old}")).collect()
    }
}

fn signature(date: &str, text: &str) -> String {
    format!("{:.4}", files::digest_of(format!("{date} {text}").as_bytes()))
}

impl Fact {
    pub fn new(text: &str, is_lesson: bool, session: &str, redactor: &Redactor) -> Result<Self> {
        refuse_secrets(text, redactor)?;
        let text = gist(text.trim_start_matches(['-', ' ']), usize::MAX).replace("<!--", "<! --");
        ensure!(!text.is_empty(), "there is nothing to remember; give the fact");
        ensure!(
            text.len() <= MAX_FACT_BYTES,
            "a fact has at most {MAX_FACT_BYTES} bytes; shorten it, or make it a skill"
        );
        let text = if is_lesson && !starts_as_lesson(&text) { format!("{LESSON}{text}") } else { text };
        Ok(Self::written(today(), text, session, true))
    }

    /// For the user's own words.
    pub fn unsigned(self) -> Self {
        Self::written(self.date, self.text, &self.session, false)
    }

    /// For a fact that stands for older ones.
    pub fn with_origin_of(self, older: &Self) -> Self {
        Self::written(older.date.clone(), self.text, &older.session, true)
    }

    fn written(date: String, text: String, session: &str, is_signed: bool) -> Self {
        let remark = match (session, is_signed) {
            (_, true) => format!(" <!-- session {session} {} -->", signature(&date, &text)),
            ("", false) => String::new(),
            (_, false) => format!(" <!-- session {session} -->"),
        };
        Self {
            line: format!("- {date} {text}{remark}"),
            section: String::new(),
            date,
            text,
            session: session.into(),
            is_signed,
        }
    }

    /// Each with the numbers of its lines.
    fn all_in(text: &str) -> Vec<(Self, Range<usize>)> {
        let lines: Vec<_> = text.lines().collect();
        let parse = |Passage { section, range }| Some((Self::parse(&lines[range.clone()].join("\n"), section)?, range));
        passages(&lines).into_iter().filter_map(parse).collect()
    }

    fn parse(line: &str, section: &str) -> Option<Self> {
        let content = line.trim();
        let content = content.strip_prefix("- ").or(content.strip_prefix("* ")).unwrap_or(content).trim_start();
        let (content, remark) =
            content.strip_suffix(" -->").and_then(|it| it.rsplit_once(" <!-- session ")).unwrap_or((content, ""));
        let (session, signed) = remark.split_once(' ').unwrap_or((remark, ""));
        let is_date = |(date, _): &(&str, &str)| date.len() == 10 && date.split('-').map(str::len).eq([4, 2, 2]);
        let (date, text) = content.split_once(' ').filter(is_date).unwrap_or(("", content));
        let is_signed = signed == signature(date, text);
        let (line, date, session) = (line.trim_end().into(), date.into(), session.into());
        // termigo's dated lines stand at the end, under whichever heading is last.
        let is_general = !String::is_empty(&date) || section.eq_ignore_ascii_case("memory");
        let section = clip(if is_general { "" } else { section }, MAX_SECTION_BYTES).into();
        text.contains(char::is_alphanumeric).then(|| Self {
            line,
            section,
            date,
            text: text.into(),
            session,
            is_signed,
        })
    }

    pub fn is_lesson(&self) -> bool {
        starts_as_lesson(&self.text)
    }

    /// With where it came from.
    pub fn told(&self) -> String {
        if !self.section.is_empty() {
            return format!("{}: {}", self.section, self.text);
        }
        let session = (!self.session.is_empty()).then(|| format!("session {}", self.session));
        match Vec::from_iter(Some(self.date.clone()).filter(|date| !date.is_empty()).into_iter().chain(session))
            .join(", ")
        {
            origin if origin.is_empty() => self.text.clone(),
            origin => format!("{} ({origin})", self.text),
        }
    }
}

fn starts_as_lesson(text: &str) -> bool {
    text.get(..LESSON.len()).is_some_and(|start| start.eq_ignore_ascii_case(LESSON))
}

/// What adding facts came to.
#[derive(Default)]
pub struct Added {
    pub new: usize,
    /// The model's oldest, which made room.
    pub dropped: Vec<String>,
}

impl Memory {
    pub fn global(home: &Path) -> Self {
        Self { path: home.join("memory.md"), is_global: true, home: home.into() }
    }

    pub fn of_project(home: &Path, workspace: &Path) -> Self {
        let path = workspace.join(".termigo/memory.md");
        // In `$HOME` that folder is termigo's own.
        Self { is_global: path.parent() == Some(home), path, home: home.into() }
    }

    pub fn both(home: &Path, workspace: &Path) -> Vec<Self> {
        let project = Some(Self::of_project(home, workspace)).filter(|project| !project.is_global);
        project.into_iter().chain([Self::global(home)]).collect()
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} {}", self.path.display())
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        if self.path.symlink_metadata().is_err() {
            return Ok(Vec::new());
        }
        // A repository could otherwise have any file sent to the model, or added to.
        let is_safe = self.is_global || files::resolve(&self.path) == self.path;
        ensure!(is_safe, "{}: it is reached through a link; make it a file of the project's own", self.cannot("use"));
        let read = files::open_regular(&self.path).and_then(|file| files::read_limited(file, MAX_FILE_BYTES as u64));
        read.with_context(|| self.cannot("read"))
    }

    pub fn facts(&self) -> Result<Vec<Fact>> {
        Ok(Fact::all_in(&files::with_line_feeds(&files::decode(&self.bytes()?)))
            .into_iter()
            .map(|(fact, _)| fact)
            .collect())
    }

    pub fn add(&self, facts: &[Fact]) -> Result<Added> {
        let mut added = Added::default();
        self.change(|mut all| {
            let is_same = |one: &Fact, other: &Fact| one.text.to_lowercase() == other.text.to_lowercase();
            // What the user says too becomes theirs.
            let is_adopted =
                |known: &mut Fact| known.is_signed && facts.iter().any(|it| !it.is_signed && is_same(it, known));
            let (mut dropped, mut adopted) = (Vec::new(), Vec::from_iter(all.extract_if(.., is_adopted)));
            let before = all.len();
            for fact in facts {
                if all.iter().all(|known| !is_same(known, fact)) {
                    all.push(fact.clone());
                }
            }
            let new = all[before..].to_vec();
            for (is_lesson, room) in [(true, MAX_LESSONS), (false, MAX_SIGNED - MAX_LESSONS)] {
                let own = all.iter().rev().filter(|fact| fact.is_signed && fact.is_lesson() == is_lesson);
                dropped.extend(own.skip(room).cloned());
            }
            added = Added { new: new.len(), dropped: dropped.iter().map(|fact| fact.text.clone()).collect() };
            dropped.append(&mut adopted);
            (dropped, new)
        })?;
        Ok(added)
    }

    pub fn forget(&self, fact: &Fact) -> Result<()> {
        self.change(|_| (vec![fact.clone()], Vec::new()))
    }

    /// Returns where the file is kept as it was.
    pub fn replace(&self, old: Vec<Fact>, new: Vec<Fact>) -> Result<PathBuf> {
        let name = files::name_for(self.path.ancestors().nth(if self.is_global { 1 } else { 2 }).unwrap_or(&self.path));
        let (time, bytes) = (today(), self.bytes()?);
        let copy = self.home.join("memory-history").join(format!("{name}-{time}-{:.6}.md", files::digest_of(&bytes)));
        files::write_private(&copy, &bytes).map_err(|error| files::unwritable_home(&copy, &error))?;
        self.change(|_| (old, new)).map(|()| copy)
    }

    /// `plan` gets the facts as they are now, and gives those to drop and those to append. Other lines keep their bytes.
    fn change(&self, plan: impl FnOnce(Vec<Fact>) -> (Vec<Fact>, Vec<Fact>)) -> Result<()> {
        let _lock = self.lock();
        let bytes = self.bytes()?;
        let text = files::decode(&bytes);
        let plain = files::with_line_feeds(&text);
        let all = Fact::all_in(&plain);
        let (dropped, new) = plan(all.iter().map(|(fact, _)| fact.clone()).collect());
        if dropped.is_empty() && new.is_empty() {
            return Ok(());
        }
        let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
        let own = if is_utf16 { text.as_bytes() } else { &bytes };
        let lines = own.chunk_by(|byte, next| *byte != b'\n' && (*byte != b'\r' || *next == b'\n'));
        let gone: Vec<_> = all.iter().filter(|(fact, _)| dropped.contains(fact)).map(|(_, range)| range).collect();
        let kept =
            lines.enumerate().filter(|(at, _)| gone.iter().all(|range| !range.contains(at))).map(|(_, line)| line);
        let mut bytes = if bytes.is_empty() { HEADING.into() } else { kept.collect::<Vec<_>>().concat() };
        let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        bytes.extend(end.bytes().filter(|_| !plain.is_empty() && !plain.ends_with('\n')));
        bytes.extend(new.iter().flat_map(|fact| fact.line.bytes().chain(end.bytes())));
        ensure!(
            bytes.len() <= MAX_FILE_BYTES,
            "{}: it is full at {} KiB; shorten it",
            self.cannot("add to"),
            MAX_FILE_BYTES >> 10
        );
        self.write(&bytes).with_context(|| self.cannot("write"))
    }

    /// Two termigos may share a memory.
    fn lock(&self) -> Option<File> {
        files::lock_alone(&self.home.join("memory.lock")).ok()
    }

    fn write(&self, bytes: &[u8]) -> std::io::Result<()> {
        if self.is_global { files::write_private(&self.path, bytes) } else { files::write_shared(&self.path, bytes) }
    }
}

/// The lessons, within `lesson_bytes`, and the other facts that bear on the task.
pub fn recall<'a>(facts: &'a [Fact], task: &str, lesson_bytes: usize) -> Vec<&'a Fact> {
    let within =
        |mut room: usize| move |fact: &&Fact| room.checked_sub(fact.text.len()).inspect(|rest| room = *rest).is_some();
    let (lessons, others): (Vec<_>, Vec<_>) = facts.iter().partition(|fact| fact.is_lesson());
    let texts = Vec::from_iter(others.iter().map(|fact| format!("{} {}", fact.section, fact.text)));
    let scores = relevance(task, &Vec::from_iter(texts.iter().map(String::as_str)));
    let is_small = others.iter().map(|fact| fact.text.len()).sum::<usize>() <= RECALL_BYTES;
    let relevant = matching(&scores, is_small).map(|at| others[at]);
    lessons.into_iter().rev().filter(within(lesson_bytes)).chain(relevant.filter(within(RECALL_BYTES))).collect()
}
