//! One look at all of an array's values, before any is used.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::{Element, Kind, Rows, write_floats};
use crate::data::read::levels::Survey;
use crate::data::read::{Progress, fault};
use crate::{Result, threads};

/// So many running extremes are kept side by side, so that the loop runs on vectors.
const LANES: usize = 16;

/// Also refuses values that are not finite as `f32`, unless it `allows` those.
pub fn survey(path: &Path, rows: &Rows, progress: Progress, allows: bool) -> Result<Survey> {
    let (size, width) = (rows.element.bytes, rows.shape.values());
    let (total, piece) = (rows.len * width, threads::PIECE_BYTES / size);
    let found = Mutex::new((0, Survey { range: [f32::MAX, f32::MIN], whole: true }));
    threads::try_for_each((0..total).step_by(piece), |first| {
        let count = piece.min(total - first);
        let (stored, mut converted) = (rows.store.bytes(first as u64 * size as u64, count * size)?, Vec::new());
        if rows.element != Element::native(Kind::Float, 4) {
            converted.resize(4 * count, 0);
            write_floats(rows.element, 1.0, &stored, &mut converted);
        }
        let words = if converted.is_empty() { &stored[..] } else { &converted }.as_chunks().0;
        let values = words.iter().map(|&word| f32::from_ne_bytes(word));
        let ([least, most], are_finite) = extremes(words);
        if let Some(at) = (!are_finite && !allows).then(|| values.clone().position(|it| !it.is_finite())).flatten() {
            let (row, mut value) = ((first + at) / width, 0.0);
            rows.element.decode(&stored[at * size..][..size], |own| value = own);
            return Err(fault(path, format_args!("row {row} holds {value:e}, which is no finite 32-bit float")));
        }
        let whole = values.filter(|value| value.is_finite()).all(|value| value as i32 as f32 == value);
        let (done, all) = &mut *found.lock().unwrap_or_else(PoisonError::into_inner);
        *all = Survey { range: [all.range[0].min(least), all.range[1].max(most)], whole: all.whole && whole };
        *done += count;
        progress(*done / width, rows.len);
        Ok(())
    })?;
    Ok(found.into_inner().unwrap_or_else(PoisonError::into_inner).1)
}

/// The least and the greatest of the finite floats, and whether all are finite.
fn extremes(words: &[[u8; 4]]) -> ([f32; 2], bool) {
    let (mut least, mut most, mut zeros) = ([f32::MAX; LANES], [f32::MIN; LANES], [0f32; LANES]);
    let mut take = |words: &[[u8; 4]; LANES]| {
        for (lane, &word) in words.iter().enumerate() {
            // This is NaN unless the value is finite, and NaN fails both comparisons.
            let zero = f32::from_ne_bytes(word) * 0.0;
            let value = f32::from_ne_bytes(word) + zero;
            least[lane] = if value < least[lane] { value } else { least[lane] };
            most[lane] = if value > most[lane] { value } else { most[lane] };
            zeros[lane] += zero;
        }
    };
    let (groups, rest) = words.as_chunks();
    groups.iter().for_each(&mut take);
    rest.iter().for_each(|&word| take(&[word; LANES]));
    let range = [least.into_iter().fold(f32::MAX, f32::min), most.into_iter().fold(f32::MIN, f32::max)];
    (range, zeros.iter().all(|&zero| zero == 0.0))
}
