//! Open Image Denoise's tensor archive: the values, and then a table that says where each tensor's are.

use half::f16;

use crate::shape::count_of;
use crate::{Array, Error, Result, Weights};

const MAGIC: [u8; 2] = 0x41d7u16.to_le_bytes();
const MAJOR_VERSION: u8 = 2;

pub(super) fn read(file: &[u8]) -> Result<Weights> {
    if file.starts_with(b"version https://git-lfs") {
        return Err(Error::Model("this is a Git LFS pointer, not the weights; fetch them with `git lfs pull`".into()));
    }
    let mut header = Cursor(file.strip_prefix(&MAGIC).ok_or_else(|| Error::Model("this is no .tza file".into()))?);
    let version = header.number::<2>()? as u8;
    if version != MAJOR_VERSION {
        return Err(Error::Model(format!("this is a .tza file of version {version}, not {MAJOR_VERSION}")));
    }
    let from = |offset: usize| file.get(offset..).map(Cursor).ok_or_else(damaged);
    let (mut table, mut weights) = (from(header.number::<8>()?)?, Weights::new());
    // Tensors do not overlap, so together they are no larger than the file.
    let mut room = file.len();
    for _ in 0..table.number::<4>()? {
        let name = table.number::<2>().and_then(|length| table.take(length))?;
        let rank = table.number::<1>()?;
        let dims = (0..rank).map(|_| table.number::<4>()).collect::<Result<Vec<_>>>()?;
        let size = match (table.take(rank)?, table.take(1)?) {
            (b"oihw" | b"x", b"h") => 2,
            (b"oihw" | b"x", b"f") => 4,
            _ => return Err(damaged()),
        };
        let length = count_of(&dims).saturating_mul(size);
        room = room.checked_sub(length).ok_or_else(damaged)?;
        let values = match (from(table.number::<8>()?)?.take(length)?, size) {
            (bytes, 2) => bytes.as_chunks().0.iter().map(|&half| f16::from_le_bytes(half).to_f32()).collect(),
            (bytes, _) => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        };
        weights.insert(String::from_utf8_lossy(name).into(), Array::new(dims, values).map_err(|_| damaged())?);
    }
    Ok(weights)
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(damaged)
    }

    /// A little-endian number of `BYTES` bytes.
    fn number<const BYTES: usize>(&mut self) -> Result<usize> {
        Ok(self
            .take(BYTES)?
            .iter()
            .rev()
            .fold(0, |number: usize, &byte| number.saturating_mul(256) | usize::from(byte)))
    }
}

fn damaged() -> Error {
    Error::Model("the .tza file is damaged or cut short".into())
}
