//! The tiles that each inner loop of the product offers.

use serde::Serialize;

use super::{InnerLoop, Target, Tiling};

/// One workgroup's share of a product, as `shaders/product.wgsl` sees it.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Tile {
    pub rows: usize,
    pub columns: usize,
    /// How much of the depth one turn of the loop takes.
    pub depth: usize,
    pub threads: usize,
    /// For cooperative matrices: the subgroups down and across.
    parts: [usize; 2],
}

/// As (rows, columns, depth, threads). Every thread keeps 8 by 8 sums, so the threads of a small tile cut its depth
/// into slices. All fit wgpu's default 16 KiB of workgroup memory.
const TILED: [[usize; 4]; 8] = [
    [128, 128, 16, 256],
    [128, 64, 16, 256],
    [64, 128, 16, 256],
    [64, 64, 32, 256],
    [128, 32, 16, 128],
    [32, 128, 16, 128],
    [64, 32, 32, 256],
    [32, 32, 64, 256],
];
/// As (rows, columns). Larger ones load less, but outgrow a CPU's instruction cache and take longer to compile.
const BROADCAST: [[usize; 2]; 2] = [[32, 32], [16, 32]];
/// As (rows, columns) in matrices, then the subgroups down and across.
const COOPERATIVE: [[usize; 4]; 5] = [[8, 8, 2, 4], [8, 4, 2, 2], [4, 8, 2, 2], [4, 4, 2, 2], [8, 2, 4, 1]];

impl Tile {
    pub fn all(target: &Target) -> Vec<Self> {
        let plain = |[rows, columns, depth, threads]: [usize; 4]| Self { rows, columns, depth, threads, parts: [1; 2] };
        match target.inner_loop {
            InnerLoop::Tiled => TILED.map(plain).into(),
            InnerLoop::Broadcast => BROADCAST.map(|[rows, columns]| plain([rows, columns, 4, 8])).into(),
            InnerLoop::Cooperative(units) => {
                let tiles = COOPERATIVE.map(|[rows, columns, down, across]| {
                    let (rows, columns) = (rows * units.side, columns * units.side);
                    // Wide subgroups get half as many, twice as large, parts.
                    let across = across.min(super::kernel::GROUP_SIZE / units.subgroup_size / down);
                    let threads = (down * across * units.subgroup_size).max(32);
                    Self { rows, columns, depth: 32, threads, parts: [down, across] }
                });
                // Each thread must have a line of each factor to load.
                tiles.into_iter().filter(|tile| tile.threads <= tile.rows.min(tile.columns) * tile.depth / 4).collect()
            }
        }
    }

    /// The tile of a sound tiling.
    pub fn of(tiling: &Tiling, target: &Target) -> Self {
        let tiles = Self::all(target);
        *tiles.iter().find(|tile| [tile.rows, tile.columns] == [tiling.rows, tiling.columns]).unwrap_or(&tiles[0])
    }
}
