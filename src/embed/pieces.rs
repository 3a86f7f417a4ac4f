//! Cutting a frame's work into pieces that keep to a budget, and sharing those out among calls.

use super::Budget;
use super::kernel::{Params, xy};
use super::view::View;
use crate::gpu::{Memory, Program};
use crate::network::{DeviceWeights, Tile, Tiles, plan_slice, slice_rows};
use crate::nn::{Architecture, Entry};
use crate::plan::Plan;
use crate::{Error, Pair, Result, Shape};

/// Enough examples at once to fill a GPU with a small model.
const MAX_ROWS: usize = 4096;
/// To fit the memory that other bindings have, a frame may take this many times the work and the pieces.
const SHARING_WORK: f64 = 1.5;
const SHARING_PIECES: usize = 4;

/// The plan of a piece, the tiles, and the examples in a piece.
type Cut = (Plan, Tiles, usize);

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
        let (gpu, has_statistics, largest_pooled) =
            (weights.gpu(), fitted.has_statistics(), weights.memory.largest_pooled());
        // The other buffers grow with the largest, unless a small tile takes other kernels.
        let is_pooled = |plan: &Plan| {
            let ends = [Tiles::INPUT, Tiles::OUTPUT].map(|name| plan.variables.get(name).copied().unwrap_or(0));
            plan.scratch.iter().chain(&ends).all(|&len| len <= largest_pooled)
        };
        let cut = |budget: Budget, keeps_to_pool: bool| {
            let admit = |plan: Plan| match keeps_to_pool && !is_pooled(&plan) {
                true => Err(Error::Limit("a piece does not fit the other bindings' memory".to_owned())),
                // Only a workgroup's work cannot be spread over calls.
                false => budget.admit_parts(plan.least_flops(), plan, weights),
            };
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
        let count = |(_, tiles, rows): &Cut| tiles.tiles.len() * input.examples.div_ceil(*rows);
        let total = |cut: &Cut, of: fn(&Plan) -> u64| count(cut) as f64 * of(&cut.0) as f64;
        let alone = cut(budget, false)?;
        let could_share = total(&alone, Plan::flops) <= budget.flops as f64 && largest_pooled > 0;
        let sharing = (could_share && !is_pooled(&alone.0)).then(|| cut(budget, true).ok()).flatten().filter(|it| {
            count(it) <= SHARING_PIECES * count(&alone)
                && total(it, Plan::work) <= SHARING_WORK * total(&alone, Plan::work)
                && total(it, Plan::flops) <= budget.flops as f64
        });
        let smaller =
            |(plan, ..): &Cut| cut(Budget { memory_bytes: Budget::memory_of(plan, weights) / 2, ..budget }, false).ok();
        gpu.shrinking(sharing.unwrap_or(alone), smaller, |&(ref plan, Tiles { ref layers, ref tiles }, rows)| {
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
