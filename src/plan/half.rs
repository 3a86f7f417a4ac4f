//! Under f16: which results are stored as f16, and the f16 copy of the weights.

use std::collections::HashMap;

use super::access::Place;
use super::epilogue::Epilogue;
use super::fuse::Fusion;
use super::kernel::Kernel;
use super::lower::Lowering;
use super::{Buffer, Method};
use crate::Result;
use crate::graph::{Contents, Element, NodeId, Op, Reduction};

/// Each row of tiles reads the weights. With fewer, a copy would move more bytes than it saves.
const LEAST_READS: usize = 4;

/// For each node, whether it is an activation or the gradient of one: it comes from a product, and a product or a
/// resampling reads it. Inputs, losses, statistics and all that only element-wise code reads keep f32.
pub(super) fn activations(graph: &Contents, fusion: &Fusion) -> Vec<bool> {
    let mut follows_product = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        // Positions need more bits than f16 has.
        let passes_on = node.op != Op::TopK && node.inputs.iter().any(|&input| follows_product[input]);
        follows_product.push(node.op.is_product() || passes_on);
    }
    let mut is_activation = vec![false; graph.nodes.len()];
    for id in fusion.live_nodes().filter(|&id| graph.nodes[id].op.is_product() || graph.nodes[id].op.resamples()) {
        for input in fusion.inputs(id) {
            // The gradient of a maximum finds its place by comparing values with it.
            let is_exact = graph.nodes[input].op == Op::Reduce(Reduction::Max);
            is_activation[input] = follows_product[input] && graph.nodes[input].element == Element::Float && !is_exact;
        }
    }
    is_activation
}

/// The f16 copy of part of each buffer of weights, and where that part starts. Each run makes the copies anew from the
/// f32 values, so they are never stale.
pub(super) type Copies = HashMap<Buffer, (Place, usize)>;

impl Lowering<'_> {
    /// The weights of a node, if it is a product that should read them as f16.
    fn weights_to_round(&self, id: NodeId) -> Option<&Place> {
        let (node, route) = (&self.graph.nodes[id], self.fusion.routes.get(&id)?);
        let is_gradient = matches!(node.op, Op::ConvWeightGradient(_) | Op::MatMul([true, _]));
        // The methods for 3x3 layers make their own copies.
        let is_read_often =
            route.tiling.method == Method::General && route.product.rows >= LEAST_READS * route.tiling.rows;
        let pays = self.target.stores_half && !is_gradient && is_read_often;
        let weights = self.places.get(&self.graph.source(node.inputs[1]));
        weights.filter(|place| pays && matches!(place.buffer, Buffer::Variable(_)))
    }

    /// Makes the copy that a product needs, unless there is one. One dispatch serves all products of a buffer.
    pub fn round_weights(&mut self, product: NodeId) -> Result<()> {
        let Some(weights) = self.weights_to_round(product).filter(|it| !self.copies.contains_key(&it.buffer)) else {
            return Ok(());
        };
        let all = self.fusion.live_nodes().filter_map(|id| self.weights_to_round(id));
        let spans = all.filter(|it| it.buffer == weights.buffer).map(|it| (it.offset, it.offset + it.len));
        let (start, end) = spans.fold((usize::MAX, 0), |hull, span| (hull.0.min(span.0), hull.1.max(span.1)));
        // Every buffer holds whole vectors.
        let offset = start / 4 * 4;
        let source = Place { offset, len: end.next_multiple_of(4) - offset, ..weights.clone() };

        let copy = self.temporary(source.len, Element::Float, true)?;
        let mut kernel = Kernel::new("copy", 4, self.target);
        kernel.input("source", &source, 4);
        self.each_value(kernel, "round weights", &[source.len], None, Epilogue::Store(&copy))?;
        self.copies.insert(source.buffer, (copy, offset));
        Ok(())
    }

    /// Where a product reads its `second` input.
    pub fn rounded(&self, product: NodeId, second: NodeId) -> Place {
        let place = &self.places[&second];
        match self.weights_to_round(product).and_then(|_| self.copies.get(&place.buffer)) {
            Some((copy, start)) => Place { offset: place.offset - start, len: place.len, ..copy.clone() },
            None => place.clone(),
        }
    }
}
