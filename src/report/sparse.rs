//! The baselines for a search of documents: their own vectors, and latent semantic analysis.

use nalgebra::DMatrix;

use super::RANDOM_PURPOSE;
use super::pca::{leading_directions, searched_directions};
use crate::apply::{Hit, best};
use crate::data::{Dataset, SparseRows};
use crate::{Array, Error, Random, Result};

/// The most values in the basis that is searched.
const BASIS_VALUES: usize = 1 << 24;

/// Documents that lie in several data sets, one after another.
pub(crate) struct Corpus<'a>(pub Vec<&'a SparseRows>);

impl Corpus<'_> {
    fn rows(&self) -> impl Iterator<Item = &[(u32, f32)]> {
        self.0.iter().flat_map(|part| part.rows())
    }

    fn width(&self) -> usize {
        self.0.first().map_or(0, |part| part.shape().values())
    }

    /// Each query's `count` nearest documents by cosine, through the list of documents that each word is in.
    pub fn nearest(&self, queries: &Corpus, count: usize) -> Vec<Vec<Hit>> {
        let unit = |row: &[(u32, f32)]| {
            let length = row.iter().map(|&(_, value)| f64::from(value).powi(2)).sum::<f64>().sqrt();
            Vec::from_iter(row.iter().map(|&(word, value)| (word as usize, f64::from(value) / length)))
        };
        let (mut postings, documents) = (vec![Vec::new(); self.width()], self.rows().count());
        for (row, words) in self.rows().enumerate() {
            unit(words).into_iter().for_each(|(word, value)| postings[word].push((row, value)));
        }
        let search = |query| {
            let mut hits = Vec::from_iter((0..documents).map(|row| Hit { row, score: 0.0 }));
            for (word, weight) in unit(query) {
                postings[word].iter().for_each(|&(row, value)| hits[row].score += weight * value);
            }
            best(hits, count)
        };
        queries.rows().map(search).collect()
    }

    /// The leading right singular vectors of all the documents, as `[components, words]`.
    pub fn latent_directions(&self, components: usize) -> Result<DMatrix<f32>> {
        let (width, searched) = (self.width(), searched_directions(components, self.width()));
        if !(1..width.min(self.rows().count())).contains(&components) || searched * width.max(searched) > BASIS_VALUES {
            return Err(Error::Report(format!("LSA-{components} does not suit a corpus of this size")));
        }
        let spread = |codes: &DMatrix<f32>| {
            let mut sums = DMatrix::zeros(searched, width);
            for (words, code) in self.rows().zip(codes.column_iter()) {
                words.iter().for_each(|&(word, value)| sums.column_mut(word as usize).axpy(value, &code, 1.0));
            }
            sums.transpose()
        };
        let random = &mut Random::new(0, RANDOM_PURPOSE);
        leading_directions([components, width], |basis| self.in_basis(basis), spread, random)
    }

    /// Each document's code, as `[documents, components]`.
    pub fn project(&self, directions: &DMatrix<f32>) -> Result<Array> {
        let codes = self.in_basis(directions);
        Array::new([codes.ncols(), codes.nrows()], codes.data.into())
    }

    fn in_basis(&self, basis: &DMatrix<f32>) -> DMatrix<f32> {
        let mut codes = DMatrix::zeros(basis.nrows(), self.rows().count());
        for (words, mut code) in self.rows().zip(codes.column_iter_mut()) {
            words.iter().for_each(|&(word, value)| code.axpy(value, &basis.column(word as usize), 1.0));
        }
        codes
    }
}
