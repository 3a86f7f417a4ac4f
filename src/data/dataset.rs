//! The one way in which the engine reads examples.

use super::Scale;
use crate::{Result, Shape};

/// How a [`Dataset`] hands over its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// One byte a value, divided by 255 on the device.
    Byte,
    /// Native-endian `f32`.
    Float,
}

impl Encoding {
    /// Bytes in one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::Byte => 1,
            Self::Float => 4,
        }
    }
}

/// Examples of one shape that can be read in any order.
///
/// Values are in the data's own units, with pixels in [0, 1], unless [`scales`](Self::scales) says otherwise. Whatever
/// takes a model and a data set brings the values to that model's units.
///
/// The engine reads a batch at a time, so the data need not fit in the host's memory or the device's. It may read
/// several rows at once, from several threads.
pub trait Dataset: Send + Sync {
    /// The number of examples.
    fn len(&self) -> usize;

    /// Whether there are no examples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The shape of each example.
    fn shape(&self) -> Shape;

    /// The form in which [`read`](Self::read) writes values.
    fn encoding(&self) -> Encoding;

    /// Whether NaN marks missing values. The model sees those as 0, and losses and errors leave them out.
    fn has_missing(&self) -> bool {
        false
    }

    /// The scaling that its values have been through already: one for each channel or value, one for all, or none.
    fn scales(&self) -> &[Scale] {
        &[]
    }

    /// Whether each row is the same whenever it is read, at every `draw`. Training may then read the rows once, and
    /// keep them on the device.
    fn is_fixed(&self) -> bool {
        false
    }

    /// Its examples as windows over a time series, if that is what they are. Training then holds out the latest.
    #[cfg(feature = "files")]
    fn windows(&self) -> Option<super::Windows> {
        None
    }

    /// Writes example `row` to `out` in channel, height, width order. `out` has exactly its size, at any alignment.
    ///
    /// A data set that varies its examples, such as random patches, must depend on `row` and `draw` alone. Training
    /// passes a new `draw` each epoch, the same to inputs and targets; everything else passes 0.
    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()>;

    /// The same as [`read`](Self::read), with all the digits that the source has. Scaling starts from these.
    fn read_f64(&self, row: usize, draw: u64, out: &mut [f64]) -> Result<()> {
        widen(self, row, draw, out)
    }

    /// The text of example `row`, if the examples are documents. An index keeps its words, to search by them too.
    fn text(&self, _row: usize) -> Option<&str> {
        None
    }

    /// Example `row` as numbers, with NaN for a missing one.
    fn values(&self, row: usize) -> Result<Vec<f32>> {
        let mut bytes = vec![0; self.shape().values() * self.encoding().bytes()];
        self.read(row, 0, &mut bytes)?;
        Ok(match self.encoding() {
            Encoding::Byte => bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect(),
            Encoding::Float => bytemuck::pod_collect_to_vec(&bytes),
        })
    }
}

/// What [`Dataset::read`] gives, as `f64`.
pub(super) fn widen(data: &(impl Dataset + ?Sized), row: usize, draw: u64, out: &mut [f64]) -> Result<()> {
    let mut bytes = vec![0; out.len() * data.encoding().bytes()];
    data.read(row, draw, &mut bytes)?;
    match data.encoding() {
        Encoding::Byte => out.iter_mut().zip(bytes).for_each(|(to, byte)| *to = (f32::from(byte) / 255.0).into()),
        Encoding::Float => {
            out.iter_mut().zip(bytes.as_chunks().0).for_each(|(to, &value)| *to = f32::from_ne_bytes(value).into());
        }
    }
    Ok(())
}
