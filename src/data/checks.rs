//! Questions that take one pass over a data set.

use super::{Dataset, Encoding};
use crate::{Error, Result};

/// Refuses data outside [0, 1], naming the row. `needed_by` is what needs the range, such as "the `bce` loss".
pub fn check_unit_range(data: &dyn Dataset, needed_by: &str) -> Result<()> {
    check_unit_range_or(data, needed_by, "train with `loss = \"mse\"`")
}

/// As [`check_unit_range`], with `other_mend` as the way to do without the range.
pub(crate) fn check_unit_range_or(data: &dyn Dataset, needed_by: &str, other_mend: &str) -> Result<()> {
    if data.encoding() == Encoding::Byte {
        return Ok(());
    }
    let mut values = vec![0f32; data.shape().values()];
    for row in 0..data.len() {
        data.read(row, 0, bytemuck::cast_slice_mut(&mut values))?;
        if let Some(value) = values.iter().find(|value| !value.is_nan() && !(0.0..=1.0).contains(*value)) {
            return Err(Error::Data(format!(
                "{needed_by} needs values in [0, 1], but row {row} holds {value}; set `data.scaling` to \"auto\" or \
                 \"min_max\", or {other_mend}"
            )));
        }
    }
    Ok(())
}

/// Whether every value lies in [0, 1].
pub(crate) fn is_in_unit_range(data: &dyn Dataset) -> Result<bool> {
    match check_unit_range(data, "a sigmoid") {
        Err(Error::Data(_)) => Ok(false),
        other => other.map(|()| true),
    }
}

/// A hash of the shape and of every value in order, which tells other data apart. It is no defence against forgery.
pub fn fingerprint(data: &dyn Dataset) -> Result<u64> {
    let absorb = |hash: u64, word: u64| {
        let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (product ^ (product >> 32)).wrapping_add(1)
    };
    let extents = [data.len(), data.encoding().bytes()].into_iter().chain(data.shape().dims());
    let mut hash = extents.fold(0, |hash, extent| absorb(hash, extent as u64));
    let row_bytes = data.shape().values() * data.encoding().bytes();
    let mut words = vec![0u64; row_bytes.div_ceil(8)];
    for row in 0..data.len() {
        data.read(row, 0, &mut bytemuck::cast_slice_mut(&mut words)[..row_bytes])?;
        hash = words.iter().fold(hash, |hash, &word| absorb(hash, word));
    }
    Ok(hash)
}
