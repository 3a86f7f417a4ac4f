//! A file's bytes, unpacked if it is gzip, and the format that they begin with.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::{fault, images};
use crate::{Error, Result};

/// An open file.
pub struct Stream {
    pub reader: Box<dyn Read>,
    /// The size on disk.
    pub file_bytes: u64,
    pub gzip: bool,
}

impl Stream {
    pub fn open(path: &Path) -> Result<Self> {
        // Checked first because opening a pipe may block, and it could not be read twice.
        let metadata = path.metadata().map_err(Error::io(path))?;
        if !metadata.is_file() {
            return Err(fault(path, "this is not a regular file"));
        }
        let mut file = BufReader::new(File::open(path).map_err(Error::io(path))?);
        let gzip = file.fill_buf().map_err(Error::io(path))?.starts_with(&[0x1f, 0x8b]);
        let reader: Box<dyn Read> = if gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        Ok(Self { reader, file_bytes: metadata.len(), gzip })
    }
}

/// For `map_err`: tells damaged contents from a failure of the system.
pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        _ if cause.raw_os_error().is_some() => Error::io(path)(cause),
        io::ErrorKind::UnexpectedEof => fault(path, "the file is cut short"),
        _ => fault(path, format_args!("the file is damaged: {cause}")),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Idx,
    Npy,
    Npz,
    Images,
    Table,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() || images::has_image_extension(path) {
            return Ok(Self::Images);
        }
        let mut start = Vec::new();
        Stream::open(path)?.reader.take(6).read_to_end(&mut start).map_err(unreadable(path))?;
        let named = |extension: &str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
        match start[..] {
            [] => Err(fault(path, "the file is empty")),
            _ if ["xlsx", "xls", "ods"].into_iter().any(named) => {
                Err(fault(path, "this is a workbook; save its sheet as \"CSV UTF-8\""))
            }
            [0x93, b'N', b'U', b'M', b'P', b'Y'] => Ok(Self::Npy),
            [b'P', b'K', 3 | 5, 4 | 6, ..] => Ok(Self::Npz),
            [0, 0, 0x08..=0x0e, ..] => Ok(Self::Idx),
            _ if named("npy") || named("npz") => Err(fault(path, "the file does not begin as NumPy's files do")),
            _ => Ok(Self::Table),
        }
    }
}
