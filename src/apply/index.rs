//! Codes to search, with the model that made them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::distance::{Space, mean_squared_distance};
use super::index_words::Document;
use super::postings::{Postings, Terms, are_documents, is_uncoded};
use super::sieve::Shelf;
use super::{Distance, Entries, Entry, Hit, SearchBy};
use crate::data::{Dataset, Encoding, Examples, Labels};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::{Autoencoder, check_shape};
use crate::{Error, Result, Shape};

/// The codes of some examples. It holds its model, so queries are never encoded by another.
///
/// Of documents it also keeps all the words, and a search then joins their BM25 scores with the codes' nearness.
///
/// A search leaves the model, and the codes if they fit, on its device for the next, until the rows change.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub(super) model: Model,
    pub(super) distance: Distance,
    /// Under [`Distance::Hamming`], the values above which a bit is set: the mean of the first rows added.
    pub(super) thresholds: Vec<f32>,
    /// Each code as little-endian floats, or as bits from the lowest of each byte.
    pub(super) codes: Vec<u8>,
    /// How many rows each addition had, and what is known of them.
    pub(super) parts: Vec<(usize, Entries)>,
    /// The words of all rows, if the first were documents.
    pub(super) words: Option<Postings>,
    pub(super) cache: Cache,
}

/// What the latest search prepared. It is no part of the index's value.
#[derive(Default)]
pub(super) struct Cache(Mutex<Option<Arc<Prepared>>>);

/// What all searches of the same rows on one device share.
pub(super) struct Prepared {
    network: Autoencoder,
    /// The rows that are not hidden, and whose codes say something.
    pub shown: Vec<usize>,
    pub space: Space,
    /// The mean squared distance between two codes, where a joint score needs it.
    pub usual_squared_distance: f64,
    shelf: Shelf,
}

impl Clone for Cache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Cache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

impl Index {
    /// An index with no rows yet.
    pub fn new(model: Model, distance: Distance) -> Self {
        let (thresholds, codes, parts, words, cache) = Default::default();
        Self { model, distance, thresholds, codes, parts, words, cache }
    }

    /// The model whose encoder makes the codes.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// How codes are compared.
    pub fn distance(&self) -> Distance {
        self.distance
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.codes.len() / self.row_bytes()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    /// Appends the codes of `examples`, and the words of their [`text`](Dataset::text) unless the index has rows and keeps
    /// no words. After an error the index is unchanged.
    pub fn add(&mut self, gpu: &Gpu, examples: &dyn Dataset, entries: Entries) -> Result<()> {
        entries.check(examples.len())?;
        self.cache = Cache::default();
        let codes = self.encode(&Autoencoder::new(gpu, &self.model)?, examples)?;
        if self.distance == Distance::Hamming && self.is_empty() {
            if codes.len() < 2 {
                return Err(Error::Data(
                    "binary codes are cut at the mean of the first rows, so give at least two".into(),
                ));
            }
            self.thresholds = Space::around(&codes, self.distance)?.centre;
        }
        let codes = self.pack(&codes)?;
        if self.is_empty() {
            self.words = are_documents(examples).then(Postings::default);
        }
        self.words.iter_mut().try_for_each(|words| words.add(examples))?;
        self.codes.extend(codes);
        self.parts.push((examples.len(), entries));
        Ok(())
    }

    /// Removes one of the [`parts`](Self::parts), and tells how many rows it had. Later rows move up.
    pub fn remove(&mut self, part: usize) -> usize {
        let (Some((rows, _)), bytes) = (self.parts().nth(part), self.row_bytes()) else { return 0 };
        self.cache = Cache::default();
        self.codes.drain(rows.start * bytes..rows.end * bytes);
        self.words.iter_mut().for_each(|words| words.remove(rows.clone()));
        self.parts.remove(part).0
    }

    /// For each of `queries`, which are examples, the `count` best rows, best first. An earlier row wins a tie.
    pub fn search(&self, gpu: &Gpu, queries: &dyn Dataset, count: usize) -> Result<Vec<Vec<Hit>>> {
        self.search_by(gpu, queries, SearchBy::default(), count)
    }

    /// The same, with a choice of what is compared.
    pub fn search_by(&self, gpu: &Gpu, queries: &dyn Dataset, by: SearchBy, count: usize) -> Result<Vec<Vec<Hit>>> {
        let codes = || {
            let prepared = self.prepare(gpu)?;
            self.pack(&self.encode(&prepared.network, queries)?).map(|codes| (prepared, codes))
        };
        let Some(words) = self.words_for(by, are_documents(queries))? else {
            return codes().and_then(|(prepared, codes)| self.nearest(&prepared, &codes, count));
        };
        let document = |row| {
            let text = queries.text(row).filter(|_| by != SearchBy::Codes).unwrap_or_default();
            Ok(Document { terms: Terms::of(text), is_uncoded: is_uncoded(queries, row)? })
        };
        self.rank_documents(words, by, (queries.len(), document), codes, count)
    }

    /// The `count` rows nearest to the index's own `row`, without that one.
    pub fn search_like(&self, gpu: &Gpu, row: usize, count: usize) -> Result<Vec<Hit>> {
        self.search_like_by(gpu, row, SearchBy::default(), count)
    }

    /// The same, with a choice of what is compared.
    pub fn search_like_by(&self, gpu: &Gpu, row: usize, by: SearchBy, count: usize) -> Result<Vec<Hit>> {
        let code = self.codes.chunks(self.row_bytes()).nth(row);
        let code = code.ok_or_else(|| Error::Data(format!("there is no row {row} among {}", self.len())))?;
        let asked = if count == 0 { 0 } else { count.saturating_add(1) };
        let hits = match self.words_for(by, true)? {
            None => self.nearest(&*self.prepare(gpu)?, code, asked)?,
            Some(words) => {
                let document =
                    |_| Ok(Document { terms: words.terms_of(row), is_uncoded: words.uncoded.contains(&row) });
                self.rank_documents(words, by, (1, document), || Ok((self.prepare(gpu)?, code.into())), asked)?
            }
        };
        Ok(hits.into_iter().flatten().filter(|hit| hit.row != row).take(count).collect())
    }

    /// The rows of each addition, and what is known of them.
    pub fn parts(&self) -> impl Iterator<Item = (Range<usize>, &Entries)> {
        self.parts.iter().scan(0, |end, (rows, entries)| {
            *end += rows;
            Some((*end - rows..*end, entries))
        })
    }

    /// What is known of `row`.
    pub fn entry(&self, row: usize) -> Entry {
        let part = self.parts().find(|(rows, _)| rows.contains(&row));
        part.map(|(rows, entries)| entries.entry(row - rows.start)).unwrap_or_default()
    }

    /// The class of each row.
    pub fn labels(&self) -> Labels {
        let names = self.parts().flat_map(|(rows, entries)| {
            (0..rows.len()).map(|row| entries.labels.as_ref().and_then(|labels| labels.name(row)).unwrap_or(""))
        });
        Labels::from_names(&Vec::from_iter(names), &[])
    }

    pub(super) fn hidden_rows(&self) -> impl Iterator<Item = usize> {
        self.parts().flat_map(|(rows, entries)| entries.hidden.range(..rows.len()).map(move |own| rows.start + own))
    }

    pub(super) fn width(&self) -> usize {
        self.model.architecture().code().values()
    }

    pub(super) fn row_bytes(&self) -> usize {
        if self.distance == Distance::Hamming { self.width().div_ceil(8) } else { 4 * self.width() }
    }

    fn encode(&self, network: &Autoencoder, examples: &dyn Dataset) -> Result<Examples> {
        check_shape("examples", examples.shape(), self.model.architecture().input)?;
        Examples::from_array(network.encode(examples)?)
    }

    fn pack(&self, codes: &Examples) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(codes.len() * self.row_bytes());
        for row in 0..codes.len() {
            let code = codes.values(row)?;
            if self.distance == Distance::Hamming {
                let byte = |(values, thresholds): (&[f32], &[f32])| {
                    values.iter().zip(thresholds).rfold(0, |byte, (value, cut)| byte << 1 | u8::from(value > cut))
                };
                bytes.extend(code.chunks(8).zip(self.thresholds.chunks(8)).map(byte));
            } else {
                bytes.extend(code.iter().flat_map(|value| value.to_le_bytes()));
            }
        }
        Ok(bytes)
    }

    fn prepare(&self, gpu: &Gpu) -> Result<Arc<Prepared>> {
        let cache = || self.cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(prepared) = cache().clone().filter(|prepared| prepared.network.weights().gpu().is_same_as(gpu)) {
            return Ok(prepared);
        }
        *cache() = None;
        let uncoded = self.words.iter().flat_map(|words| words.uncoded.iter().copied());
        let left_out = HashSet::<_>::from_iter(self.hidden_rows().chain(uncoded));
        let shown = Vec::from_iter((0..self.len()).filter(|row| !left_out.contains(row)));
        let items = Packed { index: self, bytes: &self.codes, rows: Some(&shown) };
        let space = match self.distance {
            Distance::Hamming => Space { distance: self.distance, centre: vec![0.5; self.width()] },
            distance => Space::around(&items, distance)?,
        };
        let is_needed = self.distance == Distance::Euclidean && self.has_words();
        let usual_squared_distance =
            if is_needed { mean_squared_distance(&items)?.max(f64::MIN_POSITIVE) } else { 1.0 };
        let (network, shelf) =
            (Autoencoder::new(gpu, &self.model)?, Shelf::new(gpu, shown.len(), self.distance, self.width()));
        Ok(cache().insert(Arc::new(Prepared { network, shown, space, usual_squared_distance, shelf })).clone())
    }

    pub(super) fn nearest(&self, prepared: &Prepared, queries: &[u8], count: usize) -> Result<Vec<Vec<Hit>>> {
        let Prepared { network, shown, space, shelf, .. } = prepared;
        let items = Packed { index: self, bytes: &self.codes, rows: Some(shown) };
        let queries = Packed { index: self, bytes: queries, rows: None };
        let mut hits = space.nearest(network.weights().gpu(), &items, &queries, count, Some(shelf))?;
        hits.iter_mut().flatten().for_each(|hit| hit.row = shown[hit.row]);
        Ok(hits)
    }
}

/// Codes in the form in which an index keeps them. A bit reads as 0 or 1.
pub(super) struct Packed<'a> {
    pub index: &'a Index,
    pub bytes: &'a [u8],
    /// The rows to give, if not all.
    pub rows: Option<&'a [usize]>,
}

impl Dataset for Packed<'_> {
    fn len(&self) -> usize {
        self.rows.map_or(self.bytes.len() / self.index.row_bytes(), <[_]>::len)
    }

    fn shape(&self) -> Shape {
        Shape::Features(self.index.width())
    }

    fn encoding(&self) -> Encoding {
        Encoding::Float
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        let code = &self.bytes[self.rows.map_or(row, |rows| rows[row]) * self.index.row_bytes()..];
        for (at, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
            let value = match self.index.distance {
                Distance::Hamming => f32::from(code[at / 8] >> (at % 8) & 1),
                _ => f32::from_le_bytes(code.as_chunks().0[at]),
            };
            *out = value.to_ne_bytes();
        }
        Ok(())
    }
}
