//! Ranking names by how well a few typed letters match them.

use std::{cmp::Reverse, collections::BinaryHeap};

use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};

/// Up to `limit` items, the best first. A name that starts with the query beats one that only holds its letters, and
/// of two equal matches the shorter wins. An empty query keeps the order.
pub fn best_matches<T>(query: &str, items: impl Iterator<Item = T>, name: fn(&T) -> &str, limit: usize) -> Vec<T> {
    if query.trim().is_empty() {
        return items.take(limit).collect();
    }
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut letters) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    // The worst on top, with its place in `kept`.
    let (mut ranks, mut kept) = (BinaryHeap::new(), Vec::new());
    for (order, item) in items.enumerate() {
        let text = name(&item);
        let Some(score) = pattern.score(Utf32Str::new(text, &mut letters), &mut matcher) else { continue };
        let is_start = text.get(..query.len()).is_some_and(|start| start.eq_ignore_ascii_case(query));
        let rank = (Reverse((is_start, score)), text.len(), order);
        if kept.len() < limit {
            ranks.push((rank, kept.len()));
            kept.push(Some(item));
        } else if let Some(mut worst) = ranks.peek_mut().filter(|worst| rank < worst.0) {
            worst.0 = rank;
            kept[worst.1] = Some(item);
        }
    }
    ranks.into_sorted_vec().into_iter().filter_map(|(_, place)| kept[place].take()).collect()
}
