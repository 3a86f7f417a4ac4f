//! A finished picture, and the canvas and type that all pictures are drawn with.

use std::path::Path;
use std::sync::LazyLock;

use image::codecs::png::PngEncoder;
use image::{RgbImage, imageops};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::data::Destination;
use crate::output::NewFile;
use crate::{Error, Result};

/// Pictures are drawn this many times too large and then shrunk, since plotters smooths neither lines nor spacing.
const OVERSAMPLING: u32 = 2;
/// A name of our own, because plotters shares its table of fonts with the host application.
const FONT: &str = "autoenc";

const INK: RGBColor = RGBColor(45, 50, 60);
pub(super) const TITLE_SIZE: u32 = 22;
pub(super) const TEXT_SIZE: u32 = 16;

pub(super) type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
pub(super) type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<<BitMapBackend<'static> as DrawingBackend>::ErrorType>>;

/// A picture in memory, ready to be saved.
#[derive(Clone, Debug)]
#[must_use = "a picture does nothing until it is saved"]
pub struct Picture(pub(super) RgbImage);

impl Picture {
    /// Writes a PNG file. `path` holds either what it held before or the whole picture, whatever happens.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::output::save(path.as_ref(), &self.png()?)
    }

    pub(crate) fn png(&self) -> Result<Vec<u8>> {
        let mut png = Vec::new();
        self.0.write_with_encoder(PngEncoder::new(&mut png)).map_err(failed)?;
        Ok(png)
    }

    /// Refuses a destination that is no PNG file.
    pub(crate) fn check_name(destination: &Destination) -> Result<()> {
        match destination.takes_one_image() {
            true => Ok(()),
            false => Err(Error::Data(format!("{}: a picture is written as .png", destination.path().display()))),
        }
    }

    /// Has it ready to be put where a user asked.
    pub(crate) fn stage(&self, destination: &Destination) -> Result<NewFile> {
        Self::check_name(destination)?;
        destination.claim()?.stage(&self.png()?)
    }

    /// Runs `draw` on a white canvas. Lengths on it go through [`px`].
    pub(super) fn draw(width: u32, height: u32, draw: impl FnOnce(&Area) -> Drawn) -> Result<Self> {
        let mut canvas = RgbImage::new(width * OVERSAMPLING, height * OVERSAMPLING);
        let size = canvas.dimensions();
        {
            let area = BitMapBackend::with_buffer(&mut canvas, size).into_drawing_area();
            area.fill(&WHITE).and_then(|()| draw(&area)).map_err(failed)?;
        }
        Ok(Self(imageops::thumbnail(&canvas, width, height)))
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Report(format!("the picture could not be drawn: {cause}"))
}

/// A length in the finished picture's pixels, as a length on the canvas.
pub(super) const fn px(length: u32) -> i32 {
    (length * OVERSAMPLING) as i32
}

/// The embedded font, at `size` pixels.
pub(super) fn font(size: u32) -> TextStyle<'static> {
    // Were the font refused, drawing with it would report that.
    static REGISTERED: LazyLock<bool> = LazyLock::new(|| {
        let bytes = include_bytes!("../../assets/font/DejaVuSans-subset.ttf");
        plotters::style::register_font(FONT, FontStyle::Normal, bytes).is_ok()
    });
    LazyLock::force(&REGISTERED);
    (FONT, px(size)).into_font().color(&INK)
}

/// Writes one line, the middle of whose left end is at `(x, y)`.
pub(super) fn write(area: &Area, text: &str, size: u32, (x, y): (i32, i32)) -> Drawn {
    // plotters centres the line's box, whose letters sit high in it.
    area.draw_text(text, &font(size).pos(Pos::new(HPos::Left, VPos::Center)), (x, y + px(size) / 7))
}

/// The width of `text` in the finished picture.
pub(super) fn text_width(text: &str, size: u32) -> u32 {
    font(size).font.box_size(text).map_or(0, |(width, _)| width.div_ceil(OVERSAMPLING))
}

/// `text` on one line, with its end cut off where it is wider than `width`.
pub(super) fn shortened(text: &str, width: u32) -> String {
    let mut line: String = text.chars().take(width as usize).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text_width(&line, TEXT_SIZE) > width {
        while text_width(&line, TEXT_SIZE) + TEXT_SIZE > width && line.pop().is_some() {}
        line.push('…');
    }
    line
}
