//! Bytes that are read at any position, held in memory while they are few and in a file beyond that.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Error, Result, threads};

/// The most that a store keeps in memory.
pub const MEMORY_BYTES: u64 = 512 << 20;

/// Bytes that belong to the caller.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

pub enum Store {
    Memory(Vec<u8>),
    Shared(SharedBytes),
    File { file: File, start: u64, path: PathBuf },
}

impl Store {
    /// An empty store for `bytes` bytes. Nothing is reserved, since that figure may come from a damaged header.
    pub fn for_bytes(bytes: u64) -> Result<Self> {
        if bytes <= MEMORY_BYTES { Ok(Self::Memory(Vec::new())) } else { Self::temporary() }
    }

    /// The file has no name, so it goes away however the process ends.
    fn temporary() -> Result<Self> {
        let path = std::env::temp_dir();
        Ok(Self::File { file: tempfile::tempfile().map_err(Error::io(&path))?, start: 0, path })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Memory(held) => held.extend_from_slice(bytes),
            Self::Shared(held) => *self = Self::Memory([(**held).as_ref(), bytes].concat()),
            Self::File { file, path, .. } => file.write_all(bytes).map_err(Error::io(path))?,
        }
        Ok(())
    }

    /// Fills `out` from `offset`, which the caller keeps within what was stored.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Memory(_) | Self::Shared(_) => threads::copy(out, &self.bytes(offset, out.len())?),
            Self::File { file, start, path } => read_at(file, start + offset, out).map_err(Error::io(path))?,
        }
        Ok(())
    }

    /// `len` bytes from `offset` likewise, without a copy if they are in memory.
    pub fn bytes(&self, offset: u64, len: usize) -> Result<Cow<'_, [u8]>> {
        let held = match self {
            Self::Memory(held) => held,
            Self::Shared(held) => (**held).as_ref(),
            Self::File { .. } => {
                let mut bytes = vec![0; len];
                return self.read(offset, &mut bytes).map(|()| Cow::Owned(bytes));
            }
        };
        Ok(Cow::Borrowed(&held[offset as usize..][..len]))
    }
}

#[cfg(unix)]
fn read_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
fn read_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < out.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut out[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

#[cfg(not(any(unix, windows)))]
fn read_at(_: &File, _: u64, _: &mut [u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_store_goes_to_a_file_and_reads_back_from_any_position() {
        let mut store = Store::for_bytes(MEMORY_BYTES + 1).unwrap();
        assert!(matches!(store, Store::File { .. }));
        store.append(&[1, 2, 3]).unwrap();
        store.append(&[4, 5]).unwrap();
        let mut out = [0; 2];
        store.read(2, &mut out).unwrap();
        assert_eq!(out, [3, 4]);
        assert_eq!(*store.bytes(1, 3).unwrap(), [2, 3, 4]);
        assert!(store.read(4, &mut out).is_err());
    }
}
