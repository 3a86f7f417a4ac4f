//! Turns products and convolutions into dispatches of `shaders/product.wgsl`.

use serde::Serialize;

use super::contraction::{Contraction, Digits, Factor, Images, Step};
use super::ending::Ending;
use super::kernel::{Kernel, Place, width_for};
use super::lower::Lowering;
use super::{Dispatch, InnerLoop, Product, Target, Tiling};
use crate::graph::{Element, Node, Op, Reduction};
use crate::{Result, Window};

/// Up to this many channels, an image is too thin to fill a side of a tile.
const FEW_CHANNELS: usize = 4;
/// The most rows of tiles that are finished before the next ones start.
const BAND_TILES: usize = 8;

/// How much work finding the digits of four neighbouring depths takes.
#[derive(Serialize)]
enum DepthForm {
    /// There is one digit.
    Flat,
    /// The four differ only in the last digit.
    Quads,
    General,
}

#[derive(Serialize)]
struct FactorOptions {
    name: &'static str,
    /// How many values one load takes: 1, 2 or 4.
    width: usize,
    /// Whether those lie along the depth, not along the factor's own axis.
    along_depth: bool,
    padded: bool,
    summed: bool,
}

/// One product to lower, in one or more phases that together cover its result.
struct Job<'a> {
    kind: &'static str,
    phases: &'a [Contraction],
    inputs: &'a [Place],
    /// Whether to also take the first factor's sums over the depth.
    wants_sums: bool,
}

impl Lowering<'_> {
    /// Lowers a product or convolution. If `wants_sums`, it may return partial sums of its first input's rows.
    pub fn product(
        &mut self,
        node: &Node,
        inputs: &[Place],
        wants_sums: bool,
        ending: Ending,
    ) -> Result<Option<Place>> {
        let first = &self.graph.nodes[node.inputs[0]].dims;
        let job = |kind, phases| Job { kind, phases, inputs, wants_sums };
        match &node.op {
            Op::MatMul(transposed) => {
                let kind = ["matmul_nn", "matmul_nt", "matmul_tn", "matmul_tt"];
                let kind = kind[2 * usize::from(transposed[0]) + usize::from(transposed[1])];
                let depth = first[usize::from(!transposed[0])];
                self.contract(
                    &job(kind, &[Contraction::matmul(node.dims[0], node.dims[1], depth, *transposed)]),
                    ending,
                )
            }
            Op::Conv(window) => {
                let (large, small) = (Images::new(first), Images::new(&node.dims));
                if window.stride != [1, 1] || !self.pays_to_fold(large, small, window) {
                    return self.contract(&job("conv", &[Contraction::conv(large, small, window)]), ending);
                }
                let contributions = [Contraction::conv_contributions(large, small, window)];
                self.fold(&job("conv_taps", &contributions), [large, small], window, -1, ending)
            }
            Op::Deconv(window) => {
                let (large, small) = (Images::new(&node.dims), Images::new(first));
                if !self.pays_to_fold(small, large, window) {
                    return self.contract(&job("deconv", &Contraction::deconv_phases(large, small, window)), ending);
                }
                let columns = window.taps() * large.channels;
                let contributions = [Contraction::matmul(small.pixel_count(), columns, small.channels, [false; 2])];
                self.fold(&job("deconv_taps", &contributions), [small, large], window, 1, ending)
            }
            Op::ConvWeightGradient(window) => {
                let (large, small) = (Images::new(&self.graph.nodes[node.inputs[1]].dims), Images::new(first));
                if window.stride != [1, 1] || small.channels > FEW_CHANNELS || large.channels <= small.channels {
                    let phases = [Contraction::conv_weight_gradient(large, small, window)];
                    return self.contract(&job("conv_weight_gradient", &phases), ending);
                }
                let phases = [Contraction::conv_weight_gradient_by_large_pixel(large, small, window)];
                self.contract(&Job { wants_sums: false, ..job("thin_weight_gradient", &phases) }, ending)
            }
            _ => Ok(None),
        }
    }

    /// With few output channels each value loaded would be used only a few times. Multiplying each input pixel by
    /// all the taps at once loads it once, at the price of a tensor that should not dwarf the input.
    fn pays_to_fold(&self, from: Images, to: Images, window: &Window) -> bool {
        let columns = window.taps() * to.channels;
        to.channels <= FEW_CHANNELS
            && window.taps() > 1
            && columns <= 4 * from.channels
            && from.pixel_count() * columns <= self.target.max_buffer_values
    }

    fn fold(
        &mut self,
        job: &Job,
        [from, to]: [Images; 2],
        window: &Window,
        sign: isize,
        ending: Ending,
    ) -> Result<Option<Place>> {
        let contributions = self.temporary(from.pixel_count() * window.taps() * to.channels, Element::Float)?;
        self.contract(job, Ending::Store(&contributions))?;
        let mut kernel = Kernel::new("fold", 1, self.target);
        kernel.option("kernel", window.kernel).option("stride", window.stride).input("source", &contributions, 1);
        kernel.option("padding", window.padding.map(|padding| sign * padding as isize));
        kernel.option("dilation", window.dilation.map(|dilation| sign * dilation as isize));
        self.each_pixel(kernel, "fold", [from, to], ending).map(|()| None)
    }

    fn contract(&mut self, job: &Job, ending: Ending) -> Result<Option<Place>> {
        let rows: usize = job.phases.iter().map(|phase| phase.factors[0].count()).sum();
        let columns = job.phases[0].factors[1].count();
        let depth = job.phases.iter().map(Contraction::depth_count).max().unwrap_or(0);
        let product = Product { kind: job.kind, rows, columns, depth };
        let tiling = product.tiling(self.target);

        let sum_parts = tiling.splits * tile_depth(self.target.inner_loop) / 4;
        let wants_sums = job.wants_sums && sum_parts * rows <= self.target.max_buffer_values;
        let sums = wants_sums.then(|| self.temporary(sum_parts * rows, Element::Float)).transpose()?;
        let partial = (tiling.splits > 1).then(|| self.temporary(tiling.splits * rows * columns, Element::Float));
        let partial = partial.transpose()?;
        let first_dispatch = self.dispatches.len();
        for &contraction in job.phases {
            let phase = Phase { contraction, product, tiling, inputs: job.inputs, sums: sums.as_ref() };
            let dispatch = phase.dispatch(partial.as_ref().map_or(ending, Ending::Store), self.target)?;
            self.dispatches.push(Dispatch { bytes: dispatch.bytes / job.phases.len() as u64, ..dispatch });
        }
        if let Some(partial) = &partial {
            self.reduce(Reduction::Sum, partial, [1, tiling.splits, rows * columns], ending)?;
        }
        self.dispatches[first_dispatch..].iter_mut().for_each(|dispatch| dispatch.product = Some(product));
        Ok(sums)
    }
}

/// How much of the depth one turn of the inner loop takes.
fn tile_depth(inner_loop: InnerLoop) -> usize {
    match inner_loop {
        InnerLoop::Broadcast => 4,
        InnerLoop::Tiled => 16,
        // As deep as gives each of the four subgroups' threads one block of each factor.
        InnerLoop::Cooperative(units) => (16 * units.subgroup_size / units.side).clamp(units.side, 32),
    }
}

struct Phase<'a> {
    contraction: Contraction,
    product: Product,
    tiling: Tiling,
    inputs: &'a [Place],
    sums: Option<&'a Place>,
}

impl Phase<'_> {
    fn dispatch(&self, ending: Ending, target: &Target) -> Result<Dispatch> {
        let Self { contraction, product, tiling, .. } = self;
        let [first, second] = &contraction.factors;
        // A software driver compiles slowly, and gains little from the widest vectors in a plain matrix product.
        // So there, all even sizes share their pipelines.
        let is_plain = product.kind.starts_with("matmul");
        let widest = if is_plain && target.inner_loop == InnerLoop::Broadcast { 2 } else { 4 };
        let mut kernel = Kernel::new("product", if widest == 4 { width_for(&[second.count()]) } else { 1 }, target);
        let ordered = if tiling.swapped { [second, first] } else { [first, second] };
        let options = [("a", ordered[0]), ("b", ordered[1])]
            .map(|(name, factor)| self.declare_factor(&mut kernel, name, factor, widest, std::ptr::eq(factor, first)));
        if let Some(sums) = self.sums {
            kernel.output("depth_sums", sums, 1);
        }

        let (depth, tile_depth) = (contraction.depth_count(), tile_depth(target.inner_loop));
        let depth_form = match contraction.depth {
            [1, 1, _] if is_plain => DepthForm::Flat,
            [_, _, inner] if inner.is_multiple_of(4) => DepthForm::Quads,
            _ => DepthForm::General,
        };
        let grid = Product { rows: first.count(), ..*product }.tile_grid(tiling);
        kernel.steps("result_steps", self.contraction.result);
        kernel.option("factors", options).option("depth_form", depth_form).option("swapped", tiling.swapped);
        kernel.option("tile_rows", tiling.rows).option("tile_columns", tiling.columns);
        kernel.option("inner_loop", target.inner_loop.name());
        let bands = grid[0].div_ceil(BAND_TILES);
        let band_tiles = grid[0].div_ceil(bands);
        kernel.divisor("band_tiles", band_tiles).divisor("column_tiles", grid[1]);
        kernel.divisor("depth_middle", contraction.depth[1]).divisor("depth_inner", contraction.depth[2]);
        kernel.param("depth", depth).param("split_depth", depth.div_ceil(tiling.splits).next_multiple_of(tile_depth));
        kernel.param("split_size", product.rows * product.columns);
        match target.inner_loop {
            InnerLoop::Broadcast => {}
            InnerLoop::Tiled => {
                kernel.option("thread_rows", tiling.threads()[0]).option("thread_columns", tiling.threads()[1]);
            }
            InnerLoop::Cooperative(units) => {
                kernel.directives = "enable f16;\nenable wgpu_cooperative_matrix;\n";
                kernel.option("threads", 4 * units.subgroup_size).option("tile_depth", tile_depth);
            }
        }
        ending.declare(&mut kernel, Some(second.count()));

        let label =
            format!("{} {}x{}x{depth} ({tiling}){}", product.kind, first.count(), second.count(), ending.describe());
        Ok(Dispatch {
            flops: 2 * (first.count() * second.count()) as u64 * depth as u64,
            ..kernel.dispatch(label, bands * band_tiles * grid[1], tiling.splits)?
        })
    }

    fn declare_factor(
        &self,
        kernel: &mut Kernel,
        name: &'static str,
        factor: &Factor,
        widest: usize,
        is_first: bool,
    ) -> FactorOptions {
        let (place, depth) = (&self.inputs[factor.input], self.contraction.depth);
        let (own, deep) = ((&factor.own, &factor.extents), (&factor.depth, &depth));
        let start = [place.offset, factor.origin.ix.unsigned_abs()];
        let widths = [vector_width(deep, own, start).min(widest), vector_width(own, deep, start).min(widest)];
        let along_depth = if widths[0] == widths[1] { factor.depth[2].ix == 1 } else { widths[0] > widths[1] };
        let width = widths[0].max(widths[1]);

        kernel.input(name, place, width);
        kernel.param(&format!("{name}_count"), factor.count());
        kernel
            .divisor(&format!("{name}_middle"), factor.extents[1])
            .divisor(&format!("{name}_inner"), factor.extents[2]);
        for (axis, [outer, middle, inner], origin) in
            [("own", factor.own, factor.origin), ("depth", factor.depth, Step::default())]
        {
            let steps = [outer, middle, inner, origin];
            kernel.steps(&format!("{name}_{axis}_ix"), steps.map(|step| step.ix));
            kernel.steps(&format!("{name}_{axis}_y"), steps.map(|step| step.y));
            kernel.steps(&format!("{name}_{axis}_x"), steps.map(|step| step.x));
        }
        if let Some([height, width]) = factor.padded {
            kernel.param(&format!("{name}_height"), height).param(&format!("{name}_width"), width);
        }
        let (padded, summed) = (factor.padded.is_some(), is_first && self.sums.is_some());
        FactorOptions { name, width, along_depth, padded, summed }
    }
}

/// The widest aligned load that can run along the last digit of `axis`, wherever the `other` axis stands.
fn vector_width(axis: (&[Step; 3], &Digits), other: (&[Step; 3], &Digits), start: [usize; 2]) -> usize {
    let steps = axis.0[..2].iter().zip(axis.1).chain(other.0.iter().zip(other.1));
    let jumps = steps.filter(|&(_, &extent)| extent > 1).map(|(step, _)| step.ix.unsigned_abs());
    let divides_all = |width: &usize| jumps.clone().chain(start).chain([axis.1[2]]).all(|n| n.is_multiple_of(*width));
    let is_contiguous = matches!(axis.0[2], Step { ix: 1, y: 0, x: 0 });
    [4, 2].into_iter().filter(|_| is_contiguous).find(divides_all).unwrap_or(1)
}
