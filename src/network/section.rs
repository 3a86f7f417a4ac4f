//! The encoder, the decoder or both, as a plan from one buffer to another.

use std::ops::Range;

use super::{DeviceWeights, Forward, Pass};
use crate::graph::Graph;
use crate::plan::Plan;
use crate::recipe::Architecture;
use crate::{Result, Shape};

/// Which of a model's stages run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    Encoder,
    Decoder,
    Whole,
}

impl Section {
    /// The buffers that a section's plan reads and writes. Images lie in them with their channels last.
    pub const INPUT: &str = "section.input";
    pub const OUTPUT: &str = "section.output";

    pub fn stages(self, layers: &Architecture) -> Range<usize> {
        match self {
            Self::Encoder => 0..layers.encoder_len,
            Self::Decoder => layers.encoder_len..layers.stages.len(),
            Self::Whole => 0..layers.stages.len(),
        }
    }

    /// The shapes that it takes and gives.
    pub fn ends(self, layers: &Architecture) -> [Shape; 2] {
        match self {
            Self::Encoder => [layers.input, layers.code()],
            Self::Decoder => [layers.code(), layers.output()],
            Self::Whole => [layers.input, layers.output()],
        }
    }

    /// Inference on `rows` examples.
    pub fn plan(self, weights: &DeviceWeights, layers: &Architecture, rows: usize) -> Result<Plan> {
        let (graph, mut forward) = (Graph::new(), Forward::new(layers));
        let input = match self.ends(layers)[0] {
            Shape::Features(features) => graph.variable(Self::INPUT, [rows, features]),
            Shape::Image { channels, height, width } => graph.variable(Self::INPUT, [rows, height, width, channels]),
        };
        let mut pass = Pass::new(&graph, &weights.layout, rows, 0, false);
        let result = match self {
            Self::Encoder => forward.encode(&mut pass, input),
            Self::Decoder => forward.decode(&mut pass, input),
            Self::Whole => forward.reconstruct(&mut pass, input),
        };
        result?.output(Self::OUTPUT);
        pass.finish();
        Plan::unsplit(&graph, weights.gpu().target())
    }
}
