//! What an untrained model takes from its data: the mean for its output, and its predictor's scales.

use super::Model;
use crate::data::{Dataset, Scale};
use crate::nn::{Product, decisive};
use crate::recipe::{Activation, Loss, Statistic};
use crate::{Array, Result, Weights};

/// The most rows and values that the mean is taken from.
const SAMPLE_ROWS: usize = 2048;
const SAMPLE_VALUES: usize = 1 << 24;
/// Keeps the logarithm of a share finite, and a sigmoid off its flat ends.
const LEAST_SHARE: f64 = 1e-3;
/// A column of counts gets a scale of at least this share of its step, so that one more is no miracle.
const STEP_SHARE: f64 = 0.2;
const LONGEST_STEP: f64 = 2.0;
const FITTED: [Statistic; 4] = [Statistic::Median, Statistic::Unit, Statistic::Spread, Statistic::LeastScale];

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
        let bias = layers.dictionary().map(|it| it.pre_bias).or_else(|| last?.tensor("bias"));
        let Some((last, bias)) = last.zip(bias) else { return Ok(self.clone()) };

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
        let bias = weights.get_mut(bias).into_iter().flat_map(|bias| bias.values_mut());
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

    /// This untrained model, with its predictor's scales fitted to the `inputs`.
    pub fn predicting_like(&self, inputs: &dyn Dataset) -> Result<Self> {
        if self.recipe.predictor().is_none() || inputs.shape().values() != self.architecture.input.values() {
            return Ok(self.clone());
        }
        let rows = sample(&self.preprocessing.input.scaled(inputs)).collect::<Result<Vec<_>>>()?;
        let fit = |at: usize| {
            let scale = self.preprocessing.input.scale(at);
            asinh_scale(rows.iter().map(|row| row[at]).filter(|value| !value.is_nan()).collect(), scale)
        };
        let (fitted, mut weights) = (Vec::from_iter((0..inputs.shape().values()).map(fit)), Weights::new());
        for (at, statistic) in FITTED.into_iter().enumerate() {
            weights.insert(statistic.name(), Array::new([fitted.len()], fitted.iter().map(|it| it[at]).collect())?);
        }
        self.updated_from(&weights)
    }
}

/// The [`FITTED`] statistics of a column. Its unit is the mean distance from its median.
fn asinh_scale(mut values: Vec<f32>, scale: Scale) -> [f32; 4] {
    values.sort_by(f32::total_cmp);
    let median = values.get(values.len() / 2).copied().unwrap_or(0.0);
    let gaps = Vec::from_iter(values.iter().map(|&value| (f64::from(value) - f64::from(median)).abs()));
    let unit = gaps.iter().sum::<f64>() / gaps.len() as f64;
    let mut fitted = FITTED.map(Statistic::start);
    fitted[0] = median;
    if (unit as f32).is_normal() && !scale.is_rounding(unit) {
        let tamed = || gaps.iter().map(|gap| (gap / unit).asinh());
        let spread = (tamed().map(|gap| gap * gap).sum::<f64>() / gaps.len() as f64).sqrt();
        let step = tamed().filter(|&gap| gap > 0.0).map(|gap| gap / spread).fold(LONGEST_STEP, f64::min);
        fitted = [median, unit as f32, spread as f32, fitted[3].max((STEP_SHARE * step) as f32)];
    }
    fitted
}

/// Rows that are spread evenly over `data`.
fn sample(data: &dyn Dataset) -> impl Iterator<Item = Result<Vec<f32>>> {
    let count = data.len().min(SAMPLE_ROWS).min(SAMPLE_VALUES.div_ceil(data.shape().values()));
    (0..count).map(move |index| data.values(index * data.len() / count))
}

/// The mean of each of `parts` equal runs of an example, in a sample of the rows.
fn means(data: &dyn Dataset, parts: usize) -> Result<Vec<f64>> {
    let (width, mut sums) = (data.shape().values(), vec![(0.0, 0usize); parts]);
    for row in sample(data) {
        for (sum, run) in sums.iter_mut().zip(row?.chunks(width.div_ceil(parts))) {
            run.iter().filter(|value| !value.is_nan()).for_each(|&value| *sum = (sum.0 + f64::from(value), sum.1 + 1));
        }
    }
    Ok(sums.into_iter().map(|(sum, count)| sum / count.max(1) as f64).collect())
}
