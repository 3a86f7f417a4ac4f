//! OpenEXR: the colour or grey channels of a file's first part, within its data window.

use exr::meta::MetaData;
use exr::prelude::{ReadChannels, ReadLayers, ReadSpecificChannel, Vec2, read};
use image::DynamicImage;

use super::{Decoded, Depth, Format, Input, Probe, float_image};
use crate::data::read::listed;

/// The header, and the name of the one channel if the image is grey.
fn header(meta: &MetaData) -> Decoded<(Probe, Option<String>)> {
    let part = meta.headers.first().ok_or("it has no part")?;
    if part.deep {
        return Err("it holds deep data".into());
    }
    let mut names = Vec::from_iter(part.channels.list.iter().map(|channel| channel.name.to_string()));
    let alpha = names.extract_if(.., |name| name == "A").count() > 0;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let grey = match &names[..] {
        _ if has("R") && has("G") && has("B") => None,
        [only] => Some(only.clone()),
        _ if has("Y") && !has("RY") => Some("Y".into()),
        _ => return Err(format!("it has neither R, G and B nor one grey channel, but [{}]", listed(&names)).into()),
    };
    let layered = meta.headers.len() > 1 || names.len() > if grey.is_some() { 1 } else { 3 };
    let plain = Probe::new(Format::Exr, [part.layer_size.height(), part.layer_size.width()], Depth::Float);
    Ok((Probe { colour: grey.is_none(), alpha, premultiplied: alpha, layered, ..plain }, grey))
}

pub fn probe(input: Input) -> Decoded<Probe> {
    Ok(header(&MetaData::read_from_buffered(input.file, false)?)?.0)
}

pub fn decode(input: Input) -> Decoded<DynamicImage> {
    let chunks = exr::block::read(input.file, false)?;
    let (Probe { size, alpha, .. }, grey) = header(chunks.meta_data())?;
    let channels = 3 + usize::from(alpha);
    let blank = || vec![0.0; size[0] * size[1] * channels];
    let set = move |values: &mut Vec<f32>, at: Vec2<usize>, pixel: [f32; 4]| {
        values[(at.y() * size[1] + at.x()) * channels..][..channels].copy_from_slice(&pixel[..channels]);
    };
    let reader = read().no_deep_data().largest_resolution_level().specific_channels();
    let values = if let Some(name) = grey {
        let reader = reader.required(name.as_str()).optional("A", 1.0);
        let reader = reader.collect_pixels(|_, _| blank(), move |to, at, (y, a): (f32, f32)| set(to, at, [y, y, y, a]));
        reader.first_valid_layer().all_attributes().from_chunks(chunks)?.layer_data.channel_data.pixels
    } else {
        let reader = reader.required("R").required("G").required("B").optional("A", 1.0);
        let reader =
            reader.collect_pixels(|_, _| blank(), move |to, at, rgba: (f32, f32, f32, f32)| set(to, at, rgba.into()));
        reader.first_valid_layer().all_attributes().from_chunks(chunks)?.layer_data.channel_data.pixels
    };
    Ok(float_image(size, channels, values).ok_or("it is too large")?)
}
