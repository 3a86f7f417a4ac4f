//! `autoenc index` and `autoenc search`.

use std::path::PathBuf;

use crate::apply::{Distance, Entry, SearchBy};
use crate::run::{DataFiles, Found, Output, Query, Retrieval, SavedIndex, SavedModel};
use crate::{Error, Result};
use clap::{ArgGroup, Args};

use super::console::Console;
use super::options::{Globals, Overrides};
use super::text::{columns, count, counted, entry_cells, number};

#[derive(Args)]
pub struct Index {
    /// A model file
    model: PathBuf,
    /// An array, a table, a corpus, or a folder of images or documents
    data: PathBuf,
    /// An IDX or .npy file with the class of each row [default: sub-folders, or a column]
    #[arg(long)]
    labels: Option<PathBuf>,
    /// The index file
    #[arg(long, short, value_name = "INDEX")]
    out: PathBuf,
    /// How codes are compared: centred (cosine about their mean), cosine, euclidean or hamming [default: centred]
    #[arg(long)]
    distance: Option<Distance>,
    /// Add to the index, if there is one
    #[arg(long, conflicts_with = "force")]
    add: bool,
    /// Replace an existing index
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    overrides: Overrides,
}

impl Index {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let model = SavedModel::load(self.model, console)?.with_overrides(&self.overrides.assignments())?;
        let (files, out) = (
            DataFiles { labels: self.labels, ..DataFiles::new(self.data) },
            Output { path: self.out, force: self.force },
        );
        let done = model.index(&globals.gpu()?, &files, self.distance, self.add, &out)?;
        let replaced = if done.replaced > 0 { format!(" in place of {}", count(done.replaced)) } else { String::new() };
        let (added, all) = (counted(done.examples, "row"), count(done.rows));
        let words = if done.words { ", with all their words" } else { "" };
        console.answer(&done, &format!("Indexed {added}{replaced}. {} now holds {all}{words}.", done.out.display()))
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("query").required(true).args(["queries", "text", "like"])))]
pub struct Search {
    /// An index file
    index: PathBuf,
    /// A file or a data set, each of whose examples is a query
    queries: Option<PathBuf>,
    /// Search for these words; in an index of words, for this word's neighbours
    #[arg(long)]
    text: Option<String>,
    /// Search for the neighbours of the indexed row with this name or number
    #[arg(long, value_name = "NAME")]
    like: Option<String>,
    /// What to compare in an index of documents: words (by BM25), codes or both
    #[arg(long, value_name = "WHAT", default_value_t)]
    by: SearchBy,
    /// The hits for each query
    #[arg(long, short = 'k', value_name = "K", default_value_t = 10)]
    top: usize,
    /// Write the hits to a .csv or .tsv file
    #[arg(long, short, value_name = "FILE", conflicts_with = "evaluate")]
    out: Option<PathBuf>,
    /// Draw the first queries and their hits to a .png file
    #[arg(long, value_name = "FILE", conflicts_with = "evaluate")]
    sheet: Option<PathBuf>,
    /// Measure the share of hits that have the query's class, beside searches without the model
    #[arg(long, conflicts_with_all = ["text", "like"])]
    evaluate: bool,
    /// An IDX or .npy file with the class of each query [default: sub-folders, or a column]
    #[arg(long, requires = "evaluate")]
    labels: Option<PathBuf>,
    /// The values of the PCA or LSA baseline [default: those of the code]
    #[arg(long, requires = "evaluate", value_name = "N")]
    components: Option<usize>,
    /// Draw the precision against the number of hits to a .png file
    #[arg(long, requires = "evaluate", value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Replace existing files
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    overrides: Overrides,
}

impl Search {
    pub fn run(self, globals: &Globals, console: &Console) -> Result<()> {
        let index = SavedIndex::load(self.index, console)?.by(self.by).with_overrides(&self.overrides.assignments())?;
        let [table, sheet, plot] =
            [self.out, self.sheet, self.plot].map(|path| path.map(|path| Output { path, force: self.force }));
        if let Some(queries) = self.queries.as_ref().filter(|_| self.evaluate) {
            let queries = DataFiles { labels: self.labels, ..DataFiles::new(queries) };
            let found = index.evaluate(&globals.gpu()?, &queries, self.top, self.components, plot.as_ref())?;
            return console.answer(&found, &describe_precision(&found));
        }
        let query = self.queries.map(Query::Data).or(self.text.map(Query::Text)).or(self.like.map(Query::Like));
        let query = query.ok_or_else(|| Error::Data("give a query".into()))?;
        index.check_outputs(&query, table.as_ref(), sheet.as_ref())?;
        let found = index.search(&globals.gpu()?, &query, self.top)?;
        index.write(&found, table.as_ref(), sheet.as_ref())?;
        let text = match &table {
            Some(table) => format!("Wrote the hits to {}.", table.path.display()),
            None => describe(&found),
        };
        console.answer(&found, &text)
    }
}

fn describe(found: &Found) -> String {
    let hits = |(number_of_query, (query, matches)): (usize, (&Entry, &Vec<crate::run::Match>))| {
        let line = |found: &crate::run::Match| {
            let [name, label, snippet] = entry_cells(found.hit.row, &found.entry);
            [format!("  {}", number(found.hit.score)), name, label, snippet]
        };
        let table =
            if matches.is_empty() { "  no hits".into() } else { columns(&Vec::from_iter(matches.iter().map(line))) };
        let [name, _, snippet] = entry_cells(number_of_query, query);
        let heading = if query.name.is_none() && !snippet.is_empty() { snippet } else { name };
        format!("{heading}\n{table}")
    };
    Vec::from_iter(found.queries.iter().zip(&found.results).enumerate().map(hits)).join("\n\n")
}

fn describe_precision(found: &Retrieval) -> String {
    let rows = Vec::from_iter(
        found.methods.iter().map(|method| [format!("  {}", method.name), format!("{:.4}", method.precision)]),
    );
    let heading =
        format!("Precision at {} of {} queries, {} distance:", found.top, count(found.queries), found.distance);
    let verdict = found.beaten_by.iter().map(|name| format!("On these queries the search loses to {name}."));
    [vec![heading, columns(&rows)], verdict.collect(), found.skipped.clone()].concat().join("\n")
}
