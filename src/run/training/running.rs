//! The course of a run: from its checkpoint, through its phases, to its models and reports.

use std::time::Instant;

use super::checkpoint::Checkpoint;
use super::comparison::Twins;
use super::history::MetricsFile;
use super::judging_images::usual_worst_patches;
use super::logs::Logs;
use super::output_lock::OutputLock;
use super::phase::{Phase, Records, Runner, phases};
use super::previews::Previews;
use super::rows::within;
use super::setup::Setup;
use super::skipping::attempt;
use super::start::Context;
use super::together::Together;
use super::{Reports, Summary, Training};
use crate::apply::usual_errors;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::Autoencoder;
use crate::recipe::Precision;
use crate::run::files::{Beside, RunFiles};
use crate::run::{Event, Monitor};
use crate::train::Sharing;
use crate::{Error, Result};

/// The most rows and values that a model's usual errors are taken from.
const USUAL: (usize, usize) = (2000, 1 << 26);

impl Training {
    /// Trains, saves the model, and then makes the reports.
    ///
    /// However it ends, the same call with `resume` ends with the same bits as an unbroken one on the same adapter.
    pub fn run(&self, gpu: &Gpu, monitor: &dyn Monitor) -> Result<Summary> {
        let lock = OutputLock::new(self)?;
        let earlier = lock.earlier_state()?;
        let gpu = &earlier.as_ref().map_or_else(|| gpu.clone(), |earlier| earlier.tuned(gpu));
        let setups = self.setups(&lock.jobs, earlier.as_ref(), gpu, monitor)?;
        let together = self.tasks.as_ref().map(|list| Together::new(list, &setups)).transpose()?;
        let phases =
            together.as_ref().map_or_else(|| phases(&setups[0]), |together| Ok(vec![Box::new(together) as _]))?;
        let notes = setups.iter().flat_map(|setup| setup.notes.clone()).collect();
        let mut course =
            Course { gpu, monitor, lock: &lock, setups: &setups, together: together.as_ref(), phases, notes };

        let (is_resumed, started) = (earlier.is_some(), Instant::now());
        let mut state = course.starting_state(earlier)?;
        state.note_tuning(gpu);
        let was_finished = state.progress.phase >= course.phases.len();
        let (state, mut written) = course.train(state, is_resumed)?;
        let (models, seconds) = (course.models(&state)?, started.elapsed().as_secs_f64());
        course.save(&models)?;
        written.extend(lock.further_files.iter().map(|files| files.model.clone()));
        monitor.event(Event::Trained);

        let (Checkpoint { model, progress, history, .. }, last_phase) = (state, course.phases.len() - 1);
        let best_epoch = model.recipe().train.patience.and_then(|_| history.best(last_phase));
        let mut reports = match self.reports && together.is_none() {
            true => Reports::make(gpu, &model, &setups[0], &history, last_phase, &lock.files),
            false => Reports::default(),
        };
        if self.reports || !was_finished {
            attempt(&mut reports.skipped, "Removing the previews", lock.files.clear_previews(&reports.pictures));
        }
        if self.reports {
            let twins = Twins { gpu, monitor, setups: &setups, best_epoch };
            reports.comparisons = twins.compare(self.tasks.as_ref(), &models, &mut reports.skipped);
        }
        Ok(Summary {
            model: lock.files.model.clone(),
            files: written,
            adapter: gpu.summary(),
            kernels: course.at_precision().target().inner_loop.name(),
            training_examples: setups[0].training.len(),
            held_out_examples: setups[0].held_out.as_ref().map_or(0, |rows| rows.len()),
            parameters: model.architecture().parameter_count(),
            code_values: model.architecture().code().values(),
            best_epoch,
            skipped_steps: progress.skipped_steps,
            seconds,
            notes: course.notes,
            reports,
            epochs: history.epochs,
        })
    }

    fn setups(
        &self,
        jobs: &[Self],
        earlier: Option<&Checkpoint>,
        gpu: &Gpu,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Setup>> {
        let shares_input = self.tasks.as_ref().is_some_and(|list| list.shared == Sharing::Lower);
        let old = earlier.filter(|earlier| earlier.has_first_rules()).map(|earlier| &earlier.model);
        let mut setups: Vec<Setup> = Vec::new();
        for job in jobs {
            let context = Context {
                is_software: gpu.target().is_software,
                sharer: setups.first().filter(|_| shares_input).map(|first| &first.model),
                first_rules: old.is_some(),
                earlier: old.filter(|_| setups.is_empty()),
                ..Context::new(monitor)
            };
            setups.push(Setup::new(job, context)?);
        }
        Ok(setups)
    }
}

/// A run whose files are locked and whose data is open.
struct Course<'a> {
    gpu: &'a Gpu,
    monitor: &'a dyn Monitor,
    lock: &'a OutputLock,
    /// One for each task.
    setups: &'a [Setup],
    together: Option<&'a Together<'a>>,
    phases: Vec<Box<dyn Phase + 'a>>,
    notes: Vec<String>,
}

impl Course<'_> {
    fn note(&mut self, text: String) {
        self.monitor.event(Event::Note(&text));
        self.notes.push(text);
    }

    fn at_precision(&self) -> Gpu {
        self.gpu.with_precision(self.setups[0].model.recipe().train.precision_in_force())
    }

    /// The `earlier` state if it is this very run's, or without one a new state.
    fn starting_state(&mut self, earlier: Option<Checkpoint>) -> Result<Checkpoint> {
        let (setup, gpu) = (&self.setups[0], self.at_precision());
        precision_note(self.gpu, &setup.model).into_iter().for_each(|note| self.note(note));
        let kernels = gpu.target().inner_loop.name();
        let device = format!("{} with the {kernels} kernels of release {}", gpu.summary(), env!("CARGO_PKG_VERSION"));
        let fingerprints = self.together.map_or_else(|| setup.fingerprints.clone(), Together::fingerprints);
        let fresh = Checkpoint::new(setup.model.clone(), fingerprints, device);
        let Some(earlier) = earlier else { return self.lock.check_further(&[]).map(|()| fresh) };
        check_same_run(&earlier, &fresh, &self.lock.files)?;
        self.note(resuming(&earlier, &fresh, self.phases.len()));
        self.lock.check_further(&self.models(&earlier).unwrap_or_default())?;
        Ok(earlier)
    }

    /// Takes `state` through the remaining phases. It also gives the files that this writes.
    fn train(&mut self, state: Checkpoint, is_resumed: bool) -> Result<(Checkpoint, Vec<std::path::PathBuf>)> {
        let Self { gpu, monitor, lock: OutputLock { jobs, files, .. }, ref phases, ref mut notes, .. } = *self;
        // Made before any file is touched, since it is the last thing that can refuse the recipe or the data.
        let mut first = phases.get(state.progress.phase).map(|phase| phase.trainer(gpu, &state.model)).transpose()?;
        let mut written = Vec::from(
            [Beside::Checkpoint, Beside::Metrics, Beside::Steps, Beside::TensorBoard].map(|it| files.path(it)),
        );
        if jobs[0].recipe.file().is_none() {
            written.push(self.lock.write_recipe(&self.setups[0].model, is_resumed)?);
        }
        if !is_resumed {
            files.clear()?;
        }
        let names = Vec::from_iter(phases.iter().map(|phase| phase.name()));
        let metrics = MetricsFile::new(files, names.clone(), &state.history)?;
        let logs = Logs::new(files, names, &state.history, state.progress.phase)?;
        let shown = self.together.is_none().then(|| &self.setups[0]);
        let previews = jobs[0].reports.then(|| Previews::new(files, shown, jobs[0].pictures_every));
        let (path, interval, saved_step) =
            (files.path(Beside::Checkpoint), jobs[0].checkpoint_every, is_resumed.then(|| state.step()));
        let records =
            Records { path, place: files.place(Beside::Checkpoint)?, interval, saved_step, metrics, logs, previews };
        let mut runner = Runner { state, records: Some(records), monitor, notes };
        while let Some(phase) = phases.get(runner.state.progress.phase) {
            let trainer = first.take().map_or_else(|| phase.trainer(gpu, &runner.state.model), Ok)?;
            runner.run(phase.as_ref(), trainer)?;
        }
        Ok((runner.state, written))
    }

    /// Each task's model, once `state` is at the run's end.
    fn models(&self, state: &Checkpoint) -> Result<Vec<Model>> {
        let Some(together) = self.together else { return Ok(vec![state.model.clone()]) };
        together.tasks.models(&state.model.weights().clone().into_iter().chain(state.tasks.clone()).collect())
    }

    fn save(&mut self, models: &[Model]) -> Result<()> {
        for ((model, setup), files) in models.iter().zip(self.setups).zip(self.lock.all_files()) {
            // A failure here must not cost the run its model.
            let measured = with_usual_errors(self.gpu, model, setup);
            let measured =
                measured.inspect_err(|fault| self.note(format!("The held-out errors are not stored: {fault}.")));
            files.model_place.write(&measured.as_ref().unwrap_or(model).to_bytes())?;
        }
        Ok(())
    }
}

/// A sentence if `gpu` cannot train at the precision that `model` asks for.
pub(super) fn precision_note(gpu: &Gpu, model: &Model) -> Option<String> {
    let asked = model.recipe().train.precision_in_force();
    let falls_back = asked == Precision::F16 && !gpu.with_precision(asked).target().rounds_to_half();
    falls_back.then(|| "This adapter has no working f16, so training falls back to f32.".into())
}

/// `model`, remembering its errors on the held-out rows if it has a decoder and there are any.
pub(super) fn with_usual_errors(gpu: &Gpu, model: &Model, setup: &Setup) -> Result<Model> {
    if let Some(training) = setup.training.inputs.windows().filter(|_| model.recipe().has_decoder()) {
        let held_out = setup.held_out.as_ref().and_then(|rows| rows.inputs.windows());
        return crate::run::series::with_usual(gpu, model, &training, held_out.as_ref());
    }
    let Some(rows) = setup.held_out.as_ref().filter(|_| model.recipe().has_decoder()) else { return Ok(model.clone()) };
    let network = Autoencoder::new(gpu, model)?;
    if let Some(usual) = usual_worst_patches(&network, setup)? {
        return Ok(model.clone().with_usual_errors(Some(usual)));
    }
    let rows = rows.spread(within(USUAL, model.architecture().output().values()))?;
    let usual = usual_errors(&network, rows.inputs.as_ref(), rows.targets.as_deref())?;
    Ok(model.clone().with_usual_errors(Some(usual)))
}

fn check_same_run(earlier: &Checkpoint, asked: &Checkpoint, files: &RunFiles) -> Result<()> {
    let differences = earlier.differences(asked);
    if differences.is_empty() {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "cannot resume from {}, whose run differs from this one in: {}. Repeat that run's command, or start from its \
         weights with `--init` and another `--out`",
        files.path(Beside::Checkpoint).display(),
        differences.join(", ")
    )))
}

fn resuming(earlier: &Checkpoint, asked: &Checkpoint, phases: usize) -> String {
    let (step, device) = (earlier.step(), &earlier.progress.device);
    if earlier.progress.phase >= phases {
        "This run has already finished.".into()
    } else if *device == asked.progress.device {
        format!("Resumed after step {step}.")
    } else {
        format!(
            "Resumed after step {step}. The run began on {device}, so its last bits may differ from an unbroken one's."
        )
    }
}
