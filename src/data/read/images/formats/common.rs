//! The formats that the `image` crate decodes.

use std::io::{BufRead, Cursor, Read, Seek};

use image::codecs::png::PngDecoder;
use image::codecs::webp::WebPDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::{Decoded, Depth, Format, Input, Probe};

pub fn probe(mut input: Input, format: Format) -> Decoded<Probe> {
    let limits = limits(&input);
    let probe = header(&mut *decoder(&mut input.file, format, limits.clone())?, format)?;
    input.file.rewind()?;
    Ok(match format {
        Format::Png => Probe { animated: PngDecoder::with_limits(input.file, limits)?.is_apng()?, ..probe },
        Format::WebP => Probe { animated: WebPDecoder::new(input.file)?.has_animation(), ..probe },
        // One that is too large is refused by its header alone.
        #[cfg(feature = "gif")]
        Format::Gif if crate::data::read::limits::product(&probe.size) <= input.most_pixels() => gif(input, probe)?,
        _ => probe,
    })
}

pub fn decode(mut input: Input, format: Format) -> Decoded<DynamicImage> {
    let limits = limits(&input);
    if format != Format::Jpeg {
        return Ok(DynamicImage::from_decoder(decoder(input.file, format, limits)?)?);
    }
    let mut bytes = Vec::new();
    input.file.read_to_end(&mut bytes)?;
    if is_cut_jpeg(&bytes) {
        return Err("it is cut short".into());
    }
    Ok(DynamicImage::from_decoder(decoder(Cursor::new(bytes), format, limits)?)?)
}

fn limits(input: &Input) -> Limits {
    let mut limits = Limits::default();
    limits.max_alloc = Some(input.most_decoded_bytes());
    limits
}

fn decoder<'a>(file: impl BufRead + Seek + 'a, format: Format, limits: Limits) -> Decoded<Box<dyn ImageDecoder + 'a>> {
    // The strict decoder refuses files that begin with `#?RGBE`, which many do.
    #[cfg(feature = "hdr")]
    if format == Format::Hdr {
        return Ok(Box::new(image::codecs::hdr::HdrDecoder::new_nonstrict(file)?));
    }
    let format = ImageFormat::from_extension(format.extensions()[0]).ok_or("there is no decoder for it")?;
    let mut reader = ImageReader::with_format(file, format);
    reader.limits(limits);
    Ok(Box::new(reader.into_decoder()?))
}

fn header(decoder: &mut dyn ImageDecoder, format: Format) -> Decoded<Probe> {
    let ((width, height), kind) = (decoder.dimensions(), decoder.color_type());
    let depth = match kind.bytes_per_pixel() / kind.channel_count() {
        1 => Depth::Byte,
        2 => Depth::Word,
        _ => Depth::Float,
    };
    // Some writers keep JPEG's prefix before the EXIF data of other formats.
    let exif = decoder.exif_metadata()?.unwrap_or_default();
    let orientation = Orientation::from_exif_chunk(exif.strip_prefix(b"Exif\0\0").unwrap_or(&exif));
    let plain = Probe::new(format, [height as usize, width as usize], depth);
    let probe = Probe { colour: kind.has_color(), alpha: kind.has_alpha(), ..plain };
    Ok(orientation.map_or(probe, |orientation| probe.turned(orientation)))
}

/// A GIF's header does not say whether it has colour, transparency or further frames.
#[cfg(feature = "gif")]
fn gif(input: Input, probe: Probe) -> Decoded<Probe> {
    use image::AnimationDecoder;

    let limits = limits(&input);
    let mut decoder = image::codecs::gif::GifDecoder::new(input.file)?;
    decoder.set_limits(limits)?;
    let mut frames = decoder.into_frames();
    let first = frames.next().ok_or("it has no frame")??.into_buffer();
    let colour = first.pixels().any(|pixel| pixel[3] > 0 && (pixel[0] != pixel[1] || pixel[1] != pixel[2]));
    let alpha = first.pixels().any(|pixel| pixel[3] < u8::MAX);
    Ok(Probe { colour, alpha, animated: frames.next().is_some(), ..probe })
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
