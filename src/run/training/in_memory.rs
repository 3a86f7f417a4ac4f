//! Training that writes no file: a whole run, or one pass at a time.

use std::ops::ControlFlow;

use super::checkpoint::Checkpoint;
use super::phase::{Runner, phases};
use super::running::{precision_note, with_usual_errors};
use super::setup::Setup;
use super::start::Context;
use super::{Epoch, Training};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::recipe::{Schedule, TrainSettings};
use crate::run::{DataFiles, Event, Monitor};
use crate::train::{Rows, TrainingState, check_pretrained};
use crate::{Error, Random, Result};

/// Sets the order of a pass's rows apart from every other use of the seed.
const PASSES: u64 = u64::from_be_bytes(*b"pass\0\0\0\0");

/// What [`Training::fit`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fitted {
    /// The trained model.
    pub model: Model,
    /// Every epoch's losses.
    pub epochs: Vec<Epoch>,
    /// Sentences on the data, the model and the run, which the monitor has heard too.
    pub notes: Vec<String>,
}

impl Training {
    /// Gives the model that [`run`](Self::run) would save, but writes no file and makes no reports.
    ///
    /// `init` is a model to start from, in place of the file that the field names.
    pub fn fit(&self, gpu: &Gpu, init: Option<&Model>, monitor: &dyn Monitor) -> Result<Fitted> {
        let setup = self.setup_in_memory(gpu, init, monitor)?;
        let mut notes = setup.notes.clone();
        notes.extend(precision_note(gpu, &setup.model).inspect(|note| monitor.event(Event::Note(note))));
        let state = Checkpoint::new(setup.model.clone(), Default::default(), String::new());
        let mut runner = Runner { state, records: None, monitor, notes: &mut notes };
        for phase in phases(&setup)? {
            runner.run(phase.as_ref(), phase.trainer(gpu, &runner.state.model)?)?;
        }
        let Checkpoint { model, history, .. } = runner.state;
        let model = match with_usual_errors(gpu, &model, &setup) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            measured => measured.unwrap_or_else(|fault| {
                notes.push(format!("The held-out errors are not stored: {fault}."));
                model
            }),
        };
        Ok(Fitted { model, epochs: history.epochs, notes })
    }

    fn setup_in_memory(&self, gpu: &Gpu, init: Option<&Model>, monitor: &dyn Monitor) -> Result<Setup> {
        if self.tasks.is_some() {
            return Err(Error::Recipe("several tasks give several models, so they are trained to files".into()));
        }
        let is_software = gpu.target().is_software;
        Setup::new(self, Context { is_software, init, is_resumable: false, ..Context::new(monitor) })
    }
}

/// A model that learns from data which comes a part at a time. The optimiser goes on from one part to the next.
#[derive(Clone, Debug)]
pub struct Learner {
    /// The model as it stands.
    pub model: Model,
    /// Where the last pass ended, if there was one.
    pub state: Option<TrainingState>,
}

impl Learner {
    /// One with the layers and the scales that `job` gives its data. It has learnt nothing from that yet.
    pub fn new(job: &Training, gpu: &Gpu, init: Option<&Model>, monitor: &dyn Monitor) -> Result<Self> {
        let overrides = [&job.overrides[..], &["validation_split=0".into(), "patience=none".into()]].concat();
        let model = Training { overrides, ..job.clone() }.setup_in_memory(gpu, init, monitor)?.model;
        let fault = "pre-training needs all the data at once, so it cannot go a part at a time";
        check_pretrained(&model).map_err(|_| Error::Recipe(fault.into()))?;
        Ok(Self { model, state: None })
    }

    /// Goes once over all rows of `data` at a constant rate, and gives their mean loss. After an error it is unchanged.
    pub fn learn(&mut self, gpu: &Gpu, data: &DataFiles, monitor: &dyn Monitor) -> Result<f32> {
        let (recipe, start) = (self.model.recipe(), self.state.as_ref().map_or(0, |state| u64::from(state.steps)));
        let data = data.open_for(&self.model, &recipe.data, monitor)?;
        data.notes.iter().for_each(|note| monitor.event(Event::Note(note)));
        // The trainer's own order changes at its epochs' ends, which a pass need not line up with.
        let mut order = Vec::from_iter(0..data.examples.len());
        if recipe.train.shuffle {
            Random::new(recipe.train.seed, PASSES + start).shuffle(&mut order);
        }
        let rows = Rows::from(data).pick(order)?;
        let once = TrainSettings { epochs: 1, shuffle: false, schedule: Schedule::Constant, ..recipe.train.clone() };
        let mut trainer = rows.lesson(&self.model)?.trainer(gpu, self.model.weights(), &once)?;
        self.state.iter().try_for_each(|state| trainer.restore(state))?;
        let (steps, mut loss) = (start + trainer.steps_per_epoch(), 0.0);
        monitor.event(Event::Phase { name: "train", step: start, steps, epochs: 1 });
        trainer.advance(steps, |report| {
            loss += f64::from(report.loss) * report.rows as f64;
            monitor.event(Event::Step(report));
            if monitor.wants_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if trainer.step() < steps {
            return Err(Error::Interrupted);
        }
        let state = trainer.state()?;
        *self = Self { model: self.model.updated_from(&state.weights)?, state: Some(state) };
        Ok((loss / rows.len() as f64) as f32)
    }
}
