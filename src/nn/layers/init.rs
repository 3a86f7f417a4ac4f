//! The key `init` of the layers that have a matrix or a kernel.

use serde::{Deserialize, Serialize};

use crate::nn::Initial;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Init {
    #[default]
    Uniform,
    /// For the last layer of a residual branch, so that the model starts by doing nothing.
    Zeros,
}

impl Init {
    pub fn for_fan_in(self, inputs: f32) -> Initial {
        match self {
            Self::Uniform => Initial::for_fan_in(inputs),
            Self::Zeros => Initial::Constant(0.0),
        }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}
