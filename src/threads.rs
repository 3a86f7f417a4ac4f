//! Sharing jobs out among the host's cores, when they are long enough to gain by it.

use crate::Result;

/// One job's share of a large copy. A single core moves memory far more slowly than a GPU's bus does.
pub(crate) const PIECE_BYTES: usize = 256 << 10;

/// Does all `pieces` of a copy.
pub(crate) fn for_each_piece<T: Send>(pieces: impl ExactSizeIterator<Item = T>, work: impl Fn(T) + Sync) {
    // A thread of the pool takes other jobs while it waits, and one of those may want a lock that it holds.
    #[cfg(all(feature = "files", not(target_family = "wasm")))]
    if pieces.len() > 1 && rayon::current_thread_index().is_none() {
        let _ = try_for_each(pieces, |piece| {
            work(piece);
            Ok(())
        });
        return;
    }
    pieces.for_each(work);
}

/// Copies between slices of equal length.
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    for_each_piece(to.chunks_mut(PIECE_BYTES).zip(from.chunks(PIECE_BYTES)), |(to, from)| to.copy_from_slice(from));
}

/// Does all `jobs`, and gives the error of the first that fails.
///
/// The caller's thread starts on them alone, since waking others takes longer than a small batch does.
#[cfg(all(feature = "files", not(target_family = "wasm")))]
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

#[cfg(any(not(feature = "files"), target_family = "wasm"))]
pub(crate) fn try_for_each<T>(mut jobs: impl Iterator<Item = T>, work: impl Fn(T) -> Result<()>) -> Result<()> {
    jobs.try_for_each(work)
}

#[cfg(all(test, feature = "files"))]
mod tests {
    use super::*;

    #[test]
    fn a_large_copy_arrives_whole() {
        let from = Vec::from_iter((0..100 * PIECE_BYTES + 7).map(|at| (at % 251) as u8));
        let mut to = vec![0; from.len()];
        copy(&mut to, &from);
        assert!(to == from);
    }

    #[test]
    fn a_thread_of_the_pool_keeps_its_pieces_to_itself() {
        rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(|| {
            let own = rayon::current_thread_index();
            for_each_piece(0..16, |_| {
                std::thread::sleep(std::time::Duration::from_millis(1));
                assert_eq!(rayon::current_thread_index(), own);
            });
        });
    }
}
