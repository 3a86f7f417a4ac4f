//! Searches of an index that keeps its documents' words.

use std::sync::Arc;

use super::bm25::Bm25;
use super::hybrid_search::{best_matches, join};
use super::index::{Packed, Prepared};
use super::postings::{Postings, Terms};
use super::{Distance, Hit, Index, SearchBy};
use crate::data::Dataset;
use crate::{Error, Result, threads};

/// A document as a query.
pub(super) struct Document {
    pub terms: Terms,
    /// Whether it has none of the model's words.
    pub is_uncoded: bool,
}

impl Index {
    /// Whether it keeps its documents' words. It does if its first rows were documents.
    pub fn has_words(&self) -> bool {
        self.words.is_some()
    }

    /// The `count` best documents for some typed `text`, which needs none of the model's words.
    #[cfg(feature = "files")]
    pub fn search_text(&self, gpu: &crate::gpu::Gpu, text: &str, count: usize) -> Result<Vec<Hit>> {
        let (layers, source) = (self.model.architecture(), crate::data::DataSource::texts([text]));
        let source = if self.has_words() { source.for_search() } else { source };
        let query = source.open_as(self.model.preprocessing(), layers.input, layers.output())?;
        Ok(self.search(gpu, query.examples.as_ref(), count)?.concat())
    }

    /// The index's words, if they can be set beside those of the queries.
    pub(super) fn words_for(&self, by: SearchBy, are_documents: bool) -> Result<Option<&Postings>> {
        let lack = match &self.words {
            None => "this index keeps none; index its documents anew",
            Some(_) if !are_documents => "the queries are no text",
            Some(words) => return Ok(Some(words)),
        };
        if by == SearchBy::Words {
            Err(Error::Data(format!("a search by words needs words, and {lack}")))
        } else {
            Ok(None)
        }
    }

    /// The hits of `queries` documents. `document` gives each, and `codes` all their codes, if those are needed.
    pub(super) fn rank_documents(
        &self,
        words: &Postings,
        by: SearchBy,
        (queries, document): (usize, impl Fn(usize) -> Result<Document> + Sync),
        codes: impl FnOnce() -> Result<(Arc<Prepared>, Vec<u8>)>,
        count: usize,
    ) -> Result<Vec<Vec<Hit>>> {
        if count == 0 {
            return Err(Error::Data("a search must ask for at least one hit".into()));
        }
        let codes = (by != SearchBy::Words).then(codes).transpose()?;
        let mut hits = match codes.as_ref().filter(|(prepared, _)| !prepared.shown.is_empty()) {
            Some((prepared, codes)) => self.nearest(prepared, codes, count)?,
            None => vec![Vec::new(); queries],
        };
        let bm25 = Bm25::new(words, by == SearchBy::Both);
        let hidden = Vec::from_iter(self.hidden_rows());
        threads::try_for_each(hits.iter_mut().enumerate(), |(query, hits)| {
            let Document { terms, is_uncoded } = document(query)?;
            if is_uncoded {
                hits.clear();
            }
            if by == SearchBy::Codes {
                return Ok(());
            }
            let (mut scores, most) = bm25.scores(&terms);
            hidden.iter().for_each(|&row| scores[row] = 0.0);
            let Some((prepared, codes)) = &codes else {
                *hits = best_matches(&scores, count);
                return Ok(());
            };
            let point = |bytes, row| {
                let mut point = Vec::new();
                prepared.space.place(&Packed { index: self, bytes, rows: None }.values(row)?, &mut point);
                Result::Ok(point)
            };
            let own = point(codes, query)?;
            let similarity = |row| match is_uncoded || words.uncoded.contains(&row) {
                true => Ok(0.0),
                false => {
                    Ok(prepared.similarity(prepared.space.score(prepared.space.merit(&own, &point(&self.codes, row)?))))
                }
            };
            hits.iter_mut().for_each(|hit| hit.score = prepared.similarity(hit.score));
            *hits = join((&scores, most), hits, similarity, count)?;
            Ok(())
        })?;
        Ok(hits)
    }
}

impl Prepared {
    /// A score of any distance on the scale of a cosine: 1 for equal codes, and about 0 for unrelated ones.
    fn similarity(&self, score: f64) -> f64 {
        match self.space.distance {
            Distance::Centred | Distance::Cosine => score,
            Distance::Hamming => 1.0 - 2.0 * score / self.space.centre.len() as f64,
            Distance::Euclidean => 2.0 / (1.0 + score * score / self.usual_squared_distance) - 1.0,
        }
    }
}
