//! Chooses how a product is computed and cut into tiles, by its shape and the device.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::stencil::StencilShape;
use super::tile::Tile;
use super::{InnerLoop, Target};

/// The deepest sum that one workgroup takes: Mesa 22 silently ends a thread's loops after 65,535 turns in all.
const MAX_SPLIT_DEPTH: usize = 1 << 15;
/// Below this depth, a split costs more in its epilogue than it gains.
const MIN_SPLIT_DEPTH: usize = 256;
/// The depth of a few tiles' factors that a CPU core's own cache holds.
const CACHED_DEPTH: usize = 1024;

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
    /// How many products of this size share a dispatch.
    pub(super) planes: usize,
    /// Set for a layer that has further methods to choose from.
    pub(super) stencil: Option<StencilShape>,
}

/// The kernels that compute a [`Product`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The matrix product, which serves every shape.
    #[default]
    General,
    /// For 3x3 layers: a direct convolution, which loads a tile of pixels and its halo once.
    Direct,
    /// For 3x3 layers: Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.
    Winograd,
}

/// How a [`Product`] is shared out among workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tiling {
    /// The kernels.
    #[serde(default)]
    pub method: Method,
    /// A tile's rows, which for a direct convolution are pixels.
    pub rows: usize,
    /// A tile's columns, which for a direct convolution are channels.
    pub columns: usize,
    /// Whether the factors change places, so that a tile's rows run along the result's columns.
    pub swapped: bool,
    /// Into how many parts the depth is cut. A second kernel adds the parts in order.
    pub splits: usize,
}

impl Tiling {
    pub(super) fn new(method: Method, rows: usize, columns: usize) -> Self {
        Self { method, rows, columns, swapped: false, splits: 1 }
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rows, columns, splits, .. } = self;
        match self.method {
            Method::Winograd => return write!(f, "Winograd"),
            Method::Direct => write!(f, "direct ")?,
            Method::General => {}
        }
        write!(f, "{rows}x{columns}{}", if self.swapped { " swapped" } else { "" })?;
        if *splits > 1 { write!(f, " in {splits} splits") } else { Ok(()) }
    }
}

impl Product {
    /// Its name in [`Target::tilings`].
    pub fn key(&self, inner_loop: InnerLoop) -> String {
        let stencil = self.stencil.map(|shape| format!(" {shape}")).unwrap_or_default();
        let planes = if self.planes > 1 { format!("{} of ", self.planes) } else { String::new() };
        format!("{} {} {planes}{}x{}x{}{stencil}", inner_loop.name(), self.kind, self.rows, self.columns, self.depth)
    }

    /// The tilings worth trying on `target`: each tile with the rule's split and its neighbours, and each other method.
    pub fn candidates(&self, target: &Target) -> Vec<Tiling> {
        let mut candidates = Vec::new();
        for tiling in self.general_tilings(target) {
            for splits in [tiling.splits, tiling.splits / 2, tiling.splits * 2] {
                let candidate = Tiling { splits, ..tiling };
                if self.allows_splits(splits, target) && !candidates.contains(&candidate) {
                    candidates.push(candidate);
                }
            }
        }
        candidates.extend(self.stencil.iter().flat_map(|shape| shape.tilings(target)));
        candidates
    }

    /// The target's own tiling for this product if it has a sound one, or else the rule's.
    pub(super) fn tiling(&self, target: &Target) -> Tiling {
        let general = self.general_tilings(target);
        let is_sound = |given: &Tiling| match given.method {
            Method::General => {
                general.iter().any(|known| Tiling { splits: given.splits, ..*known } == *given)
                    && self.allows_splits(given.splits, target)
            }
            _ => self.stencil.is_some_and(|shape| shape.tilings(target).contains(given)),
        };
        let given = target.tilings.get(&self.key(target.inner_loop)).copied().filter(is_sound);
        let cheapest = || general.iter().copied().min_by_key(|tiling| self.cost(tiling, target));
        given.or_else(|| self.stencil?.tiling_by_rule(target)).or_else(cheapest).unwrap_or(general[0])
    }

    fn allows_splits(&self, splits: usize, target: &Target) -> bool {
        let partial_values = splits.saturating_mul(self.rows.saturating_mul(self.columns));
        splits >= self.fewest_splits()
            && splits <= self.depth.div_ceil(16).min(target.max_workgroups).max(1)
            && (splits == 1 || partial_values <= target.max_buffer_values)
            && (self.planes == 1 || splits == self.fewest_splits())
    }

    /// Whether a CPU would fetch this much depth from memory for each tile, though splitting it costs little.
    fn outgrows_cache(&self, depth: usize, target: &Target) -> bool {
        target.is_software && depth > 2 * CACHED_DEPTH && self.rows.saturating_mul(self.columns) <= 1 << 18
    }

    fn fewest_splits(&self) -> usize {
        self.depth.div_ceil(MAX_SPLIT_DEPTH).max(1)
    }

    /// Each tile of the target's inner loop: with enough splits to keep the device busy, and with as few as can be.
    fn general_tilings(&self, target: &Target) -> Vec<Tiling> {
        // The first of equals wins. Swapped tiles store faster, which counts in Winograd's shallow products.
        let orders: &[bool] = match target.inner_loop {
            InnerLoop::Broadcast if self.planes > 1 => &[true, false],
            InnerLoop::Broadcast => &[false, true],
            _ => &[false],
        };
        let mut tilings = Vec::new();
        for (tile, &swapped) in Tile::all(target).iter().flat_map(|tile| orders.iter().map(move |it| (tile, it))) {
            let whole = Tiling::new(Method::General, tile.rows, tile.columns);
            let whole = Tiling { swapped, splits: self.fewest_splits(), ..whole };
            let for_cache = if self.outgrows_cache(self.depth, target) { self.depth / CACHED_DEPTH } else { 1 };
            for groups in [target.busy_workgroups, target.busy_workgroups * tile.residents(target)] {
                let splits = (groups / self.tiles(&whole)).max(for_cache).min(self.depth / MIN_SPLIT_DEPTH);
                tilings.extend(self.allows_splits(splits, target).then_some(Tiling { splits, ..whole }));
            }
            tilings.push(whole);
        }
        tilings.dedup();
        tilings
    }

    /// The tiles down and across the result.
    pub(super) fn tile_grid(&self, tiling: &Tiling) -> [usize; 2] {
        let (rows, columns) = if tiling.swapped { (self.columns, self.rows) } else { (self.rows, self.columns) };
        [rows.div_ceil(tiling.rows), columns.div_ceil(tiling.columns)]
    }

    fn tiles(&self, tiling: &Tiling) -> usize {
        self.tile_grid(tiling).into_iter().fold(self.planes, usize::saturating_mul)
    }

    /// An estimate of the time, in multiply-adds of one core. Small tiles load more for each one; large tiles waste
    /// more at the edges and leave cores idle; splits pass through memory and take a second dispatch. On a GPU each
    /// step of the depth also waits for memory, which only other workgroups on the same core can hide.
    fn cost(&self, tiling: &Tiling, target: &Target) -> u128 {
        // What moving one value, that wait, and starting a dispatch cost. Tensor cores make everything else dearer.
        let (load, wait, launch) = match target.inner_loop {
            InnerLoop::Broadcast => (16, 0, 1 << 18),
            InnerLoop::Tiled => (16, 1 << 16, 1 << 20),
            InnerLoop::Cooperative(_) => (64, 1 << 20, 1 << 23),
        };
        let load = if self.outgrows_cache(self.depth / tiling.splits, target) { 2 * load } else { load };
        let (cores, wait, spill) =
            if target.is_software { (2, 0, load) } else { (target.busy_workgroups.max(1) as u128, wait, 6 * load) };
        let tile = Tile::of(tiling, target);
        let steps = self.depth.div_ceil(tiling.splits).div_ceil(tile.depth);
        let [tiles, splits, rows, columns, steps, depth] =
            [self.tiles(tiling), tiling.splits, tiling.rows, tiling.columns, steps, steps * tile.depth]
                .map(|count| count as u128);
        let workgroup = (rows * columns + load * (rows + columns)) * depth + load * rows * columns;
        let each_core = (tiles * splits).div_ceil(cores);
        let waits = each_core.div_ceil(tile.residents(target) as u128) * steps * wait;
        let second_pass = if splits > 1 { launch + spill * splits * tiles * rows * columns / cores } else { 0 };
        each_core * workgroup + waits + second_pass
    }
}
