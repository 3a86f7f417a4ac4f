//! A model's tensors: their names, shapes and starting values.

use serde::{Deserialize, Serialize};

use crate::shape::count_of;
use crate::{Array, Random};

/// One tensor of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorSpec {
    /// Such as `encoder.0.weight`.
    pub name: String,
    /// Its shape, as PyTorch has it.
    pub dims: Vec<usize>,
    /// Whether the optimiser updates it. Running statistics are not trainable.
    pub trainable: bool,
    /// Its values before training.
    pub initial: Initial,
    /// What training keeps it within.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_norm: Option<MaxNorm>,
}

/// A cap on the length of the weights that leave each of a layer's input units or channels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaxNorm {
    /// The axis that counts those units, in PyTorch's order: 0 or 1.
    pub axis: usize,
    /// The greatest length.
    pub length: f32,
    /// Whether shorter ones are stretched to it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_exact: bool,
}

/// A tensor's values before training.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Initial {
    /// All the same.
    Constant(f32),
    /// Drawn uniformly between minus and plus this bound.
    Uniform(f32),
}

impl Initial {
    /// Weights that keep a signal's variance, where each output is the sum of so many inputs.
    pub fn for_fan_in(inputs: f32) -> Self {
        Self::Uniform((3.0 / inputs).sqrt())
    }
}

impl TensorSpec {
    /// A trainable tensor that starts at zero.
    pub fn zeros(name: impl Into<String>, dims: Vec<usize>) -> Self {
        Self { name: name.into(), dims, trainable: true, initial: Initial::Constant(0.0), max_norm: None }
    }

    /// Its values before training.
    pub(crate) fn draw(&self, random: &mut Random) -> Array {
        Array::from_fn(self.dims.clone(), || match self.initial {
            Initial::Constant(value) => value,
            Initial::Uniform(bound) => bound * (2.0 * random.uniform() - 1.0),
        })
    }

    /// How many values it holds. Saturates, so that an absurd shape fails a limit instead of wrapping.
    pub fn values(&self) -> usize {
        count_of(&self.dims)
    }
}
