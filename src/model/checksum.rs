//! The checksum by which damage to a file is noticed.

use std::collections::BTreeMap;

use crate::{Error, Result};

/// Its key in the metadata.
pub(super) const KEY: &str = "checksum";

/// A tensor as a file stores it.
pub(super) struct Stored<'a> {
    pub name: String,
    pub dtype: String,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

/// The CRC-32 of the other metadata and the tensors, each in the order of its names, as eight hexadecimal digits.
///
/// It does not depend on their order in the file, so another program may rewrite that.
pub(super) fn checksum(metadata: &BTreeMap<String, String>, mut tensors: Vec<Stored>) -> String {
    let mut hasher = crc32fast::Hasher::new();
    let mut add = |piece: &[u8]| {
        hasher.update(&(piece.len() as u64).to_le_bytes());
        hasher.update(piece);
    };
    for (key, text) in metadata.iter().filter(|(key, _)| *key != KEY) {
        add(key.as_bytes());
        add(text.as_bytes());
    }
    tensors.sort_by(|a, b| a.name.cmp(&b.name));
    for Stored { name, dtype, shape, bytes } in tensors {
        let shape = Vec::from_iter(shape.iter().flat_map(|&extent| (extent as u64).to_le_bytes()));
        [name.as_bytes(), dtype.as_bytes(), &shape, bytes].into_iter().for_each(&mut add);
    }
    format!("{:08x}", hasher.finalize())
}

/// Refuses a file that has a checksum, but not that of its contents.
pub(super) fn verify(metadata: &BTreeMap<String, String>, tensors: Vec<Stored>) -> Result<()> {
    if metadata.get(KEY).is_none_or(|stated| *stated == checksum(metadata, tensors)) {
        return Ok(());
    }
    Err(Error::Model(format!(
        "the file is damaged: its checksum does not match its contents. If you changed them on purpose, save it \
         again without `{KEY}` in its metadata"
    )))
}
