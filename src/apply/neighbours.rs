//! Exact nearest neighbours.
//!
//! The device compares every query with every item, and keeps the best merit in each block of items. That bounds the
//! block, rounding included, so the host need only rank, in `f64`, the few blocks that can hold a winner.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use serde::Serialize;

use super::distance::{Distance, Space, dot};
use crate::data::{Dataset, Labels};
use crate::gpu::{Gpu, Memory, Program};
use crate::graph::Graph;
use crate::{Error, Result};

const BLOCK: usize = 16;
/// The most values in a chunk of items or of queries, and the most pairs of them.
const CHUNK_VALUES: usize = 1 << 22;
const CHUNK_PAIRS: usize = 1 << 24;
const CHUNK_QUERIES: usize = 2048;
/// A search with no more items than this is over before the device has started.
const FEW_ITEMS: usize = 64;

/// One of a query's nearest items.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Hit {
    /// The item's row, from 0.
    pub row: usize,
    /// The cosine or the distance.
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
    Space::around(items, distance)?.nearest(gpu, items, queries, count)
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
    pub(super) fn nearest(
        &self,
        gpu: &Gpu,
        items: &dyn Dataset,
        queries: &dyn Dataset,
        count: usize,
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
        let limit = gpu.target().max_buffer_values;
        let rows_within = |values: usize| (values.min(limit) / width).max(1);
        let query_rows =
            queries.len().clamp(1, CHUNK_QUERIES).min(rows_within(CHUNK_VALUES)).min((limit / BLOCK).max(1));
        let item_rows = (rows_within(CHUNK_VALUES).min(CHUNK_PAIRS.min(limit) / query_rows) / BLOCK).max(1) * BLOCK;
        let mut sieve = Sieve { memory: Memory::new(gpu), programs: HashMap::new(), width };
        let mut hits = Vec::with_capacity(queries.len());
        for asked in chunks(queries.len(), query_rows) {
            let mut rankings = vec![Ranking { count, best: Vec::new() }; asked.len()];
            let asked = self.points(queries, asked)?;
            for rows in chunks(items.len(), item_rows) {
                let points = self.points(items, rows.clone())?;
                let bounds = match items.len() <= FEW_ITEMS.max(count) {
                    true => vec![f64::INFINITY; rankings.len() * rows.len().div_ceil(BLOCK)],
                    false => sieve.bounds(self.distance, &points, &asked)?,
                };
                let each = asked.chunks(width).zip(bounds.chunks(rows.len().div_ceil(BLOCK)));
                for (ranking, (query, bounds)) in rankings.iter_mut().zip(each) {
                    ranking.take(bounds, rows.clone(), |at| self.merit(query, &points[at * width..][..width]));
                }
            }
            let hit = |(merit, row)| Hit { row, score: self.score(merit) };
            hits.extend(rankings.into_iter().map(|ranking| ranking.best.into_iter().map(hit).collect()));
        }
        Ok(hits)
    }

    fn points(&self, data: &dyn Dataset, rows: Range<usize>) -> Result<Vec<f64>> {
        let mut points = Vec::with_capacity(rows.len() * self.centre.len());
        for row in rows {
            self.place(&data.values(row)?, &mut points);
        }
        Ok(points)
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

    /// Takes in `rows`, whose blocks have these `bounds`. `merit` counts from the first of them.
    fn take(&mut self, bounds: &[f64], rows: Range<usize>, merit: impl Fn(usize) -> f64) {
        let blocks = bounds.iter().copied().zip(rows.clone().step_by(BLOCK));
        let mut blocks = Vec::from_iter(blocks.filter(|block| self.admits(block)));
        blocks.sort_unstable_by(best_first);
        // Merging whole runs keeps a long ranking from being shifted for every row.
        for run in blocks.chunks(self.count.div_ceil(BLOCK)) {
            if !self.admits(&run[0]) {
                break;
            }
            let found = run.iter().flat_map(|&(_, first)| first..rows.end.min(first + BLOCK));
            let found = Vec::from_iter(found.map(|row| (merit(row - rows.start), row)).filter(|it| self.admits(it)));
            self.best.extend(found);
            self.best.sort_by(best_first);
            self.best.truncate(self.count);
        }
    }
}

/// The device's part. Its first chunks must be its largest.
struct Sieve {
    memory: Memory,
    programs: HashMap<[usize; 2], Program>,
    width: usize,
}

impl Sieve {
    /// For each query and each block of items, a merit that none of them passes.
    fn bounds(&mut self, distance: Distance, items: &[f64], queries: &[f64]) -> Result<Vec<f64>> {
        let (width, is_euclidean) = (self.width, distance == Distance::Euclidean);
        // Near the origin and at a scale of 1, the products neither cancel nor overflow.
        let origin = if is_euclidean { items[..width].to_vec() } else { vec![0.0; width] };
        let moved =
            |points: &[f64]| Vec::from_iter(points.iter().zip(origin.iter().cycle()).map(|(at, from)| at - from));
        let (mut items, queries) = (moved(items), moved(queries));
        let scale = items.iter().chain(&queries).fold(1e-100, |most: f64, value| most.max(value.abs()));
        while !(items.len() / width).is_multiple_of(BLOCK) {
            items.extend_from_within(items.len() - width..);
        }
        let half_square = |point: &[f64]| if is_euclidean { 0.5 * dot(point, point) } else { 0.0 };
        let narrowed = |points: &[f64]| Vec::from_iter(points.iter().map(|value| (value / scale) as f32));
        let offsets = Vec::from_iter(items.chunks(width).map(|item| (half_square(item) / (scale * scale)) as f32));
        let best = self.run(&narrowed(&items), &offsets, &narrowed(&queries))?;

        // Sums of signs are exact, and without a margin a tie needs no second look.
        let is_exact = distance == Distance::Hamming && width < 1 << 24;
        let rounding = if is_exact { 0.0 } else { (width + 8) as f64 * f64::from(f32::EPSILON) };
        let longest = |block: &[f64]| block.chunks(width).map(|item| dot(item, item)).fold(0.0, f64::max).sqrt();
        let reaches = Vec::from_iter(items.chunks(BLOCK * width).map(longest));
        let mut bounds = Vec::with_capacity(best.len());
        for (query, best) in queries.chunks(width).zip(best.chunks(reaches.len())) {
            let (length, offset) = (dot(query, query).sqrt(), half_square(query));
            bounds.extend(best.iter().zip(&reaches).map(|(&best, reach)| {
                // The last term is for values that underflow on the device.
                let margin = rounding * ((length + reach).powi(2) + 1e-25 * scale * scale);
                f64::from(best) * scale * scale - offset + margin + 0.0
            }));
        }
        Ok(bounds)
    }

    /// Each query's largest product less offset in each block.
    fn run(&mut self, items: &[f32], offsets: &[f32], queries: &[f32]) -> Result<Vec<f32>> {
        let (rows, asked) = (offsets.len(), queries.len() / self.width);
        let program = match self.programs.entry([rows, asked]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let graph = Graph::new();
                let items = graph.variable("items", [rows, self.width]);
                let products = items.matmul_transposed(graph.variable("queries", [asked, self.width]));
                let merits = products - graph.variable("offsets", [rows]).stretch(asked);
                merits.max_over_rows(BLOCK).transpose().output("best");
                place.insert(self.memory.compile(&graph)?)
            }
        };
        [("items", items), ("offsets", offsets), ("queries", queries)]
            .into_iter()
            .try_for_each(|(name, values)| self.memory.write(name, values))?;
        program.run()?;
        let mut best = self.memory.read("best")?;
        best.truncate(rows / BLOCK * asked);
        Ok(best)
    }
}
