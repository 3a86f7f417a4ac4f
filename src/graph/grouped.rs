//! Chooses the nodes for a convolution whose channels may be in groups.

use super::{Op, Role, Tensor};
use crate::Window;

/// Up to so many groups of at least so many channels are faster one by one, on the kernels for products.
const FEW_GROUPS: usize = 16;
const WIDE_GROUP: usize = 16;
/// The most terms for one thread of the kernel for groups, since some drivers end a long loop.
const MOST_TERMS: usize = 1 << 14;
/// The most groups that can go one by one.
const MOST_SLICES: usize = 1 << 10;

impl Tensor<'_> {
    /// A result of `dims` from inputs whose shapes are known to fit.
    pub(super) fn convolve(self, role: Role, other: Self, window: Window, groups: usize, dims: [usize; 4]) -> Self {
        if groups == 1 {
            let op = match role {
                Role::Conv => Op::Conv(window),
                Role::Deconv => Op::Deconv(window),
                Role::WeightGradient => Op::ConvWeightGradient(window),
            };
            return self.apply(op, &[other], dims);
        }
        let weight = if role == Role::WeightGradient { dims.to_vec() } else { other.dims() };
        let (small, large) = (weight[0] / groups, weight[3]);
        let is_short = window.taps().saturating_mul(small.max(large)) <= MOST_TERMS;
        if is_short && (groups > FEW_GROUPS || small.min(large) < WIDE_GROUP) {
            return self.apply(Op::Grouped(role, window, groups), &[other], dims);
        }
        if groups > MOST_SLICES {
            return self.graph.fail(format!("{groups} groups are too many for a weight of {weight:?}"));
        }
        // An image has its groups along the last axis, and a weight along the first.
        let (other_axis, result_axis) = if role == Role::WeightGradient { (3, 0) } else { (0, 3) };
        let mut part_dims = dims;
        part_dims[result_axis] /= groups;
        let parts = (0..groups).map(|group| {
            let [first, second] = [(self, 3), (other, other_axis)].map(|(input, axis)| {
                let count = input.dims()[axis] / groups;
                input.slice(axis, (group * count) as isize, count)
            });
            first.convolve(role, second, window, 1, part_dims)
        });
        Self::concat_all(result_axis, &Vec::from_iter(parts))
    }
}
