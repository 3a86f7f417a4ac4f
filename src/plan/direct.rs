//! The direct 3x3 convolution of `shaders/direct.wgsl`: its tiles, where it pays, and its dispatch.

use super::access::{Place, width_for};
use super::ending::Ending;
use super::kernel::{GROUP_SIZE, Kernel};
use super::lower::Lowering;
use super::stencil::{MAX_CHANNELS, Role, Stencil, StencilShape};
use super::{Dispatch, Method, Target, Tiling};
use crate::{Pair, Result};

/// A thread's pixels. It has four channels of each.
const BLOCK: Pair = [4, 4];
/// A workgroup's pixels. The larger tiles give layers with few output channels enough threads.
const TILES: [Pair; 3] = [[16, 16], [16, 32], [32, 32]];
/// The input channels that cooperative matrices take from workgroup memory at a time.
const MATRIX_CHUNK: usize = 16;

/// The tiles that fit the target, best first.
pub(super) fn tilings(shape: &StencilShape, target: &Target) -> Vec<Tiling> {
    let tiling = |tile: Pair, columns| Tiling::new(Method::Direct, tile[0] * tile[1], columns);
    // Even and odd pixels sum the taps of an upsampling differently.
    let breaks_ties = shape.keeps_ties && shape.upsamples;
    if shape.role == Role::WeightGradient || shape.channels[0] > MAX_CHANNELS || breaks_ties {
        return Vec::new();
    } else if !is_staged(target) {
        return vec![tiling(BLOCK, 4)];
    }
    // The output channels go in equal shares of whole vectors or matrices.
    let unit = target.matrix_units().map_or(4, |units| units.side);
    let share = |most: usize| shape.channels[1].div_ceil(shape.channels[1].div_ceil(most)).next_multiple_of(unit);
    let mut columns = Vec::from([64, 32, 16].map(share));
    columns.dedup();

    let tiles = &TILES[..if target.matrix_units().is_some() { 1 } else { TILES.len() }];
    let mut tilings = Vec::from_iter(columns.iter().flat_map(|&share| tiles.iter().map(move |&it| tiling(it, share))));
    tilings.retain(|tiling| {
        threads(tiling, target) <= GROUP_SIZE && shared_bytes(tiling, shape, target) <= target.max_shared_bytes
    });
    let is_too_large = |tiling: &Tiling| (0..2).any(|axis| tile(tiling)[axis] > shape.size[axis].next_multiple_of(16));
    tilings.sort_by_key(|tiling| (is_too_large(tiling), (GROUP_SIZE / 2).saturating_sub(threads(tiling, target))));
    tilings
}

pub(super) fn pays(shape: &StencilShape, target: &Target) -> bool {
    let [from, to] = shape.channels;
    if !is_staged(target) {
        // On small jobs, the general product's pipelines are more often at hand.
        return (from <= 12 || to <= 8) && shape.fills(BLOCK) && shape.pixels() >= 4096;
    }
    // Where this leaves cores idle, the general product fills them better. But a frame should keep its kernels when it
    // is resized, and with few channels its threads are soon done anyway.
    let is_frame = shape.batch == 1 && from <= 192 && shape.size.iter().all(|&side| side >= 30);
    let threads = shape.tiles(BLOCK).saturating_mul(to.div_ceil(4));
    shape.fills(TILES[0]) && (is_frame || threads >= target.busy_workgroups * GROUP_SIZE / 2)
}

/// Whether tiles pass through workgroup memory. On a CPU that costs as much as the loads which it would save.
fn is_staged(target: &Target) -> bool {
    !target.is_software || target.matrix_units().is_some()
}

fn tile(tiling: &Tiling) -> Pair {
    TILES.into_iter().find(|tile| tile[0] * tile[1] == tiling.rows).unwrap_or(BLOCK)
}

fn threads(tiling: &Tiling, target: &Target) -> usize {
    match target.matrix_units() {
        Some(units) => subgroups(units.subgroup_size) * units.subgroup_size,
        None => tiling.rows / (BLOCK[0] * BLOCK[1]) * tiling.columns / 4,
    }
}

/// How many subgroups share a tile's rows, under cooperative matrices.
fn subgroups(subgroup_size: usize) -> usize {
    (GROUP_SIZE / subgroup_size).min(8)
}

/// The size of the arrays in `direct/tiled.wgsl` or `direct/cooperative.wgsl`.
fn shared_bytes(tiling: &Tiling, shape: &StencilShape, target: &Target) -> usize {
    let [height, width] = tile(tiling);
    match target.matrix_units() {
        Some(units) => {
            let sums = subgroups(units.subgroup_size) * 2 * units.side * units.side;
            2 * MATRIX_CHUNK * ((height + 2) * (width + 2) + 9 * tiling.columns) + 4 * sums
        }
        None => 4 * 4 * ((height + 2) * (width + 4) + if shape.upsamples { 16 } else { 9 } * tiling.columns),
    }
}

impl Lowering<'_> {
    pub fn direct(&mut self, stencil: &Stencil, tiling: Tiling, weights: &Place, ending: Ending) -> Result<()> {
        let (shape, target) = (&stencil.shape, self.target);
        let mut kernel = Kernel::new("direct", width_for(&[shape.channels[1]]), target);
        let sources = Vec::from_iter(stencil.sources.iter().enumerate().map(|(index, source)| {
            let width = if is_staged(target) { source.width() } else { 1 };
            source.declare(&mut kernel, index, &self.places_of(&source.nodes), width)
        }));
        kernel.option("sources", sources).option("live_channels", shape.channels[1].min(4));
        stencil.declare_weight_steps(&mut kernel);
        stencil.declare_result(&mut kernel);
        stencil.declare_tiles(&mut kernel, tile(&tiling));
        ending.declare(&mut kernel, "finish", Some(shape.channels[1]));

        let (tiles, shares) = (shape.tiles(tile(&tiling)), shape.channels[1].div_ceil(tiling.columns));
        kernel.param("tiles", tiles).divisor("shares", shares).option("tile_channels", tiling.columns);
        let (mut groups, mut weight_width) = (tiles * shares, 1);
        if let Some(units) = target.matrix_units() {
            // Four weights that lie together are of four input channels, or under a flip of four output channels.
            let is_flipped = shape.role == Role::Deconv;
            let inputs = Vec::from_iter(stencil.sources.iter().map(|source| source.stored.channels));
            weight_width = width_for(if is_flipped { &shape.channels[1..] } else { &inputs });
            kernel.option("flipped", is_flipped).option("weight_width", weight_width);
            kernel.option("chunk", MATRIX_CHUNK).option("half_weights", weights.is_half);
            kernel.inner_loop(target.inner_loop).option("parts", subgroups(units.subgroup_size));
            kernel.option("threads", threads(&tiling, target));
        } else if is_staged(target) {
            kernel.option("inner_loop", "tiled").option("threads", threads(&tiling, target));
        } else {
            const THREADS: usize = 16;
            kernel.option("inner_loop", "unstaged").option("threads", THREADS);
            groups = tiles.div_ceil(THREADS) * shares;
        }
        kernel.input("weights", weights, weight_width);
        let label = format!("{} {shape} ({tiling}){}", stencil.name(), ending.describe());
        self.dispatches.push(Dispatch { flops: shape.flops(), ..kernel.dispatch(label, groups, 1)? });
        Ok(())
    }
}
