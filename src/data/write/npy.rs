//! `.npy` files of `f32`.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::data::Transform;
use crate::{Error, Result, Shape, atomic};

pub struct NpyFile {
    file: BufWriter<atomic::File>,
    path: PathBuf,
    shape: Shape,
    transform: Transform,
}

impl NpyFile {
    pub fn new(path: &Path, rows: usize, shape: Shape, transform: &Transform) -> Result<Self> {
        let dims: Vec<String> = shape.dims().iter().map(usize::to_string).collect();
        let order = if cfg!(target_endian = "big") { '>' } else { '<' };
        let text =
            format!("{{'descr': '{order}f4', 'fortran_order': False, 'shape': ({rows}, {}), }}", dims.join(", "));
        // The values begin at a multiple of 64 bytes, after ten bytes of preamble, the text and a line feed.
        let length = (10 + text.len() + 1).next_multiple_of(64) - 10;
        let text = format!("{text:0$}\n", length - 1);
        let header = [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], text.as_bytes()].concat();
        let mut file = BufWriter::with_capacity(1 << 18, atomic::open(path)?);
        file.write_all(&header).map_err(Error::io(path))?;
        Ok(Self { file, path: path.into(), shape, transform: transform.clone() })
    }

    pub fn write(&mut self, row: &[f32]) -> Result<()> {
        let mut row = row.to_vec();
        self.transform.undo(self.shape, &mut row);
        self.file.write_all(bytemuck::cast_slice(&row)).map_err(Error::io(&self.path))
    }

    pub fn finish(self) -> Result<()> {
        let file = self.file.into_inner().map_err(|failure| failure.into_error());
        file.and_then(atomic::commit).map_err(Error::io(&self.path))
    }
}
