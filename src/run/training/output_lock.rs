//! The files that a run may write, and what it must not write over.

use std::path::{Path, PathBuf};

use super::Training;
use super::checkpoint::Checkpoint;
use super::history::{MetricsFile, starts_with};
use super::logs::Logs;
use super::previews::is_preview;
use crate::model::Model;
use crate::run::DataFiles;
use crate::run::files::{Beside, MODEL, Request, RunFiles};
use crate::{Error, Result};

/// A run's tasks, of which most runs have one, and the locked place of each.
pub(super) struct OutputLock {
    /// What the run would be for each task alone.
    pub jobs: Vec<Training>,
    // Dropped before the first, which removes a new folder that has stayed empty.
    pub further_files: Vec<RunFiles>,
    /// The first task's, which has the checkpoint and the metrics.
    pub files: RunFiles,
}

impl OutputLock {
    pub fn new(run: &Training) -> Result<Self> {
        let (jobs, names): (Vec<_>, Vec<_>) = match &run.tasks {
            None => (vec![run.clone()], vec![MODEL.into()]),
            Some(list) => list.jobs(run)?.into_iter().unzip(),
        };
        let out = run.out.as_ref().map(|out| if run.tasks.is_some() { out.join("") } else { out.clone() });
        let inputs = Vec::from_iter(jobs.iter().chain([run]).flat_map(inputs).map(PathBuf::from));
        let mut beside = [&[Beside::Checkpoint, Beside::Metrics, Beside::Steps][..], &Beside::REPORTS].concat();
        // A recipe that came from a file is not written out, so that file may well be the one beside the model.
        beside.extend(jobs[0].recipe.file().is_none().then_some(Beside::Recipe));
        let Training { resume, force, .. } = *run;
        let request = Request { out: out.as_deref(), name: &names[0], beside: &beside, inputs: &inputs, resume, force };
        let files = RunFiles::lock(request)?;
        let further =
            |name| RunFiles::lock(Request { out: Some(&files.model.with_file_name(name)), beside: &[], ..request });
        Ok(Self { further_files: names[1..].iter().map(further).collect::<Result<_>>()?, jobs, files })
    }

    pub fn all_files(&self) -> impl Iterator<Item = &RunFiles> {
        [&self.files].into_iter().chain(&self.further_files)
    }

    /// Refuses to replace the further tasks' model files, unless they hold this run's `finished` models.
    pub fn check_further(&self, finished: &[Model]) -> Result<()> {
        for (task, files) in (1..).zip(&self.further_files) {
            finished.get(task).inspect(|model| adopt_if_finished(files, model));
            files.check_free()?;
        }
        Ok(())
    }

    /// The checkpoint to go on from. It is an error if running would destroy something unasked.
    pub fn earlier_state(&self) -> Result<Option<Checkpoint>> {
        let (files, &Training { resume, force, .. }) = (&self.files, &self.jobs[0]);
        let path = files.path(Beside::Checkpoint);
        let earlier = (resume && path.exists()).then(|| Checkpoint::load(&path)).transpose()?;
        if let Some(earlier) = &earlier {
            files.adopt(&[Beside::Checkpoint]);
            adopt_if_finished(files, &earlier.model);
        }
        // A run that is killed before its first checkpoint leaves its metrics, and what it wrote beside them.
        if resume && MetricsFile::is_at(&files.path(Beside::Metrics)) {
            files.adopt(&[Beside::Metrics]);
        }
        if resume && starts_with(&files.path(Beside::Steps), "phase,step,loss,") {
            files.adopt(&[Beside::Steps]);
        }
        files.adopt(&Vec::from_iter(Beside::PREVIEWS.into_iter().filter(|&it| resume && is_preview(&files.path(it)))));
        files.model_place.check()?;
        if earlier.is_none() && path.exists() && !force {
            return Err(Error::Conflict(format!(
                "{} holds an earlier run's work; go on with `--resume`, or start again with `--force`",
                path.display()
            )));
        }
        files.check_free()?;
        Logs::check_free(files, resume).map(|()| earlier)
    }

    /// Writes the recipe out for editing. One that is there already may hold such edits.
    pub fn write_recipe(&self, model: &Model, is_resumed: bool) -> Result<PathBuf> {
        let (path, text) = (self.files.path(Beside::Recipe), model.recipe().to_toml());
        if !std::fs::read(&path).is_ok_and(|old| is_resumed || old == text.as_bytes()) {
            self.files.place(Beside::Recipe)?.write(text.as_bytes())?;
        }
        Ok(path)
    }
}

/// If the model file holds `own`, this run has written it, and then the reports beside it.
fn adopt_if_finished(files: &RunFiles, own: &Model) {
    if Model::load(&files.model).is_ok_and(|found| found.with_usual_errors(None).to_bytes() == own.to_bytes()) {
        files.model_place.adopt();
        files.adopt(&Beside::REPORTS);
    }
}

/// Every field is named, so that a new one cannot be overlooked.
fn inputs(job: &Training) -> impl Iterator<Item = &Path> {
    let Training {
        recipe,
        data,
        validation,
        init,
        adaptation,
        tasks,
        overrides: _,
        keep: _,
        only: _,
        out: _,
        resume: _,
        force: _,
        checkpoint_every: _,
        pictures_every: _,
        reports: _,
    } = job;
    let data = data.iter().chain(validation).chain(adaptation.iter().map(|target| &target.data));
    let list = tasks.as_ref().and_then(|list| list.file.as_deref());
    data.flat_map(DataFiles::paths).chain([init.as_deref(), recipe.model(), recipe.file(), list].into_iter().flatten())
}
