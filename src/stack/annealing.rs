//! An RBM's partition function, by annealed importance sampling (Neal, 2001; Salakhutdinov and Murray, 2008).
//!
//! Chains start in a model of independent units, whose partition function is known, and are led step by step into the
//! RBM. On the way, `heat` scales the hidden units' input and moves the visible biases from the one to the other.

use serde::Serialize;

use super::chains::{Chains, Progress};
use super::rbm::Machine;
use crate::graph::Tensor;
use crate::network::{DeviceWeights, Pass, Units};
use crate::recipe::{StackLayer, Visible};
use crate::{Error, Result};

const BASE_BIAS: &str = "chains.base_bias";
/// Beyond this, `f32` could not tell one temperature from the next.
const MAX_COUNT: usize = 1_000_000;

/// How thoroughly a partition function is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Annealing {
    /// The independent runs.
    pub chains: usize,
    /// The temperatures on the way. With too few, the model looks better than it is.
    pub steps: usize,
    /// Decides every draw.
    pub seed: u64,
}

impl Default for Annealing {
    fn default() -> Self {
        Self { chains: 100, steps: 10_000, seed: 0 }
    }
}

/// An estimate of a partition function, in nats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Partition {
    /// Its logarithm.
    pub log_partition: f64,
    /// The standard error of that, from the spread of the chains. Near 1, a single chain outweighs all the others.
    pub standard_error: f64,
}

impl Partition {
    /// Whether enough chains have a say for the estimate and its standard error to be trusted.
    pub fn is_reliable(&self) -> bool {
        self.standard_error < 0.5
    }
}

/// What every move of the chains works with.
struct State<'g> {
    machine: Machine<'g>,
    base_bias: Tensor<'g>,
    visible: Tensor<'g>,
    log_weights: Tensor<'g>,
    steps_taken: Tensor<'g>,
}

impl<'g> State<'g> {
    fn new(pass: &Pass<'g>, layer: &StackLayer, bottom: Visible, rows: usize) -> Result<Self> {
        let (graph, dims) = (pass.graph(), layer.visible().device_dims(rows));
        let base_bias = graph.variable(BASE_BIAS, [vec![1], layer.visible().dims()].concat());
        Ok(Self {
            machine: Machine::new(pass, layer, bottom)?,
            base_bias: base_bias.channels_last().reshape(&dims[1..]),
            visible: graph.variable("chains.visible", dims),
            log_weights: graph.variable("chains.log_weights", [rows]),
            steps_taken: graph.variable("chains.steps", [1]),
        })
    }

    fn start(self, pass: &mut Pass<'g>) {
        self.visible.assign(self.machine.visible.draw(pass, self.base_bias.broadcast(self.visible.dims())));
        for variable in [self.log_weights, self.steps_taken] {
            variable.assign(pass.graph().constant(0.0, variable.dims()));
        }
    }

    fn step(self, pass: &mut Pass<'g>, steps: f32) -> Result<()> {
        let Machine { coupling, visible, hidden } = self.machine;
        let (heat_before, heat) = (self.steps_taken / steps, (self.steps_taken + 1.0) / steps);
        let input = coupling.up(self.visible);
        let gain = hidden.log_normaliser(input * heat)? - hidden.log_normaliser(input * heat_before)?;
        let bias_gain = self.visible * (coupling.visible_bias_or_zero() - self.base_bias);
        self.log_weights.assign(self.log_weights + gain.sum_each_row() + bias_gain.sum_each_row() / steps);

        let from_above = coupling.down(hidden.draw(pass, input * heat));
        self.visible.assign(visible.draw(pass, (from_above - self.base_bias) * heat + self.base_bias));
        self.steps_taken.assign(self.steps_taken + 1.0);
        Ok(())
    }

    /// Each chain's estimate of the logarithm: its weight, times the partition function of independent units.
    fn finish(self, hidden_units: usize) -> Result<()> {
        let Machine { visible, hidden, .. } = self.machine;
        let one_hidden = hidden.log_normaliser(self.visible.graph().constant(0.0, [1]))?;
        let base = visible.log_normaliser(self.base_bias)?.sum() + one_hidden * hidden_units as f32;
        (self.log_weights + base).output(Chains::RESULT);
        Ok(())
    }
}

/// The chains start from independent visible units with these `means`, in channel, height, width order.
pub(super) fn log_partition(
    weights: &DeviceWeights,
    layer: &StackLayer,
    bottom: Visible,
    means: &[f32],
    Annealing { chains: count, steps, seed }: Annealing,
    progress: Progress,
) -> Result<Partition> {
    if !(2..=MAX_COUNT).contains(&count) || !(1..=MAX_COUNT).contains(&steps) || count.saturating_mul(steps) >> 30 > 0 {
        return Err(Error::Limit(format!(
            "annealing takes 2 to {MAX_COUNT} chains and 1 to {MAX_COUNT} steps, and under 2^30 steps in all"
        )));
    }
    let units = Units::of_input(layer, bottom);
    if (units, layer.stage().activation.into()) == (Units::Linear, Units::Linear) {
        return Err(Error::Model("an RBM with Gaussian units on both sides need not have a likelihood".into()));
    }
    let chains = Chains::new(
        weights,
        count,
        seed,
        [
            &|pass, rows| State::new(pass, layer, bottom, rows).map(|state| state.start(pass)),
            &|pass, rows| State::new(pass, layer, bottom, rows)?.step(pass, steps as f32),
            &|pass, rows| State::new(pass, layer, bottom, rows)?.finish(layer.stage().output.values()),
        ],
    )?;
    chains.memory.write(BASE_BIAS, &Vec::from_iter(means.iter().map(|&mean| units.input_for(mean))))?;
    let mut estimates = Vec::new();
    chains.run(steps, progress, |values| {
        estimates.extend(values.into_iter().map(f64::from));
        Ok(())
    })?;
    if estimates.iter().any(|estimate| !estimate.is_finite()) {
        return Err(Error::Model("the annealing overflowed, since this RBM's weights are too large".into()));
    }

    let (largest, count) = (estimates.iter().copied().fold(f64::MIN, f64::max), count as f64);
    let ratios = || estimates.iter().map(|estimate| (estimate - largest).exp());
    let mean = ratios().sum::<f64>() / count;
    let variance = ratios().map(|ratio| (ratio - mean).powi(2)).sum::<f64>() / (count - 1.0);
    Ok(Partition { log_partition: largest + mean.ln(), standard_error: (variance / count).sqrt() / mean })
}
