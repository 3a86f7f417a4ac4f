//! The sizes that sliding windows give, by PyTorch's rules.
//!
//! Settings and sizes are within their limits here, so `i64` holds every intermediate value.

use super::{Convolution, Padding};
use crate::{Pair, Window};

/// One axis of a window.
#[derive(Clone, Copy)]
struct Axis {
    padding: i64,
    large: i64,
    small: i64,
}

/// Joins two axes; `None` if either has nothing left.
fn window(kernel: Pair, stride: Pair, dilation: Pair, axis: impl Fn(usize) -> Axis) -> Option<Window> {
    let axes = [axis(0), axis(1)];
    let pair = |field: fn(Axis) -> i64| axes.map(|axis| usize::try_from(field(axis)).unwrap_or(usize::MAX));
    axes.iter().all(|axis| axis.large > 0 && axis.small > 0).then(|| Window {
        kernel,
        stride,
        dilation,
        padding: pair(|axis| axis.padding),
        large: pair(|axis| axis.large),
        small: pair(|axis| axis.small),
    })
}

/// The distance from a window's first tap to just past its last.
fn span(convolution: &Convolution, axis: usize) -> i64 {
    (convolution.dilation[axis] * (convolution.kernel[axis] - 1) + 1) as i64
}

pub(super) fn conv(convolution: &Convolution, input: Pair) -> Option<Window> {
    window(convolution.kernel, convolution.stride, convolution.dilation, |axis| {
        let (large, stride, span) = (input[axis] as i64, convolution.stride[axis] as i64, span(convolution, axis));
        match convolution.padding {
            Padding::Zeros(padding) => {
                let padding = padding[axis] as i64;
                Axis { padding, large, small: (large + 2 * padding - span).div_euclid(stride) + 1 }
            }
            Padding::Same => {
                let small = (large + stride - 1) / stride;
                Axis { padding: ((small - 1) * stride + span - large).max(0) / 2, large, small }
            }
        }
    })
}

pub(super) fn deconv(convolution: &Convolution, output_padding: Pair, input: Pair) -> Option<Window> {
    window(convolution.kernel, convolution.stride, convolution.dilation, |axis| {
        let (small, stride, span) = (input[axis] as i64, convolution.stride[axis] as i64, span(convolution, axis));
        match convolution.padding {
            Padding::Zeros(padding) => {
                let padding = padding[axis] as i64;
                Axis { padding, large: (small - 1) * stride - 2 * padding + span + output_padding[axis] as i64, small }
            }
            Padding::Same => Axis { padding: (span - stride).max(0) / 2, large: small * stride, small },
        }
    })
}

pub(super) fn pool(size: Pair, stride: Pair, padding: Pair, ceil: bool, input: Pair) -> Option<Window> {
    window(size, stride, [1; 2], |axis| {
        let [large, size, stride, padding] = [input, size, stride, padding].map(|pair| pair[axis] as i64);
        let last = (large + 2 * padding - size + if ceil { stride - 1 } else { 0 }).div_euclid(stride);
        // A last window that would start beyond the image is dropped.
        let small = if ceil && last * stride >= large + padding { last } else { last + 1 };
        Axis { padding, large, small }
    })
}
