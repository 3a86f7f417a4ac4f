//! Trading channels for pixels, and back.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::nn::{Geometry, Mirrored, Module, Original, Role, Scope, Value};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PixelShuffle {
    scale: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PixelUnshuffle {
    scale: usize,
}

/// Each `scale` by `scale` neighbouring channels become one block of pixels.
pub(crate) fn shuffle(x: Value<'_>, scale: usize) -> Result<Value<'_>> {
    let (block, [height, width]) = (scale.saturating_mul(scale), x.image_size());
    if x.rank() != 4 || block == 0 || !x.size(1).is_multiple_of(block) {
        return Err(Error::Recipe(format!("it needs an image whose channels {block} divides, but gets {}", x.shape())));
    }
    let channels = x.size(1) / block;
    let blocks = x.reshape_rows([channels.into(), scale.into(), scale.into(), height.clone(), width.clone()]);
    Ok(blocks.permute([0, 1, 4, 2, 5, 3]).reshape_rows([channels.into(), height * scale, width * scale]))
}

/// The inverse of [`shuffle`].
pub(crate) fn unshuffle(x: Value<'_>, scale: usize) -> Result<Value<'_>> {
    if x.rank() != 4 || (2..4).any(|axis| !x.size(axis).is_multiple_of(scale)) {
        return Err(Error::Recipe(format!("it needs an image whose sides {scale} divides, but gets {}", x.shape())));
    }
    let [height, width] = x.image_size().map(|side| side / scale);
    let blocks = x.reshape_rows([x.extent(1), height.clone(), scale.into(), width.clone(), scale.into()]);
    Ok(blocks.permute([0, 1, 3, 5, 2, 4]).reshape_rows([x.extent(1) * scale * scale, height, width]))
}

impl Keys for PixelShuffle {
    fn settle(&mut self) -> Result<()> {
        Geometry::new(self.scale).check("scale")
    }
}

impl Keys for PixelUnshuffle {
    fn settle(&mut self) -> Result<()> {
        Geometry::new(self.scale).check("scale")
    }
}

impl Module for PixelShuffle {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        shuffle(x, self.scale)
    }

    fn role(&self) -> Role {
        Role::Resamples
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("pixel_unshuffle", Role::Resamples, unshuffle(y, self.scale)?))
    }
}

impl Module for PixelUnshuffle {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        unshuffle(x, self.scale)
    }

    fn role(&self) -> Role {
        Role::Resamples
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, _: Original<'n>) -> Result<Mirrored<'n>> {
        Ok(("pixel_shuffle", Role::Resamples, shuffle(y, self.scale)?))
    }
}
