//! Rows of images with a caption each: reconstructions, filters, samples.

use image::{Rgb, RgbImage, imageops};

use super::picture::{TEXT_SIZE, TITLE_SIZE, px, shortened, text_width, write};
use super::{Picture, finite_range};
use crate::{Array, Error, Result};

const MARGIN: u32 = 24;
const HEADER: u32 = 60;
const GAP: u32 = 6;
const CAPTION_WIDTH: u32 = 200;
/// Small images are enlarged by a whole factor up to this side, and large ones shrunk to the other.
const SMALL_SIDE: u32 = 96;
const LARGE_SIDE: u32 = 512;
/// Images that do not fit in this are left out.
const SHEET: (u32, u32) = (1600, 4000);
/// Of an image that is neither grey nor RGB, this many channels are shown.
const MOST_CHANNELS: usize = 16;
/// No grey image has this colour, and few others.
const MISSING: Rgb<u8> = Rgb([255, 0, 255]);

/// Pixels that all lie under this level are too dark to be told apart.
const DIM: f64 = 0.3;

/// Which values are shown as black and as white.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Levels {
    /// 0 and 1 if the first row lies between them and is not dim, as most pixels; otherwise its least and greatest value.
    /// All rows share them, and so can be compared.
    FirstRow,
    /// Minus and plus each image's own largest magnitude, so that 0 is mid-grey. For filters.
    Symmetric,
    /// These two.
    Fixed(f32, f32),
}

/// A sheet with one line of images for each `(caption, images)` of `rows`. Captions may be empty.
///
/// `images` is `[examples, channels, height, width]`. Three channels are shown as RGB, and any other number as grey
/// panels side by side. Values that are not finite show in magenta. The sheet takes as many examples and rows as
/// fit in about 1,600 by 4,000 pixels.
pub fn image_rows(title: &str, rows: &[(&str, &Array)], levels: Levels) -> Result<Picture> {
    let layouts = rows.iter().map(|(_, images)| Layout::of(images)).collect::<Result<Vec<_>>>()?;
    let Some(cell) = layouts.iter().map(Layout::shown_size).reduce(|a, b| (a.0.max(b.0), a.1.max(b.1))) else {
        return Err(Error::Report("there are no images to show".into()));
    };
    let pitch = (cell.0 + GAP, cell.1.max(TEXT_SIZE) + GAP);
    let rows = &rows[..rows.len().min((SHEET.1 / pitch.1) as usize)];
    let columns = rows.iter().map(|(_, images)| images.dims()[0]).fold(0, usize::max).min((SHEET.0 / pitch.0) as usize);
    let captions = Vec::from_iter(rows.iter().map(|(caption, _)| shortened(caption, CAPTION_WIDTH)));
    let left = match captions.iter().map(|caption| text_width(caption, TEXT_SIZE)).fold(0, u32::max) {
        0 => MARGIN,
        widest => MARGIN + widest + 2 * GAP,
    };
    let width = (left + columns as u32 * pitch.0 - GAP).max(MARGIN + text_width(title, TITLE_SIZE).min(SHEET.0));
    let mut picture = Picture::draw(width + MARGIN, HEADER + rows.len() as u32 * pitch.1 - GAP + MARGIN, |area| {
        write(area, title, TITLE_SIZE, (px(MARGIN), px(HEADER / 2)))?;
        (0..).zip(&captions).try_for_each(|(line, caption)| {
            write(area, caption, TEXT_SIZE, (px(MARGIN), px(HEADER + line * pitch.1 + cell.1 / 2)))
        })
    })?;

    let shared = match levels {
        Levels::FirstRow => Some(pixel_range(rows[0].1.rows().take(columns).flatten())),
        Levels::Fixed(black, white) => Some((f64::from(black), f64::from(white))),
        Levels::Symmetric => None,
    };
    for ((line, (_, images)), layout) in (0..).zip(rows).zip(&layouts) {
        for (column, image) in (0..).zip(images.rows().take(columns)) {
            let tile = layout.render(image, shared.unwrap_or_else(|| symmetric_range(image)));
            let (x, y) = (left + column * pitch.0, HEADER + line * pitch.1);
            imageops::replace(&mut picture.0, &tile, x.into(), y.into());
        }
    }
    Ok(picture)
}

/// How many of these images fit in one line of a sheet.
pub(super) fn images_across(images: &Array) -> Result<usize> {
    Ok((SHEET.0 / (Layout::of(images)?.shown_size().0 + GAP)) as usize)
}

fn pixel_range<'a>(values: impl Iterator<Item = &'a f32>) -> (f64, f64) {
    let range = finite_range(values.copied().map(f64::from));
    range.filter(|&(low, high)| low < 0.0 || high > 1.0 || (low < high && high < DIM)).unwrap_or((0.0, 1.0))
}

fn symmetric_range(image: &[f32]) -> (f64, f64) {
    let largest = finite_range(image.iter().map(|value| value.abs().into())).map_or(0.0, |(_, high)| high);
    (-largest, largest)
}

/// How the channels of one image are laid out in its tile.
struct Layout {
    height: u32,
    width: u32,
    rgb: bool,
    panels: u32,
    panels_across: u32,
}

impl Layout {
    fn of(images: &Array) -> Result<Self> {
        match *images.dims() {
            [(1..), channels @ (1..), height @ 1..=0xff_ffff, width @ 1..=0xff_ffff] => {
                let panels = if channels == 3 { 1 } else { channels.min(MOST_CHANNELS) as u32 };
                let panels_across = (panels - 1).isqrt() + 1;
                Ok(Self { height: height as u32, width: width as u32, rgb: channels == 3, panels, panels_across })
            }
            ref dims => Err(Error::Report(format!(
                "a row of images is [examples, channels, height, width] and not empty, but this one is {dims:?}"
            ))),
        }
    }

    /// The tile's width and height before scaling, with a pixel between panels.
    fn size(&self) -> (u32, u32) {
        let panels_down = self.panels.div_ceil(self.panels_across);
        (self.panels_across * (self.width + 1) - 1, panels_down * (self.height + 1) - 1)
    }

    fn shown_size(&self) -> (u32, u32) {
        let (width, height) = self.size();
        let side = width.max(height);
        let scale = if side > LARGE_SIDE {
            f64::from(LARGE_SIDE) / f64::from(side)
        } else {
            f64::from((SMALL_SIDE / side).max(if side < 2 * SMALL_SIDE { 2 } else { 1 }))
        };
        let scaled = |length: u32| ((f64::from(length) * scale).round() as u32).max(1);
        (scaled(width), scaled(height))
    }

    fn render(&self, image: &[f32], (black, white): (f64, f64)) -> RgbImage {
        let level = |value: f32| match (f64::from(value) - black) / (white - black) {
            share if share.is_nan() => 128,
            share => (share * 255.0).round() as u8,
        };
        let plane = self.height as usize * self.width as usize;
        let (size, shown) = (self.size(), self.shown_size());
        let tile = RgbImage::from_fn(size.0, size.1, |x, y| {
            let panel = y / (self.height + 1) * self.panels_across + x / (self.width + 1);
            let (x, y) = (x % (self.width + 1), y % (self.height + 1));
            if panel >= self.panels || x == self.width || y == self.height {
                return Rgb([255; 3]);
            }
            let channels = if self.rgb { [0, 1, 2] } else { [panel as usize; 3] };
            let values = channels.map(|channel| image[channel * plane + y as usize * self.width as usize + x as usize]);
            if values.iter().all(|value| value.is_finite()) { Rgb(values.map(level)) } else { MISSING }
        });
        let filter = if shown < size { imageops::Triangle } else { imageops::Nearest };
        imageops::resize(&tile, shown.0, shown.1, filter)
    }
}
