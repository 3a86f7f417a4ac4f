//! What a TIFF page's tags say. A form that is not read is refused here, by name.

use image::metadata::Orientation;
use tiff::decoder::IfdDecoder;
use tiff::tags::Tag;

use super::super::{Decoded, Depth, Format, Probe};
use crate::Pair;

const INK_SET: Tag = Tag::Unknown(332);
const IMAGE_DEPTH: Tag = Tag::Unknown(32997);
const JPEG: u16 = 7;

/// What a pixel's samples mean.
#[derive(PartialEq)]
pub enum Model {
    /// Grey, with 0 for white.
    Inverted,
    Grey,
    Rgb,
    Palette(Vec<[u8; 3]>),
    Cmyk,
    YCbCr,
}

pub struct Page {
    /// As it is stored.
    pub size: Pair,
    orientation: Orientation,
    pub model: Model,
    pub bits: u16,
    is_unsigned: bool,
    /// The samples in a pixel, whether they are read or not.
    pub samples: usize,
    pub planar: bool,
    pub alpha: bool,
    pub premultiplied: bool,
    pub reversed_bits: bool,
}

impl Page {
    pub fn new(tags: &mut IfdDecoder) -> Decoded<Self> {
        let model: u16 = tags.get_tag_unsigned(Tag::PhotometricInterpretation)?;
        let size = [tags.get_tag_unsigned(Tag::ImageLength)?, tags.get_tag_unsigned(Tag::ImageWidth)?];
        let mut first = |tag, default: u16| -> Decoded<u16> {
            Ok(tags.find_tag_unsigned_vec(tag)?.and_then(|values| values.first().copied()).unwrap_or(default))
        };
        let (bits, kind, compression) =
            (first(Tag::BitsPerSample, 1)?, first(Tag::SampleFormat, 1)?, first(Tag::Compression, 1)?);
        let (samples, planar) = (first(Tag::SamplesPerPixel, 1)?.into(), first(Tag::PlanarConfiguration, 1)? == 2);
        // A JPEG stream has its own bit order.
        let reversed_bits = first(Tag::FillOrder, 1)? == 2 && compression != JPEG;
        let orientation =
            first(Tag::Orientation, 1).ok().and_then(|code| Orientation::from_exif(code.try_into().ok()?));
        let orientation = orientation.unwrap_or(Orientation::NoTransforms);
        let (extra, inks) = (first(Tag::ExtraSamples, u16::MAX)?, first(INK_SET, 1)?);
        if first(IMAGE_DEPTH, 1)? > 1 {
            return Err(has("a volume in one page"));
        }
        check_compression(compression)?;
        check_samples(kind, bits)?;
        let model = match model {
            0 if kind == 2 => return Err(has("signed samples with 0 for white")),
            0 => Model::Inverted,
            1 => Model::Grey,
            2 => Model::Rgb,
            3 if bits <= 8 && kind == 1 => Model::Palette(palette(&tags.get_tag_u16_vec(Tag::ColorMap)?, bits)?),
            3 => return Err(has(format_args!("a {bits}-bit palette"))),
            5 if inks == 1 => Model::Cmyk,
            5 => return Err(has("inks other than CMYK")),
            6 if compression == JPEG && !planar => Model::YCbCr,
            6 => return Err(has("YCbCr colour outside one JPEG stream")),
            8..=10 => return Err(has("L*a*b* colour")),
            other => return Err(has(format_args!("the colour model {other}"))),
        };
        let colours = model.samples();
        // Old writers leave a fourth or a second sample undeclared.
        let alpha = samples > colours && (matches!(extra, 1 | 2) || (extra == u16::MAX && samples == colours + 1));
        if samples < colours || (colours == 1 && samples > 1 + usize::from(alpha)) {
            return Err(format!("it has {samples} bands that are not colours; save them as a .npy array").into());
        }
        let (is_unsigned, premultiplied) = (kind == 1, alpha && extra == 1);
        Ok(Self { size, orientation, model, bits, is_unsigned, samples, planar, alpha, premultiplied, reversed_bits })
    }

    /// Refuses a page with missing chunks, where the decoder would read the header instead or paint a JPEG grey.
    pub fn check_complete(tags: &mut IfdDecoder, file_bytes: u64) -> Decoded<()> {
        let is_jpeg = tags.find_tag_unsigned(Tag::Compression)? == Some(JPEG);
        for chunks in [[Tag::StripOffsets, Tag::StripByteCounts], [Tag::TileOffsets, Tag::TileByteCounts]] {
            let [offsets, lengths] = chunks.map(|tag| tags.find_tag_unsigned_vec::<u64>(tag));
            for (offset, length) in offsets?.into_iter().flatten().zip(lengths?.into_iter().flatten()) {
                if offset == 0 {
                    return Err(has("strips or tiles that are left out"));
                }
                if is_jpeg && offset.saturating_add(length) > file_bytes {
                    return Err("it is cut short".into());
                }
            }
        }
        Ok(())
    }

    pub fn probe(&self) -> Probe {
        let plain = Probe::new(Format::Tiff, self.size, self.depth());
        let layered = self.samples > self.used_samples();
        let premultiplied = self.stays_premultiplied();
        Probe { colour: self.has_colour(), alpha: self.alpha, premultiplied, layered, ..plain }.turned(self.orientation)
    }

    pub fn stays_premultiplied(&self) -> bool {
        self.premultiplied && self.depth() == Depth::Float && matches!(self.model, Model::Grey | Model::Rgb)
    }

    pub fn depth(&self) -> Depth {
        match self.bits {
            ..=8 if self.is_unsigned => Depth::Byte,
            16 if self.is_unsigned => Depth::Word,
            _ => Depth::Float,
        }
    }

    pub fn has_colour(&self) -> bool {
        match &self.model {
            Model::Inverted | Model::Grey => false,
            Model::Palette(colours) => colours.iter().any(|[red, green, blue]| red != green || green != blue),
            Model::Rgb | Model::Cmyk | Model::YCbCr => true,
        }
    }

    /// The samples of a pixel that are read.
    pub fn used_samples(&self) -> usize {
        self.model.samples() + usize::from(self.alpha)
    }

    /// The channels of the decoded image.
    pub fn channels(&self) -> usize {
        usize::from(self.alpha) + if self.has_colour() { 3 } else { 1 }
    }
}

impl Model {
    fn samples(&self) -> usize {
        match self {
            Self::Inverted | Self::Grey | Self::Palette(_) => 1,
            Self::Rgb | Self::YCbCr => 3,
            Self::Cmyk => 4,
        }
    }
}

fn has(form: impl std::fmt::Display) -> Box<dyn std::error::Error> {
    format!("it has {form}; save it in another form").into()
}

fn check_compression(code: u16) -> Decoded<()> {
    let name = match code {
        1 | 4 | 5 | JPEG | 8 | 32773 | 32946 => return Ok(()),
        2 | 3 => "CCITT Group 3",
        6 => "old-style JPEG",
        33003 | 33005 | 34712 => "JPEG 2000",
        34887 => "LERC",
        34925 => "LZMA",
        50000 => "Zstandard",
        50001 => "WebP",
        50002 | 52546 => "JPEG XL",
        _ => return Err(has(format_args!("the compression {code}"))),
    };
    Err(has(format_args!("{name} compression")))
}

/// `kind` is the tag `SampleFormat`: unsigned, signed or float.
fn check_samples(kind: u16, bits: u16) -> Decoded<()> {
    match (kind, bits) {
        (1, 1 | 2 | 4) | (1 | 2, 8) | (1..=3, 16 | 32 | 64) => Ok(()),
        (1..=3, _) => Err(has(format_args!("{bits}-bit samples"))),
        _ => Err(has("complex or untyped samples")),
    }
}

/// `map` holds all reds, then all greens, then all blues.
fn palette(map: &[u16], bits: u16) -> Decoded<Vec<[u8; 3]>> {
    let count = map.len() / 3;
    if count < 1 << bits {
        return Err("its palette is too short".into());
    }
    // Writers widen 8-bit colours by 256 or by 257, and old ones not at all.
    let shift = if map.iter().all(|&level| level < 256) { 0 } else { 8 };
    Ok((0..1 << bits).map(|index| [0, 1, 2].map(|channel| (map[channel * count + index] >> shift) as u8)).collect())
}
