//! Numbers on the host.

use std::collections::BTreeMap;

use crate::{Error, Result};

/// A dense row-major array of `f32`.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    dims: Vec<usize>,
    values: Vec<f32>,
}

/// A model's tensors by name, in PyTorch's shapes and order.
pub type Weights = BTreeMap<String, Array>;

impl Array {
    /// Wraps `values`, which must be as many as `dims` multiply to.
    pub fn new(dims: impl Into<Vec<usize>>, values: Vec<f32>) -> Result<Self> {
        let dims = dims.into();
        if dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim)) != Some(values.len()) {
            return Err(Error::Data(format!("{} values do not fill the shape {dims:?}", values.len())));
        }
        Ok(Self { dims, values })
    }

    /// An array whose values come from `value`, in order.
    pub fn from_fn(dims: impl Into<Vec<usize>>, value: impl FnMut() -> f32) -> Self {
        let dims = dims.into();
        let values = std::iter::repeat_with(value).take(dims.iter().product()).collect();
        Self { dims, values }
    }

    /// The extents, outermost first.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// All values, in row-major order.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// All values, for editing.
    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    /// Gives up the values.
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }

    /// The slices along the first axis: one example each.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(self.dims.iter().skip(1).product::<usize>().max(1))
    }
}
