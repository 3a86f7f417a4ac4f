//! A run as a sequence of phases, and the loop that takes it through them with checkpoints.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::checkpoint::Checkpoint;
use super::history::MetricsFile;
use super::logs::Logs;
use super::previews::{Previews, curve_by_step};
use super::setup::Setup;
use crate::gpu::{Gpu, block_on};
use crate::model::Model;
use crate::network::DeviceWeights;
use crate::recipe::TrainSettings;
use crate::run::{Event, Monitor};
use crate::stack::LayerTraining;
use crate::train::{Judgement, Rows, Tasks, Trainer};
use crate::{Error, Result, Weights};

/// One trainer's share of a run.
///
/// Those of its tensors that have the name of one of the model's are that tensor, and pass on to the next phase.
pub(super) trait Phase {
    /// Its name in the progress bar and the metrics file.
    fn name(&self) -> String;

    /// Its epochs and patience, among others.
    fn settings(&self) -> &TrainSettings;

    /// Its trainer at step 0. When the run is resumed, `model` already holds this phase's work so far.
    fn trainer(&self, gpu: &Gpu, model: &Model) -> Result<Trainer>;

    /// How the trainer's weights do on the held-out rows, if there are any.
    fn judge(&self, model: &Model, trainer: &Trainer) -> Result<Option<Judgement>>;

    /// Whether it trains one layer, so that the model's outputs mean nothing yet.
    fn is_pretraining(&self) -> bool {
        false
    }

    /// What the model takes its tensors from. It must leave as they are those that further steps depend on.
    fn hand_over(&self, trained: Weights) -> Weights {
        trained
    }
}

/// The phases that a recipe calls for, in order.
pub(super) fn phases(setup: &Setup) -> Result<Vec<Box<dyn Phase + '_>>> {
    let Setup { model, training, held_out, .. } = setup;
    let (mut phases, held_out) = (Vec::<Box<dyn Phase>>::new(), held_out.as_ref());
    for layer in LayerTraining::of_recipe(model)? {
        phases.push(Box::new(OneLayer { layer, training, held_out }));
    }
    phases.push(Box::new(setup));
    Ok(phases)
}

/// How `model` with these `weights` does on `rows`, if there are any that can tell.
pub(super) fn judge(model: &Model, weights: &DeviceWeights, rows: Option<&Rows>) -> Result<Option<Judgement>> {
    rows.map_or(Ok(None), |rows| block_on(rows.judge(model, weights)))
}

/// One layer of the recipe's `[pretrain]` table.
struct OneLayer<'a> {
    layer: LayerTraining,
    training: &'a Rows,
    held_out: Option<&'a Rows>,
}

impl Phase for OneLayer<'_> {
    fn name(&self) -> String {
        format!("pretrain {}", self.layer.layer.stage().id)
    }

    fn settings(&self) -> &TrainSettings {
        &self.layer.settings
    }

    fn trainer(&self, gpu: &Gpu, model: &Model) -> Result<Trainer> {
        self.layer.trainer(gpu, model, &self.training.inputs)
    }

    fn judge(&self, model: &Model, trainer: &Trainer) -> Result<Option<Judgement>> {
        let loss = self.held_out.map(|rows| self.layer.evaluate(model, trainer.weights(), rows.inputs.as_ref()));
        Ok(loss.transpose()?.map(|loss| Judgement { loss, squared_error: None, accuracy: None }))
    }

    fn is_pretraining(&self) -> bool {
        true
    }

    fn hand_over(&self, trained: Weights) -> Weights {
        self.layer.unroll(trained)
    }
}

/// The recipe's `[train]` table.
impl Phase for &Setup {
    fn name(&self) -> String {
        "train".into()
    }

    fn settings(&self) -> &TrainSettings {
        &self.model.recipe().train
    }

    fn trainer(&self, gpu: &Gpu, model: &Model) -> Result<Trainer> {
        let mut lesson = self.training.lesson(model)?;
        if let Some((target, alignment)) = &self.target {
            lesson = lesson.adapted_to(model, target.inputs.clone(), *alignment)?;
        }
        lesson.trainer(gpu, model.weights(), self.settings())
    }

    fn judge(&self, _model: &Model, trainer: &Trainer) -> Result<Option<Judgement>> {
        judge(&self.model, trainer.weights(), self.held_out.as_ref())
    }
}

/// The files that a run keeps up to date.
pub(super) struct Records<'a> {
    /// The checkpoint.
    pub path: PathBuf,
    pub place: crate::output::Place,
    /// The time between checkpoints.
    pub interval: Duration,
    /// The step that the file holds of the current phase, if there is a file.
    pub saved_step: Option<u64>,
    pub metrics: MetricsFile,
    pub logs: Logs,
    pub previews: Option<Previews<'a>>,
}

/// Takes a run's state through its phases.
pub(super) struct Runner<'a> {
    pub state: Checkpoint,
    /// A run in memory has none.
    pub records: Option<Records<'a>>,
    pub monitor: &'a dyn Monitor,
    /// For the summary.
    pub notes: &'a mut Vec<String>,
}

impl Runner<'_> {
    fn note(&mut self, text: String) {
        self.monitor.event(Event::Note(&text));
        self.notes.push(text);
    }

    /// Runs the current phase to its end on `trainer`, which is at step 0.
    pub fn run(&mut self, phase: &dyn Phase, mut trainer: Trainer) -> Result<()> {
        let slice_rows = trainer.stepper().slice_rows();
        let earlier_rows = self.state.progress.slice_rows.replace(slice_rows);
        if let Some(state) = self.state.trainer.take() {
            trainer.restore(&state)?;
            if let Some(earlier) = earlier_rows.filter(|&earlier| earlier != slice_rows) {
                self.note(format!(
                    "Batches go through in slices of {slice_rows} rows, not {earlier} as before, so the last bits may \
                     differ from an unbroken run's."
                ));
            }
        }
        if trainer.stepper().is_short_of_memory() {
            self.note(format!("The device is short of memory, so batches go through in slices of {slice_rows} rows."));
        }
        let (step, steps, epochs) = (trainer.step(), trainer.total_steps(), phase.settings().epochs);
        self.monitor.event(Event::Phase { name: &phase.name(), step, steps, epochs });
        let mut result = self.train(phase, &mut trainer).and_then(|()| self.close_phase(phase, &trainer));
        // An existing checkpoint is kept instead: weights are seldom of any use just before they overflow.
        let lacks_checkpoint = self.records.as_ref().is_some_and(|records| records.saved_step.is_none());
        if matches!(result, Err(Error::NonFinite { .. })) && lacks_checkpoint {
            result = self.save_trainer(phase, &trainer).or_else(|_| self.save_start()).and(result);
        }
        // The steps before a failure tell most about it.
        result = result.and(self.record(|records, _| records.logs.flush()));
        if let (Err(_), Some(Records { path, saved_step: Some(step), .. })) = (&result, &self.records) {
            self.monitor.event(Event::Kept { checkpoint: path, step: *step });
        }
        result
    }

    /// Does `write`, if the run has files.
    fn record(&mut self, write: impl FnOnce(&mut Records, &Checkpoint) -> Result<()>) -> Result<()> {
        self.records.as_mut().map_or(Ok(()), |records| write(records, &self.state))
    }

    fn train(&mut self, phase: &dyn Phase, trainer: &mut Trainer) -> Result<()> {
        let (mut last_save, number) = (Instant::now(), self.state.progress.phase);
        self.state.history.steps.begin(number, trainer.stepper().term_names());
        self.record(|records, state| records.logs.begin(&state.history, number))?;
        let interval = self.records.as_ref().map_or(Duration::MAX, |records| records.interval);
        while !self.is_over(phase.settings()) {
            let epoch_end = (self.epochs_done() as u64 + 1) * trainer.steps_per_epoch();
            let until = if interval.is_zero() { epoch_end.min(trainer.step() + 1) } else { epoch_end };
            let must_save = || self.monitor.wants_stop() || last_save.elapsed() >= interval;
            let (Checkpoint { progress, history, .. }, mut logged) = (&mut self.state, Ok(()));
            trainer.advance(until, |report| {
                progress.epoch_loss += f64::from(report.loss) * report.rows as f64;
                progress.epoch_rows += report.rows;
                history.steps.push(number, &report);
                if let Some(records) = self.records.as_mut().filter(|_| logged.is_ok()) {
                    logged = records.logs.step(history, number, false);
                }
                let must_draw = self.records.iter().flat_map(|records| &records.previews).any(Previews::are_due);
                self.monitor.event(Event::Step(report));
                if must_save() || must_draw || logged.is_err() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })?;
            logged?;
            if trainer.step() >= epoch_end {
                self.close_epoch(phase, trainer)?;
            }
            self.record(|records, _| records.logs.flush())?;
            if !self.is_over(phase.settings()) {
                self.preview(phase, trainer);
            }
            let stops = self.monitor.wants_stop();
            if (stops || last_save.elapsed() >= interval) && !self.is_over(phase.settings()) {
                self.save_trainer(phase, trainer)?;
                last_save = Instant::now();
                if stops {
                    return Err(Error::Interrupted);
                }
            }
        }
        self.record(|records, state| records.logs.step(&state.history, number, true))
    }

    fn preview(&mut self, phase: &dyn Phase, trainer: &Trainer) {
        let Checkpoint { model, progress, history, .. } = &self.state;
        // One point is no curve.
        let previews = self.records.as_mut().and_then(|records| records.previews.as_mut());
        let Some(previews) = previews.filter(|it| it.are_due() && trainer.step() > 1) else { return };
        let title = format!("{}: step {} of {}", phase.name(), trainer.step(), trainer.total_steps());
        let curve = || curve_by_step(&title, history, progress.phase, trainer.steps_per_epoch());
        previews.draw(curve, model, (!phase.is_pretraining()).then(|| trainer.weights()));
    }

    fn epochs_done(&self) -> usize {
        self.state.history.of(self.state.progress.phase).len()
    }

    fn is_over(&self, settings: &TrainSettings) -> bool {
        let since_best = || self.state.history.best(self.state.progress.phase).map(|best| self.epochs_done() - best);
        self.epochs_done() >= settings.epochs
            || settings.patience.is_some_and(|patience| since_best() >= Some(patience))
    }

    fn close_epoch(&mut self, phase: &dyn Phase, trainer: &Trainer) -> Result<()> {
        let Checkpoint { model, progress, history, best, .. } = &mut self.state;
        let held_out = phase.judge(model, trainer)?;
        if held_out.is_some_and(|found| !(found.loss as f32).is_finite()) {
            return Err(Error::NonFinite { step: trainer.step() });
        }
        let epoch = history.push(progress.phase, (progress.epoch_loss / progress.epoch_rows as f64) as f32, held_out);
        (progress.epoch_loss, progress.epoch_rows) = (0.0, 0);
        if phase.settings().patience.is_some() && history.best(progress.phase) == Some(epoch.number) {
            *best = trainer.weights().download()?;
        }
        self.monitor.event(Event::Epoch(epoch));
        self.record(|records, _| {
            records.logs.epoch(&epoch);
            records.metrics.append(&epoch)
        })
    }

    fn close_phase(&mut self, phase: &dyn Phase, trainer: &Trainer) -> Result<()> {
        let (last, best) = (trainer.state()?, std::mem::take(&mut self.state.best));
        let mut trained = phase.hand_over(if best.is_empty() { last.weights } else { best });
        self.adopt(&trained)?;
        trained.retain(|name, _| name.starts_with(Tasks::PREFIX));
        self.state.tasks = trained;
        self.state.progress.skipped_steps += u64::from(last.skipped_steps);
        self.state.progress.phase += 1;
        self.save()
    }

    /// Takes the model's tensors from among a phase's.
    fn adopt(&mut self, trained: &Weights) -> Result<()> {
        self.state.model = self.state.model.updated_from(trained)?;
        Ok(())
    }

    fn save_trainer(&mut self, phase: &dyn Phase, trainer: &Trainer) -> Result<()> {
        let state = trainer.state()?;
        self.adopt(&phase.hand_over(state.weights.clone()))?;
        self.state.trainer = Some(state);
        self.save()
    }

    /// Saves a run that has no checkpoint yet as it was before its first step.
    fn save_start(&mut self) -> Result<()> {
        let Checkpoint { model, progress, .. } = &self.state;
        let mut start = Checkpoint::new(model.clone(), progress.fingerprints.clone(), progress.device.clone());
        start.progress.tilings = progress.tilings.clone();
        self.state = start;
        self.save()
    }

    fn save(&mut self) -> Result<()> {
        self.record(|records, state| state.save(&records.place).map(|()| records.saved_step = Some(state.step())))?;
        self.state.trainer = None;
        Ok(())
    }
}
