//! What a training run is asked to do.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use super::tasks::{Task, TaskList};
use crate::run::{DataFiles, RecipeSource};
use crate::{Error, Result};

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
    /// Takes only so many `dense`, `conv` and `deconv` layers from the starting model's encoder, from the input up.
    pub keep: Option<usize>,
    /// Trains on the rows of these classes alone, if any are named.
    pub only: Vec<String>,
    /// A second domain, without labels, that the model is to work in too.
    pub adaptation: Option<Adaptation>,
    /// Several tasks to train at once, in place of `data`. `out` is then a folder.
    pub tasks: Option<TaskList>,
    /// The model file, or a folder for it; by default a numbered folder in `runs`.
    pub out: Option<PathBuf>,
    /// Goes on from the checkpoint, if there is one.
    pub resume: bool,
    /// Allows an earlier run's model and checkpoint to be replaced.
    pub force: bool,
    /// The time between checkpoints. Zero writes one after every step.
    pub checkpoint_every: Duration,
    /// The least time between pictures during training. They wait longer if they would take over 2% of the time.
    pub pictures_every: Duration,
    /// Whether there are baselines and pictures.
    pub reports: bool,
}

/// A target domain. See [`Lesson::adapted_to`](crate::train::Lesson::adapted_to).
#[derive(Clone, Debug)]
pub struct Adaptation {
    /// Its examples. Any labels are for the summary alone.
    pub data: DataFiles,
    /// Times the gap between the two domains' code statistics.
    pub alignment: f32,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            recipe: RecipeSource::Chosen,
            overrides: Vec::new(),
            data: None,
            validation: None,
            init: None,
            keep: None,
            only: Vec::new(),
            adaptation: None,
            tasks: None,
            out: None,
            resume: false,
            force: false,
            checkpoint_every: Duration::from_secs(30),
            pictures_every: Duration::from_secs(5),
            reports: true,
        }
    }
}

impl TaskList {
    /// What `run` would be for each task alone, and the name of that task's model file.
    pub(super) fn jobs(&self, run: &Training) -> Result<Vec<(Training, String)>> {
        let has_extension = run.out.as_ref().is_some_and(|out| out.extension().is_some_and(|it| it == "safetensors"));
        let faults = [
            (self.tasks.len() < 2, "there must be at least two tasks"),
            (run.data.is_some() || run.validation.is_some() || run.adaptation.is_some(), "tasks name their own data"),
            (
                run.recipe.model().is_some() && self.tasks.iter().any(|task| task.recipe.is_some()),
                "in fine-tuning every task starts from the model, so it takes no `recipe`; change keys with `set`",
            ),
            (has_extension, "each task gets a model file, so `--out` must be a folder"),
        ];
        faults.iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(Error::Recipe((*fault).into())))?;
        let mut names = HashSet::new();
        let job = |task: &Task| {
            let is_plain =
                !task.name.is_empty() && task.name.chars().all(|it| it.is_alphanumeric() || "-_ ".contains(it));
            if !is_plain || !names.insert(task.name.to_lowercase()) {
                let rule = "each needs a name of its own, made of letters, digits, spaces, `-` and `_`";
                return Err(Error::Recipe(format!("a task is named {:?}, but {rule}", task.name)));
            }
            let job = Training {
                recipe: task.recipe.clone().map_or_else(|| run.recipe.clone(), RecipeSource::Named),
                overrides: [&run.overrides[..], &task.set].concat(),
                data: Some(DataFiles {
                    targets: task.targets.clone(),
                    labels: task.labels.clone(),
                    ..DataFiles::new(&task.data)
                }),
                tasks: None,
                ..run.clone()
            };
            Ok((job, format!("{}.safetensors", task.name)))
        };
        self.tasks.iter().map(job).collect()
    }
}
