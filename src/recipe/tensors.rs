//! The tensors of an [`Architecture`]: their names, shapes and starting values.

use super::{Activation, Architecture, Operation, Stage};
use crate::{Array, Random};

/// One tensor of a model.
#[derive(Clone, Debug, PartialEq)]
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
    pub max_norm: Option<MaxNorm>,
}

/// A cap on the length of the weights that leave each of a layer's input units or channels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MaxNorm {
    /// The axis that counts those units, in PyTorch's order: 0 or 1.
    pub axis: usize,
    /// The greatest length.
    pub length: f32,
}

/// A tensor's values before training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Initial {
    /// All the same.
    Constant(f32),
    /// Drawn uniformly between minus and plus this bound.
    Uniform(f32),
}

impl TensorSpec {
    /// A trainable tensor that starts at zero.
    pub fn zeros(name: impl Into<String>, dims: Vec<usize>) -> Self {
        Self { name: name.into(), dims, trainable: true, initial: Initial::Constant(0.0), max_norm: None }
    }

    /// Caps it at the length that it starts with on average, or at 1 if that is more.
    fn bound(&mut self, axis: usize) {
        if let Initial::Uniform(bound) = self.initial {
            let length = bound * ((self.values() / self.dims[axis]) as f32 / 3.0).sqrt();
            self.max_norm = Some(MaxNorm { axis, length: length.max(1.0) });
        }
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
        self.dims.iter().copied().fold(1, usize::saturating_mul)
    }
}

impl Stage {
    /// The shape of its weight, if it has one.
    pub(crate) fn weight_dims(&self) -> Option<Vec<usize>> {
        let (from, to) = (self.input.channels(), self.output.channels());
        match self.operation {
            Operation::Dense => Some(vec![to, self.input.values()]),
            Operation::Conv(window) => Some(vec![to, from, window.kernel[0], window.kernel[1]]),
            Operation::Deconv(window) => Some(vec![from, to, window.kernel[0], window.kernel[1]]),
            Operation::BatchNorm => Some(vec![to]),
            _ => None,
        }
    }

    /// How many inputs one output is the weighted sum of.
    fn fan_in(&self) -> Option<f32> {
        let from = self.input.channels() as f32;
        match self.operation {
            Operation::Dense => Some(self.input.values() as f32),
            Operation::Conv(window) => Some(from * window.taps() as f32),
            Operation::Deconv(window) => {
                // Each output pixel is reached by only one tap in every stride.
                let taps = [0, 1].map(|axis| (window.kernel[axis] as f32 / window.stride[axis] as f32).max(1.0));
                Some(from * taps[0] * taps[1])
            }
            _ => None,
        }
    }
}

impl Architecture {
    /// Stands before `weight` and `bias` in the names of a variational code's further tensors.
    pub(crate) const LOG_VARIANCE: &str = "log_variance_";

    /// Every tensor that the model stores, in stage order.
    pub fn tensors(&self) -> Vec<TensorSpec> {
        let mut tensors = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let mut add = |suffix: &str, dims: &[usize], trainable, initial| {
                let mut tensor = TensorSpec {
                    trainable,
                    initial,
                    ..TensorSpec::zeros(format!("{}.{suffix}", stage.id), dims.into())
                };
                if self.bounds_decoder && index >= self.encoder_len {
                    tensor.bound(usize::from(!matches!(stage.operation, Operation::Deconv(_))));
                }
                tensors.push(tensor);
            };
            let to = stage.output.channels();
            if let Some(dims) = stage.weight_dims().filter(|_| stage.tied_to.is_none()) {
                let uniform = |fan_in: f32| Initial::Uniform(self.gain(index) * (3.0 / fan_in).sqrt());
                add("weight", &dims, true, stage.fan_in().map_or(Initial::Constant(1.0), uniform));
            }
            if stage.bias {
                add("bias", &[to], true, Initial::Constant(0.0));
            }
            if stage.operation == Operation::BatchNorm {
                add("running_mean", &[to], false, Initial::Constant(0.0));
                add("running_var", &[to], false, Initial::Constant(1.0));
            }
        }
        if self.variational {
            let variance = self.variance_tensors(&tensors);
            tensors.extend(variance);
        }
        tensors.extend(self.head.into_iter().flat_map(|head| head.tensors(self)));
        tensors
    }

    /// A second weight and bias for the last encoder stage. Every variance starts small and the same.
    fn variance_tensors(&self, tensors: &[TensorSpec]) -> Vec<TensorSpec> {
        let id = &self.stages[self.encoder_len - 1].id;
        let twin = |(part, value): (&str, f32)| {
            let own = tensors.iter().find(|tensor| tensor.name == format!("{id}.{part}"))?;
            let name = format!("{id}.{}{part}", Self::LOG_VARIANCE);
            Some(TensorSpec { name, initial: Initial::Constant(value), ..own.clone() })
        };
        [("weight", 0.0), ("bias", -2.0)].into_iter().filter_map(twin).collect()
    }

    /// How many numbers training learns. Tied weights count once.
    pub fn parameter_count(&self) -> usize {
        self.tensors().iter().filter(|tensor| tensor.trainable).map(TensorSpec::values).sum()
    }

    /// The size of all its tensors.
    pub(crate) fn weight_bytes(&self) -> u64 {
        self.tensors().iter().map(|tensor| 4 * tensor.values() as u64).sum()
    }

    /// The scale of a stage's weights that makes up for what the activation after them takes from the signal.
    fn gain(&self, index: usize) -> f32 {
        let later = &self.stages[index + 1..];
        // The last weights feed the loss, where a larger start only means a larger error.
        let Some(next) = later.iter().position(|stage| stage.operation.has_kernel()) else { return 1.0 };
        let mut activations = self.stages[index..=index + next].iter().map(|stage| stage.activation);
        match activations.find(|&activation| activation != Activation::Linear).unwrap_or_default() {
            Activation::Linear | Activation::Tanh | Activation::Selu => 1.0,
            Activation::Sigmoid | Activation::HardSigmoid => 4.0,
            Activation::Relu
            | Activation::LeakyRelu
            | Activation::Gelu
            | Activation::Silu
            | Activation::Softplus
            | Activation::Elu
            | Activation::Mish
            | Activation::Relu6
            | Activation::HardSwish
            | Activation::GeluErf => std::f32::consts::SQRT_2,
        }
    }
}
