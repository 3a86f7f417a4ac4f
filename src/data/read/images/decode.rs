//! One image file to planes of pixels.

use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;

use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, Limits};

use crate::data::read::{fault, limits};
use crate::data::{Fit, Transform};
use crate::{Error, Pair, Result};

/// An image may be this large however small its file is.
const FREE_PIXELS: u64 = 1 << 24;
/// Beyond that, each byte of the file may stand for this many pixels, which a blank one-bit PNG stays under.
const PIXELS_A_BYTE: u64 = 10_000;

/// What an image's header says.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The upright size.
    pub size: Pair,
    pub colour: bool,
    pub alpha: bool,
    /// More than 8 bits a channel.
    pub deep: bool,
}

/// The form that images are brought to.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub channels: usize,
    pub fit: Fit,
    pub background: [u8; 3],
}

fn undecodable(path: &Path) -> impl Fn(ImageError) -> Error {
    move |cause| fault(path, format_args!("the image cannot be decoded ({cause}); mend it or move it away"))
}

fn file_bytes(path: &Path) -> Result<u64> {
    let metadata = path.metadata().map_err(Error::io(path))?;
    limits::check(path, "bytes", metadata.len(), limits::IMAGE_FILE_BYTES)?;
    if metadata.is_file() { Ok(metadata.len()) } else { Err(fault(path, "this is not a regular file")) }
}

fn decoder<'a>(path: &Path, file: impl BufRead + Seek + 'a, file_bytes: u64) -> Result<impl ImageDecoder + 'a> {
    let mut reader = ImageReader::new(file).with_guessed_format().map_err(Error::io(path))?;
    let plausible = file_bytes.saturating_mul(PIXELS_A_BYTE).clamp(FREE_PIXELS, limits::IMAGE_PIXELS);
    let mut bounds = Limits::default();
    bounds.max_alloc = Some(plausible * 16);
    reader.limits(bounds);
    let decoder = reader.into_decoder().map_err(undecodable(path))?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    limits::check(path, "pixels", pixels, limits::IMAGE_PIXELS)?;
    if pixels == 0 || pixels > plausible {
        return Err(fault(path, format_args!("{file_bytes} bytes cannot hold an image of {width}x{height}")));
    }
    Ok(decoder)
}

pub fn probe(path: &Path) -> Result<Probe> {
    let file_bytes = file_bytes(path)?;
    let mut decoder = decoder(path, BufReader::new(std::fs::File::open(path).map_err(Error::io(path))?), file_bytes)?;
    let ((width, height), kind) = (decoder.dimensions(), decoder.color_type());
    let size = match decoder.orientation().map_err(undecodable(path))? {
        Orientation::Rotate90 | Orientation::Rotate270 | Orientation::Rotate90FlipH | Orientation::Rotate270FlipH => {
            [width as usize, height as usize]
        }
        _ => [height as usize, width as usize],
    };
    let deep = kind.bytes_per_pixel() > kind.channel_count();
    Ok(Probe { size, colour: kind.has_color(), alpha: kind.has_alpha(), deep })
}

impl Style {
    pub fn new(transform: &Transform, channels: usize) -> Result<Self> {
        if !matches!(channels, 1 | 3 | 4) {
            return Err(Error::Data(format!("image files give 1, 3 or 4 channels, but the model takes {channels}")));
        }
        Ok(Self { channels, fit: transform.fit, background: transform.background.unwrap_or([255; 3]) })
    }

    /// The image as 16-bit planes, at `size` or at its own, and the size that it has.
    pub fn decode(self, path: &Path, size: Option<Pair>) -> Result<(Vec<u16>, Pair)> {
        let mut image = upright(path)?;
        let [red, green, blue] = self.background.map(|level| u16::from(level) * 257);
        let background = [red, green, blue, 0];
        if image.color().has_alpha() && self.channels != 4 {
            image = composite(image, background);
        }
        let size = size.unwrap_or([image.height() as usize, image.width() as usize]);
        let pixels = self.resize(image, size).into_rgba16();
        let [height, width] = size;
        let (top, left) = ((height - pixels.height() as usize) / 2, (width - pixels.width() as usize) / 2);
        let mut planes = Vec::with_capacity(self.channels * height * width);
        for channel in 0..self.channels {
            let level = |pixel: [u16; 4]| if self.channels == 1 { luma(pixel) } else { pixel[channel] };
            let start = planes.len();
            planes.resize(start + height * width, level(background));
            for (line, row) in planes[start + top * width..].chunks_exact_mut(width).zip(pixels.rows()) {
                line[left..].iter_mut().zip(row).for_each(|(value, pixel)| *value = level(pixel.0));
            }
        }
        Ok((planes, size))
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
        if kept == scaled { image } else { image.resize_exact(scaled[0], scaled[1], FilterType::Triangle) }
    }
}

fn upright(path: &Path) -> Result<DynamicImage> {
    let file_bytes = file_bytes(path)?;
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    if is_cut_jpeg(&bytes) {
        return Err(fault(path, "the image is cut short; mend it or move it away"));
    }
    let mut decoder = decoder(path, Cursor::new(&bytes), file_bytes)?;
    let orientation = decoder.orientation().map_err(undecodable(path))?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(undecodable(path))?;
    let floats = image.as_flat_samples_f32();
    if floats.is_some_and(|floats| floats.samples.iter().any(|value| !(0.0..=1.0).contains(value))) {
        return Err(fault(path, "the image holds floats outside [0, 1]; save such data as a .npy array"));
    }
    image.apply_orientation(orientation);
    Ok(image)
}

/// The decoder paints the missing part of a JPEG grey without complaint, so the end marker is looked for here.
fn is_cut_jpeg(bytes: &[u8]) -> bool {
    let Some(mut rest) = bytes.strip_prefix(&[0xff, 0xd8]) else { return false };
    // The segments before the first scan may hold a thumbnail, with an end marker of its own.
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).any(|marker| marker == [0xff, 0xd9])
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
