//! A file's bytes, unpacked if it is gzip, the format that they begin with, and their text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::listing::has_image_extension;
use super::{fault, limits};
use crate::{Error, Result};

/// Gzip may unpack to this many times its size, or to `FREE_BYTES`.
const PACKING: u64 = 500;
const FREE_BYTES: u64 = 16 << 20;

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

/// A text file, with UTF-16 turned into UTF-8.
pub fn decoded(path: &Path) -> Result<Stream> {
    let stream = Stream::open(path)?;
    let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream.reader);
    Ok(Stream { reader: Box::new(reader), ..stream })
}

/// The file's text, with line feeds for all line ends. `saved_as` names the right form of it in a message.
pub fn text(path: &Path, saved_as: &str) -> Result<String> {
    let stream = decoded(path)?;
    limits::check(path, "bytes", stream.file_bytes, limits::TEXT_BYTES)?;
    let limit = stream.file_bytes.saturating_mul(PACKING).clamp(FREE_BYTES, limits::TEXT_BYTES);
    let mut bytes = Vec::new();
    stream.reader.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable(path))?;
    limits::check(path, "or more unpacked bytes", bytes.len() as u64, limit)?;
    if bytes.contains(&0) {
        let kinds = "an IDX, .npy or .npz file, an image, or text in UTF-8 or in UTF-16 with a byte-order mark";
        return Err(fault(path, format_args!("it holds NUL characters, so it is not {kinds}")));
    }
    let text = String::from_utf8(bytes).map_err(|cause| {
        let line = 1 + cause.as_bytes()[..cause.utf8_error().valid_up_to()].iter().filter(|&&b| b == b'\n').count();
        fault(path, format_args!("line {line} is not UTF-8; save it as {saved_as}"))
    })?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// The extension in lower case, after any `.gz` is taken off.
pub fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.').map_or("", |(_, extension)| extension).into()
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
        if path.is_dir() || has_image_extension(path) {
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
