//! Boxes of a row-major tensor.

use std::ops::Range;

use crate::shape::count_of;

/// A range along each axis of a tensor of `dims`.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub dims: Vec<usize>,
    pub ranges: Vec<Range<usize>>,
}

impl Block {
    pub fn whole(dims: &[usize]) -> Self {
        Self { dims: dims.to_vec(), ranges: dims.iter().map(|&extent| 0..extent).collect() }
    }

    /// The fewest blocks that hold the values `span`, in order.
    pub fn covering(dims: &[usize], mut span: Range<usize>) -> Vec<Self> {
        let (mut blocks, step) = (Vec::new(), |axis: usize| count_of(&dims[axis + 1..]));
        while let Some(axis) = (0..dims.len()).find(|&it| span.start.is_multiple_of(step(it)) && step(it) <= span.len())
        {
            let mut block = Self::whole(dims);
            for (outer, range) in block.ranges[..=axis].iter_mut().enumerate() {
                let at = span.start / step(outer) % dims[outer];
                *range = at..dims[outer].min(at + if outer == axis { span.len() / step(axis) } else { 1 });
            }
            span.start += block.len();
            blocks.push(block);
        }
        blocks
    }

    pub fn extents(&self) -> Vec<usize> {
        self.ranges.iter().map(Range::len).collect()
    }

    pub fn len(&self) -> usize {
        count_of(&self.extents())
    }

    /// From its first value to its last. That is longer than the block unless its values lie together.
    pub fn span(&self) -> Range<usize> {
        let index = |corner: fn(&Range<usize>) -> usize| {
            self.ranges.iter().zip(&self.dims).fold(0, |index, (range, extent)| index * extent + corner(range))
        };
        index(|range| range.start)..index(|range| range.end - 1) + 1
    }

    /// The first axis along which it has several values, or else the last.
    pub fn leading_axis(&self) -> usize {
        self.ranges.iter().position(|range| range.len() > 1).unwrap_or(self.ranges.len() - 1)
    }

    /// Tensors of one size then get the same cuts, whatever their shapes. Long halves can be kept `in_vectors`.
    pub fn halves(&self, axis: usize, in_vectors: bool) -> [Self; 2] {
        let Range { start, end } = self.ranges[axis];
        let half = (end - start) / 2;
        let middle = start + if in_vectors && half >= 8 { half / 4 * 4 } else { half };
        [start..middle, middle..end].map(|range| {
            let mut block = self.clone();
            block.ranges[axis] = range;
            block
        })
    }
}

/// What `range` shares with `other`, counted from the start of `other`.
pub(super) fn within(range: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let [start, end] = [range.start, range.end].map(|at| at.clamp(other.start, other.end) - other.start);
    start..end
}
