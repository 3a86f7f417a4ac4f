//! Sliding windows, by PyTorch's rules.

use serde::{Deserialize, Serialize};

use super::{Extent, limits};
use crate::{Error, Pair, Result, Window};

/// How a window slides over an image of any size. Over a sequence, only the second number of each pair counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// Taps along each axis.
    pub kernel: Pair,
    /// The distance between windows.
    pub stride: Pair,
    /// The distance between taps.
    pub dilation: Pair,
    /// The padding before and after the image. `None` is as much as makes the size change by the stride alone, with an
    /// odd pixel at the end.
    pub padding: Option<[Pair; 2]>,
}

/// One number for both image axes, or `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "toml::Value")]
pub struct PerAxis(pub Pair);

impl Geometry {
    /// Windows at every place where they fit whole.
    pub fn new(kernel: impl Into<PerAxis>) -> Self {
        Self { kernel: kernel.into().0, stride: [1; 2], dilation: [1; 2], padding: Some([[0; 2]; 2]) }
    }

    /// Windows side by side.
    pub fn blocks(size: Pair) -> Self {
        Self { stride: size, ..Self::new(size) }
    }

    /// Refuses numbers beyond the limits, so that no later arithmetic on them overflows. `key` names the kernel.
    pub(crate) fn check(&self, key: &str) -> Result<()> {
        limits::within(key, &self.kernel, 1, limits::WINDOW)?;
        if self.kernel[0] * self.kernel[1] > limits::WINDOW {
            let (kernel, limit) = (self.kernel, limits::WINDOW);
            return Err(Error::Recipe(format!("`{key}` {kernel:?} covers more than the limit of {limit} pixels")));
        }
        limits::within("stride", &self.stride, 1, limits::WINDOW)?;
        limits::within("dilation", &self.dilation, 1, limits::WINDOW)?;
        limits::within("padding", self.padding.unwrap_or_default().as_flattened(), 0, limits::WINDOW)
    }

    /// The same for an input of this rank: a sequence is an image of one line.
    pub(crate) fn for_rank(mut self, rank: usize) -> Self {
        if rank == 3 {
            (self.kernel[0], self.stride[0], self.dilation[0]) = (1, 1, 1);
            self.padding.iter_mut().flatten().for_each(|side| side[0] = 0);
        }
        self
    }

    /// Also keeps a last, partial window, if it starts within the image.
    pub(crate) fn rounding_up(mut self) -> Self {
        let padded = |axis: usize, after: usize| (after + self.stride[axis] - 1).min(self.span(axis) - 1).max(after);
        self.padding = self.padding.map(|[before, after]| [before, [0, 1].map(|axis| padded(axis, after[axis]))]);
        self
    }

    /// The distance from a window's first tap to just past its last.
    pub(crate) fn span(&self, axis: usize) -> usize {
        self.dilation[axis] * (self.kernel[axis] - 1) + 1
    }

    /// The padding before and after an axis of `large` pixels.
    pub(crate) fn sides(&self, axis: usize, large: Extent) -> [Extent; 2] {
        let stride = self.stride[axis];
        let total = match self.padding {
            Some(padding) => return padding.map(|side| side[axis].into()),
            None if stride == 1 => Extent::from(self.span(axis) - 1),
            None => ((large.clone() - 1) / stride * stride + self.span(axis) - large).max(0),
        };
        [total.clone() / 2, total.div_ceil(2)]
    }

    /// The size that transposed convolution gives for `small` pixels, with `extra` ones at the end.
    pub(crate) fn enlarged(&self, axis: usize, small: Extent, extra: usize) -> Extent {
        match self.padding {
            Some([before, after]) => {
                (small - 1) * self.stride[axis] + self.span(axis) + extra - before[axis] - after[axis]
            }
            None => small * self.stride[axis],
        }
    }

    /// The windows over an image of this size.
    pub(crate) fn window(&self, large: Pair) -> Window {
        let Self { kernel, stride, dilation, .. } = *self;
        let sides =
            [0, 1].map(|axis| self.sides(axis, large[axis].into()).map(|side| side.fixed().unwrap_or(0) as usize));
        let small = [0, 1].map(|axis| {
            let room = large[axis].saturating_add(sides[axis][0] + sides[axis][1]).checked_sub(self.span(axis));
            room.map_or(0, |room| room / stride[axis] + 1)
        });
        Window { kernel, stride, dilation, padding: sides.map(|sides| sides[0]), large, small }
    }
}

impl From<usize> for PerAxis {
    fn from(both: usize) -> Self {
        Self([both; 2])
    }
}

impl From<Pair> for PerAxis {
    fn from(pair: Pair) -> Self {
        Self(pair)
    }
}

impl TryFrom<toml::Value> for PerAxis {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let pair = value.clone().try_into().or_else(|_| value.clone().try_into().map(|both| vec![both; 2]));
        let pair = pair.ok().and_then(|pair: Vec<usize>| pair.try_into().ok());
        pair.map(Self).ok_or_else(|| format!("expected a whole number or [height, width], found {value}"))
    }
}

impl From<PerAxis> for toml::Value {
    fn from(PerAxis(pair): PerAxis) -> Self {
        let [height, width] = pair.map(|number| i64::try_from(number).unwrap_or(i64::MAX));
        if height == width { height.into() } else { vec![height, width].into() }
    }
}
