//! An inverted index: the documents that each word is in, and their BM25 scores.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::data::Dataset;
#[cfg(feature = "files")]
use crate::data::{document_terms, query_terms};
use crate::{Error, Result};

/// BM25's usual `k1` and `b`: how soon repeats of a word stop counting, and how much a document's length does.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// So many words are a document's opening, where its title and its summary stand.
const OPENING: usize = 50;

/// All the words of an index's documents.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Postings {
    /// For each word, in the order of the rows. No list is empty.
    pub lists: BTreeMap<String, Vec<Posting>>,
    /// How many words each row has.
    pub lengths: Vec<u32>,
    /// The rows with none of the model's words, whose codes say nothing.
    pub uncoded: BTreeSet<usize>,
}

/// One word in one document.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Posting {
    pub row: u32,
    pub count: u32,
    /// How many of those are in the opening.
    pub in_opening: u32,
}

/// A query's words, and how often it has each.
pub(super) type Terms = BTreeMap<String, u32>;

/// Without the `files` feature there are no rules to split text by.
#[cfg(not(feature = "files"))]
fn document_terms(_: &str) -> Vec<String> {
    Vec::new()
}
#[cfg(not(feature = "files"))]
use document_terms as query_terms;

/// Whether `examples` are documents whose words can be told.
pub(super) fn are_documents(examples: &dyn Dataset) -> bool {
    cfg!(feature = "files") && examples.text(0).is_some()
}

/// Whether a document has none of the model's words.
pub(super) fn is_uncoded(examples: &dyn Dataset, row: usize) -> Result<bool> {
    let mut bytes = vec![0; examples.shape().values() * examples.encoding().bytes()];
    let zeros = bytes.clone();
    examples.read(row, 0, &mut bytes).map(|()| bytes == zeros)
}

pub(super) fn terms_of_query(text: &str) -> Terms {
    let mut terms = Terms::new();
    query_terms(text).into_iter().for_each(|term| *terms.entry(term).or_default() += 1);
    terms
}

impl Postings {
    /// Appends the rows of `examples`, with no words if they are no documents. After an error nothing has changed.
    pub fn add(&mut self, examples: &dyn Dataset) -> Result<()> {
        let first = self.lengths.len();
        if u32::try_from(first.saturating_add(examples.len())).is_err() {
            return Err(Error::Limit(format!("an index holds at most {} documents", u32::MAX)));
        }
        let uncoded = (0..examples.len()).map(|row| is_uncoded(examples, row)).collect::<Result<Vec<_>>>()?;
        self.uncoded.extend((first..).zip(uncoded).filter_map(|(row, is_uncoded)| is_uncoded.then_some(row)));
        for own in 0..examples.len() {
            let (terms, row) = (document_terms(examples.text(own).unwrap_or_default()), (first + own) as u32);
            self.lengths.push(terms.len() as u32);
            for (place, term) in terms.into_iter().enumerate() {
                let (list, in_opening) = (self.lists.entry(term).or_default(), u32::from(place < OPENING));
                match list.last_mut().filter(|last| last.row == row) {
                    Some(last) => (last.count, last.in_opening) = (last.count + 1, last.in_opening + in_opening),
                    None => list.push(Posting { row, count: 1, in_opening }),
                }
            }
        }
        Ok(())
    }

    /// Removes `rows`. Later ones move up.
    pub fn remove(&mut self, rows: Range<usize>) {
        let moved = |row: usize| (!rows.contains(&row)).then(|| if row < rows.start { row } else { row - rows.len() });
        self.lists.retain(|_, list| {
            list.retain_mut(|posting| moved(posting.row as usize).map(|row| posting.row = row as u32).is_some());
            !list.is_empty()
        });
        self.uncoded = self.uncoded.iter().copied().filter_map(moved).collect();
        self.lengths.drain(rows);
    }

    /// An indexed document as a query.
    pub fn terms_of(&self, row: usize) -> Terms {
        let own = self.lists.iter().filter_map(|(term, list)| {
            let at = list.binary_search_by_key(&row, |posting| posting.row as usize).ok()?;
            Some((term.clone(), list[at].count))
        });
        let mut terms = Terms::from_iter(own);
        let telling = terms_of_query(&Vec::from_iter(terms.keys().map(String::as_str)).join(" "));
        terms.retain(|term, _| telling.contains_key(term));
        terms
    }
}

/// Scores documents by BM25, with the inverse document frequency that is never negative.
pub(super) struct Bm25<'a> {
    postings: &'a Postings,
    /// For each row, the count at which a word gets half of its most.
    halfway: Vec<f64>,
    /// How many times more a word counts in the opening. At 0 this is plain BM25.
    opening_bonus: f64,
}

impl<'a> Bm25<'a> {
    pub fn new(postings: &'a Postings, opening_bonus: f64) -> Self {
        let lengths = postings.lengths.iter().copied().map(f64::from);
        let mean = lengths.clone().sum::<f64>().max(1.0) / postings.lengths.len() as f64;
        let halfway = lengths.map(|length| SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / mean));
        Self { postings, halfway: halfway.collect(), opening_bonus }
    }

    /// Each row's score, and the most that any document could get for these `terms`.
    pub fn scores(&self, terms: &Terms) -> (Vec<f64>, f64) {
        let (mut scores, mut most) = (vec![0.0; self.halfway.len()], 0.0);
        for (list, &repeats) in terms.iter().filter_map(|(term, count)| Some((self.postings.lists.get(term)?, count))) {
            let rarity = ((scores.len() as f64 + 1.0) / (list.len() as f64 + 0.5)).ln();
            let weight = f64::from(repeats) * rarity * (SATURATION + 1.0);
            for posting in list {
                let count = f64::from(posting.count) + self.opening_bonus * f64::from(posting.in_opening);
                scores[posting.row as usize] += weight * count / (count + self.halfway[posting.row as usize]);
            }
            most += weight;
        }
        (scores, most)
    }
}
