//! Outputs for codes that no example has: drawn at random, or lying between two others.

use super::Autoencoder;
use super::collect;
use crate::data::{Dataset, Examples, Subset};
use crate::{Array, Error, Random, Result, Shape};

/// Sets the samples' random numbers apart from every other use of the seed.
const SAMPLES: u64 = u64::from_be_bytes(*b"samples\0");
/// Codes are drawn about this many values at a time.
const VALUES_AT_ONCE: usize = 1 << 22;

impl Autoencoder {
    /// The outputs of a variational model for `count` codes from the standard normal distribution.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Array> {
        collect(count, |sink| self.sample_into(count, seed, sink))
    }

    /// As [`sample`](Self::sample), handing `sink` some rows at a time.
    pub fn sample_into(&self, count: usize, seed: u64, mut sink: impl FnMut(Array) -> Result<()>) -> Result<()> {
        self.check_samples()?;
        let (width, mut random) = (self.model.architecture().code().values(), Random::new(seed, SAMPLES));
        let together = VALUES_AT_ONCE.div_ceil(width);
        (0..count).step_by(together).try_for_each(|first| {
            let codes = Array::from_fn([together.min(count - first), width], || random.normal());
            self.decode_into(&Examples::from_array(codes)?, &mut sink)
        })
    }

    /// Refuses a model that cannot be sampled.
    pub(crate) fn check_samples(&self) -> Result<()> {
        if !self.model.architecture().is_variational() {
            return Err(Error::Model(
                "nothing says how this model's codes are distributed, so none can be drawn; train it with \
                 `variational = true`"
                    .into(),
            ));
        }
        self.model.architecture().require_decodable()
    }

    /// The outputs for `steps` evenly spaced codes, from that of one of the two `rows` of `data` to that of the other.
    pub fn walk(&self, data: &dyn Dataset, rows: [usize; 2], steps: usize) -> Result<Array> {
        let ends = self.encode(&Subset::new(data, rows.into())?)?;
        let (from, to) = ends.values().split_at(ends.values().len() / 2);
        let shares = (0..steps).map(|step| step as f32 / (steps - 1).max(1) as f32);
        let codes = shares.flat_map(|share| from.iter().zip(to).map(move |(from, to)| from + (to - from) * share));
        self.decode(&Examples::from_floats(
            Shape::try_from(ends.dims()[1..].to_vec()).map_err(Error::Data)?,
            codes.collect(),
        )?)
    }
}
