//! Turns contractions into dispatches of `shaders/product.wgsl`.

use std::ops::Range;

use serde::Serialize;

use super::access::{Direction, Place, width_for};
use super::contraction::{Axis, Contraction, Counts, Factor, Step, Walk};
use super::epilogue::Epilogue;
use super::job::{Fold, Job};
use super::kernel::{Kernel, Number};
use super::lower::Lowering;
use super::tile::Tile;
use super::{Dispatch, Product, Target, Tiling};
use crate::Result;
use crate::graph::Reduction;

/// The most rows of tiles that are finished before the next ones start.
const BAND_TILES: usize = 8;

#[derive(Serialize)]
struct FactorOptions {
    name: &'static str,
    /// The WGSL type of one stored value.
    scalar: String,
    /// How many values one load takes: 1, 2 or 4.
    width: usize,
    /// Whether those lie along the depth, not along the factor's own axis.
    along_depth: bool,
    /// Whether the own axis and the depth are walked without their digits.
    linear: [bool; 2],
    padded: bool,
    summed: bool,
}

/// What is wanted of the first factor's sums over the depth, which are a bias gradient.
#[derive(Clone, Copy)]
pub(super) enum Sums<'a> {
    Unwanted,
    /// Partial sums will do.
    Partial,
    /// They go through this epilogue if the depth is not split. Otherwise partial sums will do.
    Finished(Epilogue<'a>),
}

/// What became of them.
pub(super) enum Summed {
    Not,
    Partly(Place),
    Wholly,
}

impl Lowering<'_> {
    /// Lowers a job, and any fold after it.
    pub fn general(
        &mut self,
        job: &Job,
        tiling: Tiling,
        inputs: &[Place],
        sums: Sums,
        epilogue: Epilogue,
    ) -> Result<Summed> {
        let Some(fold @ Fold { from, to, window, sign }) = job.fold else {
            return self.contract(job, tiling, inputs, if job.can_sum { sums } else { Sums::Unwanted }, epilogue);
        };
        let contributions = self.floats(fold.values())?;
        self.contract(job, tiling, inputs, Sums::Unwanted, Epilogue::Store(&contributions))?;
        let mut kernel = Kernel::new("fold", 1, self.target);
        kernel.option("kernel", window.kernel).option("stride", window.stride).input("source", &contributions, 1);
        kernel.option("padding", window.padding.map(|padding| sign * padding as isize));
        kernel.option("dilation", window.dilation.map(|dilation| sign * dilation as isize));
        self.each_pixel(kernel, "fold", [from, to], epilogue).map(|()| Summed::Not)
    }

    fn contract(
        &mut self,
        job: &Job,
        tiling: Tiling,
        inputs: &[Place],
        sums: Sums,
        epilogue: Epilogue,
    ) -> Result<Summed> {
        let product @ Product { rows, columns, planes, .. } = job.product(None);
        let len = planes * rows * columns;
        let partial_sums = match sums {
            Sums::Finished(_) if tiling.splits == 1 => None,
            Sums::Unwanted => None,
            _ => Some(self.floats(tiling.splits * rows)?),
        };
        let finished = if let Sums::Finished(epilogue) = sums { Some(epilogue) } else { None };
        let sums = partial_sums.as_ref().map(Epilogue::Store).or(finished);
        let partial = (tiling.splits > 1).then(|| self.floats(tiling.splits * len)).transpose()?;
        let (layers, most_layers) = (planes * tiling.splits, self.target.max_workgroups);
        let shares = (job.phases.len() * layers.div_ceil(most_layers)) as u64;
        for &contraction in &job.phases {
            for first in (0..layers).step_by(most_layers) {
                let layers = first..layers.min(first + most_layers);
                let phase = Phase { contraction, product, tiling, layers, inputs, sums };
                let dispatch = phase.dispatch(partial.as_ref().map_or(epilogue, Epilogue::Store), self.target)?;
                self.dispatches.push(Dispatch { bytes: dispatch.bytes / shares, ..dispatch });
            }
        }
        if let Some(partial) = &partial {
            self.reduce(Reduction::Sum, partial, [1, tiling.splits, len], epilogue)?;
        }
        Ok(partial_sums.map_or(if finished.is_some() { Summed::Wholly } else { Summed::Not }, Summed::Partly))
    }
}

struct Phase<'a> {
    contraction: Contraction,
    product: Product,
    tiling: Tiling,
    /// Of those that all planes and splits make.
    layers: Range<usize>,
    inputs: &'a [Place],
    sums: Option<Epilogue<'a>>,
}

impl Phase<'_> {
    fn dispatch(&self, epilogue: Epilogue, target: &Target) -> Result<Dispatch> {
        let Self { contraction, product, tiling, .. } = self;
        let [first, second] = &contraction.factors;
        // Both epilogues take the same width.
        let width = width_for(&[second.count(), if self.sums.is_some() { first.count() } else { 0 }]);
        let mut kernel = Kernel::new("product", width, target);
        let order = if tiling.swapped { [1, 0] } else { [0, 1] };
        let factors =
            [("a", order[0]), ("b", order[1])].map(|(name, index)| self.declare_factor(&mut kernel, name, index));

        let (depth, tile) = (contraction.depth.count(), Tile::of(tiling, target));
        declare_axis(&mut kernel, "depth", contraction.depth);
        declare_walk(&mut kernel, "result", contraction.result, contraction.result_origin);
        kernel.option("factors", factors).option("swapped", tiling.swapped).option("tile", tile);
        kernel.option("depth_in_quads", contraction.depth.extents[2].is_multiple_of(4));
        kernel.option("linear_result", matches!(contraction.result, Walk::Linear(_))).inner_loop(target.inner_loop);

        let grid = Product { rows: first.count(), ..*product }.tile_grid(tiling);
        let bands = grid[0].div_ceil(BAND_TILES);
        let band_tiles = grid[0].div_ceil(bands);
        kernel.divisor("band_tiles", band_tiles).divisor("column_tiles", grid[1]);

        // A layer of workgroups takes one split of the depth of one plane.
        let split_depth = depth.div_ceil(tiling.splits).next_multiple_of(tile.depth);
        let (depth_step, [first_step, second_step, result_step]) = match contraction.planes {
            Some(planes) => (if tiling.splits > 1 { split_depth } else { 0 }, planes.steps),
            None => (split_depth, [0, 0, product.rows * product.columns]),
        };
        let counts_layers = self.layers.start > 0 || (product.planes > 1 && tiling.splits > 1);
        kernel.option("counts_layers", counts_layers).first_layer = self.layers.start;
        if counts_layers {
            kernel.param("planes", product.planes);
        }
        kernel.param("depth", depth).param("split_depth", split_depth).param("layer_depth", depth_step);
        let factor_steps = order.map(|index| [first_step, second_step][index]);
        kernel.param("layer_a", factor_steps[0]).param("layer_b", factor_steps[1]).param("layer_result", result_step);

        epilogue.declare(&mut kernel, "finish", Some(second.count()));
        if let Some(sums) = self.sums {
            sums.declare(&mut kernel, "finish_sums", None);
        }
        let (rows, columns) = (first.count(), second.count());
        let label = format!("{} {rows}x{columns}x{depth} ({tiling}){}", product.kind, epilogue.describe());
        let layers = self.layers.len();
        let flops = 2 * (rows * columns) as u64 * depth as u64 * layers as u64 / tiling.splits as u64;
        Ok(Dispatch { flops, ..kernel.dispatch(label, bands * band_tiles * grid[1], layers)? })
    }

    fn declare_factor(&self, kernel: &mut Kernel, name: &'static str, index: usize) -> FactorOptions {
        let factor @ Factor { axis, origin, own, depth, padded, .. } = self.contraction.factors[index];
        let (place, summed) = (&self.inputs[factor.input], index == 0 && self.sums.is_some());
        let plane_step = self.contraction.planes.map_or(0, |planes| planes.steps[index]);
        let (along_own, along_depth) = ((own, axis), (depth, self.contraction.depth));
        let start = [place.offset, origin.ix.unsigned_abs(), plane_step];
        let widths = [vector_width(along_own, along_depth, start), vector_width(along_depth, along_own, start)];
        let is_deep = !summed && if widths[0] == widths[1] { is_contiguous(depth) } else { widths[1] > widths[0] };
        // Where pairs move as one number, a wider load is two of those, and would only cost another pipeline.
        let widest = if kernel.target.moves_pairs && !place.is_half && padded.is_none() { 2 } else { 4 };
        let width = widths[usize::from(is_deep)].min(widest);

        kernel.access(name, place, width, Direction::ReadRaw).param(&format!("{name}_count"), factor.count());
        declare_axis(kernel, name, axis);
        declare_walk(kernel, &format!("{name}_own"), own, origin);
        declare_walk(kernel, &format!("{name}_depth"), depth, Step::default());
        if let Some([height, width]) = padded {
            kernel.param(&format!("{name}_height"), height).param(&format!("{name}_width"), width);
        }
        let (scalar, linear) = (place.stored_type(1), [own, depth].map(|walk| matches!(walk, Walk::Linear(_))));
        FactorOptions { name, scalar, width, along_depth: is_deep, linear, padded: padded.is_some(), summed }
    }
}

/// Declares the extents of an axis's two inner digits.
fn declare_axis(kernel: &mut Kernel, name: &str, axis: Axis) {
    for (digit, extent) in [("middle", axis.extents[1] as isize), ("inner", axis.extents[2] as isize)] {
        let extent = if axis.counts == Counts::Taps { kernel.geometry(extent) } else { Number::Parameter(extent) };
        kernel.extent(&format!("{name}_{digit}"), extent);
    }
}

/// Declares the steps in index, y and x: one for each digit, then the origin.
fn declare_walk(kernel: &mut Kernel, name: &str, walk: Walk, origin: Step) {
    let zero = Number::Constant(0);
    let [ix, y, x] = match walk {
        Walk::Linear(stride) => {
            let stride = if stride == 1 { Number::Constant(1) } else { Number::Parameter(stride as isize) };
            let origin = if origin.ix == 0 { zero } else { Number::Parameter(origin.ix) };
            [[zero, zero, stride, origin], [zero; 4], [zero; 4]]
        }
        Walk::Digits([outer, middle, inner]) => {
            let steps = [outer, middle, inner, origin];
            [
                steps.map(|step| if step.follows_size { Number::Parameter(step.ix) } else { kernel.geometry(step.ix) }),
                steps.map(|step| kernel.geometry(step.y)),
                steps.map(|step| kernel.geometry(step.x)),
            ]
        }
    };
    kernel.numbers(&format!("{name}_ix"), ix).numbers(&format!("{name}_y"), y).numbers(&format!("{name}_x"), x);
}

fn is_contiguous(walk: Walk) -> bool {
    matches!(walk, Walk::Linear(1) | Walk::Digits([_, _, Step { ix: 1, y: 0, x: 0, .. }]))
}

/// The widest aligned load that can run along one axis, wherever the `other` stands.
fn vector_width((walk, axis): (Walk, Axis), other: (Walk, Axis), start: [usize; 3]) -> usize {
    let jumps = |walk, axis: Axis, digits: usize| match walk {
        Walk::Linear(stride) => Vec::from_iter((digits == 3 && axis.count() > 1).then_some(stride)),
        Walk::Digits(steps) => {
            let moving = steps.into_iter().zip(axis.extents).take(digits).filter(|&(_, extent)| extent > 1);
            moving.map(|(step, _): (Step, _)| step.ix.unsigned_abs()).collect()
        }
    };
    let run = if matches!(walk, Walk::Linear(_)) { axis.count() } else { axis.extents[2] };
    let boundaries = [jumps(walk, axis, 2), jumps(other.0, other.1, 3), start.into(), vec![run]].concat();
    let divides_all = |width: &usize| boundaries.iter().all(|boundary| boundary.is_multiple_of(*width));
    [4, 2].into_iter().filter(|_| is_contiguous(walk)).find(divides_all).unwrap_or(1)
}
