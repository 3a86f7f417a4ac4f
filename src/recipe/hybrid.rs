//! The classifier whose layers are restricted Boltzmann machines over their input and the label.

use serde::{Deserialize, Serialize};

use super::learners::loop_fault;
use super::regularisers::{Range, first_fault};
use super::{Activation, Architecture, ClassifierMethod, ClassifierSettings, Regularisers, Visible};
use crate::nn::{Product, TensorSpec};
use crate::{Error, Result};

/// What each RBM of such a classifier minimises.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as {{ discriminative = 1.0, generative = 0.01 }}")]
pub struct HybridSettings {
    /// Times the exact cross-entropy of a labelled row.
    pub discriminative: f32,
    /// Times the contrastive divergence of any row and its label.
    pub generative: f32,
    /// The kind of visible unit in the lowest layer.
    pub visible: Visible,
    /// The k of CD-k. At 1 the visible units take their means, and otherwise drawn states.
    pub gibbs_steps: usize,
}

impl Default for HybridSettings {
    fn default() -> Self {
        Self { discriminative: 1.0, generative: 0.01, visible: Visible::Binary, gibbs_steps: 1 }
    }
}

impl ClassifierSettings {
    /// The settings of its RBMs, if it is made of those.
    pub(super) fn hybrid(&self) -> Option<HybridSettings> {
        (self.method == ClassifierMethod::Rbm).then(|| self.hybrid.unwrap_or_default())
    }

    /// The visible units that must be able to hold the data, if training generates it.
    pub(crate) fn generated_units(&self) -> Option<Visible> {
        self.hybrid().filter(|hybrid| hybrid.generative > 0.0).map(|hybrid| hybrid.visible)
    }

    pub(super) fn hybrid_fault(&self) -> Option<(&'static str, String)> {
        let Some(HybridSettings { discriminative, generative, gibbs_steps, .. }) = self.hybrid() else {
            return self
                .hybrid
                .map(|_| ("classifier.hybrid", "would have no effect without `method = \"rbm\"`".into()));
        };
        if self.has_decoder() {
            return Some(("classifier.reconstruction", "is not for \"rbm\"; use `hybrid.generative`".into()));
        }
        if discriminative == 0.0 && (generative == 0.0 || self.pseudo_labels.is_some() || self.dropout > 0.0) {
            let fault = "can be 0 only with `generative` above 0, and without `pseudo_labels` and `dropout`";
            return Some(("classifier.hybrid.discriminative", fault.into()));
        }
        let weights =
            [("classifier.hybrid.discriminative", discriminative), ("classifier.hybrid.generative", generative)];
        first_fault(weights.map(|(key, weight)| (key, weight, Range::NotNegative)))
            .or_else(|| loop_fault("classifier.hybrid.gibbs_steps", gibbs_steps))
    }
}

/// Refuses layers that are no RBMs, and penalties that RBMs have no use for.
pub(super) fn check_class_rbms(architecture: &Architecture, regularisers: &Regularisers) -> Result<()> {
    let refuse = |fault: String| Err(Error::Recipe(format!("a classifier with `method = \"rbm\"` {fault}")));
    for stage in architecture.encoder() {
        if (stage.product, stage.activation, stage.has_bias()) != (Some(Product::Dense), Activation::Sigmoid, true) {
            let (id, operation, activation) = (&stage.id, &stage.kind, stage.activation);
            return refuse(format!(
                "needs `dense` layers with a bias and `activation = \"sigmoid\"`, unlike {id} ({operation}, {activation})"
            ));
        }
    }
    if (Regularisers { noise: None, weight_l1: 0.0, ..*regularisers }) != Regularisers::default() {
        return refuse("takes no regulariser under [train] but `noise` and `weight_l1`".into());
    }
    Ok(())
}

/// The names of a layer's class weights, class biases and visible biases.
pub(crate) fn class_rbm_tensor_names(layer: usize) -> [String; 3] {
    ["weight", "bias", "visible_bias"].map(|part| format!("head.{layer}.{part}"))
}

pub(super) fn class_rbm_tensors(architecture: &Architecture, classes: usize) -> Vec<TensorSpec> {
    let each_layer = architecture.encoder().iter().enumerate().flat_map(|(layer, stage)| {
        let dims = [vec![classes, stage.output.values()], vec![classes], vec![stage.input.values()]];
        class_rbm_tensor_names(layer).into_iter().zip(dims)
    });
    each_layer.map(|(name, dims)| TensorSpec::zeros(name, dims)).collect()
}
