//! Operations on float images that keep values outside [0, 1].

use image::imageops::{self, FilterType};
use image::{Rgba, Rgba32FImage};

pub fn composite(mut pixels: Rgba32FImage, premultiplied: bool, background: [f32; 4]) -> Rgba32FImage {
    for pixel in pixels.pixels_mut() {
        let alpha = std::mem::replace(&mut pixel[3], 1.0);
        let weight = if premultiplied { 1.0 } else { alpha };
        for (value, behind) in pixel.0.iter_mut().zip(&background[..3]) {
            *value = *value * weight + behind * (1.0 - alpha);
        }
    }
    pixels
}

/// Divides the colours by alpha.
pub fn straighten(mut pixels: Rgba32FImage) -> Rgba32FImage {
    for Rgba([colours @ .., alpha]) in pixels.pixels_mut().filter(|pixel| pixel[3] >= f32::EPSILON) {
        colours.iter_mut().for_each(|value| *value /= *alpha);
    }
    pixels
}

/// The weights of ITU-R BT.601, in a form that leaves grey exactly as it is.
pub fn luma([red, green, blue, _]: [f32; 4]) -> f32 {
    let [red, green, blue] = [red, green, blue].map(f64::from);
    (green + 0.299 * (red - green) + 0.114 * (blue - green)) as f32
}

/// The `image` crate clamps to [0, 1] when it resizes. Its filter is linear, so the positive and the negative values
/// each go through it scaled into that range.
pub fn resize(pixels: &Rgba32FImage, [width, height]: [u32; 2]) -> Rgba32FImage {
    let mut resized = Rgba32FImage::new(width, height);
    for sign in [1.0, -1.0] {
        let reach = sign * pixels.iter().fold(0f32, |most, value| most.max(sign * value));
        if reach != 0.0 {
            let share = |x, y| Rgba(pixels[(x, y)].0.map(|value| (value / reach).max(0.0)));
            let shares = Rgba32FImage::from_fn(pixels.width(), pixels.height(), share);
            let shares = imageops::resize(&shares, width, height, FilterType::Triangle);
            resized.iter_mut().zip(shares.iter()).for_each(|(value, share)| *value += share * reach);
        }
    }
    resized
}
