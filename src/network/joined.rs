//! Joins results that come some rows at a time.

use crate::{Array, Error, Result, memory, threads};

/// The first rows of `count`.
pub(super) struct Joined {
    count: usize,
    dims: Vec<usize>,
    values: Vec<f32>,
}

impl Joined {
    pub fn new(count: usize) -> Self {
        Self { count, dims: vec![0], values: Vec::new() }
    }

    pub fn push(&mut self, rows: Array) -> Result<()> {
        let (count, done, row_values) = (self.count, self.dims[0], rows.dims()[1..].iter().product::<usize>());
        self.dims = [&[done + rows.dims()[0]], &rows.dims()[1..]].concat();
        if done == 0 && self.dims[0] == count {
            self.values = rows.into_values();
            return Ok(());
        } else if done == 0 {
            self.values = memory::zeroed_rows(count, row_values)?;
        }
        let own = self.values.get_mut(done * row_values..self.dims[0] * row_values);
        let own = own.ok_or_else(|| Error::Data(format!("there are more than {count} results")))?;
        threads::copy(bytemuck::cast_slice_mut(own), bytemuck::cast_slice(rows.values()));
        Ok(())
    }

    pub fn finish(self) -> Result<Array> {
        Array::new(self.dims, self.values)
    }
}

/// Joins the `count` rows that `run` gives its sink.
pub(crate) fn collect(
    count: usize,
    run: impl FnOnce(&mut dyn FnMut(Array) -> Result<()>) -> Result<()>,
) -> Result<Array> {
    let mut all = Joined::new(count);
    run(&mut |rows| all.push(rows))?;
    all.finish()
}
