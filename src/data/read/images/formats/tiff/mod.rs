//! TIFF. The `tiff` crate unpacks the samples, and their meaning is applied here: it knows no palette, fill order or
//! premultiplied alpha.

mod colour;
mod page;
mod samples;
mod view;

use std::collections::HashSet;

use image::{DynamicImage, ImageBuffer};
use page::Page;
use tiff::decoder::{Decoder, Limits};
use tiff::tags::{IfdPointer, PhotometricInterpretation, Tag};
use view::View;

use super::{Decoded, Depth, Input, Probe, float_image};

/// The bits of `NewSubfileType` for a smaller copy of another page, and for another page's mask.
const REDUCED: u32 = 1;
const MASK: u32 = 4;

pub fn probe(input: Input) -> Decoded<Vec<Probe>> {
    let limits = limits(&input);
    let mut decoder = Decoder::new(input.file)?.with_limits(limits);
    let (mut next, mut seen, mut pages, mut masked) = (decoder.ifd_pointer(), HashSet::new(), Vec::new(), false);
    while let Some(pointer) = next.filter(|pointer| seen.insert(pointer.0)) {
        let directory = decoder.read_directory(pointer)?;
        next = directory.next();
        let mut tags = decoder.read_directory_tags(&directory);
        let kind: u32 = tags.find_tag_unsigned(Tag::NewSubfileType)?.unwrap_or(0);
        let is_reduced = kind & REDUCED != 0 || tags.find_tag_unsigned(Tag::SubfileType)? == Some(2u16);
        let is_alone = seen.len() == 1 && next.is_none() && !directory.contains(Tag::SubIfd);
        masked |= kind & MASK != 0;
        if is_alone || !(is_reduced || kind & MASK != 0) {
            pages.push(Probe { page: pointer.0, ..Page::new(&mut tags)?.probe() });
        }
    }
    pages.iter_mut().for_each(|page| page.layered |= masked);
    if pages.is_empty() { Err("its pages are only previews".into()) } else { Ok(pages) }
}

/// The page whose directory lies at `offset`.
pub fn decode(mut input: Input, offset: u64) -> Decoded<DynamicImage> {
    let limits = limits(&input);
    let mut decoder = Decoder::new(&mut input.file)?.with_limits(limits.clone());
    let directory = decoder.read_directory(IfdPointer(offset))?;
    let mut tags = decoder.read_directory_tags(&directory);
    let page = Page::new(&mut tags)?;
    Page::check_complete(&mut tags, input.bytes)?;
    // The decoder hands over any samples that claim to be grey. It reads a tile that crosses the right edge a line
    // at a time, which fails on some sound LZW data, so no tile may seem to.
    let tile_width = tags.find_tag_unsigned(Tag::TileWidth)?.unwrap_or(1);
    let whole_tiles = page.size[1].checked_next_multiple_of(tile_width).ok_or("its tiles have no width")?;
    let grey = PhotometricInterpretation::BlackIsZero.to_u16().into();
    let claims = [(Tag::PhotometricInterpretation, grey), (Tag::ImageWidth, whole_tiles.try_into()?)];
    let mut decoder = Decoder::new(View::new(input.file, offset, &claims)?)?.with_limits(limits);
    decoder.inner().reverses_bits = page.reversed_bits;
    let channels = page.channels();
    let [height, width] = page.size.map(|side| side as u32);
    let image = match page.depth() {
        Depth::Byte => {
            let values = colour::interpret(&page, samples::read(&mut decoder, &page)?);
            match channels {
                1 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageLuma8),
                2 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageLumaA8),
                3 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgb8),
                _ => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgba8),
            }
        }
        Depth::Word => {
            let values = colour::interpret(&page, samples::read(&mut decoder, &page)?);
            match channels {
                1 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageLuma16),
                2 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageLumaA16),
                3 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgb16),
                _ => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgba16),
            }
        }
        Depth::Float => float_image(page.size, channels, colour::interpret(&page, samples::read(&mut decoder, &page)?)),
    };
    Ok(image.ok_or("its samples do not fill it")?)
}

fn limits(input: &Input) -> Limits {
    let (mut limits, most) = (Limits::default(), input.most_decoded_bytes().try_into().unwrap_or(usize::MAX));
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (most, most);
    limits
}
