//! What a file's numbers are divided by to be pixels, or whether they are used as they are.
//!
//! The model and the file's type decide that. The values never do, so a row means the same beside any others; they can
//! only cast so much doubt that the file is refused.

use super::{Request, fault};
use crate::data::{Examples, Scaling, Transform};
use crate::{Error, Result, Shape};

/// Values beyond this are not meant to lie in [0, 1].
const UNIT_REACH: f32 = 2.0;
/// Pixels under this level are so dark that floats far above them must be in another unit.
const DARK: f32 = 1.0 / 64.0;

/// The kinds of number that a file holds.
#[derive(Clone, Copy)]
pub enum Numbers {
    /// Unsigned ones of 8 or 16 bits, with the greatest that they can be.
    Pixels(f32),
    /// Other integers, or a table's cells.
    Untyped,
    /// Floats or booleans.
    Floats,
}

impl Numbers {
    fn white(self) -> Option<f32> {
        if let Self::Pixels(white) = self { Some(white) } else { None }
    }
}

/// What a file's values are like.
#[derive(Clone, Copy)]
pub struct Survey {
    pub range: [f32; 2],
    /// Whether all are whole numbers.
    pub whole: bool,
}

/// What to divide by. `survey` is called only where the values could cast doubt on that.
pub fn divisor(request: Request, numbers: Numbers, survey: impl FnOnce() -> Result<Survey>) -> Result<f32> {
    let usual = numbers.white();
    let Some(stored) = request.stored else {
        return Ok(match request.settings.scaling {
            Some(Scaling::None) => 1.0,
            Some(Scaling::Pixels) => usual.unwrap_or(255.0),
            _ => usual.unwrap_or(1.0),
        });
    };
    if let Some(white) = request.settings.white {
        return match stored.table {
            Some(_) => Err(fault(request.path, "`data.white` is for pixels, and the model was trained on a table")),
            None => Ok(white as f32),
        };
    }
    let doubt = |cause: &str, [least, most]: [f32; 2]| {
        let mend = "set `data.white` to the value that stands for 1 in the model's data, such as 255, or to 1 to use \
                    them as they are";
        Err(fault(request.path, format_args!("{cause}, and these values go from {least} to {most}; {mend}")))
    };
    stored_divisor(stored, numbers, survey, doubt)
}

impl Transform {
    /// `bytes` as examples for a model that was trained this way: pixels or plain numbers, as in an array file.
    pub fn examples_of_bytes(&self, shape: Shape, bytes: Vec<u8>) -> Result<Examples> {
        let range = || [bytes.iter().min(), bytes.iter().max()].map(|end| end.map_or(0.0, |&byte| f32::from(byte)));
        let doubt = |cause: &str, _| Err(Error::Data(format!("{cause}, so bytes have no clear meaning; give floats")));
        match stored_divisor(self, Numbers::Pixels(255.0), || Ok(Survey { range: range(), whole: true }), doubt)? {
            1.0 => Examples::from_floats(shape, bytes.into_iter().map(f32::from).collect()),
            _ => Examples::from_bytes(shape, bytes),
        }
    }
}

/// [`divisor`] for a model that was trained by `stored`. `doubt` makes an error of a cause and the values' range.
fn stored_divisor(
    stored: &Transform,
    numbers: Numbers,
    survey: impl FnOnce() -> Result<Survey>,
    doubt: impl Fn(&str, [f32; 2]) -> Result<f32>,
) -> Result<f32> {
    let usual = numbers.white();
    match (stored.scaling, stored.range) {
        (Some(Scaling::None), _) => Ok(1.0),
        (Some(Scaling::Pixels), _) => Ok(usual.unwrap_or(255.0)),
        _ if stored.table.is_some() => Ok(1.0),
        _ if stored.pixels => match usual {
            Some(white) => Ok(white),
            None => survey().and_then(|found| {
                for_pixels(stored, numbers, found)
                    .map_or_else(|| doubt("the model learnt from pixels", found.range), Ok)
            }),
        },
        (_, Some(learnt @ [least, most])) if usual.is_some() && magnitude(learnt) <= UNIT_REACH => {
            let (range @ [_, brightest], is_unit) = (survey()?.range, least >= -0.1 && most <= 1.1);
            match usual {
                _ if stored.whole && brightest <= UNIT_REACH => Ok(1.0),
                Some(white) if !stored.whole && is_unit && brightest != 1.0 => Ok(white),
                _ => doubt(&format!("the model learnt from values between {least} and {most}"), range),
            }
        }
        (_, Some(_)) => Ok(1.0),
        (_, None) => Ok(usual.unwrap_or(1.0)),
    }
}

/// Whether a model learnt from pixels or from values like them, and so `data.white` is meant for this side of a pair.
pub fn has_white(stored: Option<&Transform>) -> bool {
    let is_small = |stored: &Transform| stored.range.is_some_and(|range| magnitude(range) <= UNIT_REACH);
    stored.is_some_and(|stored| stored.table.is_none() && (stored.pixels || is_small(stored)))
}

/// For a model of pixels, floats lie in [0, 1] and other numbers are 8-bit levels, unless they look otherwise.
fn for_pixels(
    stored: &Transform,
    numbers: Numbers,
    Survey { range: range @ [least, most], whole }: Survey,
) -> Option<f32> {
    if let Numbers::Floats = numbers {
        let reach = match stored.range.map_or(1.0, magnitude) {
            learnt if learnt > 1.0 => f32::MAX,
            learnt if learnt < DARK => 16.0 * learnt,
            _ => UNIT_REACH,
        };
        return (magnitude(range) <= reach).then_some(1.0);
    }
    let may_be_fractions = most > 0.0 && most <= if whole { 1.0 } else { UNIT_REACH };
    (!stored.deep && !may_be_fractions && least >= 0.0 && most <= 255.0).then_some(255.0)
}

fn magnitude([least, most]: [f32; 2]) -> f32 {
    most.max(-least)
}
