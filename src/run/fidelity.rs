//! PSNR and SSIM of a model's images, beside those of doing nothing.

use serde::Serialize;

use super::images::{corrupted, values};
use super::judged_images::JudgedImages;
use crate::apply::{image_outputs, image_shapes};
use crate::data::{Dataset, Examples, Transform};
use crate::graph::Tensor;
use crate::model::Model;
use crate::network::{Autoencoder, check_shape, ssim};
use crate::nn::op::Op;
use crate::nn::{Filter, Placed, lower};
use crate::recipe::{Loss, Noise};
use crate::train::Rows;
use crate::{Result, Shape};

/// The squared error that a perfect image counts as, which is 100 dB.
const LEAST_ERROR: f64 = 1e-10;

/// How close a model's images are to their targets, averaged over the images. White is 1, and nothing is clamped.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Fidelity {
    /// The number of images. A model that learnt from patches is judged on whole ones.
    pub images: usize,
    /// The peak signal-to-noise ratio, in decibels.
    pub psnr: f64,
    /// The structural similarity.
    pub ssim: f64,
    /// The same for the input, if that is a damaged or a smaller form of the target.
    #[serde(flatten)]
    pub doing_nothing: Option<DoingNothing>,
}

/// How close the model's input is to the target already.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct DoingNothing {
    /// `noisy input`, `input` or `bicubic enlargement`.
    pub baseline: &'static str,
    /// Its PSNR, in decibels.
    pub psnr_of_baseline: f64,
    /// Its SSIM.
    pub ssim_of_baseline: f64,
}

impl Fidelity {
    /// Whether `model` gives pixels that are meant to be looked at.
    pub(super) fn suits(model: &Model) -> bool {
        let (recipe, output) = (model.recipe(), model.preprocessing().output());
        let are_pixels = output.pixels || output.range.is_some_and(|[least, most]| least >= 0.0 && most <= 1.0);
        let gives_values = recipe.has_decoder() && recipe.train.loss != Loss::CrossEntropy;
        gives_values && recipe.train.score_patch.is_none() && are_pixels && image_shapes(model)[1].is_some()
    }

    /// Images without targets get the noise that the model was trained under. Values that are missing or not
    /// finite give no result.
    pub(super) fn measure(network: &Autoencoder, images: &JudgedImages) -> Result<Option<Self>> {
        let (model, mut totals, mut baseline) = (network.model(), [0f64; 4], None);
        let (stored, settings) = (model.preprocessing(), &model.recipe().train);
        for (rows, number) in images.batches().zip(0..) {
            let Rows { inputs, targets, .. } = rows?;
            if inputs.has_missing() || targets.as_ref().is_some_and(|targets| targets.has_missing()) {
                return Ok(None);
            }
            let noise = settings.regularisers.noise.filter(|_| targets.is_none() && stored.target.is_none());
            let seed = settings.seed.wrapping_add(number);
            let noisy = noise.map(|noise| corrupted(network, inputs.as_ref(), noise, seed)).transpose()?;
            let given = noisy.as_ref().map_or(inputs.as_ref(), |noisy| noisy);
            let (mut shape, mut outputs) = (inputs.shape(), Vec::new());
            image_outputs(network, given, |own, output| {
                shape = own;
                outputs.extend_from_slice(output);
                Ok(())
            })?;
            let wanted = stored.output().scaled(targets.as_deref().unwrap_or(inputs.as_ref()));
            check_shape("targets", wanted.shape(), shape)?;
            let mut sides = vec![pixels(values(&wanted)?, shape, stored.output())];
            sides.push(pixels(outputs, shape, stored.output()));
            let input = stored.input.image_shape(inputs.shape()).filter(|input| input.channels() == shape.channels());
            if let Some(input) = input.filter(|_| noise.is_some() || targets.is_some()) {
                let mut given = values(&stored.input.scaled(given))?;
                // The damage that a mask does is the values that it takes away, not the scaling that makes up for them.
                if let Some(Noise::Mask { rate }) = noise {
                    given.iter_mut().for_each(|value| *value *= 1.0 - rate);
                }
                sides.push(pixels(given, input, &stored.input));
                baseline = Some(match noise {
                    Some(_) => "noisy input",
                    None if input.values() < shape.values() => "bicubic enlargement",
                    None => "input",
                });
            }
            let Some(sides) = sides.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
            compare(network, &sides, &mut totals)?;
        }
        let [psnr, ssim, psnr_of_baseline, ssim_of_baseline] = totals.map(|total| total / images.chosen.len() as f64);
        let doing_nothing = baseline.map(|baseline| DoingNothing { baseline, psnr_of_baseline, ssim_of_baseline });
        Ok(Some(Self { images: images.chosen.len(), psnr, ssim, doing_nothing }))
    }
}

fn pixels(mut values: Vec<f32>, shape: Shape, transform: &Transform) -> Option<Examples> {
    transform.undo(shape, &mut values);
    Examples::from_floats(shape, values).ok()
}

/// Adds to `totals` the PSNR and the SSIM of each image of the later `sides`, against the first.
fn compare(network: &Autoencoder, sides: &[Examples], totals: &mut [f64]) -> Result<()> {
    network.weights().map_rows(
        &Vec::from_iter(sides.iter().map(|side| side as &dyn Dataset)),
        0,
        |_, batches| {
            let (wanted, mut columns) = (batches[0].values(sides[0].shape()), Vec::new());
            for (batch, side) in batches.iter().zip(sides).skip(1) {
                let image = resized(batch.values(side.shape()), sides[0].shape())?;
                columns.extend([(image - wanted).square(), ssim(image, wanted)?].map(mean_of_each_row));
            }
            Ok(columns[1..].iter().fold(columns[0], |all, &column| all.concat(column)))
        },
        |rows| {
            for (at, value) in rows.rows().flat_map(|row| row.iter().map(|&value| f64::from(value)).enumerate()) {
                totals[at] += if at % 2 == 0 { -10.0 * value.max(LEAST_ERROR).log10() } else { value };
            }
            Ok(())
        },
    )
}

fn mean_of_each_row(x: Tensor<'_>) -> Tensor<'_> {
    x.sum_each_row().flatten() / (x.count() / x.rows()) as f32
}

fn resized(images: Tensor<'_>, to: Shape) -> Result<Tensor<'_>> {
    let size = to.size().unwrap_or([1; 2]).map(Into::into);
    let resize = Op::Resize { size, scale: None, filter: Filter::Bicubic, aligns_corners: false };
    let resized = lower(images.graph(), &resize, &[Placed::from_device(images)], &|it| it.fixed().unwrap_or(1), false)?;
    Ok(resized.to_device())
}
