//! The images that a model is judged on: whole files if it learnt from patches, and otherwise the data's rows.

use crate::Result;
use crate::apply::{anomalies, image_shapes};
use crate::data::{DataKind, DataSettings, Labels, WholeImages};
use crate::model::{Model, UsualErrors};
use crate::network::Autoencoder;
use crate::run::DataFiles;
use crate::train::Rows;

/// The input values that are held at once, unless one image has more.
const VALUES_AT_ONCE: usize = 1 << 21;

pub(super) struct JudgedImages {
    source: Source,
    /// The source's images that count.
    pub chosen: Vec<usize>,
}

enum Source {
    Files(Box<WholeImages>),
    Rows(Rows),
}

impl From<Rows> for JudgedImages {
    fn from(rows: Rows) -> Self {
        Self { chosen: (0..rows.len()).collect(), source: Source::Rows(rows) }
    }
}

impl JudgedImages {
    /// The images of `files` at their own sizes, if `model` would cut them into patches.
    pub fn whole(files: &DataFiles, model: &Model, settings: &DataSettings) -> Result<Option<Self>> {
        let (stored, [Some(input), Some(output)]) = (model.preprocessing(), image_shapes(model)) else {
            return Ok(None);
        };
        if !stored.input.patches || files.source().kind()? != DataKind::Images {
            return Ok(None);
        }
        if files.targets_in_memory.is_some() {
            return Err(crate::Error::Data("patches need image files as both inputs and targets".into()));
        }
        let others = [files.targets.as_deref(), files.labels.as_deref()];
        let images = WholeImages::open(&files.inputs, others, settings, stored, [input, output])?;
        let chosen = (0..images.inputs.names().len()).collect();
        Ok(Some(Self { chosen, source: Source::Files(images.into()) }))
    }

    /// Each of the source's images' name, if they are whole files, and the sentences on reading them.
    pub fn names_and_notes(&self) -> Option<(Vec<String>, Vec<String>)> {
        let Source::Files(images) = &self.source else { return None };
        Some((images.inputs.names().map(String::from).collect(), images.inputs.notes()))
    }

    pub fn labels(&self) -> Option<&Labels> {
        match &self.source {
            Source::Files(images) => images.labels.as_ref(),
            Source::Rows(rows) => rows.labels.as_ref(),
        }
    }

    /// Those of these `classes`, if any are named and the images have labels.
    pub fn of_classes(mut self, classes: &[String]) -> Result<Self> {
        if let Some(labels) = self.labels().filter(|_| !classes.is_empty()) {
            self.chosen = labels.rows_in(classes)?;
        }
        Ok(self)
    }

    /// At most `limit` of them, spread evenly.
    pub fn spread(mut self, limit: usize) -> Self {
        let (len, count) = (self.chosen.len(), limit.min(self.chosen.len()));
        self.chosen = (0..count).map(|at| self.chosen[at * len / count]).collect();
        self
    }

    /// The chosen images in order, some of one size at a time.
    pub fn batches(&self) -> impl Iterator<Item = Result<Rows>> {
        let runs: Vec<&[usize]> = match &self.source {
            Source::Files(images) => {
                images.runs(&self.chosen, VALUES_AT_ONCE).into_iter().map(|run| &self.chosen[run]).collect()
            }
            Source::Rows(rows) => self.chosen.chunks(VALUES_AT_ONCE.div_ceil(rows.inputs.shape().values())).collect(),
        };
        runs.into_iter().map(|run| self.pick(run))
    }

    /// Their scores, as those of normal images.
    pub fn usual_errors(&self, network: &Autoencoder) -> Result<UsualErrors> {
        let mut found = Vec::new();
        for rows in self.batches() {
            let rows = rows?;
            found.extend(anomalies(network, rows.inputs.as_ref(), rows.targets.as_deref())?);
        }
        UsualErrors::new(found.iter().map(|anomaly| anomaly.score))
    }

    /// These of the source's images, which must have one size.
    pub fn pick(&self, images: &[usize]) -> Result<Rows> {
        match &self.source {
            Source::Rows(rows) => rows.pick(images.into()),
            Source::Files(files) => {
                Ok(Rows { inputs: files.inputs(images)?, targets: files.targets(images)?, labels: None })
            }
        }
    }
}
