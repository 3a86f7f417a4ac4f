//! What keeps an autoencoder from merely copying: noise, and penalties on its code and weights.

use serde::{Deserialize, Serialize};

use super::{Activation, Architecture};
use crate::nn::{Port, Role, Stage, decisive};
use crate::{Error, Result};

/// Noise and penalties. A recipe has their keys directly in `[train]`. The default is none of them.
///
/// A penalty's weight multiplies a sum for each example, as the loss is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Regularisers {
    /// Corrupts the input anew at every step. The target stays clean.
    pub noise: Option<Noise>,
    /// Corrupts the code likewise, after its penalties are taken.
    pub code_noise: Option<Noise>,
    /// Times the sum of the code's absolute values.
    #[serde(skip_serializing_if = "is_default")]
    pub l1: f32,
    /// Times the sum of the absolute values of all matrices and kernels. A proximal step makes exact zeros of them.
    #[serde(skip_serializing_if = "is_default")]
    pub weight_l1: f32,
    /// Draws each sigmoid code unit's mean over the batch to a target.
    pub sparsity: Option<Sparsity>,
    /// Times the squared Frobenius norm of the code's derivative by the input.
    #[serde(skip_serializing_if = "is_default")]
    pub contractive: f32,
    /// Times the sum of the squared correlations between different code units, over the batch.
    #[serde(skip_serializing_if = "is_default")]
    pub decorrelation: f32,
    /// Whether the code is the mean of a normal distribution, which training draws from and keeps near the standard one.
    #[serde(skip_serializing_if = "is_default")]
    pub variational: bool,
    /// Times a variational code's KL divergence from the standard normal distribution; 1 by default.
    pub beta: Option<f32>,
    /// Times the squared error with which a dictionary's dead units give what the living ones leave unexplained.
    #[serde(skip_serializing_if = "is_default")]
    pub revival: f32,
    /// After how many examples without firing a unit counts as dead; by default 300 times the units over `k`.
    pub dead_after: Option<u32>,
    /// Times the squared distance from the input of a `vq` layer to its entry; 0.25 by default.
    pub commitment: Option<f32>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A way to corrupt values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[serde(expecting = "a table such as {{ type = \"mask\", rate = 0.3 }}")]
pub enum Noise {
    /// Sets values to 0, and scales the others up to keep their mean, as dropout does.
    Mask {
        /// The share of values hit.
        rate: f32,
    },
    /// Adds normal noise.
    Gaussian {
        /// Its standard deviation.
        std: f32,
    },
    /// Sets values to 0 or 1, with equal chances.
    SaltPepper {
        /// The share of values hit.
        rate: f32,
    },
    /// Draws a few lighter or darker strokes on an image, most of them thin.
    Scratches {
        /// The most that a stroke adds to a pixel or takes from it.
        contrast: f32,
    },
}

/// The KL divergence between a target rate and a unit's mean activation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as {{ target = 0.05, weight = 1.0 }}")]
pub struct Sparsity {
    /// The mean activation wanted.
    pub target: f32,
    /// Times the divergence, summed over units.
    pub weight: f32,
}

/// A key, its value, and the range that it must lie in.
pub(super) type Rule = (&'static str, f32, Range);

/// The ranges that settings lie in.
#[derive(Clone, Copy)]
pub(super) enum Range {
    NotNegative,
    /// [0, 1).
    Share,
    /// (0, 1).
    Inside,
}

/// The first of `rules` that is broken: its key, and what is wrong.
pub(super) fn first_fault(rules: impl IntoIterator<Item = Rule>) -> Option<(&'static str, String)> {
    rules.into_iter().find_map(|(key, value, range)| {
        let (holds, wanted) = match range {
            Range::NotNegative => ((0.0..=f32::MAX).contains(&value), "finite and not negative"),
            Range::Share => ((0.0..1.0).contains(&value), "at least 0 and under 1"),
            Range::Inside => (value > 0.0 && value < 1.0, "above 0 and under 1"),
        };
        (!holds).then(|| (key, format!("must be {wanted}, not {value}")))
    })
}

impl Noise {
    fn rule(self, [rate_key, std_key, contrast_key]: [&'static str; 3]) -> Rule {
        match self {
            Self::Mask { rate } | Self::SaltPepper { rate } => (rate_key, rate, Range::Share),
            Self::Gaussian { std } => (std_key, std, Range::NotNegative),
            Self::Scratches { contrast } => (contrast_key, contrast, Range::NotNegative),
        }
    }
}

impl Regularisers {
    /// The first key that is out of range, without its table's name, and what is wrong with it.
    pub(super) fn fault(&self) -> Option<(&'static str, String)> {
        let weights = [
            ("l1", self.l1),
            ("weight_l1", self.weight_l1),
            ("sparsity.weight", self.sparsity.map_or(0.0, |sparsity| sparsity.weight)),
            ("contractive", self.contractive),
            ("decorrelation", self.decorrelation),
            ("beta", self.beta.unwrap_or(0.0)),
            ("revival", self.revival),
            ("commitment", self.commitment.unwrap_or(0.0)),
        ];
        let others = [
            self.noise.map(|noise| noise.rule(["noise.rate", "noise.std", "noise.contrast"])),
            self.code_noise.map(|noise| noise.rule(["code_noise.rate", "code_noise.std", "code_noise.contrast"])),
            self.sparsity.map(|sparsity| ("sparsity.target", sparsity.target, Range::Inside)),
        ];
        let weights = weights.into_iter().map(|(key, value)| (key, value, Range::NotNegative));
        if self.dead_after == Some(0) {
            return Some(("dead_after", "must be at least 1, not 0".into()));
        }
        first_fault(weights.chain(others.into_iter().flatten())).or_else(|| {
            (self.beta.is_some() && !self.variational)
                .then(|| ("beta", "would have no effect without `variational = true`".into()))
        })
    }

    /// Whether `encoder` could lower a penalty just by shrinking its code, if the decoder grew to match.
    pub(super) fn shrinks_code(&self, encoder: &[Stage]) -> bool {
        let saturates = |stage: &Stage| matches!(stage.activation, Activation::Sigmoid | Activation::Tanh);
        self.l1 > 0.0 || (self.contractive > 0.0 && !decisive(encoder).is_some_and(saturates))
    }

    /// Refuses an encoder that these cannot be applied to.
    pub fn check_encoder(&self, architecture: &Architecture) -> Result<()> {
        let (encoder, last) = (architecture.encoder(), &architecture.stages[architecture.encoder().len() - 1]);
        if self.variational {
            architecture.port(Port::LogVariance)?;
        }
        for (noise, shape) in [(self.noise, architecture.input), (self.code_noise, architecture.code())] {
            if matches!(noise, Some(Noise::Scratches { .. })) && shape.size().is_none() {
                return Err(Error::Recipe(format!("the noise `scratches` is for images, not for values of {shape}")));
            }
        }
        if (self.revival > 0.0 || self.dead_after.is_some()) && architecture.dictionary().is_none() {
            return Err(Error::Recipe(
                "`revival` and `dead_after` need a dictionary: one `dense` layer without an activation, a `top_k` \
                 layer and `decoder = \"mirror\"`; for another model, set `revival = 0`"
                    .into(),
            ));
        }
        if self.commitment.is_some() && architecture.vector_quantiser().is_none() {
            return Err(Error::Recipe("`commitment` needs an encoder that ends in a `vq` layer".into()));
        }
        let decisive = decisive(encoder).unwrap_or(last);
        // The penalty is taken in training, when dropout scales up what it keeps.
        let mut after = encoder.iter().rev().take_while(|stage| stage.id != decisive.id);
        let decisive = after.find(|stage| stage.role == Role::Dropout).unwrap_or(decisive);
        if self.sparsity.is_some() && decisive.activation != Activation::Sigmoid {
            return Err(Error::Recipe(format!(
                "`sparsity` needs a code between 0 and 1, but {} ({}) is {}; give it `activation = \"sigmoid\"`, or \
                 use `l1`",
                decisive.id, decisive.kind, decisive.activation
            )));
        }
        Ok(())
    }
}
