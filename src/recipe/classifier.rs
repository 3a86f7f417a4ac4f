//! The `[classifier]` table, which puts a head on the encoder and trains it on labels.

use serde::{Deserialize, Serialize};

use super::hybrid::class_rbm_tensors;
use super::regularisers::{Range, first_fault, is_default};
use super::{Architecture, ClassifierMethod, HybridSettings, limits};
use crate::nn::layers::Dense;
use crate::nn::{Head, Initial, Module, Port, Scope};
use crate::{Error, Result};

/// How a model learns to tell classes apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ClassifierSettings {
    /// The kind of classifier.
    pub method: ClassifierMethod,
    /// The number of classes; a run takes it from the labels when `None`.
    pub classes: Option<usize>,
    /// Times the autoencoder's own objective, on every row. At 0 the model has no decoder.
    pub reconstruction: f32,
    /// The share of the code's values that are zeroed on their way to the head while training.
    pub dropout: f32,
    /// The share of each label that is spread evenly over all the classes.
    #[serde(skip_serializing_if = "is_default")]
    pub label_smoothing: f32,
    /// How many of the encoder's `dense`, `conv` and `deconv` layers, from the input up, stay as they are.
    pub freeze: usize,
    /// What the learning rate is multiplied by in the whole encoder.
    pub encoder_rate: f32,
    /// A further factor for each of the encoder's `dense`, `conv` and `deconv` layers, or none. 0 freezes a layer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layer_rates: Vec<f32>,
    /// An epoch repeats the labelled rows until they are at least this share of all rows.
    pub labelled_share: f32,
    /// Trains on the classes predicted for unlabelled rows too.
    pub pseudo_labels: Option<PseudoLabels>,
    /// Keeps only so many labels, drawn evenly from the classes by the seed: for experiments with few labels.
    pub max_labels: Option<usize>,
    /// What [`ClassifierMethod::Rbm`] minimises; the default settings when `None`.
    pub hybrid: Option<HybridSettings>,
}

/// When a prediction for the clean row becomes the label of the noisy one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as {{ threshold = 0.95, weight = 1.0 }}")]
pub struct PseudoLabels {
    /// The probability that a prediction must pass.
    pub threshold: f32,
    /// Times the cross-entropy of those rows.
    pub weight: f32,
}

impl Default for ClassifierSettings {
    fn default() -> Self {
        Self {
            method: ClassifierMethod::Softmax,
            classes: None,
            reconstruction: 0.0,
            dropout: 0.0,
            label_smoothing: 0.0,
            freeze: 0,
            encoder_rate: 1.0,
            layer_rates: Vec::new(),
            labelled_share: 0.25,
            pseudo_labels: None,
            max_labels: None,
            hybrid: None,
        }
    }
}

impl Default for PseudoLabels {
    fn default() -> Self {
        Self { threshold: 0.95, weight: 1.0 }
    }
}

impl ClassifierSettings {
    /// Whether the model keeps its decoder.
    pub fn has_decoder(&self) -> bool {
        self.reconstruction > 0.0
    }

    /// Whether training learns anything from rows without a label.
    pub fn uses_unlabelled_rows(&self) -> bool {
        self.has_decoder() || self.pseudo_labels.is_some() || self.generated_units().is_some()
    }

    /// What the learning rate is multiplied by for the tensor of this name; 0 if it is frozen.
    ///
    /// A `batch_norm` goes with the layer before it. The head and the decoder have the full rate.
    pub fn rate_factor(&self, architecture: &Architecture, tensor: &str) -> f32 {
        let encoder = architecture.encoder();
        let Some(position) = encoder.iter().position(|stage| stage.owns(tensor)) else {
            return 1.0;
        };
        let layer = encoder[..=position].iter().filter(|stage| stage.has_weights()).count().saturating_sub(1);
        if layer < self.freeze { 0.0 } else { self.encoder_rate * self.layer_rates.get(layer).unwrap_or(&1.0) }
    }

    /// The first key that is out of range, and what is wrong with it.
    pub(super) fn fault(&self) -> Option<(&'static str, String)> {
        let PseudoLabels { threshold, weight } = self.pseudo_labels.unwrap_or_default();
        let rules = [
            ("classifier.reconstruction", self.reconstruction, Range::NotNegative),
            ("classifier.dropout", self.dropout, Range::Share),
            ("classifier.label_smoothing", self.label_smoothing, Range::Share),
            ("classifier.encoder_rate", self.encoder_rate, Range::NotNegative),
            ("classifier.labelled_share", self.labelled_share, Range::Share),
            ("classifier.pseudo_labels.weight", weight, Range::NotNegative),
        ];
        let rates = self.layer_rates.iter().map(|&rate| ("classifier.layer_rates", rate, Range::NotNegative));
        first_fault(rules.into_iter().chain(rates)).or_else(|| match self.classes {
            Some(classes) if !(2..=limits::CLASSES).contains(&classes) => Some((
                "classifier.classes",
                format!("must be from 2 to the limit of {}, not {classes}", limits::CLASSES),
            )),
            _ if self.max_labels == Some(0) => Some(("classifier.max_labels", "must be at least 1".into())),
            _ if !(0.5..1.0).contains(&threshold) => Some((
                "classifier.pseudo_labels.threshold",
                format!("must be at least 0.5 and under 1, not {threshold}"),
            )),
            _ => self.hybrid_fault(),
        })
    }

    /// Refuses settings that count more or fewer layers than the encoder has.
    pub(super) fn check_encoder(&self, architecture: &Architecture) -> Result<()> {
        let layers = architecture.encoder_layers().len();
        let (key, found) = match self.layer_rates.len() {
            _ if self.freeze > layers => ("freeze", self.freeze),
            rates if rates != 0 && rates != layers => ("layer_rates", rates),
            _ => return Ok(()),
        };
        Err(Error::Recipe(format!(
            "`classifier.{key}` counts {found} layers, but the encoder's `dense`, `conv` and `deconv` layers are {layers}"
        )))
    }

    /// Adds the head, once the classes are known. Its tensors start at zero, so that the first steps leave the encoder be.
    pub(super) fn trace_head(&self, scope: &Scope) -> Result<()> {
        let Some(classes) = self.classes else { return Ok(()) };
        let (code, known) = (scope.value(scope.graph().port(Port::Code)?), scope.graph().tensors.len());
        let is_rbm = self.method == ClassifierMethod::Rbm;
        if !is_rbm {
            scope.mark(
                Port::Scores,
                Dense { units: classes, bias: true, init: Default::default() }.forward(&scope.child("head"), code)?,
            );
        }
        let mut graph = scope.graph_mut();
        let rbms = if is_rbm { class_rbm_tensors(&graph, classes) } else { Vec::new() };
        graph.tensors.extend(rbms);
        graph.tensors[known..].iter_mut().for_each(|tensor| tensor.initial = Initial::Constant(0.0));
        graph.head = Some(Head { is_rbm, classes });
        Ok(())
    }
}
