//! A file's bytes, unpacked if it is gzip, the format that they begin with, and their text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::listing::has_image_extension;
use super::{fault, limits};
use crate::data::DataSettings;
use crate::{Error, Result};

/// So much of a file's start tells its format.
const START_BYTES: u64 = 1 << 13;

/// How the formats of data sets begin that `infer` does not know.
const FOREIGN: [(&[u8], &str); 11] = [
    (b"\x89HDF\r\n", "HDF5"),
    (b"ARROW1", "Arrow (Feather)"),
    (b"CDF", "NetCDF"),
    (b"MATLAB", "MATLAB"),
    (b"Obj\x01", "Avro"),
    (b"ORC", "ORC"),
    (b"RDX", "R data"),
    (b"$FL", "SPSS"),
    (b"<stata_dta>", "Stata"),
    (b"\x80\x04\x95", "Python pickle"),
    (b"\x80\x05\x95", "Python pickle"),
];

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

fn start(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    Stream::open(path)?.reader.take(START_BYTES).read_to_end(&mut start).map_err(unreadable(path))?;
    Ok(start)
}

/// All of a file that is text or a workbook.
pub fn whole(path: &Path) -> Result<Vec<u8>> {
    let stream = Stream::open(path)?;
    limits::check(path, "bytes", stream.file_bytes, limits::TEXT_BYTES)?;
    let (limit, mut bytes) = (limits::unpacked_text(stream.file_bytes), Vec::new());
    stream.reader.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable(path))?;
    limits::check(path, "or more unpacked bytes", bytes.len() as u64, limit)?;
    Ok(bytes)
}

/// A text file as UTF-8, unchecked.
pub fn decoded(path: &Path, settings: &DataSettings) -> Result<Stream> {
    let (stream, mut builder) = (Stream::open(path)?, DecodeReaderBytesBuilder::new());
    let reader = builder.encoding(Some(settings.text_encoding()?)).bom_override(true).build(stream.reader);
    Ok(Stream { reader: Box::new(reader), ..stream })
}

/// The file's text, with line feeds for all line ends. A byte-order mark goes before `data.encoding`.
pub fn text(path: &Path, settings: &DataSettings) -> Result<String> {
    if let Some(format) = foreign_format(&start(path)?) {
        return Err(fault(path, format_args!("its format is {format}, which is not read as a table or as text")));
    }
    let bytes = whole(path)?;
    let (text, encoding, is_malformed) = settings.text_encoding()?.decode(&bytes);
    if text.contains('\0') {
        let mend = "if it is UTF-16 without a byte-order mark, set `data.encoding = \"utf-16le\"`";
        return Err(fault(
            path,
            format_args!("it holds NUL characters, so it is neither text nor a known format; {mend}"),
        ));
    }
    let name = encoding.name();
    // Almost any bytes are text in a legacy encoding, which a model passes on to later files.
    if encoding != UTF_8 && encoding.is_ascii_compatible() && !bytes.is_ascii() && str::from_utf8(&bytes).is_ok() {
        let mend = "set `data.encoding = \"utf-8\"`";
        return Err(fault(path, format_args!("it is UTF-8, and would be garbled as {name}; {mend}")));
    }
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = 1 + before.matches('\n').count();
        let mend = "save it as UTF-8, or name its encoding, as in `data.encoding = \"windows-1252\"`";
        return Err(fault(path, format_args!("line {line} is not {name}; {mend}")));
    }
    limits::check(path, "bytes of text", text.len() as u64, limits::TEXT_BYTES)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() })
}

/// The name of a known binary format. Text may begin as one does, such as `BMI` as a bitmap, so it is ruled out first.
fn foreign_format(start: &[u8]) -> Option<String> {
    let is_binary = start.iter().any(|&byte| byte < 7) && Encoding::for_bom(start).is_none();
    if !is_binary && !start.starts_with(b"%PDF-") {
        return None;
    }
    let own = FOREIGN.iter().find(|(signature, _)| start.starts_with(signature)).map(|&(_, name)| name.to_owned());
    own.or_else(|| {
        Some(match infer::get(start)?.extension() {
            "heif" => "HEIC".into(),
            "sqlite" => "SQLite".into(),
            extension => extension.to_uppercase(),
        })
    })
}

/// Runs a decoder, and turns its panic on a damaged file into an error.
#[cfg(any(feature = "parquet", feature = "workbooks"))]
pub fn guarded<T>(path: &Path, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(fault(path, "the file is damaged, or has a form that its decoder fails on")))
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
        let start = start(path)?;
        let named = |extension: &str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension));
        match start[..] {
            [] => Err(fault(path, "the file is empty")),
            _ if TableFormat::from_start(path, &start) != TableFormat::Text => Ok(Self::Table),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Ok(Self::Npy),
            [b'P', b'K', 3 | 5, 4 | 6, ..] => Ok(Self::Npz),
            [0, 0, 0x08..=0x0e, ..] => Ok(Self::Idx),
            _ if named("npy") || named("npz") => Err(fault(path, "the file does not begin as NumPy's files do")),
            _ => Ok(Self::Table),
        }
    }
}

/// The kinds of [`Format::Table`].
#[derive(Clone, Copy, PartialEq)]
pub enum TableFormat {
    Text,
    Workbook,
    Parquet,
}

impl TableFormat {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(Self::from_start(path, &start(path)?))
    }

    /// Programs also save plain text under a workbook's name.
    fn from_start(path: &Path, start: &[u8]) -> Self {
        let is_named = ["xlsx", "xlsm", "xlsb", "xls", "ods"].contains(&extension(path).as_str());
        match start {
            // The first page or the footer follows, and begins with a control character.
            [b'P', b'A', b'R', b'1', 0x15, ..] => Self::Parquet,
            [b'P', b'A', b'R', b'1', ..] if extension(path) == "parquet" => Self::Parquet,
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] if is_named => Self::Workbook,
            _ if infer::doc::is_xlsx(start) || infer::odf::is_ods(start) => Self::Workbook,
            _ => Self::Text,
        }
    }
}
