//! Encoding, decoding and reconstructing a host's frames.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::conversion::{Conversion, End};
use super::exposure::{Meter, Metering};
use super::kernel::{Kernel, Params, Variant};
use super::pieces::Pieces;
use super::turns::Turns;
use super::view::View;
use super::{Budget, Frame};
use crate::gpu::{Memory, Recorder, Timestamps};
use crate::model::Model;
use crate::network::{Autoencoder, Tiles};
use crate::nn::{Architecture, Entry, Port};
use crate::{Pair, Result, Shape};

/// The buffer in which a frame that is spread counts its calls.
const NEXT_CALL: &str = "frame.next_call";

/// A model bound from one frame to another. It always uses the weights as they are when its commands run.
///
/// The work is cut into pieces, as its [`Budget`] asks: overlapping tiles of an image, or some examples of many.
#[derive(Debug)]
pub struct Inference {
    work: Arc<Work>,
    frames: Arc<Frames>,
    timestamps: Option<Timestamps>,
}

/// The kernels that touch the host's textures and buffers.
#[derive(Debug, Default)]
struct Frames {
    gather: Conversion,
    scatter: Conversion,
    metering: Option<Metering>,
}

/// All that does not depend on which textures and buffers are bound.
#[derive(Debug)]
struct Work {
    network: Autoencoder,
    entry: Entry,
    /// The number of examples, and the shape of one in the input and in the output.
    examples: usize,
    shapes: [Shape; 2],
    pieces: Pieces,
    ends: [End; 2],
    meter: Option<Meter>,
    /// If a frame takes several calls: what begins each of them, and lastly a frame that is recorded whole.
    counter: Option<Kernel>,
    turns: Mutex<Turns<Frames>>,
    memory: Memory,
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
        self.bind(Entry::Reconstruct, [input.into(), output.into()], budget)
    }

    /// Binds the encoder, from `input` to `code`, which has the [shape for that size](Self::code_shape).
    pub fn bind_encode(&self, input: impl Into<Frame>, code: impl Into<Frame>, budget: Budget) -> Result<Inference> {
        self.bind(Entry::Encode, [input.into(), code.into()], budget)
    }

    /// Binds the decoder, from `code` to `output`. It is an error if the decoder needs more than the code.
    pub fn bind_decode(&self, code: impl Into<Frame>, output: impl Into<Frame>, budget: Budget) -> Result<Inference> {
        self.model().architecture().require_decodable()?;
        self.bind(Entry::Decode, [code.into(), output.into()], budget)
    }

    /// The shape of the code for input frames of this `[height, width]`.
    pub fn code_shape(&self, size: Pair) -> Result<Shape> {
        fit(self.model(), Entry::Encode, size).map(|fitted| fitted.code())
    }

    fn bind(&self, entry: Entry, frames: [Frame; 2], budget: Budget) -> Result<Inference> {
        let views = views(self.model(), entry, frames)?;
        let work = Work::new(self, entry, &views, budget)?;
        Ok(Inference { frames: work.bind(&views, &Frames::default())?, work: Arc::new(work), timestamps: None })
    }
}

/// The layers for inputs of `size`, if the model takes other sizes than its own.
fn fit(model: &Model, entry: Entry, size: Pair) -> Result<Architecture> {
    let own = model.architecture();
    model.graph_for(entry, if own.takes_any_size() { own.input.with_size(size) } else { own.input })
}

fn views(model: &Model, entry: Entry, frames: [Frame; 2]) -> Result<[View; 2]> {
    let [input, output] = [0, 1].map(|end| {
        let port = entry.ports()[end];
        let role = if port == Port::Code { "code" } else { ["input", "output"][end] };
        View::of(&frames[end], role, model.architecture(), port)
    });
    let (input, output) = (input?, output?);
    input.check_apart(&output).map(|()| [input, output])
}

impl Work {
    fn new(network: &Autoencoder, entry: Entry, views: &[View; 2], budget: Budget) -> Result<Self> {
        let (model, weights, [input, output]) = (network.model(), network.weights(), views);
        let size = if entry == Entry::Decode { model.architecture().input_size_for(output.size) } else { input.size };
        let fitted = fit(model, entry, size)?;
        let (examples, shapes) = (input.examples, fitted.ends(entry));
        views.iter().zip(shapes).try_for_each(|(view, shape)| view.check(examples, shape))?;

        let (pieces, mut memory) = Pieces::new(weights, &fitted, entry, input, budget)?;
        let end = |index: usize, name| {
            let side = [&model.preprocessing().input, model.preprocessing().output()][index];
            let is_code = entry.ports()[index] == Port::Code;
            if !is_code {
                side.check_fits_f32("frames")?;
            }
            let mut end = End::new(&memory, name, pieces.ends[index], if is_code { &[] } else { &side.scales })?;
            end.takes_infinity = side.takes_non_finite && !is_code;
            Result::Ok(end)
        };
        let mut ends = [end(0, Tiles::INPUT)?, end(1, Tiles::OUTPUT)?];
        let meter = fitted.has_statistics().then(|| Meter::new(network, &mut memory, &fitted, input, budget));
        let (meter, calls, mut counter) = (meter.transpose()?, pieces.calls.len() as u32, None);
        if calls > 1 {
            memory.declare(NEXT_CALL, 1)?;
            let buffer = ends[1].next_call.insert(memory.buffer(NEXT_CALL)?.clone());
            let spans = (0..calls).map(|call| (call, 1)).chain([(0, calls)]);
            let launches = Vec::from_iter(spans.map(|(call, calls)| Params { call, calls, ..Params::default() }));
            let resources = [(5, buffer.as_entire_binding())];
            counter =
                Some(Kernel::new(weights.gpu(), "calls", &Variant::default(), &resources, None, &launches, None)?);
        }
        let network = network.clone();
        Ok(Self { network, entry, examples, shapes, pieces, ends, meter, counter, turns: Mutex::default(), memory })
    }

    /// It reuses what it can of the `earlier` frames' kernels.
    fn bind(&self, [input, output]: &[View; 2], earlier: &Frames) -> Result<Arc<Frames>> {
        let alpha = (self.entry == Entry::Reconstruct).then_some(input);
        Ok(Arc::new(Frames {
            gather: self.ends[0].gather(input, &self.pieces.reads(), &earlier.gather)?,
            scatter: self.ends[1].scatter(output, alpha, &self.pieces.writes(output.size), &earlier.scatter)?,
            metering: self.meter.as_ref().map(|meter| meter.bind(input, earlier.metering.as_ref())).transpose()?,
        }))
    }

    fn turns(&self) -> MutexGuard<'_, Turns<Frames>> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn dispatches_a_piece(&self) -> usize {
        self.pieces.program.plan().dispatches.len()
    }

    /// Records some of the `dispatches` of all pieces.
    fn record_call(&self, recorder: &mut Recorder, frames: &Frames, call: usize, dispatches: Range<usize>) {
        let each = self.dispatches_a_piece();
        self.counter.iter().for_each(|counter| counter.record(recorder, call));
        for piece in dispatches.start / each..dispatches.end.div_ceil(each) {
            let own = dispatches.start.saturating_sub(piece * each)..each.min(dispatches.end - piece * each);
            self.record_piece(recorder, frames, piece, own);
        }
    }

    /// Records some of a piece's dispatches, with what comes before its first and after its last.
    fn record_piece(&self, recorder: &mut Recorder, frames: &Frames, piece: usize, dispatches: Range<usize>) {
        let tiles = self.pieces.tiles.len();
        if dispatches.start == 0 {
            if let (Some(meter), Some(metering), 0) = (&self.meter, &frames.metering, piece % tiles) {
                meter.record(metering, recorder, piece / tiles);
            }
            frames.gather.record(recorder, piece);
        }
        self.pieces.program.record_range(recorder, dispatches.clone());
        if dispatches.end == self.dispatches_a_piece() {
            frames.scatter.record(recorder, piece);
        }
    }
}

impl Inference {
    /// The same binding on other frames of the same size: for a ring of targets, ping-pong targets or a surface.
    ///
    /// It shares this one's plan and memory. It compiles only for a new format or setting.
    pub fn with_frames(&self, input: impl Into<Frame>, output: impl Into<Frame>) -> Result<Self> {
        let work = self.work.clone();
        let views = views(work.network.model(), work.entry, [input.into(), output.into()])?;
        views.iter().zip(work.shapes).try_for_each(|(view, shape)| view.check(work.examples, shape))?;
        Ok(Self { frames: work.bind(&views, &self.frames)?, work, timestamps: self.timestamps.clone() })
    }

    /// Makes each call from now on write the times at which its work begins and ends, as one pass would.
    pub fn set_timestamps(&mut self, writes: Option<&wgpu::ComputePassTimestampWrites>) {
        self.timestamps = writes.map(Timestamps::from);
    }

    /// Records the whole frame. One that [`record_some`](Self::record_some) has begun starts again.
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        let (work, recorder) = (&self.work, &mut Recorder::timed(encoder, self.timestamps.as_ref()));
        work.turns().restart();
        work.record_call(recorder, &self.frames, self.calls(), 0..self.pieces() * work.dispatches_a_piece());
    }

    /// Records the next part of the frame, within the budget's `flops`, and tells whether the output is then complete.
    /// The call after that starts again.
    ///
    /// A piece reads the input when it begins, and writes the output when it ends. If an encoder is dropped, the rest of
    /// the frame keeps its old pixels until the next round.
    ///
    /// Bindings that [share one memory](Self::with_frames) take turns: a call first works on any frame that another has
    /// asked for earlier.
    pub fn record_some(&mut self, encoder: &mut wgpu::CommandEncoder) -> bool {
        let (ends, recorder) = (&self.work.pieces.calls, &mut Recorder::timed(encoder, self.timestamps.as_ref()));
        // A call with nothing left to do still writes its timestamps.
        recorder.pass();
        self.work.turns().advance(&self.frames, ends.len(), |frames, call| {
            let start = call.checked_sub(1).map_or(0, |before| ends[before]);
            self.work.record_call(recorder, frames, call, start..ends[call]);
        })
    }

    /// Records what the whole frame spends before the model's first product and after its last, so that it can be timed.
    pub(crate) fn record_conversions(&self, encoder: &mut wgpu::CommandEncoder) {
        let (work, recorder) = (&self.work, &mut Recorder::new(encoder));
        let (dispatches, count) = (&work.pieces.program.plan().dispatches, work.dispatches_a_piece());
        let is_product = |at: &usize| dispatches[*at].flops > 0;
        let layers = (0..count).find(is_product).unwrap_or(0)..(0..count).rfind(is_product).unwrap_or(0);
        for piece in 0..self.pieces() {
            work.record_piece(recorder, &self.frames, piece, 0..0);
            for at in (0..count).filter(|at| !layers.contains(at) && dispatches[*at].product.is_none()) {
                work.pieces.program.record_range(recorder, at..at + 1);
            }
            work.record_piece(recorder, &self.frames, piece, count..count);
        }
    }

    /// The number of pieces.
    pub fn pieces(&self) -> usize {
        self.work.pieces.count()
    }

    /// The number of calls of [`record_some`](Self::record_some) that a frame takes.
    pub fn calls(&self) -> usize {
        self.work.pieces.calls.len()
    }

    /// The floating-point operations of the whole frame, overlaps included.
    pub fn flops(&self) -> u64 {
        self.pieces() as u64 * self.work.pieces.program.plan().flops()
    }

    /// The device memory that its tensors take, besides the weights. Other bindings may share it.
    pub fn memory_bytes(&self) -> u64 {
        self.work.memory.bytes() - self.work.network.weights().memory.bytes()
    }
}
