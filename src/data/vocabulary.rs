//! What a model of text knows about words, and the `[data]` values that decide it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

/// The words that a model takes, one input value each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vocabulary {
    /// The words, case-folded, from the commonest.
    pub words: Vec<String>,
    /// Each word's inverse document frequency in the training corpus.
    pub rarities: Vec<f32>,
    /// What a document's value for a word is.
    pub weighting: Weighting,
    /// What an example is.
    pub unit: Unit,
    /// For [`Unit::Word`], how many known words on either side are a word's context.
    pub window: usize,
    /// How a plain text file is read.
    pub documents: Documents,
    /// The column or JSON field that the training documents were in.
    pub field: Option<String>,
}

/// What a document's value for a word is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weighting {
    /// How often the word occurs.
    Counts,
    /// 1 if it occurs.
    Binary,
    /// One plus the logarithm of the count, times the word's rarity, in a vector of length 1.
    #[default]
    #[serde(alias = "tf-idf", alias = "tf_idf")]
    Tfidf,
}

/// What one example of a corpus is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// A document, as a bag of words.
    #[default]
    Document,
    /// A word, as the words that stand near it more often than by chance.
    Word,
}

/// What one document of a plain text file is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Documents {
    /// Each line that is not empty.
    #[default]
    Lines,
    /// The whole file.
    Files,
}

/// Words that are left out of a vocabulary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", expecting = "expected \"english\", \"none\" or a list of words")]
pub enum StopWords {
    /// English function words.
    English,
    /// No word.
    None,
    /// These.
    #[serde(untagged)]
    Listed(Vec<String>),
}

impl Vocabulary {
    /// What keeps it from describing examples of `width` values.
    pub(super) fn fault(&self, width: usize) -> Option<String> {
        if self.words.len() != width || self.rarities.len() != width {
            return Some(format!("its {} words do not fit {width} values", self.words.len()));
        }
        if !self.rarities.iter().all(|rarity| (f32::MIN_POSITIVE..=1e3).contains(rarity)) {
            return Some("a word's rarity is out of range".into());
        }
        let mut seen = HashSet::new();
        self.words.iter().find(|word| !seen.insert(*word)).map(|word| format!("it has the word {word:?} twice"))
    }
}
