//! A whole training run.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::checkpoint::Checkpoint;
use super::files::{Beside, RunFiles, check_free};
use super::history::MetricsFile;
use super::phase::{Runner, phases};
use super::setup::Setup;
use super::{DataFiles, Epoch, Event, Monitor, RecipeSource, Reports};
use crate::gpu::{AdapterSummary, Gpu};
use crate::plan::InnerLoop;
use crate::recipe::Precision;
use crate::{Error, Result, atomic};

/// A training run, from files to a model file with its checkpoint, metrics and pictures beside it.
#[derive(Clone, Debug)]
pub struct Training {
    /// The model and how to train it.
    pub recipe: RecipeSource,
    /// Changes to the recipe, each as [`Recipe::set`](crate::recipe::Recipe::set) takes it.
    pub overrides: Vec<String>,
    /// What to train on; by default the built-in sample.
    pub data: Option<DataFiles>,
    /// What to judge by; by default a share of `data`.
    pub validation: Option<DataFiles>,
    /// A model, a checkpoint or bare weights to start from.
    pub init: Option<PathBuf>,
    /// The model file, or a folder for it; by default a numbered folder in `runs`.
    pub out: Option<PathBuf>,
    /// Goes on from the checkpoint, if there is one.
    pub resume: bool,
    /// Allows an earlier run's model and checkpoint to be replaced.
    pub force: bool,
    /// The time between checkpoints. Zero writes one after every step.
    pub checkpoint_every: Duration,
    /// Whether baselines and pictures follow the training.
    pub reports: bool,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            recipe: RecipeSource::Chosen,
            overrides: Vec::new(),
            data: None,
            validation: None,
            init: None,
            out: None,
            resume: false,
            force: false,
            checkpoint_every: Duration::from_secs(30),
            reports: true,
        }
    }
}

/// What a finished run made and found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The model file.
    #[serde(serialize_with = "super::lossy")]
    pub model: PathBuf,
    /// The other files beside it, pictures excepted.
    #[serde(serialize_with = "super::all_lossy")]
    pub files: Vec<PathBuf>,
    /// What it ran on.
    pub adapter: AdapterSummary,
    /// The inner loop of its products.
    pub kernels: &'static str,
    /// The rows trained on.
    pub training_examples: usize,
    /// The rows held out.
    pub held_out_examples: usize,
    /// The numbers learnt.
    pub parameters: usize,
    /// The values in a code.
    pub code_values: usize,
    /// Every epoch's losses.
    pub epochs: Vec<Epoch>,
    /// Under early stopping, the epoch whose weights were kept.
    pub best_epoch: Option<usize>,
    /// The steps that changed nothing, because an f16 gradient overflowed.
    pub skipped_steps: u64,
    /// The time that this call spent training.
    pub seconds: f64,
    /// Sentences on the data, the model and the run, which the monitor has heard too.
    pub notes: Vec<String>,
    /// The baselines and pictures.
    #[serde(flatten)]
    pub reports: Reports,
}

impl Training {
    /// Trains, saves the model, and then makes the reports.
    ///
    /// However it ends, the same call with `resume` ends with the same bits as an unbroken one on the same adapter.
    pub fn run(&self, gpu: &Gpu, monitor: &dyn Monitor) -> Result<Summary> {
        let files = RunFiles::claim(self.out.as_deref(), self.resume)?;
        let data = self.data.iter().chain(&self.validation).flat_map(DataFiles::paths);
        files.protect(data.chain(self.init.as_deref()).chain(self.recipe.model()), self.recipe.file())?;
        let earlier = self.earlier_state(&files)?;
        let setup = Setup::new(self, monitor)?;
        let (phases, settings) = (phases(&setup)?, &setup.model.recipe().train);
        let mut notes = setup.notes.clone();
        let mut note = |text: String| {
            monitor.event(Event::Note(&text));
            notes.push(text);
        };

        let inner_loop = gpu.with_precision(settings.precision).target().inner_loop;
        if settings.precision == Precision::F16 && !matches!(inner_loop, InnerLoop::Cooperative(_)) {
            note("This adapter has no matrix units that work in f16, so training falls back to f32.".into());
        }
        let device = format!("{} with {} kernels", gpu.summary(), inner_loop.name());
        let mut state = Checkpoint::new(setup.model.clone(), setup.fingerprints.clone(), device);
        let saved_step = earlier.as_ref().map(Checkpoint::step);
        if let Some(earlier) = earlier {
            check_same_run(&earlier, &state, &files)?;
            note(resuming(&earlier, &state, phases.len()));
            state = earlier;
        }

        let started = Instant::now();
        // Made before any file is touched, since it is the last thing that can refuse the recipe or the data.
        let mut first = phases.get(state.progress.phase).map(|phase| phase.trainer(gpu, &state.model)).transpose()?;
        let mut written = vec![files.path(Beside::Checkpoint), files.path(Beside::Metrics)];
        if self.recipe.file().is_none() {
            written.push(self.write_recipe(&setup, &files, saved_step.is_some())?);
        }
        if saved_step.is_none() {
            files.clear()?;
        }
        let names = phases.iter().map(|phase| phase.name()).collect();
        let metrics = MetricsFile::new(&files.path(Beside::Metrics), names, &state.history)?;
        let (path, interval) = (files.path(Beside::Checkpoint), self.checkpoint_every);
        let mut runner = Runner { state, path, interval, saved_step, metrics, monitor };
        while let Some(phase) = phases.get(runner.state.progress.phase) {
            let trainer = first.take().map_or_else(|| phase.trainer(gpu, &runner.state.model), Ok)?;
            runner.run(phase.as_ref(), trainer)?;
        }
        let (Checkpoint { model, progress, history, .. }, seconds) = (runner.state, started.elapsed().as_secs_f64());
        model.save(&files.model)?;
        monitor.event(Event::Trained);

        let last_phase = phases.len() - 1;
        Ok(Summary {
            model: files.model.clone(),
            files: written,
            adapter: gpu.summary(),
            kernels: inner_loop.name(),
            training_examples: setup.training.len(),
            held_out_examples: setup.held_out.as_ref().map_or(0, |rows| rows.len()),
            parameters: model.architecture().parameter_count(),
            code_values: model.architecture().code().values(),
            best_epoch: settings.patience.and_then(|_| history.best(last_phase)),
            skipped_steps: progress.skipped_steps,
            seconds,
            notes,
            reports: match self.reports {
                true => Reports::make(gpu, &model, &setup, &history, last_phase, &files),
                false => Reports::default(),
            },
            epochs: history.0,
        })
    }

    /// The checkpoint to go on from. It is an error if running would destroy something unasked.
    fn earlier_state(&self, files: &RunFiles) -> Result<Option<Checkpoint>> {
        let path = files.path(Beside::Checkpoint);
        let earlier = (self.resume && path.exists()).then(|| Checkpoint::load(&path)).transpose()?;
        if self.force {
            return Ok(earlier);
        }
        check_free(&files.model, earlier.as_ref().map(|earlier| earlier.model.to_bytes()).as_deref())?;
        if earlier.is_none() && path.exists() {
            return Err(Error::Conflict(format!(
                "{} holds an earlier run's work; go on with `--resume`, or start again with `--force`",
                path.display()
            )));
        }
        Ok(earlier)
    }

    /// Writes the recipe out for editing. One that is there already may hold such edits.
    fn write_recipe(&self, setup: &Setup, files: &RunFiles, is_resumed: bool) -> Result<PathBuf> {
        let (path, text) = (files.path(Beside::Recipe), setup.model.recipe().to_toml());
        if !(is_resumed && path.exists()) {
            if !self.force {
                check_free(&path, Some(text.as_bytes()))?;
            }
            atomic::write(&path, text.as_bytes())?;
        }
        Ok(path)
    }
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
