//! A trained model's error beside its baselines, and what to change if it has learnt nothing.

use serde::Serialize;

use super::judging_images::{Detection, fidelity};
use super::rows::within;
use super::setup::Setup;
use super::skipping::attempt;
use crate::data::{Scaling, is_in_unit_range};
use crate::network::{Autoencoder, Evaluation, Forward, loss_terms};
use crate::recipe::{Activation, Loss, Noise};
use crate::report::{Pca, error_of_mean};
use crate::run::CodeQuality;
use crate::run::Fidelity;
use crate::train::{Rows, corrupt};
use crate::{Error, Result};

/// The most rows and values that the model and its baselines are compared on.
pub(super) const JUDGED: (usize, usize) = (10_000, 1 << 26);
/// The most rows and values that are looked at to explain a failure.
const EXAMINED: (usize, usize) = (256, 1 << 22);
/// Values whose variance lies outside this range are hard to learn at the usual rates.
const USUAL_VARIANCE: std::ops::Range<f64> = 0.03..30.0;

/// The errors of a model and of two baselines, on the same rows.
///
/// They are in the units that [`Evaluation`] has, except that features with scales of their own always count equally.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Quality {
    /// Whether those are held-out rows. If there are none, they are training rows.
    pub held_out: bool,
    /// The model's.
    #[serde(flatten)]
    pub model: Evaluation,
    /// The squared error of PCA with as many components as the code has values.
    pub squared_error_of_pca: Option<f64>,
    /// The squared error of always predicting the mean.
    pub squared_error_of_mean: Option<f64>,
    /// Whether the model's squared error is clearly below that.
    pub beats_mean: Option<bool>,
    /// If it is not, a sentence on the likeliest cause and the key that mends it.
    pub advice: Option<String>,
    /// How much of the recipe's `noise` the model removes.
    pub denoising: Option<Denoising>,
    /// For pixels, PSNR and SSIM beside doing nothing.
    pub fidelity: Option<Fidelity>,
    /// Under the noise `scratches`, how well the model finds those.
    pub detection: Option<Detection>,
}

/// The errors before and after a model, on input with the noise that it was trained under.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Denoising {
    /// The squared error of the noisy input.
    pub squared_error_of_input: f64,
    /// That of the model's output for it.
    pub squared_error: f64,
    /// Their ratio in decibels, which is the gain in PSNR.
    pub gain_db: f64,
}

impl Quality {
    /// `network` gives the model's units. Any part that cannot be measured is noted in `skipped`.
    pub(super) fn measure(
        network: &Autoencoder,
        setup: &Setup,
        rows: &Rows,
        skipped: &mut Vec<String>,
    ) -> Result<Self> {
        let model = network.model();
        let (layers, settings) = (model.architecture(), &model.recipe().train);
        let rows = rows.spread(within(JUDGED, layers.input.values().max(layers.output().values())))?;
        let found = network.evaluate(rows.inputs.as_ref(), rows.targets.as_deref())?;
        let comparable = || match settings.loss {
            Loss::CrossEntropy => Err(Error::Report("under `cross_entropy` the outputs are logits".into())),
            _ => Ok(()),
        };
        let mean = comparable().and_then(|()| error_of_mean(setup.training.wanted(), rows.wanted(), settings.seed));
        let pca = || {
            comparable().and_then(|()| match rows.targets {
                Some(_) => Err(Error::Report("PCA gives its input back, but this model has separate targets".into())),
                None => Pca::fit(setup.training.wanted(), layers.code().values(), settings.seed)?
                    .squared_error(rows.wanted()),
            })
        };
        let mean = attempt(skipped, "The comparison with the mean", mean);
        // These have baselines of their own.
        let needs_no_pca = CodeQuality::suits(layers) || model.recipe().is_residual();
        let pca = if needs_no_pca { None } else { attempt(skipped, "The comparison with PCA", pca()) };
        let unit = model.preprocessing().output().error_unit().unwrap_or(1.0);
        let noise = settings.regularisers.noise.filter(|_| rows.targets.is_none() && comparable().is_ok());
        let denoising = noise.map(|noise| Denoising::measure(network, &rows, noise, unit));
        // A model that has collapsed to the mean lands on either side of it by chance.
        let beats_mean = mean.map(|mean| found.squared_error < 0.99 * mean);
        let advice = mean.filter(|_| beats_mean == Some(false)).map(|mean| advice(network, &rows, mean));
        Ok(Self {
            held_out: setup.held_out.is_some(),
            model: Evaluation { mse: found.mse * unit, squared_error: found.squared_error * unit, ..found },
            squared_error_of_pca: pca.map(|error| error * unit),
            squared_error_of_mean: mean.map(|error| error * unit),
            beats_mean,
            advice: advice.and_then(|advice| attempt(skipped, "The advice", advice)),
            denoising: denoising.and_then(|found| attempt(skipped, "The gain on noisy input", found)),
            fidelity: attempt(skipped, "The measure of PSNR and SSIM", fidelity(network, setup)).flatten(),
            detection: attempt(skipped, "The search for scratches", Detection::measure(network, setup)).flatten(),
        })
    }
}

impl Denoising {
    fn measure(network: &Autoencoder, rows: &Rows, noise: Noise, unit: f64) -> Result<Self> {
        let (layers, mut totals) = (network.model().architecture(), [0f64; 2]);
        // The damage that a mask does is the values that it takes away, not the scaling that makes up for them.
        let kept = if let Noise::Mask { rate } = noise { 1.0 - rate } else { 1.0 };
        network.weights().map_rows(
            &[rows.inputs.as_ref()],
            network.model().recipe().train.seed,
            |pass, batches| {
                let (clean, mask) = (batches[0].values(layers.input), batches[0].mask(layers.input));
                let noisy = corrupt(noise, pass, clean);
                let output = Forward::new(layers).reconstruct(pass, noisy)?;
                let before = loss_terms(Loss::Mse, noisy * kept, None, clean, mask)?;
                let (clean, mask) = (batches[0].values(layers.output()), batches[0].mask(layers.output()));
                let after = loss_terms(Loss::Mse, output, None, clean, mask)?;
                Ok(before.sum_each_row().flatten().concat(after.sum_each_row().flatten()))
            },
            |sums| {
                sums.values().iter().enumerate().for_each(|(at, &value)| totals[at % 2] += f64::from(value));
                Ok(())
            },
        )?;
        let [squared_error_of_input, squared_error] = totals.map(|total| total * unit / rows.len() as f64);
        Ok(Self { squared_error_of_input, squared_error, gain_db: 10.0 * (totals[0] / totals[1]).log10() })
    }
}

/// Why a model may be no better than the mean, whose squared error is `of_mean` in the model's units.
fn advice(network: &Autoencoder, rows: &Rows, of_mean: f64) -> Result<String> {
    let (recipe, layers) = (network.model().recipe(), network.model().architecture());
    let rows = rows.spread(within(EXAMINED, layers.code().values().max(layers.input.values())))?;
    let codes = network.encode(rows.inputs.as_ref())?;
    let is_silent = codes.values().iter().all(|value| value.abs() < 1e-3);
    let is_scaled = !network.model().preprocessing().output().scales.is_empty();
    let is_sigmoid = layers.output_activation() == Some(Activation::Sigmoid);
    let variance = of_mean / layers.output().values() as f64;
    let advice = if recipe.train.epochs == 0 && recipe.pretrain.is_none() {
        "It was not trained; set `epochs` above 0."
    } else if is_sigmoid && !is_scaled && !is_in_unit_range(rows.wanted())? {
        "Its sigmoid cannot reach values outside [0, 1]; set `model.output = \"linear\"` or `data.scaling = \"auto\"`."
    } else if recipe.data.scaling == Some(Scaling::Auto) && variance < USUAL_VARIANCE.start / 10.0 {
        "A few extreme values squeeze the rest into a narrow range; remove them, or use a recipe whose `loss` is \"mse\"."
    } else if !is_scaled && recipe.data.scaling != Some(Scaling::Auto) && !USUAL_VARIANCE.contains(&variance) {
        "The data's spread is far from 1; set `data.scaling = \"auto\"`."
    } else if is_silent && recipe.train.regularisers.l1 > 0.0 {
        "Its codes are all zero; lower `l1`."
    } else if is_silent && recipe.pretrain.is_some() {
        "Its codes are all zero; lower `pretrain.l1` or `pretrain.learning_rate`."
    } else if recipe.train.regularisers != Default::default() {
        "Try weaker noise and penalties, more `epochs`, or another `learning_rate`."
    } else {
        "Try more `epochs` or another `learning_rate`."
    };
    Ok(advice.into())
}
