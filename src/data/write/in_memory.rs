//! An array that takes the place of a `.npy` file.

use std::sync::OnceLock;

use crate::data::Scale;
use crate::{Array, Result, Shape, memory, threads};

pub struct NewArray<'a> {
    slot: &'a OnceLock<Array>,
    values: Vec<f32>,
    shape: Shape,
    /// Those that are still to be undone.
    scales: Vec<Scale>,
}

impl<'a> NewArray<'a> {
    pub fn new(slot: &'a OnceLock<Array>, rows: usize, shape: Shape, scales: Vec<Scale>) -> Result<Self> {
        Ok(Self { slot, values: memory::zeroed_rows(rows, shape.values())?, shape, scales })
    }

    /// Writes whole rows, from the row `first` on.
    pub fn write(&mut self, first: usize, rows: &[f32]) {
        let (width, scales) = (self.shape.values(), &self.scales);
        let piece = (threads::PIECE_BYTES / 4).next_multiple_of(width);
        let pieces = self.values[first * width..][..rows.len()].chunks_mut(piece).zip(rows.chunks(piece));
        threads::for_each_piece(pieces, |(to, from)| {
            threads::copy(bytemuck::cast_slice_mut(to), bytemuck::cast_slice(from));
            Scale::map_all(scales, width, to, Scale::undo);
        });
    }

    pub fn finish(self) -> Result<()> {
        let dims = [vec![self.values.len() / self.shape.values()], self.shape.dims()].concat();
        Array::new(dims, self.values).map(|array| _ = self.slot.set(array))
    }
}
