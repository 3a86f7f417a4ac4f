//! A whole model's training loss, and slopes by finite differences.

use std::collections::{BTreeMap, HashMap};

use autoenc::recipe::{Architecture, Loss, Operation, Source};

use super::Values;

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

fn channels_last(x: &Values) -> Values {
    let [batch, channels, height, width] = x.dims[..] else { return x.clone() };
    x.reshape(&[batch, channels, height * width]).transpose().reshape(&[batch, height, width, channels])
}

fn channels_first(x: &Values) -> Values {
    let [batch, height, width, channels] = x.dims[..] else { return x.clone() };
    x.reshape(&[batch, height * width, channels]).transpose().reshape(&[batch, channels, height, width])
}

fn normalise(x: &Values) -> Values {
    let count = (x.data.len() / x.columns()) as f64;
    let centred = x.zip(&x.sum_over_rows(), |x, sum| x - sum / count);
    centred.zip(&centred.times(&centred).sum_over_rows(), |x, squares| x / (squares / count + 1e-5).sqrt())
}

/// The output while training. Tensors come and go in PyTorch's order.
pub fn output(architecture: &Architecture, weights: &BTreeMap<String, Values>, input: &Values) -> Values {
    let (rows, mut values, mut winners) = (input.dims[0], vec![channels_last(input)], HashMap::new());
    for (index, stage) in architecture.stages.iter().enumerate() {
        let (x, size) = (&values[index], stage.output.size().unwrap_or_default());
        let weight = || &weights[&format!("{}.weight", architecture.stages[stage.tied_to.unwrap_or(index)].id)];
        let earlier = |source| if let Source::Stage(from) = source { &values[from + 1] } else { &values[0] };
        let mut result = match stage.operation {
            Operation::Dense => {
                let flat = channels_first(x).reshape(&[rows, stage.input.values()]);
                flat.product(weight(), [false, stage.tied_to.is_none()])
            }
            Operation::Conv(window) => x.conv(&channels_last(weight()), &window),
            Operation::Deconv(window) => x.deconv(&channels_last(weight()), &window),
            Operation::MaxPool(window) => {
                let (pooled, found) = x.max_pool(&window);
                winners.insert(index, found);
                pooled
            }
            Operation::AvgPool(window) => x.window_sum(&window).map(|sum| sum / window.taps() as f64),
            Operation::Unpool { pool } => x.unpool(&winners[&pool], size),
            Operation::Repeat { scale, offset } => x.repeat(scale, offset, size),
            Operation::Reshape => {
                channels_last(&channels_first(x).reshape(&[vec![rows], stage.output.dims()].concat()))
            }
            Operation::Concat(source) => x.concat(earlier(source)),
            Operation::Add(source) => x.plus(earlier(source)),
            Operation::BatchNorm => normalise(x).times(weight()),
            other => panic!("the reference has no {other:?}"),
        };
        if stage.bias {
            result = result.plus(&weights[&format!("{}.bias", stage.id)]);
        }
        values.push(result.activate(stage.activation));
    }
    channels_first(&values[values.len() - 1])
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
        Loss::CrossEntropy => -target * output,
    });
    terms.total() / batch.dims[0] as f64
}
