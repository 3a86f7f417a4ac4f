//! A TIFF page's strips or tiles, joined into interleaved samples.

use std::io::{Read, Seek};

use tiff::decoder::{Decoder, DecodingResult};

use super::Decoded;
use super::page::Page;

/// A type that samples are held as.
pub trait Sample: Copy + Default + Into<f32> {
    /// The value for white.
    const WHITE: f32;

    /// The nearest value.
    fn nearest(value: f32) -> Self;

    /// The samples of a strip or tile, if they are of a type that becomes this one.
    fn of_chunk(chunk: DecodingResult, bits: u16) -> Option<Vec<Self>>;
}

impl Sample for u8 {
    const WHITE: f32 = 255.0;

    fn nearest(value: f32) -> Self {
        value.round() as Self
    }

    /// Fewer bits are repeated to fill the byte, so that white stays white and the high bits are the sample.
    fn of_chunk(chunk: DecodingResult, bits: u16) -> Option<Vec<Self>> {
        let DecodingResult::U8(bytes) = chunk else { return None };
        if bits == 8 {
            return Some(bytes);
        }
        let most = Self::MAX >> (8 - bits);
        let unpack = |byte: u8| (0..8 / bits).rev().map(move |at| ((byte >> (at * bits)) & most) * (Self::MAX / most));
        Some(bytes.into_iter().flat_map(unpack).collect())
    }
}

impl Sample for u16 {
    const WHITE: f32 = 65535.0;

    fn nearest(value: f32) -> Self {
        value.round() as Self
    }

    fn of_chunk(chunk: DecodingResult, _bits: u16) -> Option<Vec<Self>> {
        if let DecodingResult::U16(words) = chunk { Some(words) } else { None }
    }
}

impl Sample for f32 {
    const WHITE: f32 = 1.0;

    fn nearest(value: f32) -> Self {
        value
    }

    /// A whole number's largest value is white.
    fn of_chunk(chunk: DecodingResult, _bits: u16) -> Option<Vec<Self>> {
        macro_rules! fractions {
            ($values:expr, $whole:ty) => {
                $values.into_iter().map(|value| (value as f64 / <$whole>::MAX as f64) as f32).collect()
            };
        }
        Some(match chunk {
            DecodingResult::F16(values) => values.into_iter().map(Self::from).collect(),
            DecodingResult::F32(values) => values,
            DecodingResult::F64(values) => values.into_iter().map(|value| value as f32).collect(),
            DecodingResult::U32(values) => fractions!(values, u32),
            DecodingResult::U64(values) => fractions!(values, u64),
            DecodingResult::I8(values) => fractions!(values, i8),
            DecodingResult::I16(values) => fractions!(values, i16),
            DecodingResult::I32(values) => fractions!(values, i32),
            DecodingResult::I64(values) => fractions!(values, i64),
            DecodingResult::U8(_) | DecodingResult::U16(_) => return None,
        })
    }
}

/// The used samples of each pixel. They are read a chunk at a time, as the decoder cannot join the tiles of planes.
///
/// The decoder's page must be a whole number of tiles wide.
pub fn read<T: Sample>(decoder: &mut Decoder<impl Read + Seek>, page: &Page) -> Decoded<Vec<T>> {
    let ([height, width], used, bits) = (page.size, page.used_samples(), usize::from(page.bits));
    let (chunk_width, chunk_height) = decoder.chunk_dimensions();
    let (chunk_width, chunk_height) = (chunk_width as usize, chunk_height as usize);
    let (across, down) = (width.div_ceil(chunk_width), height.div_ceil(chunk_height));
    // The samples that a chunk holds of each pixel, and those of them that are kept.
    let (planes, stored, kept) = if page.planar { (used, 1, 1) } else { (1, page.samples, used) };
    let mut samples = vec![T::default(); height * width * used];
    for index in 0..planes * down * across {
        let (plane, top, left) =
            (index / (down * across), index / across % down * chunk_height, index % across * chunk_width);
        let columns = chunk_width.min(width - left);
        let chunk = T::of_chunk(decoder.read_chunk(index.try_into()?)?, page.bits).ok_or("its sample types differ")?;
        // Each line fills whole bytes.
        let lines = chunk.chunks_exact((chunk_width * stored * bits).next_multiple_of(8) / bits);
        for (y, line) in (top..height).zip(lines) {
            let to = &mut samples[(y * width + left) * used..][..columns * used];
            if stored == used {
                to.copy_from_slice(&line[..to.len()]);
                continue;
            }
            for (to, from) in to.chunks_exact_mut(used).zip(line.chunks_exact(stored)) {
                to[plane..][..kept].copy_from_slice(&from[..kept]);
            }
        }
    }
    Ok(samples)
}
