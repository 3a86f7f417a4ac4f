//! The device's part of a search: for each query and each block of items, a merit that none of those passes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::distance::{Distance, dot};
use crate::Result;
use crate::gpu::{Gpu, Memory, StagingRing};
use crate::graph::Graph;
use crate::plan::Plan;
use crate::recipe::Precision;

pub(super) const BLOCK: usize = 16;
/// The most values in a chunk of items or of queries. There are at most four times as many pairs of them.
pub(super) const CHUNK_VALUES: usize = 1 << 22;
/// A GPU gains by few submissions, and a software driver by many queries beside each item.
const CHUNK_ITEMS: usize = 1 << 17;
const CHUNK_ITEMS_SOFTWARE: usize = 1 << 14;
const CHUNK_QUERIES: usize = 2048;

/// The values of a point on the device. A Euclidean one gains a value that takes the item's offset into the product, and
/// zeros up to whole vectors.
fn depth(distance: Distance, width: usize) -> usize {
    if distance == Distance::Euclidean { (width + 1).next_multiple_of(4) } else { width }
}

/// Some items on the device. Near the origin and at a scale of 1, their products neither cancel nor overflow.
pub(super) struct Chunk {
    memory: Memory,
    distance: Distance,
    /// What was taken from each item, and what it was then divided by.
    origin: Vec<f64>,
    scale: f64,
    /// How far from the origin each block reaches.
    reaches: Vec<f64>,
}

impl Chunk {
    /// Uploads `blocks` of points of this `width`. The last block is filled up with copies of its own.
    pub fn new(gpu: &Gpu, distance: Distance, width: usize, blocks: &[&[f64]]) -> Result<Self> {
        let origin = if distance == Distance::Euclidean { blocks[0][..width].to_vec() } else { vec![0.0; width] };
        let scale = blocks.iter().flat_map(|block| block.chunks(width)).fold(1e-100, |most, item| {
            item.iter().zip(&origin).fold(most, |most: f64, (at, from)| most.max((at - from).abs()))
        });
        let mut chunk = Self { memory: Memory::new(gpu), distance, origin, scale, reaches: Vec::new() };
        let mut items = Vec::with_capacity(blocks.len() * BLOCK * depth(distance, width));
        for block in blocks {
            let (moved, mut longest) = (chunk.moved(block), 0f64);
            for item in moved.chunks(width).cycle().take(BLOCK) {
                let square = dot(item, item);
                chunk.narrow(item, -chunk.offset(square) / scale, scale, &mut items);
                longest = longest.max(square);
            }
            chunk.reaches.push(longest.sqrt());
        }
        chunk.memory.declare("items", items.len())?;
        chunk.memory.write("items", &items).map(|()| chunk)
    }

    /// Appends `point` as the device takes it: with the `further` value if it has one, and divided by `scale`.
    fn narrow(&self, point: &[f64], further: f64, scale: f64, values: &mut Vec<f32>) {
        let end = values.len() + depth(self.distance, point.len());
        values.extend(point.iter().map(|value| (value / scale) as f32));
        values.extend((values.len() < end).then_some((further / scale) as f32));
        values.resize(end, 0.0);
    }

    fn moved(&self, points: &[f64]) -> Vec<f64> {
        let mut moved = points.to_vec();
        for point in moved.chunks_mut(self.origin.len()) {
            point.iter_mut().zip(&self.origin).for_each(|(at, from)| *at -= from);
        }
        moved
    }

    /// A merit is the product of two points, less this for the `square` of each one's length.
    fn offset(&self, square: f64) -> f64 {
        if self.distance == Distance::Euclidean { 0.5 * square } else { 0.0 }
    }
}

/// Chunks by their rows.
type Chunks = HashMap<Range<usize>, Arc<Chunk>>;

/// Keeps the chunks of one set of items on one device, unless there is no room for them.
pub(super) struct Shelf(Mutex<Option<Chunks>>);

impl Shelf {
    /// For `rows` items of this `width`.
    pub fn new(gpu: &Gpu, rows: usize, distance: Distance, width: usize) -> Self {
        Self(Mutex::new(gpu.can_keep(rows.saturating_mul(4 * depth(distance, width))).then(Chunks::new)))
    }

    /// The chunk of these `rows`, which `convert` makes if it is not kept.
    pub fn chunk(&self, rows: Range<usize>, convert: impl FnOnce() -> Result<Chunk>) -> Result<Arc<Chunk>> {
        if let Some(kept) = self.chunks().as_ref().and_then(|chunks| chunks.get(&rows)) {
            return Ok(kept.clone());
        }
        let chunk = Arc::new(convert()?);
        self.chunks().as_mut().map(|chunks| chunks.insert(rows, chunk.clone()));
        Ok(chunk)
    }

    /// Frees the chunks, and keeps no more.
    pub fn close(&self) {
        *self.chunks() = None;
    }

    fn chunks(&self) -> MutexGuard<'_, Option<Chunks>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Compares chunks of items with queries. Its first comparison must be its largest.
pub(super) struct Sieve {
    /// The most items in a chunk, which does not depend on the queries, and the most queries to sift at once.
    pub item_rows: usize,
    pub query_rows: usize,
    memory: Memory,
    plans: HashMap<[usize; 2], Plan>,
    ring: Option<StagingRing>,
}

impl Sieve {
    /// For so many items and queries of this `width`, in chunks of about so many `values`.
    pub fn new(gpu: &Gpu, values: usize, [items, queries]: [usize; 2], distance: Distance, width: usize) -> Self {
        let limit = gpu.target().max_buffer_values;
        let rows = values.min(limit) / depth(distance, width);
        let most_items = if gpu.target().is_software { CHUNK_ITEMS_SOFTWARE } else { CHUNK_ITEMS };
        let item_rows = (rows.min(most_items) / BLOCK).clamp(1, items.div_ceil(BLOCK)) * BLOCK;
        let query_rows = queries.min(CHUNK_QUERIES).min(rows).min(limit.min(4 * values) / item_rows).max(1);
        Self { item_rows, query_rows, memory: Memory::new(gpu), plans: HashMap::new(), ring: None }
    }

    /// Finds the largest product less offset of each of `queries` in each block of `chunk`.
    pub fn sift<'a>(&mut self, chunk: &'a Chunk, queries: &[f64]) -> Result<Sifted<'a>> {
        let (queries, width, gpu) = (chunk.moved(queries), chunk.origin.len(), self.memory.gpu().clone());
        let (rows, asked, depth) = (BLOCK * chunk.reaches.len(), queries.len() / width, depth(chunk.distance, width));
        // The queries may need a larger scale than the items have. The offsets then shrink to match.
        let scale = queries.iter().fold(chunk.scale, |most, value| most.max(value.abs()));
        let mut upload = Vec::with_capacity(asked * depth);
        queries.chunks(width).for_each(|query| chunk.narrow(query, chunk.scale, scale, &mut upload));

        let plan = match self.plans.entry([rows, asked]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let graph = Graph::new();
                let items = graph.variable("items", [rows, depth]);
                let products = items.matmul_transposed(graph.variable("queries", [asked, depth]));
                products.max_over_rows(BLOCK).transpose().output("best");
                // The bounds allow for the rounding of f32 only.
                place.insert(Plan::new(&graph, gpu.with_precision(Precision::F32).target())?)
            }
        };
        self.memory.adopt(&chunk.memory);
        let (program, results) = (self.memory.load(plan.clone())?, asked * chunk.reaches.len());
        let ring = match &mut self.ring {
            Some(ring) => ring,
            none => none.insert(StagingRing::with_slots(&gpu, 1, 4 * upload.len(), results)?),
        };
        let best = ring.send(bytemuck::cast_slice(&upload), |load| {
            load.take(&self.memory, "queries", 4 * upload.len())?;
            program.record(load.encoder);
            load.give(&self.memory, "best", results)
        })?;
        Ok(Sifted { chunk, squares: queries.chunks(width).map(|query| dot(query, query)).collect(), scale, best })
    }
}

/// What the device found for some queries in a chunk.
pub(super) struct Sifted<'a> {
    chunk: &'a Chunk,
    /// Of each query's distance from the chunk's origin.
    squares: Vec<f64>,
    /// What the queries were divided by.
    scale: f64,
    best: Vec<f32>,
}

impl Sifted<'_> {
    /// The bound of each block for the query with this number, rounding included.
    pub fn bounds(&self, query: usize) -> impl Iterator<Item = f64> {
        let (Chunk { distance, origin, reaches, .. }, square) = (self.chunk, self.squares[query]);
        // Sums of signs are exact, and without a margin a tie needs no second look.
        let is_exact = *distance == Distance::Hamming && origin.len() < 1 << 24;
        let rounding = if is_exact { 0.0 } else { (origin.len() + 8) as f64 * f64::from(f32::EPSILON) };
        let (length, offset, unit) = (square.sqrt(), self.chunk.offset(square), self.scale * self.chunk.scale);
        let underflow = 1e-25 * self.scale * self.scale;
        self.best[query * reaches.len()..].iter().zip(reaches).map(move |(&best, reach)| {
            let margin = rounding * ((length + reach) * (length + reach) + underflow);
            f64::from(best) * unit - offset + margin + 0.0
        })
    }
}
