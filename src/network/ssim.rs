//! Structural similarity, as Wang, Bovik, Sheikh and Simoncelli (2004) define it.

use crate::graph::Tensor;
use crate::{Error, Result};

/// The side of the Gaussian window, and its standard deviation.
const WINDOW: usize = 11;
const SIGMA: f32 = 1.5;
/// They keep the two ratios stable in dark and in flat regions.
const C1: f32 = 0.01 * 0.01;
const C2: f32 = 0.03 * 0.03;

/// The SSIM of each channel in each window that lies wholly within the images, for pixels with 1 for white.
///
/// Images are `[rows, height, width, channels]`. Along a side shorter than the window, that is cut to fit.
pub(crate) fn ssim<'g>(a: Tensor<'g>, b: Tensor<'g>) -> Result<Tensor<'g>> {
    let [_, height, width, _] = a.dims()[..] else {
        return Err(Error::Recipe("the `ssim` loss needs a model whose output is an image".into()));
    };
    let (down, across) = (windows(height), windows(width));
    let mean = |x: Tensor<'g>| x.resample(1, &down).resample(2, &across);
    // In terms of the sum and the difference, alike images give a ratio of exactly 1. Centring spares the variance digits.
    let (sum, difference) = (a + b - 1.0, a - b);
    let (mean_sum, mean_difference) = (mean(sum), mean(difference));
    let variance = |x: Tensor<'g>, of_x: Tensor<'g>| (mean(x.square()) - of_x.square()).max(0.0);
    let ratio = |sum: Tensor<'g>, difference, c: f32| (sum - difference + 2.0 * c) / (sum + difference + 2.0 * c);
    let luminance = ratio((mean_sum + 1.0).square(), mean_difference.square(), C1);
    Ok(luminance * ratio(variance(sum, mean_sum), variance(difference, mean_difference), C2))
}

/// The positions and weights of each window along an axis of `len`.
fn windows(len: usize) -> Vec<Vec<(usize, f32)>> {
    let side = WINDOW.min(len);
    let bell = |at: usize| (-0.5 * ((at as f32 - (side - 1) as f32 / 2.0) / SIGMA).powi(2)).exp();
    let total: f32 = (0..side).map(bell).sum();
    (0..=len - side).map(|first| (0..side).map(|at| (first + at, bell(at) / total)).collect()).collect()
}
