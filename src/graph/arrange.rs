//! Permuting, slicing and joining.

use super::{Op, Tensor};
use crate::shape::count_of;

/// Axis `i` of the result is axis `order[i]` of a source with these `extents`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Permutation {
    pub extents: Vec<usize>,
    pub order: Vec<usize>,
}

impl Permutation {
    /// The result's extents.
    pub fn result(&self) -> Vec<usize> {
        self.order.iter().map(|&axis| self.extents[axis]).collect()
    }

    pub fn inverse(&self) -> Self {
        let mut order = vec![0; self.order.len()];
        self.order.iter().enumerate().for_each(|(at, &axis)| order[axis] = at);
        Self { extents: self.result(), order }
    }

    /// The same with the fewest axes, of which the first stays in place. That one alone may have the extent 1, so
    /// that a batch of one shares a pipeline with any other.
    fn simplified(&self) -> Self {
        // Each run of neighbours: its first axis, the axis after its last, and its extent. The axes count from 1 here.
        let mut runs = vec![(0, 1, 1usize)];
        for &axis in self.order.iter().filter(|&&axis| self.extents[axis] > 1) {
            match runs.last_mut() {
                Some((_, end, extent)) if *end <= axis + 1 && count_of(&self.extents[*end - 1..axis]) == 1 => {
                    (*end, *extent) = (axis + 2, extent.saturating_mul(self.extents[axis]));
                }
                _ => runs.push((axis + 1, axis + 2, self.extents[axis])),
            }
        }
        let mut sorted = runs.clone();
        sorted.sort_unstable();
        let order = runs.iter().map(|run| sorted.partition_point(|other| other < run)).collect();
        Self { extents: sorted.iter().map(|run| run.2).collect(), order }
    }

    /// The same over finer axes: each of the source's is cut into the extents that `parts` gives for it.
    fn refined(&self, parts: &[Vec<usize>]) -> Self {
        let start = |axis: usize| parts[..axis].iter().map(Vec::len).sum::<usize>();
        Self {
            extents: parts.concat(),
            order: self.order.iter().flat_map(|&axis| start(axis)..start(axis + 1)).collect(),
        }
    }

    /// This and then `next` as one, if finer axes exist that both move whole.
    fn followed_by(&self, next: &Self) -> Option<Self> {
        let back = self.inverse();
        let first = back.refined(&cut_like(&back.extents, &next.extents)?).inverse();
        let second = next.refined(&cut_like(&next.extents, &back.extents)?);
        let order = second.order.iter().map(|&axis| first.order.get(axis).copied()).collect::<Option<_>>()?;
        (first.result() == second.extents).then_some(Self { extents: first.extents, order })
    }
}

/// Cuts each of `extents` wherever an axis of `other` ends, if those places divide it. Extents of 1 vanish.
fn cut_like(extents: &[usize], other: &[usize]) -> Option<Vec<Vec<usize>>> {
    let cut = |axis: usize| {
        let (start, end) = (count_of(&extents[..axis]), count_of(&extents[..=axis]));
        let inside = (1..other.len()).map(|axes| count_of(&other[..axes])).filter(|&at| start < at && at < end);
        let mut bounds = Vec::from_iter([start].into_iter().chain(inside).chain([end]));
        bounds.dedup();
        bounds.windows(2).map(|pair| pair[1].is_multiple_of(pair[0]).then_some(pair[1] / pair[0])).collect()
    };
    (0..extents.len()).map(cut).collect()
}

impl<'g> Tensor<'g> {
    /// Axis `i` of the result is axis `order[i]` of this tensor.
    pub fn permute(self, order: &[usize]) -> Self {
        let mut axes = order.to_vec();
        axes.sort_unstable();
        if !axes.into_iter().eq(0..self.dims().len()) {
            return self.graph.fail(format!("permute: {order:?} is no order of the axes of {self:?}"));
        }
        if self.count() == usize::MAX {
            return self.graph.fail(format!("permute: {self:?} has too many values to count"));
        }
        let permutation = Permutation { extents: self.dims(), order: order.to_vec() };
        self.permuted(&permutation, permutation.result())
    }

    /// Swaps the last two axes.
    pub fn transpose(self) -> Self {
        let mut order = Vec::from_iter(0..=self.last_axis());
        let [.., rows, columns] = &mut order[..] else {
            return self.graph.fail(format!("transpose: {self:?} has one axis"));
        };
        std::mem::swap(rows, columns);
        self.permute(&order)
    }

    /// Permutes its values, whatever shape they have, and gives them the shape `dims`.
    pub(super) fn permuted(self, permutation: &Permutation, dims: Vec<usize>) -> Self {
        let permutation = permutation.simplified();
        if permutation.order.len() == 1 {
            self.reshape(dims)
        } else if let Op::Permute(earlier) = self.source().node().op
            && let Some(both) = earlier.followed_by(&permutation)
        {
            self.source().input(0).permuted(&both, dims)
        } else {
            self.apply(Op::Permute(permutation), &[], dims)
        }
    }

    /// Appends `other` along the last axis.
    pub fn concat(self, other: Self) -> Self {
        self.concat_along(self.last_axis(), other)
    }

    /// Appends `other` along `axis`.
    pub fn concat_along(self, axis: usize, other: Self) -> Self {
        let agree = self.dims_with(axis, 1) == other.dims_with(axis, 1);
        let (true, Some([outer, first, inner]), Some([_, second, _])) = (agree, self.around(axis), other.around(axis))
        else {
            return self.graph.fail(format!("concat: {self:?} and {other:?} cannot be joined along axis {axis}"));
        };
        let dims = self.dims_with(axis, first.saturating_add(second));
        if axis == self.last_axis() {
            return self.apply(Op::Concat, &[other], dims);
        }
        let [first, second] =
            [(self, first), (other, second)].map(|(part, len)| part.reshape([outer, count_of(&[len, inner])]));
        first.concat(second).reshape(dims)
    }

    /// Joins tensors along `axis` in pairs, so that no value is copied many times.
    pub(super) fn concat_all(axis: usize, parts: &[Self]) -> Self {
        if let [only] = parts {
            return *only;
        }
        let (first, second) = parts.split_at(parts.len() / 2);
        Self::concat_all(axis, first).concat_along(axis, Self::concat_all(axis, second))
    }

    /// `count` entries of the last axis, from `first`. Entries outside the tensor are zero.
    pub fn slice_columns(self, first: isize, count: usize) -> Self {
        self.apply(Op::Columns { shift: first }, &[], self.dims_with(self.last_axis(), count))
    }

    /// `count` entries of `axis`, from `first`. Entries outside the tensor are zero, so this also pads.
    pub fn slice(self, axis: usize, first: isize, count: usize) -> Self {
        let Some([outer, len, inner]) = self.around(axis) else {
            return self.graph.fail(format!("slice: {self:?} has no axis {axis}"));
        };
        if (first, count) == (0, len) {
            return self;
        }
        let shift = first.saturating_mul(inner.try_into().unwrap_or(isize::MAX));
        let rows = self.reshape([outer, count_of(&[len, inner])]);
        rows.slice_columns(shift, count_of(&[count, inner])).reshape(self.dims_with(axis, count))
    }
}
