//! What can be said of an [`Architecture`] as a whole.

use super::stack_layer::decisive;
use super::{Activation, Architecture, Head, Operation, Source, Stage};
use crate::{Error, Pair, Result, Shape};

impl Operation {
    /// The layer `type` that it comes from.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Dense => "dense",
            Self::Conv(_) => "conv",
            Self::Deconv(_) => "deconv",
            Self::MaxPool(_) => "max_pool",
            Self::AvgPool(_) => "avg_pool",
            Self::Unpool { .. } => "unpool",
            Self::Repeat { .. } => "upsample",
            Self::Reshape => "reshape",
            Self::Concat(_) => "concat",
            Self::Add(_) => "add",
            Self::BatchNorm => "batch_norm",
            Self::Dropout { .. } => "dropout",
        }
    }

    /// Whether each of its values is one of its input's.
    pub(crate) fn only_copies(&self) -> bool {
        matches!(self, Self::Reshape | Self::Repeat { .. })
    }

    /// Whether it is a product with a learned matrix or kernel.
    pub(crate) fn has_kernel(&self) -> bool {
        matches!(self, Self::Dense | Self::Conv(_) | Self::Deconv(_))
    }
}

impl Architecture {
    pub(super) fn plain(input: Shape, stages: Vec<Stage>, encoder_len: usize) -> Self {
        Self { input, stages, encoder_len, variational: false, head: None, columns: Vec::new(), bounds_decoder: false }
    }

    /// The stage of the decoder that decides the range of its output.
    pub(crate) fn output_stage(&self) -> Option<&Stage> {
        decisive(&self.stages[self.encoder_len..])
    }

    /// That stage's activation.
    pub(crate) fn output_activation(&self) -> Option<Activation> {
        self.output_stage().map(|stage| stage.activation)
    }

    /// The encoder's stages, as one layer for each `dense`, `conv` and `deconv` with the stages that follow it. Those
    /// before the first go with that.
    pub(crate) fn encoder_layers(&self) -> Vec<&[Stage]> {
        let encoder = &self.stages[..self.encoder_len];
        let mut bounds = Vec::from_iter((0..encoder.len()).filter(|&at| encoder[at].operation.has_kernel()));
        bounds.iter_mut().take(1).for_each(|first| *first = 0);
        bounds.push(encoder.len());
        bounds.windows(2).map(|bounds| &encoder[bounds[0]..bounds[1]]).collect()
    }

    /// The shape of the code: the last encoder stage's output.
    pub fn code(&self) -> Shape {
        self.stages[self.encoder_len - 1].output
    }

    /// The shape of the output.
    pub fn output(&self) -> Shape {
        self.stages.last().map_or(self.input, |stage| stage.output)
    }

    /// Refuses a classifier that has no decoder.
    pub fn require_decoder(&self) -> Result<()> {
        let fault = "this model is a classifier without a decoder, so it can only classify, encode, and be exported with `--part classifier` or `encoder`";
        if self.stages.len() > self.encoder_len { Ok(()) } else { Err(Error::Model(fault.into())) }
    }

    /// The head, or an error if the model is no classifier.
    pub fn require_head(&self) -> Result<Head> {
        self.head.ok_or_else(|| Error::Model("this model is no classifier; make one of it with `finetune`".into()))
    }

    /// A sentence on each way by which information passes round the code. Empty when the code is enough to decode.
    pub fn bypasses(&self) -> Vec<String> {
        let bypass = |Stage { id, operation, .. }: &Stage| {
            let taken = match *operation {
                Operation::Unpool { pool } if pool < self.encoder_len => {
                    format!("the switches of {}, which say where each maximum was", self.stages[pool].id)
                }
                Operation::Concat(source) | Operation::Add(source) => match source {
                    Source::Input => "the input through a skip connection".into(),
                    Source::Stage(index) if index + 1 < self.encoder_len => {
                        format!("the output of {} through a skip connection", self.stages[index].id)
                    }
                    Source::Stage(_) => return None,
                },
                _ => return None,
            };
            Some(format!("{id} ({}) takes {taken}", operation.name()))
        };
        self.stages[self.encoder_len..].iter().filter_map(bypass).collect()
    }

    /// Whether the same weights work on images of other sizes: see
    /// [`Model::architecture_at`](crate::model::Model::architecture_at).
    pub fn is_fully_convolutional(&self) -> bool {
        self.input.size().is_some()
            && self.head.is_none()
            && !self.stages.iter().any(|stage| matches!(stage.operation, Operation::Dense | Operation::Reshape))
    }

    /// The multiple that an image's `[height, width]` must have for every stride to divide it, so that upsampling
    /// restores the size and skips line up.
    pub fn size_multiple(&self) -> Pair {
        [0, 1].map(|axis| {
            // A stage's size is the input's, times `up`, over `down`.
            let (mut up, mut down, mut multiple) = (1usize, 1usize, 1usize);
            for stage in &self.stages {
                let (shrinks, grows) = match stage.operation {
                    Operation::Conv(window) | Operation::MaxPool(window) | Operation::AvgPool(window) => {
                        (window.stride[axis], 1)
                    }
                    Operation::Deconv(window) => (1, window.stride[axis]),
                    Operation::Repeat { scale, .. } => (1, scale[axis]),
                    Operation::Unpool { pool } => match self.stages[pool].operation {
                        Operation::MaxPool(window) => (1, window.stride[axis]),
                        _ => (1, 1),
                    },
                    _ => (1, 1),
                };
                (up, down) = (up.saturating_mul(grows), down.saturating_mul(shrinks));
                let common = greatest_common_divisor(up, down);
                (up, down) = (up / common, down / common);
                multiple = (multiple / greatest_common_divisor(multiple, down)).saturating_mul(down);
            }
            multiple
        })
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
