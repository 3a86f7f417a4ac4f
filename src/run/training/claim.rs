//! The files that a run may write, and what it must not write over.

use std::path::{Path, PathBuf};

use super::Training;
use super::checkpoint::Checkpoint;
use crate::model::Model;
use crate::run::DataFiles;
use crate::run::files::{Beside, RunFiles, check_free};
use crate::{Error, Result, atomic};

/// A run's tasks, of which most runs have one, and the locked place of each.
pub(super) struct Claim {
    /// What the run would be for each task alone.
    pub jobs: Vec<Training>,
    // Dropped before the first, which removes a new folder that has stayed empty.
    pub further_files: Vec<RunFiles>,
    /// The first task's, which has the checkpoint and the metrics.
    pub files: RunFiles,
}

impl Claim {
    pub fn new(run: &Training) -> Result<Self> {
        let claim = match &run.tasks {
            None => {
                let files = RunFiles::claim(run.out.as_deref(), run.resume)?;
                Self { jobs: vec![run.clone()], further_files: Vec::new(), files }
            }
            Some(list) => {
                let (jobs, names): (_, Vec<_>) = list.jobs(run)?.into_iter().unzip();
                let files =
                    RunFiles::claim_as(&names[0], run.out.as_ref().map(|out| out.join("")).as_deref(), run.resume)?;
                let beside = |name| RunFiles::claim(Some(&files.model.with_file_name(name)), false);
                Self { jobs, further_files: names[1..].iter().map(beside).collect::<Result<_>>()?, files }
            }
        };
        for files in claim.all_files() {
            claim.jobs.iter().try_for_each(|job| files.protect(inputs(job), job.recipe.file()))?;
        }
        Ok(claim)
    }

    pub fn all_files(&self) -> impl Iterator<Item = &RunFiles> {
        [&self.files].into_iter().chain(&self.further_files)
    }

    /// Refuses to replace the further tasks' model files, unless they hold this run's `finished` models.
    pub fn check_further(&self, finished: &[Model]) -> Result<()> {
        let mut further = (1..).zip(&self.further_files).filter(|_| !self.jobs[0].force);
        further.try_for_each(|(task, files)| check_replaceable(files, finished.get(task)))
    }

    /// The checkpoint to go on from. It is an error if running would destroy something unasked.
    pub fn earlier_state(&self) -> Result<Option<Checkpoint>> {
        let (files, &Training { resume, force, .. }) = (&self.files, &self.jobs[0]);
        let path = files.path(Beside::Checkpoint);
        let earlier = (resume && path.exists()).then(|| Checkpoint::load(&path)).transpose()?;
        if force {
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
    pub fn write_recipe(&self, model: &Model, is_resumed: bool) -> Result<PathBuf> {
        let (path, text) = (self.files.path(Beside::Recipe), model.recipe().to_toml());
        if !(is_resumed && path.exists()) {
            if !self.jobs[0].force {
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

fn inputs(job: &Training) -> impl Iterator<Item = &Path> {
    let data = job.data.iter().chain(&job.validation).chain(job.adaptation.iter().map(|target| &target.data));
    data.flat_map(DataFiles::paths).chain(job.init.as_deref()).chain(job.recipe.model())
}
