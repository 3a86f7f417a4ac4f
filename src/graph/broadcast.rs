//! Repeating a tensor along axes, and the reductions over axes that undo that.

use super::{Op, Reduction, Tensor};
use crate::shape::count_of;

/// Neighbouring axes that a broadcast treats alike. Kept and repeated runs take turns, and none has the extent 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    pub extent: usize,
    /// Whether the source has these axes too.
    pub is_kept: bool,
}

impl Run {
    /// The runs of `large`, where `small` has the same rank, and along each axis the same extent or 1.
    pub fn between(small: &[usize], large: &[usize]) -> Vec<Self> {
        let mut runs = Vec::<Self>::new();
        for (&own, &extent) in small.iter().zip(large).filter(|&(_, &extent)| extent != 1) {
            match runs.last_mut() {
                Some(last) if last.is_kept == (own == extent) => last.extent = last.extent.saturating_mul(extent),
                _ => runs.push(Self { extent, is_kept: own == extent }),
            }
        }
        runs
    }
}

impl<'g> Tensor<'g> {
    /// Repeats the tensor to fill `dims`, as NumPy does: counted from the last, each of its extents is the same or 1.
    /// One value fills any shape.
    pub fn broadcast(self, dims: impl Into<Vec<usize>>) -> Self {
        let dims = dims.into();
        let own = with_rank(if self.count() == 1 { Vec::new() } else { self.dims() }, dims.len());
        if own.len() > dims.len() || own.iter().zip(&dims).any(|(&own, &extent)| own != 1 && own != extent) {
            return self.graph.fail(format!("broadcast: {self:?} does not fit {dims:?}"));
        }
        self.repeated(&own, dims)
    }

    /// A matrix with a row for each value, holding that value `columns` times.
    pub fn stretch(self, columns: usize) -> Self {
        self.repeated(&[self.count(), 1], vec![self.count(), columns])
    }

    /// Adds up along `axes`, which keep the extent 1.
    pub fn sum_over(self, axes: &[usize]) -> Self {
        let Some(dims) = self.without(axes) else { return self.no_such_axes(axes) };
        self.reduce_runs(Reduction::Sum, &Run::between(&dims, &self.dims())).reshape(dims)
    }

    /// The largest value along `axes`, which keep the extent 1. Values that tie share the gradient evenly.
    pub fn max_over(self, axes: &[usize]) -> Self {
        let Some(dims) = self.without(axes) else { return self.no_such_axes(axes) };
        let stages = stages(&Run::between(&dims, &self.dims()));
        let Some((&last, earlier)) = stages.split_last() else { return self };
        let rest = earlier.iter().fold(self, |rest, &stage| rest.reduce(Reduction::Max, stage));
        rest.reshape(last).apply(Op::Reduce(Reduction::Max), &[self], dims)
    }

    /// Takes its values to have the extents `own`, and repeats them to fill `dims`.
    pub(super) fn repeated(self, own: &[usize], dims: Vec<usize>) -> Self {
        let (node, runs) = (self.node(), Run::between(own, &dims));
        if matches!(node.op, Op::Constant(_)) {
            self.graph.add(node.op, &[], dims, node.element)
        } else if runs.iter().all(|run| run.is_kept) {
            self.reshape(dims)
        } else {
            self.graph.add(Op::Broadcast(runs), &[self], dims, node.element)
        }
    }

    /// Reduces the runs that are not kept.
    pub(super) fn reduce_runs(self, reduction: Reduction, runs: &[Run]) -> Self {
        stages(runs).into_iter().fold(self, |rest, stage| rest.reduce(reduction, stage))
    }

    /// Its extents with 1 along `axes`, if it has them all.
    fn without(self, axes: &[usize]) -> Option<Vec<usize>> {
        let mut dims = self.dims();
        axes.iter().try_for_each(|&axis| dims.get_mut(axis).map(|extent| *extent = 1)).map(|()| dims)
    }

    fn no_such_axes(self, axes: &[usize]) -> Self {
        self.graph.fail(format!("{self:?} cannot be reduced over the axes {axes:?}"))
    }
}

/// An `[outer, len, inner]` for each run that is not kept. The longest goes first, which leaves the least to store.
fn stages(runs: &[Run]) -> Vec<[usize; 3]> {
    let mut extents = Vec::from_iter(runs.iter().map(|run| run.extent));
    let mut order = Vec::from_iter((0..runs.len()).filter(|&at| !runs[at].is_kept));
    order.sort_by_key(|&at| std::cmp::Reverse(extents[at]));
    let stage =
        |at: usize| [count_of(&extents[..at]), std::mem::replace(&mut extents[at], 1), count_of(&extents[at + 1..])];
    order.into_iter().map(stage).collect()
}

/// `dims` after as many extents of 1 as it lacks axes.
fn with_rank(dims: Vec<usize>, rank: usize) -> Vec<usize> {
    [vec![1; rank.saturating_sub(dims.len())], dims].concat()
}

/// Broadcasts the tensors to one shape. Those of one value have no say in it, unless all are such.
pub(super) fn line_up<const N: usize>(tensors: [Tensor<'_>; N]) -> [Tensor<'_>; N] {
    let has_many = tensors.iter().any(|tensor| tensor.count() > 1);
    let shapes = tensors.iter().filter(|tensor| tensor.count() > 1 || !has_many).map(|tensor| tensor.dims());
    let dims = shapes.fold(Vec::new(), |dims: Vec<usize>, own| {
        let rank = dims.len().max(own.len());
        with_rank(dims, rank).into_iter().zip(with_rank(own, rank)).map(|(a, b)| a.max(b)).collect()
    });
    tensors.map(|tensor| tensor.broadcast(dims.clone()))
}
