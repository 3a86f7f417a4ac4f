//! Winograd's F(4x4, 3x3): the transforms of `shaders/winograd.wgsl` round 36 matrix products.
//!
//! Transformed tensors are 36 planes of `[tiles or output channels, channels]`, with each source's channels padded to whole
//! vectors. The tiles go through in chunks, so those tensors stay small and in the cache, whatever the images' size.

use std::ops::Range;

use super::access::{Direction, Place, width_for};
use super::contraction::{Contraction, Planes};
use super::epilogue::Epilogue;
use super::job::Job;
use super::kernel::Kernel;
use super::lower::Lowering;
use super::product::{Summed, Sums};
use super::stencil::{MAX_CHANNELS, Source, Stencil, StencilShape};
use super::{Method, Target, Tiling};
use crate::{Pair, Result};

const TILE: Pair = [4, 4];
const PLANES: usize = 36;
/// The transformed values of a chunk: about what a large GPU's cache holds, and part of a CPU's.
const CHUNK_VALUES: usize = 16 << 20;
const SOFTWARE_CHUNK_VALUES: usize = 2 << 20;
/// Keeps every product's depth within what one workgroup takes.
const MAX_CHUNK_TILES: usize = 1 << 14;

/// Its tiling, where it is sound. Rounding transformed values to f16 would lose too much.
pub(super) fn tiling(shape: &StencilShape, target: &Target) -> Option<Tiling> {
    let [from, to] = shape.channels.map(|channels| channels.saturating_add(8));
    let fits = from.max(to) <= MAX_CHANNELS && PLANES * from.max(40) * to.max(40) <= target.max_buffer_values;
    (fits && !shape.keeps_ties && target.tensor_cores().is_none()).then(|| Tiling::new(Method::Winograd, 0, 0))
}

/// The transforms move about five times the images' values, so a GPU needs many more channels to gain than a CPU.
pub(super) fn pays(shape: &StencilShape, target: &Target) -> bool {
    let (least_channels, least_tiles) = if target.is_software { (16, 64) } else { (256, 256) };
    shape.channels.iter().all(|&channels| channels >= least_channels)
        && shape.fills(TILE)
        && shape.tiles(TILE) >= least_tiles
}

fn padded(source: &Source) -> usize {
    source.stored.channels.next_multiple_of(4)
}

fn declare_planes(kernel: &mut Kernel, planes: &Place, direction: Direction) {
    kernel.access("planes", planes, kernel.width, direction).param("plane", planes.len / PLANES);
}

/// One layer being lowered.
struct Layer<'a> {
    stencil: &'a Stencil,
    /// The padded channels of the image that the taps move over, and of the other one.
    channels: [usize; 2],
    chunk_tiles: usize,
    /// One chunk of each of those images, transformed.
    transformed: [Place; 2],
    /// The transformed weights, or their gradient.
    weights: Place,
}

impl Layer<'_> {
    fn chunks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (tiles, chunk_tiles) = (self.stencil.shape.tiles(TILE), self.chunk_tiles);
        (0..tiles).step_by(chunk_tiles).map(move |first| first..tiles.min(first + chunk_tiles))
    }

    /// The part of `total` that falls to a chunk. The parts add up to it exactly.
    fn share(&self, total: u64, chunk: &Range<usize>) -> u64 {
        let up_to = |tile: usize| (u128::from(total) * tile as u128 / self.stencil.shape.tiles(TILE) as u128) as u64;
        up_to(chunk.end) - up_to(chunk.start)
    }

    /// A kernel for the weights or their gradient, with a thread for each pair of padded channels.
    fn weight_kernel<'t>(&self, stage: &str, target: &'t Target) -> Kernel<'t> {
        let (mut kernel, first) = (Kernel::new("winograd", 1, target), &self.stencil.sources[0]);
        let [from, to] = self.stencil.shape.channels;
        kernel.option("stage", stage).divisor("columns", self.channels[0]).param("stride", self.channels[0]);
        kernel.param("first_channels", first.stored.channels).param("first_columns", padded(first));
        kernel.param("inputs", from).param("outputs", to);
        self.stencil.declare_weight_steps(&mut kernel);
        kernel
    }

    /// A kernel with a thread for each tile of a chunk and each `width` channels.
    fn tile_kernel<'t>(&self, stage: &str, width: usize, chunk: &Range<usize>, target: &'t Target) -> Kernel<'t> {
        let mut kernel = Kernel::new("winograd", width, target);
        kernel.option("stage", stage).option("spreads_lanes", target.is_software).param("first_tile", chunk.start);
        self.stencil.declare_tiles(&mut kernel, TILE);
        kernel
    }
}

impl<'t> Lowering<'t> {
    pub fn winograd(&mut self, stencil: &Stencil, weights: &Place, epilogue: Epilogue) -> Result<()> {
        let layer = self.winograd_layer(stencil)?;
        let ([from, to], channels) = (layer.channels, stencil.shape.channels[1]);
        let mut kernel = layer.weight_kernel("weights", self.target);
        declare_planes(kernel.input("weights", weights, 1), &layer.weights, Direction::Write);
        self.dispatches.push(kernel.for_each_value(format!("winograd weights {to}x{from}"), to * from)?);

        for chunk in layer.chunks() {
            self.transform_sources(&layer, &chunk)?;
            let phase = Contraction::matmul(chunk.len(), to, from, [false, true]);
            let [input, output] = &layer.transformed;
            self.multiply(&layer, &chunk, phase, [input, &layer.weights, output], Epilogue::Store(output))?;

            let mut kernel = layer.tile_kernel("output", width_for(&[channels]), &chunk, self.target);
            kernel.divisor("columns", channels).param("stride", to);
            declare_planes(&mut kernel, output, Direction::Read);
            stencil.declare_result(&mut kernel);
            epilogue.declare(&mut kernel, "finish", Some(channels));
            let label = format!("winograd output {}x{channels}{}", chunk.len(), epilogue.describe());
            self.push_for_chunk(kernel, label, chunk.len() * channels)?;
        }
        Ok(())
    }

    /// The adjoint in the weights. If `sums` are wanted, it gives those of each tile of `upstream`.
    pub fn winograd_weight_gradient(
        &mut self,
        stencil: &Stencil,
        upstream: &Source,
        sums: Sums,
        epilogue: Epilogue,
    ) -> Result<Summed> {
        let layer = self.winograd_layer(stencil)?;
        let ([from, to], wants_sums) = (layer.channels, !matches!(sums, Sums::Unwanted));
        let sums = wants_sums.then(|| self.floats(stencil.shape.tiles(TILE) * upstream.stored.channels)).transpose()?;
        for chunk in layer.chunks() {
            self.transform_sources(&layer, &chunk)?;
            let mut kernel = self.source_kernel(&layer, "upstream", upstream, &chunk);
            kernel.param("stride", to).param("first_column", 0).option("summed", wants_sums);
            declare_planes(&mut kernel, &layer.transformed[1], Direction::Write);
            if let Some(sums) = &sums {
                kernel.output("sums", sums, kernel.width);
            }
            self.push_for_chunk(kernel, format!("winograd upstream {}x{to}", chunk.len()), chunk.len() * to)?;

            let phase = Contraction::matmul(to, from, chunk.len(), [true, false]);
            let total = Epilogue::Accumulate { place: &layer.weights, is_first: chunk.start == 0 };
            self.multiply(
                &layer,
                &chunk,
                phase,
                [&layer.transformed[1], &layer.transformed[0], &layer.weights],
                total,
            )?;
        }
        let mut kernel = layer.weight_kernel("weight_gradient", self.target);
        declare_planes(&mut kernel, &layer.weights, Direction::Read);
        epilogue.declare(&mut kernel, "finish", None);
        let label = format!("winograd weight gradient {to}x{from}{}", epilogue.describe());
        self.dispatches.push(kernel.for_each_value(label, to * from)?);
        Ok(sums.map_or(Summed::Not, Summed::Partly))
    }

    fn winograd_layer<'s>(&mut self, stencil: &'s Stencil) -> Result<Layer<'s>> {
        let channels = [stencil.sources.iter().map(padded).sum(), stencil.shape.channels[1].next_multiple_of(4)];
        let values = if self.target.is_software { SOFTWARE_CHUNK_VALUES } else { CHUNK_VALUES }
            .min(self.target.max_buffer_values);
        // Equal chunks of whole tiles of the product.
        let most = (values / PLANES / (channels[0] + channels[1]) / 32 * 32).clamp(32, MAX_CHUNK_TILES);
        let tiles = stencil.shape.tiles(TILE);
        let chunk_tiles = tiles.div_ceil(tiles.div_ceil(most)).next_multiple_of(32).min(tiles);
        // A transform walks all planes at once. An odd distance keeps them out of each other's cache sets.
        let mut planes = |values: usize| self.floats(PLANES * 32 * (values.div_ceil(32) | 1));
        let [first, second] = channels.map(|channels| planes(chunk_tiles * channels));
        let weights = planes(channels[0] * channels[1])?;
        Ok(Layer { stencil, channels, chunk_tiles, transformed: [first?, second?], weights })
    }

    fn source_kernel(&self, layer: &Layer, stage: &str, source: &Source, chunk: &Range<usize>) -> Kernel<'t> {
        let mut kernel = layer.tile_kernel(stage, source.width(), chunk, self.target);
        let options = source.declare(&mut kernel, 0, &self.places_of(&source.nodes), source.width());
        kernel.option("sources", [options]).divisor("columns", padded(source));
        kernel
    }

    fn transform_sources(&mut self, layer: &Layer, chunk: &Range<usize>) -> Result<()> {
        let mut first_column = 0;
        for source in &layer.stencil.sources {
            let mut kernel = self.source_kernel(layer, "input", source, chunk);
            kernel.param("stride", layer.channels[0]).param("first_column", first_column);
            declare_planes(&mut kernel, &layer.transformed[0], Direction::Write);
            let label = format!("winograd input {}x{}", chunk.len(), padded(source));
            self.push_for_chunk(kernel, label, chunk.len() * padded(source))?;
            first_column += padded(source);
        }
        Ok(())
    }

    /// The kernel binds whole images, but moves only its own tiles of them.
    fn push_for_chunk(&mut self, kernel: Kernel, label: String, len: usize) -> Result<()> {
        let bytes = (4 * len * (PLANES + TILE[0] * TILE[1])) as u64;
        self.dispatches.push(super::Dispatch { bytes, ..kernel.for_each_value(label, len)? });
        Ok(())
    }

    fn multiply(
        &mut self,
        layer: &Layer,
        chunk: &Range<usize>,
        phase: Contraction,
        [first, second, result]: [&Place; 3],
        epilogue: Epilogue,
    ) -> Result<()> {
        let planes = Some(Planes { count: PLANES, steps: [first, second, result].map(|place| place.len / PLANES) });
        let (job, factors) = (Job::new("winograd", Contraction { planes, ..phase }), [first.clone(), second.clone()]);
        self.general(&job, job.product(None).tiling(self.target), &factors, Sums::Unwanted, epilogue)?;
        if let Some(product) = self.dispatches.last_mut() {
            product.flops = layer.share(layer.stencil.shape.flops(), chunk);
        }
        Ok(())
    }
}
