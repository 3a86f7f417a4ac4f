//! Chooses how a product is cut into tiles, by its shape and the device.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{InnerLoop, Target};

/// The deepest sum that one workgroup takes: Mesa 22 silently ends a thread's loops after 65,535 turns in all.
const MAX_SPLIT_DEPTH: usize = 1 << 15;
/// Below this depth, a split costs more in its ending than it gains.
const MIN_SPLIT_DEPTH: usize = 256;

/// The tiles of the workgroup-memory loop as (rows, columns, threads down, threads across).
const TILED: [[usize; 4]; 6] =
    [[128, 128, 16, 16], [128, 64, 16, 8], [64, 64, 8, 16], [128, 32, 16, 8], [32, 128, 8, 16], [32, 32, 8, 8]];
/// The tiles of the broadcast loop as (rows, columns). Larger ones load less, but outgrow a CPU's instruction cache
/// and take twice as long to compile.
const BROADCAST: [[usize; 2]; 2] = [[32, 32], [16, 32]];

/// The size of a matrix product, convolutions included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// What it computes: `matmul_nt`, `conv`, `deconv` and so on.
    pub kind: &'static str,
    /// The result's rows.
    pub rows: usize,
    /// The result's columns.
    pub columns: usize,
    /// The length of each sum.
    pub depth: usize,
}

/// How a [`Product`] is shared out among workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tiling {
    /// A tile's rows.
    pub rows: usize,
    /// A tile's columns.
    pub columns: usize,
    /// Whether the factors change places, so that a tile's rows run along the result's columns.
    pub swapped: bool,
    /// Into how many parts the depth is cut. A second kernel adds the parts in order.
    pub splits: usize,
}

impl Tiling {
    /// The threads down and across a tile of the workgroup-memory loop.
    pub(super) fn threads(&self) -> [usize; 2] {
        TILED.iter().find(|tile| tile[..2] == [self.rows, self.columns]).map_or([8, 8], |tile| [tile[2], tile[3]])
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}{}", self.rows, self.columns, if self.swapped { " swapped" } else { "" })?;
        if self.splits > 1 { write!(f, " in {} splits", self.splits) } else { Ok(()) }
    }
}

impl Product {
    /// Its name in [`Target::tilings`].
    pub fn key(&self, inner_loop: InnerLoop) -> String {
        format!("{} {} {}x{}x{}", inner_loop.name(), self.kind, self.rows, self.columns, self.depth)
    }

    /// The tilings worth trying on `target`: each tile, with the rule's split and its neighbours.
    pub fn candidates(&self, target: &Target) -> Vec<Tiling> {
        let mut candidates = Vec::new();
        for tiling in self.by_rule(target) {
            for splits in [tiling.splits, tiling.splits / 2, tiling.splits * 2] {
                let candidate = Tiling { splits, ..tiling };
                if self.allows_splits(splits, target) && !candidates.contains(&candidate) {
                    candidates.push(candidate);
                }
            }
        }
        candidates
    }

    /// The target's own tiling for this product if it has a sound one, or else the cheapest by the rule.
    pub(super) fn tiling(&self, target: &Target) -> Tiling {
        let tilings = self.by_rule(target);
        let is_sound = |given: &&Tiling| {
            tilings.iter().any(|known| Tiling { splits: given.splits, ..*known } == **given)
                && self.allows_splits(given.splits, target)
        };
        let cheapest = tilings.iter().min_by_key(|tiling| self.cost(tiling, target));
        *target.tilings.get(&self.key(target.inner_loop)).filter(is_sound).or(cheapest).unwrap_or(&tilings[0])
    }

    fn allows_splits(&self, splits: usize, target: &Target) -> bool {
        let partial_values = splits.saturating_mul(self.rows * self.columns);
        splits >= self.fewest_splits()
            && splits <= self.depth.div_ceil(16).min(target.max_workgroups).max(1)
            && partial_values <= target.max_buffer_values
    }

    fn fewest_splits(&self) -> usize {
        self.depth.div_ceil(MAX_SPLIT_DEPTH).max(1)
    }

    /// Each tile of the target's inner loop, with enough splits to keep the device busy.
    fn by_rule(&self, target: &Target) -> Vec<Tiling> {
        let tile = |rows, columns, swapped| Tiling { rows, columns, swapped, splits: 1 };
        let mut tilings: Vec<_> = match target.inner_loop {
            InnerLoop::Tiled => TILED.iter().map(|size| tile(size[0], size[1], false)).collect(),
            InnerLoop::Broadcast => {
                BROADCAST.iter().flat_map(|size| [false, true].map(|swap| tile(size[0], size[1], swap))).collect()
            }
            InnerLoop::Cooperative(units) => vec![tile(4 * units.side, 4 * units.side, false)],
        };
        for tiling in &mut tilings {
            let wanted = (target.busy_workgroups / self.tiles(tiling)).min(self.depth / MIN_SPLIT_DEPTH);
            tiling.splits = if self.allows_splits(wanted, target) { wanted } else { self.fewest_splits() };
        }
        tilings
    }

    /// The tiles down and across the result.
    pub(super) fn tile_grid(&self, tiling: &Tiling) -> [usize; 2] {
        let (rows, columns) = if tiling.swapped { (self.columns, self.rows) } else { (self.rows, self.columns) };
        [rows.div_ceil(tiling.rows), columns.div_ceil(tiling.columns)]
    }

    fn tiles(&self, tiling: &Tiling) -> usize {
        self.tile_grid(tiling).iter().product()
    }

    /// An estimate of the time, in multiply-adds. Small tiles load more for each one; large tiles waste more at the
    /// edges and leave cores idle.
    fn cost(&self, tiling: &Tiling, target: &Target) -> u128 {
        // What loading one value of a factor costs.
        let load = if target.inner_loop == InnerLoop::Broadcast { 16 } else { 32 };
        let step = tiling.rows * tiling.columns + load * (tiling.rows + tiling.columns);
        let workgroups = self.tiles(tiling) * tiling.splits;
        let cores = if target.is_software { 2 } else { target.busy_workgroups / 2 }.max(1);
        let partial_sums = if tiling.splits > 1 { 2 * load * tiling.splits * self.rows * self.columns } else { 0 };
        workgroups.next_multiple_of(cores) as u128 * (step * self.depth.div_ceil(tiling.splits).max(1)) as u128
            + partial_sums as u128
    }
}
