//! From a TIFF page's samples to grey or RGB.

use super::page::{Model, Page};
use super::samples::Sample;

/// The page's channels, with any alpha last.
pub fn interpret<T: Sample>(page: &Page, mut samples: Vec<T>) -> Vec<T> {
    let (used, channels) = (page.used_samples(), page.channels());
    if page.premultiplied && !page.stays_premultiplied() {
        for pixel in samples.chunks_exact_mut(used) {
            let alpha = pixel[used - 1].into() / T::WHITE;
            if alpha >= f32::MIN_POSITIVE {
                pixel[..used - 1].iter_mut().for_each(|value| *value = T::nearest((*value).into() / alpha));
            }
        }
    }
    if matches!(page.model, Model::Grey | Model::Rgb) {
        return samples;
    }
    let mut converted = Vec::with_capacity(samples.len() / used * channels);
    for pixel in samples.chunks_exact(used) {
        let colour = colour::<T>(page, |index| pixel[index].into());
        converted.extend(colour[..channels - usize::from(page.alpha)].iter().map(|&level| T::nearest(level)));
        converted.extend(page.alpha.then(|| pixel[used - 1]));
    }
    converted
}

fn colour<T: Sample>(page: &Page, sample: impl Fn(usize) -> f32) -> [f32; 3] {
    match &page.model {
        Model::Grey => [sample(0); 3],
        Model::Rgb => [0, 1, 2].map(sample),
        Model::Inverted => [T::WHITE - sample(0); 3],
        Model::Palette(colours) => colours[sample(0) as usize >> (8 - page.bits)].map(f32::from),
        Model::Cmyk => {
            let levels = [0, 1, 2].map(|ink| (T::WHITE - sample(ink)) * (1.0 - sample(3) / T::WHITE));
            // Whole levels are rounded down, as the `image` crate's decoders do.
            if T::WHITE > 1.0 { levels.map(f32::floor) } else { levels }
        }
        // JFIF's conversion.
        Model::YCbCr => {
            let (luma, blue, red) = (sample(0), sample(1) - 128.0, sample(2) - 128.0);
            [luma + 1.402 * red, luma - 0.344_136 * blue - 0.714_136 * red, luma + 1.772 * blue]
        }
    }
}
