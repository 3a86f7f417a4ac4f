//! Training on patches of a host's frames.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::conversion::{Conversion, End, Patches};
use super::kernel::{Kernel, Params, Variant, xy};
use super::readback::IN_FLIGHT;
use super::view::{View, describe};
use super::{Budget, Frame, Readback};
use crate::data::Transform;
use crate::gpu::{Allocation, Recorder, Timestamps};
use crate::network::{Autoencoder, DeviceWeights, Feed};
use crate::nn::Port;
use crate::recipe::{Architecture, Loss, Schedule};
use crate::train::{Reconstruction, Slice, StepOptions, StepOutcome, Stepper, check_pretrained};
use crate::{Error, Pair, Random, Result, Shape};

/// Sets the patches' places apart from every other use of the seed.
const PATCHES: u64 = u64::from_be_bytes(*b"frames\0\0");
/// The steps whose losses the device keeps.
const LOG_STEPS: usize = 1024;
/// `Progress` in `shaders/frame/shared.wgsl` has these words before its log. The last counts the steps.
const HEADER_WORDS: usize = 3;

/// What [`Autoencoder::bind_training`] needs to know beyond the recipe's `[train]` table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrainingOptions {
    /// Caps on a slice of a batch. A batch that does not fit goes through in several.
    pub budget: Budget,
    /// The steps that the recipe's `schedule` spans. Without them, the learning rate stays at its peak.
    pub total_steps: Option<u64>,
}

/// How one step went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepLoss {
    /// The step, counted from 1.
    pub step: u32,
    /// The batch's loss before the update.
    pub loss: f32,
    /// Whether the weights changed. They do not if the loss or the gradient is not finite, or if part of the step was
    /// never submitted.
    pub applied: bool,
}

/// Trains an [`Autoencoder`]'s weights in place, on random patches of the model's own input size.
///
/// NaN and infinity in a frame count as missing values: the model sees 0, and the loss leaves them out.
pub struct Training {
    work: Arc<Work>,
    gathers: [Conversion; 2],
    timestamps: Option<Timestamps>,
}

/// All that does not depend on which textures and buffers are bound.
struct Work {
    network: Autoencoder,
    stepper: Stepper,
    progress: Allocation,
    slices: Vec<Slice>,
    slices_a_call: usize,
    next_slice: AtomicUsize,
    /// The stepper's two feeds.
    ends: [End; 2],
    before_slice: Kernel,
    after_step: Kernel,
}

impl Autoencoder {
    /// Binds training steps that teach the model to turn `input` into `target`, which may be the same frame.
    ///
    /// The recipe gives the loss, the optimiser and the batch size. Under `bce`, targets are clamped to [0, 1].
    pub fn bind_training(
        &self,
        input: impl Into<Frame>,
        target: impl Into<Frame>,
        options: TrainingOptions,
    ) -> Result<Training> {
        let (weights, gpu, layers) = (self.weights(), self.weights().gpu(), self.model().architecture());
        if layers.head.is_some() {
            return Err(Error::Recipe("a classifier needs labels, so it cannot train on frames".to_owned()));
        }
        check_pretrained(self.model())?;
        let mut settings = self.model().recipe().train.clone();
        if options.total_steps.is_none() {
            settings.schedule = Schedule::Constant;
        }
        let objective = Arc::new(Reconstruction::new(layers, &settings));
        let feeds = [layers.input, layers.output()].map(|shape| Feed { has_missing: true, ..Feed::floats(shape) });
        let stepping = StepOptions { total_steps: options.total_steps.unwrap_or(u64::MAX), skips_non_finite: true };
        let admit = |plan| options.budget.admit(plan, weights);
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        let progress = gpu.buffer("progress", 4 * (HEADER_WORDS + 2 * LOG_STEPS), usage)?;
        let pooling =
            DeviceWeights { memory: weights.memory.pooling_scratch(options.budget.memory_bytes), ..weights.clone() };
        let stepper = Stepper::within(&pooling, objective, &feeds, &settings, stepping, admit, Ok)?;

        let slices: Vec<_> = stepper.slices(settings.batch_size).collect();
        let slices_a_call = stepper.programs(slices[0])?.next().map_or(1, |first| options.budget.pieces(first.plan()));
        let outcome = stepper.memory().buffer(StepOutcome::BUFFER)?;
        let bookkeeping = |ends_step, launches: &[Params]| {
            let resources = [(1, outcome.as_entire_binding()), (4, progress.as_entire_binding())];
            Kernel::new(gpu, "progress", &Variant { ends_step, ..Variant::default() }, &resources, None, launches, None)
        };
        let preprocessing = self.model().preprocessing();
        let end = |index: usize, side: &Transform, saturates| {
            let (feed, name) = &stepper.feeds()[index];
            side.check_fits_f32("frames")?;
            let mut end = End::new(stepper.memory(), name, feed.shape, &side.scales)?;
            end.patches = Some(Patches { progress: (*progress).clone(), saturates });
            Result::Ok(end)
        };
        let work = Work {
            ends: [end(0, &preprocessing.input, false)?, end(1, preprocessing.output(), settings.loss == Loss::Bce)?],
            before_slice: bookkeeping(false, &launches(&slices, Params::default()))?,
            after_step: bookkeeping(true, &[Params { rows: LOG_STEPS as u32, ..Params::default() }])?,
            network: self.clone(),
            stepper,
            progress,
            slices,
            slices_a_call,
            next_slice: 0.into(),
        };
        let gathers = work.gathers([input.into(), target.into()], &Default::default())?;
        Ok(Training { work: Arc::new(work), gathers, timestamps: None })
    }
}

fn launches(slices: &[Slice], shared: Params) -> Vec<Params> {
    slices.iter().map(|slice| Params { first_example: slice.start as u32, rows: slice.rows as u32, ..shared }).collect()
}

impl Work {
    /// The kernels that fill the stepper's two feeds with the same patches of the two `frames`.
    fn gathers(&self, frames: [Frame; 2], earlier: &[Conversion; 2]) -> Result<[Conversion; 2]> {
        let (model, layers) = (self.network.model(), self.network.model().architecture());
        let input = View::of(&frames[0], "input", layers, Port::Input)?;
        let target = View::of(&frames[1], "target", layers, Port::Output)?;
        if input.exposure.is_some() {
            return Err(Error::Data("training measures each patch's exposure, so its input takes none".to_owned()));
        }
        let (positions, zoom) = patch_positions(layers, &input, &target)?;
        let seed = Random::new(model.recipe().train.seed, PATCHES).bits() as u32;
        let gather = |index: usize, view, zoom| {
            let shared = Params { positions: xy(positions), zoom: xy(zoom), seed, ..Params::default() };
            self.ends[index].gather(view, &launches(&self.slices, shared), &earlier[index])
        };
        Ok([gather(0, &input, [1; 2])?, gather(1, &target, zoom)?])
    }
}

/// At how many places of `input` a patch can start, and how far apart those lie in `target`.
fn patch_positions(layers: &Architecture, input: &View, target: &View) -> Result<(Pair, Pair)> {
    let (Some(patch), Some(zoom)) = (layers.input.size(), layers.zoom()) else {
        input.check(input.examples, layers.input)?;
        return target.check(input.examples, layers.output()).map(|()| ([1; 2], [1; 2]));
    };
    if (0..2).any(|axis| input.size[axis] < patch[axis]) {
        let [has, patch] = [input.size, patch].map(|size| describe((1, size)));
        return Err(Error::Data(format!("the input's size of {has} is too small for the model's patches of {patch}")));
    }
    target.check(input.examples, Shape::image(target.channels(), input.size[0] * zoom[0], input.size[1] * zoom[1]))?;
    Ok(([0, 1].map(|axis| input.size[axis] - patch[axis] + 1), zoom))
}

impl Training {
    /// Goes on with other frames, such as those of a resized window. The optimiser keeps its state.
    pub fn rebind(&mut self, input: impl Into<Frame>, target: impl Into<Frame>) -> Result<()> {
        self.gathers = self.with_frames(input, target)?.gathers;
        Ok(())
    }

    /// The same training on other frames, such as the next of a ring. The two share their steps, state and memory.
    pub fn with_frames(&self, input: impl Into<Frame>, target: impl Into<Frame>) -> Result<Self> {
        let gathers = self.work.gathers([input.into(), target.into()], &self.gathers)?;
        Ok(Self { work: self.work.clone(), gathers, timestamps: self.timestamps.clone() })
    }

    /// Makes each call from now on write the times at which its work begins and ends.
    pub fn set_timestamps(&mut self, writes: Option<&wgpu::ComputePassTimestampWrites>) {
        self.timestamps = writes.map(Timestamps::from);
    }

    /// Records one step, or the rest of one that [`record_some`](Self::record_some) has begun.
    pub fn record(&mut self, encoder: &mut wgpu::CommandEncoder) {
        self.record_steps(encoder, 1);
    }

    /// Records `steps` steps likewise, all in one compute pass.
    pub fn record_steps(&mut self, encoder: &mut wgpu::CommandEncoder, steps: usize) {
        let mut recorder = Recorder::timed(encoder, self.timestamps.as_ref());
        for _ in 0..steps {
            while !self.record_slices(&mut recorder) {}
        }
    }

    /// Records the next slices of a step, within the budget's `flops`, and tells whether they complete it.
    pub fn record_some(&mut self, encoder: &mut wgpu::CommandEncoder) -> bool {
        self.record_slices(&mut Recorder::timed(encoder, self.timestamps.as_ref()))
    }

    fn record_slices(&self, recorder: &mut Recorder) -> bool {
        let (work, mut next) = (&self.work, self.work.next_slice.load(Ordering::Relaxed));
        for (index, &slice) in work.slices.iter().enumerate().skip(next).take(work.slices_a_call) {
            self.gathers.iter().for_each(|gather| gather.record(recorder, index));
            work.before_slice.record(recorder, index);
            // Every slice was prepared with the stepper.
            work.stepper.programs(slice).into_iter().flatten().for_each(|program| program.record_in(recorder));
            next = (index + 1) % work.slices.len();
        }
        if next == 0 {
            work.after_step.record(recorder, 0);
        }
        work.next_slice.store(next, Ordering::Relaxed);
        next == 0
    }

    /// For the losses. Each copy gives the steps that no earlier copy has given, or the latest 1,024 of those.
    pub fn loss_readback(&self) -> Result<Readback<Vec<StepLoss>>> {
        let (Work { network, progress, .. }, mut given) = (&*self.work, 0);
        Readback::of_buffers(network.weights().gpu(), vec![(**progress).clone()], IN_FLIGHT, move |bytes| {
            let words: Vec<u32> = bytemuck::pod_collect_to_vec(bytes);
            let (steps, log) = (words[HEADER_WORDS - 1], &words[HEADER_WORDS..]);
            let first = std::mem::replace(&mut given, steps).max(steps.saturating_sub(LOG_STEPS as u32));
            let entry = |step: u32| {
                let [loss, applied] = [0, 1].map(|field| f32::from_bits(log[2 * (step as usize % LOG_STEPS) + field]));
                StepLoss { step: step + 1, loss, applied: applied != 0.0 }
            };
            Ok((first..steps).map(entry).collect())
        })
    }
}

impl std::fmt::Debug for Training {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Training").field("slices", &self.work.slices).finish_non_exhaustive()
    }
}
