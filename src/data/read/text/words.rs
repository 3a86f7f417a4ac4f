//! From text to words, and from a corpus to its vocabulary.

use std::collections::HashMap;

use caseless::Caseless;
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::data::{DataSettings, StopWords, Unit, Vocabulary};

pub const ENGLISH: &str = include_str!("../../../../assets/stop-words.txt");
const WORDS: usize = 10_000;
const WINDOW: usize = 5;
/// Anything longer is an address or encoded data.
const LONGEST_WORD: usize = 40;

/// Text as it is compared: without case, and with one spelling of what Unicode can spell in several ways.
pub fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfkc().default_case_fold().nfkc().map(|letter| if letter == '’' { '\'' } else { letter }).collect()
}

/// The words of [`folded`] text, without plain numbers and single Latin letters.
pub fn words(folded: &str) -> impl Iterator<Item = &str> {
    let is_word = |word: &&str| word.len() > 1 && word.contains(char::is_alphabetic);
    folded.unicode_words().filter(is_word).filter(|word| word.chars().nth(LONGEST_WORD).is_none())
}

/// The vocabulary that `settings` ask for, and how many words the corpus has to choose from.
pub fn learn(texts: &[&String], settings: &DataSettings, size: Option<usize>) -> (Vocabulary, usize) {
    let stop_words = match settings.stop_words.as_ref().unwrap_or(&StopWords::English) {
        StopWords::English => ENGLISH.into(),
        StopWords::None => String::new(),
        StopWords::Listed(list) => folded(&list.join(" ")),
    };
    let mut frequencies = frequencies(texts);
    for word in words(&stop_words) {
        frequencies.remove(word);
    }
    let mut ranked = Vec::from_iter(frequencies);
    let of_words = settings.unit == Some(Unit::Word);
    let rank = |[documents, occurrences]: [usize; 2]| (if of_words { 0 } else { documents }, occurrences);
    ranked.sort_unstable_by(|a, b| rank(b.1).cmp(&rank(a.1)).then_with(|| a.0.cmp(&b.0)));
    let found = ranked.len();
    ranked.truncate(settings.words.or(size).unwrap_or(WORDS));
    let rarity = |documents: usize| (1.0 + ((1 + texts.len()) as f64 / (1 + documents) as f64).ln()) as f32;
    let (words, rarities) = ranked.into_iter().map(|(word, [documents, _])| (word, rarity(documents))).unzip();
    let vocabulary = Vocabulary {
        words,
        rarities,
        weighting: settings.weighting.unwrap_or_default(),
        unit: settings.unit.unwrap_or_default(),
        window: settings.window.unwrap_or(WINDOW),
        ..Vocabulary::default()
    };
    (vocabulary, found)
}

/// In how many of `texts` each word occurs, and how often in all.
fn frequencies(texts: &[&String]) -> HashMap<String, [usize; 2]> {
    let add = |mut all: HashMap<String, [usize; 2]>, (word, [documents, occurrences]): (String, [usize; 2])| {
        let sums = all.entry(word).or_default();
        *sums = [sums[0] + documents, sums[1] + occurrences];
        all
    };
    let count = |all, text: &&String| {
        let (text, mut counts) = (folded(text), HashMap::new());
        words(&text).for_each(|word| *counts.entry(word).or_default() += 1);
        counts.into_iter().map(|(word, count)| (word.into(), [1, count])).fold(all, add)
    };
    texts.par_iter().fold(HashMap::new, count).reduce(HashMap::new, |all, part| part.into_iter().fold(all, add))
}

/// Each text's known words, in order, by their places in the vocabulary.
pub fn numbered(texts: &[String], vocabulary: &Vocabulary) -> Vec<Vec<u32>> {
    let places: HashMap<&str, u32> = vocabulary.words.iter().map(String::as_str).zip(0..).collect();
    let number = |text: &String| words(&folded(text)).filter_map(|word| places.get(word).copied()).collect();
    texts.par_iter().map(number).collect()
}
