//! An inverted index: the documents that each word is in.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::data::Dataset;
#[cfg(feature = "files")]
use crate::data::{document_terms, query_terms};
use crate::{Error, Result};

/// The order of a longer query's words does not count. Matching it would cost much, and topic decides there.
const LONGEST_PHRASE: usize = 40;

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
#[repr(Rust, packed(4))]
pub(super) struct Posting {
    pub row: u32,
    pub count: u32,
    /// A bit for each of the document's first 128 words, from the lowest: whether it is this one.
    pub places: u128,
}

/// A query's words.
pub(super) struct Terms {
    /// How often it has each. Stop words are left out.
    pub counts: BTreeMap<String, u32>,
    /// All of them in order, if they are few.
    pub phrase: Vec<String>,
}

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

impl Terms {
    pub fn of(text: &str) -> Self {
        let mut counts = BTreeMap::new();
        query_terms(text).into_iter().for_each(|term| *counts.entry(term).or_default() += 1);
        let phrase = (counts.len() <= LONGEST_PHRASE).then(|| document_terms(text));
        Self { counts, phrase: phrase.filter(|words| words.len() <= LONGEST_PHRASE).unwrap_or_default() }
    }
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
                let (list, places) = (self.lists.entry(term).or_default(), 1u128.unbounded_shl(place as u32));
                match list.last_mut().filter(|last| last.row == row) {
                    Some(last) => *last = Posting { row, count: last.count + 1, places: last.places | places },
                    None => list.push(Posting { row, count: 1, places }),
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
        let mut counts = BTreeMap::from_iter(own);
        let telling = Terms::of(&Vec::from_iter(counts.keys().map(String::as_str)).join(" ")).counts;
        counts.retain(|term, _| telling.contains_key(term));
        Terms { counts, phrase: Vec::new() }
    }
}
