//! Sizes beyond which data is refused before anything is allocated. `docs/data.md` lists them.

use std::path::Path;

use crate::{Error, Result};

pub const ROWS: u64 = 1 << 31;
pub const EXAMPLE_VALUES: u64 = 1 << 26;
pub const NPY_HEADER_BYTES: u64 = 1 << 16;
pub const UNPACKED_BYTES: u64 = 1 << 37;
pub const CLASSES: u64 = 1 << 20;
pub const IMAGE_PIXELS: u64 = 1 << 28;
pub const IMAGE_FILE_BYTES: u64 = 1 << 31;
pub const PATCHES: u64 = 1 << 24;
pub const TEXT_BYTES: u64 = 1 << 30;
pub const TABLE_COLUMNS: u64 = 1 << 20;
/// For what is held whole in memory: tables, codes and labels.
pub const LOADED_VALUES: u64 = 1 << 30;

/// What packed text of `packed` bytes may unpack to: 500 times its size, or 16 MiB.
pub fn unpacked_text(packed: u64) -> u64 {
    packed.saturating_mul(500).clamp(16 << 20, TEXT_BYTES)
}

/// Refuses more than `limit` of `what`.
pub fn check(path: &Path, what: &str, amount: u64, limit: u64) -> Result<()> {
    if amount <= limit {
        return Ok(());
    }
    Err(Error::Limit(format!("{}: {amount} {what} are over the limit of {limit}", path.display())))
}

/// The product of `extents`, saturating so that an absurd one fails a limit.
pub fn product(extents: &[usize]) -> u64 {
    extents.iter().fold(1, |product: u64, &extent| product.saturating_mul(extent as u64))
}
