//! How a graph's shapes follow the height and width of its input, found by trying it on larger images.

use super::op::{Id, Node, Op};
use super::{Architecture, Extent, Port};
use crate::{Pair, Shape};

/// An image grows by a multiple of this when it is tried, which also suits a formula that cuts it into blocks.
const BLOCK: usize = 48;
/// No model that shrinks an image further is tried.
const LARGEST_STEP: usize = 1 << 16;

#[derive(Debug, PartialEq)]
pub(crate) struct Growth {
    /// The pixels by which an image must grow for every window to lie where it did.
    pub multiple: Pair,
    /// For the height and the width: what that adds to each axis of each node.
    steps: [Vec<Vec<usize>>; 2],
    /// An input that is larger by whole multiples, and one a pixel larger still, where the layers need not line up.
    pub tried: [Shape; 2],
}

impl Growth {
    /// `None` unless the graph takes larger images, and gives larger ones for them.
    pub(super) fn of(graph: &Architecture) -> Option<Self> {
        let (size, output) = (graph.input.size()?, graph.port(Port::Output).ok()?);
        let far = [0, 1].map(|axis| lowest_common_multiple(total_stride(graph, axis), BLOCK));
        let grown = |by: Pair| graph.input.with_size([size[0] + by[0], size[1] + by[1]]);
        let added = |by: Pair| {
            let larger = graph.retraced(grown(by)).ok()?.shapes;
            let of_node = |id| {
                larger.dims(id, 1).into_iter().zip(graph.shapes.dims(id, 1)).map(|(a, b)| a.checked_sub(b)).collect()
            };
            (0..graph.nodes.len()).map(of_node).collect::<Option<Vec<Vec<usize>>>>()
        };
        (graph.head.is_none() && far[0].max(far[1]) <= LARGEST_STEP).then_some(())?;
        let mut steps = [added([far[0], 0])?, added([0, far[1]])?];
        let multiple = [0, 1].map(|axis| {
            let times = steps[axis].iter().flatten().copied().fold(far[axis], greatest_common_divisor);
            steps[axis].iter_mut().flatten().for_each(|step| *step /= times);
            far[axis] / times
        });
        let growth = Self { multiple, steps, tried: [far, far.map(|side| side + 1)].map(grown) };
        (graph.output().size().is_some()
            && (0..2).all(|axis| growth.axis(output, axis).is_some_and(|it| it.0 == 2 + axis)))
        .then_some(growth)
    }

    /// What one multiple more of the input's height and width adds to the axis `own` of the node `id`.
    pub fn steps(&self, id: Id, own: usize) -> Pair {
        self.steps.each_ref().map(|steps| steps.get(id).and_then(|steps| steps.get(own)).copied().unwrap_or(0))
    }

    /// The axis of the node `id` that follows the input's height (0) or width (1), and its step, if exactly one does.
    pub fn axis(&self, id: Id, axis: usize) -> Option<(usize, usize)> {
        let mut growing = self.steps[axis][id].iter().copied().enumerate().filter(|&(_, step)| step > 0);
        growing.next().filter(|&(own, _)| growing.next().is_none() && self.steps(id, own)[1 - axis] == 0)
    }
}

/// A multiple of the factor by which any path through the graph shrinks an axis.
fn total_stride(graph: &Architecture, axis: usize) -> usize {
    let mut strides = Vec::<usize>::new();
    for Node(op, inputs) in &graph.nodes {
        let before = inputs.iter().map(|&input| strides[input]).fold(1, lowest_common_multiple);
        strides.push(match op {
            Op::Conv(window) | Op::MaxPool(window) | Op::AvgPool(window) => before.saturating_mul(window.stride[axis]),
            Op::Reshape(extents) => {
                before.saturating_mul(extents.iter().map(Extent::divisor).fold(1, lowest_common_multiple))
            }
            Op::Slice { step, .. } => before.saturating_mul(step.unsigned_abs().max(1) as usize),
            _ => before,
        });
    }
    strides.into_iter().fold(1, lowest_common_multiple)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn lowest_common_multiple(a: usize, b: usize) -> usize {
    (a / greatest_common_divisor(a, b)).saturating_mul(b)
}
