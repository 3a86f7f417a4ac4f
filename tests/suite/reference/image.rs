//! Convolution and pooling of `[batch, height, width, channels]`, straight from the definition of a [`Window`].

use autoenc::{Pair, Window};

use super::Values;

/// A tap of one window that lies inside the image. Pixels are numbered through the whole batch.
pub(super) struct Tap {
    pub small: usize,
    pub large: usize,
    number: usize,
}

pub(super) fn taps(batch: usize, window: &Window) -> Vec<Tap> {
    let along = |axis: usize| {
        let all = (0..window.small[axis]).flat_map(move |small| (0..window.kernel[axis]).map(move |tap| (small, tap)));
        all.filter_map(move |(small, tap)| {
            let large =
                (small * window.stride[axis] + tap * window.dilation[axis]).checked_sub(window.padding[axis])?;
            (large < window.large[axis]).then_some((small, large, tap))
        })
    };
    let mut taps = Vec::new();
    for image in 0..batch {
        for (small_y, large_y, tap_y) in along(0) {
            taps.extend(along(1).map(|(small_x, large_x, tap_x)| Tap {
                small: (image * window.small[0] + small_y) * window.small[1] + small_x,
                large: (image * window.large[0] + large_y) * window.large[1] + large_x,
                number: tap_y * window.kernel[1] + tap_x,
            }));
        }
    }
    taps
}

/// Gives `visit` the indices in the small image, the large image and the weight of each term of a convolution.
fn each_term(batch: usize, weight_dims: &[usize], window: &Window, mut visit: impl FnMut(usize, usize, usize)) {
    let (small_channels, large_channels) = (weight_dims[0], weight_dims[3]);
    for tap in taps(batch, window) {
        for small in 0..small_channels {
            let weight_start = (small * window.taps() + tap.number) * large_channels;
            for large in 0..large_channels {
                visit(tap.small * small_channels + small, tap.large * large_channels + large, weight_start + large);
            }
        }
    }
}

impl Values {
    pub(super) fn images(&self, size: Pair, channels: usize) -> Self {
        Self::zeros(&[self.dims[0], size[0], size[1], channels])
    }

    pub fn conv(&self, weight: &Self, window: &Window) -> Self {
        let mut result = self.images(window.small, weight.dims[0]);
        each_term(self.dims[0], &weight.dims, window, |small, large, tap| {
            result.data[small] += self.data[large] * weight.data[tap];
        });
        result
    }

    pub fn deconv(&self, weight: &Self, window: &Window) -> Self {
        let mut result = self.images(window.large, weight.dims[3]);
        each_term(self.dims[0], &weight.dims, window, |small, large, tap| {
            result.data[large] += self.data[small] * weight.data[tap];
        });
        result
    }

    pub fn conv_weight_gradient(&self, input: &Self, window: &Window) -> Self {
        let dims = [self.columns(), window.kernel[0], window.kernel[1], input.columns()];
        let mut result = Self::zeros(&dims);
        each_term(self.dims[0], &dims, window, |small, large, tap| {
            result.data[tap] += self.data[small] * input.data[large];
        });
        result
    }
}
