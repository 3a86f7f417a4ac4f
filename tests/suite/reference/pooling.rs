//! Pooling, repeating, and their adjoints.

use autoenc::{Pair, Window};

use super::Values;
use super::image::taps;

/// For each value of a pooled image, the index of the value that it came from.
pub type Winners = Vec<Option<usize>>;

/// Gives `visit` the indices in the small image and the large one of each value under each window.
fn each_member(like: &Values, window: &Window, mut visit: impl FnMut(usize, usize)) {
    let channels = like.columns();
    for tap in taps(like.dims[0], window) {
        (0..channels).for_each(|channel| visit(tap.small * channels + channel, tap.large * channels + channel));
    }
}

impl Values {
    pub fn max_pool(&self, window: &Window) -> (Self, Winners) {
        let mut winners = vec![None::<usize>; self.images(window.small, self.columns()).data.len()];
        each_member(self, window, |small, large| {
            if winners[small].is_none_or(|best| self.data[large] > self.data[best]) {
                winners[small] = Some(large);
            }
        });
        (self.pick(&winners, window.small), winners)
    }

    pub fn pick(&self, winners: &Winners, size: Pair) -> Self {
        let dims = [self.dims[0], size[0], size[1], self.columns()];
        Self::from_fn(&dims, |at| winners[at].map_or(0.0, |winner| self.data[winner]))
    }

    pub fn unpool(&self, winners: &Winners, size: Pair) -> Self {
        let mut result = self.images(size, self.columns());
        for (value, winner) in self.data.iter().zip(winners) {
            if let Some(winner) = *winner {
                result.data[winner] += value;
            }
        }
        result
    }

    pub fn window_sum(&self, window: &Window) -> Self {
        let mut result = self.images(window.small, self.columns());
        each_member(self, window, |small, large| result.data[small] += self.data[large]);
        result
    }

    pub fn window_spread(&self, window: &Window) -> Self {
        let mut result = self.images(window.large, self.columns());
        each_member(self, window, |small, large| result.data[large] += self.data[small]);
        result
    }

    /// Where each value of a repeated image of `size` comes from. Its gradient is [`unpool`](Self::unpool) by these.
    pub fn repeat_sources(&self, scale: Pair, offset: Pair, size: Pair) -> Winners {
        let [batch, height, width, channels] = self.dims[..] else { panic!("{:?} is no image", self.dims) };
        let source = |at: usize| {
            let (pixel, channel) = (at / channels, at % channels);
            let y = ((pixel / size[1] % size[0] + offset[0]) / scale[0]).min(height - 1);
            let x = ((pixel % size[1] + offset[1]) / scale[1]).min(width - 1);
            Some(((pixel / (size[0] * size[1]) * height + y) * width + x) * channels + channel)
        };
        (0..batch * size[0] * size[1] * channels).map(source).collect()
    }

    pub fn repeat(&self, scale: Pair, offset: Pair, size: Pair) -> Self {
        self.pick(&self.repeat_sources(scale, offset, size), size)
    }
}
