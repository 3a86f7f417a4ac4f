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
    mode: Interpolation,
}

/// The filters that a recipe or a configuration may name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Interpolation {
    #[default]
    Nearest,
    Bilinear,
    Bicubic,
}

impl From<Interpolation> for Filter {
    fn from(mode: Interpolation) -> Self {
        match mode {
            Interpolation::Nearest => Self::Nearest,
            Interpolation::Bilinear => Self::Bilinear,
            Interpolation::Bicubic => Self::Bicubic,
        }
    }
}

impl Keys for Upsample {
    fn settle(&mut self) -> Result<()> {
        Geometry::blocks(self.scale.0).check("scale")
    }
}

impl Module for Upsample {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(x.require_image()?.upsample(self.scale.0, self.mode.into()))
    }

    fn role(&self) -> Role {
        // Cubic interpolation overshoots.
        if self.mode == Interpolation::Bicubic { Role::Other } else { Role::Resamples }
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("avg_pool", Role::Resamples, y.avg_pool(Geometry::blocks(self.scale.0))))
    }
}
