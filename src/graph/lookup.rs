//! Reading along an axis at positions that a table or a tensor gives.

use super::{Element, Op, Tensor, count_of};

/// Floats count exactly up to here. It also bounds the table of a resampling's adjoint.
const LONGEST_AXIS: usize = 1 << 24;
/// Some drivers end a thread's loops after 65,535 turns in all. These keep the three kernels within that.
const MOST_TAPS: usize = 1 << 14;
const MOST_SCATTERED: usize = 1 << 12;
const LONGEST_RANKED_ROW: usize = 1 << 19;

/// For each position of a resampling's result, the positions that it reads and their weights.
pub(crate) struct Taps(pub Vec<Vec<(usize, f32)>>);

impl Taps {
    /// As `shaders/resample.wgsl` reads them: where each list starts and the last ends, then the pairs.
    fn words(lists: &[Vec<(usize, f32)>]) -> Vec<u32> {
        let mut words = vec![lists.len() as u32 + 1];
        for list in lists {
            words.push(words[words.len() - 1] + 2 * list.len() as u32);
        }
        words.extend(lists.iter().flatten().flat_map(|&(position, weight)| [position as u32, weight.to_bits()]));
        words
    }

    pub fn from_words(words: &[u32]) -> Self {
        let list = |bounds: &[u32]| {
            let pairs = words[bounds[0] as usize..bounds[1] as usize].chunks(2);
            pairs.map(|pair| (pair[0] as usize, f32::from_bits(pair[1]))).collect()
        };
        Self(words[..words[0] as usize].windows(2).map(list).collect())
    }

    /// The adjoint's taps, for a source of `len` positions.
    pub fn transposed(&self, len: usize) -> Vec<Vec<(usize, f32)>> {
        let mut lists = vec![Vec::new(); len];
        for (at, list) in self.0.iter().enumerate() {
            list.iter().for_each(|&(position, weight)| lists[position].push((at, weight)));
        }
        lists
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

    /// The taps of this resampling.
    pub(super) fn taps(self) -> Taps {
        Taps::from_words(self.graph.0.borrow().table(self.input(1).id))
    }

    /// The values at `indices` along `axis`, as `torch.gather` gives them. `indices` are whole numbers, are clamped to
    /// the axis, and have this tensor's extents along all other axes.
    pub fn gather(self, axis: usize, indices: Self) -> Self {
        match (self.around(axis), indices.around(axis)) {
            (Some(shape), Some(taken)) if self.dims_with(axis, 1) == indices.dims_with(axis, 1) => {
                self.reshape(shape).apply(Op::Gather, &[indices.reshape(taken)], taken).reshape(indices.dims())
            }
            _ => self.graph.fail(format!("gather: the indices {indices:?} do not fit axis {axis} of {self:?}")),
        }
    }

    /// The adjoint of a gather along the middle axis of `[outer, len, inner]`.
    pub(super) fn scatter(self, indices: Self, len: usize) -> Self {
        let [outer, count, inner] = self.around(1).unwrap_or([1; 3]);
        let (parts, lines) = (count.div_ceil(MOST_SCATTERED), count_of(&[outer, inner]));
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
