//! A whole model's training loss, and slopes by finite differences.

use std::collections::BTreeMap;

use autoenc::nn::{Architecture, Entry};
use autoenc::recipe::Loss;

use super::{Values, between};

/// The slope of `function` along each value of `at`, by central differences.
pub fn slopes(at: &Values, function: impl Fn(&Values) -> f64) -> Values {
    const STEP: f64 = 1e-6;
    Values::from_fn(&at.dims, |index| {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = at.clone();
            moved.data[index] += step;
            function(&moved)
        });
        (above - below) / (2.0 * STEP)
    })
}

/// The output while training.
fn output(architecture: &Architecture, weights: &BTreeMap<String, Values>, input: &Values) -> Values {
    between(architecture, weights, Entry::Reconstruct.ports(), input)
}

/// The loss of a batch that is its own target, in which NaN marks a missing value.
pub fn batch_loss(architecture: &Architecture, loss: Loss, weights: &BTreeMap<String, Values>, batch: &Values) -> f64 {
    let output = output(architecture, weights, &batch.map(|value| if value.is_nan() { 0.0 } else { value }));
    let output = if loss == Loss::CrossEntropy { output.log_softmax() } else { output };
    let terms = output.zip(batch, |output, target| match loss {
        _ if target.is_nan() => 0.0,
        Loss::Mse => (output - target).powi(2),
        Loss::L1 => (output - target).abs(),
        Loss::Bce => -target * output.ln() - (1.0 - target) * (1.0 - output).ln(),
        Loss::Custom | Loss::Ssim => panic!("the reference has only losses that go value by value"),
        Loss::CrossEntropy => -target * output,
    });
    terms.total() / batch.dims[0] as f64
}
