//! Ranking in two steps, both by BM25: files in the index, and then the passages of the best files, read afresh.

use std::{fmt::Write, ops::Range, path::PathBuf};

use anyhow::Result;

use super::{
    Index, is_sideline,
    outline::is_comment,
    source::{self, Source},
};
use crate::{
    platform::database,
    protocol::{
        clip,
        words::{identifiers, is_stop_word, ranking, relevance},
    },
};

/// Each is one more list to go through. A longer query is a paste.
const MAX_TERMS: usize = 32;
const MAX_QUERY_BYTES: usize = 4000;

/// Files taken from the index, files read, and files shown.
const CANDIDATES: usize = 100;
const FINALISTS: usize = 16;
const SHOWN: usize = 8;

/// Of a file's path, the names that it defines, and its text.
const FILE_RANK: &str = "bm25(terms, 6.0, 3.0, 1.0)";
const SIDELINE_WEIGHT: f32 = 0.6;
const PROSE_WEIGHT: f32 = 0.75;
/// Of a file's best passage, where the best file has 1.
const PASSAGE_WEIGHT: f32 = 0.5;
/// For defining the very name that is asked for.
const DEFINITION_BONUS: f32 = 1.0;

const MAX_PASSAGE_LINES: usize = 40;
const SHOWN_LINES: usize = 3;
const MAX_LINE_BYTES: usize = 160;

struct Finalist {
    path: PathBuf,
    source: Source,
    score: f32,
    passages: Vec<Passage>,
    /// The place of its best passage, and that one's score.
    best: Option<(usize, f32)>,
}

struct Passage {
    lines: Range<usize>,
    /// The line that defines its name.
    heading: Option<(usize, String)>,
}

/// Any of the query's words, each in quotes so that none is taken for FTS5's own syntax.
fn expression(query: &str) -> String {
    let mut terms = String::new();
    identifiers(clip(query, MAX_QUERY_BYTES)).for_each(|word| source::add_name(&mut terms, word));
    let has_others = !terms.split_whitespace().all(is_stop_word);
    let mut quoted = Vec::new();
    for term in terms.split_whitespace().filter(|term| !(has_others && is_stop_word(term))) {
        quoted.extend(Some(format!("\"{}\"", term.to_lowercase())).filter(|term| !quoted.contains(term)));
    }
    quoted[..quoted.len().min(MAX_TERMS)].join(" OR ")
}

impl Index<'_> {
    /// Ids and scores, the best first.
    pub(super) fn matching_files(&self, query: &str) -> Result<Vec<(i64, f32)>> {
        let Some(expression) = Some(expression(query)).filter(|text| !text.is_empty()) else { return Ok(Vec::new()) };
        let sql = format!("SELECT rowid, -{FILE_RANK} FROM terms(?) ORDER BY 2 DESC LIMIT {CANDIDATES}");
        Ok(self.database.prepare(&sql)?.query_map([expression], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    pub(super) fn search(&self, query: &str, max_bytes: usize) -> Result<String> {
        let mut finalists = self.finalists(query)?;
        rank_passages(&mut finalists, query)?;
        let top = |score: fn(&Finalist) -> f32| finalists.iter().map(score).fold(f32::MIN_POSITIVE, f32::max);
        let of_passage = |finalist: &Finalist| finalist.best.map_or(0.0, |(_, score)| score);
        let (top_file, top_passage) = (top(|finalist| finalist.score), top(of_passage));
        let score = |finalist: &Finalist| {
            let defines_it = finalist.passages.iter().any(|passage| passage.is_of(query));
            finalist.score / top_file * (1.0 + PASSAGE_WEIGHT * of_passage(finalist) / top_passage)
                + if defines_it { DEFINITION_BONUS } else { 0.0 }
        };
        let mut text = String::new();
        for place in ranking(&Vec::from_iter(finalists.iter().map(score))).into_iter().take(SHOWN) {
            let shown = finalists[place].show(query);
            text.extend((text.len() + shown.len() <= max_bytes).then_some(shown));
        }
        Ok(text)
    }

    fn finalists(&self, query: &str) -> Result<Vec<Finalist>> {
        let (mut paths, mut scores) = (Vec::new(), Vec::new());
        let wants_sidelines = is_sideline(query.as_ref());
        for (id, score) in self.matching_files(query)? {
            let path = self.path(id)?;
            let sql = "SELECT count(*) FROM symbols WHERE id = ?";
            let is_code: bool = self.database.query_row(sql, [id], |row| row.get(0))?;
            let weight = if is_sideline(&path) && !wants_sidelines { SIDELINE_WEIGHT } else { 1.0 };
            scores.push(score * weight * if is_code { 1.0 } else { PROSE_WEIGHT });
            paths.push(path);
        }
        let finalist = |place: usize| {
            let source = Source::read(&self.root.join(&paths[place]))?;
            let (path, score) = (paths[place].clone(), scores[place]);
            Some(Finalist { path, score, passages: passages(&source), source, best: None })
        };
        Ok(ranking(&scores).into_iter().filter_map(finalist).take(FINALISTS).collect())
    }
}

/// One starts at each definition, with the comments above it, and where the last has grown too long.
fn passages(source: &Source) -> Vec<Passage> {
    let lines: Vec<_> = source.text.lines().collect();
    let mut passages = vec![Passage { lines: 0..0, heading: None }];
    let mut definitions = source.definitions().into_iter().peekable();
    for at in 0..lines.len() {
        let Some(last) = passages.last_mut() else { break };
        let heading = definitions.next_if(|next| next.line == at).map(|found| (at, found.name.to_owned()));
        if heading.is_none() && last.lines.len() < MAX_PASSAGE_LINES {
            last.lines.end = at + 1;
            continue;
        }
        let is_its_comment = |above: &usize| heading.is_some() && is_comment(lines[*above].trim_ascii());
        last.lines.end -= last.lines.clone().rev().take_while(is_its_comment).count();
        let lines = last.lines.end..at + 1;
        passages.push(Passage { lines, heading });
    }
    passages
}

fn rank_passages(finalists: &mut [Finalist], query: &str) -> Result<()> {
    if finalists.is_empty() {
        return Ok(());
    }
    let database = database::open_in_memory()?;
    database.execute_batch(
        "CREATE VIRTUAL TABLE passages USING fts5(name, body, content = '', tokenize = 'porter ascii'); BEGIN",
    )?;
    let mut insert = database.prepare("INSERT INTO passages(rowid, name, body) VALUES (?, ?, ?)")?;
    let mut places = Vec::new();
    for (file, finalist) in finalists.iter().enumerate() {
        let lines: Vec<_> = finalist.source.text.lines().collect();
        for (place, Passage { lines: own, heading }) in finalist.passages.iter().enumerate() {
            let mut name = String::new();
            heading.iter().for_each(|(_, defined)| source::add_name(&mut name, defined));
            insert.execute((places.len() as i64, name, source::terms(&lines[own.clone()].join("\n"))))?;
            places.push((file, place));
        }
    }
    let mut ranked = database.prepare("SELECT rowid, -bm25(passages, 4.0, 1.0) FROM passages(?) ORDER BY 2 DESC")?;
    for row in ranked.query_map([expression(query)], |row| <(u32, f32)>::try_from(row))? {
        let (id, score) = row?;
        let (file, place) = places[id as usize];
        finalists[file].best.get_or_insert((place, score));
    }
    Ok(())
}

impl Passage {
    fn is_of(&self, query: &str) -> bool {
        self.heading.as_ref().is_some_and(|(_, name)| name == query.trim().trim_end_matches("()"))
    }
}

impl Finalist {
    fn show(&self, query: &str) -> String {
        let best = self.passages.iter().find(|passage| passage.is_of(query));
        let Some(passage) = best.or(self.best.map(|(place, _)| &self.passages[place])) else {
            return format!("{}\n", self.path.display());
        };
        let Range { start, end } = passage.lines;
        let lines: Vec<_> = self.source.text.lines().take(end).skip(start).collect();
        let scores = relevance(query, &lines);
        let matching = ranking(&scores).into_iter().filter(|at| scores[*at] > 0.0).take(SHOWN_LINES);
        let shown: Vec<_> = matching.chain(passage.heading.as_ref().map(|(line, _)| line - start)).collect();
        let mut text = format!("{}:{}-{end}\n", self.path.display(), start + 1);
        for (at, line) in lines.iter().enumerate().filter(|(at, _)| shown.contains(at)) {
            let _ = writeln!(text, "  {}: {}", start + at + 1, clip(line.trim(), MAX_LINE_BYTES));
        }
        text
    }
}
