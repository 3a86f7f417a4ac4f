//! The words that a search matches. Unlike a vocabulary, they include rare words, numbers and identifiers.

use std::collections::HashSet;
use std::sync::LazyLock;

use unicode_segmentation::UnicodeSegmentation;

use super::words::{ENGLISH, folded};

/// A longer word is matched by its start.
const LONGEST_TERM: usize = 64;

/// The terms of a document, in order. Index files hold these, so a change here needs a new format.
pub fn document_terms(text: &str) -> Vec<String> {
    terms(folded(text).unicode_words(), |_| true)
}

/// The terms of a query, without stop words unless it has no others.
pub fn query_terms(text: &str) -> Vec<String> {
    static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| ENGLISH.split_whitespace().collect());
    let is_telling = |word: &str| !STOP_WORDS.contains(word);
    let telling = terms(folded(text).unicode_words().filter(|word| is_telling(word)), is_telling);
    if telling.is_empty() { document_terms(text) } else { telling }
}

/// A word such as `serde_json` or `1.2.3` counts whole, and so does each part of it that `is_wanted`.
fn terms<'a>(words: impl Iterator<Item = &'a str>, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let mut terms = Vec::new();
    for word in words {
        terms.push(term(word));
        if word.bytes().any(|byte| byte.is_ascii_punctuation()) {
            let parts = word.split(|letter: char| letter.is_ascii_punctuation());
            terms.extend(parts.filter(|part| !part.is_empty() && is_wanted(part)).map(term));
        }
    }
    terms
}

/// `word` without the ending of an English plural.
fn term(word: &str) -> String {
    if let Some((end, _)) = (word.len() > LONGEST_TERM).then(|| word.char_indices().nth(LONGEST_TERM)).flatten() {
        return word[..end].into();
    }
    let without = |letters: usize| &word[..word.len() - letters];
    match word.as_bytes() {
        [_, _, .., b's' | b'u' | b'i', b's'] => word.into(),
        bytes @ [_, _, _, .., b's'] if bytes.iter().all(u8::is_ascii_alphabetic) => match bytes {
            [_, _, .., b'i', b'e', b's'] => format!("{}y", without(3)),
            [.., b'x', b'e', b's'] | [.., b's', b's', b'e', b's'] | [.., b'c' | b's', b'h', b'e', b's'] => {
                without(2).into()
            }
            _ => without(1).into(),
        },
        _ => word.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_identifiers_and_their_parts_are_terms() {
        let terms = document_terms("The C parsers of serde_json 1.2: E0599, Straße").join(" ");
        assert_eq!(terms, "the c parser of serde_json serde json 1.2 1 2 e0599 strasse");
        assert_eq!(document_terms("libraries boxes class bus ties").join(" "), "library box class bus tie");
        assert_eq!(document_terms(&"é".repeat(99)), ["é".repeat(LONGEST_TERM)]);
    }

    #[test]
    fn a_query_keeps_its_stop_words_only_if_it_has_no_others() {
        assert_eq!(query_terms("The mast of a yacht"), ["mast", "yacht"]);
        assert_eq!(query_terms("The Who"), ["the", "who"]);
    }
}
