//! Documents and words as vectors.

use std::collections::HashMap;

use crate::data::{SparseRows, Vocabulary, Weighting};

/// Flattens how often contexts occur, or rare ones would seem to go with everything (Levy, Goldberg and Dagan, 2015).
const CONTEXT_SMOOTHING: f64 = 0.75;

/// A bag of words for each document.
pub fn of_documents(documents: Vec<Vec<u32>>, vocabulary: &Vocabulary) -> SparseRows {
    let bag = |mut words: Vec<u32>| {
        words.sort_unstable();
        let counts = words.chunk_by(u32::eq).map(|same| (same[0], same.len() as f32));
        match vocabulary.weighting {
            Weighting::Counts => counts.collect(),
            Weighting::Binary => counts.map(|(word, _)| (word, 1.0)).collect(),
            Weighting::Tfidf => of_length_one(
                counts.map(|(word, count)| (word, (1.0 + count.ln()) * vocabulary.rarities[word as usize])).collect(),
            ),
        }
    };
    SparseRows::new(vocabulary.words.len(), documents.into_iter().map(bag))
}

/// The words that have a context, and for each its positive pointwise mutual information with every word.
pub fn of_words(documents: &[Vec<u32>], vocabulary: &Vocabulary) -> (Vec<String>, SparseRows) {
    let mut neighbours = vec![HashMap::<u32, f64>::new(); vocabulary.words.len()];
    for words in documents {
        for (at, &word) in words.iter().enumerate() {
            for &other in words[at + 1..].iter().take(vocabulary.window) {
                *neighbours[word as usize].entry(other).or_default() += 1.0;
                *neighbours[other as usize].entry(word).or_default() += 1.0;
            }
        }
    }
    let totals = Vec::from_iter(neighbours.iter().map(|counts| counts.values().sum::<f64>()));
    let smoothed = Vec::from_iter(totals.iter().map(|total| total.powf(CONTEXT_SMOOTHING)));
    let all: f64 = smoothed.iter().sum();
    let context = |(counts, total): (HashMap<u32, f64>, &f64)| {
        let surprise =
            |(other, count): (u32, f64)| (other, (count / total * all / smoothed[other as usize]).ln() as f32);
        let mut row = Vec::from_iter(counts.into_iter().map(surprise).filter(|&(_, surprise)| surprise > 0.0));
        row.sort_unstable_by_key(|&(other, _)| other);
        of_length_one(row)
    };
    let rows = vocabulary.words.iter().cloned().zip(neighbours.into_iter().zip(&totals).map(context));
    let (words, rows): (Vec<_>, Vec<_>) = rows.filter(|(_, row)| !row.is_empty()).unzip();
    (words, SparseRows::new(vocabulary.words.len(), rows))
}

fn of_length_one(mut row: Vec<(u32, f32)>) -> Vec<(u32, f32)> {
    let length = row.iter().map(|(_, value)| value * value).sum::<f32>().sqrt();
    row.iter_mut().for_each(|(_, value)| *value /= length);
    row
}
