//! `.npy` files.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use super::Destination;
use crate::data::Scale;
use crate::output::NewFile;
use crate::{Error, Result, Shape};

pub struct NpyFile {
    file: BufWriter<NewFile>,
    path: PathBuf,
    shape: Shape,
    /// Those that are still to be undone.
    scales: Vec<Scale>,
    takes_integers: bool,
}

impl NpyFile {
    pub fn new(to: &Destination, rows: usize, shape: Shape, scales: Vec<Scale>) -> Result<Self> {
        let header = header(if to.takes_integers { "i4" } else { "f4" }, &[vec![rows], shape.dims()].concat());
        let (mut file, path) = (BufWriter::with_capacity(1 << 18, to.begin()?), &to.path);
        file.write_all(&header).map_err(Error::io(path))?;
        Ok(Self { file, path: path.into(), shape, scales, takes_integers: to.takes_integers })
    }

    pub fn write(&mut self, row: &[f32]) -> Result<()> {
        if self.takes_integers {
            let whole = Vec::from_iter(row.iter().map(|&value| value as i32));
            return self.file.write_all(bytemuck::cast_slice(&whole)).map_err(Error::io(&self.path));
        }
        let mut row = row.to_vec();
        Scale::map_all(&self.scales, self.shape.values(), &mut row, Scale::undo);
        self.file.write_all(bytemuck::cast_slice(&row)).map_err(Error::io(&self.path))
    }

    pub fn finish(self) -> Result<()> {
        self.file.into_inner().map_err(|failure| Error::io(&self.path)(failure.into_error()))?.commit()
    }
}

/// What stands before the values, which are native-endian and of NumPy's `kind`.
pub fn header(kind: &str, dims: &[usize]) -> Vec<u8> {
    let extents = Vec::from_iter(dims.iter().map(usize::to_string)).join(", ") + if dims.len() == 1 { "," } else { "" };
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let text = format!("{{'descr': '{order}{kind}', 'fortran_order': False, 'shape': ({extents}), }}");
    // The values begin at a multiple of 64 bytes, after ten bytes of preamble, the text and a line feed.
    let length = (10 + text.len() + 1).next_multiple_of(64) - 10;
    let text = format!("{text:0$}\n", length - 1);
    [b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], text.as_bytes()].concat()
}
