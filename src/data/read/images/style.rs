//! From a decoded image to planes of a model's channels and size.

use image::imageops::FilterType;
use image::{ColorType, DynamicImage};

use super::floats;
use crate::data::{Fit, Transform};
use crate::{Error, Pair, Result};

/// The form that images are brought to.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub channels: usize,
    pub fit: Fit,
    pub background: [u8; 3],
}

/// One channel after another.
pub enum Planes {
    Levels(Vec<u16>),
    Floats(Vec<f32>),
}

impl Planes {
    /// The values, with 1 for white.
    pub fn into_floats(self) -> Vec<f32> {
        match self {
            Self::Levels(levels) => levels.into_iter().map(|level| f32::from(level) / 65535.0).collect(),
            Self::Floats(values) => values,
        }
    }
}

/// The nearest level of 8 bits.
pub fn to_byte(level: u16) -> u8 {
    ((u32::from(level) + 128) / 257) as u8
}

impl Style {
    pub fn new(transform: &Transform, channels: usize) -> Result<Self> {
        if !matches!(channels, 1 | 3 | 4) {
            let guides = if matches!(channels, 6 | 9) {
                "; a denoiser of renders also needs the albedo, and with 9 the normals"
            } else {
                ""
            };
            return Err(Error::Data(format!(
                "image files give 1, 3 or 4 channels, but the model takes {channels}{guides}"
            )));
        }
        Ok(Self { channels, fit: transform.fit, background: transform.background.unwrap_or([255; 3]) })
    }

    /// The planes at `size` of an image, or a part of one, whose colours may be `premultiplied` by alpha.
    pub fn planes(self, mut image: DynamicImage, premultiplied: bool, size: Pair) -> Planes {
        let is_composited = image.color().has_alpha() && self.channels != 4;
        let [red, green, blue] = self.background.map(|level| u16::from(level) * 257);
        let background = [red, green, blue, 0];
        if matches!(image.color(), ColorType::Rgb32F | ColorType::Rgba32F) {
            let background = background.map(|level| f32::from(level) / 65535.0);
            if is_composited {
                image = floats::composite(image.into_rgba32f(), premultiplied, background).into();
            } else if premultiplied {
                image = floats::straighten(image.into_rgba32f()).into();
            }
            let pixels = self.resize(image, size).into_rgba32f();
            return Planes::Floats(self.spread(&pixels, pixels.width(), size, background, floats::luma));
        }
        if is_composited {
            image = composite(image, background);
        }
        let pixels = self.resize(image, size).into_rgba16();
        Planes::Levels(self.spread(&pixels, pixels.width(), size, background, luma))
    }

    /// Lays lines of `columns` RGBA pixels in the middle of planes of the size.
    fn spread<T: Copy>(
        self,
        pixels: &[T],
        columns: u32,
        [height, width]: Pair,
        background: [T; 4],
        luma: impl Fn([T; 4]) -> T,
    ) -> Vec<T> {
        let rows = pixels.as_chunks().0.chunks_exact(columns as usize);
        let (top, left) = ((height - rows.len()) / 2, (width - columns as usize) / 2);
        let mut planes = Vec::with_capacity(self.channels * height * width);
        for channel in 0..self.channels {
            let level = |pixel: [T; 4]| if self.channels == 1 { luma(pixel) } else { pixel[channel] };
            let start = planes.len();
            planes.resize(start + height * width, level(background));
            for (line, row) in planes[start + top * width..].chunks_exact_mut(width).zip(rows.clone()) {
                line[left..].iter_mut().zip(row).for_each(|(value, &pixel)| *value = level(pixel));
            }
        }
        planes
    }

    /// The result has the size, or lies within it when padding.
    fn resize(self, image: DynamicImage, [height, width]: Pair) -> DynamicImage {
        let (own, wanted) = ([image.width(), image.height()], [width as u32, height as u32]);
        // The largest size within `frame` that has the proportions of `form`.
        let within = |frame: [u32; 2], form: [u32; 2]| {
            let scale = (f64::from(frame[0]) / f64::from(form[0])).min(f64::from(frame[1]) / f64::from(form[1]));
            [0, 1].map(|axis| ((f64::from(form[axis]) * scale).round() as u32).clamp(1, frame[axis]))
        };
        let (kept, scaled) = match self.fit {
            Fit::Crop => (within(own, wanted), wanted),
            Fit::Pad => (own, within(wanted, own)),
            Fit::Stretch => (own, wanted),
        };
        let (left, top) = ((own[0] - kept[0]) / 2, (own[1] - kept[1]) / 2);
        let image = if kept == own { image } else { image.crop_imm(left, top, kept[0], kept[1]) };
        match image.color() {
            _ if kept == scaled => image,
            ColorType::Rgb32F | ColorType::Rgba32F => floats::resize(&image.into_rgba32f(), scaled).into(),
            _ => image.resize_exact(scaled[0], scaled[1], FilterType::Triangle),
        }
    }
}

fn composite(image: DynamicImage, background: [u16; 4]) -> DynamicImage {
    let mut pixels = image.into_rgba16();
    for pixel in pixels.pixels_mut() {
        let alpha = u32::from(std::mem::replace(&mut pixel[3], u16::MAX));
        for (value, &behind) in pixel.0.iter_mut().zip(&background[..3]) {
            *value = ((u32::from(*value) * alpha + u32::from(behind) * (65535 - alpha) + 32767) / 65535) as u16;
        }
    }
    pixels.into()
}

/// The weights of ITU-R BT.601, which Pillow and OpenCV use too.
fn luma([red, green, blue, _]: [u16; 4]) -> u16 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u16
}
