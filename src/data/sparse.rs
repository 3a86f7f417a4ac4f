//! Examples that are mostly zeros.

use super::examples::check_read;
use super::{Dataset, Encoding};
use crate::{Result, Shape};

/// Rows that store only their values other than zero, such as documents as bags of words.
#[derive(Clone, Debug)]
pub(crate) struct SparseRows {
    width: usize,
    /// Row `i` lies between `bounds[i]` and `bounds[i + 1]`.
    bounds: Vec<usize>,
    entries: Vec<(u32, f32)>,
}

impl SparseRows {
    /// Each row lists its columns, which must be under `width`, with their values.
    pub fn new(width: usize, rows: impl IntoIterator<Item = Vec<(u32, f32)>>) -> Self {
        let mut all = Self { width, bounds: vec![0], entries: Vec::new() };
        for row in rows {
            all.entries.extend(row);
            all.bounds.push(all.entries.len());
        }
        all
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[(u32, f32)]> {
        self.bounds.windows(2).map(|bounds| &self.entries[bounds[0]..bounds[1]])
    }
}

impl Dataset for SparseRows {
    fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    fn shape(&self) -> Shape {
        Shape::Features(self.width)
    }

    fn encoding(&self) -> Encoding {
        Encoding::Float
    }

    fn is_fixed(&self) -> bool {
        true
    }

    fn read(&self, row: usize, _draw: u64, out: &mut [u8]) -> Result<()> {
        check_read(self, row, out)?;
        out.fill(0);
        for &(column, value) in &self.entries[self.bounds[row]..self.bounds[row + 1]] {
            out[4 * column as usize..][..4].copy_from_slice(&value.to_ne_bytes());
        }
        Ok(())
    }
}
