//! Data that is in no file, read by the same rules as data that is.

use std::sync::Arc;

use super::array::Header;
use super::bytes::Format;
use super::store::SharedBytes;
use super::table::Table;
use crate::{Array, Result};

/// An array, a table or documents in memory. It is read as a `.npy` file, a Parquet file or a corpus of the same content
/// would be. Clones share the values.
#[derive(Clone)]
pub struct InMemory(pub(super) Content);

#[derive(Clone)]
pub(super) enum Content {
    Array(Header, SharedBytes),
    Table(Arc<Table>),
    Texts(Arc<[String]>),
}

const ARRAY: &str = "the array";

impl InMemory {
    /// The array of extents `dims` whose values lie in `bytes` in row-major order. They are not copied.
    ///
    /// `kind` is NumPy's name of their type, such as `<f4` or `|u1`.
    pub fn array(kind: &str, dims: &[usize], bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        let header = Header::of_values(ARRAY.as_ref(), kind, dims, bytes.as_ref().len())?;
        Ok(Self(Content::Array(header, Arc::new(bytes))))
    }

    /// An array of floats.
    pub fn floats(array: Array) -> Result<Self> {
        struct Bytes(Array);
        impl AsRef<[u8]> for Bytes {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(self.0.values())
            }
        }
        let (kind, dims) = (if cfg!(target_endian = "big") { ">f4" } else { "<f4" }, array.dims().to_vec());
        Self::array(kind, &dims, Bytes(array))
    }

    /// Named columns.
    pub fn table(table: Table) -> Self {
        Self(Content::Table(table.into()))
    }

    /// Documents.
    pub fn texts(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Content::Texts(texts.into_iter().map(Into::into).collect()))
    }

    /// What messages call it, in place of a path.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Content::Array(..) => ARRAY,
            Content::Table(_) => "the table",
            Content::Texts(_) => "the typed text",
        }
    }

    /// That of a file with the same content.
    pub(super) fn format(&self) -> Format {
        if let Content::Array(..) = self.0 { Format::Npy } else { Format::Table }
    }
}

impl std::fmt::Debug for InMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("InMemory").field(&self.name()).finish()
    }
}
