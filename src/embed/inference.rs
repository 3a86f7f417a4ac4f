//! Encoding, decoding and reconstructing a host's frames.

use std::ops::Range;

use super::conversion::{Conversion, Port};
use super::frame::View;
use super::kernel::{Params, xy};
use super::{Budget, Frame};
use crate::data::Scale;
use crate::gpu::{Program, Recorder};
use crate::network::{Autoencoder, Tile, Tiles, plan_slice, slice_rows};
use crate::nn::{Architecture, Entry};
use crate::plan::Plan;
use crate::{Error, Pair, Result, Shape};

/// Enough examples at once to fill a GPU with a small model.
const MAX_ROWS: usize = 4096;

/// A model bound from one frame to another. It always uses the weights as they are when its commands run.
///
/// The work is cut into pieces, as its [`Budget`] asks: overlapping tiles of an image, or some examples of many.
#[derive(Debug)]
pub struct Inference {
    gather: Conversion,
    program: Program,
    scatter: Conversion,
    pieces: usize,
    pieces_a_call: usize,
    next: usize,
    memory_bytes: u64,
}

impl Autoencoder {
    /// Binds the whole model, from `input` to `output`.
    ///
    /// A fully convolutional model takes any size. A wrong size, format or usage is an error that names it.
    pub fn bind_reconstruct(
        &self,
        input: impl Into<Frame>,
        output: impl Into<Frame>,
        budget: Budget,
    ) -> Result<Inference> {
        self.model().architecture().require_decoder()?;
        Inference::new(self, Entry::Reconstruct, &input.into(), &output.into(), budget)
    }

    /// Binds the encoder, from `input` to `code`, which has the [shape for that size](Self::code_shape).
    pub fn bind_encode(&self, input: impl Into<Frame>, code: impl Into<Frame>, budget: Budget) -> Result<Inference> {
        Inference::new(self, Entry::Encode, &input.into(), &code.into(), budget)
    }

    /// Binds the decoder, from `code` to `output`. It is an error if the decoder needs more than the code.
    pub fn bind_decode(&self, code: impl Into<Frame>, output: impl Into<Frame>, budget: Budget) -> Result<Inference> {
        self.model().architecture().require_decodable()?;
        Inference::new(self, Entry::Decode, &code.into(), &output.into(), budget)
    }

    /// The shape of the code for input frames of this `[height, width]`.
    pub fn code_shape(&self, size: Pair) -> Result<Shape> {
        fit(self.model().architecture(), size).map(|fitted| fitted.code())
    }
}

/// The layers for inputs of `size`, if the model takes other sizes than its own.
fn fit(own: &Architecture, size: Pair) -> Result<Architecture> {
    own.fitted_to(if own.takes_any_size() { own.input.with_size(size) } else { own.input })
}

/// The layers that lead from `input` to `output`, whose sizes are checked.
fn fit_between(own: &Architecture, entry: Entry, input: &View, output: &View) -> Result<Architecture> {
    let fitted = fit(own, if entry == Entry::Decode { own.input_size_for(output.size) } else { input.size })?;
    if entry == Entry::Decode || !own.takes_any_size() {
        input.check(input.examples, fitted.ends(entry)[0])?;
    }
    output.check(input.examples, fitted.ends(entry)[1])?;
    if input.parts.iter().any(|read| output.parts.iter().any(|written| written.resource == read.resource)) {
        return Err(Error::Data(format!("the {} is also the {}; give each its own", input.role, output.role)));
    }
    Ok(fitted)
}

impl Inference {
    fn new(network: &Autoencoder, entry: Entry, input: &Frame, output: &Frame, budget: Budget) -> Result<Self> {
        let (model, weights, gpu) = (network.model(), network.weights(), network.weights().gpu());
        let (input_scales, output_scales) =
            (&model.preprocessing().input.scales, &model.preprocessing().output().scales);
        let (roles, scales): (_, [&[Scale]; 2]) = match entry {
            Entry::Encode => (["input", "code"], [input_scales, &[]]),
            Entry::Decode => (["code", "output"], [&[], output_scales]),
            _ => (["input", "output"], [input_scales, output_scales]),
        };
        let sides = [(&model.preprocessing().input, scales[0]), (model.preprocessing().output(), scales[1])];
        sides.iter().filter(|(_, used)| !used.is_empty()).try_for_each(|(side, _)| side.check_fits_f32("frames"))?;
        let own_ends = model.architecture().ends(entry);
        let (input, output) = (input.view(roles[0], own_ends[0])?, output.view(roles[1], own_ends[1])?);

        let fitted = fit_between(model.architecture(), entry, &input, &output)?;
        let cut = |budget: Budget| {
            let graph = |layers: &_, rows| Tiles::graph(weights, layers, entry, rows, false);
            let unsplit =
                |layers: &_| budget.admit(Plan::unsplit(&graph(layers, 1)?, gpu.target())?, weights).map(drop);
            let plan = |layers: &_, rows| {
                budget.admit(plan_slice(&graph(layers, rows)?, rows, &weights.layout, gpu.target())?, weights)
            };
            // Where no tile fits the device's buffers, the planner splits the tensors.
            let tiles = Tiles::cut(&fitted, entry, false, unsplit)
                .or_else(|_| Tiles::cut(&fitted, entry, false, |layers| plan(layers, 1).map(drop)))?;
            let rows = slice_rows(input.examples.min(MAX_ROWS), gpu.target(), |rows| plan(&tiles.layers, rows))?;
            Result::Ok((plan(&tiles.layers, rows)?, tiles, rows))
        };
        let smaller = |(plan, ..): &(Plan, Tiles, usize)| {
            cut(Budget { memory_bytes: Budget::memory_of(plan, weights) / 2, ..budget }).ok()
        };
        let (program, memory, tiles, rows) = gpu.shrinking(cut(budget)?, smaller, |(plan, tiles, rows)| {
            let mut memory = weights.memory.clone();
            Ok((memory.load(plan.clone())?, memory, tiles.clone(), *rows))
        })?;

        // The last examples overlap those before them, so that one program serves all.
        let firsts = (0..input.examples).step_by(rows).map(|first| first.min(input.examples - rows));
        let pieces: Vec<_> = firsts.flat_map(|first| tiles.tiles.iter().map(move |&tile| (first, tile))).collect();
        let launches = |place: &dyn Fn(Tile) -> Params| -> Vec<_> {
            pieces
                .iter()
                .map(|&(first, tile)| Params { first_example: first as u32, rows: rows as u32, ..place(tile) })
                .collect()
        };
        let ends = tiles.layers.ends(entry);
        let port = |name, end: usize| {
            memory.buffer(name).map(|buffer| Port {
                buffer,
                shape: ends[end],
                channels_last: true,
                scales: scales[end],
            })
        };
        let reads = launches(&|tile| Params { corner: xy(tile.source), ..Params::default() });
        let writes = launches(&|tile| Params {
            corner: xy(tile.corner),
            extent: xy(ends[1].size().map_or(output.size, |_| tile.extent)),
            inset: xy(tile.inset),
            ..Params::default()
        });
        let alpha = (entry == Entry::Reconstruct).then_some(&input);
        Ok(Self {
            gather: Conversion::gather(gpu, &input, &port(Tiles::INPUT, 0)?, None, &reads)?,
            scatter: Conversion::scatter(gpu, &output, &port(Tiles::OUTPUT, 1)?, alpha, &writes)?,
            pieces: pieces.len(),
            pieces_a_call: budget.pieces(program.plan()),
            next: 0,
            memory_bytes: memory.bytes() - weights.memory.bytes(),
            program,
        })
    }

    /// Records the whole frame.
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        self.record_pieces(encoder, 0..self.pieces);
    }

    /// Records the next pieces, within the budget's `flops`, and tells whether they complete the frame. The call after
    /// that starts again.
    ///
    /// Each piece reads the input as it is when the piece runs. The pieces of an encoder that is dropped keep their old
    /// pixels until the next round.
    pub fn record_some(&mut self, encoder: &mut wgpu::CommandEncoder) -> bool {
        let end = self.pieces.min(self.next.saturating_add(self.pieces_a_call));
        self.record_pieces(encoder, self.next..end);
        self.next = end % self.pieces;
        self.next == 0
    }

    fn record_pieces(&self, encoder: &mut wgpu::CommandEncoder, pieces: Range<usize>) {
        let recorder = &mut Recorder::new(encoder);
        for piece in pieces {
            self.gather.record(recorder, piece);
            self.program.record_in(recorder);
            self.scatter.record(recorder, piece);
        }
    }

    /// Records what the whole frame spends outside the model, so that it can be timed.
    pub(crate) fn record_conversions(&self, encoder: &mut wgpu::CommandEncoder) {
        let recorder = &mut Recorder::new(encoder);
        for piece in 0..self.pieces {
            self.gather.record(recorder, piece);
            self.scatter.record(recorder, piece);
        }
    }

    /// The number of pieces.
    pub fn pieces(&self) -> usize {
        self.pieces
    }

    /// The floating-point operations of the whole frame, overlaps included.
    pub fn flops(&self) -> u64 {
        self.pieces as u64 * self.program.plan().flops()
    }

    /// The device memory that its tensors take, besides the weights.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }
}
