//! Exact nearest neighbours.
//!
//! The device compares every query with every item, and keeps the best merit in each block of items. That bounds the
//! block, rounding included, so the host need only rank, in `f64`, the few blocks that can hold a winner.

use std::ops::Range;
use std::sync::OnceLock;

use serde::Serialize;

use super::distance::{Distance, Space};
use super::sieve::{BLOCK, CHUNK_VALUES, Chunk, Shelf, Sieve};
use crate::data::{Dataset, Labels};
use crate::gpu::Gpu;
use crate::{Error, Result, threads};

/// A search with no more items than this is over before the device has started.
const FEW_ITEMS: usize = 64;

/// One of a query's nearest items.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Hit {
    /// The item's row, from 0.
    pub row: usize,
    /// The cosine or the distance. In a search of documents by words, the BM25 score or the joint score.
    pub score: f64,
}

/// For each query, the `count` nearest of `items`, best first. Of equally near ones, the earlier row wins.
///
/// Both data sets go through the device in chunks, so they may be of any length.
pub fn nearest(
    gpu: &Gpu,
    items: &dyn Dataset,
    queries: &dyn Dataset,
    distance: Distance,
    count: usize,
) -> Result<Vec<Vec<Hit>>> {
    Space::around(items, distance)?.nearest(gpu, items, queries, count, None)
}

/// For each k from 1 to `count`, the share of the labelled queries' first k hits that have their query's class.
///
/// Classes are matched by name. A query with fewer hits has misses in their place.
pub fn precision_curve(hits: &[Vec<Hit>], queries: &Labels, items: &Labels, count: usize) -> Result<Vec<f64>> {
    let (labelled, mut right) = (queries.labelled_rows()?, vec![0.0; count]);
    for &query in &labelled {
        for (sum, hit) in right.iter_mut().zip(hits.get(query).into_iter().flatten()) {
            *sum += f64::from(items.name(hit.row) == queries.name(query));
        }
    }
    let so_far = right.into_iter().scan(0.0, |sum, right| {
        *sum += right;
        Some(*sum)
    });
    Ok(so_far.zip(1usize..).map(|(right, k)| right / (k * labelled.len()) as f64).collect())
}

impl Space {
    /// A `shelf` keeps the items on the device for later calls, which must be with the same items and device.
    pub(super) fn nearest(
        &self,
        gpu: &Gpu,
        items: &dyn Dataset,
        queries: &dyn Dataset,
        count: usize,
        shelf: Option<&Shelf>,
    ) -> Result<Vec<Vec<Hit>>> {
        let width = self.centre.len();
        if items.is_empty() || width == 0 {
            return Err(Error::Data("there is nothing to search".into()));
        }
        if let Some(other) = [items, queries].map(|data| data.shape().values()).into_iter().find(|&it| it != width) {
            return Err(Error::Data(format!("codes of {other} values cannot be compared with codes of {width}")));
        }
        if count == 0 {
            return Err(Error::Data("a search must ask for at least one hit".into()));
        }
        let mut hits = Vec::with_capacity(queries.len());
        for asked in chunks(queries.len(), (CHUNK_VALUES / width).max(1)) {
            let asked = self.points(queries, asked)?;
            // Any chunks give the same hits, so a search that runs out of memory starts again in smaller ones.
            let smaller = |&values: &usize| {
                shelf.inspect(|shelf| shelf.close());
                (values > 1).then_some(values / 4)
            };
            let rank = |&values: &usize| self.rank(gpu, values, items, &asked, count, shelf);
            let rankings = gpu.shrinking(CHUNK_VALUES, smaller, rank)?;
            let hit = |(merit, row)| Hit { row, score: self.score(merit) };
            hits.extend(rankings.into_iter().map(|ranking| ranking.best.into_iter().map(hit).collect()));
        }
        Ok(hits)
    }

    /// Takes each chunk of `items`, of about so many `values`, past all the points that are `asked`.
    fn rank(
        &self,
        gpu: &Gpu,
        values: usize,
        items: &dyn Dataset,
        asked: &[f64],
        count: usize,
        shelf: Option<&Shelf>,
    ) -> Result<Vec<Ranking>> {
        let width = self.centre.len();
        let mut rankings = vec![Ranking { count, best: Vec::new() }; asked.len() / width];
        let mut sieve = Sieve::new(gpu, values, [items.len(), rankings.len()], self.distance, width);
        for rows in chunks(items.len(), sieve.item_rows) {
            let blocks = vec![OnceLock::new(); rows.len().div_ceil(BLOCK)];
            let points = Points { space: self, items, rows: rows.clone(), blocks };
            if items.len() <= FEW_ITEMS.max(count) {
                let bounds = || std::iter::repeat_n(f64::INFINITY, points.blocks.len());
                let each = rankings.iter_mut().zip(asked.chunks(width));
                threads::try_for_each(each, |(ranking, query)| ranking.take(bounds(), &points, query))?;
                continue;
            }
            let convert = || Chunk::new(gpu, self.distance, width, &points.all()?);
            let chunk = shelf.map_or_else(|| convert().map(Into::into), |shelf| shelf.chunk(rows, convert))?;
            let at_once = sieve.query_rows;
            for (rankings, asked) in rankings.chunks_mut(at_once).zip(asked.chunks(at_once * width)) {
                let sifted = sieve.sift(&chunk, asked)?;
                let each = rankings.iter_mut().zip(asked.chunks(width)).enumerate();
                threads::try_for_each(each, |(at, (ranking, query))| ranking.take(sifted.bounds(at), &points, query))?;
            }
        }
        Ok(rankings)
    }

    fn points(&self, data: &dyn Dataset, rows: Range<usize>) -> Result<Vec<f64>> {
        let mut points = Vec::with_capacity(rows.len() * self.centre.len());
        for row in rows {
            self.place(&data.values(row)?, &mut points);
        }
        Ok(points)
    }
}

/// The points of a chunk of items. A block of them is worked out when it is first needed.
struct Points<'a> {
    space: &'a Space,
    items: &'a dyn Dataset,
    rows: Range<usize>,
    blocks: Vec<OnceLock<Vec<f64>>>,
}

impl Points<'_> {
    /// Those of the block that starts at the row `first`.
    fn block(&self, first: usize) -> Result<&[f64]> {
        let slot = &self.blocks[(first - self.rows.start) / BLOCK];
        if let Some(points) = slot.get() {
            return Ok(points);
        }
        let points = self.space.points(self.items, first..self.rows.end.min(first + BLOCK))?;
        Ok(slot.get_or_init(|| points))
    }

    fn all(&self) -> Result<Vec<&[f64]>> {
        let firsts = self.rows.clone().step_by(BLOCK);
        threads::try_for_each(firsts.clone(), |first| self.block(first).map(drop))?;
        firsts.map(|first| self.block(first)).collect()
    }
}

fn chunks(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// One query's best merits so far, with their rows, best first.
#[derive(Clone)]
struct Ranking {
    count: usize,
    best: Vec<(f64, usize)>,
}

fn best_first(a: &(f64, usize), b: &(f64, usize)) -> std::cmp::Ordering {
    b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
}

impl Ranking {
    fn admits(&self, candidate: &(f64, usize)) -> bool {
        self.best.get(self.count - 1).is_none_or(|last| best_first(candidate, last).is_lt())
    }

    /// Takes in `points`, whose blocks have these `bounds` for its `query`.
    fn take(&mut self, bounds: impl Iterator<Item = f64>, points: &Points, query: &[f64]) -> Result<()> {
        let blocks = bounds.zip(points.rows.clone().step_by(BLOCK));
        let mut blocks = Vec::from_iter(blocks.filter(|block| self.admits(block)));
        // The most promising blocks rule out nearly all the others, which then need no sorting.
        if blocks.len() > self.count {
            blocks.select_nth_unstable_by(self.count, best_first);
            self.merge(&mut blocks[..self.count], points, query)?;
            blocks = Vec::from_iter(blocks.drain(self.count..).filter(|block| self.admits(block)));
        }
        self.merge(&mut blocks, points, query)
    }

    /// Ranks the rows of those `blocks`, each a bound and a first row, that can hold a hit.
    fn merge(&mut self, blocks: &mut [(f64, usize)], points: &Points, query: &[f64]) -> Result<()> {
        blocks.sort_unstable_by(best_first);
        // Merging whole runs keeps a long ranking from being shifted for every row.
        for run in blocks.chunks(self.count.div_ceil(BLOCK)) {
            if !self.admits(&run[0]) {
                break;
            }
            let mut found = Vec::new();
            for &(_, first) in run {
                let merits = points.block(first)?.chunks(query.len()).map(|item| points.space.merit(query, item));
                found.extend(merits.zip(first..).filter(|it| self.admits(it)));
            }
            self.best.extend(found);
            self.best.sort_by(best_first);
            self.best.truncate(self.count);
        }
        Ok(())
    }
}
