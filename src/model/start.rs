//! Starting a model's output at the mean of its data.

use super::Model;
use crate::Result;
use crate::data::Dataset;
use crate::nn::{Product, decisive};
use crate::recipe::{Activation, Loss};

/// The most rows and values that the mean is taken from.
const SAMPLE_ROWS: usize = 2048;
const SAMPLE_VALUES: usize = 1 << 24;
/// Keeps the logarithm of a share finite, and a sigmoid off its flat ends.
const LEAST_SHARE: f64 = 1e-3;

impl Model {
    /// This untrained model, changed so that its output starts near the mean of `wanted`.
    ///
    /// Otherwise a sigmoid's first steps all pull one way, which can leave it saturated for good.
    pub fn starting_at_mean(&self, wanted: &dyn Dataset) -> Result<Self> {
        let layers = &self.architecture;
        let suits = wanted.shape().values() == layers.output().values() && self.recipe.train.loss != Loss::CrossEntropy;
        let Some(stage) = decisive(layers.decoder()).filter(|_| suits && !wanted.is_empty()) else {
            return Ok(self.clone());
        };
        let last = layers.decoder().iter().rfind(|stage| !["reshape", "upsample"].contains(&stage.kind.as_str()));
        let Some(last) = last.filter(|last| last.has_bias()) else { return Ok(self.clone()) };

        let means = means(&self.preprocessing.output().scaled(wanted), last.output.channels())?;
        let is_category = layers.columns.iter().flat_map(|column| vec![column.is_some(); column.unwrap_or(1)]);
        let biases = means.into_iter().zip(is_category.chain(std::iter::repeat(false))).map(|(mean, is_category)| {
            let share = mean.clamp(LEAST_SHARE, 1.0 - LEAST_SHARE);
            match stage.activation {
                _ if is_category => share.ln(),
                Activation::Sigmoid => (share / (1.0 - share)).ln(),
                Activation::Linear => mean,
                _ => 0.0,
            }
        });
        let mut weights = self.weights().clone();
        let bias = weights.get_mut(&format!("{}.bias", last.id)).into_iter().flat_map(|bias| bias.values_mut());
        bias.zip(biases).for_each(|(value, bias)| *value = bias as f32);
        // A wide layer and its tied transpose multiply their input by the ratio of their widths, which swamps the mean.
        let is_tied = layers.decoder().iter().any(|stage| stage.has_weights() && stage.tensor("weight").is_none());
        for stage in layers.encoder().iter().filter(|stage| is_tied && stage.product == Some(Product::Dense)) {
            let factor = (stage.input.values() as f32 / stage.output.values() as f32).sqrt().min(1.0);
            let weight = weights.get_mut(&format!("{}.weight", stage.id));
            weight.into_iter().flat_map(|weight| weight.values_mut()).for_each(|value| *value *= factor);
        }
        self.with_weights(weights)
    }
}

/// The mean of each of `parts` equal runs of an example, in a sample of the rows.
fn means(data: &dyn Dataset, parts: usize) -> Result<Vec<f64>> {
    let width = data.shape().values();
    let count = data.len().min(SAMPLE_ROWS).min(SAMPLE_VALUES.div_ceil(width));
    let mut sums = vec![(0.0, 0usize); parts];
    for index in 0..count {
        for (sum, run) in sums.iter_mut().zip(data.values(index * data.len() / count)?.chunks(width.div_ceil(parts))) {
            run.iter().filter(|value| !value.is_nan()).for_each(|&value| *sum = (sum.0 + f64::from(value), sum.1 + 1));
        }
    }
    Ok(sums.into_iter().map(|(sum, count)| sum / count.max(1) as f64).collect())
}
