//! The shape of one example, and the geometry of windows that slide over it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A setting for each image axis: `[height, width]`.
pub type Pair = [usize; 2];

/// The shape of one example. It is written `[features]`, `[channels, length]` or `[channels, height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<usize>", into = "Vec<usize>")]
pub enum Shape {
    /// A flat vector of this many values.
    Features(usize),
    /// A sequence, its values channel by channel.
    Sequence {
        /// Values at each place.
        channels: usize,
        /// Places.
        length: usize,
    },
    /// An image, its values in channel, height, width order.
    Image {
        /// Values at each pixel.
        channels: usize,
        /// Rows of pixels.
        height: usize,
        /// Columns of pixels.
        width: usize,
    },
}

/// How many values a tensor of these extents holds, or the largest number if that is more.
pub(crate) fn count_of(dims: &[usize]) -> usize {
    dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
}

impl Shape {
    /// The shape `[channels, height, width]`.
    pub const fn image(channels: usize, height: usize, width: usize) -> Self {
        Self::Image { channels, height, width }
    }

    /// How many values an example holds. Saturates, so that an absurd shape fails a limit instead of wrapping.
    pub fn values(self) -> usize {
        count_of(&self.dims())
    }

    /// The extents, outermost first.
    pub fn dims(self) -> Vec<usize> {
        match self {
            Self::Features(features) => vec![features],
            Self::Sequence { channels, length } => vec![channels, length],
            Self::Image { channels, height, width } => vec![channels, height, width],
        }
    }

    /// An image's channels, or a vector's features.
    pub fn channels(self) -> usize {
        match self {
            Self::Features(channels) | Self::Sequence { channels, .. } | Self::Image { channels, .. } => channels,
        }
    }

    /// An image's height and width.
    pub fn size(self) -> Option<Pair> {
        match self {
            Self::Features(_) | Self::Sequence { .. } => None,
            Self::Image { height, width, .. } => Some([height, width]),
        }
    }

    /// An image with its channels, and this height and width.
    pub(crate) fn with_size(self, [height, width]: Pair) -> Self {
        Self::image(self.channels(), height, width)
    }

    /// Whether its values mean the same as `other`'s: one is the other flattened, or has a further axis of 1 first.
    pub(crate) fn can_be_read_as(self, other: Self) -> bool {
        let (own, theirs) = (self.dims(), other.dims());
        self.values() == other.values()
            && (own.len().min(theirs.len()) == 1 || own.ends_with(&theirs) || theirs.ends_with(&own))
    }

    /// The extents of `rows` examples on the device, where an image has its channels last.
    pub(crate) fn device_dims(self, rows: usize) -> Vec<usize> {
        let mut dims = self.dims();
        dims.rotate_left(usize::from(self.size().is_some()));
        [vec![rows], dims].concat()
    }
}

impl TryFrom<Vec<usize>> for Shape {
    type Error = String;

    fn try_from(dims: Vec<usize>) -> Result<Self, String> {
        match dims[..] {
            _ if dims.contains(&0) => Err(format!("the shape {dims:?} is empty")),
            [features] => Ok(Self::Features(features)),
            [channels, length] => Ok(Self::Sequence { channels, length }),
            [channels, height, width] => Ok(Self::image(channels, height, width)),
            _ => Err(format!("a shape is [features], [channels, length] or [channels, height, width], not {dims:?}")),
        }
    }
}

impl From<Shape> for Vec<usize> {
    fn from(shape: Shape) -> Self {
        shape.dims()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:?}", self.dims()))
    }
}

/// A window that slides over a `large` image to give a `small` one.
///
/// Along each axis, tap `t` of the window at `i` covers position `i * stride - padding + t * dilation`, and taps
/// outside the image are left out. Convolution and pooling go from `large` to `small`; transposed convolution and
/// unpooling go back. Both sizes are stated, so uneven padding, `ceil` and `output_padding` need no field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// Taps along each axis.
    pub kernel: Pair,
    /// The distance between windows.
    pub stride: Pair,
    /// How far the first window starts before the image.
    pub padding: Pair,
    /// The distance between taps.
    pub dilation: Pair,
    /// The size of the image that the window slides over.
    pub large: Pair,
    /// The number of windows along each axis.
    pub small: Pair,
}

impl Window {
    /// The number of taps in one window.
    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// Whether it is of 3x3 and keeps the image's size.
    pub(crate) fn is_stencil(&self) -> bool {
        [self.kernel, self.stride, self.padding, self.dilation] == [[3; 2], [1; 2], [1; 2], [1; 2]]
            && self.large == self.small
    }
}
