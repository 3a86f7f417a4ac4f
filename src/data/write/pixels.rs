//! A model's outputs as the bytes of image files: PNG as deep as the training images, or floats that are not clamped.

use std::io::{Seek, Write};
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use tiff::encoder::{TiffEncoder, colortype};

use crate::data::{ImageFormat, Transform};
use crate::{Error, Pair, Result, Shape};

type Encoded = Result<(), Box<dyn std::error::Error>>;

/// The format that the extension stands for, if it is one that is written.
pub(super) fn written_format(path: &Path) -> Option<ImageFormat> {
    use ImageFormat::{Exr, Hdr, Pfm, Png, Tiff};
    ImageFormat::named(path).filter(|format| matches!(format, Png | Tiff | Exr | Hdr | Pfm))
}

/// The size of `shape`, if an image can have it.
pub(super) fn check_shape(shape: Shape) -> Result<Pair> {
    let size = shape.size().filter(|_| matches!(shape.channels(), 1 | 3 | 4) && shape.values() > 0);
    size.ok_or_else(|| Error::Data(format!("{shape} is no image of 1, 3 or 4 channels; write a .npy or .csv file")))
}

/// One output image, held in its file's type of value and filled a part at a time.
pub(crate) struct Canvas {
    pub(super) format: ImageFormat,
    channels: usize,
    size: Pair,
    /// The way from pixels to the model's numbers.
    transform: Transform,
    /// The pixels, interleaved: bytes for PNG, and otherwise floats.
    bytes: Vec<u8>,
    floats: Vec<f32>,
}

impl Canvas {
    /// An image of `shape` for the file or folder `out`.
    pub(super) fn new(out: &Path, format: ImageFormat, shape: Shape, transform: &Transform) -> Result<Self> {
        let (size, channels) = (check_shape(shape)?, shape.channels());
        if matches!(format, ImageFormat::Hdr | ImageFormat::Pfm) && channels == 4 {
            return Err(Error::Data(format!("{}: {} has no alpha; write .exr", out.display(), format.name())));
        }
        format.check_built(out)?;
        let png_bytes = shape.values() * if transform.deep { 2 } else { 1 };
        let (bytes, floats) = if format == ImageFormat::Png { (png_bytes, 0) } else { (0, shape.values()) };
        let (bytes, floats) = (vec![0; bytes], vec![0.0; floats]);
        Ok(Self { format, channels, size, transform: transform.for_pixels(), bytes, floats })
    }

    /// Fills the part of this size at this `corner` from planes of the model's numbers.
    pub fn paint(&mut self, corner: Pair, [height, width]: Pair, mut values: Vec<f32>) -> Result<()> {
        let (channels, shape) = (self.channels, Shape::image(self.channels, height, width));
        if values.len() != shape.values() {
            return Err(Error::Data(format!("{} values do not fill an image of {shape}", values.len())));
        }
        self.transform.undo(shape, &mut values);
        for (index, line) in values.chunks_exact(width).enumerate() {
            let start = ((corner[0] + index % height) * self.size[1] + corner[1]) * channels + index / height;
            if self.format == ImageFormat::Png && self.transform.deep {
                let levels = self.bytes.as_chunks_mut().0[start..].iter_mut().step_by(channels);
                levels.zip(line).for_each(|(level, value)| *level = ((value * 65535.0).round() as u16).to_ne_bytes());
            } else if self.format == ImageFormat::Png {
                let levels = self.bytes[start..].iter_mut().step_by(channels);
                levels.zip(line).for_each(|(level, value)| *level = (value * 255.0).round() as u8);
            } else {
                self.floats[start..].iter_mut().step_by(channels).zip(line).for_each(|(to, &value)| *to = value);
            }
        }
        Ok(())
    }

    /// Writes the file's bytes to `out`, which should be buffered.
    pub(super) fn encode(&self, mut out: impl Write + Seek) -> std::io::Result<()> {
        let encoded = match self.format {
            ImageFormat::Tiff => self.tiff(&mut out),
            #[cfg(feature = "hdr")]
            ImageFormat::Exr => self.exr(&mut out),
            #[cfg(feature = "hdr")]
            ImageFormat::Hdr => self.hdr(&mut out),
            ImageFormat::Pfm => self.pfm(&mut out),
            _ => self.png(&mut out),
        };
        encoded.map_err(|cause| std::io::Error::other(cause.to_string()))?;
        out.flush()
    }

    fn png(&self, out: impl Write) -> Encoded {
        let colour = match (self.channels, self.transform.deep) {
            (1, false) => ExtendedColorType::L8,
            (3, false) => ExtendedColorType::Rgb8,
            (_, false) => ExtendedColorType::Rgba8,
            (1, true) => ExtendedColorType::L16,
            (3, true) => ExtendedColorType::Rgb16,
            (_, true) => ExtendedColorType::Rgba16,
        };
        Ok(PngEncoder::new(out).write_image(&self.bytes, self.size[1].try_into()?, self.size[0].try_into()?, colour)?)
    }

    fn tiff(&self, out: impl Write + Seek) -> Encoded {
        let (mut encoder, width, height) = (TiffEncoder::new(out)?, self.size[1].try_into()?, self.size[0].try_into()?);
        Ok(match self.channels {
            1 => encoder.write_image::<colortype::Gray32Float>(width, height, &self.floats),
            3 => encoder.write_image::<colortype::RGB32Float>(width, height, &self.floats),
            _ => encoder.write_image::<colortype::RGBA32Float>(width, height, &self.floats),
        }?)
    }

    /// The rows go from the bottom up, and the sign in the header gives their byte order.
    fn pfm(&self, mut out: impl Write) -> Encoded {
        let (kind, [height, width]) = (if self.channels == 1 { "Pf" } else { "PF" }, self.size);
        writeln!(out, "{kind}\n{width} {height}\n{}1.0", if cfg!(target_endian = "big") { "" } else { "-" })?;
        Ok(self
            .floats
            .rchunks_exact(width * self.channels)
            .try_for_each(|row| out.write_all(bytemuck::cast_slice(row)))?)
    }

    #[cfg(feature = "hdr")]
    fn hdr(&self, out: impl Write) -> Encoded {
        let grey = (self.channels == 1).then(|| Vec::from_iter(self.floats.iter().flat_map(|&value| [value; 3])));
        let bytes = bytemuck::cast_slice(grey.as_ref().unwrap_or(&self.floats));
        let (encoder, [height, width]) = (image::codecs::hdr::HdrEncoder::new(out), self.size);
        Ok(encoder.write_image(bytes, width.try_into()?, height.try_into()?, ExtendedColorType::Rgb32F)?)
    }

    /// EXR's colours are multiplied by alpha.
    #[cfg(feature = "hdr")]
    fn exr(&self, out: impl Write + Seek) -> Encoded {
        use exr::prelude::{Image, SpecificChannels, Vec2, WritableImage};

        let size = (self.size[1], self.size[0]);
        let value = |at: Vec2<usize>, channel| self.floats[(at.y() * size.0 + at.x()) * self.channels + channel];
        let colour = |at, weight: f32| [0, 1, 2].map(|channel| value(at, channel) * weight);
        Ok(match self.channels {
            1 => {
                let grey = SpecificChannels::build().with_channel("Y").with_pixel_fn(|at| (value(at, 0),));
                Image::from_channels(size, grey).write().to_buffered(out)
            }
            3 => {
                let rgb = SpecificChannels::rgb(|at| <(f32, f32, f32)>::from(colour(at, 1.0)));
                Image::from_channels(size, rgb).write().to_buffered(out)
            }
            _ => {
                let rgba = SpecificChannels::rgba(|at| {
                    let [red, green, blue] = colour(at, value(at, 3));
                    (red, green, blue, value(at, 3))
                });
                Image::from_channels(size, rgba).write().to_buffered(out)
            }
        }?)
    }
}
