//! Sharing jobs out among the host's cores, when they are long enough to gain by it.

use crate::Result;

/// One job's share of a large copy. A single core moves memory far more slowly than a GPU's bus does.
pub(crate) const PIECE_BYTES: usize = 256 << 10;

/// Does all `jobs`.
pub(crate) fn for_each<T: Send>(jobs: impl Iterator<Item = T>, work: impl Fn(T) + Sync) {
    let _ = try_for_each(jobs, |job| {
        work(job);
        Ok(())
    });
}

/// Copies between slices of equal length.
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    match from.len() {
        ..=PIECE_BYTES => to.copy_from_slice(from),
        _ => for_each(to.chunks_mut(PIECE_BYTES).zip(from.chunks(PIECE_BYTES)), |(to, from)| to.copy_from_slice(from)),
    }
}

/// Does all `jobs`, and gives the error of the first that fails.
///
/// The caller's thread starts on them alone, since waking others takes longer than a small batch does.
#[cfg(feature = "files")]
pub(crate) fn try_for_each<T: Send>(
    mut jobs: impl Iterator<Item = T>,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    use rayon::prelude::*;
    use std::time::{Duration, Instant};

    const ALONE: Duration = Duration::from_micros(250);
    let start = Instant::now();
    while start.elapsed() < ALONE {
        let Some(job) = jobs.next() else { return Ok(()) };
        work(job)?;
    }
    Vec::from_iter(jobs).into_par_iter().find_map_first(|job| work(job).err()).map_or(Ok(()), Err)
}

#[cfg(not(feature = "files"))]
pub(crate) fn try_for_each<T>(mut jobs: impl Iterator<Item = T>, work: impl Fn(T) -> Result<()>) -> Result<()> {
    jobs.try_for_each(work)
}
