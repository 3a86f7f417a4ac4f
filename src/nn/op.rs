//! The operations of a model's graph. Model files hold them as JSON, so they may be added to, but never changed.
//!
//! Axes are in PyTorch's order, and an image is `[rows, channels, height, width]`. No operation names a size that
//! follows from the batch or the image, except through an [`Extent`].

use serde::{Deserialize, Serialize};

pub use super::extent::Operator;
use super::{Activation, Extent, Geometry};
use crate::Pair;

/// A node's position in its graph. Inputs come before their users.
pub type Id = usize;

/// An operation and its inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node(pub Op, pub Vec<Id>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Op {
    Input,
    /// What a loss compares the output with. It has the shape of its input, which it does not read.
    Target,
    Parameter {
        name: String,
        dims: Vec<usize>,
    },
    Constant {
        dims: Vec<usize>,
        values: Vec<f32>,
    },

    Unary(Function),
    /// Broadcasts as NumPy does.
    Binary(Arithmetic),
    /// Inputs: a condition, the value where it is not zero, the value where it is.
    Select,
    /// Keeps the axes, with an extent of 1.
    Reduce(Reduction, Vec<usize>),
    /// Multiplies the matrices in the last two axes, and broadcasts over the others.
    MatMul,

    Reshape(Vec<Extent>),
    Permute(Vec<usize>),
    Expand(Vec<Extent>),
    Concat {
        axis: usize,
    },
    Slice {
        axis: usize,
        first: Extent,
        count: Extent,
        step: i32,
    },
    Pad {
        axis: usize,
        sides: [Extent; 2],
        border: Border,
    },
    Take {
        axis: usize,
        indices: Vec<usize>,
    },
    /// The second input holds an index along `axis` for each result.
    Gather {
        axis: usize,
    },
    /// The indices of the largest values along the last axis.
    TopK(usize),
    /// Inputs: `[rows, k]` values, and the column of each in a result of so many columns. The rest is zero.
    Scatter(usize),
    /// Inputs: indices, and a matrix. The row that each index names, along a new last axis.
    Lookup,

    /// Inputs: an image, and weights `[output channels, input channels / groups, height, width]`.
    Conv(Geometry),
    /// The adjoint of that convolution on an image of `size`.
    Deconv {
        geometry: Geometry,
        groups: usize,
        size: [Extent; 2],
    },
    MaxPool(Geometry),
    /// Padding counts as zeros.
    AvgPool(Geometry),
    /// Inputs: the values, and the image whose maxima say where they go.
    Unpool(Geometry),
    /// Along each axis, output `i` repeats input `min((i + offset) / scale, last)`.
    Repeat {
        scale: Pair,
        offset: Pair,
        size: [Extent; 2],
    },
    /// Without a `scale`, that is the ratio of the sizes.
    Resize {
        size: [Extent; 2],
        scale: Option<[f64; 2]>,
        filter: Filter,
        aligns_corners: bool,
    },

    /// Inputs: the values, and the parameters that hold their running mean and variance. It takes the batch's own
    /// statistics while the tensor `weight` is trained.
    BatchNorm {
        weight: String,
        epsilon: f32,
        momentum: f32,
    },
    /// Random numbers in the shape of its input: standard normal, or uniform in (0, 1).
    Noise {
        is_normal: bool,
    },
    /// Its first input at inference, and its second in training.
    WhileTraining,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Activate(Activation),
    Detach,
    Neg,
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
    IsFinite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Greater,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    Sum,
    Mean,
    Max,
}

/// What lies beyond an edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Border {
    /// Zeros.
    #[default]
    Zeros,
    /// The mirror image, without the edge itself.
    Reflect,
    /// The edge, over and over.
    Replicate,
    /// What lies at the other edge.
    Circular,
}

/// How an image is resized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    /// Each pixel is repeated.
    #[default]
    Nearest,
    /// Linear interpolation along each axis.
    Bilinear,
    /// Cubic interpolation along each axis.
    Bicubic,
    /// The mean of each of some bins, whose sizes differ by a pixel at most.
    #[doc(hidden)]
    Bins,
}

impl Op {
    /// How many inputs it takes.
    pub(crate) fn arity(&self) -> usize {
        match self {
            Self::Input | Self::Parameter { .. } | Self::Constant { .. } => 0,
            Self::Binary(_) | Self::MatMul | Self::Concat { .. } | Self::Gather { .. } | Self::WhileTraining => 2,
            Self::Conv(_) | Self::Deconv { .. } | Self::Unpool(_) | Self::Scatter(_) | Self::Lookup => 2,
            Self::Select | Self::BatchNorm { .. } => 3,
            _ => 1,
        }
    }

    /// Whether each of its values is one of its input's.
    pub(crate) fn only_copies(&self) -> bool {
        matches!(self, Self::Reshape(_) | Self::Permute(_) | Self::Repeat { .. } | Self::Slice { .. })
    }

    /// The axis along which it moves values, if it has one.
    pub(crate) fn axis(&self) -> Option<usize> {
        match *self {
            Self::Concat { axis } | Self::Gather { axis } | Self::Take { axis, .. } => Some(axis),
            Self::Slice { axis, .. } | Self::Pad { axis, .. } => Some(axis),
            _ => None,
        }
    }

    pub(crate) fn geometry(&self) -> Option<&Geometry> {
        match self {
            Self::Conv(it) | Self::MaxPool(it) | Self::AvgPool(it) | Self::Unpool(it) => Some(it),
            Self::Deconv { geometry, .. } => Some(geometry),
            _ => None,
        }
    }
}
