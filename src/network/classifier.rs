//! A classifier on a device, applied to data sets.

use serde::Serialize;

use super::class_rbm::{ClassRbm, predict};
use super::{DeviceWeights, Forward, Pass, check_shape};
use crate::data::{Dataset, Labels, Subset, Transform};
use crate::gpu::{Gpu, block_on};
use crate::graph::Tensor;
use crate::model::Model;
use crate::nn::{Architecture, Entry, Head};
use crate::{Array, Error, Result};

/// A model with a [`Head`], whose weights are on a device. Its calls block, and stream data of any size.
#[derive(Clone, Debug)]
pub struct Classifier {
    architecture: Architecture,
    head: Head,
    classes: Vec<String>,
    weights: DeviceWeights,
    transform: Transform,
}

/// The likeliest class of one example.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// Its number. The first wins a tie.
    pub class: usize,
    /// Its probability.
    pub probability: f32,
}

/// How well a classifier does on the labelled rows of a data set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// The rows with a label.
    pub examples: usize,
    /// The rows without one, which are left out.
    pub unlabelled: usize,
    /// The share of examples whose class is predicted.
    pub accuracy: f64,
    /// Their mean cross-entropy.
    pub loss: f64,
    /// The names of the classes.
    pub classes: Vec<String>,
    /// For each true class, how often each class is predicted.
    pub confusion: Vec<Vec<u32>>,
}

impl Classifier {
    /// Uploads `model`, which must have a head.
    pub fn new(gpu: &Gpu, model: &Model) -> Result<Self> {
        Self::with_weights(model, &DeviceWeights::of(gpu, model)?)
    }

    /// `model`'s layers with weights that are on the device already, such as a trainer's live ones.
    pub fn with_weights(model: &Model, weights: &DeviceWeights) -> Result<Self> {
        let architecture = model.architecture().clone();
        Ok(Self {
            head: architecture.require_head()?,
            architecture,
            classes: model.classes(),
            weights: weights.clone(),
            transform: model.preprocessing().input.clone(),
        })
    }

    /// The name of each class, by number.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The likeliest class of each example. For a document with no known word, that is only what the biases favour.
    pub fn predict(&self, data: &dyn Dataset) -> Result<Vec<Prediction>> {
        let mut predictions = Vec::with_capacity(data.len());
        self.probabilities_into(data, |rows| {
            predictions.extend(rows.rows().map(Prediction::of));
            Ok(())
        })?;
        Ok(predictions)
    }

    /// Hands `sink` each example's probability of each class, as `[examples, classes]`, some rows at a time.
    pub fn probabilities_into(&self, data: &dyn Dataset, mut sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        block_on(self.logarithms_into(data, |mut rows| {
            rows.values_mut().iter_mut().for_each(|value| *value = value.exp());
            sink(rows)
        }))
    }

    /// Compares the predictions with `labels`, which are [matched](Labels::matched_to) to the classes.
    ///
    /// A document with none of the model's words has no class, and is left out.
    pub fn evaluate(&self, data: &dyn Dataset, labels: &Labels) -> Result<Accuracy> {
        block_on(self.judge(data, labels))?
            .ok_or_else(|| Error::Data("no labelled document has any of the model's words".into()))
    }

    /// As [`evaluate`](Self::evaluate), or `None` if that leaves no row.
    pub(crate) async fn judge(&self, data: &dyn Dataset, labels: &Labels) -> Result<Option<Accuracy>> {
        let labels = labels.matched_to(&self.classes, data.len())?;
        let (given, mut rows) = (labels.labelled_rows()?, Vec::new());
        for &row in &given {
            if self.transform.vocabulary.is_none() || data.values(row)?.iter().any(|&value| value != 0.0) {
                rows.push(row);
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let labelled = Subset::new(data, rows)?;
        let mut truths = labelled.rows().iter().map(|&row| labels.classes[row] as usize);
        let (mut confusion, mut loss) = (vec![vec![0; self.head.classes]; self.head.classes], 0.0);
        self.logarithms_into(&labelled, |rows| {
            for (logarithms, truth) in rows.rows().zip(&mut truths) {
                confusion[truth][Prediction::of(logarithms).class] += 1;
                loss -= f64::from(logarithms[truth]);
            }
            Ok(())
        })
        .await?;
        let right: f64 = confusion.iter().enumerate().map(|(class, row)| f64::from(row[class])).sum();
        let examples = labelled.len();
        Ok(Some(Accuracy {
            examples,
            unlabelled: data.len() - given.len(),
            accuracy: right / examples as f64,
            loss: loss / examples as f64,
            classes: self.classes.clone(),
            confusion,
        }))
    }

    async fn logarithms_into(&self, data: &dyn Dataset, mut sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        let layers = &self.architecture;
        check_shape("examples", data.shape(), layers.input)?;
        self.weights
            .map_rows_async(
                &[&self.transform.scaled(data)],
                0,
                |pass, batches| Ok(class_scores(layers, pass, batches[0].values(layers.input))?.log_softmax()),
                |rows| match rows.values().iter().any(|value| value.is_nan()) {
                    true => Err(Error::Data("an example is so large that its class scores overflow".into())),
                    false => sink(rows),
                },
            )
            .await
    }
}

impl Prediction {
    /// The largest of `probabilities`.
    pub fn of(probabilities: &[f32]) -> Self {
        let best = probabilities.iter().copied().enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1));
        let (class, probability) = best.unwrap_or_default();
        Self { class, probability }
    }
}

/// The scores of `[rows, classes]` whose softmax is the prediction for `input`, for any kind of classifier.
pub fn class_scores<'g>(architecture: &Architecture, pass: &mut Pass<'g>, input: Tensor<'g>) -> Result<Tensor<'g>> {
    match architecture.require_head()?.is_rbm {
        true => Ok(predict(&ClassRbm::all(architecture, pass, input)?)),
        false => Forward::new(architecture).run(pass, Entry::Classify, input),
    }
}
