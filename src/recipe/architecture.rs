//! A recipe's model with everything worked out: the decoder written out, every shape and tensor known.

use super::{Activation, Head};
use crate::{Pair, Shape, Window};

/// The layers of a model, checked and with their shapes. [`Recipe::architecture`](super::Recipe) makes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Architecture {
    /// The shape of one input example.
    pub input: Shape,
    /// The encoder's stages, then the decoder's, if it has one.
    pub stages: Vec<Stage>,
    /// How many of the stages are the encoder's; at least one.
    pub encoder_len: usize,
    /// Whether the last encoder stage also gives a log variance for each code value, by tensors of its own.
    pub variational: bool,
    /// What makes it a classifier, once the number of classes is known.
    pub head: Option<Head>,
    /// For a table's model, how many output values each column has. Those of a category column form a softmax; a number
    /// column has `None`. It is empty if no column has a softmax.
    pub columns: Vec<Option<usize>>,
    /// Whether training keeps the decoder's weights from growing, so that a penalty on the code cannot be escaped.
    pub bounds_decoder: bool,
}

/// One layer of an [`Architecture`].
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// `encoder.I` or `decoder.I`: the prefix of its tensors' names.
    pub id: String,
    /// What it computes.
    pub operation: Operation,
    /// Applied to the operation's result.
    pub activation: Activation,
    /// The shape that it takes.
    pub input: Shape,
    /// The shape that it gives.
    pub output: Shape,
    /// Whether it has the tensor `{id}.bias`.
    pub bias: bool,
    /// The encoder stage whose weight it shares, by index, instead of having `{id}.weight`.
    pub tied_to: Option<usize>,
}

/// What a [`Stage`] computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// A matrix product on the flattened input.
    Dense,
    /// Convolution, from the window's large size to its small one.
    Conv(Window),
    /// Transposed convolution, from the window's small size to its large one.
    Deconv(Window),
    /// The maximum of each window; records which tap won.
    MaxPool(Window),
    /// The mean of each window.
    AvgPool(Window),
    /// Puts values back where a max pool found its maxima.
    Unpool {
        /// The index of that pool's stage.
        pool: usize,
    },
    /// Along each axis, output `i` repeats input `min((i + offset) / scale, last)`.
    Repeat {
        /// How often each value is repeated.
        scale: Pair,
        /// The padding of the pool that this undoes; otherwise zero.
        offset: Pair,
    },
    /// The same values in channel, height, width order, under another shape.
    Reshape,
    /// Appends an earlier result's channels.
    Concat(Source),
    /// Adds an earlier result.
    Add(Source),
    /// Normalises each channel.
    BatchNorm,
    /// Zeroes values at random while training.
    Dropout {
        /// The share of values zeroed.
        rate: f32,
    },
}

/// Where a skip connection starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The model's input.
    Input,
    /// The output of the stage with this index.
    Stage(usize),
}
