//! The loop: feeds a stepper from data sets, epoch after epoch.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::resident::Resident;
use super::{MOST_TERMS, Objective, Rows, Slice, StepOptions, StepOutcome, Stepper, TrainingState, check_pretrained};
use crate::data::{Dataset, Labels};
use crate::gpu::{Gpu, Load, Recorder, StagingRing, block_on};
use crate::model::Model;
use crate::network::{DeviceWeights, Feed, Wanted, gather, slices_per_submission};
use crate::recipe::TrainSettings;
use crate::{Error, Random, Result, Weights};

/// Sets each epoch's random numbers apart from every other use of the seed.
const EPOCHS: u64 = u64::from_be_bytes(*b"rows\0\0\0\0");

/// One finished step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepReport {
    /// Its number, from 1.
    pub step: u64,
    /// The rows of its batch.
    pub rows: usize,
    /// Their mean loss, before the update.
    pub loss: f32,
    /// Whether it changed nothing, because an f16 gradient overflowed.
    pub skipped: bool,
    /// The rate that the schedule gave it.
    pub learning_rate: f32,
    /// The length of its gradient before any clipping, unless it was skipped.
    pub gradient_norm: Option<f32>,
    /// The terms of its loss, in the order of [`Stepper::term_names`]. The rest are 0.
    pub terms: [f32; MOST_TERMS],
}

/// Trains on data sets of any size. The host reads the next batches while the device works on the present ones.
/// On a GPU, [fixed](Dataset::is_fixed) data that fits is read once and stays there, with the same results.
///
/// Each row is used once an epoch, and its place depends only on the seed and the epoch.
pub struct Trainer {
    weights: DeviceWeights,
    stepper: Stepper,
    ring: StagingRing,
    resident: Option<Resident>,
    slices_per_submission: usize,
    data: Vec<Arc<dyn Dataset>>,
    settings: TrainSettings,
    step: u64,
    epoch: Option<Epoch>,
    held_out: Option<(Model, Rows)>,
}

struct Epoch {
    number: u64,
    order: Vec<usize>,
    draw: u64,
}

impl Trainer {
    /// Trains `model` by its recipe to give `targets`, or without those to give its `inputs` back.
    ///
    /// The recipe's `validation_split` of the rows is held out. If it has a `[pretrain]` table, the model must have been
    /// through `stack::pretrain`.
    pub fn new(gpu: &Gpu, model: &Model, inputs: Arc<dyn Dataset>, targets: Option<Arc<dyn Dataset>>) -> Result<Self> {
        Self::by_recipe(gpu, model, &Rows { inputs, targets, labels: None })
    }

    /// Likewise trains a model whose recipe has a `[classifier]` table, as [`Lesson::classification`](super::Lesson::classification) describes.
    pub fn for_classifier(
        gpu: &Gpu,
        model: &Model,
        inputs: Arc<dyn Dataset>,
        targets: Option<Arc<dyn Dataset>>,
        labels: &Labels,
    ) -> Result<Self> {
        model.classifier()?;
        let labels = Some(labels.matched_to(&model.classes(), inputs.len())?);
        Self::by_recipe(gpu, model, &Rows { inputs, targets, labels })
    }

    fn by_recipe(gpu: &Gpu, model: &Model, rows: &Rows) -> Result<Self> {
        let settings = &model.recipe().train;
        check_pretrained(model)?;
        // All rows are checked, so that a message counts them as the caller does.
        rows.lesson(model)?;
        let (training, held_out) = rows.split(None, settings, model.architecture().head.is_some())?;
        let trainer = training.lesson(model)?.trainer(gpu, model.weights(), settings)?;
        Ok(Self { held_out: held_out.map(|rows| (model.clone(), rows)), ..trainer })
    }

    /// Trains `weights` in place on any objective, which gets a batch of each of `data`.
    ///
    /// It knows no model, so it takes all rows as they are. [`Transform::scaled`](crate::data::Transform::scaled) brings
    /// them to a model's units.
    pub fn with_objective(
        weights: &DeviceWeights,
        objective: Arc<dyn Objective>,
        data: Vec<Arc<dyn Dataset>>,
        settings: &TrainSettings,
    ) -> Result<Self> {
        let feeds = Feed::of_all(&data.iter().map(Arc::as_ref).collect::<Vec<_>>())?;
        let rows = data[0].len();
        let settings = TrainSettings { batch_size: settings.batch_size.clamp(1, rows), ..settings.clone() };
        let total_steps = (rows.div_ceil(settings.batch_size) as u64).saturating_mul(settings.epochs as u64);
        if total_steps > u64::from(u32::MAX) {
            return Err(Error::Limit(format!("a run has at most {} steps; lower `epochs`", u32::MAX)));
        }
        let options = StepOptions { total_steps, skips_non_finite: false };
        Stepper::within(weights, objective, &feeds, &settings, options, Ok, |stepper| {
            Self::around(stepper, weights, &data, &settings)
        })
    }

    /// Adds the means to feed `stepper`.
    fn around(
        mut stepper: Stepper,
        weights: &DeviceWeights,
        data: &[Arc<dyn Dataset>],
        settings: &TrainSettings,
    ) -> Result<Self> {
        let (gpu, last_rows) = (weights.gpu(), data[0].len() % settings.batch_size);
        stepper.prepare(last_rows)?;
        let slices: Vec<_> = stepper.slices(settings.batch_size).chain(stepper.slices(last_rows)).collect();
        let most_rows = slices.iter().map(|slice| slice.rows).max().unwrap_or(1);
        let plans: Vec<_> = stepper.programs(slices[0])?.map(|program| program.plan()).collect();
        let feeds = stepper.feeds().iter().map(|(feed, _)| feed);
        let streamed_bytes = feeds.clone().map(|feed| feed.bytes(most_rows)).sum();
        // Left free for judging held-out rows and reading the state back, lest the run fail only after an epoch.
        let spare = stepper.memory().bytes() as usize / 16 + feeds.map(|feed| 16 * feed.shape.values()).sum::<usize>();

        let keeps = settings.epochs > 1 && Resident::suits(&stepper, data);
        let feeding = |&keeps: &bool| {
            let resident = keeps.then(|| Resident::new(&stepper, data, &slices)).transpose()?;
            let bytes = if keeps { 4 * most_rows } else { streamed_bytes };
            let (together, ring) = gpu.halving(slices_per_submission(&plans, bytes, gpu.target()), |count| {
                let ring = StagingRing::new(gpu, count * bytes, count * StepOutcome::VALUES)?;
                gpu.check_room(spare).map(|()| (count, ring))
            })?;
            Ok((resident, together, ring))
        };
        let (resident, slices_per_submission, ring) = gpu.shrinking(keeps, |keeps| keeps.then_some(false), feeding)?;
        Ok(Self {
            weights: weights.clone(),
            stepper,
            ring,
            resident,
            slices_per_submission,
            data: data.to_vec(),
            settings: settings.clone(),
            step: 0,
            epoch: None,
            held_out: None,
        })
    }

    /// The live weights.
    pub fn weights(&self) -> &DeviceWeights {
        &self.weights
    }

    /// What records the steps.
    pub fn stepper(&self) -> &Stepper {
        &self.stepper
    }

    /// The steps taken so far.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The steps in one epoch, a short last batch included.
    pub fn steps_per_epoch(&self) -> u64 {
        self.data[0].len().div_ceil(self.settings.batch_size) as u64
    }

    /// The steps in all the epochs.
    pub fn total_steps(&self) -> u64 {
        self.steps_per_epoch() * self.settings.epochs as u64
    }

    /// The loss on the held-out rows under the live weights, if there are rows to judge by.
    pub fn held_out_loss(&self) -> Result<Option<f64>> {
        block_on(self.held_out_loss_async())
    }

    /// [`held_out_loss`](Self::held_out_loss) without blocking.
    pub async fn held_out_loss_async(&self) -> Result<Option<f64>> {
        let Some((model, rows)) = &self.held_out else { return Ok(None) };
        Ok(rows.judge(model, &self.weights).await?.map(|found| found.loss))
    }

    /// Takes all remaining steps, and returns the trained weights. Under `patience` it stops early, and returns those of
    /// the best epoch.
    pub fn finish(&mut self) -> Result<Weights> {
        block_on(self.finish_async())
    }

    /// [`finish`](Self::finish) without blocking.
    pub async fn finish_async(&mut self) -> Result<Weights> {
        let mut best: Option<(f32, u64, Weights)> = None;
        while self.step < self.total_steps() {
            let Some(patience) = self.settings.patience else {
                self.advance_async(self.total_steps(), |_| ControlFlow::Continue(())).await?;
                break;
            };
            let epoch = self.step / self.steps_per_epoch() + 1;
            self.advance_async(epoch * self.steps_per_epoch(), |_| ControlFlow::Continue(())).await?;
            let loss = self.held_out_loss_async().await?.ok_or_else(|| {
                Error::Recipe(
                    "`patience` needs held-out rows: use `Trainer::new` with a `validation_split` above 0".into(),
                )
            })? as f32;
            match &best {
                _ if !loss.is_finite() => return Err(Error::NonFinite { step: self.step }),
                Some((least, when, _)) if loss >= *least && epoch - when >= patience as u64 => break,
                Some((least, ..)) if loss >= *least => {}
                _ => best = Some((loss, epoch, self.state_async().await?.weights)),
            }
        }
        match best {
            Some((.., weights)) => Ok(weights),
            None => Ok(self.state_async().await?.weights),
        }
    }

    /// Trains until `until` steps have been taken in all, telling `observe` of each a moment after it ran.
    ///
    /// When `observe` breaks, the steps already submitted still run and are reported. A step that is not finite gives
    /// [`Error::NonFinite`], and the weights stay as they were before it. After any error, [`restore`](Self::restore)
    /// a state before going on.
    pub fn advance(&mut self, until: u64, observe: impl FnMut(StepReport) -> ControlFlow<()>) -> Result<()> {
        block_on(self.advance_async(until, observe))
    }

    /// [`advance`](Self::advance) without blocking. To drop the future unfinished counts as an error.
    pub async fn advance_async(
        &mut self,
        until: u64,
        mut observe: impl FnMut(StepReport) -> ControlFlow<()>,
    ) -> Result<()> {
        let (mut waiting, mut unreported, mut upload) = (VecDeque::new(), VecDeque::new(), Vec::new());
        let (mut queued_steps, mut until) = (self.step, until);
        let mut failure = None;
        while !unreported.is_empty() || !waiting.is_empty() || queued_steps < until {
            let (mut slices, mut rows) = (Vec::new(), Vec::new());
            while slices.len() < self.slices_per_submission {
                if waiting.is_empty() && queued_steps < until {
                    unreported.push_back(self.batch(queued_steps).len());
                    waiting.extend(self.stepper.slices(self.batch(queued_steps).len()));
                    queued_steps += 1;
                }
                let Some(slice) = waiting.pop_front() else { break };
                rows.push(self.rows(queued_steps - 1, slice));
                slices.push(slice);
            }
            let outcomes = if slices.is_empty() {
                self.ring.receive_async().await?
            } else {
                self.fill(&rows, &mut upload)?;
                let (stepper, resident) = (&self.stepper, self.resident.as_ref());
                self.ring
                    .send_async(&upload, |load| {
                        slices.iter().try_for_each(|&slice| record(stepper, resident, load, slice))
                    })
                    .await?
            };
            for outcome in outcomes.chunks(StepOutcome::VALUES).map(StepOutcome::new) {
                let rows = unreported.pop_front().unwrap_or(0);
                if outcome.halted {
                    failure.get_or_insert(Error::NonFinite { step: self.step + 1 });
                    until = 0;
                    continue;
                }
                self.step += 1;
                let StepOutcome { loss, applied, learning_rate, gradient_norm, terms, .. } = outcome;
                let (step, skipped) = (self.step, !applied);
                if observe(StepReport { step, rows, loss, skipped, learning_rate, gradient_norm, terms }).is_break() {
                    until = 0;
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Reads the state back. It is [`Error::NonFinite`] if the last update took a weight beyond `f32`.
    pub fn state(&self) -> Result<TrainingState> {
        block_on(self.state_async())
    }

    /// [`state`](Self::state) without blocking.
    pub async fn state_async(&self) -> Result<TrainingState> {
        let state = self.stepper.state_async().await?;
        let mut tensors = state.weights.values().chain(state.moments.values());
        if tensors.any(|tensor| tensor.values().iter().any(|value| !value.is_finite())) {
            return Err(Error::NonFinite { step: self.step });
        }
        // The device also counts the step that halted it.
        let halting = state.steps.saturating_sub(self.step as u32);
        Ok(TrainingState {
            steps: self.step as u32,
            skipped_steps: state.skipped_steps.saturating_sub(halting),
            ..state
        })
    }

    /// Goes on from a state of the same model, settings and data.
    pub fn restore(&mut self, state: &TrainingState) -> Result<()> {
        block_on(self.restore_async(state))
    }

    /// [`restore`](Self::restore) without blocking.
    pub async fn restore_async(&mut self, state: &TrainingState) -> Result<()> {
        self.ring.receive_async().await?;
        self.step = state.steps.into();
        self.stepper.restore(state)
    }

    /// The positions in its epoch's order of the batch that follows `steps` steps.
    fn batch(&self, steps: u64) -> std::ops::Range<usize> {
        let start = (steps % self.steps_per_epoch()) as usize * self.settings.batch_size;
        start..self.data[0].len().min(start + self.settings.batch_size)
    }

    /// The rows of a slice of that batch, and their draw.
    fn rows(&mut self, steps: u64, slice: Slice) -> (Vec<usize>, u64) {
        let (number, start) = (steps / self.steps_per_epoch(), self.batch(steps).start + slice.start);
        self.epoch.take_if(|epoch| epoch.number != number);
        let epoch = self.epoch.get_or_insert_with(|| {
            let mut random = Random::new(self.settings.seed, EPOCHS + number);
            let mut order: Vec<_> = (0..self.data[0].len()).collect();
            if self.settings.shuffle {
                random.shuffle(&mut order);
            }
            Epoch { number, order, draw: random.bits() }
        });
        (epoch.order[start..start + slice.rows].to_vec(), epoch.draw)
    }

    /// Makes `upload` what the device needs for slices of these rows and draws.
    fn fill(&self, slices: &[(Vec<usize>, u64)], upload: &mut Vec<u8>) -> Result<()> {
        if self.resident.is_some() {
            upload.clear();
            upload.extend(slices.iter().flat_map(|(rows, _)| rows).flat_map(|&row| (row as u32).to_ne_bytes()));
            return Ok(());
        }
        let wanted = slices.iter().flat_map(|(rows, draw)| {
            let feeds = self.stepper.feeds().iter().zip(&self.data);
            feeds.map(|(&(feed, _), data)| Wanted { feed, data: data.as_ref(), rows: rows.clone(), draw: *draw })
        });
        gather(&Vec::from_iter(wanted), false, upload)
    }
}

fn record(stepper: &Stepper, resident: Option<&Resident>, load: &mut Load, slice: Slice) -> Result<()> {
    if let Some(resident) = resident {
        load.take(&resident.memory, Resident::NUMBERS, 4 * slice.rows)?;
    } else {
        stepper
            .feeds()
            .iter()
            .try_for_each(|(feed, name)| load.take(stepper.memory(), name, feed.bytes(slice.rows)))?;
    }
    let mut recorder = Recorder::new(load.encoder);
    resident.into_iter().flat_map(|resident| resident.gathers(slice)).for_each(|it| it.record_in(&mut recorder));
    stepper.record_in(&mut recorder, slice)?;
    drop(recorder);
    if slice.ends_step() {
        load.give(stepper.memory(), StepOutcome::BUFFER, StepOutcome::VALUES)?;
    }
    Ok(())
}
