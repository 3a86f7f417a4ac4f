//! Text as data.

mod corpus;
mod documents;
mod records;
mod terms;
mod vectors;
mod words;

use std::collections::HashSet;
use std::sync::Arc;

use corpus::Corpus;
pub(super) use corpus::Form;
pub(crate) use terms::{document_terms, query_terms};
#[cfg(feature = "report")]
pub(crate) use words::folded as folded_text;

use super::{Part, Request, RowFacts, fault};
use crate::data::{DataKind, Dataset, Transform, Unit, Vocabulary, Weighting};
use crate::{Result, Shape};

const SNIPPET_LETTERS: usize = 160;

/// The examples of `corpus`, under the stored vocabulary or else its own.
pub(super) fn read(request: Request, corpus: Corpus) -> Result<Part> {
    let Corpus { texts, names, labels, headings, mut notes, columns, documents, field, origins } = corpus;
    let stored = request.stored.map(|stored| {
        let cause = "this is text, and the model was not trained on text";
        stored.vocabulary.clone().ok_or_else(|| fault(request.path, cause))
    });
    let stored = stored.transpose()?;
    if texts.iter().all(|text| text.trim().is_empty()) {
        return Err(fault(request.path, "the corpus is empty: no document has any text"));
    }
    let facts = RowFacts {
        len: texts.len(),
        labels: labels.as_ref(),
        names: names.as_deref(),
        origins: origins.as_ref(),
        groups: None,
    };
    // Where words are the examples, it is words that are held out, and their contexts come from all documents.
    let of_words = request.settings.unit == Some(Unit::Word);
    let training = if of_words { (0..texts.len()).collect() } else { request.fitter.training_rows(facts)? };
    let vocabulary = match stored {
        Some(stored) => stored,
        None => Vocabulary { documents, field, ..learn(request, &texts, &training, &mut notes)? },
    };
    let numbered = words::numbered(&texts, &vocabulary);
    let blank = numbered.iter().filter(|words| words.is_empty()).count();
    if blank == texts.len() && !request.is_for_search {
        return Err(fault(request.path, format_args!("it has none of the model's {} words", vocabulary.words.len())));
    }
    let (rows, names, labels, snippets, headings) = match vocabulary.unit {
        Unit::Document => {
            notes.extend((blank > 0).then(|| format!("Documents with none of the model's words: {blank}.")));
            let snippets = Some(texts.iter().map(|text| snippet(text)).collect());
            (vectors::of_documents(numbered, &vocabulary), names, labels, snippets, headings)
        }
        Unit::Word => {
            let (words, rows) = vectors::of_words(&numbered, &vocabulary);
            (rows, Some(words), None, None, [Some("word".into()), None])
        }
    };
    if rows.is_empty() {
        return Err(fault(
            request.path,
            "a model of words needs running text, and no known word here stands near another",
        ));
    }
    let (rows, origins) = (Arc::new(rows), origins.filter(|_| vocabulary.unit == Unit::Document));
    let examples: Arc<dyn Dataset> = match vocabulary.unit {
        Unit::Document => Arc::new(documents::Texts { bags: rows.clone(), texts }),
        Unit::Word => rows.clone(),
    };
    let transform = Transform { kind: DataKind::Text, vocabulary: Some(vocabulary), ..Transform::default() };
    Ok(Part {
        names,
        labels,
        snippets,
        headings,
        columns,
        origins,
        sparse: Some(rows),
        ..Part::new(examples, transform, notes)
    })
}

fn learn(request: Request, all: &[String], training: &[usize], notes: &mut Vec<String>) -> Result<Vocabulary> {
    if request.settings.scaling.is_some() {
        return Err(fault(request.path, "`data.scaling` is not for text; `data.weighting` is"));
    }
    let (texts, width) = (Vec::from_iter(training.iter().map(|&row| &all[row])), request.shape.map(Shape::values));
    let (mut vocabulary, found) = words::learn(&texts, request.settings, width);
    if let Some(width) = width.filter(|&width| width > found && texts.len() < all.len()) {
        // A recipe that was written for another split states more words than these documents have.
        let (whole, _) = words::learn(&Vec::from_iter(all), request.settings, Some(width));
        let known = HashSet::<_>::from_iter(vocabulary.words.clone());
        let further = whole.words.into_iter().zip(whole.rarities).filter(|(word, _)| !known.contains(word));
        let (words, rarities): (Vec<_>, Vec<_>) = further.take(width - found).unzip();
        vocabulary.words.extend(words);
        vocabulary.rarities.extend(rarities);
    }
    let size = vocabulary.words.len();
    if size == 0 {
        return Err(fault(request.path, "the corpus has no words but numbers, single letters and `data.stop_words`"));
    }
    if let Some(shape) = request.shape.filter(|&shape| shape != Shape::Features(size)) {
        let mend = "set `model.input` to `none`";
        return Err(fault(request.path, format_args!("there are {size} words, but the model takes {shape}; {mend}")));
    }
    let values = match (vocabulary.unit, vocabulary.weighting) {
        (Unit::Word, _) => "Each word is an example: the words that stand near it",
        (_, Weighting::Counts) => "A document is its words' counts",
        (_, Weighting::Binary) => "A document is the set of its words",
        (_, Weighting::Tfidf) => "A document is its words' TF-IDF",
    };
    notes.push(format!(
        "The vocabulary is the {size} commonest of {found} words in {} documents. {values}.",
        texts.len()
    ));
    Ok(vocabulary)
}

/// The start of `text`, on one line.
fn snippet(text: &str) -> String {
    let words =
        text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
    let mut letters = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let start: String = letters.by_ref().take(SNIPPET_LETTERS).collect();
    if letters.next().is_some() { start + "…" } else { start }
}
