//! The operations that a graph is made of.

use std::ops::Range;

use super::{Activation, Permutation, Run};
use crate::shape::count_of;
use crate::{Pair, Window};

/// A node's position in its graph. Inputs always come before their users.
pub(crate) type NodeId = usize;

/// The type of a tensor's values. Both take four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Element {
    /// `f32`.
    Float,
    /// `u32`, for counters, random keys, packed bytes and pooling indices.
    Word,
}

/// A place in a named device buffer that outlives one run of a graph.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// The buffer's name. One buffer holds one type of [`Element`].
    pub buffer: String,
    /// Where the region starts, in values.
    pub offset: usize,
}

impl From<&str> for Region {
    fn from(buffer: &str) -> Self {
        Self { buffer: buffer.to_owned(), offset: 0 }
    }
}

/// One operation, its inputs and its result's shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    pub dims: Vec<usize>,
    pub element: Element,
}

impl Node {
    pub fn len(&self) -> usize {
        count_of(&self.dims)
    }
}

/// Tensors are row-major, and images are `[batch, height, width, channels]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Variable(Region),
    /// These bits in every place.
    Constant(u32),
    /// Each value's own index, modulo `period`.
    Index {
        period: usize,
    },
    /// Repeats the input along some runs of the result's axes.
    Broadcast(Vec<Run>),
    Reshape,

    Unary(Unary),
    Binary(Binary),
    /// Inputs: a condition, the value where it is not zero, the value where it is.
    Select,

    /// Bytes, four to a word, as floats in [0, 1].
    Unpack,
    /// `[outer, len, inner]` to `[outer, inner]`. A maximum has a gradient only if it has a second input, which is the
    /// tensor that its first stage read.
    Reduce(Reduction),
    Permute(Permutation),
    /// Joins two tensors along the last axis.
    Concat,
    /// Along the last axis `out[c] = in[c + shift]`, or 0 outside the input.
    Columns {
        shift: isize,
    },
    /// A range of each input's columns, side by side. Only a split graph has it, so it needs no gradient.
    Join(Vec<Range<usize>>),

    /// Inputs: a matrix and a table of segments. Reduces each segment of each row.
    SegmentReduce(Reduction),
    /// The adjoint of a `SegmentReduce` that sums.
    SegmentSpread,

    /// Inputs: `[outer, len, inner]` and a table of taps. Weighted sums along the middle axis.
    Resample,
    /// Inputs: `[outer, len, inner]`, and positions along its middle axis with the result's shape.
    Gather,
    /// Inputs: a matrix, and the column of the result that each of its values adds to.
    Scatter,
    /// The columns of each row's largest values, in order.
    TopK,

    /// Inputs: the values of a sparse matrix, their positions, and a dense matrix.
    SparseProduct,
    /// The same with the sparse matrix transposed.
    SparseTransposedProduct,
    /// Inputs: a matrix, positions, and a table. The dot product of each row with those rows of the table.
    SampledProduct,

    /// Of two matrices or two batches of them. The flags say which are stored transposed.
    MatMul([bool; 2]),
    /// Inputs: the large image, and weights `[small channels, kh, kw, large channels]`.
    Conv(Window),
    /// Inputs: the small image, and the weights of the convolution whose adjoint this is.
    Deconv(Window),
    /// Inputs: the small image and the large one.
    ConvWeightGradient(Window),
    /// One of those three, with the channels in so many groups that do not meet.
    Grouped(Role, Window, usize),

    MaxPool(Window),
    /// The second result of its input, a `MaxPool`: the winning tap of each window.
    PoolIndices,
    /// Inputs: a large image and pooling indices. Takes the value at each winning tap.
    Pick(Window),
    /// Inputs: a small image and pooling indices. The adjoint of `Pick`.
    Unpool(Window),
    WindowSum(Window),
    /// The adjoint of `WindowSum`.
    WindowSpread(Window),
    Repeat(Repetition),
    /// The adjoint of `Repeat`.
    RepeatSum(Repetition),
}

impl Op {
    /// Whether each result depends only on the inputs at the same index.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select)
    }

    /// Whether it is a matrix product or a form of convolution.
    pub fn is_product(&self) -> bool {
        matches!(self, Self::MatMul(_)) || self.convolution().is_some()
    }

    /// The role, the window and the number of groups, if it is a form of convolution.
    pub fn convolution(&self) -> Option<(Role, Window, usize)> {
        match *self {
            Self::Conv(window) => Some((Role::Conv, window, 1)),
            Self::Deconv(window) => Some((Role::Deconv, window, 1)),
            Self::ConvWeightGradient(window) => Some((Role::WeightGradient, window, 1)),
            Self::Grouped(role, window, groups) => Some((role, window, groups)),
            _ => None,
        }
    }

    /// Whether it pools, enlarges or joins images.
    pub fn resamples(&self) -> bool {
        matches!(
            self,
            Self::MaxPool(_)
                | Self::Pick(_)
                | Self::Unpool(_)
                | Self::WindowSum(_)
                | Self::WindowSpread(_)
                | Self::Repeat(_)
                | Self::RepeatSum(_)
                | Self::Concat
        )
    }

    /// Whether it is so cheap that each user computes it anew, and it never gets a buffer.
    pub fn is_inline(&self) -> bool {
        matches!(self, Self::Constant(_) | Self::Index { .. } | Self::Broadcast(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Copy,
    /// A copy that gradients do not pass.
    Detach,
    Activate(Activation),
    Negate,
    Abs,
    Sign,
    Exp,
    Log,
    Sqrt,
    Sin,
    Cos,
    Erf,
    Floor,
    Round,
    /// 1 unless the bits are those of a NaN or an infinity.
    IsFinite,
    ToFloat,
    ToWord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    Greater,
    /// Mixes two words into one.
    Hash,
    /// Mixes two words into a float in (0, 1).
    Uniform,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    SumOfSquares,
    Max,
}

/// A convolution or one of its two adjoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Conv,
    Deconv,
    WeightGradient,
}

/// Along each axis, position `i` of the large image repeats position `min((i + offset) / scale, last)` of the small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repetition {
    pub scale: Pair,
    pub offset: Pair,
    pub small: Pair,
    pub large: Pair,
}

/// How many pooling indices share a word: four, a byte each, where the channels and the window allow it.
pub(crate) fn indices_per_word(window: &Window, channels: usize) -> usize {
    if channels.is_multiple_of(4) && window.taps() <= 256 { 4 } else { 1 }
}
