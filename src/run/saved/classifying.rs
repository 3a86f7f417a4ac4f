//! The jobs of a model file that is a classifier.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;

use super::{Output, SavedModel, Written};
use crate::data::Data;
use crate::gpu::Gpu;
use crate::network::{Accuracy, Classifier, Evaluation};
use crate::run::sources::NO_LABELS;
use crate::run::{CodeQuality, DataFiles};
use crate::{Error, Result};

/// The class of one row.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Classified {
    /// Its number, from 0.
    pub row: usize,
    /// Its file name or id, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The name of its likeliest class. A document with none of the model's words has none.
    pub class: Option<String>,
    /// That class's probability, or 0.
    pub probability: f32,
}

/// All that can be measured of a model on some data.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Findings {
    /// The errors of an autoencoder, or of a classifier's decoder on data without labels.
    Errors(Evaluation),
    /// Those of an autoencoder whose code is sparse or discrete.
    Codes {
        /// Its errors.
        #[serde(flatten)]
        errors: Evaluation,
        /// Its figures. The mean and the baseline are fitted to this very data.
        #[serde(flatten)]
        code: CodeQuality,
    },
    /// A classifier's, on data with labels.
    Classes {
        /// How often it is right, and what it confuses.
        #[serde(flatten)]
        accuracy: Accuracy,
        /// The errors of its decoder, if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        reconstruction: Option<Evaluation>,
    },
}

impl SavedModel<'_> {
    /// The likeliest class of each example.
    pub fn classify(&self, gpu: &Gpu, data: &Path) -> Result<Vec<Classified>> {
        self.classified(gpu, &DataFiles::new(data))
    }

    /// The same for data that may be in memory.
    pub fn classified(&self, gpu: &Gpu, data: &DataFiles) -> Result<Vec<Classified>> {
        let (classifier, data) = (self.classifier(gpu)?, self.open(data)?);
        let classified =
            classes(&classifier, &data)?.into_iter().enumerate().map(|(row, (class, probability))| Classified {
                row,
                name: data.names.as_ref().and_then(|names| names.get(row).cloned()),
                class: class.map(|class| classifier.classes()[class].clone()),
                probability,
            });
        Ok(classified.collect())
    }

    fn classifier(&self, gpu: &Gpu) -> Result<Classifier> {
        Classifier::with_weights(&self.model, self.network(gpu)?.weights())
    }

    /// Writes the likeliest class of each example.
    pub fn write_classes(&self, gpu: &Gpu, data: &Path, out: &Output) -> Result<Written> {
        let (classifier, destination) = (self.classifier(gpu)?, self.destination(out, [data])?);
        destination.check_classes()?;
        let data = self.open(&DataFiles::new(data))?;
        let rows = classes(&classifier, &data)?;
        destination.rows_of(&data).classes(classifier.classes(), &rows, "probability")?;
        Ok(Written { out: out.path.clone(), examples: Some(rows.len()) })
    }

    /// Writes each example's probability of every class. A document with none of the model's words gets zeros.
    pub fn write_probabilities(&self, gpu: &Gpu, data: &Path, out: &Output) -> Result<Written> {
        let (classifier, destination) = (self.classifier(gpu)?, self.destination(out, [data])?);
        destination.check_classes()?;
        let data = self.open(&DataFiles::new(data))?;
        let rows = data.examples.len();
        let writer = destination.rows_of(&data).probabilities(rows, classifier.classes())?;
        let (blank, mut numbers) = (HashSet::<usize>::from_iter(data.blank_rows()), 0..);
        self.stream(writer, |sink| {
            classifier.probabilities_into(data.examples.as_ref(), |mut batch| {
                let rows = batch.values_mut().chunks_mut(classifier.classes().len()).zip(&mut numbers);
                rows.filter(|(_, number)| blank.contains(number)).for_each(|(row, _)| row.fill(0.0));
                sink(batch)
            })
        })
    }

    /// A classifier's accuracy, or as [`evaluate`](Self::evaluate) the errors of any other model.
    pub fn measure(&self, gpu: &Gpu, files: &DataFiles) -> Result<Findings> {
        if self.model.architecture().head.is_none() && files.labels.is_none() {
            if CodeQuality::suits(self.model.architecture()) {
                return self.measure_code(gpu, files);
            }
            return self.evaluate(gpu, files).map(Findings::Errors);
        }
        let classifier = self.classifier(gpu)?;
        let data = self.open(files)?;
        let has_its_targets = data.targets.is_some() || self.model.preprocessing().target.is_none();
        let decodes = (self.model.recipe().has_decoder() && has_its_targets) || data.targets.is_some();
        let errors = || self.network(gpu)?.evaluate(data.examples.as_ref(), data.targets.as_deref());
        match (&data.labels, decodes.then(errors).transpose()?) {
            (Some(labels), reconstruction) => {
                Ok(Findings::Classes { accuracy: classifier.evaluate(data.examples.as_ref(), labels)?, reconstruction })
            }
            (None, errors) => errors.map(Findings::Errors).ok_or_else(|| Error::Data(NO_LABELS.into())),
        }
    }
}

/// Each row's likeliest class and its probability.
fn classes(classifier: &Classifier, data: &Data) -> Result<Vec<(Option<usize>, f32)>> {
    let predictions = classifier.predict(data.examples.as_ref())?;
    let mut classes = Vec::from_iter(predictions.iter().map(|found| (Some(found.class), found.probability)));
    data.blank_rows().for_each(|row| classes[row] = (None, 0.0));
    Ok(classes)
}
