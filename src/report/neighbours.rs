//! The plain baseline for odd rows: how far each is from its nearest neighbours.

use super::{RANDOM_PURPOSE, sample_rows};
use crate::apply::{Distance, nearest};
use crate::data::{Dataset, Examples};
use crate::gpu::Gpu;
use crate::{Random, Result};

pub(super) const NEIGHBOURS: usize = 5;
/// Neighbours come from at most this many rows, so that the time grows no faster than the table.
const MOST_SEARCHED: usize = 10_000;

/// Each row's distance to the fifth nearest of the `usual` rows, or else of its fellows. A missing value counts as 0.
pub(crate) fn neighbour_distances(gpu: &Gpu, rows: &dyn Dataset, usual: Option<&dyn Dataset>) -> Result<Vec<f32>> {
    let complete = |data: &dyn Dataset, rows: &[usize]| {
        let values = rows.iter().map(|&row| data.values(row)).collect::<Result<Vec<_>>>()?.into_iter().flatten();
        Examples::from_floats(data.shape(), values.map(|value| if value.is_nan() { 0.0 } else { value }).collect())
    };
    let pool = usual.unwrap_or(rows);
    let chosen = sample_rows(pool.len(), MOST_SEARCHED, &mut Random::new(0, RANDOM_PURPOSE));
    let (items, queries) = (complete(pool, &chosen)?, complete(rows, &Vec::from_iter(0..rows.len()))?);
    let hits = nearest(gpu, &items, &queries, Distance::Euclidean, NEIGHBOURS + 1)?.into_iter().enumerate();
    Ok(Vec::from_iter(hits.map(|(row, hits)| {
        let others = hits.into_iter().filter(|hit| usual.is_some() || chosen[hit.row] != row);
        others.take(NEIGHBOURS).last().map_or(0.0, |hit| hit.score as f32)
    })))
}
