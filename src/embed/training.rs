//! Training on patches of a host's frames.

use std::sync::Arc;

use super::conversion::{Conversion, Patches, Port};
use super::frame::{View, describe};
use super::kernel::{Kernel, Params, Variant, xy};
use super::readback::IN_FLIGHT;
use super::{Budget, Frame, Readback};
use crate::gpu::{Allocation, Recorder};
use crate::network::{Autoencoder, Feed};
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
    network: Autoencoder,
    stepper: Stepper,
    progress: Allocation,
    slices: Vec<Slice>,
    slices_a_call: usize,
    next: usize,
    gathers: [Conversion; 2],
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
        let stepper = Stepper::within(weights, objective, &feeds, &settings, stepping, admit, Ok)?;

        let slices: Vec<_> = stepper.slices(settings.batch_size).collect();
        let slices_a_call = stepper.programs(slices[0])?.next().map_or(1, |first| options.budget.pieces(first.plan()));
        let outcome = stepper.memory().buffer(StepOutcome::BUFFER)?;
        let bookkeeping = |ends_step, launches: &[Params]| {
            let resources = [(1, outcome.as_entire_binding()), (4, progress.as_entire_binding())];
            Kernel::new(gpu, "progress", &Variant { ends_step, ..Variant::default() }, &resources, None, launches)
        };
        Ok(Training {
            gathers: gathers(self, &stepper, &progress, [&input.into(), &target.into()])?,
            before_slice: bookkeeping(false, &launches(&slices, Params::default()))?,
            after_step: bookkeeping(true, &[Params { rows: LOG_STEPS as u32, ..Params::default() }])?,
            network: self.clone(),
            stepper,
            progress,
            slices,
            slices_a_call,
            next: 0,
        })
    }
}

fn launches(slices: &[Slice], shared: Params) -> Vec<Params> {
    slices.iter().map(|slice| Params { first_example: slice.start as u32, rows: slice.rows as u32, ..shared }).collect()
}

/// The kernels that fill the stepper's two feeds with the same patches of the two `frames`.
fn gathers(
    network: &Autoencoder,
    stepper: &Stepper,
    progress: &wgpu::Buffer,
    frames: [&Frame; 2],
) -> Result<[Conversion; 2]> {
    let (layers, settings) = (network.model().architecture(), &network.model().recipe().train);
    let (input, target) = (frames[0].view("input", layers.input)?, frames[1].view("target", layers.output())?);
    let (positions, zoom) = patch_positions(layers, &input, &target)?;
    let slices: Vec<_> = stepper.slices(settings.batch_size).collect();
    let seed = Random::new(settings.seed, PATCHES).bits() as u32;
    let gather = |index: usize, view, scales, zoom, saturates| {
        let (feed, name) = &stepper.feeds()[index];
        let port = Port { buffer: stepper.memory().buffer(name)?, shape: feed.shape, channels_last: false, scales };
        let launches =
            launches(&slices, Params { positions: xy(positions), zoom: xy(zoom), seed, ..Params::default() });
        Conversion::gather(network.weights().gpu(), view, &port, Some(Patches { progress, saturates }), &launches)
    };
    let preprocessing = network.model().preprocessing();
    [&preprocessing.input, preprocessing.output()].into_iter().try_for_each(|side| side.check_fits_f32("frames"))?;
    Ok([
        gather(0, &input, &preprocessing.input.scales, [1; 2], false)?,
        gather(1, &target, &preprocessing.output().scales, zoom, settings.loss == Loss::Bce)?,
    ])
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
        self.gathers = gathers(&self.network, &self.stepper, &self.progress, [&input.into(), &target.into()])?;
        Ok(())
    }

    /// Records one step, or the rest of one that [`record_some`](Self::record_some) has begun.
    pub fn record(&mut self, encoder: &mut wgpu::CommandEncoder) {
        self.record_steps(encoder, 1);
    }

    /// Records `steps` steps likewise, all in one compute pass.
    pub fn record_steps(&mut self, encoder: &mut wgpu::CommandEncoder, steps: usize) {
        let mut recorder = Recorder::new(encoder);
        for _ in 0..steps {
            while !self.record_slices(&mut recorder) {}
        }
    }

    /// Records the next slices of a step, within the budget's `flops`, and tells whether they complete it.
    pub fn record_some(&mut self, encoder: &mut wgpu::CommandEncoder) -> bool {
        self.record_slices(&mut Recorder::new(encoder))
    }

    fn record_slices(&mut self, recorder: &mut Recorder) -> bool {
        for (index, &slice) in self.slices.iter().enumerate().skip(self.next).take(self.slices_a_call) {
            self.gathers.iter().for_each(|gather| gather.record(recorder, index));
            self.before_slice.record(recorder, index);
            // Every slice was prepared with the stepper.
            self.stepper.programs(slice).into_iter().flatten().for_each(|program| program.record_in(recorder));
            self.next = (index + 1) % self.slices.len();
        }
        if self.next == 0 {
            self.after_step.record(recorder, 0);
        }
        self.next == 0
    }

    /// For the losses. Each copy gives the steps that no earlier copy has given, or the latest 1,024 of those.
    pub fn loss_readback(&self) -> Result<Readback<Vec<StepLoss>>> {
        let mut given = 0;
        Readback::of_buffers(self.network.weights().gpu(), vec![(*self.progress).clone()], IN_FLIGHT, move |bytes| {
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
        f.debug_struct("Training").field("slices", &self.slices).field("next", &self.next).finish_non_exhaustive()
    }
}
