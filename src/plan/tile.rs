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
/// As (rows, columns) in matrices, the depth, then the subgroups down and across.
const COOPERATIVE: [[usize; 5]; 7] = [
    [8, 8, 32, 2, 2],
    [8, 4, 32, 2, 2],
    [4, 8, 32, 2, 2],
    [4, 4, 32, 2, 2],
    [8, 2, 32, 4, 1],
    [2, 8, 32, 1, 4],
    [2, 2, 64, 2, 2],
];

impl Tile {
    pub fn all(target: &Target) -> Vec<Self> {
        let plain = |[rows, columns, depth, threads]: [usize; 4]| Self { rows, columns, depth, threads, parts: [1; 2] };
        match target.inner_loop {
            InnerLoop::Tiled => TILED.map(plain).into(),
            InnerLoop::Broadcast => BROADCAST.map(|[rows, columns]| plain([rows, columns, 4, 8])).into(),
            InnerLoop::Cooperative(cores) => {
                let tiles = COOPERATIVE.map(|[rows, columns, depth, down, across]| {
                    let (rows, columns) = (rows * cores.side, columns * cores.side);
                    let threads = (down * across * cores.subgroup_size).max(cores.widest_subgroup).max(32);
                    Self { rows, columns, depth, threads, parts: [down, across] }
                });
                // Each thread must have a line of each factor to load.
                tiles.into_iter().filter(|tile| tile.threads <= tile.rows.min(tile.columns) * tile.depth / 4).collect()
            }
        }
    }

    /// How many of its workgroups one core of a GPU runs at once: as many as 48 KiB of workgroup memory and the
    /// registers hold.
    pub fn residents(&self, target: &Target) -> usize {
        let factors = (self.rows + self.columns) * self.depth;
        let (bytes, registers) = match target.inner_loop {
            InnerLoop::Broadcast => return 1,
            InnerLoop::Tiled => (4 * factors, 128 * self.threads),
            InnerLoop::Cooperative(cores) => (
                2 * factors * 5 / 4 + 4 * self.parts[0] * self.parts[1] * cores.side * cores.side,
                self.rows * self.columns + 64 * self.threads,
            ),
        };
        if target.is_software { 1 } else { ((48 << 10) / bytes).min((64 << 10) / registers).max(1) }
    }

    /// The tile of a sound tiling.
    pub fn of(tiling: &Tiling, target: &Target) -> Self {
        let tiles = Self::all(target);
        *tiles.iter().find(|tile| [tile.rows, tile.columns] == [tiling.rows, tiling.columns]).unwrap_or(&tiles[0])
    }
}
