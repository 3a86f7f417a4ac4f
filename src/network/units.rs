//! The kinds of unit that a restricted Boltzmann machine is made of.

use std::f32::consts::TAU;

use super::Pass;
use crate::data::{Dataset, check_unit_range_or};
use crate::graph::Tensor;
use crate::recipe::{Activation, StackLayer, Visible};
use crate::{Error, Result};

/// How a unit's state is distributed, given its total input.
///
/// A state `x` under the input `a` has the log-density `log_weight(x, a) - log_normaliser(a)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Units {
    /// 0 or 1.
    Binary,
    /// -1 or 1.
    Bipolar,
    /// The input, with Gaussian noise of variance 1.
    Linear,
    /// The noisy rectifier of Nair and Hinton (2010), which has no density in closed form.
    Rectified,
}

impl From<Activation> for Units {
    fn from(activation: Activation) -> Self {
        use Activation::*;
        match activation {
            Sigmoid | HardSigmoid => Self::Binary,
            Tanh => Self::Bipolar,
            Linear => Self::Linear,
            Relu | LeakyRelu | Gelu | Silu | Softplus | Elu | Selu | Mish | Relu6 | HardSwish | GeluErf => {
                Self::Rectified
            }
        }
    }
}

impl Units {
    /// The visible units of `layer`: of the kind `bottom` in the lowest, and above it the hidden units from below.
    pub fn of_input(layer: &StackLayer, bottom: Visible) -> Self {
        if layer.number() == 0 { bottom.activation() } else { layer.input_activation() }.into()
    }

    pub fn mean(self, input: Tensor<'_>) -> Tensor<'_> {
        input.activate(match self {
            Self::Binary => Activation::Sigmoid,
            Self::Bipolar => Activation::Tanh,
            Self::Linear => Activation::Linear,
            Self::Rectified => Activation::Relu,
        })
    }

    pub fn draw<'g>(self, pass: &mut Pass<'g>, input: Tensor<'g>) -> Tensor<'g> {
        match self {
            Self::Binary | Self::Bipolar => self.round_at_random(pass, self.mean(input)),
            Self::Linear => input + pass.normal(input.dims()),
            Self::Rectified => (input + pass.normal(input.dims()) * input.sigmoid().sqrt()).max(0.0),
        }
    }

    /// States whose expectation is `mean`. Units with a continuum of states take it as it is.
    pub fn round_at_random<'g>(self, pass: &mut Pass<'g>, mean: Tensor<'g>) -> Tensor<'g> {
        match self {
            Self::Binary => mean.greater(pass.uniform(mean.dims())),
            Self::Bipolar => mean.greater(pass.uniform(mean.dims()) * 2.0 - 1.0) * 2.0 - 1.0,
            Self::Linear | Self::Rectified => mean,
        }
    }

    /// The input under which units have this mean, kept finite.
    pub fn input_for(self, mean: f32) -> f32 {
        let logit = |share: f32| (share.clamp(0.001, 0.999) / (1.0 - share).clamp(0.001, 0.999)).ln();
        match self {
            Self::Binary => logit(mean),
            Self::Bipolar => 0.5 * logit(0.5 * (mean + 1.0)),
            Self::Linear | Self::Rectified => mean,
        }
    }

    pub fn log_normaliser(self, input: Tensor<'_>) -> Result<Tensor<'_>> {
        match self {
            Self::Binary => Ok(input.softplus()),
            Self::Bipolar => Ok((input * 2.0).softplus() - input),
            Self::Linear => Ok(input.square() * 0.5),
            Self::Rectified => Err(Error::Model(
                "an RBM with rectified units has no free energy or likelihood in closed form; give its layers the \
                 activation `sigmoid`, `tanh` or `linear`"
                    .into(),
            )),
        }
    }

    /// The log-density of each `state`, without its normaliser.
    pub fn log_weight<'g>(self, state: Tensor<'g>, input: Tensor<'g>) -> Tensor<'g> {
        match self {
            Self::Linear => state * input - (state.square() + TAU.ln()) * 0.5,
            _ => state * input,
        }
    }

    /// The log-density of each row of `state`.
    pub fn log_density<'g>(self, state: Tensor<'g>, input: Tensor<'g>) -> Result<Tensor<'g>> {
        Ok((self.log_weight(state, input) - self.log_normaliser(input)?).sum_each_row())
    }
}

/// Refuses data that visible units of this kind cannot hold.
pub(crate) fn check_visible(visible: Visible, data: &dyn Dataset) -> Result<()> {
    match visible {
        Visible::Binary => check_unit_range_or(data, "a binary RBM", "train with `visible = \"gaussian\"`"),
        Visible::Gaussian => Ok(()),
    }
}
