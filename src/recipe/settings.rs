//! The `[train]` table, and the values that a recipe gives by name.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Regularisers;
use crate::gpu::Precision;
use crate::named::named;

named! {
    /// How a mirrored or tied decoder undoes a max pool.
    Unpooling {
        /// Repeats each value, so that the code alone is enough to decode.
        Repeat = "repeat",
        /// Puts each value where the pool found its maximum.
        Indexed = "indexed",
    }
}

named! {
    /// What training minimises: summed over an example's values, averaged over the batch.
    Loss {
        /// The squared error.
        Mse = "mse",
        /// Binary cross-entropy, for targets in [0, 1]. It needs a final sigmoid.
        Bce = "bce",
        /// The absolute error.
        L1 = "l1",
        /// Cross-entropy with a softmax over the output's values, for counts.
        CrossEntropy = "cross_entropy",
        /// One minus the structural similarity of each window of an image, for pixels in [0, 1].
        Ssim = "ssim",
        /// The loss that the model's graph holds: see [`Recipe::with_loss`](super::Recipe::with_loss).
        Custom = "custom",
    }
}

named! {
    /// The update rule. Each makes the same update as PyTorch's, with its default betas and epsilon.
    Optimizer {
        /// Adam; weight decay is added to the gradient.
        Adam = "adam",
        /// Adam with decoupled weight decay.
        AdamW = "adamw",
        /// Stochastic gradient descent, with optional momentum.
        Sgd = "sgd",
        /// Orthogonalised momentum with decoupled weight decay for matrices and kernels, and plain Adam for the rest.
        Muon = "muon",
    }
}

named! {
    /// How the learning rate changes after any warm-up.
    Schedule {
        /// It stays the same.
        Constant = "constant",
        /// It falls to zero along half a cosine.
        Cosine = "cosine",
    }
}

named! {
    /// How a classifier gets from an example to its class.
    ClassifierMethod {
        /// A dense layer and a softmax on the code.
        Softmax = "softmax",
        /// Each layer is an RBM over its input and the label, and their predictions are averaged.
        Rbm = "rbm",
    }
}

named! {
    /// A random change to a training image, which its target gets too.
    Augmentation {
        /// Mirrors left and right, half of the time.
        Flip = "flip",
        /// Turns by any number of quarter turns, or of half turns if the image is not square.
        Turn = "turn",
        /// Puts red, green and blue in any order. Grey images stay as they are.
        SwapColours = "swap_colours",
    }
}

/// How a model is trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct TrainSettings {
    /// What is minimised.
    pub loss: Loss,
    /// The update rule.
    pub optimizer: Optimizer,
    /// The step size, at its peak.
    pub learning_rate: f32,
    /// The momentum of [`Optimizer::Sgd`].
    pub momentum: f32,
    /// How strongly weights are pulled towards zero.
    pub weight_decay: f32,
    /// How the learning rate changes.
    pub schedule: Schedule,
    /// Steps over which the learning rate first rises to its peak.
    pub warmup_steps: u32,
    /// Scales the gradient down to this norm when it is longer.
    pub clip_norm: Option<f32>,
    /// Examples in one step.
    pub batch_size: usize,
    /// Passes over the data.
    pub epochs: usize,
    /// Decides the initial weights, the split, the order of rows and every other random choice.
    pub seed: u64,
    /// Whether each epoch visits the rows in a new order.
    pub shuffle: bool,
    /// The share of rows held out when no validation data is given.
    pub validation_split: f64,
    /// The numbers computed with.
    pub precision: Precision,
    /// Stops after this many epochs without a better held-out loss, and keeps the best weights.
    pub patience: Option<usize>,
    /// Trains a second network on a table's rows, which scores them and fills their cells.
    pub predictor: Option<super::PredictorSettings>,
    /// Random changes to each training image, anew in each epoch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub augment: Vec<Augmentation>,
    /// Makes an image's anomaly score the mean squared error in its worst square of this side, instead of the sum.
    pub score_patch: Option<usize>,
    /// Noise and penalties.
    #[serde(flatten, skip_deserializing)]
    pub regularisers: Regularisers,
    /// Set to finish a checkpoint of release 0.2 as it began: masks are not rescaled, the decoder is not bounded,
    /// activations are f32, and the reported loss has no penalties, nor any noise on held-out rows.
    #[doc(hidden)]
    #[serde(skip)]
    pub first_rules: bool,
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            loss: Loss::Mse,
            optimizer: Optimizer::Adam,
            learning_rate: 1e-3,
            momentum: 0.0,
            weight_decay: 0.0,
            schedule: Schedule::Constant,
            warmup_steps: 0,
            clip_norm: None,
            batch_size: 128,
            epochs: 10,
            seed: 0,
            shuffle: true,
            validation_split: 0.1,
            precision: Precision::F32,
            patience: None,
            predictor: None,
            augment: Vec::new(),
            score_patch: None,
            regularisers: Regularisers::default(),
            first_rules: false,
        }
    }
}

impl TrainSettings {
    /// Release 0.2 stored no f16, so its runs may hold activations that f16 cannot.
    pub(crate) fn precision_in_force(&self) -> Precision {
        if self.first_rules { Precision::F32 } else { self.precision }
    }

    /// The first key that is out of range, and what is wrong with it.
    pub(super) fn fault(&self) -> Option<(&'static str, String)> {
        let size = |number: f32| (0.0..=f32::MAX).contains(&number);
        let count = |number: usize, least| (least..=u32::MAX as usize).contains(&number);
        let (clip_norm, patience) = (self.clip_norm.unwrap_or(1.0), self.patience.unwrap_or(1));
        let split = self.validation_split;
        let rules: [(_, _, _, &dyn fmt::Display); 8] = [
            ("train.learning_rate", size(self.learning_rate), "finite and not negative", &self.learning_rate),
            ("train.momentum", (0.0..1.0).contains(&self.momentum), "at least 0 and under 1", &self.momentum),
            ("train.weight_decay", size(self.weight_decay), "finite and not negative", &self.weight_decay),
            ("train.clip_norm", size(clip_norm) && clip_norm > 0.0, "finite and above 0", &clip_norm),
            ("train.batch_size", count(self.batch_size, 1), "at least 1 and under 2^32", &self.batch_size),
            ("train.epochs", count(self.epochs, 0), "under 2^32", &self.epochs),
            ("train.validation_split", (0.0..1.0).contains(&split), "at least 0 and under 1", &split),
            ("train.patience", patience > 0, "at least 1", &patience),
        ];
        if let Some((key, _, range, value)) = rules.into_iter().find(|&(_, holds, ..)| !holds) {
            return Some((key, format!("must be {range}, not {value}")));
        }
        if self.score_patch == Some(0) {
            return Some(("train.score_patch", "must be at least 1".into()));
        }
        if self.regularisers.weight_l1 > 0.0 && self.optimizer == Optimizer::Muon {
            return Some(("train.weight_l1", "cannot keep weights at zero under \"muon\"; use \"adam\"".into()));
        }
        (self.momentum != 0.0 && self.optimizer != Optimizer::Sgd)
            .then(|| ("train.momentum", format!("is for \"sgd\", and would have no effect on \"{}\"", self.optimizer)))
    }
}
