//! The formats of image files, and a decoder for each.

mod common;
#[cfg(feature = "hdr")]
mod exr;
#[cfg(feature = "hdr")]
mod pfm;
mod tiff;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use image::DynamicImage;
use image::metadata::Orientation;

use super::format::Format;
use crate::data::read::{fault, limits};
use crate::{Error, Pair, Result};

/// An image may be this large however small its file is.
const FREE_PIXELS: u64 = 1 << 24;
/// Beyond that, each byte of the file may stand for this many pixels, which a blank one-bit PNG stays under.
const PIXELS_A_BYTE: u64 = 10_000;
/// Four channels of `f32`.
const MOST_BYTES_A_PIXEL: u64 = 16;

/// What a decoder gives, or why it cannot.
type Decoded<T> = Result<T, Box<dyn std::error::Error>>;

/// What a channel's values are held as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Byte,
    Word,
    Float,
}

/// What an image's header says.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub format: Format,
    /// Where a TIFF page's directory lies in its file.
    page: u64,
    orientation: Orientation,
    /// The upright size.
    pub size: Pair,
    pub colour: bool,
    pub alpha: bool,
    /// Whether the decoded colours are multiplied by alpha. Floats stay so, since they may add light without alpha.
    pub premultiplied: bool,
    pub depth: Depth,
    /// Whether frames follow the one that is read.
    pub animated: bool,
    /// Whether there are channels or layers besides colour and alpha.
    pub layered: bool,
}

impl Probe {
    /// An opaque grey image of this stored size.
    fn new(format: Format, size: Pair, depth: Depth) -> Self {
        let (page, colour, alpha, premultiplied, animated, layered) = Default::default();
        let orientation = Orientation::NoTransforms;
        Self { format, page, orientation, size, colour, alpha, premultiplied, depth, animated, layered }
    }

    fn turned(self, orientation: Orientation) -> Self {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let on_its_side = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        Self { orientation, size: if on_its_side { [self.size[1], self.size[0]] } else { self.size }, ..self }
    }

    /// The format that a folder of outputs gives this image.
    pub fn output_format(&self) -> Format {
        if self.depth == Depth::Float { self.format } else { Format::Png }
    }
}

/// An open image file.
struct Input {
    file: BufReader<File>,
    bytes: u64,
}

impl Input {
    fn open(path: &Path) -> Result<Self> {
        // Checked first because opening a pipe may block.
        let metadata = path.metadata().map_err(Error::io(path))?;
        if !metadata.is_file() {
            return Err(fault(path, "this is not a regular file"));
        }
        limits::check(path, "bytes", metadata.len(), limits::IMAGE_FILE_BYTES)?;
        Ok(Self { file: BufReader::new(File::open(path).map_err(Error::io(path))?), bytes: metadata.len() })
    }

    /// The most pixels that a file of this size is believed to hold in one image.
    fn most_pixels(&self) -> u64 {
        self.bytes.saturating_mul(PIXELS_A_BYTE).clamp(FREE_PIXELS, limits::IMAGE_PIXELS)
    }

    fn most_decoded_bytes(&self) -> u64 {
        self.most_pixels() * MOST_BYTES_A_PIXEL
    }
}

/// The header of each of the file's pages, of which there is at least one.
pub fn probe(path: &Path) -> Result<Vec<Probe>> {
    let mut input = Input::open(path)?;
    let (bytes, most_pixels) = (input.bytes, input.most_pixels());
    let format = Format::of(path, input.file.fill_buf().map_err(Error::io(path))?)?;
    let pages = guarded(path, format, || match format {
        Format::Tiff => tiff::probe(input),
        #[cfg(feature = "hdr")]
        Format::Exr => Ok(vec![exr::probe(input)?]),
        #[cfg(feature = "hdr")]
        Format::Pfm => Ok(vec![pfm::probe(input)?]),
        _ => Ok(vec![common::probe(input, format)?]),
    })?;
    for &Probe { size: [height, width], .. } in &pages {
        let pixels = limits::product(&[height, width]);
        limits::check(path, "pixels", pixels, limits::IMAGE_PIXELS)?;
        if pixels == 0 || pixels > most_pixels {
            return Err(fault(path, format_args!("{bytes} bytes cannot hold an image of {width}x{height}")));
        }
    }
    Ok(pages)
}

/// The upright image that `probe` describes.
pub fn decode(path: &Path, probe: &Probe) -> Result<DynamicImage> {
    let input = Input::open(path)?;
    let mut image = guarded(path, probe.format, || match probe.format {
        Format::Tiff => tiff::decode(input, probe.page),
        #[cfg(feature = "hdr")]
        Format::Exr => exr::decode(input),
        #[cfg(feature = "hdr")]
        Format::Pfm => pfm::decode(input),
        format => common::decode(input, format),
    })?;
    image.apply_orientation(probe.orientation);
    if [image.height() as usize, image.width() as usize] != probe.size {
        return Err(fault(path, "the image has another size than its header gave"));
    }
    if let Some(floats) = image.as_flat_samples_f32()
        && let Some(index) = floats.samples.iter().position(|value| !value.is_finite())
    {
        let (pixel, width) = (index / usize::from(floats.layout.channels), probe.size[1]);
        let (x, y, value) = (pixel % width, pixel / width, floats.samples[index]);
        return Err(fault(path, format_args!("the pixel at {x},{y} holds {value}; every value must be finite")));
    }
    Ok(image)
}

/// Runs a decoder, and names the file if that fails or panics.
fn guarded<T>(path: &Path, format: Format, decoder: impl FnOnce() -> Decoded<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(decoder)).unwrap_or_else(|_| Err("its decoder failed on it".into()));
    result.map_err(|cause| fault(path, format_args!("the {} image cannot be read: {cause}", format.name())))
}

/// An image of `channels` interleaved floats: grey or colour, each with or without alpha.
fn float_image([height, width]: Pair, channels: usize, mut values: Vec<f32>) -> Option<DynamicImage> {
    // `DynamicImage` has no grey floats.
    if channels < 3 {
        let pixels = values.chunks_exact(channels);
        let mut colours = Vec::with_capacity(pixels.len() * (channels + 2));
        pixels.for_each(|pixel| colours.extend([pixel[0]; 2].iter().chain(pixel)));
        values = colours;
    }
    match channels {
        1 | 3 => image::Rgb32FImage::from_raw(width as u32, height as u32, values).map(Into::into),
        _ => image::Rgba32FImage::from_raw(width as u32, height as u32, values).map(Into::into),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoder_that_panics_gives_an_error_with_the_name_of_the_file() {
        let error = guarded::<()>(Path::new("a.tif"), Format::Tiff, || panic!("out of range")).unwrap_err();
        assert_eq!(error.to_string(), "a.tif: the TIFF image cannot be read: its decoder failed on it");
    }
}
