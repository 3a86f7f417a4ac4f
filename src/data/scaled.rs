//! Any data set in a model's units.

use std::ops::Deref;
use std::sync::Arc;

use super::dataset::widen;
use super::examples::check_read;
use super::{Dataset, Encoding, Scale, Transform};
use crate::{Error, Result, Shape};

/// Another data set, held by reference, `Arc` or `Box`, under a model's scales. [`Transform::scaled`] makes one.
#[derive(Clone, Debug)]
pub struct Scaled<D> {
    source: D,
    scales: Vec<Scale>,
    /// Whether the source's values are under these scales already.
    is_ready: bool,
    in_f64: bool,
}

impl Transform {
    /// `data` in the model's units, whatever scaling it has been through.
    ///
    /// A model that stores no preprocessing knows nothing of units, and takes any data as it is.
    pub fn scaled<D: Deref<Target: Dataset>>(&self, data: D) -> Scaled<D> {
        let scales = if *self == Self::default() { data.scales() } else { &self.scales }.to_vec();
        Scaled { is_ready: data.scales() == scales, source: data, scales, in_f64: self.in_f64 }
    }

    /// The same for shared data.
    pub(crate) fn shared(&self, data: Arc<dyn Dataset>) -> Arc<dyn Dataset> {
        let scaled = self.scaled(data);
        if scaled.is_ready { scaled.source } else { Arc::new(scaled) }
    }

    /// `data`, whose values are in the model's units already, marked as such.
    pub(crate) fn marked<D: Deref<Target: Dataset>>(&self, data: D) -> Scaled<D> {
        Scaled { source: data, scales: self.scales.clone(), is_ready: true, in_f64: self.in_f64 }
    }
}

impl<D: Deref<Target: Dataset> + Send + Sync> Dataset for Scaled<D> {
    fn len(&self) -> usize {
        self.source.len()
    }

    fn shape(&self) -> Shape {
        self.source.shape()
    }

    fn encoding(&self) -> Encoding {
        if self.is_ready { self.source.encoding() } else { Encoding::Float }
    }

    fn has_missing(&self) -> bool {
        self.source.has_missing()
    }

    fn scales(&self) -> &[Scale] {
        &self.scales
    }

    fn is_fixed(&self) -> bool {
        self.source.is_fixed()
    }

    fn text(&self, row: usize) -> Option<&str> {
        self.source.text(row)
    }

    #[cfg(feature = "files")]
    fn windows(&self) -> Option<super::Windows> {
        self.source.windows().filter(|_| self.is_ready)
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        if self.is_ready {
            return self.source.read(row, draw, out);
        }
        check_read(self, row, out)?;
        let mut values = vec![0.0; self.shape().values()];
        if !values.len().is_multiple_of(self.scales.len().max(1)) {
            let count = self.scales.len();
            return Err(Error::Data(format!("the model's {count} scales do not fit examples of {}", self.shape())));
        }
        match self.in_f64 {
            true => self.source.read_f64(row, draw, &mut values)?,
            false => widen(&*self.source, row, draw, &mut values)?,
        }
        for (scales, map) in [(self.source.scales(), Scale::undo as fn(_, _) -> _), (&self.scales, Scale::apply)] {
            for (run, scale) in Scale::runs(scales, values.len(), &mut values) {
                run.iter_mut().for_each(|value| *value = map(scale, *value));
            }
        }
        if values.iter().any(|&value| (value as f32).is_infinite()) {
            return Err(Error::Data(format!("row {row} is too large for 32-bit floats once scaled as in training")));
        }
        out.as_chunks_mut().0.iter_mut().zip(values).for_each(|(to, value)| *to = (value as f32).to_ne_bytes());
        Ok(())
    }
}
