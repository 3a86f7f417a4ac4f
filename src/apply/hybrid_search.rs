//! One ranking of documents from their words' BM25 scores and their codes' nearness.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::Hit;
use crate::named::named;
use crate::{Error, Result};

/// The words' part of a joint score. A short query's best documents get most of that part and a long query's get little
/// of it, so wording decides for a few typed words, and topic for a whole document.
const WORDS_SHARE: f64 = 0.9;

named! {
    /// What a search compares.
    SearchBy {
        /// The words and the codes together, or the codes alone if the index or the queries have no words.
        Both = "both",
        /// The words alone, by BM25.
        Words = "words",
        /// The codes alone.
        Codes = "codes",
    }
}

impl FromStr for SearchBy {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || Error::Data(format!("a search is by words, codes or both, not by {name:?}"));
        Self::ALL.iter().copied().find(|by| by.name() == name).ok_or_else(unknown)
    }
}

/// The `count` best of `hits`, best first. The earlier row wins a tie.
pub(crate) fn best(mut hits: Vec<Hit>, count: usize) -> Vec<Hit> {
    let best_first = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(a.row.cmp(&b.row));
    let mut best = if count < hits.len() { hits.select_nth_unstable_by(count, best_first).0.to_vec() } else { hits };
    best.sort_by(best_first);
    best
}

/// The `count` rows with the highest `scores` above 0.
pub(super) fn best_matches(scores: &[f64], count: usize) -> Vec<Hit> {
    let (mut hits, mut least) = (Vec::new(), 0.0);
    for (row, &score) in scores.iter().enumerate() {
        if score > least {
            hits.push(Hit { row, score });
            if hits.len() > count.saturating_mul(2) {
                hits = best(hits, count);
                least = hits.last().map_or(least, |last| last.score);
            }
        }
    }
    best(hits, count)
}

/// The `count` rows with the best joint scores, exactly as if all were scored.
///
/// `bm25` has each row's score and the most that one could have. `nearest` are the `count` rows of the highest
/// `similarity`, so they bound it for all others, and few of those need to be asked.
pub(super) fn join(
    (bm25, most): (&[f64], f64),
    nearest: &[Hit],
    mut similarity: impl FnMut(usize) -> Result<f64>,
    count: usize,
) -> Result<Vec<Hit>> {
    let per_point = if most > 0.0 { WORDS_SHARE / most } else { 0.0 };
    let joint = |row: usize, similarity: f64| per_point * bm25[row] + (1.0 - WORDS_SHARE) * similarity;
    let mut scored = BTreeMap::from_iter(nearest.iter().map(|hit| (hit.row, joint(hit.row, hit.score))));
    let mut ranking_with = |rows: Vec<usize>| {
        for row in rows {
            scored.insert(row, joint(row, similarity(row)?));
        }
        Result::Ok(best(scored.iter().map(|(&row, &score)| Hit { row, score }).collect(), count))
    };
    let likeliest = ranking_with(best_matches(bm25, count).iter().map(|hit| hit.row).collect())?;
    let needed = likeliest.get(count - 1).map_or(f64::NEG_INFINITY, |last| last.score);
    // A row without a code has the similarity 0.
    let bound = nearest.last().map_or(0.0, |last| last.score.max(0.0));
    ranking_with((0..bm25.len()).filter(|&row| bm25[row] > 0.0 && joint(row, bound) >= needed).collect())
}
