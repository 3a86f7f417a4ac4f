//! The activation functions, and their gradients.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::{Op, PoolIndices, Tensor};
use crate::named::named;

named! {
    /// A function applied to each value.
    Activation {
        /// The value itself.
        Linear = "linear",
        /// `max(x, 0)`.
        Relu = "relu",
        /// `max(x, 0.01 x)`.
        LeakyRelu = "leaky_relu",
        /// `1 / (1 + exp(-x))`.
        Sigmoid = "sigmoid",
        /// The hyperbolic tangent.
        Tanh = "tanh",
        /// GELU in its tanh form.
        Gelu = "gelu",
        /// `x * sigmoid(x)`.
        Silu = "silu",
        /// `ln(1 + exp(x))`.
        Softplus = "softplus",
        /// `x` above zero, and `exp(x) - 1` below.
        Elu = "elu",
        /// ELU with the scales that keep a mean of 0 and a variance of 1.
        Selu = "selu",
        /// `x * tanh(softplus(x))`.
        Mish = "mish",
        /// `x`, kept between 0 and 6.
        Relu6 = "relu6",
        /// `x / 6 + 1 / 2`, kept between 0 and 1.
        HardSigmoid = "hard_sigmoid",
        /// `x * hard_sigmoid(x)`.
        HardSwish = "hard_swish",
        /// GELU in its exact form.
        GeluErf = "gelu_erf",
    }
}

/// The gradient of `x`, where `y` is `activation` of `x`. Rules use `y` where they can, so that `x` need not be kept.
pub(super) fn activation_gradient<'g>(
    activation: Activation,
    x: Tensor<'g>,
    y: Tensor<'g>,
    upstream: Tensor<'g>,
) -> Tensor<'g> {
    let from_output = |scale: &dyn Fn(Tensor<'g>, Tensor<'g>) -> Tensor<'g>| match upstream.node().op {
        // Only a pool's winners have a gradient: scale those in the small image, and the large `y` is not read again.
        Op::Unpool(window) if upstream.input(1).input(0).input(0).id == y.id => {
            let indices = PoolIndices { taps: upstream.input(1), window };
            scale(upstream.input(0), y.pick(indices)).unpool_gradient(indices)
        }
        _ => scale(upstream, y),
    };
    match activation {
        Activation::Linear => upstream,
        Activation::Relu => from_output(&|upstream, y| y.greater(0.0).select(upstream, 0.0)),
        Activation::LeakyRelu => from_output(&|upstream, y| y.greater(0.0).select(upstream, upstream * 0.01)),
        Activation::Sigmoid => from_output(&|upstream, y| upstream * y * (1.0 - y)),
        Activation::Tanh => from_output(&|upstream, y| upstream * (1.0 - y.square())),
        Activation::Softplus => upstream * x.sigmoid(),
        Activation::Silu => upstream * x.sigmoid() * (1.0 + x * (1.0 - x.sigmoid())),
        Activation::Gelu => {
            // In its tanh form, gelu(x) = x * sigmoid(x * (a + b x²)). The clamp keeps x³ finite where it is flat.
            let (a, b, x) = (1.595_769_2, 0.071_354_82, x.max(-20.0).min(20.0));
            let gate = (x * (a + b * x.square())).sigmoid();
            upstream * gate * (1.0 + x * (1.0 - gate) * (a + 3.0 * b * x.square()))
        }
        Activation::Elu => from_output(&|upstream, y| upstream * y.greater(0.0).select(1.0, y + 1.0)),
        Activation::Selu => from_output(&|upstream, y| upstream * y.greater(0.0).select(1.050_701, y + 1.758_099_3)),
        Activation::Mish => {
            let gate = x.softplus().activate(Activation::Tanh);
            upstream * (gate + x * x.sigmoid() * (1.0 - gate.square()))
        }
        Activation::Relu6 => from_output(&|upstream, y| is_between(y, 0.0, 6.0).select(upstream, 0.0)),
        Activation::HardSigmoid => is_between(x, -3.0, 3.0).select(upstream / 6.0, 0.0),
        Activation::HardSwish => upstream * is_between(x, -3.0, 3.0).select(x / 3.0 + 0.5, x.greater(0.0)),
        Activation::GeluErf => {
            let z = x.max(-20.0).min(20.0) * FRAC_1_SQRT_2;
            upstream * 0.5 * (1.0 + z.erf() + z * (-z.square()).exp() * FRAC_2_SQRT_PI)
        }
    }
}

/// 1 strictly between the bounds, and 0 elsewhere.
pub(super) fn is_between(x: Tensor<'_>, low: f32, high: f32) -> Tensor<'_> {
    x.greater(low) * (-x).greater(-high)
}
