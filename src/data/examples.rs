//! Data sets that need no file.

use std::ops::Deref;
use std::sync::Arc;

use super::{Dataset, Encoding, Scale};
use crate::{Array, Error, Result, Shape};

/// Examples held in memory.
#[derive(Clone, Debug)]
pub struct Examples {
    shape: Shape,
    values: Values,
    len: usize,
    has_missing: bool,
}

#[derive(Clone, Debug)]
enum Values {
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

impl Examples {
    /// Whole examples of `shape`, one after another, in the data's own units. They must be finite.
    pub fn from_floats(shape: Shape, values: Vec<f32>) -> Result<Self> {
        Self::floats(shape, values, |value| !value.is_finite())
    }

    /// As [`from_floats`](Self::from_floats), but NaN marks a missing value, which losses leave out.
    pub fn with_missing(shape: Shape, values: Vec<f32>) -> Result<Self> {
        Self::floats(shape, values, f32::is_infinite)
    }

    /// Whole examples of `shape`, one after another. The model sees each byte divided by 255.
    pub fn from_bytes(shape: Shape, values: Vec<u8>) -> Result<Self> {
        Ok(Self { shape, len: whole_examples(shape, values.len())?, values: Values::Bytes(values), has_missing: false })
    }

    /// The rows of an array shaped `[N, D]`, `[N, H, W]` or `[N, C, H, W]`.
    pub fn from_array(array: Array) -> Result<Self> {
        let shape = match *array.dims() {
            [_, features] => Shape::Features(features),
            [_, height, width] => Shape::image(1, height, width),
            [_, channels, height, width] => Shape::image(channels, height, width),
            ref dims => {
                return Err(Error::Data(format!("examples are [N, D], [N, H, W] or [N, C, H, W], not {dims:?}")));
            }
        };
        Self::from_floats(shape, array.into_values())
    }

    fn floats(shape: Shape, values: Vec<f32>, refused: impl Fn(f32) -> bool) -> Result<Self> {
        let len = whole_examples(shape, values.len())?;
        if let Some(index) = values.iter().position(|&value| refused(value)) {
            let (row, value) = (index / shape.values(), values[index]);
            return Err(Error::Data(format!("row {row} holds {value}; every value must be finite")));
        }
        let has_missing = values.iter().any(|value| value.is_nan());
        Ok(Self { shape, len, values: Values::Floats(values), has_missing })
    }
}

fn whole_examples(shape: Shape, values: usize) -> Result<usize> {
    match values.checked_rem(shape.values()) {
        Some(0) => Ok(values / shape.values()),
        _ => Err(Error::Data(format!("{values} values are no whole number of examples of the shape {shape}"))),
    }
}

/// Refuses a call of [`Dataset::read`] that breaks its terms.
pub(super) fn check_read(data: &impl Dataset, row: usize, out: &[u8]) -> Result<()> {
    let (len, bytes) = (data.len(), data.shape().values() * data.encoding().bytes());
    if row < len && out.len() == bytes {
        return Ok(());
    }
    Err(Error::Data(format!("cannot read row {row} into {} bytes: there are {len} rows of {bytes}", out.len())))
}

impl Dataset for Examples {
    fn len(&self) -> usize {
        self.len
    }

    fn shape(&self) -> Shape {
        self.shape
    }

    fn encoding(&self) -> Encoding {
        match self.values {
            Values::Bytes(_) => Encoding::Byte,
            Values::Floats(_) => Encoding::Float,
        }
    }

    fn has_missing(&self) -> bool {
        self.has_missing
    }

    fn is_fixed(&self) -> bool {
        true
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        check_read(self, row, out)?;
        let bytes = match &self.values {
            Values::Bytes(bytes) => bytes,
            Values::Floats(floats) => bytemuck::cast_slice(floats),
        };
        crate::threads::copy(out, &bytes[row * out.len()..][..out.len()]);
        Ok(())
    }
}

/// Chosen rows of another data set, which it holds by reference, `Arc` or `Box`.
#[derive(Clone, Debug)]
pub struct Subset<D> {
    whole: D,
    rows: Vec<usize>,
}

impl<D: Deref<Target: Dataset>> Subset<D> {
    /// These `rows` of `whole`, in this order.
    pub fn new(whole: D, rows: Vec<usize>) -> Result<Self> {
        match rows.iter().find(|&&row| row >= whole.len()) {
            Some(&row) => Err(no_row(row, whole.len())),
            None => Ok(Self { whole, rows }),
        }
    }

    /// Where each row lies in the whole.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }

    fn place(&self, row: usize) -> Result<usize> {
        self.rows.get(row).copied().ok_or_else(|| no_row(row, self.rows.len()))
    }
}

fn no_row(row: usize, len: usize) -> Error {
    Error::Data(format!("there is no row {row} among {len}"))
}

impl<D: Deref<Target: Dataset> + Send + Sync> Dataset for Subset<D> {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn shape(&self) -> Shape {
        self.whole.shape()
    }

    fn encoding(&self) -> Encoding {
        self.whole.encoding()
    }

    fn has_missing(&self) -> bool {
        self.whole.has_missing()
    }

    fn scales(&self) -> &[Scale] {
        self.whole.scales()
    }

    fn is_fixed(&self) -> bool {
        self.whole.is_fixed()
    }

    #[cfg(feature = "files")]
    fn windows(&self) -> Option<super::Windows> {
        self.whole.windows().map(|windows| windows.pick(&self.rows))
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        self.whole.read(self.place(row)?, draw, out)
    }

    fn read_f64(&self, row: usize, draw: u64, out: &mut [f64]) -> Result<()> {
        self.whole.read_f64(self.place(row)?, draw, out)
    }

    fn text(&self, row: usize) -> Option<&str> {
        self.whole.text(*self.rows.get(row)?)
    }
}

/// Another data set over and over, up to a length. Each epoch starts at another row, so that none is favoured.
pub(crate) struct Cycled {
    pub whole: Arc<dyn Dataset>,
    pub len: usize,
}

impl Dataset for Cycled {
    fn len(&self) -> usize {
        self.len
    }

    fn shape(&self) -> Shape {
        self.whole.shape()
    }

    fn encoding(&self) -> Encoding {
        self.whole.encoding()
    }

    fn has_missing(&self) -> bool {
        self.whole.has_missing()
    }

    fn scales(&self) -> &[Scale] {
        self.whole.scales()
    }

    fn read(&self, row: usize, draw: u64, out: &mut [u8]) -> Result<()> {
        let rows = self.whole.len().max(1);
        self.whole.read((row + (draw % rows as u64) as usize) % rows, draw, out)
    }
}
