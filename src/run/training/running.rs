//! The course of a run: its files, its phases, its models and its reports.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::checkpoint::Checkpoint;
use super::history::MetricsFile;
use super::phase::{Runner, phases};
use super::reports::with_usual_errors;
use super::setup::Setup;
use super::tasks::Together;
use super::{Comparison, Reports, Summary, Training};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::plan::InnerLoop;
use crate::recipe::Precision;
use crate::run::files::{Beside, RunFiles, check_free};
use crate::run::{DataFiles, Event, Monitor};
use crate::train::Sharing;
use crate::{Error, Result, atomic};

impl Training {
    /// Trains, saves the model, and then makes the reports.
    ///
    /// However it ends, the same call with `resume` ends with the same bits as an unbroken one on the same adapter.
    pub fn run(&self, gpu: &Gpu, monitor: &dyn Monitor) -> Result<Summary> {
        let jobs = self.tasks.as_ref().map(|list| list.jobs(self)).transpose()?;
        let files = match &jobs {
            Some(jobs) => {
                RunFiles::claim_as(&jobs[0].1, self.out.as_ref().map(|out| out.join("")).as_deref(), self.resume)?
            }
            None => RunFiles::claim(self.out.as_deref(), self.resume)?,
        };
        let beside = |(_, name): &(Self, String)| RunFiles::claim(Some(&files.model.with_file_name(name)), false);
        let further_files = jobs.iter().flatten().skip(1).map(beside).collect::<Result<Vec<_>>>()?;
        let jobs = jobs.map_or_else(|| vec![self.clone()], |jobs| jobs.into_iter().map(|(job, _)| job).collect());
        for files in further_files.iter().chain([&files]) {
            jobs.iter().try_for_each(|job| files.protect(job.inputs(), job.recipe.file()))?;
        }
        let earlier = self.earlier_state(&files)?;
        let setups = self.setups(&jobs, monitor)?;
        let together = self.tasks.as_ref().map(|list| Together::new(list, &setups)).transpose()?;
        let (setup, settings) = (&setups[0], &setups[0].model.recipe().train);
        let phases = together.as_ref().map_or_else(|| phases(setup), |together| Ok(vec![Box::new(together) as _]))?;
        // Each task's model, once the run is at its end.
        let finished = |state: &Checkpoint| match &together {
            Some(together) => {
                together.tasks.models(&state.model.weights().clone().into_iter().chain(state.tasks.clone()).collect())
            }
            None => Ok(vec![state.model.clone()]),
        };
        let mut notes = Vec::from_iter(setups.iter().flat_map(|setup| setup.notes.clone()));
        let mut note = |text: String| {
            monitor.event(Event::Note(&text));
            notes.push(text);
        };

        let inner_loop = gpu.with_precision(settings.precision).target().inner_loop;
        if settings.precision == Precision::F16 && !matches!(inner_loop, InnerLoop::Cooperative(_)) {
            note("This adapter has no matrix units that work in f16, so training falls back to f32.".into());
        }
        let device = format!("{} with {} kernels", gpu.summary(), inner_loop.name());
        let mut state = Checkpoint::new(
            setup.model.clone(),
            together.as_ref().map_or_else(|| setup.fingerprints.clone(), Together::fingerprints),
            device,
        );
        let saved_step = earlier.as_ref().map(Checkpoint::step);
        if let Some(earlier) = earlier {
            check_same_run(&earlier, &state, &files)?;
            note(resuming(&earlier, &state, phases.len()));
            state = earlier;
        }

        let earlier_models = finished(&state).ok().filter(|_| saved_step.is_some()).unwrap_or_default();
        for (task, files) in (1..).zip(&further_files).filter(|_| !self.force) {
            check_replaceable(files, earlier_models.get(task))?;
        }

        let started = Instant::now();
        // Made before any file is touched, since it is the last thing that can refuse the recipe or the data.
        let mut first = phases.get(state.progress.phase).map(|phase| phase.trainer(gpu, &state.model)).transpose()?;
        let mut written = vec![files.path(Beside::Checkpoint), files.path(Beside::Metrics)];
        if jobs[0].recipe.file().is_none() {
            written.push(self.write_recipe(setup, &files, saved_step.is_some())?);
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
        let (models, seconds) = (finished(&runner.state)?, started.elapsed().as_secs_f64());
        for ((model, setup), files) in models.iter().zip(&setups).zip([&files].into_iter().chain(&further_files)) {
            // A failure here must not cost the run its model.
            let measured = with_usual_errors(gpu, model, setup);
            let measured = measured.inspect_err(|fault| note(format!("The held-out errors are not stored: {fault}.")));
            measured.as_ref().unwrap_or(model).save(&files.model)?;
        }
        written.extend(further_files.iter().map(|files| files.model.clone()));
        monitor.event(Event::Trained);

        let (Checkpoint { model, progress, history, .. }, last_phase) = (runner.state, phases.len() - 1);
        let mut reports = match self.reports && together.is_none() {
            true => Reports::make(gpu, &model, setup, &history, last_phase, &files),
            false => Reports::default(),
        };
        let names = self.tasks.iter().flat_map(|list| &list.tasks).map(|task| task.name.as_str());
        let compared = names.zip(setups.iter().map(|setup| setup.held_out.as_ref()));
        let compared = compared.chain(setup.target.iter().map(|(rows, _)| ("target", Some(rows))));
        for ((name, rows), (model, setup)) in compared.zip(models.iter().zip(&setups)).filter(|_| self.reports) {
            reports.compare(name, Comparison::make(name, (model, setup, settings), rows, gpu, monitor));
        }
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
            reports,
            epochs: history.0,
        })
    }

    fn inputs(&self) -> impl Iterator<Item = &Path> {
        let data = self.data.iter().chain(&self.validation).chain(self.adaptation.iter().map(|target| &target.data));
        data.flat_map(DataFiles::paths).chain(self.init.as_deref()).chain(self.recipe.model())
    }

    fn setups(&self, jobs: &[Self], monitor: &dyn Monitor) -> Result<Vec<Setup>> {
        let shares_input = self.tasks.as_ref().is_some_and(|list| list.shared == Sharing::Lower);
        let mut setups: Vec<Setup> = Vec::new();
        for job in jobs {
            setups.push(Setup::new(job, setups.first().filter(|_| shares_input).map(|first| &first.model), monitor)?);
        }
        Ok(setups)
    }

    /// The checkpoint to go on from. It is an error if running would destroy something unasked.
    fn earlier_state(&self, files: &RunFiles) -> Result<Option<Checkpoint>> {
        let path = files.path(Beside::Checkpoint);
        let earlier = (self.resume && path.exists()).then(|| Checkpoint::load(&path)).transpose()?;
        if self.force {
            return Ok(earlier);
        }
        check_replaceable(files, earlier.as_ref().map(|earlier| &earlier.model))?;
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

/// Refuses to replace a model file, unless it holds `own`, which this run made.
fn check_replaceable(files: &RunFiles, own: Option<&Model>) -> Result<()> {
    let holds =
        |own: &Model| Model::load(&files.model).is_ok_and(|it| it.with_usual_errors(None).to_bytes() == own.to_bytes());
    if own.is_some_and(holds) { Ok(()) } else { check_free(&files.model, None) }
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
