//! How well an index finds rows of the query's class, beside searches that need no autoencoder.

use serde::Serialize;

use super::SavedIndex;
use super::originals::Originals;
use crate::apply::{Distance, Hit, SearchBy, nearest, precision_curve};
use crate::data::{Data, Examples, Weighting, fingerprint};
use crate::gpu::Gpu;
use crate::report::{Corpus, LinePlot, Pca, Picture};
use crate::run::{DataFiles, Output};
use crate::{Array, Error, Result};

/// The precision of an index and of its baselines, on the same queries.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Retrieval {
    /// The queries that have a label.
    pub queries: usize,
    /// The hits asked of each.
    pub top: usize,
    /// The index's distance.
    pub distance: Distance,
    /// The index first, then the baselines.
    pub methods: Vec<RetrievalPrecision>,
    /// The name of the best of the others, if that beats the index's own search.
    pub beaten_by: Option<String>,
    /// A sentence for each baseline that was left out.
    pub skipped: Vec<String>,
}

/// The share of hits that have their query's class.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RetrievalPrecision {
    /// What was searched.
    pub name: String,
    /// Among all the hits.
    pub precision: f64,
    /// Among the first one, two and so on.
    pub curve: Vec<f64>,
}

impl SavedIndex<'_> {
    /// Measures the precision at `top` and below, and draws it to `plot`. Queries that are the indexed data itself do
    /// not find themselves.
    ///
    /// The baselines search the inputs themselves, and PCA or LSA of them with `components` values, by default the code's.
    /// Where the index keeps words, BM25 and the codes alone stand beside them.
    pub fn evaluate(
        &self,
        gpu: &Gpu,
        queries: &DataFiles,
        top: usize,
        components: Option<usize>,
        plot: Option<&Output>,
    ) -> Result<Retrieval> {
        let plot = plot.map(|out| self.destination(out, queries.paths())).transpose()?;
        plot.iter().try_for_each(Picture::check_name)?;
        let (data, classes) = (self.model.open_to_search(queries)?, self.index.labels());
        let needs = |what: &str| Error::Data(format!("precision needs labels, and {what} none; give `--labels`"));
        classes.labelled_rows().map_err(|_| needs("the index was made with"))?;
        let labels = data.labels.as_ref().ok_or_else(|| needs("the queries have"))?;
        let labelled = labels.labelled_rows()?;
        if !labelled.iter().any(|&row| classes.names.iter().any(|name| labels.name(row) == Some(name))) {
            return Err(Error::Data("no query has a class that the index has; classes are matched by name".into()));
        }
        let own = fingerprint(data.examples.as_ref())?;
        let first_own = self.index.parts().find(|(_, entries)| entries.fingerprint == own).map(|(rows, _)| rows.start);
        let count = top.min(self.index.len() - usize::from(first_own.is_some()));
        let asked = if count == 0 { 0 } else { count + 1 };
        let measure = |name: String, mut hits: Vec<Vec<Hit>>| {
            for (row, hits) in first_own.into_iter().flat_map(|first| first..).zip(&mut hits) {
                hits.retain(|hit| hit.row != row);
            }
            let curve = precision_curve(&hits, labels, &classes, count)?;
            self.model.check_stop().map(|()| RetrievalPrecision { name, precision: curve[count - 1], curve })
        };
        let width = self.index.model().architecture().code().values();
        let are_documents = data.examples.text(0).is_some();
        let mut ways = vec![self.compared(are_documents)];
        if are_documents && self.index.has_words() {
            ways.extend(Vec::from_iter(SearchBy::ALL.iter().copied().filter(|&by| by != ways[0])));
        }
        let own_search = |by| {
            let name = match by {
                SearchBy::Both => "words and codes".into(),
                SearchBy::Words => "BM25".into(),
                SearchBy::Codes => format!("codes-{width}"),
            };
            measure(name, self.hits(gpu, &data, by, asked)?)
        };
        let mut methods = ways.into_iter().map(own_search).collect::<Result<Vec<_>>>()?;
        let mut skipped = Vec::new();
        let baselines = Originals::open(self).map(|originals| {
            let search =
                Baselines { gpu, originals: &originals, queries: &data, distance: self.index.distance(), count: asked };
            vec![search.on_inputs(), search.on_components(components.unwrap_or(width))]
        });
        for baseline in baselines.unwrap_or_else(|fault| vec![Err(fault)]) {
            match baseline {
                Ok((name, mut hits)) => {
                    data.blank_rows().for_each(|row| hits[row].clear());
                    methods.push(measure(name, hits)?);
                }
                Err(reason) => skipped.push(format!("A baseline is skipped: {reason}.")),
            }
        }
        if let Some(destination) = plot {
            let curve =
                |method: &RetrievalPrecision| Vec::from_iter((1..).map(f64::from).zip(method.curve.iter().copied()));
            let empty = LinePlot::new("Hits of the query's class", "hits", "precision");
            let plot = methods.iter().fold(empty, |plot, method| plot.line(&method.name, curve(method)));
            plot.draw()?.stage(&destination)?.commit()?;
        }
        let better = methods.iter().filter(|method| method.precision > methods[0].precision);
        let beaten_by = better.max_by(|a, b| a.precision.total_cmp(&b.precision)).map(|method| method.name.clone());
        let (queries, distance) = (labelled.len(), self.index.distance());
        Ok(Retrieval { queries, top: count, distance, methods, beaten_by, skipped })
    }
}

struct Baselines<'a> {
    gpu: &'a Gpu,
    originals: &'a Originals,
    queries: &'a Data,
    distance: Distance,
    count: usize,
}

impl Baselines<'_> {
    fn corpora(&self) -> Option<[Corpus<'_>; 2]> {
        Some([Corpus(self.originals.sparse()?), Corpus(vec![self.queries.sparse.as_deref()?])])
    }

    /// Documents go by their cosine, and pixels are not cut to one bit each.
    fn on_inputs(&self) -> Result<(String, Vec<Vec<Hit>>)> {
        let transform = &self.queries.preprocessing.input;
        if let Some([documents, queries]) = self.corpora() {
            let is_tfidf = transform.vocabulary.as_ref().is_some_and(|known| known.weighting == Weighting::Tfidf);
            return Ok((if is_tfidf { "TF-IDF" } else { "words" }.into(), documents.nearest(&queries, self.count)));
        }
        let distance = if self.distance == Distance::Hamming { Distance::Centred } else { self.distance };
        let hits = nearest(self.gpu, self.originals, self.queries.examples.as_ref(), distance, self.count)?;
        Ok((if transform.image.is_some() { "pixels" } else { "inputs" }.into(), hits))
    }

    fn on_components(&self, components: usize) -> Result<(String, Vec<Vec<Hit>>)> {
        let (name, codes): (_, [Array; 2]) = match self.corpora() {
            Some([documents, queries]) => {
                let directions = documents.latent_directions(components)?;
                ("LSA", [documents.project(&directions)?, queries.project(&directions)?])
            }
            None => {
                let pca = Pca::fit(self.originals, components, 0)?;
                ("PCA", [pca.project(self.originals)?, pca.project(self.queries.examples.as_ref())?])
            }
        };
        let [items, queries] = codes.map(Examples::from_array);
        Ok((format!("{name}-{components}"), nearest(self.gpu, &items?, &queries?, self.distance, self.count)?))
    }
}
