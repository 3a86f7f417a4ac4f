//! From a graph with tensors that are too large for one buffer to one that computes them in pieces.
//!
//! A piece is a run of neighbouring values, so a reshape costs nothing. An operation halves its work until each block
//! of it fits, and fetches the blocks of its inputs from their pieces.

mod block;
mod fetch;
mod order;
mod pages;
mod step;
mod windows;

use std::cell::Cell;
use std::ops::Range;

use block::Block;
use fetch::side_by_side;
pub(crate) use order::depth_first;
pub(crate) use pages::page_of;
use step::{Space, Step, combine};

use super::{Assignment, Contents, Graph, Node, NodeId, Op, Tensor};
use crate::shape::count_of;
use crate::{Error, Result};

/// The most buffers for one tensor. With wgpu's default limit they hold 128 GiB.
pub(crate) const MOST_PAGES: usize = 1 << 10;
/// The most blocks to compute and fetch in one graph.
const MOST_TURNS: usize = 1 << 18;

/// A graph that makes the same assignments with no tensor of more than `limit` values.
pub(crate) fn split(old: &Contents, limit: usize) -> Result<Graph> {
    let live = live_nodes(old);
    for node in live.iter().chain(old.assignments.iter().map(|made| &made.variable)).map(|&id| &old.nodes[id]) {
        let end = node.len().saturating_add(if let Op::Variable(region) = &node.op { region.offset } else { 0 });
        if end > limit.saturating_mul(MOST_PAGES) {
            return Err(too_large(&format!("a tensor of {end} values is"), limit));
        }
    }
    let new = Graph::new();
    new.0.borrow_mut().tables = old.tables.clone();
    let mut splitter = Splitter { old, new: &new, limit, pieces: vec![None; old.nodes.len()], turns: Cell::new(0) };
    for id in live {
        splitter.pieces[id] = splitter.make_pieces(id)?.map(with_spans);
    }
    old.assignments.iter().try_for_each(|&assignment| splitter.assign(assignment))?;
    let unpooled = old.unpooled.iter().flat_map(|&pool| splitter.pieces[pool].iter().flatten());
    new.0.borrow_mut().unpooled = unpooled.map(|piece| piece.1.id).collect();
    Ok(new)
}

fn too_large(what: &str, limit: usize) -> Error {
    Error::Limit(format!(
        "{what} too much even in pieces of this adapter's {limit} values for one buffer; use smaller images, fewer \
         channels or units, or another adapter"
    ))
}

/// The inputs that a node's values depend on.
fn sources(node: &Node) -> &[NodeId] {
    if matches!(node.op, Op::Reduce(_)) { &node.inputs[..1] } else { &node.inputs }
}

fn live_nodes(old: &Contents) -> Vec<NodeId> {
    let mut is_live = vec![false; old.nodes.len()];
    old.assignments.iter().for_each(|made| is_live[made.value] = true);
    for (id, node) in old.nodes.iter().enumerate().rev() {
        sources(node).iter().for_each(|&input| is_live[input] |= is_live[id]);
    }
    (0..is_live.len()).filter(|&id| is_live[id]).collect()
}

/// Some of a node's values, and which they are.
type Piece<'g> = (Range<usize>, Tensor<'g>);

fn with_spans(tensors: Vec<Tensor<'_>>) -> Vec<Piece<'_>> {
    let mut end = 0;
    let piece = |tensor| {
        let start = end;
        end += Tensor::count(tensor);
        (start..end, tensor)
    };
    tensors.into_iter().map(piece).collect()
}

struct Splitter<'g> {
    old: &'g Contents,
    new: &'g Graph,
    limit: usize,
    /// Of each old node, except variables and those that are made anew for each reader.
    pieces: Vec<Option<Vec<Piece<'g>>>>,
    turns: Cell<usize>,
}

impl<'g> Splitter<'g> {
    fn take_turn(&self) -> Result<()> {
        self.turns.set(self.turns.get() + 1);
        if self.turns.get() > MOST_TURNS { Err(too_large("the work is", self.limit)) } else { Ok(()) }
    }

    fn fits(&self, id: NodeId) -> bool {
        self.old.nodes[id].len() <= self.limit
    }

    /// The most of a node's values to take at once. Pieces leave room for a halo, so that readers cut as makers did.
    fn room(&self, id: NodeId) -> usize {
        if self.fits(id) { self.limit } else { self.limit - self.limit / 4 }
    }

    /// Whether each reader makes the part that it needs. A 3x3 convolution then reads through it, as if unsplit.
    fn is_remade(&self, id: NodeId) -> bool {
        let node = &self.old.nodes[id];
        let reads_large = |is_kind: fn(&Op) -> bool| {
            node.inputs
                .iter()
                .map(|&it| self.old.source(it))
                .any(|it| !self.fits(it) && is_kind(&self.old.nodes[it].op))
        };
        // Chains of them stay short.
        match node.op {
            Op::Repeat(_) => !self.fits(id) && !reads_large(Op::resamples),
            Op::Concat => !self.fits(id) && !reads_large(|op| *op == Op::Concat),
            _ => node.op.is_inline(),
        }
    }

    fn make_pieces(&self, id: NodeId) -> Result<Option<Vec<Tensor<'g>>>> {
        let node = &self.old.nodes[id];
        let all_fit = |id: NodeId| self.fits(id) && sources(&self.old.nodes[id]).iter().all(|&input| self.fits(input));
        let copy = || {
            let whole = |&input: &NodeId| self.fetch(input, &Block::whole(&self.old.nodes[input].dims));
            let inputs = sources(node).iter().map(whole).collect::<Result<Vec<_>>>()?;
            Ok(Some(vec![self.new.add(node.op.clone(), &inputs, node.dims.clone(), node.element)]))
        };
        match node.op {
            Op::Variable(_) | Op::Reshape => Ok(None),
            Op::PoolIndices => {
                if all_fit(node.inputs[0]) {
                    copy()
                } else {
                    Ok(None)
                }
            }
            _ if self.is_remade(id) => Ok(None),
            _ if node.op.is_elementwise() => {
                self.spans_of(id).into_iter().map(|span| self.map(node, span)).collect::<Result<_>>().map(Some)
            }
            _ => {
                let Space { dims, rank } = Space::of(self.old, id);
                let whole = Block::whole(&dims);
                let is_small = || self.sizes(id, &whole, rank).iter().all(|(extents, room)| count_of(extents) <= *room);
                if all_fit(id) && is_small() { copy() } else { self.compute(id, &whole, rank).map(Some) }
            }
        }
    }

    /// The cut of an element-wise node. That of its latest input keeps it fused, and a variable's keeps it in place.
    fn spans_of(&self, id: NodeId) -> Vec<Range<usize>> {
        let node = &self.old.nodes[id];
        let inputs = || node.inputs.iter().map(|&input| self.old.source(input));
        let latest =
            inputs().filter(|&input| self.pieces[input].is_some()).max().and_then(|it| self.pieces[it].clone());
        let paged = || inputs().map(|it| with_spans(self.variables(it, 0..node.len()))).find(|pages| pages.len() > 1);
        match latest.or_else(paged) {
            Some(pieces) => pieces.into_iter().map(|piece| piece.0).collect(),
            None => self.slabs(id, Block::whole(&node.dims)),
        }
    }

    fn slabs(&self, id: NodeId, block: Block) -> Vec<Range<usize>> {
        if block.len() <= self.room(id) {
            return vec![block.span()];
        }
        let axis = block.leading_axis();
        block.halves(axis, axis + 1 == block.dims.len()).map(|half| self.slabs(id, half)).concat()
    }

    /// The values `span` of an element-wise node.
    fn map(&self, node: &Node, span: Range<usize>) -> Result<Tensor<'g>> {
        let input = |&input: &NodeId| Ok(self.fetch_span(input, span.clone())?.reshape([span.len()]));
        let inputs = node.inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
        Ok(self.new.add(node.op.clone(), &inputs, vec![span.len()], node.element))
    }

    /// The extents of each tensor that a block of work takes, its result first, with the most that it may hold.
    fn sizes(&self, id: NodeId, block: &Block, rank: usize) -> Vec<(Vec<usize>, usize)> {
        let Step { needs, scratch, .. } = Step::of(self.old, self.new, id, block);
        let result = (block.extents()[..rank].to_vec(), if self.is_remade(id) { self.limit } else { self.room(id) });
        let read = needs.into_iter().map(|(input, block)| (block.extents(), self.room(input)));
        [result].into_iter().chain(read).chain(scratch.into_iter().map(|extents| (extents, self.limit))).collect()
    }

    /// The result of a block of a node's [`Space`], as pieces in order.
    fn compute(&self, id: NodeId, block: &Block, rank: usize) -> Result<Vec<Tensor<'g>>> {
        self.take_turn()?;
        let sizes = self.sizes(id, block, rank);
        let result = &sizes[0].0;
        let Some(largest) = sizes.iter().position(|(extents, room)| count_of(extents) > *room) else {
            let Step { needs, make, .. } = Step::of(self.old, self.new, id, block);
            let wanted = needs.iter().filter(|need| need.1.len() > 0);
            let inputs = wanted.map(|(input, block)| self.fetch(*input, block)).collect::<Result<Vec<_>>>()?;
            let is_zero = inputs.is_empty() && !needs.is_empty();
            return Ok(vec![if is_zero { self.new.constant(0.0, &result[..]) } else { make(&inputs) }]);
        };

        // The best cut shrinks that tensor along its outermost axis, whose parts lie together.
        let halves = |axis: usize| block.halves(axis, axis + 1 >= rank);
        let shrunk_axis = |&axis: &usize| {
            let [first, second] = halves(axis).map(|half| self.sizes(id, &half, rank).swap_remove(largest).0);
            let before = &sizes[largest].0;
            (0..before.len()).find(|&at| 4 * first[at].max(second[at]) <= 3 * before[at]).unwrap_or(usize::MAX)
        };
        let axis = (0..block.dims.len()).filter(|&axis| block.ranges[axis].len() > 1).min_by_key(shrunk_axis);
        let axis = axis.ok_or_else(|| too_large("what one value depends on is", self.limit))?;
        let [first, second] = halves(axis);
        let parts = [self.compute(id, &first, rank)?, self.compute(id, &second, rank)?];
        if axis < rank && axis == block.leading_axis() {
            return Ok(parts.concat());
        }
        let parts = parts.map(|pieces| side_by_side(1, &pieces));
        Ok(vec![if axis < rank {
            side_by_side(count_of(&result[..axis]), &parts)
        } else {
            combine(&self.old.nodes[id].op, parts[0].reshape(&result[..]), parts[1].reshape(&result[..]))
        }])
    }

    fn assign(&self, Assignment { variable, value }: Assignment) -> Result<()> {
        let spans = match &self.pieces[value] {
            Some(pieces) => pieces.iter().map(|piece| piece.0.clone()).collect(),
            None => self.slabs(value, Block::whole(&self.old.nodes[value].dims)),
        };
        for span in spans {
            for (own, page) in with_spans(self.variables(variable, span.clone())) {
                page.assign(self.fetch_span(value, span.start + own.start..span.start + own.end)?);
            }
        }
        Ok(())
    }
}
