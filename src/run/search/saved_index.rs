//! An index file, and searches in it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::indexing::NO_WORDS;
use super::originals::Originals;
use crate::apply::{Distance, Entry, Hit, Index, SearchBy};
use crate::data::{Data, DataSource, Dataset, Destination, InMemory, Unit, folded_text};
use crate::gpu::Gpu;
use crate::output::NewFile;
use crate::report::{Levels, Picture, image_rows};
use crate::run::images::in_own_units;
use crate::run::sources::entries_of;
use crate::run::{DataFiles, Monitor, Output, SavedModel};
use crate::{Error, Result};

/// The most queries on a contact sheet, and the most hits of each.
const SHEET: (usize, usize) = (24, 24);

/// An index file, and the jobs that it does on other files.
pub struct SavedIndex<'a> {
    pub(super) index: Index,
    /// The index's own model, under the index's path.
    pub(super) model: SavedModel<'a>,
    by: SearchBy,
}

/// What is searched for.
#[derive(Clone, Debug)]
pub enum Query {
    /// Each example of a file or folder.
    Data(PathBuf),
    /// Each example of data in memory.
    InMemory(InMemory),
    /// A document; in an index of words, a word.
    Text(String),
    /// The indexed row with this name or, failing that, this number. It is left out of its own hits.
    Like(String),
    /// The same by its number alone.
    Row(usize),
}

/// What a search found.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Found {
    /// What was compared.
    pub by: SearchBy,
    /// How codes were compared.
    pub distance: Distance,
    /// What is known of each query.
    pub queries: Vec<Entry>,
    /// Each query's hits, best first. A document with no known word has none.
    pub results: Vec<Vec<Match>>,
    #[serde(skip)]
    asked: Asked,
    #[serde(skip)]
    query: Query,
}

#[derive(Clone)]
enum Asked {
    Data(Box<Data>),
    Row(usize),
}

/// A hit, and what is known of its row.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Match {
    /// Its row and score.
    #[serde(flatten)]
    pub hit: Hit,
    /// Its name, label and snippet.
    #[serde(flatten)]
    pub entry: Entry,
}

impl<'a> SavedIndex<'a> {
    /// Reads an index file. Its jobs report to `monitor`.
    pub fn load(path: impl Into<PathBuf>, monitor: &'a dyn Monitor) -> Result<Self> {
        let path = path.into();
        let unnamed = Self::new(Index::load(&path)?, monitor);
        Ok(Self { model: unnamed.model.at(path), ..unnamed })
    }

    /// The same for an index that is in memory.
    pub fn new(index: Index, monitor: &'a dyn Monitor) -> Self {
        Self { model: SavedModel::new(index.model().clone(), monitor), index, by: SearchBy::default() }
    }

    /// The index itself.
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// As [`SavedModel::with_overrides`], for the files of queries.
    pub fn with_overrides(self, overrides: &[String]) -> Result<Self> {
        Ok(Self { model: self.model.with_overrides(overrides)?, ..self })
    }

    /// Has searches compare the words alone, or the codes alone.
    pub fn by(self, by: SearchBy) -> Self {
        Self { by, ..self }
    }

    /// What is compared with queries that `are_documents`, or are not.
    pub(super) fn compared(&self, are_documents: bool) -> SearchBy {
        self.possible(self.by, are_documents)
    }

    fn possible(&self, by: SearchBy, are_documents: bool) -> SearchBy {
        if by != SearchBy::Both || (are_documents && self.index.has_words()) {
            return by;
        }
        if are_documents {
            self.model.note(&[NO_WORDS.into()]);
        }
        SearchBy::Codes
    }

    /// The `count` best rows for each of `queries`.
    pub(super) fn hits(&self, gpu: &Gpu, queries: &Data, by: SearchBy, count: usize) -> Result<Vec<Vec<Hit>>> {
        let mut hits = self.index.search_by(gpu, queries.examples.as_ref(), by, count)?;
        if by == SearchBy::Codes {
            queries.blank_rows().for_each(|row| hits[row].clear());
        }
        Ok(hits)
    }

    /// The `count` best rows for each query.
    pub fn search(&self, gpu: &Gpu, query: &Query, count: usize) -> Result<Found> {
        self.search_by(gpu, query, self.by, count)
    }

    /// The same, with a choice of what is compared.
    pub fn search_by(&self, gpu: &Gpu, query: &Query, by: SearchBy, count: usize) -> Result<Found> {
        let (model, layers) = (self.index.model(), self.index.model().architecture());
        let of_words = model.preprocessing().input.vocabulary.as_ref().is_some_and(|known| known.unit == Unit::Word);
        let asked = match query {
            Query::Text(word) if of_words => Asked::Row(self.row_named(&folded_text(word.trim()), None)?),
            Query::Like(name) => Asked::Row(self.row_named(name, name.parse().ok())?),
            Query::Row(row) => Asked::Row(*row),
            Query::Data(path) => Asked::Data(self.model.open_to_search(&DataFiles::new(path))?.into()),
            Query::InMemory(data) => Asked::Data(self.model.open_to_search(&data.clone().into())?.into()),
            Query::Text(text) => {
                let source = DataSource::texts([text]).for_search();
                Asked::Data(source.open_as(model.preprocessing(), layers.input, layers.output())?.into())
            }
        };
        let by = self.possible(
            by,
            match &asked {
                Asked::Row(_) => self.index.has_words(),
                Asked::Data(data) => data.examples.text(0).is_some(),
            },
        );
        let (queries, hits) = match &asked {
            Asked::Row(row) => (vec![self.index.entry(*row)], vec![self.index.search_like_by(gpu, *row, by, count)?]),
            Asked::Data(data) => {
                let (entries, hits) = (entries_of(data), self.hits(gpu, data, by, count)?);
                if hits.iter().all(Vec::is_empty) && data.blank_rows().count() == hits.len() {
                    return Err(no_known_word(query, layers.input.values(), by));
                }
                ((0..hits.len()).map(|row| entries.entry(row)).collect(), hits)
            }
        };
        let matches =
            |hits: Vec<Hit>| hits.into_iter().map(|hit| Match { hit, entry: self.index.entry(hit.row) }).collect();
        let results = hits.into_iter().map(matches).collect();
        Ok(Found { by, distance: self.index.distance(), queries, results, asked, query: query.clone() })
    }

    /// Refuses, before the search for `query`, what [`write`](Self::write) would refuse after it.
    pub fn check_outputs(&self, query: &Query, table: Option<&Output>, sheet: Option<&Output>) -> Result<()> {
        self.destinations(query, [table, sheet]).map(drop)
    }

    /// Writes a table with a line for each hit, and a contact sheet of the first queries beside their hits.
    ///
    /// The sheet is drawn from the indexed files, which must still be as they were.
    pub fn write(&self, found: &Found, table: Option<&Output>, sheet: Option<&Output>) -> Result<()> {
        let [table, sheet] = self.destinations(&found.query, [table, sheet])?;
        let sheet = sheet.map(|sheet| self.contact_sheet(found)?.stage(&sheet)).transpose()?;
        table.map(|table| Self::write_hits(found, &table)).transpose()?;
        sheet.map_or(Ok(()), NewFile::commit)
    }

    fn write_hits(found: &Found, table: &Destination) -> Result<()> {
        let mut lines = Vec::new();
        for (number, (query, matches)) in found.queries.iter().zip(&found.results).enumerate() {
            lines.extend(matches.iter().zip(1usize..).map(|(Match { hit, entry }, rank)| {
                let [asked, name, label, snippet] = [&query.name, &entry.name, &entry.label, &entry.snippet]
                    .map(|text| text.clone().unwrap_or_default());
                [
                    number.to_string(),
                    asked,
                    rank.to_string(),
                    hit.row.to_string(),
                    hit.score.to_string(),
                    name,
                    label,
                    snippet,
                ]
            }));
        }
        table.records(["query", "query_name", "rank", "row", "score", "name", "label", "snippet"], &lines)
    }

    fn destinations(&self, query: &Query, outputs: [Option<&Output>; 2]) -> Result<[Option<Destination<'static>>; 2]> {
        let queries = if let Query::Data(path) = query { Some(path.as_path()) } else { None };
        let [table, sheet] = outputs.map(|out| out.map(|out| self.destination(out, queries)).transpose());
        let (table, sheet) = (table?, sheet?);
        table.iter().try_for_each(|table| table.check_table().map(drop))?;
        sheet.iter().try_for_each(Picture::check_name)?;
        Ok([table, sheet])
    }

    /// One that may replace neither the indexed files nor the queries.
    pub(super) fn destination<'p>(
        &'p self,
        out: &Output,
        queries: impl IntoIterator<Item = &'p Path>,
    ) -> Result<Destination<'static>> {
        let sources = self.index.parts().filter_map(|(_, entries)| entries.source.as_deref());
        self.model.destination(out, sources.chain(queries))
    }

    fn contact_sheet(&self, found: &Found) -> Result<Picture> {
        let transform = &self.index.model().preprocessing().input;
        let image = transform.image_shape(self.index.model().architecture().input);
        let image = image.ok_or_else(|| Error::Report("a contact sheet needs images, and these are none".into()))?;
        let originals = Originals::open(self)?;
        let mut lines = Vec::new();
        for (number, (query, matches)) in found.queries.iter().zip(&found.results).enumerate().take(SHEET.0) {
            let mut values = match &found.asked {
                Asked::Data(data) => data.examples.values(number)?,
                Asked::Row(row) => originals.values(*row)?,
            };
            for found in matches.iter().take(SHEET.1) {
                values.extend(originals.values(found.hit.row)?);
            }
            lines.push((query.name.clone().unwrap_or_default(), in_own_units(values, image, transform)?));
        }
        let lines = Vec::from_iter(lines.iter().map(|(caption, images)| (caption.as_str(), images)));
        image_rows("Each query, then its hits", &lines, Levels::FirstRow)
    }

    fn row_named(&self, name: &str, fallback: Option<usize>) -> Result<usize> {
        let named = self.index.parts().flat_map(|(rows, entries)| rows.zip(entries.names.iter().flatten()));
        let mut rows = named.filter(|(_, own)| *own == name).map(|(row, _)| row);
        match (rows.next(), rows.next()) {
            (Some(first), Some(second)) => {
                Err(format!("the rows {first} and {second} are both named {name:?}; give a number"))
            }
            (found, _) => found.or(fallback).ok_or_else(|| format!("the index has no word or row named {name:?}")),
        }
        .map_err(Error::Data)
    }
}

fn no_known_word(query: &Query, vocabulary: usize, by: SearchBy) -> Error {
    let source = if let Query::Data(path) = query { path.display().to_string() } else { "the typed text".into() };
    let others = if by == SearchBy::Codes { "" } else { ", and none of the indexed documents'" };
    Error::Data(format!("{source}: it has none of the model's {vocabulary} words{others}"))
}
