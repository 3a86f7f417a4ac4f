//! Rows with their targets and labels: holding some out, and judging a model by them.

use std::sync::Arc;

use super::lesson::in_model_units;
use super::masking::reconstruction_objective;
use super::{Lesson, mean_cost};
use crate::Result;
use crate::data::{Dataset, Labels, Subset, hold_out};
use crate::model::Model;
use crate::network::{Autoencoder, Classifier, DeviceWeights};
use crate::recipe::{Regularisers, TrainSettings};

#[derive(Clone)]
pub(crate) struct Rows {
    pub inputs: Arc<dyn Dataset>,
    pub targets: Option<Arc<dyn Dataset>>,
    pub labels: Option<Labels>,
}

/// How a model does on held-out rows.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "report"), expect(dead_code))]
pub(crate) struct Judgement {
    /// What training minimises, under noise that is the same each time. For a classifier, the cross-entropy.
    pub loss: f64,
    /// That of an autoencoder's output for clean input.
    pub squared_error: Option<f64>,
    /// That of a classifier.
    pub accuracy: Option<f64>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    pub fn has_labels(&self) -> bool {
        self.labels.as_ref().is_some_and(|labels| labels.labelled_rows().is_ok())
    }

    /// What `model` is to learn from them.
    pub fn lesson(&self, model: &Model) -> Result<Lesson> {
        let (inputs, targets) = (self.inputs.clone(), self.targets.clone());
        match self.labels.as_ref().filter(|_| model.architecture().head.is_some()) {
            Some(labels) => Lesson::classification(model, inputs, targets, labels),
            None => Lesson::reconstruction(model, inputs, targets),
        }
    }

    /// The rows to train on and any that are held out. Under `keeps_classes`, each class keeps a row to train on.
    pub fn split(
        &self,
        groups: Option<&[usize]>,
        settings: &TrainSettings,
        keeps_classes: bool,
    ) -> Result<(Self, Option<Self>)> {
        let labels = self.labels.as_ref().filter(|_| keeps_classes);
        let at_random = || hold_out(self.len(), groups, labels, settings.validation_split, settings.seed);
        #[cfg(feature = "files")]
        let sides = self.inputs.windows().map_or_else(at_random, |windows| windows.split(settings.validation_split));
        #[cfg(not(feature = "files"))]
        let sides = at_random();
        match sides {
            (_, held_out) if held_out.is_empty() => Ok((self.clone(), None)),
            (training, held_out) => Ok((self.pick(training)?, Some(self.pick(held_out)?))),
        }
    }

    pub fn pick(&self, rows: Vec<usize>) -> Result<Self> {
        let subset = |whole: &Arc<dyn Dataset>| -> Result<Arc<dyn Dataset>> {
            Ok(Arc::new(Subset::new(whole.clone(), rows.clone())?))
        };
        Ok(Self {
            inputs: subset(&self.inputs)?,
            targets: self.targets.as_ref().map(subset).transpose()?,
            labels: self.labels.as_ref().map(|labels| labels.of_rows(&rows)),
        })
    }

    /// How `model` does with these `weights`. A classifier cannot be judged by rows without a label.
    pub async fn judge(&self, model: &Model, weights: &DeviceWeights) -> Result<Option<Judgement>> {
        let (layers, settings) = (model.architecture(), &model.recipe().train);
        if layers.head.is_some() {
            let Some(labels) = self.labels.as_ref().filter(|_| self.has_labels()) else { return Ok(None) };
            let found = Classifier::with_weights(model, weights)?.judge(self.inputs.as_ref(), labels).await?;
            return Ok(found.map(|it| Judgement { loss: it.loss, squared_error: None, accuracy: Some(it.accuracy) }));
        }
        let clean = Autoencoder::with_weights(model, weights)
            .evaluate_async(self.inputs.as_ref(), self.targets.as_deref())
            .await?;
        let mut loss = clean.loss;
        let is_plain =
            Regularisers { weight_l1: 0.0, revival: 0.0, ..settings.regularisers } == Regularisers::default();
        if !is_plain || settings.predictor.is_some() || layers.vector_quantiser().is_some() {
            let (inputs, targets) = in_model_units(model, self.inputs.clone(), self.targets.clone())?;
            let data = Vec::from_iter([inputs.as_ref()].into_iter().chain(targets.as_deref()));
            loss = mean_cost(weights, reconstruction_objective(model).as_ref(), &data, settings).await?;
        }
        Ok(Some(Judgement { loss, squared_error: Some(clean.squared_error), accuracy: None }))
    }
}
