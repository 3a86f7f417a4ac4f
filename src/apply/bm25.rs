//! How well each document's words match a query's.

use super::postings::{Posting, Postings, Terms};

/// BM25's usual `k1` and `b`: how soon repeats of a word stop counting, and how much a document's length does.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// The places of a document's opening, where its title and its summary stand, and how many times a word counts there.
const OPENING: u128 = (1 << 50) - 1;
const OPENING_WEIGHT: f64 = 3.0;
/// What two of the query's words count as when they stand side by side, beside a single word's 1.
const PAIR_WEIGHT: f64 = 0.15;

/// BM25, with the inverse document frequency that is never negative.
pub(super) struct Bm25<'a> {
    postings: &'a Postings,
    /// For each row, the count at which a word gets half of its most.
    halfway: Vec<f64>,
    /// Whether openings and pairs count more, which they do not in plain BM25.
    heeds_places: bool,
}

impl<'a> Bm25<'a> {
    pub fn new(postings: &'a Postings, heeds_places: bool) -> Self {
        let lengths = postings.lengths.iter().copied().map(f64::from);
        let mean = lengths.clone().sum::<f64>().max(1.0) / postings.lengths.len() as f64;
        let halfway = lengths.map(|length| SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / mean));
        Self { postings, halfway: halfway.collect(), heeds_places }
    }

    /// Each row's score, and the most that any document could get for these `terms`.
    pub fn scores(&self, terms: &Terms) -> (Vec<f64>, f64) {
        let (mut scores, mut most) = (vec![0.0; self.halfway.len()], 0.0);
        let list = |term: &String| self.postings.lists.get(term).map_or(&[][..], Vec::as_slice);
        for (term, &repeats) in &terms.counts {
            most += self.add(list(term), repeats.into(), &mut scores);
        }
        for [first, second] in terms.phrase.array_windows().filter(|_| self.heeds_places) {
            // Else "of the" would make a hit of a document that has nothing to do with the query.
            if terms.counts.contains_key(first) || terms.counts.contains_key(second) {
                most += self.add(&side_by_side(list(first), list(second)), PAIR_WEIGHT, &mut scores);
            }
        }
        (scores, most)
    }

    /// Adds one term's part to the `scores`, and gives the most that it could be.
    fn add(&self, list: &[Posting], weight: f64, scores: &mut [f64]) -> f64 {
        let most = weight * ((scores.len() as f64 + 1.0) / (list.len() as f64 + 0.5)).ln() * (SATURATION + 1.0);
        for &Posting { row, count, places } in list {
            let in_opening = if self.heeds_places { (places & OPENING).count_ones() } else { 0 };
            let count = f64::from(count) + (OPENING_WEIGHT - 1.0) * f64::from(in_opening);
            scores[row as usize] += most * count / (count + self.halfway[row as usize]);
        }
        if list.is_empty() { 0.0 } else { most }
    }
}

/// Where one word is known to follow another.
fn side_by_side(first: &[Posting], second: &[Posting]) -> Vec<Posting> {
    let places =
        |list: &[Posting], row| Some(list[list.binary_search_by_key(&row, |posting| posting.row).ok()?].places);
    let pair = |&Posting { row, .. }: &Posting| {
        let places = (places(first, row)? << 1) & places(second, row)?;
        (places != 0).then(|| Posting { row, count: places.count_ones(), places })
    };
    let shorter = if first.len() < second.len() { first } else { second };
    shorter.iter().filter(|posting| posting.places != 0).filter_map(pair).collect()
}
