//! Cutting a frame's work into pieces that keep to a budget, and sharing those out among calls.

use super::Budget;
use super::kernel::{Params, xy};
use super::view::View;
use crate::gpu::{Memory, Program};
use crate::network::{DeviceWeights, Tile, Tiles, plan_slice, slice_rows};
use crate::nn::{Architecture, Entry};
use crate::plan::Plan;
use crate::{Pair, Result, Shape};

/// Enough examples at once to fill a GPU with a small model.
const MAX_ROWS: usize = 4096;

/// One program that runs on each tile of each batch of examples in turn.
#[derive(Debug)]
pub(super) struct Pieces {
    pub program: Program,
    /// The shapes of a row of the program's input and output.
    pub ends: [Shape; 2],
    /// For each call, how many dispatches have run when it ends.
    pub calls: Vec<usize>,
    pub tiles: Vec<Tile>,
    /// The first example of each batch. The last batch overlaps the one before it, so that one program serves all.
    firsts: Vec<usize>,
    rows: usize,
}

impl Pieces {
    /// For frames like `input`, through an `entry` of `fitted`. Also gives the memory that the program lies in.
    pub fn new(
        weights: &DeviceWeights,
        fitted: &Architecture,
        entry: Entry,
        input: &View,
        budget: Budget,
    ) -> Result<(Self, Memory)> {
        let (gpu, has_statistics) = (weights.gpu(), fitted.has_statistics());
        let cut = |budget: Budget| {
            // Only a workgroup's work cannot be spread over calls.
            let admit = |plan: Plan| budget.admit_parts(plan.least_flops(), plan, weights);
            let graph = |layers: &_, rows| Tiles::graph(weights, layers, entry, rows, has_statistics);
            let unsplit = |layers: &_| admit(Plan::unsplit(&graph(layers, 1)?, gpu.target())?).map(drop);
            let plan =
                |layers: &_, rows| admit(plan_slice(&graph(layers, rows)?, rows, &weights.layout, gpu.target())?);
            // Where no tile fits the device's buffers, the planner splits the tensors.
            let tiles = Tiles::cut(fitted, entry, has_statistics, unsplit)
                .or_else(|_| Tiles::cut(fitted, entry, has_statistics, |layers| plan(layers, 1).map(drop)))?;
            // Each example has statistics of its own.
            let most = input.examples.min(if has_statistics { 1 } else { MAX_ROWS });
            let rows = slice_rows(most, gpu.target(), |rows| plan(&tiles.layers, rows))?;
            Result::Ok((plan(&tiles.layers, rows)?, tiles, rows))
        };
        let smaller = |(plan, ..): &(Plan, Tiles, usize)| {
            cut(Budget { memory_bytes: Budget::memory_of(plan, weights) / 2, ..budget }).ok()
        };
        gpu.shrinking(cut(budget)?, smaller, |&(ref plan, Tiles { ref layers, ref tiles }, rows)| {
            let firsts =
                Vec::from_iter((0..input.examples).step_by(rows).map(|first| first.min(input.examples - rows)));
            let (plan, calls) = plan.spread(firsts.len() * tiles.len(), budget.flops, gpu.target())?;
            // A frame that is spread keeps results from call to call, so nothing else may use its scratch.
            let mut memory = match calls.len() {
                1 => weights.memory.pooling_scratch(budget.memory_bytes),
                _ => weights.memory.clone(),
            };
            let ends = layers.ends(entry);
            let lengths = [0, 1].map(|end| ([Tiles::INPUT, Tiles::OUTPUT][end].to_owned(), rows * ends[end].values()));
            let program = memory.load_with_ends(plan, &lengths)?;
            Ok((Self { program, ends, calls, tiles: tiles.clone(), firsts, rows }, memory))
        })
    }

    pub fn count(&self) -> usize {
        self.firsts.len() * self.tiles.len()
    }

    /// Where each piece reads the input.
    pub fn reads(&self) -> Vec<Params> {
        self.launches(|tile| Params { corner: xy(tile.source), ..Params::default() })
    }

    /// Where each piece writes an output whose examples have this `size`.
    pub fn writes(&self, size: Pair) -> Vec<Params> {
        self.launches(|tile| Params {
            corner: xy(tile.corner),
            extent: xy(self.ends[1].size().map_or(size, |_| tile.extent)),
            inset: xy(tile.inset),
            ..Params::default()
        })
    }

    fn launches(&self, place: impl Fn(&Tile) -> Params) -> Vec<Params> {
        let all = self.firsts.iter().flat_map(|&first| self.tiles.iter().map(move |tile| (first, tile)));
        all.map(|(first, tile)| Params { first_example: first as u32, rows: self.rows as u32, ..place(tile) }).collect()
    }
}
