//! The layers that the host can compute, recognised in a model's graph.

use crate::nn::op::{Arithmetic, Id, Node, Op};
use crate::nn::{self, Activation, Architecture, Product};
use crate::{Pair, Shape, Window};

pub(in crate::bench) struct Layers {
    pub input: Shape,
    pub stages: Vec<Stage>,
}

pub(in crate::bench) struct Stage {
    pub id: String,
    pub operation: Operation,
    pub activation: Activation,
    pub input: Shape,
    pub output: Shape,
    pub bias: bool,
    /// The name of the weight that it reads, and whether that is another stage's.
    pub weight: String,
    pub is_tied: bool,
}

/// A `usize` is a level, which counts the stages passed.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::bench) enum Operation {
    Dense,
    Conv(Window),
    Deconv(Window),
    MaxPool(Window),
    AvgPool(Window),
    Unpool { pool: usize },
    Repeat { scale: Pair, offset: Pair },
    Reshape,
    Concat(usize),
    Add(usize),
    BatchNorm { epsilon: f32 },
    Dropout,
}

impl Operation {
    pub fn has_kernel(self) -> bool {
        matches!(self, Self::Dense | Self::Conv(_) | Self::Deconv(_))
    }
}

impl Layers {
    /// `None` unless the graph is a chain of such layers, with skips.
    pub fn of(graph: &Architecture) -> Option<Self> {
        let ends = Vec::from_iter([0].into_iter().chain(graph.stages.iter().map(|stage| stage.nodes[2])));
        let level = |id: Id| ends.iter().position(|&end| end == id);
        let recognise = |(at, stage): (usize, &nn::Stage)| {
            let own = &graph.nodes[ends[at] + 1..=stage.nodes[2]];
            let (node @ Node(op, inputs), is_image) = (&graph.nodes[stage.nodes[1]], stage.input.size().is_some());
            let operation = match (stage.product, stage.kind.as_str(), op) {
                _ if stage.nodes[0] != ends[at]
                    || [stage.input, stage.output].iter().any(|it| it.dims().len() == 2) =>
                {
                    return None;
                }
                (Some(Product::Dense), ..) => Operation::Dense,
                (Some(Product::Conv(window)), ..) => Operation::Conv(window),
                (Some(Product::Deconv(window)), ..) => Operation::Deconv(window),
                (_, "max_pool", _) if is_image => Operation::MaxPool(graph.shapes.window(node)?),
                (_, "avg_pool", _) if is_image => Operation::AvgPool(graph.shapes.window(node)?),
                (_, "unpool", Op::Unpool(_)) => Operation::Unpool { pool: level(inputs[1])? },
                (_, "upsample", &Op::Repeat { scale, offset, .. }) => Operation::Repeat { scale, offset },
                (_, "reshape", Op::Reshape(_)) => Operation::Reshape,
                (_, "concat", Op::Concat { axis: 1 }) => Operation::Concat(level(inputs[1])?),
                (_, "add", Op::Binary(Arithmetic::Add)) => Operation::Add(level(inputs[1])?),
                (_, "dropout", _) => Operation::Dropout,
                (_, "batch_norm", _) => own.iter().find_map(|node| match node.0 {
                    Op::BatchNorm { epsilon, .. } => Some(Operation::BatchNorm { epsilon }),
                    _ => None,
                })?,
                _ => return None,
            };
            let read = graph.needed([stage.nodes[1]], |id| id == ends[at], false).into_iter();
            let mut names = read
                .filter_map(|id| if let Op::Parameter { name, .. } = &graph.nodes[id].0 { Some(name) } else { None });
            let (weight, is_tied) = (names.next().cloned().unwrap_or_default(), stage.tensor("weight").is_none());
            let nn::Stage { activation, input, output, .. } = *stage;
            Some(Stage {
                id: stage.id.clone(),
                operation,
                activation,
                input,
                output,
                bias: stage.has_bias(),
                weight,
                is_tied,
            })
        };
        let is_chain = graph.port(nn::Port::Output).ok() == ends.last().copied()
            && graph.padded.is_none()
            && ends.is_sorted_by(|a, b| a < b);
        is_chain
            .then(|| graph.stages.iter().enumerate().map(recognise).collect::<Option<_>>())
            .flatten()
            .map(|stages| Self { input: graph.input, stages })
    }

    pub fn output(&self) -> Shape {
        self.stages.last().map_or(self.input, |stage| stage.output)
    }
}
