//! Enlarging by whole factors.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::Result;
use crate::nn::{Filter, Geometry, Mirrored, Module, Original, PerAxis, Role, Scope, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Upsample {
    scale: PerAxis,
    #[serde(default)]
    mode: Mode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Nearest,
    Bilinear,
    Bicubic,
}

impl Keys for Upsample {
    fn settle(&mut self) -> Result<()> {
        Geometry::blocks(self.scale.0).check("scale")
    }
}

impl Module for Upsample {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        let filter = match self.mode {
            Mode::Nearest => Filter::Nearest,
            Mode::Bilinear => Filter::Bilinear,
            Mode::Bicubic => Filter::Bicubic,
        };
        Ok(x.require_image()?.upsample(self.scale.0, filter))
    }

    fn role(&self) -> Role {
        // Cubic interpolation overshoots.
        if self.mode == Mode::Bicubic { Role::Other } else { Role::Resamples }
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("avg_pool", Role::Resamples, y.avg_pool(Geometry::blocks(self.scale.0))))
    }
}
