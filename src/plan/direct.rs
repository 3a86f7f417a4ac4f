//! The direct 3x3 convolution of `shaders/direct.wgsl`: its tiles, where it pays, and its dispatch.

use super::access::{Place, width_for};
use super::epilogue::Epilogue;
use super::kernel::{GROUP_SIZE, Kernel};
use super::lower::Lowering;
use super::packing::Packing;
use super::stencil::{MAX_CHANNELS, Stencil, StencilShape};
use super::{Dispatch, Method, Target, Tiling};
use crate::graph::Role;
use crate::{Pair, Result};

/// A thread's pixels. It has four channels of each.
const BLOCK: Pair = [4, 4];
/// A workgroup's pixels. The larger tiles give layers with few output channels enough threads.
const TILES: [Pair; 3] = [[16, 16], [16, 32], [32, 32]];
/// Likewise under cooperative matrices.
const MATRIX_TILE: Pair = [8, 16];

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
    let unit = target.tensor_cores().map_or(4, |cores| cores.side);
    let share = |most: usize| shape.channels[1].div_ceil(shape.channels[1].div_ceil(most)).next_multiple_of(unit);
    let mut columns = Vec::from([64, 32, 16].map(share));
    columns.dedup();

    let tiles = if target.tensor_cores().is_some() { &[MATRIX_TILE][..] } else { &TILES };
    let mut tilings = Vec::from_iter(columns.iter().flat_map(|&share| tiles.iter().map(move |&it| tiling(it, share))));
    tilings.retain(|tiling| {
        threads(tiling, target) <= GROUP_SIZE
            && shared_bytes(shape, tiling, target) <= target.max_shared_bytes
            && packing(shape, tiling, target).most_values(shape.channels[0]) <= target.max_buffer_values
    });
    let is_too_large = |tiling: &Tiling| (0..2).any(|axis| tile(tiling)[axis] > shape.size[axis].next_multiple_of(16));
    // Small workgroups do well on tensor cores, where each subgroup has its own weights anyway.
    let least_threads = if target.tensor_cores().is_some() { 0 } else { GROUP_SIZE / 2 };
    // A batch takes narrower tiles to reach every core. A frame should keep its kernels when it is resized.
    let idle_cores = |tiling: &Tiling| match shape.batch {
        1 => 0,
        _ => target.busy_workgroups.saturating_sub(shape.tiles(tile(tiling)).saturating_mul(shares(shape, tiling))),
    };
    tilings.sort_by_key(|it| (is_too_large(it), least_threads.saturating_sub(threads(it, target)), idle_cores(it)));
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
    !target.is_software || target.tensor_cores().is_some()
}

fn tile(tiling: &Tiling) -> Pair {
    TILES.into_iter().chain([MATRIX_TILE]).find(|tile| tile[0] * tile[1] == tiling.rows).unwrap_or(BLOCK)
}

fn shares(shape: &StencilShape, tiling: &Tiling) -> usize {
    shape.channels[1].div_ceil(tiling.columns)
}

fn threads(tiling: &Tiling, target: &Target) -> usize {
    match target.tensor_cores() {
        // The epilogue takes a thread for each eight sums of a matrix.
        Some(cores) => (tiling.columns / cores.side * cores.subgroup_size.max(cores.side * cores.side / 8))
            .next_multiple_of(cores.widest_subgroup),
        None => tiling.rows / (BLOCK[0] * BLOCK[1]) * tiling.columns / 4,
    }
}

/// The input channels that pass through workgroup memory at a time.
fn chunk(target: &Target) -> usize {
    if target.tensor_cores().is_some() { 16 } else { 4 }
}

/// The size of the arrays in `direct/tiled.wgsl` or `direct/cooperative.wgsl`.
fn shared_bytes(shape: &StencilShape, tiling: &Tiling, target: &Target) -> usize {
    let ([height, width], chunk) = (tile(tiling), chunk(target));
    match target.tensor_cores() {
        Some(cores) => 2 * (width + 2) * ((height + 2) * chunk + 8) + 4 * tiling.columns * cores.side,
        None => 4 * chunk * ((height + 2) * (width + 4) + packing(shape, tiling, target).taps * tiling.columns),
    }
}

fn packing(shape: &StencilShape, tiling: &Tiling, target: &Target) -> Packing {
    // A matrix holds neighbouring pixels of a row, so only the rows of an upsampling can share their taps.
    let ([outputs, inputs], summed_taps) =
        target.tensor_cores().map_or(([tiling.columns, 1], 16), |cores| ([cores.side; 2], 12));
    Packing {
        outputs,
        inputs,
        taps: if shape.upsamples { summed_taps } else { 9 },
        chunk: chunk(target),
        all_outputs: shape.channels[1].next_multiple_of(tiling.columns),
        is_half: target.tensor_cores().is_some(),
    }
}

impl Lowering<'_> {
    pub fn direct(&mut self, stencil: &Stencil, tiling: Tiling, weights: &Place, epilogue: Epilogue) -> Result<()> {
        let (shape, target) = (&stencil.shape, self.target);
        let mut kernel = Kernel::new("direct", width_for(&[shape.channels[1]]), target);
        let (tiles, shares) = (shape.tiles(tile(&tiling)), shares(shape, &tiling));
        let groups = if is_staged(target) {
            let packing = packing(shape, &tiling, target);
            let packed = self.pack_weights(stencil, packing, weights)?;
            packing.declare(&mut kernel, stencil);
            match target.tensor_cores() {
                // Matrices are loaded from the first binding itself, which the packed weights have to themselves.
                Some(_) => kernel.input("weights", &packed, 1).inner_loop(target.inner_loop),
                None => kernel.input("weights", &packed, 4).option("inner_loop", "tiled"),
            };
            kernel.option("threads", threads(&tiling, target)).option("chunk", packing.chunk);
            kernel.option("live_channels", shape.channels[1].min(4));
            tiles * shares
        } else {
            const THREADS: usize = 16;
            stencil.declare_taps(kernel.option("inner_loop", "unstaged").option("threads", THREADS), weights);
            tiles.div_ceil(THREADS) * shares
        };
        let sources = Vec::from_iter(stencil.sources.iter().enumerate().map(|(index, source)| {
            let width = if is_staged(target) { source.width() } else { 1 };
            source.declare(&mut kernel, index, &self.places_of(&source.nodes), width)
        }));
        kernel.option("sources", sources).option("tile_channels", tiling.columns);
        kernel.param("tiles", tiles).divisor("shares", shares);
        stencil.declare_result(&mut kernel);
        stencil.declare_tiles(&mut kernel, tile(&tiling));
        epilogue.declare(&mut kernel, "finish", Some(shape.channels[1]));
        let label = format!("{} {shape} ({tiling}){}", stencil.name(), epilogue.describe());
        self.dispatches.push(Dispatch { flops: shape.flops(), ..kernel.dispatch(label, groups, 1)? });
        Ok(())
    }
}
