//! Reading along an axis at positions that a table or a tensor gives.

use super::{Element, Op, Tensor};
use crate::shape::count_of;

/// Floats count exactly up to here. It also bounds the table of a resampling's adjoint.
const LONGEST_AXIS: usize = 1 << 24;
/// Some drivers end a thread's loops after 65,535 turns in all. These keep the three kernels within that.
const MOST_TAPS: usize = 1 << 14;
const MOST_SCATTERED: usize = 1 << 12;
const LONGEST_RANKED_ROW: usize = 1 << 19;
/// What the gradient of a gather may hold at once, unless it is given more values than that.
const MOST_PARTIAL_SUMS: usize = 1 << 22;

/// A resampling's table, as `shaders/resample.wgsl` reads it: where each list of taps starts and the last ends, and
/// then each tap's position and weight.
#[derive(Clone, Copy)]
pub(super) struct Taps<'a>(pub &'a [u32]);

impl<'a> Taps<'a> {
    fn words(lists: &[Vec<(usize, f32)>]) -> Vec<u32> {
        let mut words = vec![lists.len() as u32 + 1];
        for list in lists {
            words.push(words[words.len() - 1] + 2 * list.len() as u32);
        }
        words.extend(lists.iter().flatten().flat_map(|&(position, weight)| [position as u32, weight.to_bits()]));
        words
    }

    pub fn list(self, at: usize) -> impl Iterator<Item = (usize, f32)> + 'a {
        let pairs = self.0[self.0[at] as usize..self.0[at + 1] as usize].chunks(2);
        pairs.map(|pair| (pair[0] as usize, f32::from_bits(pair[1])))
    }
}

impl<'g> Tensor<'g> {
    /// Position `i` of the result along `axis` is the sum over `taps[i]`, which are positions and their weights.
    pub fn resample(self, axis: usize, taps: &[Vec<(usize, f32)>]) -> Self {
        let is_sound = |&[_, len, _]: &[usize; 3]| {
            len.max(taps.len()) <= LONGEST_AXIS && taps.iter().flatten().all(|tap| tap.0 < len)
        };
        let Some([outer, len, inner]) = self.around(axis).filter(is_sound) else {
            return self.graph.fail(format!("resample: the taps do not fit axis {axis} of {self:?}"));
        };
        if taps.iter().any(|list| list.len() > MOST_TAPS) {
            let (mut parts, mut sums) = (Vec::new(), Vec::new());
            for list in taps {
                let first = parts.len();
                parts.extend(list.chunks(MOST_TAPS).map(<[_]>::to_vec));
                sums.push((first..parts.len()).map(|part| (part, 1.0)).collect());
            }
            return self.resample(axis, &parts).resample(axis, &sums);
        }
        let table = self.graph.table(Taps::words(taps), Element::Word);
        let result = self.reshape([outer, len, inner]).apply(Op::Resample, &[table], [outer, taps.len(), inner]);
        result.reshape(self.dims_with(axis, taps.len()))
    }

    /// The taps of this resampling's adjoint.
    pub(super) fn transposed_taps(self) -> Vec<Vec<(usize, f32)>> {
        let (mut lists, contents) = (vec![Vec::new(); self.input(0).dims()[1]], self.graph.0.borrow());
        let taps = Taps(contents.table(self.input(1).id));
        for at in 0..self.dims()[1] {
            taps.list(at).for_each(|(position, weight)| lists[position].push((at, weight)));
        }
        lists
    }

    /// The values at `indices` along `axis`, as `torch.gather` gives them. `indices` are whole numbers, are clamped to
    /// the axis, and have this tensor's extents along all other axes.
    pub fn gather(self, axis: usize, indices: Self) -> Self {
        match (self.around(axis), indices.around(axis)) {
            (Some(shape), Some(taken))
                if self.dims_with(axis, 1) == indices.dims_with(axis, 1) && shape[1] <= LONGEST_AXIS =>
            {
                self.reshape(shape).apply(Op::Gather, &[indices.reshape(taken)], taken).reshape(indices.dims())
            }
            _ => self.graph.fail(format!("gather: the indices {indices:?} do not fit axis {axis} of {self:?}")),
        }
    }

    /// The adjoint of a gather along the middle axis of `[outer, len, inner]`.
    pub(crate) fn scatter(self, indices: Self, len: usize) -> Self {
        let [outer, count, inner] = self.around(1).unwrap_or([1; 3]);
        let (parts, lines) = (count.div_ceil(MOST_SCATTERED), count_of(&[outer, inner]));
        // Each part has sums of its own, so many parts take turns.
        if parts > 1 && count_of(&[lines, parts, len]) > self.count().max(MOST_PARTIAL_SUMS) {
            let half = |first, count| self.slice(1, first, count).scatter(indices.slice(1, first, count), len);
            return half(0, count / 2) + half((count / 2) as isize, count - count / 2);
        }
        let part = count.div_ceil(parts);
        let [values, indices] = [self, indices]
            .map(|it| it.transpose().slice(2, 0, count_of(&[parts, part])).reshape([count_of(&[lines, parts]), part]));
        let sums = values.apply(Op::Scatter, &[indices], [values.rows(), len]);
        sums.reshape([outer, inner, parts, len]).sum_over(&[2]).reshape([outer, inner, len]).transpose()
    }

    /// The indices of the `k` largest values along the last axis, largest first. The first of equals comes first, and
    /// NaN beats every number. The axis may hold 524,288 values.
    pub fn top_k(self, k: usize) -> Self {
        if k > self.columns() || self.columns() > LONGEST_RANKED_ROW {
            return self
                .graph
                .fail(format!("top_k: the rows of {self:?} must hold from {k} to {LONGEST_RANKED_ROW} values"));
        }
        self.apply(Op::TopK, &[], self.dims_with(self.last_axis(), k))
    }
}
