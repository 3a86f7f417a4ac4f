//! The headers of IDX and `.npy` files.

use std::io::Read;
use std::path::Path;

use super::element::{Element, Kind};
use crate::data::read::bytes::unreadable;
use crate::data::read::{fault, limits, quoted};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Header {
    pub element: Element,
    /// At least one, and none is 0.
    pub dims: Vec<usize>,
    /// Whether the first axis varies fastest.
    pub fortran: bool,
    /// Where the values begin.
    pub start: u64,
}

impl Header {
    /// Reads either kind of header, and checks it against the limits.
    pub fn read(path: &Path, reader: &mut dyn Read) -> Result<Self> {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            reader.read_exact(&mut bytes).map(|()| bytes).map_err(unreadable(path))
        };
        let header = match take(4)?[..] {
            [0, 0, code, rank] => idx(path, code, &take(4 * usize::from(rank))?)?,
            [0x93, b'N', b'U', b'M'] => {
                let length_bytes = match take(4)?[..] {
                    [b'P', b'Y', 1, _] => 2,
                    [b'P', b'Y', 2 | 3, _] => 4,
                    _ => return Err(fault(path, "this is not a .npy file of version 1, 2 or 3")),
                };
                let length = take(length_bytes)?.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
                limits::check(path, "header bytes", length, limits::NPY_HEADER_BYTES)?;
                npy(path, &String::from_utf8_lossy(&take(length as usize)?), 8 + length_bytes as u64 + length)?
            }
            _ => return Err(fault(path, "this is neither an IDX nor a .npy file")),
        };
        header.checked(path)
    }

    /// That of `bytes` bytes of row-major values, whose type NumPy calls `kind`.
    pub fn of_values(path: &Path, kind: &str, dims: &[usize], bytes: usize) -> Result<Self> {
        let element = element(kind).ok_or_else(|| no_number(path, kind))?;
        let header = Self { element, dims: dims.into(), fortran: false, start: 0 }.checked(path)?;
        match header.value_bytes() {
            stated if stated == bytes as u64 => Ok(header),
            stated => Err(fault(path, format_args!("{dims:?} takes {stated} bytes, and there are {bytes}"))),
        }
    }

    fn checked(self, path: &Path) -> Result<Self> {
        if self.dims.is_empty() || self.dims.contains(&0) {
            return Err(fault(path, format_args!("an array of the shape {:?} holds no examples", self.dims)));
        }
        limits::check(path, "rows", self.dims[0] as u64, limits::ROWS)?;
        limits::check(path, "values in one example", limits::product(&self.dims[1..]), limits::EXAMPLE_VALUES)?;
        Ok(self)
    }

    pub fn row_bytes(&self) -> usize {
        self.dims[1..].iter().product::<usize>() * self.element.bytes
    }

    pub fn value_bytes(&self) -> u64 {
        self.dims[0] as u64 * self.row_bytes() as u64
    }
}

fn idx(path: &Path, code: u8, extents: &[u8]) -> Result<Header> {
    let (kind, bytes) = match code {
        0x08 => (Kind::Unsigned, 1),
        0x09 => (Kind::Signed, 1),
        0x0b => (Kind::Signed, 2),
        0x0c => (Kind::Signed, 4),
        0x0d => (Kind::Float, 4),
        0x0e => (Kind::Float, 8),
        _ => return Err(fault(path, format_args!("IDX has no type {code:#04x}"))),
    };
    Ok(Header {
        element: Element { kind, bytes, big_endian: true },
        dims: extents.as_chunks().0.iter().map(|&extent| u32::from_be_bytes(extent) as usize).collect(),
        fortran: false,
        start: 4 + extents.len() as u64,
    })
}

/// Picks the three values out of the header's dictionary. A general parser of Python literals could be made to take
/// unbounded time and stack.
fn npy(path: &Path, text: &str, start: u64) -> Result<Header> {
    let text: String = text.split_whitespace().collect::<String>().replace('"', "'");
    let after = |key: &str| text.split_once(key).map(|(_, rest)| rest);
    let between = |key, end| after(key)?.split_once(end).map(|(value, _)| value);
    let damaged = |key| fault(path, format_args!("the .npy header has no readable `{key}`"));
    if after("'descr':[").is_some() {
        return Err(fault(path, "the array holds records; save a plain array of numbers"));
    }
    let descr = between("'descr':'", '\'').ok_or_else(|| damaged("descr"))?;
    let element = element(descr).ok_or_else(|| no_number(path, descr))?;
    let fortran = match after("'fortran_order':") {
        Some(rest) if rest.starts_with("True") => true,
        Some(rest) if rest.starts_with("False") => false,
        _ => return Err(damaged("fortran_order")),
    };
    let dims = between("'shape':(", ')')
        .and_then(|dims| dims.split_terminator(',').map(|dim| dim.trim_end_matches('L').parse().ok()).collect())
        .ok_or_else(|| damaged("shape"))?;
    Ok(Header { element, dims, fortran, start })
}

fn no_number(path: &Path, descr: &str) -> Error {
    fault(path, format_args!("the type {} is no real number; use `array.astype(\"float32\")`", quoted(descr)))
}

/// NumPy's name of a type is its byte order, its kind and its size, as in `<f4`.
fn element(descr: &str) -> Option<Element> {
    let &[order, kind, size] = descr.as_bytes() else { return None };
    let kind = match (kind, size) {
        (b'b', b'1') => Kind::Bool,
        (b'u', b'1' | b'2' | b'4' | b'8') => Kind::Unsigned,
        (b'i', b'1' | b'2' | b'4' | b'8') => Kind::Signed,
        (b'f', b'2' | b'4' | b'8') => Kind::Float,
        _ => return None,
    };
    let has_order = matches!((order, size), (b'<' | b'>', _) | (b'|', b'1'));
    has_order.then_some(Element { kind, bytes: usize::from(size - b'0'), big_endian: order == b'>' })
}
