//! A model in plain `f64` on the host, which shares no arithmetic with the device, and by which the device is checked.
//!
//! It works a pixel at a time, so a few outputs of a large image cost only their receptive field. A vector is an image
//! of one pixel. A `level` counts the stages passed: level 0 is the input.

mod backward;
mod forward;
mod layers;
mod wiring;

pub(super) use backward::Gradients;
use layers::{Layers, Operation, Stage};

use crate::nn::{Activation, Architecture};
use crate::{Result, Shape, Weights, memory};

/// Layers with their weights, as they are at inference.
pub(super) struct Network<'a> {
    layers: Layers,
    weights: &'a Weights,
    /// For each stage with a kernel, its weight as `[tap, output channel, input channel]`.
    kernels: Vec<Vec<f64>>,
}

impl<'a> Network<'a> {
    /// `None` if the host lacks one of the `graph`'s layers. `weights` must be that one's.
    pub fn new(graph: &Architecture, weights: &'a Weights) -> Result<Option<Self>> {
        let Some(layers) = Layers::of(graph) else { return Ok(None) };
        // The weights, and their gradients in both orders.
        memory::check("checking the model on the host", 6 * graph.weight_bytes())?;
        let kernel = |stage: &Stage| {
            let weight = |at| f64::from(weights[&stage.weight].values()[at]);
            if stage.operation.has_kernel() { kernel_order(stage).map(weight).collect() } else { Vec::new() }
        };
        Ok(Some(Self { kernels: layers.stages.iter().map(kernel).collect(), layers, weights }))
    }

    /// Whether training computes what inference does.
    pub fn trains_as_it_infers(&self) -> bool {
        !self
            .layers
            .stages
            .iter()
            .any(|stage| matches!(stage.operation, Operation::BatchNorm { .. } | Operation::Dropout))
    }

    fn tensor(&self, stage: &Stage, part: &str) -> &'a [f32] {
        self.weights[&format!("{}.{part}", stage.id)].values()
    }
}

pub(super) fn pixels(shape: Shape) -> usize {
    shape.values() / shape.channels()
}

/// Where the values of a stage's kernel lie in its tensor. Each input pixel is a tap of a dense layer.
fn kernel_order(stage: &Stage) -> impl Iterator<Item = usize> {
    let (from, to) = (stage.input.channels(), stage.output.channels());
    let (taps, [tap_step, to_step, from_step]) = match (stage.operation, pixels(stage.input)) {
        (Operation::Conv(window), _) => (window.taps(), [1, from * window.taps(), window.taps()]),
        (Operation::Deconv(window), _) => (window.taps(), [1, window.taps(), to * window.taps()]),
        (_, taps) if stage.is_tied => (taps, [to, 1, taps * to]),
        (_, taps) => (taps, [1, from * taps, taps]),
    };
    let starts = (0..taps * to).map(move |row| row / to * tap_step + row % to * to_step);
    starts.flat_map(move |start| (0..from).map(move |channel| start + channel * from_step))
}

/// NaN stays NaN.
pub(super) fn activate(activation: Activation, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    match activation {
        Activation::Relu if x < 0.0 => 0.0,
        Activation::LeakyRelu if x < 0.0 => 0.01 * x,
        Activation::Linear | Activation::Relu | Activation::LeakyRelu => x,
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => x.tanh(),
        Activation::Gelu => 0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        Activation::Silu => x * sigmoid(x),
        Activation::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Activation::Elu => {
            if x > 0.0 {
                x
            } else {
                x.exp_m1()
            }
        }
        Activation::Selu => 1.050_700_987_355_480_5 * if x > 0.0 { x } else { 1.673_263_242_354_377_2 * x.exp_m1() },
        Activation::Mish => x * activate(Activation::Softplus, x).tanh(),
        Activation::Relu6 => x.clamp(0.0, 6.0),
        Activation::HardSigmoid => (x / 6.0 + 0.5).clamp(0.0, 1.0),
        Activation::HardSwish => x * activate(Activation::HardSigmoid, x),
        Activation::GeluErf => x * normal_share_below(x),
    }
}

/// The standard normal distribution, by its series of positive terms.
fn normal_share_below(x: f64) -> f64 {
    if x.abs() > 8.0 {
        return f64::from(x > 0.0);
    }
    let series = (1..120).rev().fold(1.0, |rest, n| 1.0 + rest * x * x / f64::from(2 * n + 1));
    0.5 + x * series * (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt()
}
