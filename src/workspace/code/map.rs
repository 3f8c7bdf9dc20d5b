//! The files and definitions that matter most: PageRank over who mentions whose names, starting from the task.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    ops::Range,
    path::PathBuf,
};

use anyhow::Result;
use foldhash::fast::FixedState;

use super::{
    Index, is_sideline,
    source::{Source, symbols},
};
use crate::protocol::{
    clip, counted,
    words::{has_word, identifiers, is_stop_word, ranking, relevance},
};

/// A name that more files define says little about which is meant.
const MAX_DEFINERS: usize = 4;
/// Of each file, the strongest. It bounds the memory.
const MAX_LINKS: usize = 16;

/// A mention counts fully if the defining file's module is mentioned too, or the name is one of a kind.
const UNSURE_WEIGHT: f32 = 0.2;
const PLAIN_WORD_WEIGHT: f32 = 0.02;

const ROUNDS: usize = 20;
/// With a task, rank flows less far from where it starts.
const DAMPING: f32 = 0.85;
const TASK_DAMPING: f32 = 0.5;
const TASK_SHARE: f32 = 0.9;
const SIDELINE_WEIGHT: f32 = 0.2;

/// These tell what to do, and not where.
const ASKING: &str = "about add all code codebase continue describe explain find fix give go help look main make map most overview please project repo repository show structure tell understand use work works";

const SHOWN_DEFINITIONS: usize = 6;
const MAX_SIGNATURE_BYTES: usize = 100;
/// The rest names more files, without their definitions.
const DETAILED_SHARE: f32 = 0.8;
const MAX_LISTED: usize = 400;

/// Files go by their place in `ids`.
#[derive(Default)]
struct Graph {
    ids: Vec<i64>,
    modules: Vec<u32>,
    /// Sorted. The symbol is in the upper half, and the file that defines it in the lower.
    definitions: Vec<u64>,
    /// Where in those each value of a symbol's upper half starts. It spares millions of searches through all of them.
    shelves: Vec<u32>,
    /// For each definition, how much others mention it.
    demand: Vec<f32>,
    /// From, to, and the share of the first one's rank.
    links: Vec<(u32, u32, f32)>,
}

fn key(symbol: u32, file: usize) -> u64 {
    u64::from(symbol) << 32 | file as u64
}

impl Graph {
    fn places_of(&self, symbol: u32) -> Range<usize> {
        let shelf = (symbol >> 16) as usize;
        let (start, end) = (self.shelves[shelf] as usize, self.shelves[shelf + 1] as usize);
        let below = |limit: u64| start + self.definitions[start..end].partition_point(|other| *other >> 32 < limit);
        below(symbol.into())..below(u64::from(symbol) + 1)
    }

    fn link(&mut self, from: usize, mentions: &[u8]) {
        let mentioned = HashSet::<_, FixedState>::from_iter(symbols(mentions));
        let mut weights = HashMap::<u32, f32, _>::with_hasher(FixedState::default());
        for symbol in symbols(mentions) {
            let places = self.places_of(symbol);
            let definers = &self.definitions[places.clone()];
            if definers.len() > MAX_DEFINERS || definers.contains(&key(symbol, from)) {
                continue;
            }
            for (at, to) in places.zip(definers.iter().map(|definition| *definition as u32)) {
                let is_imported = mentioned.contains(&self.modules[to as usize]);
                let weight = match (is_imported, symbol & 1 == 1) {
                    (true, false) => 1.0,
                    (false, false) if definers.len() == 1 => UNSURE_WEIGHT * 2.0,
                    (true, true) | (false, false) => UNSURE_WEIGHT,
                    (false, true) => PLAIN_WORD_WEIGHT,
                } / definers.len() as f32;
                self.demand[at] += weight;
                *weights.entry(to).or_default() += weight;
            }
        }
        let (targets, weights): (Vec<_>, Vec<_>) = weights.into_iter().unzip();
        let strongest = Vec::from_iter(ranking(&weights).into_iter().take(MAX_LINKS));
        // A file with only weak links passes on only a part of its rank.
        let total = strongest.iter().map(|at| weights[*at]).sum::<f32>() + 1.0;
        self.links.extend(strongest.iter().map(|at| (from as u32, targets[*at], weights[*at] / total)));
    }

    fn rank(&self, matches: &[(i64, f32)]) -> Vec<f32> {
        let (share, damping) = if matches.is_empty() { (0.0, DAMPING) } else { (TASK_SHARE, TASK_DAMPING) };
        let mut start = vec![(1.0 - share) / self.ids.len() as f32; self.ids.len()];
        // The few best matches count, and not the many that share a word.
        let sharpened = |score: f32| (score / matches[0].1).powi(6);
        let total: f32 = matches.iter().map(|(_, score)| sharpened(*score)).sum();
        for (id, score) in matches {
            self.ids.binary_search(id).into_iter().for_each(|file| start[file] += share * sharpened(*score) / total);
        }
        (0..ROUNDS).fold(start.clone(), |ranks, _| {
            let mut next = start.clone();
            for (from, to, weight) in &self.links {
                next[*to as usize] += damping * weight * ranks[*from as usize];
            }
            next
        })
    }

    fn outline(&self, file: usize, source: &Source, task: &str) -> String {
        let mut definitions = source.definitions();
        let mut seen = HashSet::new();
        definitions.retain(|definition| seen.insert(definition.name));
        let names: Vec<_> = definitions.iter().map(|definition| definition.name).collect();
        let score = |(name, relevance): (&&str, f32)| {
            let place = self.definitions.binary_search(&key(source.symbol(name), file));
            place.map_or(0.0, |place| self.demand[place].ln_1p()) + relevance
        };
        let shown = ranking(&Vec::from_iter(names.iter().zip(relevance(task, &names)).map(score)));
        let lines: Vec<_> = shown.iter().take(SHOWN_DEFINITIONS).map(|at| definitions[*at].line).collect();
        let signature = |(at, line): (usize, &str)| {
            let signature = line.trim().trim_end_matches(['{', ':', ' ']);
            format!("  {}: {}\n", at + 1, clip(signature, MAX_SIGNATURE_BYTES))
        };
        source.text.lines().enumerate().filter(|(at, _)| lines.contains(at)).map(signature).collect()
    }
}

impl Index<'_> {
    fn each_list(&self, column: &str, mut take: impl FnMut(usize, i64, &[u8])) -> Result<()> {
        let mut statement = self.database.prepare(&format!("SELECT id, {column} FROM symbols ORDER BY id"))?;
        let (mut rows, mut file) = (statement.query([])?, 0);
        while let Some(row) = rows.next()? {
            take(file, row.get(0)?, row.get_ref(1)?.as_blob()?);
            file += 1;
        }
        Ok(())
    }

    fn graph(&self) -> Result<Graph> {
        let mut graph = Graph::default();
        self.each_list("defines", |file, id, defines| {
            graph.ids.push(id);
            graph.modules.push(symbols(defines).next().unwrap_or_default());
            graph.definitions.extend(symbols(defines).skip(1).map(|symbol| key(symbol, file)));
        })?;
        graph.definitions.sort_unstable();
        graph.definitions.dedup();
        graph.shelves =
            (0..=1 << 16).map(|shelf| graph.definitions.partition_point(|other| other >> 48 < shelf) as u32).collect();
        graph.demand.resize(graph.definitions.len(), 0.0);
        self.each_list("mentions", |file, _, mentions| graph.link(file, mentions))?;
        Ok(graph)
    }

    fn best_files(&self, graph: &Graph, matches: &[(i64, f32)]) -> Result<Vec<(usize, PathBuf)>> {
        let (ranks, mut files, mut scores) = (graph.rank(matches), Vec::new(), Vec::new());
        for file in ranking(&ranks).into_iter().take(MAX_LISTED) {
            let path = self.path(graph.ids[file])?;
            scores.push(ranks[file] * if is_sideline(&path) { SIDELINE_WEIGHT } else { 1.0 });
            files.push((file, path));
        }
        Ok(ranking(&scores).into_iter().map(|place| files[place].clone()).collect())
    }

    pub(super) fn map(&self, task: &str, max_bytes: usize) -> Result<String> {
        let task =
            Vec::from_iter(identifiers(task).filter(|word| !has_word(ASKING, word) && !is_stop_word(word))).join(" ");
        let (graph, matches) = (self.graph()?, self.matching_files(&task)?);
        let central = self.best_files(&graph, &[])?;
        let near = if matches.is_empty() { Vec::new() } else { self.best_files(&graph, &matches)? };
        // Two for the task and then one for the whole, so that a vague task cannot hide the heart of the project.
        let (mut pairs, mut listed) = (near.chunks(2), HashSet::new());
        let files = central.iter().flat_map(|file| pairs.next().unwrap_or_default().iter().chain([file]));
        let (mut text, mut shown) = (String::new(), 0);
        for (file, path) in files.filter(|(file, _)| listed.insert(*file)) {
            let mut entry = format!("{}\n", path.display());
            if (text.len() as f32) < max_bytes as f32 * DETAILED_SHARE {
                let outline = Source::read(&self.root.join(path)).map(|source| graph.outline(*file, &source, &task));
                entry.extend(outline.filter(|outline| text.len() + entry.len() + outline.len() <= max_bytes));
            }
            if text.len() + entry.len() > max_bytes {
                break;
            }
            text += &entry;
            shown += 1;
        }
        if shown < graph.ids.len() {
            write!(text, "[And {}.]", counted(graph.ids.len() - shown, "more source file"))?;
        }
        Ok(text)
    }
}
