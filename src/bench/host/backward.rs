//! A batch's loss and its gradients, for layers that train as they infer.

use std::collections::BTreeMap;

use super::forward::{Pixels, Trace};
use super::wiring::taps;
use super::{Network, activate, kernel_order, pixels};
use crate::recipe::{Activation, Loss};

/// By tensor, in PyTorch's order.
pub type Gradients = BTreeMap<String, Vec<f64>>;

/// The gradients of one stage's kernel, in that kernel's order, and of its bias.
struct StageGradients {
    kernel: Vec<f64>,
    bias: Vec<f64>,
}

impl Network<'_> {
    /// The loss of a batch and its gradients. Each example is an input, a target, and its share of the batch.
    pub fn loss_and_gradients<'e>(
        &self,
        loss: Loss,
        examples: impl Iterator<Item = (&'e [f32], &'e [f32], f64)>,
    ) -> (f64, Gradients) {
        let stages = self.layers.stages.iter().zip(&self.kernels);
        let mut found = Vec::from_iter(stages.map(|(stage, kernel)| StageGradients {
            kernel: vec![0.0; kernel.len()],
            bias: vec![0.0; stage.output.channels()],
        }));
        let mut total = 0.0;
        for (input, target, share) in examples {
            let trace = self.trace(input, (0..pixels(self.layers.output())).collect());
            let (own, slopes) = trace.loss(loss, target, share);
            trace.propagate(slopes, &mut found);
            total += own;
        }

        let mut gradients = Gradients::new();
        for (stage, StageGradients { kernel, bias }) in self.layers.stages.iter().zip(found) {
            if !kernel.is_empty() {
                let tensor = gradients.entry(stage.weight.clone()).or_insert_with(|| vec![0.0; kernel.len()]);
                kernel_order(stage).zip(kernel).for_each(|(at, value)| tensor[at] += value);
            }
            gradients.extend(stage.bias.then(|| (format!("{}.bias", stage.id), bias)));
        }
        (total, gradients)
    }
}

impl Trace<'_> {
    /// `share` times the loss, and its slopes by the last stage's sums.
    fn loss(&self, loss: Loss, target: &[f32], share: f64) -> (f64, Pixels) {
        let (last, count) = (self.sums.len() - 1, pixels(self.network.layers.output()));
        let activation = self.network.layers.stages[last].activation;
        // The softmax of the cross-entropy spans all of an example's values.
        let log_total = self.values[last + 1].values().flatten().map(|output| output.exp()).sum::<f64>().ln();
        let target_total: f64 = target.iter().copied().map(f64::from).sum();
        let (mut total, mut slopes) = (0.0, Pixels::new());
        for ((&pixel, sums), outputs) in self.sums[last].iter().zip(self.values[last + 1].values()) {
            let targets = Vec::from_iter(target[pixel..].iter().step_by(count).copied().map(f64::from));
            for ((&sum, &output), &target) in sums.iter().zip(outputs).zip(&targets) {
                let (error, inner) = (output - target, slope(activation, sum));
                let (term, slope) = match loss {
                    Loss::Mse | Loss::Ssim | Loss::Custom => (error * error, 2.0 * error * inner),
                    Loss::L1 => (error.abs(), error.signum() * inner),
                    Loss::Bce if activation == Activation::Sigmoid => {
                        (activate(Activation::Softplus, sum) - target * sum, error)
                    }
                    // The sigmoid came before stages that only copy values.
                    Loss::Bce => {
                        (-target * output.ln() - (1.0 - target) * (-output).ln_1p(), error / (output * (1.0 - output)))
                    }
                    Loss::CrossEntropy => {
                        (target * (log_total - output), ((output - log_total).exp() * target_total - target) * inner)
                    }
                };
                total += share * term;
                slopes.entry(pixel).or_default().push(share * slope);
            }
        }
        (total, slopes)
    }

    /// Takes the slopes by the last stage's sums back through all stages, and adds to what was `found`.
    fn propagate(&self, last: Pixels, found: &mut [StageGradients]) {
        let layers = &self.network.layers;
        let zeros = |level: &Pixels| level.iter().map(|(&pixel, values)| (pixel, vec![0.0; values.len()])).collect();
        let mut slopes: Vec<Pixels> = self.values[..layers.stages.len()].iter().map(zeros).chain([last]).collect();
        for (index, stage) in layers.stages.iter().enumerate().rev() {
            let (kernel, found) = (&self.network.kernels[index], &mut found[index]);
            for (pixel, mut own) in slopes.pop().unwrap_or_default() {
                if index + 1 < layers.stages.len() {
                    let sums = &self.sums[index][&pixel];
                    own.iter_mut().zip(sums).for_each(|(own, &sum)| *own *= slope(stage.activation, sum));
                }
                add_scaled(&mut found.bias, 1.0, &own);
                if kernel.is_empty() {
                    for (channel, term) in self.terms(index, pixel) {
                        slopes[term.level].entry(term.pixel).or_default()[term.channel] += term.factor * own[channel];
                    }
                    continue;
                }
                for (tap, source) in taps(layers, stage, pixel) {
                    let (input, back) = (&self.values[index][&source], slopes[index].entry(source).or_default());
                    for (channel, &own) in own.iter().enumerate().filter(|&(_, &own)| own != 0.0) {
                        let row = (tap * stage.output.channels() + channel) * input.len();
                        add_scaled(&mut found.kernel[row..], own, input);
                        add_scaled(back, own, &kernel[row..]);
                    }
                }
            }
        }
    }
}

/// From the left, so that `relu` has none at zero.
fn slope(activation: Activation, x: f64) -> f64 {
    const STEP: f64 = 1e-7;
    (activate(activation, x) - activate(activation, x - STEP)) / STEP
}

fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}
