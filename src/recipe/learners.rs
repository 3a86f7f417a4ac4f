//! The methods that can pre-train a layer, each with its settings.

use serde::{Deserialize, Serialize};

use super::{Activation, Loss, Regularisers, limits};
use crate::named::named;

named! {
    /// How a layer is pre-trained.
    Method {
        /// As an autoencoder of one layer, with tied weights.
        Autoencoder = "autoencoder",
        /// As a restricted Boltzmann machine.
        Rbm = "rbm",
        /// By learning a dictionary, and to predict the sparse codes under it.
        SparseCoding = "sparse_coding",
    }
}

named! {
    /// The visible units of the lowest RBM.
    Visible {
        /// Each value, in [0, 1], is the chance of a 1.
        Binary = "binary",
        /// Normal with variance 1, for standardised values.
        Gaussian = "gaussian",
    }
}

named! {
    /// How sparse codes are searched for.
    CodeSearch {
        /// ISTA with momentum, which needs far fewer iterations.
        Fista = "fista",
        /// Iterative shrinkage and thresholding.
        Ista = "ista",
    }
}

impl Visible {
    /// What turns their input into their mean.
    pub fn activation(self) -> Activation {
        match self {
            Self::Binary => Activation::Sigmoid,
            Self::Gaussian => Activation::Linear,
        }
    }
}

/// A [`Method`] with its settings. Each is a [`LayerLearner`](crate::stack::LayerLearner).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Learner {
    /// [`Method::Autoencoder`].
    Autoencoder(AutoencoderSettings),
    /// [`Method::Rbm`].
    Rbm(RbmSettings),
    /// [`Method::SparseCoding`].
    SparseCoding(SparseSettings),
}

/// An autoencoder of one layer and the pooling after it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AutoencoderSettings {
    /// How its output is compared with the layer's input.
    pub loss: Loss,
    /// Its noise and penalties.
    pub regularisers: Regularisers,
}

/// A restricted Boltzmann machine. The layer's activation decides the kind of its hidden units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RbmSettings {
    /// The kind of visible unit, if the layer is the lowest.
    pub visible: Visible,
    /// The k of CD-k.
    pub gibbs_steps: usize,
    /// Whether the chains go on from step to step, instead of starting at the data.
    pub persistent: bool,
    /// Whether visible units take their means instead of drawn states. By default they do under plain CD-1 alone,
    /// where that gives better features; drawn states give a better likelihood.
    pub mean_field: Option<bool>,
}

/// The files of releases up to 0.2 leave these out, so they must not change.
impl Default for RbmSettings {
    fn default() -> Self {
        Self { visible: Visible::Binary, gibbs_steps: 1, persistent: false, mean_field: None }
    }
}

impl RbmSettings {
    pub(crate) fn is_mean_field(&self) -> bool {
        self.mean_field.unwrap_or(self.gibbs_steps == 1 && !self.persistent)
    }
}

/// Sparse coding. Codes may be negative only in a `linear` or `tanh` layer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SparseSettings {
    /// Times the sum of a code's absolute values, beside the squared error. Atoms have length 1.
    pub l1: f32,
    /// How codes are searched for.
    pub inference: CodeSearch,
    /// The length of that search.
    pub iterations: usize,
}

/// The files of releases up to 0.2 leave these out, so they must not change.
impl Default for SparseSettings {
    fn default() -> Self {
        Self { l1: 0.5, inference: CodeSearch::Fista, iterations: 30 }
    }
}

/// What is wrong with the length of a loop that one step holds unrolled.
pub(super) fn loop_fault(key: &'static str, count: usize) -> Option<(&'static str, String)> {
    (!(1..=limits::INNER_STEPS).contains(&count))
        .then(|| (key, format!("must be from 1 to {}, not {count}", limits::INNER_STEPS)))
}
