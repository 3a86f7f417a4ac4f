//! Random rows for a workload. A batch repeats a few examples in a random order, so that the host can afford to know
//! the results of all its rows. No kernel's time depends on the values.

use crate::nn::Entry;
use crate::recipe::Architecture;
use crate::{Array, Random, Result, Shape, memory};

const MOST_EXAMPLES: usize = 4;
/// There are fewer examples where they would take the host more multiply-adds than this.
const HOST_WORK: usize = 500_000_000;

pub(super) struct Rows {
    /// For each feed, its examples.
    feeds: Vec<Array>,
    /// The example in each row.
    pub order: Vec<usize>,
}

impl Rows {
    /// `count` rows for a model with these `layers`, in a feed for each of `shapes`.
    pub fn new(layers: &Architecture, shapes: &[Shape], count: usize, seed: u64) -> Result<Self> {
        let examples = (HOST_WORK / (layers.multiplications(Entry::Reconstruct) as usize).max(1))
            .clamp(1, MOST_EXAMPLES)
            .min(count);
        let values = shapes.iter().map(|shape| shape.values() as u64).sum::<u64>();
        memory::check("the random data", 4 * values * (examples + count) as u64)?;
        let mut random = Random::new(seed, 0);
        let feeds =
            shapes.iter().map(|shape| Array::from_fn([examples, shape.values()], || random.uniform())).collect();
        let mut order = Vec::from_iter((0..examples).cycle().take(count));
        random.shuffle(&mut order);
        Ok(Self { feeds, order })
    }

    /// Each example in the first feed and in the last: an input and its target.
    pub fn examples(&self) -> impl Iterator<Item = (&[f32], &[f32])> {
        self.feeds[0].rows().zip(self.feeds[self.feeds.len() - 1].rows())
    }

    /// All rows of one feed.
    pub fn values(&self, feed: usize) -> Vec<f32> {
        let examples = Vec::from_iter(self.feeds[feed].rows());
        Vec::from_iter(self.order.iter().map(|&example| examples[example])).concat()
    }
}
