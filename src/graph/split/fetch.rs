//! Gets any block of a node's values from its pieces.

use std::ops::Range;

use super::Splitter;
use super::block::{Block, within};
use super::pages::in_pages;
use super::step::Space;
use crate::Result;
use crate::graph::{NodeId, Op, Tensor};
use crate::shape::count_of;

/// A piece and the halo on both its sides.
const MOST_JOINED: usize = 3;

/// A tensor, and the columns of it that are wanted.
type Part<'g> = (Tensor<'g>, Range<usize>);

impl<'g> Splitter<'g> {
    /// The values `span` of a node, in one tensor of any shape.
    pub(super) fn fetch_span(&self, id: NodeId, span: Range<usize>) -> Result<Tensor<'g>> {
        self.take_turn()?;
        let id = self.old.source(id);
        if let Some(pieces) = &self.pieces[id] {
            let parts = pieces.iter().map(|(own, piece)| (*piece, within(&span, own)));
            return Ok(join(1, &Vec::from_iter(parts.filter(|part| !part.1.is_empty()))));
        }
        if matches!(self.old.nodes[id].op, Op::Variable(_)) {
            return Ok(side_by_side(1, &self.variables(id, span)));
        }
        let (space, mut pieces) = (Space::of(self.old, id), Vec::new());
        for block in Block::covering(&space.dims, span) {
            pieces.extend(self.compute(id, &block, space.rank)?);
        }
        Ok(side_by_side(1, &pieces))
    }

    /// The values `span` of a variable, as a variable in each page.
    pub(super) fn variables(&self, id: NodeId, span: Range<usize>) -> Vec<Tensor<'g>> {
        let node = &self.old.nodes[id];
        let Op::Variable(region) = &node.op else { return Vec::new() };
        let parts = in_pages(region, span, self.limit).into_iter();
        parts.map(|(region, len)| self.new.add(Op::Variable(region), &[], vec![len], node.element)).collect()
    }

    /// A block of a node's values, with the block's extents.
    pub(super) fn fetch(&self, id: NodeId, block: &Block) -> Result<Tensor<'g>> {
        let (axis, extents) = (block.leading_axis(), block.extents());
        let mut lines = Block::whole(&block.dims);
        lines.ranges[..=axis].clone_from_slice(&block.ranges[..=axis]);
        if lines.len() > block.len() && lines.len() > self.room(id) {
            let [first, second] = block.halves(axis, false).map(|half| self.fetch(id, &half));
            return Ok(side_by_side(1, &[first?, second?]).reshape(extents));
        }
        let mut values = self.fetch_span(id, lines.span())?;
        for (axis, range) in block.ranges.iter().enumerate().skip(axis + 1) {
            let inner = count_of(&block.dims[axis + 1..]);
            values = join(count_of(&extents[..axis]), &[(values, range.start * inner..range.end * inner)]);
        }
        Ok(values.reshape(extents))
    }
}

/// Joins tensors that are each taken to have so many `rows`.
pub(super) fn side_by_side<'g>(rows: usize, tensors: &[Tensor<'g>]) -> Tensor<'g> {
    join(rows, &Vec::from_iter(tensors.iter().map(|&tensor| (tensor, 0..tensor.count() / rows))))
}

fn join<'g>(rows: usize, parts: &[Part<'g>]) -> Tensor<'g> {
    let first = parts[0].0;
    if parts.len() == 1 && rows * parts[0].1.len() == first.count() {
        return first;
    } else if parts.len() > MOST_JOINED {
        return side_by_side(rows, &Vec::from_iter(parts.chunks(MOST_JOINED).map(|some| join(rows, some))));
    }
    let (inputs, ranges): (Vec<_>, Vec<_>) = parts.iter().cloned().unzip();
    let columns = ranges.iter().map(Range::len).sum();
    first.graph.add(Op::Join(ranges), &inputs, vec![rows, columns], first.node().element)
}
