//! Convolution, pooling and their adjoints, on images of `[batch, height, width, channels]`.

use super::{Element, Op, Repetition, Role, Tensor, indices_per_word};
use crate::{Pair, Window};

/// One thread walks a whole window, and old software drivers silently cut longer loops short.
const MAX_TAPS: usize = 1 << 14;
/// Keeps every coordinate that a kernel computes within `i32`.
const MAX_REACH: usize = 1 << 30;

/// Where a max pool found its maxima.
#[derive(Clone, Copy, Debug)]
pub struct PoolIndices<'g> {
    pub(super) taps: Tensor<'g>,
    pub(super) window: Window,
}

impl<'g> Tensor<'g> {
    /// `[batch, channels, height, width]` as `[batch, height, width, channels]`. Other ranks stay as they are.
    pub fn channels_last(self) -> Self {
        if self.dims().len() == 4 { self.permute(&[0, 2, 3, 1]) } else { self }
    }

    /// The inverse of [`channels_last`](Self::channels_last).
    pub fn channels_first(self) -> Self {
        if self.dims().len() == 4 { self.permute(&[0, 3, 1, 2]) } else { self }
    }

    /// Convolution with `weight` of `[output channels, kernel height, kernel width, input channels / groups]`.
    pub fn conv(self, weight: Self, window: Window) -> Self {
        let groups = self.columns() / weight.columns();
        if !weight.is_weight(&window, groups) || groups * weight.columns() != self.columns() {
            return self.graph.fail(format!("conv: the weight {weight:?} does not fit {self:?} under {window:?}"));
        }
        if !is_sound(&window) || !self.has_size(window.large) {
            return self.graph.fail(format!("conv: {self:?} does not fit {window:?}"));
        }
        let dims = [self.rows(), window.small[0], window.small[1], weight.rows()];
        self.convolve(Role::Conv, weight, window, groups, dims)
    }

    /// Transposed convolution with `weight` of `[input channels, kernel height, kernel width, output channels]`.
    pub fn deconv(self, weight: Self, window: Window) -> Self {
        self.deconv_in_groups(weight, window, 1)
    }

    /// The same with `weight` of `[input channels, kernel height, kernel width, output channels / groups]`.
    pub fn deconv_in_groups(self, weight: Self, window: Window, groups: usize) -> Self {
        if !weight.is_weight(&window, groups) || weight.rows() != self.columns() {
            return self.graph.fail(format!("deconv: the weight {weight:?} does not fit {self:?} under {window:?}"));
        }
        if !is_sound(&window) || !self.has_size(window.small) {
            return self.graph.fail(format!("deconv: {self:?} does not fit {window:?}"));
        }
        let dims = [self.rows(), window.large[0], window.large[1], weight.columns().saturating_mul(groups)];
        self.convolve(Role::Deconv, weight, window, groups, dims)
    }

    /// The gradient of a convolution's weight, given this gradient of its output and its input `large`.
    pub fn conv_weight_gradient(self, large: Self, window: Window) -> Self {
        self.conv_weight_gradient_in_groups(large, window, 1)
    }

    /// The same for a convolution in `groups`.
    pub fn conv_weight_gradient_in_groups(self, large: Self, window: Window, groups: usize) -> Self {
        if !(is_sound(&window) && self.has_size(window.small) && large.has_size(window.large))
            || self.rows() != large.rows()
            || !(self.columns().is_multiple_of(groups) && large.columns().is_multiple_of(groups))
        {
            return self.graph.fail(format!("conv_weight_gradient: {self:?} and {large:?} do not fit {window:?}"));
        }
        let dims = [self.columns(), window.kernel[0], window.kernel[1], large.columns() / groups];
        self.convolve(Role::WeightGradient, large, window, groups, dims)
    }

    /// The maximum of each window and where it was. The first maximum wins a tie, and NaN beats every number.
    pub fn max_pool(self, window: Window) -> (Self, PoolIndices<'g>) {
        let pooled = self.pool(Op::MaxPool(window), &[], &window, [window.large, window.small]);
        let words = pooled.count() / indices_per_word(&window, pooled.columns());
        (pooled, PoolIndices { taps: self.graph.add(Op::PoolIndices, &[pooled], vec![words], Element::Word), window })
    }

    /// Puts each value where its window's maximum was, and zero elsewhere. Values that meet add up.
    pub fn unpool(self, indices: PoolIndices<'g>) -> Self {
        let pool = indices.taps.input(0);
        pool.graph.0.borrow_mut().unpooled.push(pool.id);
        self.unpool_gradient(indices)
    }

    /// The same for a gradient, to which it matters little which of several equal values won.
    pub(super) fn unpool_gradient(self, indices: PoolIndices<'g>) -> Self {
        let window = indices.window;
        self.through(indices, Op::Unpool(window), [window.small, window.large])
    }

    /// Takes from each window the value where the maximum was: the adjoint of [`unpool`](Self::unpool).
    pub fn pick(self, indices: PoolIndices<'g>) -> Self {
        let (window, pooled) = (indices.window, indices.taps.input(0));
        if std::ptr::eq(self.graph, pooled.graph) && pooled.node().inputs == [self.id] {
            return pooled;
        }
        self.through(indices, Op::Pick(window), [window.large, window.small])
    }

    /// The sum of each window.
    pub fn window_sum(self, window: Window) -> Self {
        self.pool(Op::WindowSum(window), &[], &window, [window.large, window.small])
    }

    /// Adds each value to every place of its window: the adjoint of [`window_sum`](Self::window_sum).
    pub fn window_spread(self, window: Window) -> Self {
        self.pool(Op::WindowSpread(window), &[], &window, [window.small, window.large])
    }

    /// An image of `size` in which, along each axis, position `i` repeats `min((i + offset) / scale, last)`.
    pub fn repeat(self, scale: Pair, offset: Pair, size: Pair) -> Self {
        let [batch, height, width, channels] = self.dims()[..] else {
            return self.graph.fail(format!("repeat: {self:?} is no image"));
        };
        let small = [height, width];
        // The first source also takes the offset's positions and the last takes all that are left.
        let longest_run = |axis: usize| {
            let covered = (small[axis] - 1).saturating_mul(scale[axis]);
            scale[axis].max(size[axis].saturating_add(offset[axis]).saturating_sub(covered))
        };
        let is_near = |axis: usize| small[axis].saturating_mul(scale[axis]).max(offset[axis]) < MAX_REACH;
        let taps = longest_run(0).saturating_mul(longest_run(1));
        if scale.contains(&0) || taps > 3 * MAX_TAPS || !is_near(0) || !is_near(1) {
            return self.graph.fail(format!("repeat: cannot bring {self:?} to {size:?} with the scale {scale:?}"));
        }
        let repetition = Repetition { scale, offset, small, large: size };
        self.apply(Op::Repeat(repetition), &[], [batch, size[0], size[1], channels])
    }

    fn through(self, indices: PoolIndices<'g>, op: Op, sizes: [Pair; 2]) -> Self {
        let pooled = indices.taps.input(0);
        if (self.rows(), self.columns()) != (pooled.rows(), pooled.columns()) {
            return self.graph.fail(format!("{op:?}: {self:?} does not fit the pooling indices of {pooled:?}"));
        }
        self.pool(op, &[indices.taps], &indices.window, sizes)
    }

    fn pool(self, op: Op, others: &[Self], window: &Window, [from, to]: [Pair; 2]) -> Self {
        if window.dilation != [1, 1] {
            return self.graph.fail(format!("{op:?}: a pooling window has no dilation"));
        }
        if !is_sound(window) || !self.has_size(from) {
            return self.graph.fail(format!("{op:?} cannot take {self:?}"));
        }
        self.apply(op, others, [self.rows(), to[0], to[1], self.columns()])
    }

    fn is_weight(self, window: &Window, groups: usize) -> bool {
        self.has_size(window.kernel) && self.rows().is_multiple_of(groups)
    }

    fn has_size(self, size: Pair) -> bool {
        matches!(self.dims()[..], [_, height, width, _] if [height, width] == size)
    }
}

fn is_sound(window: &Window) -> bool {
    let Window { kernel, stride, padding, dilation, small, .. } = *window;
    let reach = |axis: usize| {
        let span = kernel[axis].saturating_mul(dilation[axis]);
        small[axis].saturating_mul(stride[axis]).saturating_add(span).saturating_add(padding[axis])
    };
    ![kernel, stride, dilation].as_flattened().contains(&0)
        && kernel[0].saturating_mul(kernel[1]) <= MAX_TAPS
        && reach(0).max(reach(1)) < MAX_REACH
}
