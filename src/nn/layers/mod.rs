//! The layers that recipes can name. Each is a struct of its keys.

mod attention;
mod avg_pool;
mod batch_norm;
mod clamp;
mod conv;
mod dense;
mod dropout;
mod fsq;
mod group_norm;
mod init;
mod join;
mod layer_norm;
mod max_pool;
mod pad;
mod pixel_shuffle;
mod quantising;
mod reshape;
mod top_k;
mod upsample;
mod vq;

use std::sync::Arc;

pub(crate) use dense::Dense;
use init::Init;
use serde::{Deserialize, Serialize};
#[cfg(feature = "files")]
pub(crate) use {
    attention::attend,
    batch_norm::BatchNorm,
    conv::Conv,
    group_norm::GroupNorm,
    pixel_shuffle::{shuffle, unshuffle},
    upsample::Interpolation,
};

use super::{Initial, Module, PerAxis, Scope, Value};
use crate::Result;

macro_rules! built_in {
    ($($variant:ident($type:ty),)+) => {
        /// A layer's `type`, with its keys.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum BuiltIn {
            $($variant($type),)+
        }

        impl BuiltIn {
            pub fn module(self) -> Arc<dyn Module> {
                match self {
                    $(Self::$variant(layer) => Arc::new(layer),)+
                }
            }

            pub fn settle(&mut self) -> Result<()> {
                match self {
                    $(Self::$variant(layer) => layer.settle(),)+
                }
            }
        }
    };
}

built_in! {
    Dense(dense::Dense),
    Conv(conv::Conv),
    Deconv(conv::Deconv),
    MaxPool(max_pool::MaxPool),
    AvgPool(avg_pool::AvgPool),
    Unpool(max_pool::Unpool),
    Upsample(upsample::Upsample),
    PixelShuffle(pixel_shuffle::PixelShuffle),
    PixelUnshuffle(pixel_shuffle::PixelUnshuffle),
    Pad(pad::Pad),
    Reshape(reshape::Reshape),
    Concat(join::Concat),
    Add(join::Add),
    Multiply(join::Multiply),
    Clamp(clamp::Clamp),
    BatchNorm(batch_norm::BatchNorm),
    GroupNorm(group_norm::GroupNorm),
    LayerNorm(layer_norm::LayerNorm),
    Attention(attention::Attention),
    Dropout(dropout::Dropout),
    TopK(top_k::TopK),
    Fsq(fsq::Fsq),
    Vq(vq::Vq),
}

/// The keys of a built-in layer.
trait Keys: Module {
    /// Checks their ranges, and fills in the defaults that depend on other keys.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

/// `y`, plus a learned number for each channel if the layer has a `bias`.
fn biased<'n>(scope: &Scope<'n>, y: Value<'n>, bias: bool) -> Value<'n> {
    if bias { y + scope.parameter("bias", [y.size(1)], Initial::Constant(0.0)).per_channel(y) } else { y }
}

/// The learned factor for each channel of `x` that follows a normalisation.
fn gain<'n>(scope: &Scope<'n>, x: Value<'n>) -> Value<'n> {
    scope.parameter("weight", [x.size(1)], Initial::Constant(1.0))
}

fn check_epsilon(epsilon: f64) -> Result<()> {
    match epsilon > 0.0 && epsilon < 1.0 {
        true => Ok(()),
        false => Err(crate::Error::Recipe(format!("`epsilon` must be above 0 and under 1, not {epsilon}"))),
    }
}

// Defaults, which serde takes from functions.

fn yes() -> bool {
    true
}

fn one<T: From<usize>>() -> T {
    T::from(1)
}

fn none() -> PerAxis {
    PerAxis([0; 2])
}

fn epsilon() -> f64 {
    1e-5
}
