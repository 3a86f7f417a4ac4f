//! The mean of each window.

use serde::{Deserialize, Serialize};

use super::Keys;
use crate::nn::op::Op;
use crate::nn::{Geometry, Mirrored, Module, Original, PerAxis, Role, Scope, Value, limits};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AvgPool {
    size: PerAxis,
    stride: Option<PerAxis>,
}

impl AvgPool {
    fn geometry(&self) -> Geometry {
        Geometry { stride: self.stride.unwrap_or(self.size).0, ..Geometry::new(self.size) }
    }
}

impl Keys for AvgPool {
    fn settle(&mut self) -> Result<()> {
        self.stride.get_or_insert(self.size);
        self.geometry().check("size")
    }
}

impl Module for AvgPool {
    fn forward<'n>(&self, _: &Scope<'n>, x: Value<'n>) -> Result<Value<'n>> {
        Ok(x.require_image()?.avg_pool(self.geometry()))
    }

    fn role(&self) -> Role {
        Role::Resamples
    }

    fn mirror<'n>(&self, _: &Scope<'n>, y: Value<'n>, original: Original<'n>) -> Result<Mirrored<'n>> {
        repeated(y, self.geometry().for_rank(y.rank()), original.input)
    }
}

/// Undoes a pool of `large` by repeating its values. The last one also fills whatever the pool left over.
pub(super) fn repeated<'n>(y: Value<'n>, geometry: Geometry, large: Value<'n>) -> Result<Mirrored<'n>> {
    let window = geometry.window(large.shape().size().unwrap_or([1, large.size(2)]));
    let copies = [0, 1].map(|axis| {
        let last_start = ((window.small[axis] - 1) * window.stride[axis]).saturating_sub(window.padding[axis]);
        window.large[axis].saturating_sub(last_start).max(window.stride[axis])
    });
    if copies[0].saturating_mul(copies[1]) > limits::WINDOW {
        let limit = limits::WINDOW;
        return Err(Error::Limit(format!(
            "its mirror image repeats a value {copies:?} times, over the limit of {limit}"
        )));
    }
    let repeat = Op::Repeat { scale: window.stride, offset: window.padding, size: large.image_size() };
    Ok(("upsample", Role::Resamples, y.on_image(repeat, &[])))
}
