//! Portable float maps: a line each for the kind, the size and the byte order, then the rows from the bottom up.
//!
//! The `zune-ppm` crate is not used: it scrambles an odd number of rows, and drops data that looks like white space.

use std::io::{BufRead, Read};

use image::DynamicImage;

use super::{Decoded, Depth, Format, Input, Probe, float_image};
use crate::data::read::limits;

const MOST_HEADER_BYTES: u64 = 1 << 12;

/// The header, and whether the values are big-endian.
fn header(input: &mut Input) -> Decoded<(Probe, bool)> {
    let (mut file, mut text) = (input.file.by_ref().take(MOST_HEADER_BYTES), String::new());
    let fields = |text: &str| -> Vec<String> {
        text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).map(Into::into).collect()
    };
    while fields(&text).len() < 4 && file.read_line(&mut text)? > 0 {}
    let [kind, width, height, scale] = &fields(&text)[..] else { return Err("its header is damaged".into()) };
    let (size, colour) = ([height.parse()?, width.parse()?], kind == "PF");
    let wanted = limits::product(&[size[0], size[1], if colour { 12 } else { 4 }]);
    if input.bytes.saturating_sub(text.len() as u64) < wanted {
        return Err("it is cut short".into());
    }
    Ok((Probe { colour, ..Probe::new(Format::Pfm, size, Depth::Float) }, scale.parse::<f32>()? > 0.0))
}

pub fn probe(mut input: Input) -> Decoded<Probe> {
    Ok(header(&mut input)?.0)
}

pub fn decode(mut input: Input) -> Decoded<DynamicImage> {
    let (Probe { size, colour, .. }, big_endian) = header(&mut input)?;
    let channels = if colour { 3 } else { 1 };
    let mut values = vec![0f32; size[0] * size[1] * channels];
    for row in values.rchunks_exact_mut(size[1] * channels) {
        input.file.read_exact(bytemuck::cast_slice_mut(row))?;
    }
    if big_endian != cfg!(target_endian = "big") {
        values.iter_mut().for_each(|value| *value = f32::from_bits(value.to_bits().swap_bytes()));
    }
    Ok(float_image(size, channels, values).ok_or("it is too large")?)
}
