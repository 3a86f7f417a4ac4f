//! A border round an image.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::Result;
use crate::nn::{Border, Mirrored, Module, Original, PerAxis, Role, Scope, Value, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pad {
    padding: PerAxis,
    /// At the bottom and the right.
    after: Option<PerAxis>,
    #[serde(default)]
    mode: Border,
}

impl Pad {
    /// Each image axis of `x`, with the pixels before and after it.
    fn sides(&self, x: Value) -> impl Iterator<Item = (usize, [usize; 2])> {
        let (sides, rank) = ([self.padding, self.after.unwrap_or(self.padding)], x.rank());
        (2..rank).map(move |axis| (axis, sides.map(|side| side.0[axis + 2 - rank])))
    }
}

impl Keys for Pad {
    fn settle(&mut self) -> Result<()> {
        limits::within("padding", &self.padding.0, 0, limits::WINDOW)?;
        limits::within("after", &self.after.get_or_insert(self.padding).0, 0, limits::WINDOW)
    }
}

impl Module for Pad {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(self.sides(x.require_image()?).fold(x, |x, (axis, sides)| x.pad(axis, sides, self.mode)))
    }

    fn role(&self) -> Role {
        if self.mode == Border::Zeros { Role::Other } else { Role::Resamples }
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        let cropped =
            self.sides(y).fold(y, |y, (axis, [before, _])| y.slice(axis, before, original.input.extent(axis)));
        Ok(("crop", Role::Resamples, cropped))
    }
}
