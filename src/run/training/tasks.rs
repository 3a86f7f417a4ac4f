//! A run of several tasks: their file, and the phase that trains them together.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Training;
use super::phase::{Phase, judge};
use super::setup::Setup;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::network::DeviceWeights;
use crate::recipe::{TrainSettings, read_toml};
use crate::run::{DataFiles, RecipeSource};
use crate::train::{Judgement, Sharing, Tasks, Trainer};
use crate::{Error, Random, Result, output};

/// How the fingerprint of a further task's recipe is named.
pub(super) const TASK_RECIPE: &str = "the recipe of task";

/// Tasks to train at once. Each becomes a model file of its own, and the shared layers are the same in all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskList {
    /// Which end of the encoders is shared.
    #[serde(default)]
    pub shared: Sharing,
    /// How many `dense`, `conv` and `deconv` layers are.
    pub layers: Option<usize>,
    /// The tasks. The first one's optimiser, schedule, batch size and epochs hold for all.
    #[serde(rename = "task")]
    pub tasks: Vec<Task>,
    /// The file that it was read from, which the run will not write over.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

/// One of several tasks.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The name of its model file, without the extension.
    pub name: String,
    /// Its examples.
    pub data: PathBuf,
    /// What its decoder should give, if not the examples.
    pub targets: Option<PathBuf>,
    /// Its labels file.
    pub labels: Option<PathBuf>,
    /// Its recipe file or built-in recipe, if not the run's.
    pub recipe: Option<PathBuf>,
    /// Changes to that recipe, after the run's.
    #[serde(default)]
    pub set: Vec<String>,
    /// Times its cost; 1 by default.
    pub weight: Option<f32>,
}

impl TaskList {
    /// Reads a TOML file. Its paths count from its own folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (mut list, folder): (Self, _) = (read_toml(path.as_ref())?, output::parent(path.as_ref()));
        for task in &mut list.tasks {
            let recipe = task.recipe.as_mut().filter(|recipe| recipe.extension().is_some());
            let paths = [&mut task.data].into_iter().chain(&mut task.targets).chain(&mut task.labels).chain(recipe);
            paths.for_each(|path| *path = folder.join(&path));
        }
        Ok(Self { file: Some(path.as_ref().into()), ..list })
    }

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
                    inputs: task.data.clone(),
                    targets: task.targets.clone(),
                    labels: task.labels.clone(),
                }),
                tasks: None,
                ..run.clone()
            };
            Ok((job, format!("{}.safetensors", task.name)))
        };
        self.tasks.iter().map(job).collect()
    }
}

/// The one phase of a run of several tasks.
pub(super) struct Together<'a> {
    pub list: &'a TaskList,
    pub setups: &'a [Setup],
    pub tasks: Tasks,
}

impl<'a> Together<'a> {
    pub fn new(list: &'a TaskList, setups: &'a [Setup]) -> Result<Self> {
        if setups.iter().any(|setup| setup.model.recipe().pretrain.is_some()) {
            return Err(Error::Recipe(
                "tasks take no [pretrain]; pre-train one model, and give it to `multitask --finetune`".into(),
            ));
        }
        let models = setups.iter().map(|setup| setup.model.clone()).collect();
        Ok(Self { list, setups, tasks: Tasks::new(models, list.shared, list.layers)? })
    }

    /// The first task's fingerprints, and those of all else that decides the result.
    pub fn fingerprints(&self) -> BTreeMap<String, u64> {
        let hash = |text: String| text.bytes().fold(0, |hash, byte| Random::new(hash, byte.into()).bits());
        let mut all = self.setups[0].fingerprints.clone();
        let sharing =
            (self.list.shared == Sharing::Upper, self.list.layers.unwrap_or(0), Vec::from_iter(self.weights()));
        all.insert("the shared layers or the tasks' weights".into(), hash(serde_json::json!(sharing).to_string()));
        for (number, setup) in (1..).zip(self.setups).skip(1) {
            all.extend(setup.fingerprints.iter().map(|(what, &hash)| (format!("{what} of task {number}"), hash)));
            all.insert(format!("{TASK_RECIPE} {number}"), hash(serde_json::json!(setup.model.metadata()).to_string()));
        }
        all
    }

    fn weights(&self) -> impl Iterator<Item = f32> {
        self.list.tasks.iter().map(|task| task.weight.unwrap_or(1.0))
    }
}

impl Phase for &Together<'_> {
    fn name(&self) -> String {
        "train".into()
    }

    fn settings(&self) -> &TrainSettings {
        &self.setups[0].model.recipe().train
    }

    fn trainer(&self, gpu: &Gpu, _model: &Model) -> Result<Trainer> {
        let lessons =
            self.setups.iter().map(|setup| setup.training.lesson(&setup.model)).collect::<Result<Vec<_>>>()?;
        let lessons = lessons.into_iter().zip(self.weights()).collect();
        Trainer::for_tasks(gpu, &self.tasks, lessons, &self.tasks.weights(), self.settings())
    }

    /// The weighted sum of the tasks' losses, and the mean of their accuracies.
    fn judge(&self, _model: &Model, trainer: &Trainer) -> Result<Option<Judgement>> {
        let (mut losses, mut accuracies) = (Vec::new(), Vec::new());
        let models = self.tasks.models(&trainer.state()?.weights)?;
        for ((model, setup), weight) in models.iter().zip(self.setups).zip(self.weights()) {
            let found = judge(model, &DeviceWeights::of(trainer.weights().gpu(), model)?, setup.held_out.as_ref())?;
            losses.extend(found.map(|found| found.loss * f64::from(weight)));
            accuracies.extend(found.and_then(|found| found.accuracy));
        }
        let accuracy = (!accuracies.is_empty()).then(|| accuracies.iter().sum::<f64>() / accuracies.len() as f64);
        Ok((!losses.is_empty()).then(|| Judgement { loss: losses.iter().sum(), squared_error: None, accuracy }))
    }
}
