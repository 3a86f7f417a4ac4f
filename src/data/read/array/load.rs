//! Brings an array file into a store in which each row's values lie together.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use super::header::Header;
use crate::data::read::bytes::{Format, Stream, unreadable};
use crate::data::read::in_memory::Content;
use crate::data::read::store::{MEMORY_BYTES, Store};
use crate::data::read::{Request, fault, limits, listed};
use crate::{Error, Result};

/// Deflate cannot pack tighter than this.
const BEST_PACKING: u64 = 1032;
/// How much of a Fortran array is reordered at a time.
const BLOCK_BYTES: usize = 64 << 20;

/// An array whose rows follow each other. Within a row, `header.fortran` still tells the order.
pub struct Loaded {
    pub header: Header,
    pub store: Store,
}

/// The array that a request is for.
pub struct Chosen<'a> {
    request: Request<'a>,
    /// Its name in an archive, and those of all arrays there.
    pub name: Option<String>,
    pub names: Vec<String>,
}

impl<'a> Chosen<'a> {
    /// See [`choose`] for `usual`.
    pub fn new(request: Request<'a>, usual: &[&str]) -> Result<Self> {
        let names = if request.in_memory.is_some() { Vec::new() } else { array_names(request.path)? };
        let name = choose(request.path, &names, request.settings.array.as_deref(), usual)?.map(String::from);
        Ok(Self { request, name, names })
    }

    /// Reads no more than the header.
    pub fn header(&self) -> Result<Header> {
        let path = self.request.path;
        match (self.request.content(), &self.name) {
            (Some(Content::Array(header, _)), _) => Ok(header.clone()),
            (_, Some(name)) => Header::read(
                path,
                &mut archive(path)?.by_name(&format!("{name}.npy")).map_err(|cause| unreadable(path)(cause.into()))?,
            ),
            (_, None) => Header::read(path, &mut Stream::open(path)?.reader),
        }
    }

    pub fn load(&self) -> Result<Loaded> {
        match self.request.content() {
            Some(Content::Array(header, bytes)) => {
                Ok(Loaded { header: header.clone(), store: Store::Shared(bytes.clone()) })
            }
            _ => load(self.request.path, self.name.as_deref()),
        }
    }
}

/// Loads an IDX or `.npy` file, or the array `name` of a `.npz` file.
pub fn load(path: &Path, name: Option<&str>) -> Result<Loaded> {
    let Stream { mut reader, file_bytes, gzip } = Stream::open(path)?;
    let (header, store) = if let Some(name) = name {
        let mut archive = archive(path)?;
        let entry = archive.by_name(&format!("{name}.npy"));
        let mut entry = entry.map_err(|cause| unreadable(path)(cause.into()))?;
        let header = Header::read(path, &mut entry)?;
        let store = unpack(path, &header, &mut entry, file_bytes)?;
        (header, store)
    } else {
        let header = Header::read(path, &mut reader)?;
        let (stated, held) = (header.value_bytes(), file_bytes.saturating_sub(header.start));
        if !gzip && stated != held {
            let cause = if stated > held { "the file is cut short" } else { "the file is too long" };
            let dims = &header.dims;
            return Err(fault(path, format_args!("{cause}: {dims:?} takes {stated} bytes, and it has {held}")));
        }
        let store = if gzip || stated <= MEMORY_BYTES {
            unpack(path, &header, &mut reader, file_bytes)?
        } else {
            Store::File { file: File::open(path).map_err(Error::io(path))?, start: header.start, path: path.into() }
        };
        (header, store)
    };
    let store = if header.fortran { gather_rows(&header, &store, BLOCK_BYTES)? } else { store };
    Ok(Loaded { header, store })
}

fn archive(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    let file = File::open(path).map_err(unreadable(path))?;
    ZipArchive::new(BufReader::new(file)).map_err(|cause| unreadable(path)(cause.into()))
}

/// The sorted names of a `.npz` file's arrays; none for another format.
pub fn array_names(path: &Path) -> Result<Vec<String>> {
    if Format::of(path)? != Format::Npz {
        return Ok(Vec::new());
    }
    let archive = archive(path)?;
    let mut names =
        Vec::from_iter(archive.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.to_owned())));
    names.sort();
    if names.is_empty() { Err(fault(path, "this archive holds no .npy arrays; unpack it first")) } else { Ok(names) }
}

/// Picks the array that was `asked` for, or the only one, or the first that has a `usual` name.
pub fn choose<'a>(path: &Path, names: &'a [String], asked: Option<&str>, usual: &[&str]) -> Result<Option<&'a str>> {
    let found = match (names, asked) {
        ([], _) => return Ok(None),
        (_, Some(asked)) => names.iter().find(|name| *name == asked),
        ([only], None) => Some(only),
        _ => usual.iter().find_map(|usual| names.iter().find(|name| name.eq_ignore_ascii_case(usual))),
    };
    let unclear = || fault(path, format_args!("set `data.array` to one of its arrays: {}", listed(names)));
    found.map(|name| Some(name.as_str())).ok_or_else(unclear)
}

/// Copies exactly the stated values. Reading on to the end makes the unpacker verify its checksum.
fn unpack(path: &Path, header: &Header, reader: &mut dyn Read, file_bytes: u64) -> Result<Store> {
    let mut left = header.value_bytes();
    limits::check(path, "unpacked bytes", left, limits::UNPACKED_BYTES)?;
    if left > file_bytes.saturating_mul(BEST_PACKING) {
        return Err(fault(path, format_args!("the file is cut short: it cannot hold the shape {:?}", header.dims)));
    }
    let mut store = Store::for_bytes(left)?;
    let mut buffer = vec![0; left.min(1 << 20) as usize];
    while left > 0 {
        buffer.truncate(left.min(1 << 20) as usize);
        reader.read_exact(&mut buffer).map_err(unreadable(path))?;
        store.append(&buffer)?;
        left -= buffer.len() as u64;
    }
    match io::copy(&mut reader.take(1), &mut io::sink()).map_err(unreadable(path))? {
        0 => Ok(store),
        _ => Err(fault(path, format_args!("the file is too long for the shape {:?}", header.dims))),
    }
}

/// Transposes `[values, rows]` to `[rows, values]`, a block of rows at a time.
fn gather_rows(header: &Header, columns: &Store, block_bytes: usize) -> Result<Store> {
    let (rows, row_bytes, size) = (header.dims[0], header.row_bytes(), header.element.bytes);
    let block_rows = (block_bytes / row_bytes).max(1);
    let mut store = Store::for_bytes(header.value_bytes())?;
    for first in (0..rows).step_by(block_rows) {
        let count = block_rows.min(rows - first);
        let (mut block, mut column) = (vec![0; count * row_bytes], vec![0; count * size]);
        for value in 0..row_bytes / size {
            columns.read((value as u64 * rows as u64 + first as u64) * size as u64, &mut column)?;
            for (row, bytes) in block.chunks_exact_mut(row_bytes).zip(column.chunks_exact(size)) {
                row[value * size..][..size].copy_from_slice(bytes);
            }
        }
        store.append(&block)?;
    }
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::super::element::{Element, Kind};
    use super::*;

    #[test]
    fn fortran_rows_are_gathered_across_blocks() {
        let header = Header { element: Element::native(Kind::Unsigned, 1), dims: vec![3, 2], fortran: true, start: 0 };
        let mut rows = [0; 6];
        gather_rows(&header, &Store::Memory(vec![1, 3, 5, 2, 4, 6]), 4).unwrap().read(0, &mut rows).unwrap();
        assert_eq!(rows, [1, 2, 3, 4, 5, 6]);
    }
}
